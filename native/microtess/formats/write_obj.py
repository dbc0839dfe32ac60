"""Writes the meshes of a Wavefront OBJ file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ..core import Array
from .text import Text, decimals_for, formatted

FACES_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Indexed:
    """Values, and the one that each corner has."""

    values: Array
    indices: Array


@dataclass(frozen=True)
class Mesh:
    """In the file's space."""

    name: str
    positions: Indexed
    colours: Array | None
    """In sRGB, for each position."""
    uvs: Indexed | None
    normals: Indexed
    face_starts: Array
    is_mirrored: bool
    """Whether faces are to list their corners backwards."""
    flat_faces: Array | None
    face_slots: Array | None
    materials: list[bytes]
    """The `usemtl` line of each slot."""
    loose_edges: Array


def write(stream: BinaryIO, meshes: Iterable[Mesh]) -> None:
    # The numbers of the next position, UV and normal.
    firsts = np.ones(3, np.int64)
    for mesh in meshes:
        stream.write(b"o %s\n" % re.sub(r"\s", "_", mesh.name).encode(errors="replace"))
        stream.writelines(_values(mesh))
        stream.writelines(_faces(mesh, firsts))
        stream.writelines(formatted("l % %\n", mesh.loose_edges + firsts[0]))
        firsts += [len(each.values) if each else 0 for each in _layers(mesh)]


def _layers(mesh: Mesh) -> tuple[Indexed, Indexed | None, Indexed]:
    return mesh.positions, mesh.uvs, mesh.normals


def _values(mesh: Mesh) -> Iterator[Text]:
    points = mesh.positions.values
    # A mesh may be small, or far from the origin, so its own size decides.
    decimals = [decimals_for(max(np.ptp(each) for each in points.T), 8)] * 3
    if mesh.colours is None:
        yield from formatted("v % % %\n", points, decimals)
    else:
        yield from formatted(
            "v % % % % % %\n", np.hstack([points, mesh.colours]), [*decimals, 4, 4, 4]
        )
    yield from formatted("vn % % %\n", mesh.normals.values, 4)
    if mesh.uvs:
        yield from formatted("vt % %\n", mesh.uvs.values, 6)


def _faces(mesh: Mesh, firsts: Array) -> Iterator[Text]:
    """Each material's faces are written together, in blocks."""
    slots = mesh.face_slots
    for slot in [0] if slots is None else np.flatnonzero(np.bincount(slots)):
        if mesh.materials:
            yield mesh.materials[slot]
        own = None if slots is None else np.flatnonzero(slots == slot)
        count = len(mesh.face_starts if own is None else own)
        for start in range(0, count, FACES_AT_ONCE):
            faces = np.arange(start, min(start + FACES_AT_ONCE, count))
            yield from _block(mesh, faces if own is None else own[faces], firsts)


def _block(mesh: Mesh, faces: Array, firsts: Array) -> Iterator[Text]:
    """Faces of one shading and size are written together."""
    starts, ends = mesh.face_starts[faces], mesh.face_starts.take(faces + 1, mode="clip")
    ends[faces == len(mesh.face_starts) - 1] = len(mesh.positions.indices)
    kinds = 2 * (ends - starts) + (0 if mesh.flat_faces is None else mesh.flat_faces[faces])
    layers = [(each.indices, n) for each, n in zip(_layers(mesh), firsts, strict=True) if each]
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        size, is_flat = divmod(kind, 2)
        steps = -np.arange(size) % size if mesh.is_mirrored else np.arange(size)
        chosen = (starts[kinds == kind, None] + steps).ravel()
        table = np.empty((len(chosen), len(layers)))
        for column, (indices, first) in zip(table.T, layers, strict=True):
            np.add(indices.take(chosen), float(first), out=column, dtype=float)
        yield b"s 0\n" if is_flat else b"s 1\n"
        row = "f" + (" %/%/%" if mesh.uvs else " %//%") * size + "\n"
        yield from formatted(row, table.reshape(-1, size * len(layers)))
