"""Writes the meshes of a Wavefront OBJ file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ..core import Array
from . import corners
from .text import decimals_for, formatted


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
    face_sizes: Array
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


def _values(mesh: Mesh) -> Iterator[bytes]:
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


def _faces(mesh: Mesh, firsts: Array) -> Iterator[bytes]:
    """Faces of one material, shading and size are written together."""
    sizes = mesh.face_sizes.astype(np.int64)
    kinds, starts = sizes.copy(), np.cumsum(sizes) - sizes
    for values, shift in ((mesh.flat_faces, 32), (mesh.face_slots, 33)):
        if values is not None:
            kinds |= values.astype(np.int64) << shift
    order = np.argsort(kinds, kind="stable")
    layers = [(each.indices, n) for each, n in zip(_layers(mesh), firsts, strict=True) if each]
    last_slot = None
    for faces in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else ():
        kind, size = int(kinds[faces[0]]), int(sizes[faces[0]])
        yield b"s 0\n" if kind >> 32 & 1 else b"s 1\n"
        if mesh.materials and last_slot != kind >> 33:
            yield mesh.materials[last_slot := kind >> 33]
        row = "f" + (" %/%/%" if mesh.uvs else " %//%") * size + "\n"
        steps = -np.arange(size) % size if mesh.is_mirrored else np.arange(size)
        for part in np.array_split(faces, len(faces) * size // 200_000 + 1):
            chosen = (starts[part, None] + steps).ravel()
            table = np.empty((len(chosen), len(layers)))
            for column, (indices, first) in zip(table.T, layers, strict=True):
                np.add(corners.rows(indices, chosen), float(first), out=column, dtype=float)
            yield from formatted(row, table.reshape(-1, size * len(layers)))
