"""The coarse mesh: its patches, welds and creases, which are the same in every pose."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import core
from .core import Array
from .errors import MicrotessError


def _table(
    name: str, dtype: DTypeLike, rows: str, *columns: int
) -> "functools.cached_property[Array]":
    """An array of mt_cage_tables, which is wrapped on first use. A null one is all zeros."""

    def wrap(cage: "Cage") -> Array:
        address, shape = getattr(cage._tables, name), (cage._counts[rows], *columns)
        return core.lent(address, dtype, shape, cage.handle) if address else np.zeros(shape, dtype)

    return functools.cached_property(wrap)


class Cage:
    """A mesh as the core's patches. mt_cage_desc in microtess.h describes the arguments, and
    mt_cage_tables the attributes."""

    welded = _table("welded", np.int32, "point")
    patch_corners = _table("patch_corners", np.int32, "patch", 4)
    patch_edges = _table("patch_edges", np.int32, "patch", 4)
    corner_fans = _table("corner_fans", np.int32, "corner")
    corner_solid = _table("corner_solid", bool, "corner")
    corner_edges = _table("corner_edges", np.int32, "corner")
    loose_edges = _table("loose_edges", np.int32, "loose edge")
    loose_vertices = _table("loose_vertices", np.int32, "loose vertex")
    sharp_edges = _table("sharp_edges", bool, "edge")
    folded_edges = _table("folded_edges", bool, "edge")
    joints = _table("joints", np.int32, "joint", 2)
    inverted_faces = _table("inverted_faces", bool, "face")

    def __init__(
        self,
        positions: ArrayLike,
        face_offsets: ArrayLike,
        corner_vertices: ArrayLike,
        *,
        ngon_triangles: ArrayLike = (),
        loose_edges: ArrayLike = (),
        corner_normals: ArrayLike | None = None,
        flat_faces: ArrayLike | None = None,
        sharp_corners: ArrayLike | None = None,
        weld_classes: ArrayLike | None = None,
        round_flat: bool = False,
        split_quads: bool = False,
        keep_creases: bool = False,
        find_joints: bool = False,
        added_corners: ArrayLike | None = None,
        job: Any = None,
    ) -> None:
        self.positions = core.as_array(positions, np.float32, (-1, 3), "the vertices")
        self.face_offsets = core.as_array(face_offsets, np.int32, (-1,), "the face offsets")
        self.corner_vertices = core.as_array(corner_vertices, np.int32, (-1,), "the faces")
        if not len(self.face_offsets):
            raise MicrotessError("The face offsets must start with 0.")
        vertices = len(self.positions)
        corners = len(self.corner_vertices)
        faces = len(self.face_offsets) - 1
        triangles = core.as_array(ngon_triangles, np.int32, (-1, 3), "the n-gon triangles")
        loose = core.as_array(loose_edges, np.int32, (-1, 2), "the loose edges")
        self.ngon_triangles = triangles
        self.added_corners = core.optional_array(added_corners, bool, (corners,), "the corners")
        self._arrays = {
            "added_corners": self.added_corners,
            "positions": self.positions,
            "face_offsets": self.face_offsets,
            "corner_vertices": self.corner_vertices,
            "ngon_triangles": triangles,
            "loose_edges": loose,
            "corner_normals": core.optional_array(
                corner_normals, np.float32, (corners, 3), "the normals"
            ),
            "flat_faces": core.optional_array(flat_faces, bool, (faces,), "the flat faces"),
            "sharp_corners": core.optional_array(
                sharp_corners, bool, (corners,), "the sharp edges"
            ),
            "weld_classes": core.optional_array(
                weld_classes, np.uint64, (vertices,), "the classes"
            ),
        }
        description = core.new(
            "mt_cage_desc",
            vertex_count=vertices,
            face_count=faces,
            corner_count=corners,
            ngon_triangle_count=len(triangles),
            loose_edge_count=len(loose),
            round_flat=round_flat,
            split_quads=split_quads,
            keep_creases=keep_creases,
            find_joints=find_joints,
            **{name: core.pointer(array) for name, array in self._arrays.items()},
        )
        lib = core.library()
        handle = core.ffi.new("mt_cage **")
        core.check(lib.mt_cage_create(description, job or core.new_job(), handle), "mesh")
        self.handle = core.ffi.gc(handle[0], lib.mt_cage_free)

        tables = self._tables = lib.mt_cage_get_tables(self.handle)
        given_flat = self._arrays["flat_faces"]
        self.flat_faces = np.zeros(faces, bool) if given_flat is None else given_flat
        self.edge_count: int = tables.edge_count
        self.normal_domain = (None, "point", "corner")[tables.shading]
        self.is_rounded = round_flat
        self.has_machined_creases = bool(tables.has_machined_creases)
        self.looks_flat = bool(tables.looks_flat)
        self.weld_tolerance: float = tables.weld_tolerance
        self._counts: dict[str, int] = {
            "point": vertices,
            "edge": tables.edge_count,
            "face": faces,
            "corner": corners,
            "patch": tables.patch_count,
            "loose edge": len(loose),
            "loose vertex": tables.loose_vertex_count,
            "joint": tables.joint_count,
        }

    def element_count(self, domain: str) -> int:
        return self._counts[domain]

    @property
    def half_edge_count(self) -> int:
        """The rows of the half-edge table: four for each patch, and four for each loose vertex."""
        return 4 * (self._counts["patch"] + self._counts["loose vertex"])

    def per_corner(self, face_values: Array) -> Array:
        """Repeats each face's value for its corners."""
        return np.repeat(face_values, np.diff(self.face_offsets), axis=0)

    def triangle_corners(self) -> Array:
        """The corners of the patches as triangles, of which a quad gives two."""
        patches = self.patch_corners
        return np.concatenate([patches[:, :3], patches[patches[:, 3] >= 0][:, [0, 2, 3]]])

    def splits_at_welds(self, vertex_values: Array) -> bool:
        """Whether welded vertices disagree, so that only corners can keep both values."""
        return vertex_values.tobytes() != vertex_values[self.welded].tobytes()

    def separated(self, positions: Array) -> Array:
        """Which vertices have left the one that they are welded to, in this pose."""
        gaps = np.linalg.norm(positions - positions[self.welded], axis=1)
        return np.asarray(gaps > self.unweld_distance + 1e-6 * np.linalg.norm(positions, axis=1))

    @property
    def unweld_distance(self) -> float:
        """The gap at which welded vertices count as apart. It is well above the tolerance for
        welding, since deformers round each vertex differently."""
        return 8 * self.weld_tolerance

    def edge_values(self, at_corners: Array, at_loose_edges: Array) -> Array:
        """Values for this cage's edges. Where two were welded, one that is set wins."""
        edges = np.concatenate([self.corner_edges, self.loose_edges])
        values = np.concatenate([at_corners, at_loose_edges])
        result = np.zeros((self.edge_count, *values.shape[1:]), values.dtype)
        used = (edges >= 0) & values.any(axis=tuple(range(1, values.ndim)))
        result[edges[used]] = values[used]
        return result
