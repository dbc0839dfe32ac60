"""The fill stage: has the core write a plan straight into a hidden mesh.

This runs during renders, where assigning to any of Blender's properties can fail; it only calls
methods.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from mathutils import Matrix

from microtess import core
from microtess.micro import shading
from microtess.plan import Attribute, Plan

from ..blender import arrays
from ..inputs.snapshot import MeshAttribute, Topology
from ..modifier import binding, hidden, tables
from ..modifier.hidden import Pair
from ..modifier.tables import COORDINATES, NORMAL_DOMAINS, REST_NORMAL, attribute_name
from . import colours
from .stages import Carried, FillInputs, StageCache

Filled = dict[str, core.Array]
Carrying = list[tuple[Attribute, core.Array]]
Release = Callable[[], None] | None
LARGE_CORNER_COUNT = 6_000_000
# Two fills pay from this many triangles, in all and for each patch. Each must walk all patches.
LARGE_COST, DENSE_PATCH = 100_000, 64
# For each of the core's outputs, the name and type of the attribute that takes it.
BUILT_IN = {
    "positions": ("position", "FLOAT_VECTOR"),
    "edge_vertices": (".edge_verts", "INT32_2D"),
    "corner_vertices": (".corner_vert", "INT"),
    "corner_edges": (".corner_edge", "INT"),
}
ADDED = {"normals": ("custom_normal", "FLOAT_VECTOR")} | {
    name: (attribute_name(name), kind) for name, kind in COORDINATES.items()
}
# For each attribute that render materials may read, the core's output.
FOR_SHADING = {
    tables.REST_NORMAL: "vertex_base_normals",
    tables.REST_POSITION: "vertex_bases",
    tables.SPARED: "vertex_spared_shares",
}
ADDED |= {
    output: (name, "FLOAT" if name == tables.SPARED else "FLOAT_VECTOR")
    for name, output in FOR_SHADING.items()
}
KINDS = BUILT_IN | ADDED
ELEMENTS = {"point": "vertices", "edge": "edges", "corner": "loops", "face": "polygons"}
# The outputs that need no evaluation of the surface.
LAYOUT = (
    "edge_vertices",
    "corner_vertices",
    "corner_edges",
    "face_offsets",
    "face_patches",
    "corner_patch_uvs",
)
SURFACE = (
    *FOR_SHADING.values(),
    "positions",
    "normals",
    "vertex_patch_uvs",
    "vertex_tangent_offsets",
    "vertex_band_terms",
)
AT_CAGE_VERTICES = ("crease_vert", "bevel_weight_vert")
BLENDED = ("FLOAT", "FLOAT2", "FLOAT_VECTOR", "FLOAT4", "FLOAT_COLOR")


def write(
    pair: Pair,
    fill: FillInputs,
    plan: Plan,
    cache: StageCache,
    budget: int,
    started: float,
    release: Release = None,
) -> None:
    """Writes the result, but for its material slots, and its binding. If only the surface has
    changed, the rest is left as it is. `release` is called once a large old result is gone, to
    drop the copy that the modifier's output holds."""
    carried, layout = fill.carried, fill.layout_key(plan)
    plan.height_cache = fill.height_cache(cache, plan)
    colouring = carried.micromesh.model.colouring if carried.micromesh else None
    scratch = plan.allocate(shading.needs(colouring, fill.filter_view))
    same_layout = (
        binding.read_metadata(pair.binding.data, ["layout_key"]).get("layout_key") == layout
        and len(pair.result.data.vertices) == plan.sizes["point"]
    )
    try:
        if same_layout:
            filled = _write_surface(pair, plan, fill, scratch, release)
        else:
            filled = _write_all(pair, plan, fill, scratch, release)
        binding.write_tables(pair.binding.data, plan.surface, fill.plan.surface.posed.key)
        if not same_layout and carried.weights and carried.weights.names:
            corners = binding.patch_vertices(pair.binding.data, plan.surface.cage)
            carried.weights.write(
                pair.result, corners, filled["vertex_patches"], filled["vertex_patch_uvs"]
            )
    except BaseException:
        if not binding.read_metadata(pair.binding.data):
            pair.clear()
        raise
    if carried.micromesh and colouring:
        colours.write(pair.result.data, carried.micromesh.model, plan, filled, fill.filter_view)
    pair.result.data.update()
    domain = plan.surface.cage.normal_domain if carried.normals else None
    metadata = {
        "point_normals": domain == "point",
        "corner_normals": domain == "corner",
        "face_normals": tables.FACE_NORMAL in carried.for_shading,
        "turned_normals": carried.turned_normals,
        "base_normals": (NORMAL_DOMAINS.index(_base_domain(plan)) + 1)
        * (REST_NORMAL in carried.for_shading),
        "limited": plan.density_scale < 1,
        "triangles": plan.cost,
        "budget": budget,
        "density_scale": plan.density_scale,
        "error": fill.plan.micro_levels()[1] if carried.micromesh else plan.error,
        "seconds": time.perf_counter() - started,
        "key": fill.key,
        "layout_key": layout,
        **plan.outcome,
    }
    binding.write_metadata(pair.binding.data, plan.surface, metadata)


