"""Has the core fill a hidden mesh in place.

This runs during renders, where assigning to any of Blender's properties can fail; it only calls
methods.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from microtess import core
from microtess.plan import Attribute, Plan

from ..blender import arrays
from ..inputs.snapshot import Column, Snapshot
from ..inputs.weights import Weights
from ..modifier import binding, hidden
from ..modifier.hidden import Pair
from ..modifier.tables import PLACES, stored_name

Filled = dict[str, core.Array]
LARGE_CORNER_COUNT = 6_000_000
BUILT_IN = {
    "positions": ("position", "FLOAT_VECTOR"),
    "edge_vertices": (".edge_verts", "INT32_2D"),
    "corner_vertices": (".corner_vert", "INT"),
    "corner_edges": (".corner_edge", "INT"),
}
ADDED = {"normals": ("custom_normal", "FLOAT_VECTOR")} | {
    name: (stored_name(name), kind) for name, kind in PLACES.items()
}
SURFACE = ("positions", "normals", "vertex_patch_uvs", "vertex_tangent_offsets")
AT_CAGE_VERTICES = ("crease_vert", "bevel_weight_vert")
BLENDED = ("FLOAT", "FLOAT2", "FLOAT_VECTOR", "FLOAT4", "FLOAT_COLOR")


def _carried(name: str, column: Column, snapshot: Snapshot, plan: Plan) -> Attribute:
    domain, values, cage = column.domain, column.values, plan.surface.cage
    carry = "blend_floats" if column.data_type in BLENDED else "copy_nearest"
    carry = "blend_srgb_bytes" if column.data_type == "BYTE_COLOR" else carry
    if name == "sharp_edge":
        values = cage.sharp_edges
    elif domain == "edge":
        values = cage.edge_values(values[snapshot.corner_edges], values[snapshot.loose_edges])
    elif name in AT_CAGE_VERTICES:
        carry = "copy_exact"
    elif domain == "point" and plan.has_faces and cage.splits_at_welds(values):
        domain, values = "corner", values[cage.corner_vertices]
    return Attribute(domain, values, carry)


def _columns(
    snapshot: Snapshot, plan: Plan, extra: Mapping[str, Column | None]
) -> dict[str, Column]:
    sharp = Column("edge", "BOOLEAN", plan.surface.cage.sharp_edges)
    columns = {
        name: column
        for name, column in {**snapshot.columns, **extra, "sharp_edge": sharp}.items()
        if column and column.domain in plan.domains
    }
    for name in ("sharp_edge", "sharp_face", "material_index"):
        if name in columns and not columns[name].values.any():
            del columns[name]
    # The first colours to be made are the ones that render.
    first = {name: column for name, column in columns.items() if name == snapshot.render_color}
    return first | columns


def _outputs(plan: Plan, normals: bool) -> list[str]:
    names = [
        *(name for name in BUILT_IN if name in plan.outputs()),
        "vertex_patches",
        "vertex_patch_uvs",
    ]
    names += ["vertex_tangent_offsets"] if plan.surface.has_vectors else []
    names += ["normals"] if normals else []
    return names + (
        ["face_patches", "corner_patch_uvs"]
        if normals and plan.surface.cage.normal_domain == "corner"
        else []
    )


def _add_attributes(mesh: Any, plan: Plan, names: list[str]) -> None:
    for name in filter(ADDED.__contains__, names):
        mesh.attributes.new(*ADDED[name], plan.outputs()[name][0].upper())


def _arrays(mesh: Any, names: list[str]) -> dict[str, core.Array]:
    return {name: arrays.named(mesh, *(BUILT_IN | ADDED)[name]) for name in names}


def write_surface(
    pair: Pair, plan: Plan, normals: bool, passing: Filled, release: Callable[[], None]
) -> Filled:
    """For a mesh that already has this plan's topology and attributes. The `passing` arrays are
    filled too. Returns all that were."""
    mesh, names = pair.result.data, [name for name in _outputs(plan, normals) if name in SURFACE]
    core.require_memory(plan.bytes_for(names))
    # Blender would copy the arrays that the evaluated mesh still shares, and hold both.
    if len(mesh.loops) > LARGE_CORNER_COUNT:
        binding.withdraw(pair.binding.data)
        for name in filter(ADDED.__contains__, names):
            mesh.attributes.remove(mesh.attributes[ADDED[name][0]])
        release()
        _add_attributes(mesh, plan, names)
    targets = passing | _arrays(mesh, names)
    plan.fill(targets)
    mesh.update()
    return targets


def write_all(
    pair: Pair,
    plan: Plan,
    normals: bool,
    snapshot: Snapshot,
    weights: Weights | None,
    extra: Mapping[str, Column | None],
    passing: Filled,
    release: Callable[[], None],
) -> Filled:
    """`release` is called once a large old result is gone, to drop Blender's evaluated copy."""
    mesh, cage, sizes = pair.result.data, plan.surface.cage, plan.sizes
    columns, names = _columns(snapshot, plan, extra), _outputs(plan, normals)
    carried = {name: _carried(name, column, snapshot, plan) for name, column in columns.items()}
    size = plan.bytes_for(names) + 4 * sizes["face"]
    size += sum(sizes[each.domain] * each.values[:1].nbytes for each in carried.values())
    size += sizes["point"] + sizes["edge"] + sizes["face"]
    # While the old result is still there to keep.
    core.require_memory(size * 5 // 4)

    # The binding goes first: without it the modifier shows the cage, never a half-written mesh.
    binding.withdraw(pair.binding.data)
    was_large = len(mesh.loops) > LARGE_CORNER_COUNT
    hidden.clear(pair.result)
    if was_large:
        release()
    if list(mesh.materials) != snapshot.materials:
        mesh.materials.clear()
        for material in snapshot.materials:
            mesh.materials.append(material)
    mesh.vertices.add(sizes["point"])
    mesh.edges.add(sizes["edge"])
    mesh.loops.add(sizes["corner"])
    mesh.polygons.add(sizes["face"])
    for name, attribute in carried.items():
        mesh.attributes.new(name, columns[name].data_type, attribute.domain.upper())
    _add_attributes(mesh, plan, names)
    targets = passing | _arrays(mesh, names)
    if plan.has_faces:
        targets["face_offsets"] = arrays.face_starts(mesh)
    attributes = [
        (each, arrays.named(mesh, name, columns[name].data_type)) for name, each in carried.items()
    ]
    plan.fill(targets, attributes)
    for flag, name in (("active", snapshot.active_uv), ("active_render", snapshot.render_uv)):
        if name in mesh.uv_layers:
            _choose_uv_map(mesh, flag, name)
    if weights and weights.names:
        weights.write(
            pair.result,
            binding.slot_vertices(cage),
            targets["vertex_patches"],
            targets["vertex_patch_uvs"],
        )
    mesh.update()
    return targets


def _choose_uv_map(mesh: Any, flag: str, name: str) -> None:
    chosen = np.array([layer.name == name for layer in mesh.uv_layers])
    if not np.array_equal(arrays.read(mesh.uv_layers, flag, bool), chosen):
        mesh.uv_layers.foreach_set(flag, chosen)
