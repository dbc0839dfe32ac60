"""Writes and reads a binding: what the node tree needs to move a result with the cage."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtess import MicrotessError
from microtess.cage import Cage
from microtess.core import Array
from microtess.surface import Surface

from . import arrays
from .nodes.tables import COLUMNS, FACTS

TABLES_KEY = "tables_key"


def _slot_corners(cage: Cage) -> Array:
    corners = cage.patch_corners.copy()
    corners[:, 3] = np.where(corners[:, 3] < 0, corners[:, 2], corners[:, 3])
    return corners


def slot_vertices(cage: Cage) -> Array:
    """Four for each patch, then for each loose vertex as if it were one."""
    of_patches = cage.joined[cage.corner_vertices[_slot_corners(cage)]]
    return np.concatenate([of_patches, np.repeat(cage.loose_vertices[:, None], 4, axis=1)])


def _columns(surface: Surface) -> dict[str, Array]:
    cage, corners = surface.cage, _slot_corners(surface.cage)
    vertices = slot_vertices(cage)
    following = np.arange(corners.size).reshape(-1, 4) + np.array([1, 1, 1, -3])
    following[:, 2] -= 3 * (cage.patch_corners[:, 3] < 0)
    mask = np.ones(len(cage.joined), np.float32)
    if surface.mask is not None:
        mask = surface.mask.copy()
        np.minimum.at(mask, cage.joined, surface.mask)
    return {
        "position": surface.positions,
        "joined": cage.joined,
        "vertex": cage.corner_vertices,
        "face": cage.per_corner(np.arange(cage.element_count("face"), dtype=np.int32)),
        "fan": cage.corner_fans,
        "solid": cage.corner_solid,
        "slot_corner": corners.ravel(),
        "slot_vertex": vertices.ravel(),
        # Rows that stand for no side are left at 0, a group of their own.
        "slot_edge": cage.patch_edges.ravel() + 1,
        "slot_next": following.ravel(),
        "slot_mask": mask[vertices.ravel()],
        "slot_normal": np.take(surface.control_normals(), corners.ravel(), axis=0),
    }


def _write_tables(mesh: Any, surface: Surface) -> None:
    columns = _columns(surface)
    mesh.clear_geometry()
    mesh.vertices.add(max(2, *map(len, columns.values())))
    mesh.edges.add(1)
    arrays.named(mesh, ".edge_verts", "INT32_2D")[:] = (0, 1)
    arrays.named(mesh, "position", "FLOAT_VECTOR")[: len(surface.positions)] = surface.positions
    for name, data_type in COLUMNS.items():
        arrays.new_attribute(mesh, name, data_type, "point")[: len(columns[name])] = columns[name]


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
        "patch_count": len(cage.patch_corners) + len(cage.loose_vertices),
        "phong": surface.phong,
        "inverse_scale": 1 / np.maximum(surface.unit_scale, 1e-12),
        "parting": cage.parting_distance,
        "custom_normals": surface.custom_normals is not None,
        "creased": cage.normal_domain != "point",
        "slides": surface.has_vectors,
        **facts,
    }
    for name, data_type in FACTS.items():
        value = divmod(values[name], 1 << 31) if data_type == "INT32_2D" else values[name]
        if name not in mesh.attributes:
            mesh.attributes.new(name, data_type, "EDGE")
        arrays.named(mesh, name, data_type)[0] = value
    mesh.update()


def read_facts(mesh: Any) -> dict[str, Any]:
    """Empty if nothing is built. Undo takes these back along with the result."""
    facts = {}
    for name, data_type in FACTS.items() if "built" in mesh.attributes else ():
        try:
            value = arrays.named(mesh, name, data_type)[0].tolist()
        except MicrotessError:
            # An unknown layout, which the rebuild reports.
            return {}
        facts[name] = value[0] << 31 | value[1] if data_type == "INT32_2D" else value
    return facts


def mark_failed(mesh: Any, failed: bool) -> None:
    if read_facts(mesh).get("failed", failed) != failed:
        arrays.named(mesh, "failed", "BOOLEAN")[0] = failed
        mesh.update()
