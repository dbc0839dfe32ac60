"""Looks after frozen results: whether they still fit the cage, and their materials."""

import itertools
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.identity import identity

from ..blender import arrays
from ..inputs.cage_reader import CageReader
from ..inputs.evaluated import Evaluated, differs_in_renders
from ..inputs.micromeshes import block_of
from ..inputs.snapshot import Snapshot
from ..modifier import binding, hidden, modifiers
from ..modifier.hidden import Pair
from ..modifier.tables import MARK, PREFIX
from . import colours, runtime, shading

CAGE_FACES = PREFIX + "cage_faces"
"""An attribute of frozen results: the face of the cage that each of theirs lies in."""
SLOTS = "microtess_slots"
"""A property of a frozen binding: the identity of the cage's material indices."""
MARKS = "microtess_marks"
"""Another: the identity of the slots' marks, which pick their render materials."""


def new_collection() -> Any:
    collection = bpy.data.collections.new(".Microtess frozen")
    collection[hidden.MARK] = True
    return collection


def new_member(collection: Any, number: int, mesh: Any = None) -> Any:
    """The node tree gets a collection's members in the order of their names."""
    obj = hidden.new_object(f"Frozen {number:06}", mesh)
    collection.objects.link(obj)
    return obj


def name_alike(modifier: Any) -> None:
    """Blender 5 exports a mesh under its own name, and takes another name for another object. So
    the results get names that differ only in characters which Alembic and USD all write as "_"."""
    meshes = [each.result.data for each in entries(modifier)]
    stem = modifier.id_data.data.name.encode()[:40].decode(errors="ignore")
    for width in itertools.count(1):
        names = (stem + "".join(end) for end in itertools.product("_.: ", repeat=width))
        free = list(itertools.islice((n for n in names if n not in bpy.data.meshes), len(meshes)))
        if len(free) == len(meshes):
            break
    for mesh, name in zip(meshes, free, strict=True):
        mesh.name = name


def entries(modifier: Any) -> list[Pair]:
    members = _members(modifier)[1:]
    return [Pair(*each) for each in zip(members[::2], members[1::2], strict=False)]


def _members(modifier: Any) -> list[Any]:
    """The table of frames, then each entry's result and binding, as the node tree orders them."""
    return sorted(modifiers.get_hidden(modifier, "frozen").objects, key=lambda each: each.name)


def _entry_now(at: Evaluated) -> Pair | None:
    stored = entries(at.modifier)
    if not stored:
        return None
    table = arrays.read(_members(at.modifier)[0].data.attributes["entry"].data, "value", np.int32)
    frame = modifiers.get_hidden(at.obj.modifiers[at.index], "frozen_frame")
    return stored[table.take(frame, mode="clip")]


def _fits(entry: Pair, snapshot: Snapshot) -> bool:
    topology = snapshot.topology
    return binding.fits(
        entry.binding.data, topology.face_offsets, topology.corner_vertices, snapshot.pose.positions
    )


def check(at: Evaluated, reader: CageReader) -> bool:
    """Says whether this depsgraph shows the frozen result. The viewport does not if the modifiers
    above give renders another cage. Raises an error if it fits neither."""
    entry, snapshot = _entry_now(at), reader.read(at)[0]
    is_shown = entry is not None and _fits(entry, snapshot)
    if not is_shown and not at.in_render and differs_in_renders(at.obj, at.index):
        snapshot = CageReader().read(at, as_rendered=True)[0]
    if entry is None or not (is_shown or _fits(entry, snapshot)):
        raise MicrotessError(
            "The mesh is no longer the one that was frozen; undo that change, or unfreeze it."
        )
    if not at.is_temporary and not entry.result.library:
        if entry.result.data.name.startswith("Frozen ") and len(entries(at.modifier)) > 1:
            name_alike(at.modifier)
        _follow_materials(at, entry, snapshot)
    return is_shown


def material_indices(modifier: Any, snapshot: Snapshot) -> Array:
    """The slot that each face of the cage gives its part of the result."""
    block = block_of(modifier.id_data)
    if block and modifiers.read_value(modifier, "micromesh"):
        attributes = colours.cage_attributes(snapshot, block.get("material"), own_normals=False)
        if "material_index" in attributes:
            return attributes["material_index"].values
    return snapshot.material_indices()


def _follow_materials(at: Evaluated, now: Pair, snapshot: Snapshot) -> None:
    """Gives the frozen results the slots that the cage has, and its faces' assignments."""
    indices = material_indices(at.modifier, snapshot)
    assigned = identity(indices)
    # Format 1 has no record, so the assignments that are first seen are taken for its own.
    if SLOTS not in now.binding:
        now.binding[SLOTS] = assigned
    is_reassigned = now.binding[SLOTS] != assigned
    marks = _marks(at, now, snapshot)
    is_marked_anew = marks is not None and now.binding.get(MARKS) != identity(marks)
    if not (is_reassigned or is_marked_anew) and _slots(now) == snapshot.materials:
        return
    _unshare(at.modifier)
    for entry in entries(at.modifier):
        mesh = entry.result.data
        of_faces = arrays.material_indices(mesh).copy()
        if is_reassigned and _fits(entry, snapshot):
            of_faces = _of_faces(mesh, indices)
            entry.binding[SLOTS] = assigned
        arrays.set_materials(mesh, snapshot.materials)
        arrays.set_material_indices(mesh, of_faces)
        if marks is not None and MARK in mesh.attributes:
            arrays.of_attribute(mesh.attributes[MARK])[:] = marks.take(of_faces, mode="clip")
            entry.binding[MARKS] = identity(marks)
        mesh.update()


def _marks(at: Evaluated, now: Pair, snapshot: Snapshot) -> Array | None:
    """Provides the render materials, and gives each slot's mark if the result has marks."""
    if MARK not in now.result.data.attributes:
        return None
    return shading.marks_of_slots(at, at.settings(), snapshot)


def _unshare(modifier: Any) -> None:
    """Gives the modifier frozen results of its own, if a copy of it has the same ones."""
    shared = modifiers.get_hidden(modifier, "frozen")
    if (
        sum(modifiers.get_hidden(each, "frozen") == shared for each in modifiers.all_modifiers())
        > 1
    ):
        runtime.current().unshared[hidden.modifier_id(modifier)] = shared.session_uid
        collection = new_collection()
        for number, member in enumerate(_members(modifier)):
            copy = new_member(collection, number, member.data.copy())
            for name, value in member.items():
                copy[name] = value
        modifiers.set_hidden(modifier, {"frozen": collection})
        name_alike(modifier)


def _slots(entry: Pair) -> list[Any]:
    return list(entry.result.data.materials)


def _of_faces(mesh: Any, indices: Array) -> Array:
    """The cage's material indices for a frozen result's faces."""
    if CAGE_FACES in mesh.attributes:
        return np.asarray(indices[arrays.read(mesh.attributes[CAGE_FACES].data, "value", np.int32)])
    if np.ptp(indices) and mesh.polygons:
        # Format 1 does not say where a face came from.
        raise MicrotessError(
            "The faces have other materials than when they were frozen; unfreeze and freeze again."
        )
    return np.full(len(mesh.polygons), indices[0], np.int32)
