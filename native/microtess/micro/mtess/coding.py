"""Codes the parts of a .mtess file as lists of numbers. docs/mtess.md is the specification.

Decoding raises ValueError for anything that makes no sense.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ... import core
from ...core import Array
from ...settings import MAX_LEVEL
from ..base_mesh import Bands, BaseMesh
from ..colouring import Colouring
from ..lattice import Lattice
from ..micromesh import SUBSTEPS, Micromesh
from ..palette import Palette, distinct_rows, width_of
from ..parts import slices, taken
from ..quantising import tilt_steps
from ..tilts import TILT_STEP
from .numbers import Reader, changes, pack, pack_parts, pack_reals, sums, within
from .table import real, reals, typed

COARSEST_NORMALS, FINEST_NORMALS = 2047, 32767


def encode_palette(palette: Palette) -> bytes:
    halves = palette.values.astype(np.float16).view(np.uint16).astype(np.int32)
    return b"".join(pack(changes(column)) for column in (*palette.keys.T, *halves.T))


def decode_palette(
    block: bytes, name: str, channels: tuple[str, ...], count: int, axes: int
) -> Palette:
    reader = Reader(block)
    columns = np.column_stack([sums(reader.take(count)) for _ in range(axes + width_of(channels))])
    reader.end()
    values = within(columns[:, axes:], 0x7BFF).astype(np.uint16).view(np.float16)
    return Palette(
        name, channels, np.ascontiguousarray(values, np.float32), columns[:, :axes].copy()
    )


def slack_of(model: Micromesh) -> float:
    """How far rounding may move a vertex of the cage along each axis."""
    return min(model.step / 8, model.tolerance / 100 or math.inf)


def _normal_unit(model: Micromesh) -> int:
    """The steps from 0 to 1 that normals need, so that their rounding keeps the tolerance."""
    if not model.tolerance or model.base_mesh.normals is None:
        return COARSEST_NORMALS
    highest = max(int(model.heights.max()), -int(model.heights.min())) * model.step / SUBSTEPS
    # Rounding turns a normal by up to about 2 steps, which slides a sample along the surface.
    needed = 2 * highest / (model.tolerance / 50)
    return min((1 << int(max(needed, COARSEST_NORMALS)).bit_length()) - 1, FINEST_NORMALS)


def _grid_for(model: Micromesh) -> float:
    """The coarsest power of two that moves no vertex by more than the slack."""
    positions = model.base_mesh.positions.astype(float)
    finest = math.ceil(math.log2(max(float(np.ptp(positions, axis=0).max()), 1e-30))) - 26
    for grid in (2.0**power for power in range(finest + 26, finest, -1)):
        if np.abs(np.round(positions / grid) * grid - positions).max() <= slack_of(model):
            break
    return grid


def _cage_code(vertices: int, count: int, **arrays: Array) -> Any:
    return core.new(
        "mt_cage_code",
        vertex_count=vertices,
        triangle_count=count,
        step_count=len(arrays["steps"]),
        reference_count=len(arrays["references"]),
        **{name: core.pointer(array) for name, array in arrays.items()},
    )


def _walk(triangles: Array, positions: Array) -> tuple[dict[str, Array], Array]:
    """The arrays of mt_cage_code for these triangles, and the given corner that each packed one
    came from."""
    count = len(triangles)
    arrays: dict[str, Array] = {
        "steps": np.empty(6 * count, np.uint8),
        "references": np.empty(3 * count, np.int32),
        "residuals": np.empty_like(positions),
        "positions": np.empty_like(positions),
        "triangles": np.empty_like(triangles),
    }
    code = _cage_code(len(positions), count, **arrays)
    corners = np.empty_like(triangles)
    status = core.library().mt_cage_pack(
        core.pointer(triangles), core.pointer(positions), code, core.pointer(corners)
    )
    core.check(status, "cage")
    lengths = (code.step_count, code.reference_count, code.vertex_count, code.vertex_count, count)
    return {
        name: array[:length] for (name, array), length in zip(arrays.items(), lengths, strict=True)
    }, corners


def _octahedral(normals: Array, unit: int) -> Array:
    flat = normals[:, :2] / np.maximum(np.abs(normals).sum(axis=1, keepdims=True), 1e-20)
    folded = np.copysign(1 - np.abs(flat[:, ::-1]), flat)
    return np.asarray(np.round(np.where(normals[:, 2:] < 0, folded, flat) * unit), np.int32)


def _from_octahedral(pairs: Array, unit: int) -> Array:
    flat = (pairs / unit).clip(-1, 1).astype(np.float32)
    z = 1 - np.abs(flat[:, :1]) - np.abs(flat[:, 1:])
    normals = np.column_stack(
        [np.where(z < 0, np.copysign(1 - np.abs(flat[:, ::-1]), flat), flat), z]
    )
    return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))


def _normal_lists(triangles: Array, normals: Array, unit: int) -> Iterator[Array]:
    """Each corner's rank among its vertex's distinct normals, then those normals."""
    vertices = triangles.ravel()
    rows, numbers = distinct_rows(
        np.column_stack([vertices, _octahedral(normals.reshape(-1, 3), unit)])
    )
    yield numbers - np.searchsorted(rows[:, 0], vertices)
    yield from changes(rows[:, 1:]).T


def _take_normals(reader: Reader, triangles: Array, vertex_count: int, unit: int) -> Array:
    vertices = triangles.ravel()
    ranks = within(reader.take(len(vertices)), len(vertices))
    counts = np.zeros(vertex_count, np.int32)
    np.maximum.at(counts, vertices, ranks + 1)
    total = int(within(counts.sum(dtype=np.int64, keepdims=True), len(vertices))[0])
    normals = _from_octahedral(np.column_stack([sums(reader.take(total)) for _ in range(2)]), unit)
    return np.take(normals, (np.cumsum(counts) - counts)[vertices] + ranks, axis=0).reshape(
        -1, 3, 3
    )


def _encode_bands(
    model: Micromesh, triangles: Array, normal_unit: int
) -> tuple[dict[str, Any] | None, bytes]:
    """The metadata and the lists of a model's bands. `triangles` has the file's vertices."""
    base_mesh, bands = model.base_mesh, model.base_mesh.bands
    if not bands:
        return None, b""
    # A cage that was read from a file is as far from its source as that file rounded it.
    corners, slack = base_mesh.positions[base_mesh.triangles], slack_of(model)
    has_own_pose = not bands.has_pose(corners, base_mesh.normals, slack, 4 / normal_unit)
    normals = bands.normals if has_own_pose else None
    parts = [pack(bands.sides), pack(bands.spared)]
    if has_own_pose:
        positions = np.zeros((triangles.max() + 1, 3))
        positions[triangles] = bands.positions
        parts.append(pack_reals(positions, slack))
    if normals is not None:
        parts += map(pack, _normal_lists(triangles, normals, normal_unit))
    metadata = {"relief": list(bands.relief), "pose": has_own_pose, "normals": normals is not None}
    return metadata, b"".join(parts)


def _take_bands(
    reader: Reader,
    metadata: dict[str, Any],
    triangles: Array,
    positions: Array,
    normals: Array | None,
) -> Bands | None:
    """The bands of a cage, which have its own pose unless they come with another."""
    if (stored := metadata["bands"]) is None:
        return None
    low, high = reals(stored["relief"], 2)
    sides = within(reader.take(triangles.size), 1, -1).reshape(-1, 3)
    spared = reader.take(len(triangles)) != 0
    if typed(stored["pose"], bool):
        positions, normals = reader.take_reals(len(positions), 3), None
    if typed(stored["normals"], bool):
        normals = _take_normals(reader, triangles, len(positions), metadata["normal_unit"])
    return Bands(
        sides, spared, (real(low, most=0), real(high, least=0)), positions[triangles], normals
    )


def _entry_keys(palettes: Sequence[Palette]) -> Array:
    """The keys of all entries, with a row for each part of a key. Parts that a palette lacks are
    0."""
    axes = max(each.keys.shape[1] for each in palettes)
    rows = [np.pad(each.keys, ((0, 0), (0, axes - each.keys.shape[1]))) for each in palettes]
    return np.ascontiguousarray(np.concatenate(rows).T, np.int32)


def _level_lists(lattice: Lattice, values: Array, unit: int) -> list[bytes]:
    """The list of each level, for one value of the samples. With a unit above 1, a copy of a parent
    has no residual."""

    def residuals(part: slice) -> Array:
        a, b = lattice.parents(part)
        found = values[part] - (values.take(a) + values.take(b) >> 1)
        return np.asarray(found[a != b] // unit if unit > 1 else found)

    first = pack(changes(values[lattice.tiers[0]] // unit))
    rest = (pack_parts(map(residuals, slices(tier)), lattice.size) for tier in lattice.tiers[1:])
    return [first, *rest]


def encode_model(model: Micromesh) -> tuple[dict[str, Any], list[bytes], Array]:
    """A model's metadata, the blocks of its cage and of each level, and the model's corner for each
    of the file's."""
    old = model.base_mesh
    grid, normal_unit = _grid_for(model), _normal_unit(model)
    cells = np.round(old.positions.astype(float) / grid)
    origin = cells.min(axis=0)
    walk, corners = _walk(
        np.ascontiguousarray(old.triangles, np.int32),
        np.ascontiguousarray(cells - origin, np.int32),
    )
    model = model.rearranged(corners)
    # Only the numbers of its vertices still differ from the file's.
    base_mesh = dataclasses.replace(model.base_mesh, triangles=walk["triangles"])
    lattice = model.lattice
    colouring = model.colouring
    lists = [
        walk["steps"],
        walk["references"],
        walk["residuals"],
        model.levels,
        base_mesh.flat,
        base_mesh.sharp,
    ]
    if base_mesh.normals is not None:
        lists += _normal_lists(base_mesh.triangles, base_mesh.normals, normal_unit)
    coded = [_level_lists(lattice, model.heights, SUBSTEPS)]
    counts = [int(np.count_nonzero(lattice.is_new[tier])) for tier in lattice.tiers]
    if colouring:
        split = colouring.lattice
        assert split.splits is not None
        lists += [colouring.numbers, split.splits]
        for keys in _entry_keys(colouring.palettes):
            coded.append(_level_lists(split, taken(keys, colouring.entries), 1))
        if colouring.tilts is not None:
            coded += [_level_lists(split, each, 1) for each in tilt_steps(split, colouring.tilts).T]
    bands, band_lists = _encode_bands(model, walk["triangles"], normal_unit)
    blocks = [b"".join(map(pack, lists)) + band_lists, *map(b"".join, zip(*coded, strict=True))]
    metadata = {
        "name": model.name,
        "matrix": np.ravel(model.matrix).tolist(),
        "vertices": len(walk["positions"]),
        "triangles": len(corners),
        "steps": len(walk["steps"]),
        "references": len(walk["references"]),
        "grid": grid,
        "origin": (origin * grid).tolist(),
        "phong": float(base_mesh.phong),
        "normals": base_mesh.normals is not None,
        "normal_unit": normal_unit,
        "own_normals": base_mesh.own_normals,
        "unit_scale": [float(each) for each in base_mesh.unit_scale],
        "bands": bands,
        "height_step": float(model.step),
        "heights": counts,
        "tolerance": float(model.tolerance),
        "tilts": bool(colouring and colouring.tilts is not None),
    }
    return metadata, blocks, corners


