"""Keeps a micro-mesh inside the .blend file.

The cage's mesh points to an empty mesh whose properties hold the bytes of a .mtess file, and that
points to a Palette block for each palette. So the data outlives the modifier, goes along with
copies and appends, and is not copied each time the cage is evaluated.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess import Micromesh, MicrotessError, Palette
from microtess.cage import Cage
from microtess.core import Array
from microtess.digests import digest
from microtess.micro import file
from microtess.settings import MAX_TRIANGLES
from microtess.surface import MicroHeights
from microtess.textures import Cache

from .snapshot import Snapshot

PROPERTY, PALETTE = "microtess_micromesh", "microtess_palette"
CHANGED = (
    "The mesh's faces are not those that the micro-mesh was baked on; undo that edit, or turn "
    "Micro-Mesh off and bake again."
)


def faces_key(face_offsets: Array, corner_vertices: Array) -> str:
    return str(digest(face_offsets.astype(np.int32), corner_vertices.astype(np.int32)))


@dataclass(frozen=True)
class Fit:
    """How a micro-mesh lies on a cage."""

    faces_key: str
    corners: Array
    """The cage's three for each triangle."""
    cuts: Array
    """All triangles of the larger faces, so that moving a vertex cannot turn a diagonal."""


@dataclass(frozen=True)
class Stored:
    model: Micromesh
    fit: Fit

    def check(self, snapshot: Snapshot) -> None:
        if faces_key(snapshot.face_offsets, snapshot.corner_vertices) != self.fit.faces_key:
            raise MicrotessError(CHANGED)

    def heights_on(self, cage: Cage) -> MicroHeights:
        """Faces that have collapsed since the bake are no patches."""
        ours, theirs = (
            each[:, 0].astype(np.int64) << 32 | each[:, 1]
            for each in (self.fit.corners, cage.patch_corners)
        )
        order = np.argsort(ours)
        triangles = order.take(np.searchsorted(ours, theirs, sorter=order), mode="clip")
        if (ours[triangles] != theirs).any():
            raise MicrotessError(CHANGED)
        model = self.model
        return MicroHeights(
            model.lattice, model.lengths, triangles.astype(np.int32), model.base_mesh.own_normals
        )


_decoded: Cache[Stored] = Cache(1 << 30)


def block_of(obj: Any) -> Any:
    """None if the object has no micro-mesh."""
    return obj.original.data.get(PROPERTY) if obj is not None and obj.type == "MESH" else None


def required_block(obj: Any) -> Any:
    block = block_of(obj)
    if block is None:
        raise MicrotessError("The mesh has no micro-mesh; bake one, or turn Micro-Mesh off.")
    if "file" not in block or None in block["palettes"].values():
        raise MicrotessError("The micro-mesh's data was deleted; undo that, or bake it again.")
    return block


def palettes_of(block: Any) -> list[Palette]:
    blocks = block["palettes"]
    return [file.load_palettes(blocks[str(number)][PALETTE])[0] for number in range(len(blocks))]


def load(block: Any) -> Stored:
    def decode() -> tuple[Stored, int]:
        (model,) = file.load(
            block["file"], max_triangles=MAX_TRIANGLES, palettes=palettes_of(block)
        )
        order, corners, cuts = (
            np.frombuffer(block[name], "<i4").reshape(-1, 3)
            for name in ("order", "corners", "cuts")
        )
        model = model.rearranged(np.argsort(order, axis=None).reshape(-1, 3))
        return Stored(model, Fit(block["faces"], corners, cuts)), 24 * model.lattice.size

    return _decoded.get(block["key"], decode, version=None)


def forget() -> None:
    _decoded.clear()


def _palette_block(palette: Palette) -> Any:
    """Equal palettes share one."""
    key = str(digest(palette.channels, palette.values, palette.keys))
    for block in bpy.data.palettes:
        if block.get("microtess_key") == key and not block.library:
            return block
    block = bpy.data.palettes.new(f".{palette.name}")
    block.use_fake_user = False
    block[PALETTE], block["microtess_key"] = file.encode_palettes([palette]), key
    return block


@dataclass(frozen=True)
class Packed:
    """All that is slow or can fail, done before the file is touched."""

    data: bytes
    order: Array
    stored: Stored

    @classmethod
    def of(cls, model: Micromesh, fit: Fit) -> Packed:
        data, (order,) = file.encode([model], inline=False)
        return cls(data, order, Stored(model, fit))


def attach(mesh: Any, packed: Packed, material: Any, report: Mapping[str, float]) -> None:
    """In a new block, since copies of the mesh may share the old one."""
    model, fit, old = packed.stored.model, packed.stored.fit, mesh.get(PROPERTY)
    distinct = {
        each.content: each for each in (model.colouring.palettes if model.colouring else ())
    }
    palettes = [_palette_block(each) for each in distinct.values()]
    block = bpy.data.meshes.new(".Microtess micro-mesh")
    for name, array in (("order", packed.order), ("corners", fit.corners), ("cuts", fit.cuts)):
        block[name] = array.astype("<i4").tobytes()
    block["file"], block["faces"], block["material"] = packed.data, fit.faces_key, material
    block["palettes"] = {str(number): each for number, each in enumerate(palettes)}
    block["key"] = str(
        digest(
            np.frombuffer(packed.data, np.uint8),
            fit.corners,
            [each["microtess_key"] for each in palettes],
        )
    )
    block["report"] = {
        "bytes": len(packed.data) + sum(len(each[PALETTE]) for each in palettes),
        "triangles": model.triangle_count,
        "levels": model.lattice.top,
        **report,
    }
    mesh[PROPERTY] = block
    mesh.update_tag()
    if old is not None and not old.users and not old.library:
        bpy.data.meshes.remove(old)
