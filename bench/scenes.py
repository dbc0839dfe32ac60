"""What the benchmarks share: scenes, peers and timing."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess_addon.blender import arrays
from microtess_addon.blender.graph import Graph
from microtess_addon.blender.image_files import read_file
from microtess_addon.modifier import hidden, modifiers
from microtess_addon.modifier.tables import Source

ASSETS = Path(__file__).resolve().parents[2] / "shared" / "assets"
Rows = Iterator[Sequence[str]]


def as_markdown(rows: Rows) -> Iterator[str]:
    for number, row in enumerate(rows):
        yield f"| {' | '.join(row)} |"
        if not number:
            yield "|---" * len(row) + "|"


def empty_scene() -> Any:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return bpy.context.scene


def evaluated(obj: Any) -> Any:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data


def triangle_count(mesh: Any) -> int:
    return len(mesh.loops) - 2 * len(mesh.polygons)


def selected_triangles() -> int:
    return sum(triangle_count(evaluated(each)) for each in bpy.context.selected_objects)


def live_pair(obj: Any) -> hidden.Pair:
    """The depsgraph's copies of the object's result and binding."""
    pair = hidden.pair(modifiers.main_modifier(obj), Source.LIVE)
    copies = pair.evaluated(bpy.context.evaluated_depsgraph_get()) if pair else None
    assert copies
    return copies


def mesh_bytes(mesh: Any) -> int:
    layouts = [(len(each.data), *arrays.LAYOUTS[each.data_type]) for each in mesh.attributes]
    return 4 * len(mesh.polygons) + sum(
        count * width * np.dtype(kind).itemsize for count, kind, width in layouts
    )


def geometry(obj: Any) -> tuple[Array, Array]:
    mesh = evaluated(obj)
    return arrays.read(mesh.vertices, "co", np.float32, 3), arrays.read(
        mesh.loop_triangles, "vertices", np.int32, 3
    )


def load_image(path: Path) -> Any:
    image = bpy.data.images.load(str(path))
    image.colorspace_settings.name = "Non-Color"
    return image


def noise_image(folder: Path, seed: int = 0, size: int = 2048) -> Any:
    path = folder / f"noise{seed}.png"
    if not path.exists():
        image = bpy.data.images.new("Noise", size, size, is_data=True)
        values = np.random.default_rng(seed).uniform(size=size**2).astype(np.float32)
        image.pixels.foreach_set(np.repeat(values, 4))
        image.save(filepath=str(path))
    return load_image(path)


def stored_values(path: Path) -> Array:
    return np.ascontiguousarray(read_file(path)[..., 0])


def load_model(name: str) -> Any:
    bpy.ops.import_scene.gltf(filepath=str(ASSETS / name), disable_bone_shape=True)
    obj = next(each for each in bpy.context.selected_objects if each.type == "MESH")
    bpy.context.view_layer.objects.active = obj
    return obj


def median_seconds(
    obj: Any,
    change: Callable[[int], object],
    runs: int = 7,
    before: Callable[[], object] = lambda: None,
) -> float:
    """From a change to the evaluated mesh. The first run only warms up."""
    times = []
    for run in range(runs + 1):
        before()
        evaluated(obj)
        started = time.perf_counter()
        change(run)
        evaluated(obj)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def cycles_dicing_seconds(obj: Any, pixels: float) -> float:
    """Renders with adaptive subdivision, and times from Cycles' own report of dicing to that of the
    stage after displacement."""
    scene = bpy.context.scene
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
    scene.cycles.dicing_rate = pixels
    subdivision = obj.modifiers.new("Adaptive", "SUBSURF")
    subdivision.subdivision_type = "SIMPLE"
    if bpy.app.version < (5, 0):
        scene.cycles.feature_set, obj.cycles.use_adaptive_subdivision = "EXPERIMENTAL", True
    else:
        subdivision.use_adaptive_subdivision = True

    reports: list[tuple[float, str]] = []
    bpy.app.handlers.render_stats.append(
        lambda text, *_: reports.append((time.perf_counter(), text))
    )
    bpy.ops.render.render()
    bpy.app.handlers.render_stats.pop()
    stages = [
        index
        for index, (_, text) in enumerate(reports)
        if re.search("Tessellating|Displacement", text)
    ]
    return reports[stages[-1] + 1][0] - reports[stages[0]][0]


def add_stock_modifiers(obj: Any, image: Any, levels: int, strength: float) -> tuple[Any, Any]:
    subdivision = obj.modifiers.new("Subdivision", "SUBSURF")
    subdivision.subdivision_type, subdivision.levels = "SIMPLE", levels
    displace = obj.modifiers.new("Displace", "DISPLACE")
    displace.texture = bpy.data.textures.new("Height", "IMAGE")
    displace.texture.image, displace.texture_coords, displace.strength = image, "UV", strength
    return subdivision, displace


def add_stock_nodes(obj: Any, image: Any, levels: int, strength: float) -> tuple[Any, Any]:
    """Returns the sockets of the level and the strength."""
    tree = bpy.data.node_groups.new("Peer", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    graph = Graph(tree)
    mesh = graph.node("GeometryNodeSubdivideMesh", graph.node("NodeGroupInput"), levels)
    value = graph.node(
        "GeometryNodeImageTexture", image, graph.attribute(obj.data.uv_layers[0].name)
    )
    height = (value - 0.5) * strength
    offset = graph.node("GeometryNodeInputNormal") * height
    graph.node(
        "NodeGroupOutput",
        graph.node("GeometryNodeSetPosition", {"Geometry": mesh, "Offset": offset}),
    )
    obj.modifiers.new("Peer", "NODES").node_group = tree
    return mesh.socket.node.inputs["Level"], height.socket.node.inputs[1]


def fragments(corners: Array, width: int, height: int) -> Iterator[tuple[Array, Array, Array]]:
    """Scan-converts triangles given as N x 3 x (x, y, z), with samples at whole x and y.

    Yields the sample's index, the triangle and the interpolated z.
    """
    low = np.maximum(np.ceil(corners[..., :2].min(axis=1) - 1e-4), 0).astype(np.int64)
    sizes = (
        np.minimum(np.floor(corners[..., :2].max(axis=1) + 1e-4), (width - 1, height - 1)).astype(
            np.int64
        )
        - low
        + 1
    )
    counts = sizes.clip(0).prod(axis=1)
    for batch in np.array_split(np.arange(len(corners)), int(counts.sum()) // 2_000_000 + 1):
        which = np.repeat(batch, counts[batch])
        step = np.arange(len(which)) - np.repeat(
            np.cumsum(counts[batch]) - counts[batch], counts[batch]
        )
        x, y = low[which, 0] + step % sizes[which, 0], low[which, 1] + step // sizes[which, 0]
        a, u, v = (
            corners[which, 0],
            corners[which, 1] - corners[which, 0],
            corners[which, 2] - corners[which, 0],
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            area = u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]
            s = ((x - a[:, 0]) * v[:, 1] - (y - a[:, 1]) * v[:, 0]) / area
            t = ((y - a[:, 1]) * u[:, 0] - (x - a[:, 0]) * u[:, 1]) / area
            inside = np.minimum(np.minimum(s, t), 1 - s - t) > -1e-6
            yield (
                (y * width + x)[inside],
                which[inside],
                (a[:, 2] + s * u[:, 2] + t * v[:, 2])[inside],
            )


def height_error(vertices: Array, triangles: Array, heights: Array) -> float:
    """The largest miss at any texel, for vertices whose x and y are in texels."""
    rows, columns = heights.shape
    misses = np.full(heights.size, np.inf)
    for texels, _, z in fragments(vertices[triangles].astype(float), columns, rows):
        misses[texels] = np.abs(z - heights.ravel()[texels])
    return float(misses.max())
