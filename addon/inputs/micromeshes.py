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
from microtess.identity import identity
from microtess.micro.mtess import file
from microtess.settings import MAX_TRIANGLES
from microtess.surface import MicroHeights

PROPERTY, PALETTE = "microtess_micromesh", "microtess_palette"
CHANGED = (
    "The mesh's faces are not those that the micro-mesh was baked on; undo that edit, or turn "
    "Micro-Mesh off and bake again."
)


def faces_identity(face_offsets: Array, corner_vertices: Array) -> str:
    return identity(face_offsets.astype(np.int32), corner_vertices.astype(np.int32))


@dataclass(frozen=True)
class Fit:
    """How a micro-mesh lies on a cage."""

    faces_identity: str
    corners: Array
    """The cage's three corners for each triangle."""
    cuts: Array
    """All triangles of the larger faces, so that moving a vertex cannot turn a diagonal."""
    vertices: Array | None = None
    """The mesh's own at the bake. The bakes and imports of release 0.2.0 have none."""


@dataclass(frozen=True)
class Stored:
    """A decoded micro-mesh. `key` is the identity of the block that it came from, and of the
    transform that was applied to the mesh since the bake, if any."""

    model: Micromesh
    fit: Fit
    key: str
    unit_scale: tuple[float, ...] = (1, 1, 1)
    linear: Array | None = None
    """That transform, which `model` has undergone too."""
    is_flipped: bool = False

    def heights_on(self, cage: Cage) -> MicroHeights:
        """The heights for this cage's patches, which leave out faces that have collapsed."""
        ours, theirs = (
            each[:, 0].astype(np.int64) << 32 | each[:, 1]
            for each in (self.fit.corners, cage.patch_corners)
        )
        order = np.argsort(ours)
        triangles = order.take(np.searchsorted(ours, theirs, sorter=order), mode="clip")
        if (ours[triangles] != theirs).any():
            raise MicrotessError(CHANGED)
        model, base_mesh = self.model, self.model.base_mesh
        return MicroHeights(
            model.lattice,
            model.lengths,
            triangles.astype(np.int32),
            base_mesh.own_normals,
            base_mesh.bands,
        )


def block_of(obj: Any) -> Any:
    """The block that stores the object's micro-mesh, or None."""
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
    """Decodes a block, which is slow; `Sources.micromesh` remembers the outcome."""
    (model,) = file.load(block["file"], max_triangles=MAX_TRIANGLES, palettes=palettes_of(block))
    order, corners, cuts = (
        np.frombuffer(block[name], "<i4").reshape(-1, 3) for name in ("order", "corners", "cuts")
    )
    model = model.rearranged(np.argsort(order, axis=None).reshape(-1, 3))
    vertices = (
        np.frombuffer(block["vertices"], "<f4").reshape(-1, 3) if "vertices" in block else None
    )
    return Stored(
        model,
        Fit(block["faces"], corners, cuts, vertices),
        block["key"],
        model.base_mesh.unit_scale,
    )


def _palette_block(palette: Palette) -> Any:
    """The block that stores a palette. Equal palettes share one."""
    key = identity(palette.channels, palette.values, palette.keys)
    for block in bpy.data.palettes:
        if block.get("microtess_key") == key and not block.library:
            return block
    block = bpy.data.palettes.new(f".{palette.name}")
    block.use_fake_user = False
    block[PALETTE], block["microtess_key"] = file.encode_palettes([palette]), key
    return block


@dataclass(frozen=True)
class Packed:
    """An encoded micro-mesh. Encoding is slow and can fail, so it comes before any change."""

    data: bytes
    order: Array
    model: Micromesh
    fit: Fit

    @classmethod
    def of(cls, model: Micromesh, fit: Fit) -> Packed:
        data, (order,) = file.encode([model], inline=False)
        return cls(data, order, model, fit)


def attach(mesh: Any, packed: Packed, material: Any, report: Mapping[str, float]) -> None:
    """Gives the mesh this micro-mesh, in a new block, since its copies may share the old one."""
    model, fit, old = packed.model, packed.fit, mesh.get(PROPERTY)
    distinct = {
        each.content: each for each in (model.colouring.palettes if model.colouring else ())
    }
    palettes = [_palette_block(each) for each in distinct.values()]
    block = bpy.data.meshes.new(".Microtess micro-mesh")
    for name, array in (("order", packed.order), ("corners", fit.corners), ("cuts", fit.cuts)):
        block[name] = array.astype("<i4").tobytes()
    if fit.vertices is not None:
        block["vertices"] = fit.vertices.astype("<f4").tobytes()
    block["file"], block["faces"], block["material"] = packed.data, fit.faces_identity, material
    block["palettes"] = {str(number): each for number, each in enumerate(palettes)}
    block["key"] = identity(
        np.frombuffer(packed.data, np.uint8),
        fit.corners,
        [each["microtess_key"] for each in palettes],
        *([] if fit.vertices is None else [fit.vertices]),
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
