"""Whether bakes of dense meshes hold their tolerance, by Blender's own search."""

import time
from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from microtess.core import Array
from microtess.micro.base_mesh import area_vectors, blend
from microtess.micro.dense.decimation import suitable_count
from microtess_addon.actions import files
from microtess_addon.blender import meshes
from microtess_addon.inputs import micromeshes
from microtess_addon.micro import showing

from . import scenes
from .scenes import Rows


def scattered(positions: Array, triangles: Array, count: int) -> tuple[Array, Array]:
    """Points spread evenly over a mesh, the same each time, and their triangles."""
    ends = np.cumsum(np.linalg.norm(area_vectors(positions, triangles), axis=1), dtype=float)
    chosen = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    patch_uvs = np.random.default_rng(0).random((count, 2), np.float32)
    patch_uvs = np.where(patch_uvs.sum(axis=1, keepdims=True) > 1, 1 - patch_uvs, patch_uvs)
    return blend(positions[triangles[chosen]], patch_uvs), chosen


def _distances(points: Array, corners: Array) -> Array:
    """From each point to its triangle, in doubles. Blender's floats are too coarse for slivers."""
    offsets, sides = points[:, None] - corners, np.roll(corners, -1, axis=1) - corners
    shares = (offsets * sides).sum(axis=2) / np.maximum(np.square(sides).sum(axis=2), 1e-300)
    to_sides = np.linalg.norm(offsets - sides * shares.clip(0, 1)[..., None], axis=2).min(axis=1)
    normals = np.cross(sides[:, 0], sides[:, 1])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    is_over = ((np.cross(sides, offsets) * normals[:, None]).sum(axis=2) > 0).all(axis=1)
    return np.where(is_over, np.abs((offsets[:, 0] * normals).sum(axis=1)), to_sides)


def _farthest(source: tuple[Array, Array], target: tuple[Array, Array]) -> float:
    """From up to 50,000 vertices of one mesh and 50,000 points on it to another, by Blender's
    search. That takes small triangles for flat ones, so it works on an enlarged copy."""
    scale = 1000 / float(np.ptp(target[0], axis=0).max())
    tree = BVHTree.FromPolygons((target[0] * scale).tolist(), target[1].tolist())
    shown = source[1][np.linalg.norm(area_vectors(*source), axis=1) > 0]
    vertices = np.unique(shown)
    points = np.vstack(
        [source[0][vertices[:: len(vertices) // 50_001 + 1]], scattered(*source, 50_000)[0]]
    )
    nearest = [tree.find_nearest(each)[2] for each in (points * scale).tolist()]
    bounds, largest = _distances(points, target[0][target[1][nearest]].astype(float)), 0.0
    # Rounding may have chosen a sliver over a nearer triangle, so the worst try all in reach.
    for index in np.argsort(-bounds):
        if bounds[index] <= largest:
            break
        near = tree.find_nearest_range((points[index] * scale).tolist(), 3 * bounds[index] * scale)
        corners = target[0][target[1][[nearest[index], *(each[2] for each in near)]]]
        largest = max(largest, float(_distances(points[index, None], corners.astype(float)).min()))
    return largest


def _baked(name: str, **options: int) -> tuple[list[str], int, bool]:
    """The figures of one bake, the mesh's triangles, and whether it has stayed its own cage."""
    scenes.empty_scene()
    found = [each for each in files.add(scenes.ASSETS / name) if each.type == "MESH"]
    obj = max(found, key=lambda each: len(each.data.polygons))
    obj.data.materials.clear()
    meshes.select_only([obj])
    dense, started = scenes.geometry(obj), time.perf_counter()
    bpy.ops.microtess.bake(**options)
    seconds, cage = time.perf_counter() - started, bpy.context.object
    model, report = showing.current(cage), micromeshes.block_of(cage)["report"]
    mesh = model.expand(normals=False)
    ours = mesh.vertices, mesh.faces
    error = max(_farthest(dense, ours), _farthest(ours, dense))
    counts = len(dense[1]), len(model.levels), len(mesh.faces), report["bytes"]
    row = [
        *(f"{each:,}" for each in counts),
        f"**{error / model.tolerance:.2f}**",
        f"{report['max_error'] / max(cage.matrix_world.to_scale()) / model.tolerance:.2f}",
        f"{seconds:.1f} s",
    ]
    return row, len(dense[1]), cage == obj


def micro_dense(
    names: Sequence[str] = (
        "high_poly/skull.obj",
        "spot/spot_quadrangulated.obj",
        "head/LeePerrySmith.glb",
        "messy/guitar.glb",
        "messy/zdm2.glb",
    ),
) -> Rows:
    """Default bakes of each file's largest mesh, without its materials. Errors are in tolerances,
    and are measured both ways by Blender's own search. A mesh that stays its own cage is baked
    again with a new one, of the size that it would have had."""
    yield "Model", "Triangles", "Cage", "Micro-mesh", "Bytes", "Error", "As reported", "Time"
    for name in names:
        row, triangles, is_own_cage = _baked(name)
        yield f"`{Path(name).name}`", *row
        if is_own_cage:
            count = suitable_count(triangles)
            yield f"The same, with Cage Triangles {count}", *_baked(name, cage_triangles=count)[0]
