"""Turns an object's armature, weights and shape keys into a micro-mesh's, and back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from microtess.core import Array
from microtess.micro.animation import (
    ROTATION,
    SCALE,
    TRANSLATION,
    Morph,
    Rig,
    Skin,
    matrices_of,
    transforms_of,
)

from ..blender import arrays, meshes
from ..inputs.evaluated import cage_mesh
from ..inputs.weights import Weights
from ..modifier import modifiers
from ..rebuild import runtime

TRANSFORM_PATHS = {"location": TRANSLATION, "rotation_quaternion": ROTATION, "scale": SCALE}


def set_for_now(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    """Sets a property until the stack closes."""
    if getattr(owner, name) != value:
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


def _skinning(obj: Any) -> list[Any]:
    return [
        each
        for each in obj.modifiers
        if each.type == "ARMATURE" and each.show_viewport and each.object and each.object.data.bones
    ]


def armature_of(obj: Any) -> Any:
    """The first armature that deforms the object, or None."""
    return next((each.object for each in _skinning(obj)), None)


def keys_of(obj: Any) -> list[Any]:
    """The shape keys that add to the basis. Absolute ones do not."""
    keys = obj.data.shape_keys
    return list(keys.key_blocks[1:]) if keys and keys.use_relative else []


@contextmanager
def at_rest(obj: Any) -> Iterator[None]:
    """Shows the object without its armature, and in its active shape key alone: the basis."""
    with ExitStack() as stack:
        for modifier in _skinning(obj)[:1]:
            set_for_now(stack, modifier, "show_viewport", False)
        if keys_of(obj):
            stack.callback(setattr, obj, "active_shape_key_index", obj.active_shape_key_index)
            obj.active_shape_key_index = 0
            set_for_now(stack, obj, "show_only_shape_key", True)
        yield


@contextmanager
def _cage(obj: Any) -> Iterator[Any]:
    """The mesh as deep in the stack as our modifier and the armature. Ours must be switched off."""
    last = max(
        obj.modifiers.find(each.name) for each in (modifiers.main_modifier(obj), *_skinning(obj))
    )
    depsgraph = runtime.quiet_depsgraph()
    with cage_mesh(obj.evaluated_get(depsgraph), last + 1, depsgraph) as mesh:
        yield mesh


def cage_positions(obj: Any) -> Array:
    with _cage(obj) as mesh:
        return arrays.named(mesh, "position", "FLOAT_VECTOR").copy()


def read_morphs(obj: Any, vertices: Array, linear: Array) -> tuple[Morph, ...]:
    """The shape keys' offsets at these vertices of the cage, times a matrix. Call it `at_rest`.
    They are read through the modifiers above, which may mirror or subdivide them."""
    if not keys_of(obj):
        return ()
    shapes = {}
    for index, key in enumerate(obj.data.shape_keys.key_blocks):
        obj.active_shape_key_index = index
        shapes[key.name] = cage_positions(obj).take(vertices, axis=0, mode="clip") @ linear.T
    obj.active_shape_key_index = 0
    return tuple(
        Morph(
            key.name,
            (shapes[key.name] - shapes[key.relative_key.name]) * (not key.mute),
            value,
            (key.slider_min, key.slider_max),
        )
        for key, value in zip(keys_of(obj), key_values(obj).tolist(), strict=True)
    )


def key_values(obj: Any) -> Array:
    keys = obj.data.shape_keys.evaluated_get(runtime.quiet_depsgraph())
    return arrays.read(keys.key_blocks, "value", np.float32)[1:]


def read_skin(obj: Any, armature: Any, rig: Rig, vertices: Array) -> Skin:
    """The weights of the deforming bones at these vertices of the cage. Call it `at_rest`."""
    with _cage(obj) as mesh:
        weights = Weights(obj, mesh)
    parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for index, bone in enumerate(armature.data.bones):
        if bone.use_deform and bone.name in weights.names:
            own = weights.of_group(bone.name)[vertices]
            held = np.flatnonzero(own)
            parts.append((held, np.full(len(held), index), own[held]))
    return Skin(rig, *map(np.concatenate, zip(*parts, strict=True)))


def _matrices(items: Any, name: str) -> Array:
    return (
        arrays.read(items, name, np.float32, 16).reshape(-1, 4, 4).transpose(0, 2, 1).astype(float)
    )


def _parents(armature: Any) -> Array:
    bones = armature.data.bones
    indices = {bone.name: index for index, bone in enumerate(bones)}
    return np.array([indices[bone.parent.name] if bone.parent else -1 for bone in bones], np.int32)


def read_pose(armature: Any) -> Array:
    """Each bone's matrix within its own space, with all that constraints have done."""
    posed = armature.evaluated_get(runtime.quiet_depsgraph()).pose.bones
    indices = {bone.name: index for index, bone in enumerate(posed)}
    rest = _matrices(armature.data.bones, "matrix_local")
    now = _matrices(posed, "matrix")[[indices[bone.name] for bone in armature.data.bones]]
    # The last is the parent of the roots.
    deformations = np.concatenate([now @ np.linalg.inv(rest), np.eye(4)[None]])
    return np.asarray(np.linalg.pinv(deformations[_parents(armature)] @ rest) @ now)


