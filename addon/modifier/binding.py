"""Writes and reads a binding: what the node tree needs to move a result with the cage."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from microtess import core
from microtess.cage import Cage
from microtess.core import Array
from microtess.keys import key_of
from microtess.surface import Surface

from ..blender import arrays
from .tables import (
    COLUMNS,
    FITTING_COLUMNS,
    FOR_PYTHON,
    METADATA,
    RARE_COLUMNS,
    REQUEST,
    attribute_name,
)

TABLES_KEY = "tables_key"
ROW_BYTES = 64


def _halves(key: int) -> tuple[int, int]:
    """A key as two of Blender's 32-bit integers."""
    return divmod(key, 1 << 31)


def _make_rows(mesh: Any, rows: int) -> None:
    mesh.clear_geometry()
    mesh.vertices.add(rows)
    mesh.edges.add(1)
    mesh.edges.foreach_set("vertices", (0, 1))


def _tables_key(surface: Surface, key: int, is_bound: bool) -> tuple[int, int]:
    """`key` is that of the posed cage. The rare columns also depend on the relief."""
    return _halves(key_of(key, surface.sectors, surface.stiffness) if is_bound else key)


def has_tables(mesh: Any, surface: Surface, key: int, is_bound: bool) -> bool:
    held = arrays.named(mesh, TABLES_KEY, "INT32_2D")
    return tuple(held.ravel()) == _tables_key(surface, key, is_bound)


def write_tables(mesh: Any, surface: Surface, key: int, is_bound: bool) -> None:
    """Does nothing if the tables have this key already. Otherwise the metadata goes too."""
    if has_tables(mesh, surface, key, is_bound):
        return
    cage, live = surface.cage, _live_corners(surface.cage)
    given = {
        "position": surface.positions,
        "welded": cage.welded,
        "vertex": cage.corner_vertices[live],
        "face": cage.per_corner(np.arange(cage.element_count("face"), dtype=np.int32))[live],
    }
    if is_bound:
        given |= {"fan": cage.corner_fans[live], "solid": cage.corner_solid[live]}
    rows = max(2, cage.half_edge_count * is_bound, *map(len, given.values()))
    core.require_memory(rows * ROW_BYTES)
    _make_rows(mesh, rows)
    columns = {
        name: arrays.new_attribute(mesh, attribute_name(name), COLUMNS[name], "point")
        for name in (COLUMNS if is_bound else FITTING_COLUMNS)
    }
    columns["position"] = arrays.named(mesh, "position", "FLOAT_VECTOR")
    for name, values in given.items():
        columns[name][: len(values)] = values
    if is_bound:
        _write_half_edges(mesh, surface, columns)
    held = arrays.new_attribute(mesh, TABLES_KEY, "INT32_2D", "edge")
    held[0] = _tables_key(surface, key, is_bound)


def _write_half_edges(mesh: Any, surface: Surface, columns: Mapping[str, Array]) -> None:
    """Fills their columns, and adds the rare ones."""
    cage, live = surface.cage, _live_corners(surface.cage)
    surface.write_half_edges(
        corners=columns["half_edge_corner"],
        vertices=columns["half_edge_vertex"],
        edges=columns["half_edge_edge"],
        next=columns["half_edge_next"],
        masks=columns["half_edge_mask"],
        normals=columns["half_edge_normal"],
    )
    rare = {}
    if surface.sectors is not None:
        rare["sector"] = surface.sectors[live]
    if surface.stiffness is not None:
        rare["half_edge_stiffness"] = surface.stiffness[cage.patch_edges.ravel()]
    if cage.added_corners is not None:
        corners = columns["half_edge_corner"][: cage.patch_corners.size]
        for_normals, for_directions = _stand_ins(cage, cage.added_corners)
        rare["half_edge_joint"] = ((for_directions + 1) * cage.added_corners)[corners]
        corners[:] = for_normals[corners]
    for name, values in rare.items():
        arrays.new_attribute(mesh, name, RARE_COLUMNS[name], "point")[: len(values)] = values


def _live_corners(cage: Cage) -> Array | slice:
    """Picks the corners that Blender's cage has too."""
    return slice(None) if cage.added_corners is None else ~cage.added_corners


