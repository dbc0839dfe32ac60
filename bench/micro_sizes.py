"""The size of .mtess files and the speed of decoding them, beside Draco at equal error."""

import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import DracoPy
import numpy as np
from mathutils.bvhtree import BVHTree
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

import microtess
from microtess import Settings
from microtess.cage import Cage
from microtess.core import Array
from microtess.layers import Layer
from microtess.micro.base_mesh import blend, plan_levels, sampled
from microtess.micro.mtess import file, numbers
from microtess.srgb import to_srgb
from microtess.surface import Surface
from microtess.tessellation import height_texture
from microtess_addon.blender import arrays
from microtess_addon.blender.image_files import read_file

from . import scenes
from .micro_tolerance import scattered
from .scenes import Rows

Coded = tuple[bytes, float]
"""A file, and its error as a share of the diagonal."""


def tuned(code: Callable[[float], Coded], step: float, target: float) -> Coded:
    """The smallest file found within the target, by bisecting the step of its rounding."""
    low, high, found = step / 3, step * 3, []
    for _ in range(7):
        step = math.sqrt(low * high)
        found.append(code(step))
        low, high = (step, high) if found[-1][1] <= target else (low, step)
    return min(found, key=lambda each: (each[1] > target, len(each[0])))


def draco(vertices: Array, faces: Array, step: float) -> bytes:
    """At its best of two levels, with a grid of exactly that step."""
    bits = math.ceil(math.log2(np.ptp(vertices, axis=0).max() / step + 2))
    grid = {
        "quantization_bits": bits,
        "quantization_range": step * (2**bits - 1),
        "quantization_origin": vertices.min(axis=0).tolist(),
    }
    return min(
        (DracoPy.encode(vertices, faces, compression_level=level, **grid) for level in (7, 10)),
        key=len,
    )


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


class Head:
    def __init__(self) -> None:
        obj = scenes.load_model("head/LeePerrySmith.glb")
        self.vertices, self.faces = scenes.geometry(obj)
        self.diagonal = float(np.linalg.norm(np.ptp(self.vertices, axis=0)))
        normals = arrays.read(obj.data.corner_normals, "vector", np.float32, 3)
        uvs = arrays.read(obj.data.uv_layers[0].uv, "vector", np.float32, 2) * (1, -1) + (0, 1)
        height = scenes.stored_values(
            scenes.ASSETS / "head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg"
        )
        settings = Settings(strength=self.diagonal / 100)
        self.given: dict[str, Any] = {
            "uvs": uvs.reshape(-1, 3, 2),
            "normals": normals.reshape(-1, 3, 3),
            "height": height,
            "strength": settings.strength,
        }
        cage = Cage(
            self.vertices,
            np.arange(0, self.faces.size + 1, 3),
            self.faces.ravel(),
            corner_normals=normals,
        )
        self.surface = Surface(
            cage,
            corner_normals=normals,
            layers=[Layer(height_texture(height, settings), uvs, settings)],
        )

    def bake(self, **more: Any) -> microtess.Micromesh:
        return microtess.bake(self.vertices, self.faces, level=3, **self.given, **more).micromesh

    def exact(self) -> dict[str, Array]:
        """The mesh at level 3, before any rounding."""
        plan = plan_levels(self.surface, np.full(len(self.faces), 3, np.uint8))
        filled = plan.allocate([name for name in plan.outputs() if name != "normals"])
        plan.fill(filled)
        return filled


def _psnr(head: Head, model: microtess.Micromesh, texture: Array) -> float:
    """At points spread evenly over the surface, against the texture's 8-bit values."""
    exact, mesh = head.exact(), model.expand()
    faces = scattered(mesh.vertices, mesh.faces, 500_000)[1]
    places = np.random.default_rng(1).dirichlet((1, 1, 1), len(faces))[:, :2]
    on_cage = blend(exact["corner_patch_uvs"].reshape(-1, 3, 2)[faces], places)
    texels = (
        blend(np.asarray(head.given["uvs"])[exact["face_patches"][faces, 0]], on_cage)
        * len(texture)
        - 0.5
    )
    truth = [
        map_coordinates(each.astype(float), texels.T, order=1, mode="nearest") for each in texture.T
    ]
    colours = mesh.channels["color"]
    shown = blend(colours[faces] if colours.ndim == 3 else colours[mesh.faces[faces]], places)
    return 20 * math.log10(255 / rms(255 * to_srgb(shown) - np.column_stack(truth)))


