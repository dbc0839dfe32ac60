"""The GPU preview, which draws the modifier's surface in the viewport without making a mesh."""

import bpy

from . import panel, session

SHADINGS = (
    ("SHADED", "Shaded", "With the material's colour and normal map, lit by the main light"),
    ("WIRE", "Wireframe", "The same, with the edges of the triangles"),
)
PROPERTIES = {
    "microtess_preview": bpy.props.BoolProperty(
        name="GPU Preview",
        description="Tessellate on the GPU at every redraw, and make meshes only when you pause",
        get=lambda _: session.is_on(),
        set=lambda _, on: session.start() if on else session.stop(),
    ),
    "microtess_preview_shading": bpy.props.EnumProperty(
        name="Shading", description="How the preview is drawn", items=SHADINGS
    ),
    "microtess_preview_follows": bpy.props.BoolProperty(
        name="Follow Viewport",
        description="Let the viewport stand in for the scene's camera in Screen and Distance mode",
        default=True,
    ),
}


def register() -> None:
    for name, definition in PROPERTIES.items():
        setattr(bpy.types.WindowManager, name, definition)
    bpy.utils.register_class(panel.MICROTESS_PT_preview)


def unregister() -> None:
    session.stop()
    bpy.utils.unregister_class(panel.MICROTESS_PT_preview)
    for name in PROPERTIES:
        delattr(bpy.types.WindowManager, name)
