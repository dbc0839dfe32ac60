"""The operators of the modifier."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy import props

from microtess import MicrotessError
from microtess.formats.kinds import FORMATS, format_of
from microtess.game.options import MOST_LODS, Options
from microtess.maps import grids, udim
from microtess.maps.raster import Land
from microtess.settings import KEYWORDS

from ..actions import applying, editing, exporting, freezing, terrain
from ..actions.steps import Steps
from ..modifier import modifiers
from ..rebuild import runtime
from ..tasks import checking
from . import printing
from .masking import MICROTESS_OT_mask_selected
from .presets import MICROTESS_OT_preset
from .stepping import Stepping, given_settings, property_for, selected_meshes, selected_modifiers


def _every_level() -> Any:
    return props.BoolProperty(
        name="Every Level",
        description="Keep all levels of a micro-mesh, not only those that its view needs",
        default=True,
        options={"SKIP_SAVE"},
    )


def _export_options() -> dict[str, Any]:
    """They have no hard limits, as Blender would clamp silently."""
    return {
        "filepath": props.StringProperty(subtype="FILE_PATH"),
        "every_level": _every_level(),
        "lods": props.IntProperty(
            name="Levels of Detail",
            description="Levels of each mesh, each with a quarter of the triangles of the last",
            default=1,
            soft_min=1,
            soft_max=MOST_LODS,
            options={"SKIP_SAVE"},
        ),
        "normal_map": props.IntProperty(
            name="Normal Map",
            description="Bake the relief into normal maps of this size; 0 bakes none",
            subtype="PIXEL",
            soft_min=0,
            soft_max=8192,
            options={"SKIP_SAVE"},
        ),
    }


class _WithSettings(Stepping):
    __annotations__ = {name: property_for(setting) for name, setting in KEYWORDS.items()}

    def report_warnings(self, context: Any) -> None:
        for modifier in selected_modifiers(context):
            for warning in runtime.current().peek(modifier).warnings:
                self.report({"WARNING"}, f"'{modifier.id_data.name}': {warning}")


class MICROTESS_OT_add(_WithSettings, bpy.types.Operator):
    """Add a Microtess modifier to the selected meshes"""

    bl_idname = "microtess.add"
    bl_label = "Add Microtess"

    def steps(self, context: Any) -> Steps:
        yield from editing.add(selected_meshes(context), given_settings(self, KEYWORDS))
        self.report_warnings(context)


class MICROTESS_OT_add_to_active(Stepping, bpy.types.Operator):
    """Tessellate, smooth and displace the mesh, as finely as it needs"""

    bl_idname = "microtess.add_to_active"
    bl_label = "Microtess"
    bl_options: ClassVar[set[str]] = {"REGISTER", "UNDO", "INTERNAL"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return context.object is not None and context.object.type == "MESH"

    def steps(self, context: Any) -> Steps:
        return editing.add([context.object], {}, another=True)


class MICROTESS_OT_set(_WithSettings, bpy.types.Operator):
    """Bring the result up to date, recording the camera's path if need be"""

    bl_idname = "microtess.set"
    bl_label = "Update Microtess"

    def steps(self, context: Any) -> Steps:
        yield from editing.configure(selected_modifiers(context), given_settings(self, KEYWORDS))
        self.report_warnings(context)


class MICROTESS_OT_apply(Stepping, bpy.types.Operator):
    """Make the full-density result the object's mesh. Modifiers above it are applied too, except armatures"""  # noqa: E501

    bl_idname = "microtess.apply"
    bl_label = "Apply Microtess"
    __annotations__ = {"every_level": _every_level()}

    def steps(self, context: Any) -> Steps:
        return applying.apply(selected_modifiers(context), self.every_level)


class MICROTESS_OT_remove(Stepping, bpy.types.Operator):
    """Remove the modifier and its stored results"""

    bl_idname = "microtess.remove"
    bl_label = "Remove Microtess"

    def steps(self, context: Any) -> Steps:
        editing.remove(selected_modifiers(context))
        yield 1


class MICROTESS_OT_freeze(Stepping, bpy.types.Operator):
    """Store the full-density result in the file, so that it renders without the add-on"""

    bl_idname = "microtess.freeze"
    bl_label = "Freeze Microtess"
    __annotations__ = {
        "frame_range": props.BoolProperty(
            name="Frame Range",
            description="Store what each of the scene's frames needs, not only the current one",
            options={"SKIP_SAVE"},
        )
    }

    def steps(self, context: Any) -> Steps:
        scene = context.scene
        first, last = (
            (scene.frame_start, scene.frame_end) if self.frame_range else (scene.frame_current,) * 2
        )
        return freezing.freeze(selected_modifiers(context), range(first, last + 1))


class MICROTESS_OT_unfreeze(Stepping, bpy.types.Operator):
    """Drop the stored results and follow the settings again"""

    bl_idname = "microtess.unfreeze"
    bl_label = "Unfreeze Microtess"

    def steps(self, context: Any) -> Steps:
        return freezing.unfreeze(selected_modifiers(context))


