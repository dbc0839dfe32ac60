"""Gives a micro-mesh its old shape on a cage whose vertices a linear map has moved."""

import dataclasses

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from . import tilts
from .base_mesh import Bands, BaseMesh
from .lattice import Lattice
from .measuring import Faces
from .micromesh import SUBSTEPS, Micromesh
from .tracer import Tracer

# As shares of the cage's diagonal: the error that needs no mending, and the most that is accepted.
NEGLIGIBLE, TOLERATED = 1e-4, 1e-2
REVERSED_CORNERS, REVERSED_SIDES = [0, 2, 1], [2, 1, 0]


def mapped_normals(normals: Array, linear: Array) -> Array:
    """Normals after a linear map. They keep to the winding, so a mirror turns them inwards."""
    mapped = normals @ np.linalg.inv(linear) * np.sign(np.linalg.det(linear))
    lengths = np.linalg.norm(mapped, axis=-1, keepdims=True)
    return np.asarray(mapped / np.maximum(lengths, 1e-30), np.float32)


def _mapped_bands(bands: Bands, linear: Array, stretch: float) -> Bands:
    return dataclasses.replace(
        bands.scaled(stretch if np.linalg.det(linear) > 0 else -stretch),
        positions=bands.positions @ linear.T,
        normals=None if bands.normals is None else mapped_normals(bands.normals, linear),
    )


def _flipped_bands(bands: Bands) -> Bands:
    own = np.arange(bands.sides.size).reshape(-1, 3)
    bands = bands.rearranged(own[:, REVERSED_CORNERS], own[:, REVERSED_SIDES]).scaled(-1)
    return dataclasses.replace(bands, normals=None if bands.normals is None else -bands.normals)


def flipped_base(base: BaseMesh) -> BaseMesh:
    return dataclasses.replace(
        base,
        triangles=base.triangles[:, REVERSED_CORNERS],
        sharp=base.sharp[:, REVERSED_SIDES],
        normals=None if base.normals is None else -base.normals[:, REVERSED_CORNERS],
        bands=base.bands and _flipped_bands(base.bands),
    )


def _flipped_lattice(old: Lattice) -> tuple[Lattice, Array]:
    """The lattice on reversed triangles, and the old sample for each of its own."""
    splits = None if old.splits is None else old.splits[:, REVERSED_SIDES]
    new = Lattice(old.triangles[:, REVERSED_CORNERS], old.levels, splits)
    triangles, patch_uvs = new.patch_uvs
    samples = [
        old.locate(triangles[tier], patch_uvs[tier, ::-1], most=level)
        for level, tier in enumerate(new.tiers)
    ]
    return new, np.concatenate(samples)


def flipped(model: Micromesh) -> Micromesh:
    """The same shape with the other winding. It is for showing; its heights cannot be encoded."""
    lattice, samples = _flipped_lattice(model.lattice)
    if colouring := model.colouring:
        colouring = colouring.on(*_flipped_lattice(colouring.lattice)).with_tilts(np.negative)
    return dataclasses.replace(
        model,
        base_mesh=flipped_base(model.base_mesh),
        lattice=lattice,
        heights=-model.heights[samples],
        colouring=colouring,
    )


def transformed(model: Micromesh, linear: Array) -> tuple[Micromesh, tuple[float, ...]]:
    """The micro-mesh after a linear map, and the unit scale that its surface needs. It is for
    showing; its heights cannot be encoded."""
    stretches = np.linalg.svd(linear, compute_uv=False)
    if not stretches[2] > 1e-6 * stretches[0]:
        raise MicrotessError(
            "The mesh was flattened since the bake, which the micro-mesh cannot follow; undo that."
        )
    base = model.base_mesh
    moved = dataclasses.replace(
        model,
        base_mesh=dataclasses.replace(
            base,
            positions=base.positions @ linear.T,
            normals=None if base.normals is None else mapped_normals(base.normals, linear),
            bands=base.bands and _mapped_bands(base.bands, linear, stretches[0]),
        ),
        heights=model.heights if np.linalg.det(linear) > 0 else -model.heights,
        step=model.step * float(stretches[0]),
        colouring=model.colouring
        and model.colouring.with_tilts(lambda each: tilts.mapped(each, linear)),
    )
    if stretches[0] - stretches[2] <= 1e-3 * stretches[0] and len(set(base.unit_scale)) == 1:
        return moved, (1, 1, 1)
    wanted = model.positions() @ linear.T
    # Heights measured in the first space are the old ones if the stretch runs along the axes. The
    # second suits a flat cage that was stretched at a slant.
    scales = [
        tuple((stretches[0] / np.linalg.norm(linear / base.unit_scale, axis=1)).tolist()),
        (1, 1, 1),
    ]
    unit_scale = min(scales, key=lambda each: _slide(moved, each, wanted))
    return _traced(moved, unit_scale, wanted), unit_scale


def _slide(moved: Micromesh, unit_scale: tuple[float, ...], wanted: Array) -> float:
    """How far the wanted vertices lie beside their rays, on average."""
    starts, directions, _ = moved.base_mesh.rays(moved.lattice, unit_scale=unit_scale)
    aside = np.linalg.norm(np.cross(wanted - starts, directions), axis=1)
    return float(np.mean(aside / np.maximum(np.linalg.norm(directions, axis=1), 1e-30)))


def _traced(moved: Micromesh, unit_scale: tuple[float, ...], wanted: Array) -> Micromesh:
    """Mends the heights, so that the samples lie on the mesh through their wanted positions."""
    lattice, size = moved.lattice, moved.base_mesh.diagonal
    found = moved.positions(unit_scale)
    gaps = np.linalg.norm(wanted - found, axis=1)
    if gaps.max() <= NEGLIGIBLE * size:
        return moved

    faces = Faces.of(lattice, wanted).triangles
    directions = moved.base_mesh.rays(lattice, unit_scale=unit_scale)[1]
    lengths = np.maximum(np.linalg.norm(directions, axis=1), 1e-30)
    hits = Tracer(wanted, faces).cast(found, directions, (4 * gaps + NEGLIGIBLE * size) / lengths)
    # A ray that passes the border goes as near to its old point as it can.
    nearest = ((wanted - found) * directions).sum(axis=1) / lengths**2
    changes = np.where(hits.triangles >= 0, hits.distances, nearest)
    found = found + changes[:, None] * directions
    # Colours move with their samples, so for them a slide along the surface is an error too.
    if moved.colouring:
        errors = np.linalg.norm(found - wanted, axis=1)
    else:
        errors = np.abs(Tracer(found, faces).nearest(wanted).distances)
    if errors.max() > TOLERATED * size:
        raise MicrotessError(
            "The mesh was stretched at a slant since the bake, which the micro-mesh's heights "
            "cannot follow; undo that and leave the scale or the rotation unapplied, or bake again."
        )
    lattice.copy_upward(changes)
    steps = np.round(changes * SUBSTEPS / moved.step).astype(np.int32)
    return dataclasses.replace(moved, heights=moved.heights + steps)
