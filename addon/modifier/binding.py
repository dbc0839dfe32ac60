"""Writes and reads a binding: what the node tree needs to move a result with the cage."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtess import core
from microtess.cage import Cage
from microtess.core import Array
from microtess.surface import Surface

from ..blender import arrays
from .tables import COLUMNS, METADATA, attribute_name

TABLES_KEY = "tables_key"
ROW_BYTES = 64


def _halves(key: int) -> tuple[int, int]:
    """A key as two of Blender's 32-bit integers."""
    return divmod(key, 1 << 31)


def write_tables(mesh: Any, surface: Surface, key: int) -> None:
    """Does nothing if the tables have this key already. Otherwise the metadata goes too."""
    if tuple(arrays.named(mesh, TABLES_KEY, "INT32_2D").ravel()) == _halves(key):
        return
    cage = surface.cage
    given = {
        "position": surface.positions,
        "welded": cage.welded,
        "vertex": cage.corner_vertices,
        "face": cage.per_corner(np.arange(cage.element_count("face"), dtype=np.int32)),
        "fan": cage.corner_fans,
        "solid": cage.corner_solid,
    }
    rows = max(2, cage.half_edge_count, *map(len, given.values()))
    core.require_memory(rows * ROW_BYTES)
    mesh.clear_geometry()
    mesh.vertices.add(rows)
    mesh.edges.add(1)
    columns = {
        name: arrays.new_attribute(mesh, attribute_name(name), data_type, "point")
        for name, data_type in COLUMNS.items()
    }
    arrays.named(mesh, ".edge_verts", "INT32_2D")[:] = (0, 1)
    columns["position"] = arrays.named(mesh, "position", "FLOAT_VECTOR")
    for name, values in given.items():
        columns[name][: len(values)] = values
    surface.write_half_edges(
        corners=columns["half_edge_corner"],
        vertices=columns["half_edge_vertex"],
        edges=columns["half_edge_edge"],
        next=columns["half_edge_next"],
        masks=columns["half_edge_mask"],
        normals=columns["half_edge_normal"],
    )
    arrays.new_attribute(mesh, TABLES_KEY, "INT32_2D", "edge")[0] = _halves(key)


def patch_vertices(mesh: Any, cage: Cage) -> Array:
    """The tables' four vertices for each patch, then for each loose vertex as if it were one."""
    vertices = arrays.named(mesh, attribute_name("half_edge_vertex"), "INT")
    return vertices[: cage.half_edge_count].reshape(-1, 4)


def withdraw(mesh: Any) -> None:
    """Makes the modifier show the cage. The tables stay, as they may serve again."""
    if "built" in mesh.attributes:
        mesh.attributes.remove(mesh.attributes["built"])
        mesh.update()


def write_metadata(mesh: Any, surface: Surface, of_result: Mapping[str, Any]) -> None:
    """Marks the result as built. `of_result` has the items that the surface does not give."""
    cage = surface.cage
    values = {
        "built": True,
        "failed": False,
        "vertex_count": cage.element_count("point"),
        "corner_count": cage.element_count("corner"),
        "patch_count": cage.half_edge_count // 4,
        "phong": surface.phong,
        "inverse_scale": 1 / np.maximum(surface.unit_scale, 1e-12),
        "unweld_distance": cage.unweld_distance,
        "custom_normals": surface.custom_normals is not None,
        "creased": cage.normal_domain != "point",
        "tangent_offsets": surface.has_vectors,
        **of_result,
    }
    for name, data_type in METADATA.items():
        value = _halves(values[name]) if data_type == "INT32_2D" else values[name]
        stored = attribute_name(name)
        if stored not in mesh.attributes:
            mesh.attributes.new(stored, data_type, "EDGE")
        mesh.attributes[stored].data.foreach_set(
            "vector" if data_type == "FLOAT_VECTOR" else "value",
            np.array(value, arrays.LAYOUTS[data_type][0]).ravel(),
        )
    mesh.update()


def read_metadata(mesh: Any) -> dict[str, Any]:
    """Empty if nothing is built. Undo takes it back along with the result."""
    metadata = {}
    attributes = mesh.attributes
    for name, data_type in METADATA.items() if "built" in attributes else ():
        item = attributes[attribute_name(name)].data[0]
        value = item.vector[:] if data_type == "FLOAT_VECTOR" else item.value
        metadata[name] = value[0] << 31 | value[1] if data_type == "INT32_2D" else value
    return metadata


def mark_failed(mesh: Any, failed: bool) -> None:
    if "built" in mesh.attributes and mesh.attributes["failed"].data[0].value != failed:
        mesh.attributes["failed"].data.foreach_set("value", [failed])
        mesh.update()
