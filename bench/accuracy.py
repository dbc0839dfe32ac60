"""How many triangles error mode spends."""

import time
from collections.abc import Sequence

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree
from pydelatin import Delatin

import microtess
from microtess.core import Array
from microtess_addon.blender import arrays

from . import scenes
from .scenes import Rows

SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def _height_at(heights: Array, x: Array, y: Array) -> Array:
    i, j = (
        np.clip(each.astype(int), 0, size - 2)
        for each, size in zip((x, y), heights.shape[::-1], strict=True)
    )
    s, t = x - i, y - j
    below = (1 - s) * heights[j, i] + s * heights[j, i + 1]
    return np.asarray(
        (1 - t) * below + t * ((1 - s) * heights[j + 1, i] + s * heights[j + 1, i + 1])
    )


def true_error(vertices: Array, triangles: Array, heights: Array) -> float:
    """The largest miss anywhere on the bilinear surface, for vertices whose x and y are in texels.
    It lies at a texel or on an edge, along which the miss is a parabola within each cell."""
    sides = np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=-1).reshape(-1, 2)
    start, end = vertices[np.unique(np.sort(sides), axis=0).T].astype(float)
    numbers = np.arange(len(start))
    edges, shares = [numbers, numbers], [np.zeros(len(start)), np.ones(len(start))]
    for a, b in zip(start.T[:2], end.T[:2], strict=True):
        first = np.floor(np.minimum(a, b)) + 1
        counts = (np.ceil(np.maximum(a, b)) - first).clip(0).astype(int)
        edge = np.repeat(numbers, counts)
        lines = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
        edges.append(edge)
        shares.append((lines - a[edge]) / (b - a)[edge])
    order = np.lexsort([np.concatenate(shares), np.concatenate(edges)])
    edge, share = np.concatenate(edges)[order], np.concatenate(shares)[order]
    pieces = np.flatnonzero(edge[1:] == edge[:-1])

    def misses(within: Array | float) -> Array:
        along = share[pieces] + within * (share[pieces + 1] - share[pieces])
        x, y, z = (start[edge[pieces]] + along[:, None] * (end - start)[edge[pieces]]).T
        return np.asarray(z - _height_at(heights, x, y))

    near, middle, far = misses(0), misses(0.5), misses(1)
    bend = 4 * (near + far - 2 * middle)
    apex = np.clip(0.5 - (far - near) / np.where(bend, bend, 1), 0, 1)
    on_edges = float(np.abs([near, far, misses(apex)]).max())
    return max(on_edges, scenes.height_error(vertices, triangles, heights))


def _ours(heights: Array, tolerance: float, threads: int | None = None) -> microtess.Mesh:
    """One quad from the first texel to the last, as pydelatin has it."""
    size = np.array(heights.shape[::-1])
    return microtess.tessellate(
        np.column_stack([SQUARE * (size - 1), np.zeros(4)]),
        [range(4)],
        uvs=(SQUARE * (size - 1) + 0.5) / size,
        height=heights,
        extension="extend",
        strength=1,
        midlevel=0,
        tolerance=tolerance,
        threads=threads,
    )


def _peer(heights: Array, tolerance: float) -> tuple[Array, Array]:
    rows, columns = heights.shape
    peer = Delatin(heights, width=columns, height=rows, max_error=tolerance)
    # Its rows run downward.
    return peer.vertices * (1, -1, 1) + (0, rows - 1, 0), peer.triangles


