"""The panel's presets."""

import math
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

import bpy
from bpy import props

from microtess.presets import PRESETS

from ..actions import editing, freezing, terrain
from ..actions.steps import Steps
from ..inputs import micromeshes
from ..micro import baking
from ..modifier import modifiers
from .stepping import Stepping, selected_meshes, selected_modifiers


def world_strength(obj: Any) -> float | None:
    """What keeps a scaled object's relief as deep once it is measured in world units."""
    modifier, scale = modifiers.main_modifier(obj), abs(obj.matrix_world.determinant()) ** (1 / 3)
    if modifier is None or math.isclose(scale, 1, rel_tol=1e-5):
        return None
    values = modifiers.read_values(modifier)
    return float(values["strength"] * scale) if values["units"] == "object" else None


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
        task, objects = self.task.lower(), selected_meshes(context)
        unbaked = [
            each for each in objects if task == "micromesh" and not micromeshes.block_of(each)
        ]

        values, by_measures = PRESETS[task].values, defaultdict(list)
        with editing.all_or_none(objects), ExitStack() as resizing:
            for each in (each for each in objects if each not in unbaked):
                strength = world_strength(each) if "units" in values else None
                measures = {"strength": strength} if strength else {}
                if task == "terrain" and (modifier := modifiers.main_modifier(each)):
                    land = terrain.land_of(modifiers.read_values(modifier))
                    resizing.enter_context(terrain.at_true_size(each, land))
                    measures |= terrain.true_heights(land)
                by_measures[tuple(measures.items())].append(each)
            for own, alike in by_measures.items():
                yield from editing.add(alike, {**values, **dict(own)}, refit=PRESETS[task].refits)
            if unbaked:
                yield from baking.bake(unbaked, baking.Request())
            if task == "farm":
                frames = range(context.scene.frame_start, context.scene.frame_end + 1)
                yield from freezing.freeze(selected_modifiers(context), frames)