def decode_cage(
    metadata: dict[str, Any], block: bytes, palettes: int
) -> tuple[BaseMesh, Array, Array, Array]:
    """The base mesh, and each triangle's level, palette and splits."""
    reader = Reader(block)
    count = metadata["triangles"]
    vertices = metadata["vertices"]
    arrays = {
        "steps": within(reader.take(metadata["steps"]), 4).astype(np.uint8),
        "references": reader.take(metadata["references"]),
        "residuals": reader.take(3 * vertices),
        "positions": np.empty((vertices, 3), np.int32),
        "triangles": np.empty((count, 3), np.int32),
    }
    core.check(core.library().mt_cage_unpack(_cage_code(vertices, count, **arrays)), "cage")
    positions = arrays["positions"] * metadata["grid"] + metadata["origin"]
    levels = within(reader.take(count), MAX_LEVEL).astype(np.uint8)
    flat = reader.take(count) != 0
    sharp = reader.take(3 * count).reshape(-1, 3) != 0
    normals = (
        _take_normals(reader, arrays["triangles"], vertices, metadata["normal_unit"])
        if metadata["normals"]
        else None
    )
    numbers = within(reader.take(count), palettes - 1) if palettes else np.zeros(count, np.int32)
    splits = reader.take(3 * count).reshape(-1, 3) != 0 if palettes else np.zeros_like(sharp)
    bands = _take_bands(reader, metadata, arrays["triangles"], positions, normals)
    reader.end()
    base_mesh = BaseMesh(
        positions,
        arrays["triangles"],
        sharp,
        flat,
        normals,
        metadata["phong"],
        metadata["own_normals"],
        tuple(metadata["unit_scale"]),
        bands,
    )
    return base_mesh, levels, numbers, splits


