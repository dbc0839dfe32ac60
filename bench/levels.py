"""Levels of detail beside Blender's Decimate, and normal maps beside Cycles' bake."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.game.options import Options
from microtess.micro.base_mesh import area_vectors
from microtess.micro.tracer import Tracer
from microtess.progress import finish
from microtess_addon.actions import for_games
from microtess_addon.blender import compat, meshes
from microtess_addon.game import level_meshes

from . import scenes
from .scenes import Rows

Geometry = tuple[Array, Array]
SAMPLES = 200_000


def _head(**density: float) -> Any:
    obj = scenes.load_model("head/LeePerrySmith.glb")
    image = scenes.load_image(scenes.ASSETS / "head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg")
    strength = obj.dimensions.length / 100
    bpy.ops.microtess.add(
        height=image.name, uv_scale=(1, -1), strength=strength, phong=0.5, **density
    )
    return obj


def _models() -> Iterator[tuple[str, Any]]:
    yield "The head", _head(factor=2)
    for name, shape, path, settings in (
        ("Rock on a ball", "uv_sphere", "tiling/Rock020_1K_Displacement.jpg", {"phong": 0.5}),
        ("Bricks", "plane", "tiling/Bricks066_2K_Displacement.jpg", {"strength": 0.04}),
        ("`mountain1.exr`", "plane", "height/mountain1.exr", {"strength": 0.5}),
        ("`terrain2.exr`", "plane", "height/terrain2.exr", {"strength": 0.4}),
    ):
        scenes.empty_scene()
        getattr(bpy.ops.mesh, f"primitive_{shape}_add")()
        bpy.ops.object.shade_smooth()
        image = scenes.load_image(scenes.ASSETS / path)
        length = 0.01 if shape == "plane" else 0.018
        bpy.ops.microtess.add(height=image.name, edge_length=length, **settings)
        yield name, bpy.context.object


def _plain_copy(obj: Any, mesh: Any = None) -> Any:
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    copy = bpy.data.objects.new("Copy", mesh or bpy.data.meshes.new_from_object(evaluated))
    copy.matrix_world = obj.matrix_world
    meshes.link_beside(copy, obj)
    return copy


def _farthest(source: Geometry, target: Geometry) -> float:
    positions, triangles = source
    areas = np.linalg.norm(area_vectors(positions.astype(float), triangles), axis=1)
    random = np.random.default_rng(0)
    corners = positions[triangles[random.choice(len(areas), SAMPLES, p=areas / areas.sum())]]
    points = np.einsum("nk,nkj->nj", random.dirichlet((1, 1, 1), SAMPLES), corners)
    return float(Tracer(*target).nearest(np.vstack([positions, points])).distances.max())


def lods() -> Rows:
    """Three levels of each model, beside Decimate (Collapse) at the same number of triangles.

    Both start from the first level. An error is the largest distance between that and a level, in
    either direction, at all vertices and 200,000 random points of each.
    """
    yield "Model", "Level", "Triangles", "Error, of the diagonal", "Decimate's", "Ratio", "Time"
    for name, obj in _models():
        first = _plain_copy(obj)
        full = scenes.geometry(first)
        diagonal, started = np.linalg.norm(np.ptp(full[0], axis=0)), time.perf_counter()
        levels = finish(level_meshes.make(first, 3, True, ExitStack()))
        seconds, peer_seconds, rows = time.perf_counter() - started, 0.0, []
        decimate = first.modifiers.new("Decimate", "DECIMATE")
        for number, mesh in enumerate(levels, 1):
            started = time.perf_counter()
            decimate.ratio = (len(mesh.polygons) + 1) / len(full[1])
            peer = scenes.geometry(first)
            peer_seconds += time.perf_counter() - started
            ours, theirs = (
                max(_farthest(full, each), _farthest(each, full)) / diagonal
                for each in (scenes.geometry(_plain_copy(obj, mesh)), peer)
            )
            errors = f"{ours:.1e}", f"{theirs:.1e}", f"**{theirs / ours:.1f}x**"
            rows.append((str(number), f"{len(mesh.polygons):,}", *errors))
        times = f"{seconds:.1f} s; Decimate {peer_seconds:.1f} s"
        yield name, "0", f"{len(full[1]):,}", "", "", "", times
        yield from (("", *row, "") for row in rows)


def normal_map(size: int = 2048, factor: int = 8) -> Rows:
    """The head's normal map, beside Cycles' bake from a dense mesh, at one sample.

    Ours includes the tangents and the PNG. Cycles' excludes making the dense mesh.
    """
    obj = _head(factor=1)
    with TemporaryDirectory() as folder, ExitStack() as undoing:
        options, started = Options(normal_map=size), time.perf_counter()
        finish(for_games.prepare(options, Path(folder, "head.glb"), False, {}, undoing))
        seconds = time.perf_counter() - started
    low = _plain_copy(obj)
    bpy.ops.microtess.set(factor=factor)
    dense, material = _plain_copy(obj), compat.new_node_material("Baked")
    bpy.data.objects.remove(obj)
    nodes = material.node_tree.nodes
    nodes.active = nodes.new("ShaderNodeTexImage")
    nodes.active.image = bpy.data.images.new("Baked", size, size, is_data=True)
    low.data.materials.clear()
    low.data.materials.append(material)
    meshes.select_only([low, dense])
    bpy.context.scene.render.engine, bpy.context.scene.cycles.samples = "CYCLES", 1
    started = time.perf_counter()
    extrusion = low.dimensions.length / 200
    bpy.ops.object.bake(type="NORMAL", use_selected_to_active=True, cage_extrusion=extrusion)
    peer = time.perf_counter() - started
    yield "Size", "Microtess", "Cycles", "Its dense mesh", "Ratio"
    triangles = f"{scenes.triangle_count(dense.data):,}"
    yield str(size), f"{seconds:.1f} s", f"{peer:.1f} s", triangles, f"**{peer / seconds:.1f}x**"
