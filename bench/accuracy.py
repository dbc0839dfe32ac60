"""How many triangles error mode spends."""

import time

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree
from pydelatin import Delatin

import microtess
from microtess_addon.blender import arrays

from . import scenes
from .scenes import Rows

SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def terrains() -> Rows:
    """Error mode from one quad, beside pydelatin; errors are checked here at every texel."""
    yield "Map", "Tolerance", "Error", "Triangles", "pydelatin at that error", "Ratio", "Time"
    for name in ("st_helens_f32.tif", "terrain2.exr", "mountain1.exr"):
        heights = scenes.stored_values(scenes.ASSETS / "height" / name)
        span, (rows, columns) = float(np.ptp(heights)), heights.shape
        cage = np.column_stack([SQUARE * (columns, rows) - 0.5, np.zeros(4)])
        for share in (0.02, 0.01):
            started = time.perf_counter()
            mesh = microtess.tessellate(
                cage,
                [range(4)],
                uvs=SQUARE,
                height=heights,
                strength=1,
                midlevel=0,
                tolerance=share * span,
            )
            seconds = time.perf_counter() - started
            error = scenes.height_error(mesh.vertices, mesh.faces, heights)
            peer = len(Delatin(heights, width=columns, height=rows, max_error=error).triangles)
            yield (
                f"`{name}`",
                f"{share:.0%}",
                f"{error / span:.2%}",
                f"{len(mesh.faces):,}",
                f"{peer:,}",
                f"**{len(mesh.faces) / peer:.2f}x**",
                f"{1000 * seconds:.0f} ms",
            )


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
