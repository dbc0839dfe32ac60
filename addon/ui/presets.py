"""The panel's presets."""

from typing import Any

import bpy
from bpy import props

from microtess.presets import PRESETS

from ..actions import editing, freezing
from ..actions.steps import Steps
from ..tasks import presets
from .stepping import Stepping, selected_meshes, selected_modifiers


class MICROTESS_OT_preset(Stepping, bpy.types.Operator):
    """Set the selected meshes up for a task"""

    bl_idname = "microtess.preset"
    bl_label = "Microtess Preset"
    __annotations__ = {
        "task": props.EnumProperty(
            name="Task",
            description="What the meshes are for",
            items=[(name.upper(), each.label, each.description) for name, each in PRESETS.items()],
            options={"HIDDEN"},
        )
    }

    def steps(self, context: Any) -> Steps:
        name, objects = self.task.lower(), selected_meshes(context)
        with editing.all_or_none(objects):
            outcome = yield from presets.set_up(name, objects, {})
            if frames := presets.frames_to_freeze(name):
                yield from freezing.freeze(selected_modifiers(context), frames)
        for warning in outcome.warnings:
            self.report({"WARNING"}, warning)
