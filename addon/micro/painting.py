"""Expands a micro-mesh to a plain mesh for Blender's brushes, and stores their work back."""

import dataclasses
import math
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from microtess import Micromesh, MicrotessError
from microtess.core import Array
from microtess.micro.editing import Canvas
from microtess.micro.palette import columns_of
from microtess.progress import finish
from microtess.settings import MAX_LEVEL

from ..actions import settling
from ..actions.steps import Steps
from ..blender import arrays, meshes
from ..inputs import micromeshes
from ..modifier import modifiers
from ..rebuild import runtime
from ..rebuild.colours import ATTRIBUTES
from . import material as generated
from . import showing

PROPERTY = "microtess_canvas"
FEWEST_TRIANGLES, MOST_TRIANGLES = 200_000, 2_500_000


def is_canvas(obj: Any) -> bool:
    return obj is not None and PROPERTY in obj


def suitable_level(model: Micromesh) -> int:
    """The finest level that is stored, within what brushes handle well."""
    low, high = (
        int(math.log(max(count / len(model.levels), 1), 4))
        for count in (FEWEST_TRIANGLES, MOST_TRIANGLES)
    )
    return min(max(model.lattice.top, low), high, MAX_LEVEL)


def expand(obj: Any, level: int | None) -> Any:
    if obj.mode != "OBJECT" or obj.data.library or obj.data.override_library:
        raise MicrotessError(
            "Only a local mesh in Object Mode can be painted; switch modes or make it local."
        )
    model, block = showing.current(obj), micromeshes.block_of(obj)
    budget = modifiers.read_values(modifiers.main_modifier(obj))["max_triangles"]
    canvas = Canvas(model, suitable_level(model) if level is None else level, budget)
    mesh = meshes.from_triangles(f"{obj.name} Paint", canvas.positions, canvas.triangles)
    # Numbers are grey colours too, since only those can be painted.
    for channel, columns in columns_of(canvas.channels).items():
        values = arrays.new_attribute(mesh, ATTRIBUTES[channel], "FLOAT_COLOR", canvas.domain)
        values[:, :3], values[:, 3] = canvas.values[:, columns], 1
    mesh.attributes.active_color_name = mesh.attributes.default_color_name = ATTRIBUTES["color"]
    mesh.materials.append(block.get("material"))
    made, base_mesh = bpy.data.objects.new(mesh.name, mesh), model.base_mesh
    made.matrix_world, made.hide_render = Matrix(model.matrix.tolist()), True
    made[PROPERTY] = {
        "target": obj,
        "key": block["key"],
        "level": canvas.level,
        **{
            name: each.tobytes()
            for name in ("positions", "normals", "sharp", "flat")
            if (each := getattr(base_mesh, name)) is not None
        },
    }
    meshes.link_beside(made, obj)
    meshes.select_only([made])
    obj.hide_set(True)
    return made


def _as_expanded(model: Micromesh, record: Any) -> Micromesh:
    """The micro-mesh in the pose in which it was expanded; the cage may have moved since."""
    base_mesh = dataclasses.replace(
        model.base_mesh,
        positions=np.frombuffer(record["positions"], np.float32).reshape(-1, 3),
        normals=np.frombuffer(record["normals"], np.float32).reshape(-1, 3, 3)
        if "normals" in record
        else None,
        sharp=np.frombuffer(record["sharp"], bool).reshape(-1, 3),
        flat=np.frombuffer(record["flat"], bool),
    )
    return model.on(base_mesh)


def _painted_values(mesh: Any, canvas: Canvas) -> Array:
    values, corners = canvas.values.copy(), canvas.triangles.ravel()
    for channel, columns in columns_of(canvas.channels).items():
        attribute = mesh.color_attributes.get(ATTRIBUTES[channel])
        if attribute is None:
            raise MicrotessError(
                f"The colour attribute '{ATTRIBUTES[channel]}' is gone; undo that, "
                "or give one that name."
            )
        colours = arrays.read(attribute.data, "color", np.float32, 4)[:, :3]
        if attribute.domain.lower() != canvas.domain == "corner":
            colours = colours[corners]
        elif attribute.domain.lower() != canvas.domain:
            colours = (
                np.column_stack([np.bincount(corners, each) for each in colours.T])
                / np.bincount(corners)[:, None]
            )
        values[:, columns] = (
            colours if columns.stop - columns.start == 3 else colours.mean(axis=1, keepdims=True)
        )
    return values


def store(made: Any) -> Steps:
    """Stores an expanded mesh back into its micro-mesh. After an error the expanded mesh stays."""
    record = made[PROPERTY]
    target = record.get("target")
    block = micromeshes.block_of(target)
    if block is None or block["key"] != record["key"]:
        raise MicrotessError(
            "Its micro-mesh was deleted or changed; bake this mesh as a dense one instead."
        )
    if made.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    stored, mesh = runtime.current().sources.micromesh(block), made.data
    yield 0.1
    canvas = Canvas(_as_expanded(stored.model, record), record["level"], len(mesh.polygons) * 4)
    reshaped = mesh.shape_keys or made.modifiers or len(mesh.vertices) != len(canvas.positions)
    if reshaped or not np.array_equal(
        arrays.named(mesh, ".corner_vert", "INT"), canvas.triangles.ravel()
    ):
        raise MicrotessError(
            "It has other faces than it began with, or modifiers or shape keys; undo that, or "
            "bake the cage with this as its dense mesh."
        )
    yield 0.4
    model = canvas.stored(
        arrays.named(mesh, "position", "FLOAT_VECTOR").copy(), _painted_values(mesh, canvas)
    )
    yield 0.7
    packed, material = micromeshes.Packed.of(model, stored.fit), block.get("material")
    yield 0.9
    if model.colouring and material is None:
        material = generated.make(target.name, model.colouring)
        generated.give_slot(target.data, material, None)
    elif model.colouring:
        generated.connect(material, model.colouring)
    micromeshes.attach(target.data, packed, material, {})
    discard(made)
    finish(settling.settle(modifiers.modifiers_of(target)))


def discard(made: Any) -> None:
    target, mesh = made[PROPERTY].get("target"), made.data
    if made.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.data.batch_remove([made, mesh] if mesh.users == 1 else [made])
    if target is not None and target.name in bpy.context.view_layer.objects:
        target.hide_set(False)
        meshes.select_only([target])
