"""Reads the cage: the mesh that enters our modifier."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from microtess.core import Array
from microtess.digests import digest, unchanging

from ..blender import arrays

# Topology, shading that the core decides, and the state of editors.
NOT_CARRIED = ("position", "custom_normal")
HIDDEN_BUT_CARRIED = (".uv_seam", ".sculpt_face_set", ".sculpt_mask")
RENDER_LEVELS = {
    "SUBSURF": ("levels", "render_levels"),
    "MULTIRES": ("levels", "render_levels"),
    "SCREW": ("steps", "render_steps"),
    "OCEAN": ("viewport_resolution", "resolution"),
}


@dataclass(frozen=True)
class Pose:
    positions: Array
    normals: Array | None
    """Custom normals, per corner."""
    ngon_triangles: Array

    @functools.cached_property
    def key(self) -> int:
        return digest(self.positions, self.normals)


@dataclass(frozen=True)
class Column:
    """An attribute of the cage."""

    domain: str
    data_type: str
    values: Array


class Snapshot:
    """Copies of everything that the result depends on, but for vertex groups."""

    def __init__(self, mesh: Any, earlier: "Snapshot | None" = None) -> None:
        """What is the same as in `earlier` is shared with it, and not hashed again."""
        self._arrays: dict[str, Array] = {}

        def kept(name: str, values: Array) -> Array:
            self._arrays[name] = unchanging(values, earlier._arrays.get(name) if earlier else None)
            return self._arrays[name]

        def named(name: str, data_type: str) -> Array:
            return kept(name, arrays.named(mesh, name, data_type))

        self.corner_vertices = named(".corner_vert", "INT")
        self.corner_edges = named(".corner_edge", "INT")
        self.edge_vertices = named(".edge_verts", "INT32_2D")
        self.face_offsets = kept("", np.append(arrays.face_starts(mesh), np.int32(len(mesh.loops))))
        self.pose = Pose(
            named("position", "FLOAT_VECTOR"),
            arrays.read(mesh.corner_normals, "vector", np.float32, 3)
            if mesh.has_custom_normals
            else None,
            self._ngon_triangles(mesh),
        )
        self.columns = {
            each.name: Column(
                each.domain.lower(), each.data_type, kept(each.name, arrays.of_attribute(each))
            )
            for each in mesh.attributes
            if each.data_type in arrays.LAYOUTS
            and each.name not in NOT_CARRIED
            and (not each.name.startswith(".") or each.name in HIDDEN_BUT_CARRIED)
        }
        self.text_attributes = [each.name for each in mesh.attributes if each.data_type == "STRING"]
        self.materials = [material and material.original for material in mesh.materials]
        self.render_uv = next((uv.name for uv in mesh.uv_layers if uv.active_render), "")
        self.active_uv = mesh.uv_layers.active.name if mesh.uv_layers.active else ""
        self.render_color: str = mesh.attributes.default_color_name
        self.active_color: str = mesh.attributes.active_color_name

    def _ngon_triangles(self, mesh: Any) -> Array:
        sizes = np.diff(self.face_offsets)
        if not (sizes > 4).any():
            return np.empty((0, 3), np.int32)
        triangles = arrays.read(mesh.loop_triangles, "loops", np.int32, 3)
        return np.asarray(triangles[np.repeat(sizes > 4, sizes - 2)])

    @functools.cached_property
    def topology(self) -> int:
        return digest(
            len(self.pose.positions), self.face_offsets, self.corner_vertices, self.edge_vertices
        )

    @functools.cached_property
    def carried_key(self) -> int:
        return digest(
            *(
                part
                for name, each in self.columns.items()
                for part in (name, each.domain, each.data_type, each.values)
            ),
            [material and material.name_full for material in self.materials],
            (self.render_uv, self.active_uv, self.render_color, self.active_color),
        )

    @functools.cached_property
    def loose_edges(self) -> Array:
        return np.flatnonzero(
            np.bincount(self.corner_edges, minlength=len(self.edge_vertices)) == 0
        )

    def values(self, name: str) -> Array | None:
        return self.columns[name].values if name in self.columns else None

    def uv_names(self) -> list[str]:
        return [
            name
            for name, each in self.columns.items()
            if (each.domain, each.data_type) == ("corner", "FLOAT2")
        ]


def differs_in_renders(evaluated: Any, index: int) -> bool:
    return any(
        each.show_render != each.show_viewport
        or len({getattr(each, name) for name in RENDER_LEVELS.get(each.type, ())}) > 1
        for each in evaluated.modifiers[:index]
    )


@contextmanager
def _render_levels(evaluated: Any, index: int) -> Iterator[None]:
    changed = [
        (each, *RENDER_LEVELS[each.type])
        for each in evaluated.modifiers[:index]
        if each.type in RENDER_LEVELS
    ]
    levels = [getattr(each, shown) for each, shown, _ in changed]
    for each, shown, rendered in changed:
        setattr(each, shown, getattr(each, rendered))
    try:
        yield
    finally:
        for (each, shown, _), level in zip(changed, levels, strict=True):
            setattr(each, shown, level)


@contextmanager
def cage_mesh(
    evaluated: Any, index: int, depsgraph: Any, as_rendered: bool = False
) -> Iterator[Any]:
    """The mesh above modifier `index`; `as_rendered` gets a render's from the viewport's graph.

    Only the evaluated copy is touched, so no update follows. Assigning to properties can fail
    during a render, hence foreach_set.
    """
    flag = "show_render" if depsgraph.mode == "RENDER" else "show_viewport"
    shown = arrays.read(evaluated.modifiers, flag, bool)
    wanted = arrays.read(evaluated.modifiers, "show_render" if as_rendered else flag, bool)
    evaluated.modifiers.foreach_set(flag, wanted & (np.arange(len(shown)) < index))
    try:
        with _render_levels(evaluated, index if as_rendered else 0):
            mesh = evaluated.to_mesh(preserve_all_data_layers=True, depsgraph=depsgraph)
    finally:
        evaluated.modifiers.foreach_set(flag, shown)
    try:
        yield mesh
    finally:
        evaluated.to_mesh_clear()
