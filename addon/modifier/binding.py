"""Writes and reads a binding: what the node tree needs to move a result with the cage."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtess import core
from microtess.cage import Cage
from microtess.core import Array
from microtess.surface import Surface

from ..blender import arrays
from .tables import COLUMNS, FACTS

TABLES_KEY = "tables_key"
ROW_BYTES = 64


def slot_vertices(cage: Cage) -> Array:
    """Four for each patch, then for each loose vertex as if it were one."""
    corners = cage.patch_corners.copy()
    corners[:, 3] = np.where(corners[:, 3] < 0, corners[:, 2], corners[:, 3])
    of_patches = cage.welded.take(cage.corner_vertices.take(corners))
    return np.concatenate([of_patches, np.repeat(cage.loose_vertices[:, None], 4, axis=1)])


def _write_tables(mesh: Any, surface: Surface) -> None:
    cage = surface.cage
    given = {
        "position": surface.positions,
        "joined": cage.welded,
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
        name: arrays.new_attribute(mesh, name, data_type, "point")
        for name, data_type in COLUMNS.items()
    }
    arrays.named(mesh, ".edge_verts", "INT32_2D")[:] = (0, 1)
    columns["position"] = arrays.named(mesh, "position", "FLOAT_VECTOR")
    for name, values in given.items():
        columns[name][: len(values)] = values
    surface.write_half_edges(
        corners=columns["slot_corner"],
        vertices=columns["slot_vertex"],
        edges=columns["slot_edge"],
        next=columns["slot_next"],
        masks=columns["slot_mask"],
        normals=columns["slot_normal"],
    )


def withdraw(mesh: Any) -> None:
    """Without its facts the modifier shows the cage. The tables stay, as they may serve again."""
    if "built" in mesh.attributes:
        mesh.attributes.remove(mesh.attributes["built"])
        mesh.update()


def write(mesh: Any, surface: Surface, tables_key: int, facts: Mapping[str, Any]) -> None:
    cage, key = surface.cage, divmod(tables_key, 1 << 31)
    if [*arrays.named(mesh, TABLES_KEY, "INT32_2D").ravel()] != [*key]:
        _write_tables(mesh, surface)
        arrays.new_attribute(mesh, TABLES_KEY, "INT32_2D", "edge")[0] = key
    values = {
        "built": True,
        "failed": False,
        "vertex_count": cage.element_count("point"),
        "corner_count": cage.element_count("corner"),
        "patch_count": cage.half_edge_count // 4,
        "phong": surface.phong,
        "inverse_scale": 1 / np.maximum(surface.unit_scale, 1e-12),
        "parting": cage.unweld_distance,
        "custom_normals": surface.custom_normals is not None,
        "creased": cage.normal_domain != "point",
        "slides": surface.has_vectors,
        **facts,
    }
    for name, data_type in FACTS.items():
        value = divmod(values[name], 1 << 31) if data_type == "INT32_2D" else values[name]
        if name not in mesh.attributes:
            mesh.attributes.new(name, data_type, "EDGE")
        mesh.attributes[name].data.foreach_set(
            "vector" if data_type == "FLOAT_VECTOR" else "value",
            np.array(value, arrays.LAYOUTS[data_type][0]).ravel(),
        )
    mesh.update()


def read_facts(mesh: Any) -> dict[str, Any]:
    """Empty if nothing is built. Undo takes these back along with the result."""
    facts = {}
    attributes = mesh.attributes
    for name, data_type in FACTS.items() if "built" in attributes else ():
        item = attributes[name].data[0]
        value = item.vector[:] if data_type == "FLOAT_VECTOR" else item.value
        facts[name] = value[0] << 31 | value[1] if data_type == "INT32_2D" else value
    return facts


def mark_failed(mesh: Any, failed: bool) -> None:
    if "built" in mesh.attributes and mesh.attributes["failed"].data[0].value != failed:
        mesh.attributes["failed"].data.foreach_set("value", [failed])
        mesh.update()