def choose_colours(pair: Pair, fill: FillInputs) -> None:
    """Names the active colours and those that render. It assigns, so renders must leave it out."""
    attributes, carried = pair.result.data.attributes, fill.carried
    if carried.micromesh and carried.micromesh.model.colouring:
        attributes.active_color_name = attributes.default_color_name = colours.ATTRIBUTES["color"]
    else:
        attributes.active_color_name = carried.roles.active_color
        attributes.default_color_name = carried.roles.render_color


def _for_core(name: str, attribute: MeshAttribute, topology: Topology, plan: Plan) -> Attribute:
    """A cage's attribute, with the way in which the core is to carry it over."""
    domain, values, cage = attribute.domain, attribute.values, plan.surface.cage
    carry = "blend_floats" if attribute.data_type in BLENDED else "copy_nearest"
    carry = "blend_srgb_bytes" if attribute.data_type == "BYTE_COLOR" else carry
    if domain == "edge" and name != "sharp_edge":
        values = cage.edge_values(values[topology.corner_edges], values[topology.loose_edges])
    elif name in AT_CAGE_VERTICES:
        carry = "copy_exact"
    elif domain == "point" and plan.has_faces and cage.splits_at_welds(values):
        domain = "corner"
        values = values[cage.corner_vertices]
    return Attribute(domain, values, carry)


def _sharp_edges(carried: Carried, plan: Plan) -> core.Array:
    cage, spared = plan.surface.cage, plan.surface.spared_faces
    if not carried.smooths_flat:
        return cage.sharp_edges
    # Without flat faces, marks are only how an importer stored flat shading.
    sharp = cage.folded_edges | (cage.sharp_edges & cage.flat_faces.any())
    if spared is None:
        return np.asarray(sharp)
    # A spared face stays coarse, so the relief beside it must not tilt its normals.
    loose = np.zeros(len(cage.loose_edges), bool)
    inside, outside = (
        cage.edge_values(cage.per_corner((spared != 0) == side), loose) for side in (True, False)
    )
    return np.asarray(sharp | (inside & outside))


def _needed_attributes(carried: Carried, plan: Plan) -> dict[str, MeshAttribute]:
    """Those that the result has a domain and a use for, in the order in which to make them."""
    sharp = MeshAttribute("edge", "BOOLEAN", _sharp_edges(carried, plan))
    needed = {
        name: attribute
        for name, attribute in {**carried.attributes, "sharp_edge": sharp}.items()
        if attribute.domain in plan.domains and not (name == "sharp_face" and carried.smooths_flat)
    }
    for name in ("sharp_edge", "sharp_face", "material_index"):
        if name in needed and not needed[name].values.any():
            del needed[name]
    # The first colours to be made are the ones that render.
    first = {name: each for name, each in needed.items() if name == carried.roles.render_color}
    return first | needed


def _base_domain(plan: Plan) -> str:
    """The coarsest that can hold the undisplaced surface's normals."""
    cage = plan.surface.cage
    if cage.normal_domain:
        return cage.normal_domain
    if cage.is_rounded:
        return "corner" if cage.folded_edges.any() else "point"
    return "face"


def _has_blended_normals(carried: Carried, plan: Plan) -> bool:
    """Whether base normals are carried over like an attribute. The core writes only vertices'."""
    return REST_NORMAL in carried.for_shading and _base_domain(plan) != "point"


def _base_normals(plan: Plan, topology: Topology) -> Attribute:
    domain = _base_domain(plan)
    corners = (
        np.arange(len(topology.corner_vertices))
        if domain == "corner"
        else topology.face_offsets[:-1]
    )
    return Attribute(domain, plan.surface.control_normals(corners), "blend_floats")


def _outputs(plan: Plan, carried: Carried) -> list[str]:
    """The names of the core's outputs that the result stores."""
    names = [name for name in (*BUILT_IN, "face_offsets") if name in plan.outputs()]
    names += ["vertex_patches", "vertex_patch_uvs", *plan.surface.following_outputs]
    if carried.normals:
        names.append("normals")
    names += [output for name, output in FOR_SHADING.items() if name in carried.for_shading]
    if _has_blended_normals(carried, plan):
        names.remove(FOR_SHADING[REST_NORMAL])
    if _has_blended_normals(carried, plan) or (carried.normals and _base_domain(plan) == "corner"):
        names += ["face_patches", "corner_patch_uvs"]
    return names


def _add_attributes(mesh: Any, plan: Plan, names: list[str]) -> None:
    for name in filter(ADDED.__contains__, names):
        mesh.attributes.new(*ADDED[name], plan.outputs()[name][0].upper())