def _stand_ins(cage: Cage, added: Array) -> tuple[Array, Array]:
    """For each corner, one of Blender's that has its normal, and one that has its vertex. An added
    corner whose fan has no other takes the normal of the one before it in its face."""
    numbers = np.cumsum(~added) - 1

    def alike(groups: Array) -> Array:
        members = np.full(groups.max() + 1, -1)
        members[groups[~added]] = numbers[~added]
        return np.where(added & (members[groups] >= 0), members[groups], numbers)

    return alike(cage.corner_fans), alike(cage.welded[cage.corner_vertices])


def patch_vertices(mesh: Any, cage: Cage) -> Array:
    """The tables' four vertices for each patch, then for each loose vertex as if it were one."""
    vertices = arrays.named(mesh, attribute_name("half_edge_vertex"), "INT")
    return vertices[: cage.half_edge_count].reshape(-1, 4)


def withdraw(mesh: Any) -> None:
    """Makes the modifier show the cage. The tables stay, as they may serve again."""
    if "built" in mesh.attributes:
        mesh.attributes.remove(mesh.attributes["built"])


def write_metadata(mesh: Any, surface: Surface, of_result: Mapping[str, Any]) -> None:
    """Marks the result as built. `of_result` has the items that the surface does not give."""
    cage = surface.cage
    values = {
        "built": True,
        "vertex_count": cage.element_count("point"),
        "corner_count": len(cage.corner_vertices[_live_corners(cage)]),
        "patch_count": cage.half_edge_count // 4,
        "phong": surface.phong,
        "inverse_scale": 1 / np.maximum(surface.unit_scale, 1e-12),
        "unweld_distance": cage.unweld_distance,
        "custom_normals": surface.custom_normals is not None,
        "creased": cage.normal_domain != "point",
        "tangent_offsets": bool(surface.following_outputs),
        "upright": surface.sectors is not None,
        "only_triangles": bool(cage.patch_corners[:, 3].max(initial=-1) < 0),
        **of_result,
    }
    for name, data_type in METADATA.items():
        _write_item(mesh, attribute_name(name), data_type, values[name])


def _write_item(mesh: Any, name: str, data_type: str, value: Any) -> None:
    """Sets an attribute of the binding's single edge."""
    attribute = mesh.attributes.get(name) or mesh.attributes.new(name, data_type, "EDGE")
    if data_type == "FLOAT_VECTOR":
        attribute.data.foreach_set("vector", value.tolist())
    else:
        attribute.data.foreach_set("value", _halves(value) if data_type == "INT32_2D" else (value,))


def read_metadata(mesh: Any, names: Iterable[str] = FOR_PYTHON) -> dict[str, Any]:
    """Empty if nothing is built."""
    metadata = {}
    attributes = mesh.attributes
    for name in names if "built" in attributes else ():
        # Format 1 lacks some.
        if attribute := attributes.get(attribute_name(name)):
            value = attribute.data[0].value
            metadata[name] = value[0] << 31 | value[1] if METADATA[name] == "INT32_2D" else value
    return metadata


def has_request(mesh: Any) -> bool:
    return "source" in mesh.attributes


def write_request(mesh: Any, **wanted: int) -> bool:
    """Sets items of the live binding's REQUEST. Says whether it had other values."""
    attributes = mesh.attributes
    changed = [
        name
        for name, value in wanted.items()
        if not (held := attributes.get(name)) or held.data[0].value != value
    ]
    if changed and not mesh.edges:
        _make_rows(mesh, 2)
    for name in changed:
        _write_item(mesh, name, REQUEST[name], wanted[name])
    return bool(changed)


def fits(mesh: Any, face_offsets: Array, corner_vertices: Array, positions: Array) -> bool:
    """Whether the node tree will take this binding for a cage; see `_fits` in swap.py."""
    metadata = read_metadata(mesh, ("vertex_count", "corner_count", "unweld_distance"))
    corners = len(corner_vertices)
    if (metadata.get("vertex_count"), metadata.get("corner_count")) != (len(positions), corners):
        return False
    vertex, face, welded = (
        arrays.read(mesh.attributes[attribute_name(name)].data, "value", np.int32)
        for name in ("vertex", "face", "welded")
    )
    faces = np.repeat(np.arange(len(face_offsets) - 1), np.diff(face_offsets))
    gaps = np.linalg.norm(positions - positions[welded[: len(positions)]], axis=1)
    allowed = 2 * (np.linalg.norm(positions, axis=1) * 1e-6 + metadata["unweld_distance"])
    return (
        np.array_equal(vertex[:corners], corner_vertices)
        and np.array_equal(face[:corners], faces)
        and bool((gaps <= allowed).all())
    )