def _rate(triangles: int, work: Callable[[], object]) -> str:
    seconds = []
    for _ in range(12):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return f"{triangles / statistics.median(seconds[1:]) / 1e6:.1f}M"


def micro_head() -> Rows:
    """The head at level 3, with every vertex within an RMS of 2e-5 of the diagonal."""
    head = Head()
    exact = head.exact()
    vertices, faces = exact["positions"], exact["corner_vertices"].reshape(-1, 3)
    tree, count = KDTree(vertices), len(faces)

    def judged(data: bytes, points: Array) -> Coded:
        return data, rms(tree.query(points)[0]) / head.diagonal

    def ours(step: float) -> Coded:
        data = file.encode([head.bake(height_step=step)])[0]
        return judged(data, microtess.load(data)[0].expand().vertices)

    def theirs(step: float) -> Coded:
        data = draco(vertices, faces, step)
        return judged(data, DracoPy.decode(data).points)

    (data, error), (peer, peer_error) = (
        tuned(code, 5e-5 * head.diagonal, 2e-5) for code in (ours, theirs)
    )
    path = scenes.ASSETS / "head/Map-COL.jpg"
    texture = np.round(read_file(path)[..., :3] * 255).astype(np.uint8)
    coloured = head.bake(height_step=microtess.load(data)[0].step, color=texture)
    whole = file.encode([coloured])[0]

    def rate(of: bytes) -> str:
        return _rate(count, lambda: microtess.load(of)[0].expand(normals=False))

    yield f"{count:,} triangles", "Bytes", "Bits a triangle", "Error", "Triangles decoded a second"
    yield (
        "Draco",
        f"{len(peer):,}",
        f"{8 * len(peer) / count:.2f}",
        f"{peer_error:.2e}",
        _rate(count, lambda: DracoPy.decode(peer)),
    )
    yield (
        "Microtess, cage included",
        f"{len(data):,}",
        f"{8 * len(data) / count:.2f}",
        f"{error:.2e}",
        rate(data),
    )
    yield "Against Draco", f"**{len(data) / len(peer):.2f}x**", "", "", ""
    extra = len(whole) - len(data)
    yield (
        "Colour at all levels, on top",
        f"{extra:,}",
        f"**{8 * extra / count:.2f}**",
        f"**{_psnr(head, coloured, texture):.1f} dB**",
        f"{rate(whole)}, with the shape",
    )


def micro_scaling() -> Rows:
    """The head's heights alone, with each step scaled by a power of its parents' distance."""
    head = Head()
    lattice = head.bake().lattice
    plan = plan_levels(head.surface, lattice.levels)
    found = sampled(head.surface, lattice, ("positions", "heights"), plan=plan)
    known = np.column_stack(found).astype(float)
    spans = np.linalg.norm(np.subtract(*known[lattice.parents(), :3]), axis=1)
    spans = np.where(spans > 0, spans / np.median(spans[spans > 0]), 1)

    def code(step: float, power: float) -> Coded:
        steps, wanted = step * spans**power, known[:, 3]
        stored, lists = np.round(wanted / step) * step, [np.round(wanted[lattice.tiers[0]] / step)]
        for tier, a, b in lattice.descending():
            mean = (stored[a] + stored[b]) / 2
            residuals = np.round((wanted[tier] - mean) / steps[tier]) * (a != b)
            stored[tier] = mean + residuals * steps[tier]
            lists.append(residuals[a != b])
        return b"".join(map(numbers.pack, lists)), rms(
            (stored - wanted)[lattice.finest]
        ) / head.diagonal

    yield "Power", "Bits a triangle", "Error"
    for power in (0, 0.5, 1):
        data, error = tuned(lambda step, power=power: code(step, power), 5e-5 * head.diagonal, 2e-5)  # type: ignore[misc]
        yield f"{power:g}", f"{8 * len(data) / lattice.triangle_count:.2f}", f"{error:.2e}"


