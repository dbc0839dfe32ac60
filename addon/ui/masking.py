"""Makes a mask of the faces that are selected in Edit Mode."""

from typing import Any

import bpy

from microtess import MicrotessError

from ..actions import editing
from ..actions.steps import Steps
from ..blender import arrays
from ..modifier import modifiers
from .stepping import Stepping

ATTRIBUTE = "Relief Faces"


class MICROTESS_OT_mask_selected(Stepping, bpy.types.Operator):
    """Give only the selected faces relief, and leave the others as they are"""

    bl_idname = "microtess.mask_selected"
    bl_label = "Selected Faces Only"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return context.mode == "EDIT_MESH" and bool(modifiers.main_modifier(context.active_object))

    def steps(self, context: Any) -> Steps:
        obj = context.active_object
        if not obj.data.total_face_sel:
            raise MicrotessError("No face is selected; select those that are to get relief.")
        # Edit Mode keeps its own copy of the mesh, which has no bulk access.
        bpy.ops.object.mode_set(mode="OBJECT")
        try:
            attributes = obj.data.attributes
            if ATTRIBUTE in attributes:
                attributes.remove(attributes[ATTRIBUTE])
            selected = arrays.read(obj.data.polygons, "select", bool)
            attributes.new(ATTRIBUTE, "BOOLEAN", "FACE").data.foreach_set("value", selected)
            obj.data.update()
            yield from editing.configure([modifiers.main_modifier(obj)], {"mask": ATTRIBUTE})
        finally:
            bpy.ops.object.mode_set(mode="EDIT")