def terrains() -> Rows:
    """Error mode from one quad, beside pydelatin. Both meshes' true errors are measured here.
    pydelatin looks only at texels, so Error mode runs again at the error that it really has."""
    yield (
        "Map",
        "Tolerance",
        "True error",
        "Reported",
        "Triangles",
        "pydelatin's true error",
        "Its triangles",
        "Ours at that error",
    )
    for name in ("st_helens_f32.tif", "terrain2.exr", "mountain1.exr"):
        heights = scenes.stored_values(scenes.ASSETS / "height" / name)
        span = float(np.ptp(heights))
        for share in (0.02, 0.01, 0.002):
            mesh, peer = _ours(heights, share * span), _peer(heights, share * span)
            of_peer = true_error(*peer, heights)
            yield (
                f"`{name}`",
                f"{share:.1%}",
                f"{true_error(mesh.vertices, mesh.faces, heights) / span:.3%}",
                f"{mesh.error / span:.3%}",
                f"{len(mesh.faces):,}",
                f"{of_peer / span:.3%}",
                f"{len(peer[1]):,}",
                f"**{len(_ours(heights, of_peer).faces) / len(peer[1]):.2f}x**",
            )


def _fractal(size: int) -> Array:
    """A Brownian terrain whose range is a quarter of its width, so that any size is as rough."""
    waves = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)) * size
    white = np.fft.rfft2(np.random.default_rng(0).normal(size=(size, size)))
    heights = np.fft.irfft2(white / (1 + waves) ** 2).astype(np.float32)
    return np.asarray(heights * np.float32(500 * size / 2048 / np.ptp(heights)))


def terrain_speed(size: int = 2048, tolerances: Sequence[float] = (5, 1.5, 0.5)) -> Rows:
    """A fractal terrain of 2K from one quad, beside pydelatin at the same tolerance."""
    heights = _fractal(size)
    yield "Tolerance", "Triangles", "pydelatin's", "Its time", "Speed, one thread", "All threads"
    for tolerance in tolerances:
        times = [time.perf_counter()]
        peer = _peer(heights, tolerance)
        times.append(time.perf_counter())
        for threads in (1, None):
            triangles = len(_ours(heights, tolerance, threads).faces)
            times.append(time.perf_counter())
        of_peer, *ours = np.diff(times)
        yield (
            f"{tolerance / np.ptp(heights):.2%}",
            f"{triangles:,}",
            f"{len(peer[1]):,}",
            f"{1000 * of_peer:.0f} ms",
            *(f"**{of_peer / each:.1f}x**" for each in ours),
        )


def large_terrain_speed() -> Rows:
    """The same with ten times the texels, and about ten times the triangles."""
    return terrain_speed(6480, (5, 1.5))


def head_error() -> Rows:
    """The head at a strength of 1% of its diagonal: error mode beside uniform division.

    Errors are the largest distance from 400,000 vertices of a factor-40 mesh, which has about
    two to a texel; none of them is filtered.
    """
    obj, ops = scenes.load_model("head/LeePerrySmith.glb"), bpy.ops.microtess
    diagonal = obj.dimensions.length
    image = scenes.load_image(scenes.ASSETS / "head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg")
    ops.add(
        factor=40,
        height=image.name,
        uv_scale=(1, -1),
        strength=diagonal / 100,
        filter=0,
        max_triangles=50_000_000,
    )
    truth = (
        np.random.default_rng(0)
        .choice(arrays.read(scenes.evaluated(obj).vertices, "co", np.float32, 3), 400_000)
        .tolist()
    )

    def measured(**settings: float) -> tuple[int, float]:
        ops.set(**settings)
        tree = BVHTree.FromObject(obj, bpy.context.evaluated_depsgraph_get())
        return len(scenes.evaluated(obj).polygons), max(
            tree.find_nearest(point)[3] for point in truth
        )

    yield (
        "Uniform factor",
        "Its error, of the diagonal",
        "Its triangles",
        "Error mode's error",
        "Its triangles",
        "Share",
    )
    for factor in (2, 4, 8):
        uniform, error = measured(factor=factor)
        adaptive, reached = measured(tolerance=error)
        yield (
            str(factor),
            f"{error / diagonal:.1e}",
            f"{uniform:,}",
            f"{reached / diagonal:.1e}",
            f"{adaptive:,}",
            f"**{adaptive / uniform:.1%}**",
        )
