"""The fill stage: has the core write a plan straight into a hidden mesh.

This runs during renders, where assigning to any of Blender's properties can fail; it only calls
methods.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from mathutils import Matrix

from microtess import core
from microtess.micro import shading
from microtess.plan import Attribute, Plan

from ..blender import arrays
from ..modifier import binding, hidden, tables
from ..modifier.hidden import Pair
from ..modifier.tables import NORMAL_DOMAINS, REST_NORMAL
from . import colours, contents
from .contents import ADDED, FOR_SHADING, KINDS, LAYOUT, SURFACE
from .stages import Extent, FillInputs, StageCache

Filled = dict[str, core.Array]
Carrying = list[tuple[Attribute, core.Array]]
Put = Callable[[Filled, Carrying], None]
Release = Callable[[], None] | None
LARGE_CORNER_COUNT = 6_000_000
# Two fills pay from this many triangles, in all and for each patch. Each must walk all patches.
LARGE_COST, DENSE_PATCH = 100_000, 64
ELEMENTS = {"point": "vertices", "edge": "edges", "corner": "loops", "face": "polygons"}


def is_small(pair: Pair, plan: Plan) -> bool:
    """Whether the fill may be done aside: it needs no more than a core, and releases nothing."""
    return plan.cost < LARGE_COST and len(pair.result.data.loops) <= LARGE_CORNER_COUNT


def write(
    pair: Pair, fill: FillInputs, plan: Plan, cache: StageCache, budget: int, started: float
) -> None:
    """`writing` of a bound result, for a caller with nothing else to do."""
    with writing(pair, fill, plan, cache, Extent(budget), lambda: time.perf_counter() - started):
        pass


@contextmanager
def writing(
    pair: Pair,
    fill: FillInputs,
    plan: Plan,
    cache: StageCache,
    extent: Extent,
    seconds: Callable[[], float],
    release: Release = None,
    aside: bool = False,
) -> Iterator[None]:
    """Writes the result, but for its material slots, and its binding. If only the surface has
    changed, the rest is left as it is. `release` is called once a large old result is gone, to
    drop the copy that the modifier's output holds.

    With `aside`, another core fills the arrays during the block, which must evaluate nothing.
    """
    carried, is_bound = fill.carried, extent.is_bound
    layout = fill.layout_key(plan, is_bound)
    plan.height_cache = fill.height_cache(cache, plan)
    colouring = carried.micromesh.model.colouring if carried.micromesh else None
    scratch = plan.allocate(shading.needs(colouring, fill.filter_view))
    same_layout = (
        binding.read_metadata(pair.binding.data, ["layout_key"]).get("layout_key") == layout
        and len(pair.result.data.vertices) == plan.sizes["point"]
    )
    write = _write_surface if same_layout else _write_all
    try:
        with ExitStack() as filling:

            def start(targets: Filled, attributes: Carrying) -> None:
                filling.enter_context(plan.filling(targets, attributes))

            put = start if aside else plan.fill
            filled = write(pair, plan, fill, is_bound, scratch, release, put)
            posed = fill.plan.surface.posed
            binding.write_tables(pair.binding.data, plan.surface, posed.key, is_bound)
            yield
        if same_layout:
            # `update` would leave the bounds and the tree for ray casts as they were.
            pair.result.data.transform(Matrix())
        elif carried.weights and carried.weights.names:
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
        "base_normals": (NORMAL_DOMAINS.index(contents.base_domain(plan)) + 1)
        * (REST_NORMAL in carried.for_shading),
        "limited": plan.density_scale < 1,
        "triangles": plan.cost,
        "budget": extent.budget,
        "unbound": not is_bound,
        "density_scale": plan.density_scale,
        "error": fill.plan.micro_levels()[1] if carried.micromesh else plan.error,
        "seconds": seconds(),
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
    pair: Pair,
    plan: Plan,
    fill: FillInputs,
    is_bound: bool,
    scratch: Filled,
    release: Release,
    put: Put,
) -> Filled:
    """Moves a mesh that has this plan's topology and attributes. The `scratch` arrays are filled
    too. Returns all that were."""
    mesh, carried, posed = pair.result.data, fill.carried, fill.plan.surface.posed
    attributes = []
    has_moved = not binding.has_tables(pair.binding.data, plan.surface, posed.key, is_bound)
    if contents.has_blended_normals(carried, plan) and has_moved:
        target = arrays.named(mesh, REST_NORMAL, "FLOAT_VECTOR")
        attributes.append((contents.base_normals(plan, posed.cage.topology), target))
    unchanged = () if has_moved else (FOR_SHADING[REST_NORMAL],)
    names = [
        name
        for name in contents.outputs(plan, carried, is_bound)
        if name in SURFACE and name not in unchanged
    ]
    core.require_memory(plan.bytes_for(names))
    binding.withdraw(pair.binding.data)
    # Blender would copy the arrays that the evaluated mesh still shares, and hold both.
    if len(mesh.loops) > LARGE_CORNER_COUNT:
        for name in filter(ADDED.__contains__, names):
            mesh.attributes.remove(mesh.attributes[ADDED[name][0]])
        if release:
            release()
        _add_attributes(mesh, plan, names)
    targets = scratch | _arrays(mesh, names)
    put(targets, attributes)
    return targets


def _write_all(
    pair: Pair,
    plan: Plan,
    fill: FillInputs,
    is_bound: bool,
    scratch: Filled,
    release: Release,
    put: Put,
) -> Filled:
    """Makes the mesh anew. The `scratch` arrays are filled too. Returns all that were."""
    mesh, sizes, carried = pair.result.data, plan.sizes, fill.carried
    topology = fill.plan.surface.posed.cage.topology
    needed = contents.needed_attributes(carried, plan)
    sources = {name: contents.for_core(name, each, topology, plan) for name, each in needed.items()}
    kinds = {name: each.data_type for name, each in needed.items()}
    if contents.has_blended_normals(carried, plan):
        sources[REST_NORMAL], kinds[REST_NORMAL] = (
            contents.base_normals(plan, topology),
            "FLOAT_VECTOR",
        )
    names = contents.outputs(plan, carried, is_bound)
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
        put(scratch | targets, attributes)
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
