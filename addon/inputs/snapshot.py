"""A copy of the cage, the mesh that enters our modifier, which outlives Blender's own."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from microtess.core import Array
from microtess.identity import identity
from microtess.keys import Keyed, unchanging

from ..blender import arrays
from ..modifier import tables

Part = TypeVar("Part")
# The core makes these itself. Other names with a dot are topology or the state of editors.
NOT_CARRIED = ("position", "custom_normal")
HIDDEN_BUT_CARRIED: tuple[str, ...] = (".uv_seam", ".sculpt_face_set", ".sculpt_mask")
# An applied result has these for its materials.
HIDDEN_BUT_CARRIED += (*tables.SHADING_ATTRIBUTES, tables.BASE_NORMAL, tables.STORED_POSITION)


@dataclass(frozen=True, eq=False)
class Topology(Keyed):
    vertex_count: int
    face_offsets: Array
    corner_vertices: Array
    corner_edges: Array
    edge_vertices: Array

    @property
    def face_count(self) -> int:
        return len(self.face_offsets) - 1

    @functools.cached_property
    def has_ngons(self) -> bool:
        return bool((np.diff(self.face_offsets) > 4).any())

    @functools.cached_property
    def loose_edges(self) -> Array:
        uses = np.bincount(self.corner_edges, minlength=len(self.edge_vertices))
        return np.flatnonzero(uses == 0)

    @functools.cached_property
    def identity(self) -> str:
        return identity(
            self.vertex_count, self.face_offsets, self.corner_vertices, self.edge_vertices
        )


@dataclass(frozen=True, eq=False)
class Pose(Keyed):
    positions: Array
    normals: Array | None
    """Custom normals, per corner."""
    ngon_triangles: Array

    @functools.cached_property
    def identity(self) -> str:
        return identity(self.positions, self.normals)

    def without_normals(self) -> "Pose":
        return self if self.normals is None else Pose(self.positions, None, self.ngon_triangles)


@dataclass(frozen=True, eq=False)
class MeshAttribute(Keyed):
    domain: str
    data_type: str
    values: Array


class Materials(list[Any]):
    """A mesh's slots, which count by name in a key."""

    @property
    def key(self) -> list[str | None]:
        return [material and material.name_full for material in self]


@dataclass(frozen=True)
class Roles:
    """The names of the UV maps and colours that renders use, and that editors show."""

    render_uv: str
    active_uv: str
    render_color: str
    active_color: str


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All of the cage that a result depends on, but for its vertex groups."""

    topology: Topology
    pose: Pose
    attributes: Mapping[str, MeshAttribute]
    text_attributes: list[str]
    """The names of those that cannot be carried over."""
    materials: Materials
    roles: Roles
    generated: Array | None = None
    """Generated texture coordinates per vertex, if they were asked for."""

    def values(self, name: str) -> Array | None:
        return self.attributes[name].values if name in self.attributes else None

    def uv_names(self) -> list[str]:
        return [
            name
            for name, each in self.attributes.items()
            if (each.domain, each.data_type) == ("corner", "FLOAT2")
        ]

    def material_indices(self) -> Array:
        """Each face's slot, which may lie past the last."""
        indices = self.values("material_index")
        return np.zeros(self.topology.face_count, np.int32) if indices is None else indices


def take(mesh: Any, earlier: Snapshot | None = None) -> Snapshot:
    """Arrays that are the same as in `earlier` are shared with it, and not hashed again."""
    topology = _topology(mesh, earlier.topology if earlier else None)
    attributes = {
        name: _attribute(each, earlier.attributes.get(name) if earlier else None)
        for name, each in mesh.attributes.items()
        if (not name.startswith(".") or name in HIDDEN_BUT_CARRIED)
        and name not in NOT_CARRIED
        and each.data_type in arrays.LAYOUTS
    }
    return Snapshot(
        topology,
        take_pose(mesh, topology, earlier.pose if earlier else None),
        attributes,
        [each.name for each in mesh.attributes if each.data_type == "STRING"],
        Materials(material and material.original for material in mesh.materials),
        Roles(
            render_uv=next((uv.name for uv in mesh.uv_layers if uv.active_render), ""),
            active_uv=mesh.uv_layers.active.name if mesh.uv_layers.active else "",
            render_color=mesh.attributes.default_color_name,
            active_color=mesh.attributes.active_color_name,
        ),
    )


def _attribute(attribute: Any, earlier: MeshAttribute | None) -> MeshAttribute:
    values = unchanging(arrays.of_attribute(attribute), earlier.values if earlier else None)
    return _reused(MeshAttribute(attribute.domain.lower(), attribute.data_type, values), earlier)


def _topology(mesh: Any, earlier: Topology | None) -> Topology:
    found = {
        "face_offsets": np.append(arrays.face_starts(mesh), np.int32(len(mesh.loops))),
        "corner_vertices": arrays.named(mesh, ".corner_vert", "INT"),
        "corner_edges": arrays.named(mesh, ".corner_edge", "INT"),
        "edge_vertices": arrays.named(mesh, ".edge_verts", "INT32_2D"),
    }
    kept = {name: unchanging(each, getattr(earlier, name, None)) for name, each in found.items()}
    return _reused(Topology(len(mesh.vertices), **kept), earlier)


def take_pose(mesh: Any, topology: Topology, earlier: Pose | None) -> Pose:
    positions = arrays.named(mesh, "position", "FLOAT_VECTOR")
    normals = None
    if mesh.has_custom_normals:
        normals = arrays.read(mesh.corner_normals, "vector", np.float32, 3)
        normals = unchanging(normals, earlier.normals if earlier else None)
    triangles: Array = np.empty((0, 3), np.int32)
    if topology.has_ngons:
        sizes = np.diff(topology.face_offsets)
        triangles = arrays.read(mesh.loop_triangles, "loops", np.int32, 3)
        triangles = triangles[np.repeat(sizes > 4, sizes - 2)]
    positions = unchanging(positions, earlier.positions if earlier else None)
    triangles = unchanging(triangles, earlier.ngon_triangles if earlier else None)
    return _reused(Pose(positions, normals, triangles), earlier)


def _reused(new: Part, earlier: Part | None) -> Part:
    """The earlier one if it has the very same arrays, since it has worked out its key already."""
    for name, value in vars(new).items():
        old = getattr(earlier, name, None)
        if value is not old and (isinstance(value, np.ndarray) or value is None or value != old):
            return new
    return earlier or new
