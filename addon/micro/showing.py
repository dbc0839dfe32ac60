"""Puts a micro-mesh to use on its cage, and reads it back as that cage is now."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import bpy
import numpy as np

from microtess import Micromesh, MicrotessError
from microtess.core import Array
from microtess.micro import transforming
from microtess.micro.base_mesh import BaseMesh, Polygons
from microtess.presets import PRESETS

from ..actions.steps import naming
from ..inputs import applied, micromeshes
from ..inputs.cage_reader import CageReader
from ..modifier import hidden, modifiers
from ..rebuild import gather, runtime, scheduler
from ..rebuild.stages import Gathered, StageCache
from . import material as generated


def install(
    obj: Any, packed: micromeshes.Packed, report: Mapping[str, float], like: Any = None
) -> Any:
    """Stores and shows a micro-mesh. Returns the modifier, which is not settled yet."""
    old, colouring = micromeshes.block_of(obj), packed.model.colouring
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
    applied.forget(hidden.store(modifier))
    return modifier


def surface_inputs(modifier: Any, cache: StageCache, **options: Any) -> Gathered:
    """The modifier's inputs without regard to any view. See `gather.for_keeping` for options."""
    with runtime.paused():
        scheduler.provide(modifier)
    return gather.for_keeping(
        modifier, CageReader(), cache, mode="fixed", primitive="faces", **options
    )


def current(obj: Any) -> Micromesh:
    """The object's micro-mesh, on the cage as it is posed and placed now. It is in the space of
    its bake, so a transform that was applied since then is part of its matrix."""
    with naming(obj):
        return on_cage(obj).model


class OnCage(NamedTuple):
    """What `current` gives, and how that lies on the cage."""

    model: Micromesh
    vertices: Array
    """The cage's for each of the model's."""
    linear: Array
    """The 3 x 3 matrix that was applied to the mesh since the bake."""
    polygons: Polygons | None


def on_cage(obj: Any) -> OnCage:
    modifier = modifiers.main_modifier(obj)
    if modifier is None or micromeshes.block_of(obj) is None:
        raise MicrotessError("The object has no micro-mesh; bake one first.")
    cache = StageCache(runtime.current().maps)
    inputs = surface_inputs(modifier, cache, micromesh=True).posed_surface
    assert inputs.micro
    linear, is_flipped, matrix = (
        inputs.micro.linear,
        inputs.micro.is_flipped,
        np.array(obj.matrix_world, float),
    )
    if linear is not None:
        pose, back = inputs.posed.pose, np.linalg.inv(linear)
        normals = None if pose.normals is None else transforming.mapped_normals(pose.normals, back)
        positions = (pose.positions @ back.T).astype(np.float32)
        inputs = inputs.in_pose(dataclasses.replace(pose, positions=positions, normals=normals))
        matrix[:3, :3] = matrix[:3, :3] @ linear
    model = runtime.current().sources.micromesh(micromeshes.block_of(obj)).model
    surface = inputs.build(cache)
    assert surface.micro
    if not np.array_equal(surface.micro.patch_triangles, np.arange(len(model.levels))):
        raise MicrotessError("Some faces have collapsed since the bake; move their vertices apart.")
    # The stored triangles stay, since the cage may be welded otherwise than at the bake.
    live = BaseMesh.of(surface, model.base_mesh.own_normals)
    live = transforming.flipped_base(live) if is_flipped else live
    positions = model.base_mesh.positions.copy()
    positions[model.base_mesh.triangles] = live.positions[live.triangles]
    base_mesh = dataclasses.replace(
        live,
        positions=positions,
        triangles=model.base_mesh.triangles,
        unit_scale=model.base_mesh.unit_scale,
        bands=model.base_mesh.bands,
    )
    corners = surface.cage.patch_corners[
        :, transforming.REVERSED_CORNERS if is_flipped else slice(3)
    ]
    vertices = np.zeros(len(positions), np.int32)
    vertices[base_mesh.triangles] = surface.cage.corner_vertices[corners]
    model = dataclasses.replace(model.on(base_mesh), name=obj.name, matrix=matrix)
    polygons = None
    if (np.diff(surface.cage.face_offsets) > 3).any():
        faces = np.searchsorted(surface.cage.face_offsets, corners[:, 0], "right")
        polygons = Polygons(faces, surface.custom_normals is not None)
    return OnCage(model, vertices, np.eye(3) if linear is None else linear, polygons)