class Gauge:
    """Distances between a mesh and the true one, by Blender's own search."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        self.diagonal = float(np.linalg.norm(np.ptp(vertices, axis=0)))
        self._truth, self._vertices = self._prepared(vertices, faces), vertices

    @staticmethod
    def _prepared(vertices: Array, faces: Array) -> tuple[Any, Array]:
        return BVHTree.FromPolygons(vertices.tolist(), faces.tolist()), scattered(
            vertices, faces, 30_000
        )[0]

    def _distances(self, tree: Any, points: Array) -> Array:
        return np.array([tree.find_nearest(each)[3] for each in points.tolist()]) / self.diagonal

    def rms(self, vertices: Array, faces: Array) -> float:
        """The worse of the two directions."""
        tree, points = self._prepared(vertices, faces)
        return max(
            rms(self._distances(tree, self._truth[1])), rms(self._distances(self._truth[0], points))
        )

    def largest(self, vertices: Array, faces: Array) -> float:
        """Over all vertices and the scattered points, both ways."""
        tree, points = self._prepared(vertices, faces)
        pairs = (tree, (self._vertices, self._truth[1])), (self._truth[0], (vertices, points))
        return max(self._distances(each, np.concatenate(sets)).max() for each, sets in pairs)


def micro_skull() -> Rows:
    """The skull, baked from the dense mesh alone, to a two-sided RMS of 5e-5 of the diagonal."""
    bpy.ops.wm.obj_import(filepath=str(scenes.ASSETS / "high_poly/skull.obj"))
    skull = bpy.context.selected_objects[0]
    gauge = Gauge(*scenes.geometry(skull))

    def of_ours(data: bytes) -> tuple[Array, Array]:
        mesh = microtess.load(data)[0].expand()
        return mesh.vertices, mesh.faces

    def of_draco(data: bytes) -> tuple[Array, Array]:
        mesh = DracoPy.decode(data)
        return mesh.points, mesh.faces

    def ours(step: float) -> Coded:
        bpy.ops.microtess.bake(level=3, height_step=step)
        with tempfile.TemporaryDirectory() as folder:
            bpy.ops.microtess.export_mtess(filepath=f"{folder}/skull.mtess")
            data = Path(folder, "skull.mtess").read_bytes()
        bpy.data.objects.remove(bpy.context.object)
        skull.hide_set(False)
        skull.select_set(True)
        return data, gauge.rms(*of_ours(data))

    def theirs(step: float) -> Coded:
        data = draco(*scenes.geometry(skull), step)
        return data, gauge.rms(*of_draco(data))

    step = 1.3e-4 * gauge.diagonal
    found = {"Microtess": tuned(ours, step, 5e-5), "Draco": tuned(theirs, step, 5e-5)}
    decimate, tries = skull.modifiers.new("Decimate", "DECIMATE"), []
    for decimate.ratio in (0.25, 0.3, 0.4, 0.5):
        tries.append(tuned(theirs, step, 5e-5))
    found["Decimate + Draco, at the best of four ratios"] = min(
        tries, key=lambda each: (each[1] > 5e-5, len(each[0]))
    )
    yield "", "Triangles", "Bytes", "Against Draco", "RMS", "Largest error"
    for name, (data, error) in found.items():
        mesh = (of_ours if name == "Microtess" else of_draco)(data)
        yield (
            name,
            f"{len(mesh[1]):,}",
            f"{len(data):,}",
            f"**{len(data) / len(found['Draco'][0]):.2f}x**",
            f"{error:.2e}",
            f"{gauge.largest(*mesh):.1e}",
        )