def _arrays(mesh: Any, names: list[str]) -> Filled:
    return {
        name: arrays.face_starts(mesh)
        if name == "face_offsets"
        else arrays.named(mesh, *KINDS[name])
        for name in names
    }


def _write_surface(
    pair: Pair, plan: Plan, fill: FillInputs, scratch: Filled, release: Release
) -> Filled:
    """Moves a mesh that has this plan's topology and attributes. The `scratch` arrays are filled
    too. Returns all that were."""
    mesh, carried, posed = pair.result.data, fill.carried, fill.plan.surface.posed
    attributes, has_moved = [], not binding.has_tables(pair.binding.data, plan.surface, posed.key)
    if _has_blended_normals(carried, plan) and has_moved:
        target = arrays.named(mesh, REST_NORMAL, "FLOAT_VECTOR")
        attributes.append((_base_normals(plan, posed.cage.topology), target))
    unchanged = () if has_moved else (FOR_SHADING[REST_NORMAL],)
    names = [name for name in _outputs(plan, carried) if name in SURFACE and name not in unchanged]
    core.require_memory(plan.bytes_for(names))
    # Blender would copy the arrays that the evaluated mesh still shares, and hold both.
    if len(mesh.loops) > LARGE_CORNER_COUNT:
        binding.withdraw(pair.binding.data)
        for name in filter(ADDED.__contains__, names):
            mesh.attributes.remove(mesh.attributes[ADDED[name][0]])
        if release:
            release()
        _add_attributes(mesh, plan, names)
    targets = scratch | _arrays(mesh, names)
    plan.fill(targets, attributes)
    # `update` would leave the bounds and the tree for ray casts as they were.
    mesh.transform(Matrix())
    return targets


def _write_all(
    pair: Pair, plan: Plan, fill: FillInputs, scratch: Filled, release: Release
) -> Filled:
    """Makes the mesh anew. The `scratch` arrays are filled too. Returns all that were."""
    mesh, sizes, carried = pair.result.data, plan.sizes, fill.carried
    topology = fill.plan.surface.posed.cage.topology
    needed = _needed_attributes(carried, plan)
    sources = {name: _for_core(name, each, topology, plan) for name, each in needed.items()}
    kinds = {name: each.data_type for name, each in needed.items()}
    if _has_blended_normals(carried, plan):
        sources[REST_NORMAL], kinds[REST_NORMAL] = _base_normals(plan, topology), "FLOAT_VECTOR"
    names = _outputs(plan, carried)
    size = plan.bytes_for(names)
    size += sum(sizes[each.domain] * each.values[:1].nbytes for each in sources.values())
    size += sizes["point"] + sizes["edge"] + sizes["face"]
    # Check memory before clearing, so that a refusal keeps the old result.
    core.require_memory(size * 5 // 4)

    # The binding goes first: without it the modifier shows the cage, never a half-written mesh.
    binding.withdraw(pair.binding.data)
    was_large = len(mesh.loops) > LARGE_CORNER_COUNT
    hidden.clear(pair.result)
    if was_large and release:
        release()

    def allocated(names: list[str], of_cage: list[str]) -> tuple[Filled, Carrying]:
        domains = [plan.outputs()[name][0] for name in names]
        _add_elements(mesh, plan, {*domains, *(sources[name].domain for name in of_cage)})
        for name in of_cage:
            mesh.attributes.new(name, kinds[name], sources[name].domain.upper())
        _add_attributes(mesh, plan, names)
        carrying = [(sources[name], arrays.named(mesh, name, kinds[name])) for name in of_cage]
        return _arrays(mesh, names), carrying

    if plan.cost < max(LARGE_COST, DENSE_PATCH * plan.surface.cage.element_count("patch")):
        targets, attributes = allocated(names, list(sources))
        plan.fill(scratch | targets, attributes)
    else:
        # Blender zeroes new arrays on one thread, so the others evaluate the surface meanwhile.
        first = [
            name
            for name, each in sources.items()
            if each.domain == "point" or name == carried.roles.render_color
        ]
        targets, attributes = allocated([name for name in names if name not in LAYOUT], first)
        with plan.filling(scratch | targets, attributes):
            rest = [name for name in sources if name not in first]
            plan.fill(*allocated([name for name in names if name in LAYOUT], rest))
    _choose_uv_map(mesh, "active", carried.roles.active_uv)
    _choose_uv_map(mesh, "active_render", carried.roles.render_uv)
    return scratch | targets


def _add_elements(mesh: Any, plan: Plan, domains: set[str]) -> None:
    for domain, name in ELEMENTS.items():
        if domain in domains and not (elements := getattr(mesh, name)):
            elements.add(plan.sizes[domain])


def _choose_uv_map(mesh: Any, flag: str, name: str) -> None:
    chosen = np.array([layer.name == name for layer in mesh.uv_layers])
    if chosen.any() and not np.array_equal(arrays.read(mesh.uv_layers, flag, bool), chosen):
        mesh.uv_layers.foreach_set(flag, chosen)