def world_matrix(obj: Any) -> Array:
    return np.array(obj.evaluated_get(runtime.quiet_depsgraph()).matrix_world, float)


def read_rig(armature: Any) -> Rig:
    """The armature in its present pose, without tracks."""
    bones = armature.data.bones
    return Rig(
        armature.name,
        world_matrix(armature),
        tuple(bone.name for bone in bones),
        _parents(armature),
        arrays.read(bones, "length", np.float32),
        transforms_of(_matrices(bones, "matrix_local")),
        transforms_of(read_pose(armature)),
    )


def make_armature(rig: Rig) -> tuple[Any, list[str]]:
    """A new object for a rig, and its bones' names, which Blender may have shortened."""
    armature = bpy.data.objects.new(rig.name, bpy.data.armatures.new(rig.name))
    armature.matrix_world = Matrix(rig.matrix.tolist())
    bpy.context.collection.objects.link(armature)
    meshes.select_only([armature])
    bpy.ops.object.mode_set(mode="EDIT")
    bones: list[Any] = []
    for name, parent, length, rest in zip(
        rig.bones, rig.parents.tolist(), rig.lengths.tolist(), matrices_of(rig.rest), strict=True
    ):
        bone = armature.data.edit_bones.new(name)
        # Blender deletes a bone whose ends it cannot tell apart.
        bone.tail = (0, max(length, 1e-5 * (1 + np.abs(rest[:3, 3]).max())), 0)
        bone.matrix = Matrix(rest.tolist())
        bone.parent = bones[parent] if parent >= 0 else None
        bones.append(bone)
    names = [bone.name for bone in bones]
    bpy.ops.object.mode_set(mode="OBJECT")
    for name, transform in zip(names, rig.pose, strict=True):
        for path, part in TRANSFORM_PATHS.items():
            setattr(armature.pose.bones[name], path, transform[part])
    return armature, names


def bind(obj: Any, skin: Skin, armature: Any, names: list[str]) -> None:
    """Makes the object a child of the armature, which deforms it by these weights."""
    placed = obj.matrix_world.copy()
    obj.parent = obj.modifiers.new("Armature", "ARMATURE").object = armature
    obj.matrix_basis = Matrix(skin.rig.matrix.tolist()).inverted_safe() @ placed
    groups = {
        bone: obj.vertex_groups.new(name=names[bone]) for bone in np.unique(skin.bones).tolist()
    }
    for vertex, bone, weight in zip(
        skin.vertices.tolist(), skin.bones.tolist(), skin.weights.tolist(), strict=True
    ):
        groups[bone].add([vertex], weight, "ADD")


def add_shape_keys(obj: Any, morphs: tuple[Morph, ...]) -> None:
    basis = arrays.named(obj.data, "position", "FLOAT_VECTOR").copy()
    obj.shape_key_add(name="Basis", from_mix=False)
    for morph in morphs:
        key = obj.shape_key_add(name=morph.name, from_mix=False)
        key.points.foreach_set("co", (basis + morph.offsets).astype(np.float32).ravel())
        # Blender keeps each limit on its own side of the other.
        key.slider_min = -10
        key.slider_max, key.slider_min = morph.limits[::-1]
        key.value = morph.value
