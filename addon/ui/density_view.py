"""Colours the active object by the size of its triangles, and its spared faces grey. It is drawn
over the viewport, so the mesh, its materials and exports stay as they are."""

from dataclasses import dataclass
from typing import Any

import bpy
import gpu
import numpy as np
from bpy.app.handlers import persistent
from gpu_extras.batch import batch_for_shader

from microtess.core import Array
from microtess.micro.base_mesh import area_vectors
from microtess.micro.tracer import Tracer
from microtess.preview.drawing import even_range
from microtess.preview.shaders import DENSITY_RAMP
from microtess.solid.faces import unit

from ..blender import arrays
from ..modifier import modifiers
from ..modifier.hidden import modifier_id
from ..rebuild import runtime

RAMP = np.array(DENSITY_RAMP)
SPARED = (0.55, 0.55, 0.55)
LIGHT = (0.35, -0.45, 0.82)


@dataclass
class _Drawing:
    owner: int | None = None
    batch: Any = None
    lengths: tuple[float, float] = (0, 0)


# Blender's handle of the draw handler, while the add-on is enabled in a window.
_handles: list[Any] = []


def _drawing() -> _Drawing:
    return runtime.current().front_end(_Drawing)


def colours(positions: Array, edges: Array) -> tuple[Array, tuple[float, float]]:
    """A colour for each vertex, and the edge lengths that the ramp's ends stand for."""
    lengths = np.linalg.norm(positions[edges[:, 0]] - positions[edges[:, 1]], axis=1)
    ends = edges.ravel()
    counts = np.bincount(ends, minlength=len(positions))

    def mean_around(per_edge: Array) -> Array:
        return np.bincount(ends, np.repeat(per_edge, 2), len(positions)) / np.maximum(counts, 1)

    # Blurred, or the pattern's own long and short edges would hide the trend.
    sizes = mean_around(np.log(np.maximum(lengths, 1e-20)))
    for _ in range(4):
        sizes = mean_around((sizes[edges[:, 0]] + sizes[edges[:, 1]]) / 2)
    fine, coarse = even_range(*np.exp(np.percentile(sizes[counts > 0], (1, 99.8))))
    ticks = np.linspace(np.log(fine), np.log(coarse), len(RAMP))
    return np.column_stack([np.interp(sizes, ticks, channel) for channel in RAMP.T]), (fine, coarse)


def legend() -> tuple[float, float] | None:
    return _drawing().lengths if _drawing().batch else None


def spared_triangles(modifier: Any, positions: Array, triangles: Array) -> Array:
    """Marks the evaluated mesh's triangles whose middles lie on a spared face of the cage."""
    status, spared = runtime.current().peek(modifier), np.zeros(len(triangles), bool)
    if status.inputs is None:
        return spared
    surface = status.inputs.surface
    faces = status.cache.get("sparing", surface.sparing).faces
    cage = status.cache.get("cage", surface.posed.cage)
    corners = cage.triangle_corners()
    if faces is None or not len(corners := corners[cage.per_corner(faces)[corners[:, 0]]]):
        return spared
    tracer = Tracer(status.inputs.snapshot.pose.positions, cage.corner_vertices[corners])
    gaps = tracer.nearest(positions[triangles].mean(axis=1)).distances
    # On a sliver the nearest point is off by several times the rounding.
    return np.asarray(gaps <= 10 * cage.weld_tolerance)


def _shaded(rgb: Array, normals: Array) -> Array:
    light = 0.45 + 0.55 * np.abs(normals @ LIGHT)
    return np.column_stack([rgb * light[:, None], np.ones(len(rgb))]).astype(np.float32)


def _build(evaluated: Any, shader: Any) -> Any:
    mesh = evaluated.data
    if not mesh.polygons:
        return None
    positions = arrays.read(mesh.vertices, "co", np.float32, 3)
    linear = np.array(evaluated.matrix_world)[:3, :3]
    rgb, _drawing().lengths = colours(
        positions @ linear.T, arrays.read(mesh.edges, "vertices", np.int32, 2)
    )
    rgba = _shaded(rgb, arrays.read(mesh.vertex_normals, "vector", np.float32, 3))
    triangles = arrays.read(mesh.loop_triangles, "vertices", np.int32, 3)
    # Spared triangles get vertices of their own, so that their grey ends sharply.
    spared = spared_triangles(modifiers.main_modifier(evaluated.original), positions, triangles)
    corners = triangles[spared].ravel()
    normals = np.repeat(unit(area_vectors(positions, triangles[spared])), 3, axis=0)
    triangles[spared] = len(positions) + np.arange(len(corners)).reshape(-1, 3)
    positions = np.concatenate([positions, positions[corners]])
    rgba = np.concatenate([rgba, _shaded(np.tile(SPARED, (len(corners), 1)), normals)])
    return batch_for_shader(shader, "TRIS", {"pos": positions, "color": rgba}, indices=triangles)


def _draw() -> None:
    context = bpy.context
    obj, drawing = context.active_object, _drawing()
    if (
        not context.window_manager.microtess_density_view
        or not modifiers.main_modifier(obj)
        or not obj.visible_get()
        or modifier_id(modifiers.main_modifier(obj)) in runtime.current().previewed
    ):
        drawing.owner = drawing.batch = None
        return
    shader = gpu.shader.from_builtin("SMOOTH_COLOR")
    if drawing.owner != obj.session_uid:
        drawing.owner = obj.session_uid
        drawing.batch = _build(obj.evaluated_get(context.evaluated_depsgraph_get()), shader)
        # The sidebar has the legend.
        next(each for each in context.area.regions if each.type == "UI").tag_redraw()
    if drawing.batch is None:
        return
    # Slightly nearer than the mesh itself.
    projection = gpu.matrix.get_projection_matrix()
    projection[2][3] += 0.004 * projection[2][3] if context.region_data.is_perspective else -2e-6
    with gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        gpu.matrix.load_projection_matrix(projection)
        gpu.matrix.multiply_matrix(obj.matrix_world)
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.depth_mask_set(True)
        drawing.batch.draw(shader)
        gpu.state.depth_mask_set(False)
        gpu.state.depth_test_set("NONE")


@persistent
def _after_change(_scene: Any, depsgraph: Any) -> None:
    if _drawing().owner is not None and any(each.is_updated_geometry for each in depsgraph.updates):
        _drawing().owner = None


def register() -> None:
    bpy.types.WindowManager.microtess_density_view = bpy.props.BoolProperty(
        name="Density View",
        description="Colour the active object by the size of its triangles, and spared faces grey",
    )
    if not bpy.app.background:
        _handles.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))
        bpy.app.handlers.depsgraph_update_post.append(_after_change)
        bpy.app.handlers.frame_change_post.append(_after_change)


def unregister() -> None:
    del bpy.types.WindowManager.microtess_density_view
    if _handles:
        bpy.types.SpaceView3D.draw_handler_remove(_handles.pop(), "WINDOW")
        bpy.app.handlers.depsgraph_update_post.remove(_after_change)
        bpy.app.handlers.frame_change_post.remove(_after_change)
