"""The panel's presets."""

from typing import Any

import bpy
from bpy import props

from microtess.presets import PRESETS

from . import actions, freezing
from .micro import baking, storage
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

    def steps(self, context: Any) -> actions.Steps:
        task, objects = self.task.lower(), selected_meshes(context)
        unbaked = [each for each in objects if task == "micromesh" and not storage.block_of(each)]

        if ready := [each for each in objects if each not in unbaked]:
            yield from actions.add(ready, PRESETS[task].values)
        if unbaked:
            yield from baking.bake(unbaked, baking.Request())
        for modifier in selected_modifiers(context) if task == "farm" else ():
            with actions.naming(modifier.id_data):
                yield from freezing.freeze(
                    modifier, range(context.scene.frame_start, context.scene.frame_end + 1)
                )