def _restore(
    lattice: Lattice, readers: Sequence[Reader], counts: Sequence[int], unit: int, planes: Array
) -> None:
    """Fills each row of `planes` from a list of each level, with so many residuals."""
    for level, (reader, count) in enumerate(
        zip(readers, counts, strict=False) if len(planes) else ()
    ):
        residuals = np.empty((len(planes), count), np.int32)
        for row in residuals:
            row[:] = reader.take(count)
        if not level:
            planes[:, :count] = sums(residuals.T).T * unit
            continue
        status = core.library().mt_samples_restore(
            lattice.handle,
            level,
            core.pointer(residuals),
            count,
            unit,
            len(planes),
            core.pointer(planes),
        )
        core.check(status, "level")


def decode_heights(lattice: Lattice, counts: Sequence[int], readers: Sequence[Reader]) -> Array:
    sizes = [tier.stop - tier.start for tier in lattice.tiers]
    if counts[0] != sizes[0] or any(
        count > size for count, size in zip(counts, sizes, strict=False)
    ):
        raise ValueError("a level has the wrong size")
    heights = np.empty(lattice.size, np.int32)
    _restore(lattice, readers, counts, SUBSTEPS, heights[None])
    return heights


def _take_planes(lattice: Lattice, readers: Sequence[Reader], planes: Array) -> None:
    """Fills each row of `planes` with a number for each sample."""
    _restore(lattice, readers, [tier.stop - tier.start for tier in lattice.tiers], 1, planes)


def decode_tilts(lattice: Lattice, readers: Sequence[Reader]) -> Array:
    planes = np.empty((3, lattice.size), np.int32)
    _take_planes(lattice, readers, planes)
    return np.multiply(within(planes, 128, -128).T, TILT_STEP, dtype=np.float32, order="C")


def decode_colouring(
    lattice: Lattice, palettes: tuple[Palette, ...], numbers: Array, readers: Sequence[Reader]
) -> Colouring:
    known = _entry_keys(palettes)
    several = len(palettes) > 1
    keys = np.empty((len(known) + several, lattice.size), np.int32)
    _take_planes(lattice, readers, keys[: len(known)])
    if several:
        keys[-1] = taken(numbers, lattice.places(slice(None))[0])
        owners = np.repeat(
            np.arange(len(palettes), dtype=np.int32), [len(each) for each in palettes]
        )
        known = np.concatenate([known, owners[None]])
    entries = np.empty(lattice.size, np.int32)
    status = core.library().mt_keys_find(
        core.pointer(known),
        known.shape[1],
        core.pointer(keys),
        lattice.size,
        len(keys),
        core.pointer(entries),
    )
    core.check(status, "palette")
    return Colouring(lattice, palettes, numbers, entries)
