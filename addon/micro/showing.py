"""Puts a micro-mesh to use on its cage, and reads it back as that cage is now."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import bpy
import numpy as np

from microtess import Micromesh, MicrotessError
from microtess.micro.base_mesh import BaseMesh
from microtess.presets import PRESETS

from ..inputs import micromeshes
from ..inputs.scene import Surroundings
from ..modifier import hidden, modifiers
from ..rebuild.runtime import paused
from ..rebuild.stages import Memory, Recipe, read_cage
from . import material as generated


def install(
    obj: Any, packed: micromeshes.Packed, report: Mapping[str, float], like: Any = None
) -> Any:
    """Returns the modifier, which is not settled yet."""
    old, colouring = micromeshes.block_of(obj), packed.stored.model.colouring
    material = colouring and generated.make(obj.name, colouring, like)
    generated.give_slot(obj.data, material, old and old.get("material"))
    if material:
        obj.active_material_index = list(obj.data.materials).index(material)
    micromeshes.attach(obj.data, packed, material, report)
    return show(obj)


def show(obj: Any) -> Any:
    modifier = modifiers.main_modifier(obj)
    if modifier is None:
        modifier = modifiers.add(obj)
        modifiers.write_values(modifier, {"reference_frame": bpy.context.scene.frame_current})
    modifiers.write_values(modifier, PRESETS["micromesh"].values)
    return modifier


def recipe_for(
    modifier: Any, cuts: Any = None, skipped: int = 0, smooth: bool = False, **changes: Any
) -> Recipe:
    """For the cage in its present pose, less the last `skipped` modifiers above ours."""
    with paused():
        hidden.provide(modifier)
        depsgraph = bpy.context.evaluated_depsgraph_get()
    evaluated, memory = modifier.id_data.evaluated_get(depsgraph), Memory()
    if not evaluated.is_evaluated:
        raise MicrotessError("The object is disabled in viewports; enable it first.")
    index = evaluated.modifiers.find(modifier.name)
    settings = modifiers.read_settings(evaluated.modifiers[index])
    settings = dataclasses.replace(settings, mode="fixed", primitive="faces", **changes)
    around = Surroundings(evaluated, settings, depsgraph, hidden.store(modifier), final=True)
    snapshot, weights = read_cage(evaluated, index - skipped, depsgraph, memory)
    return Recipe(around, snapshot, weights, memory, False, cuts, smooth)


def current(obj: Any) -> Micromesh:
    """On the cage as it is posed and placed now."""
    modifier = modifiers.main_modifier(obj)
    if modifier is None or micromeshes.block_of(obj) is None:
        raise MicrotessError("The object has no micro-mesh; bake one first.")
    recipe = recipe_for(modifier, micromesh=True)
    assert recipe.micro
    model, surface = recipe.micro.model, recipe.surface(recipe.snapshot.pose)
    assert surface.micro
    if not np.array_equal(surface.micro.patch_triangles, np.arange(len(model.levels))):
        raise MicrotessError("Some faces have collapsed since the bake; move their vertices apart.")
    # The stored triangles stay, since the cage may be joined otherwise than at the bake.
    live, positions = (
        BaseMesh.of(surface, model.base_mesh.own_normals),
        model.base_mesh.positions.copy(),
    )
    positions[model.base_mesh.triangles] = live.positions[live.triangles]
    base_mesh = dataclasses.replace(live, positions=positions, triangles=model.base_mesh.triangles)
    return dataclasses.replace(
        model, name=obj.name, base_mesh=base_mesh, matrix=np.array(obj.matrix_world, float)
    )