class MICROTESS_OT_export(Stepping, bpy.types.Operator):
    """Export the selected objects at full density, in the format that the file's extension names"""

    bl_idname = "microtess.export"
    bl_label = "Export at Full Density"
    bl_options: ClassVar[set[str]] = {"REGISTER"}
    __annotations__ = _export_options() | {
        "check_existing": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_glob": props.StringProperty(
            default=";".join(f"*{end}" for end in FORMATS[1:]), options={"HIDDEN"}
        ),
    }

    def invoke(self, context: Any, _event: Any) -> set[str]:
        obj = context.active_object
        ours = modifiers.modifiers_of(obj)
        suffix = ".glb" if ours and not checking.is_for_print(ours) else ".stl"
        self.filepath: str = self.filepath or bpy.path.clean_name(obj.name) + suffix
        self._from_window = True
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        if getattr(self, "_from_window", False):
            given = {name: getattr(self, name) for name in _export_options()}
            bpy.ops.microtess.export_now("INVOKE_DEFAULT", **given)
            return {"FINISHED"}
        return super().execute(context)

    def steps(self, context: Any) -> Steps:
        path = Path(bpy.path.abspath(self.filepath))
        ours = [each for obj in selected_meshes(context) if (each := modifiers.main_modifier(obj))]
        if format_of(path) == ".blend":
            raise MicrotessError("Use Freeze and File > Save for a .blend file.")
        game = Options(self.lods, self.normal_map)
        request = exporting.Request(path, selected=True, every_level=self.every_level, game=game)
        checks: list[checking.Check] = []

        def when_built() -> None:
            if checking.is_for_print(ours):
                checks.append(checking.check(selected=True, kind=format_of(path)))

        outcome = yield from exporting.export(ours, request, when_built)
        for check in checks:
            printing.show(self, context, check)
        for warning in outcome.warnings:
            self.report({"WARNING"}, warning)


class MICROTESS_OT_export_now(Stepping, bpy.types.Operator):
    """The export itself, apart from the file browser so that it can be cancelled"""

    bl_idname = "microtess.export_now"
    bl_label = MICROTESS_OT_export.bl_label
    bl_options: ClassVar[set[str]] = {"INTERNAL"}
    __annotations__ = _export_options()
    steps = MICROTESS_OT_export.steps


class MICROTESS_OT_open_height(bpy.types.Operator):
    """Open an image or an elevation model, and displace by it"""

    bl_idname = "microtess.open_height"
    bl_label = "Open Height Map"
    bl_options: ClassVar[set[str]] = {"UNDO", "INTERNAL"}
    __annotations__ = {
        "filepath": props.StringProperty(subtype="FILE_PATH"),
        "hide_props_region": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_image": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_folder": props.BoolProperty(default=True, options={"HIDDEN"}),
        "filter_glob": props.StringProperty(
            default=";".join(f"*{suffix}" for suffix in grids.OPENERS), options={"HIDDEN"}
        ),
    }

    def invoke(self, context: Any, _event: Any) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        modifier, path = (
            modifiers.main_modifier(context.active_object),
            Path(bpy.path.abspath(self.filepath)),
        )
        if modifier is None or not path.is_file():
            self.report(
                {"ERROR"},
                f"'{path.name}' is not a file; choose an image."
                if modifier
                else "Add Microtess first.",
            )
            return {"CANCELLED"}
        # Blender's own Open finds UDIM tiles, and keeps paths relative as the user prefers.
        before = set(bpy.data.images)
        relative = context.preferences.filepaths.use_relative_paths
        is_tile = udim.pattern_of(path) is not None
        bpy.ops.image.open(filepath=str(path), relative_path=relative, use_udim_detecting=is_tile)
        opened = set(bpy.data.images) - before
        image = opened.pop() if opened else bpy.data.images.load(str(path), check_existing=True)
        values, land = modifiers.read_values(modifier) | {"height": image}, Land()
        if terrain.is_terrain(values):
            # The rebuild names what is wrong with the file.
            with suppress(MicrotessError):
                land = terrain.land_of(values)
        with terrain.at_true_size(modifier.id_data, land):
            modifiers.write_values(modifier, {"height": image, **terrain.true_heights(land)})
        return {"FINISHED"}


CLASSES = (
    MICROTESS_OT_preset,
    MICROTESS_OT_add,
    MICROTESS_OT_add_to_active,
    MICROTESS_OT_set,
    MICROTESS_OT_mask_selected,
    MICROTESS_OT_apply,
    MICROTESS_OT_remove,
    MICROTESS_OT_freeze,
    MICROTESS_OT_unfreeze,
    MICROTESS_OT_export,
    MICROTESS_OT_export_now,
    MICROTESS_OT_open_height,
)


def _menu_entry(menu: Any, context: Any) -> None:
    if MICROTESS_OT_add_to_active.poll(context):
        menu.layout.operator(MICROTESS_OT_add_to_active.bl_idname, icon="MOD_DISPLACE")


def register() -> None:
    bpy.types.OBJECT_MT_modifier_add_generate.append(_menu_entry)


def unregister() -> None:
    bpy.types.OBJECT_MT_modifier_add_generate.remove(_menu_entry)
