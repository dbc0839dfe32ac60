"""The one mesh checker. It looks at plain arrays, and knows nothing of how they were made."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Arrays:
    vertices: np.ndarray
    corners: np.ndarray
    sizes: np.ndarray
    edges: np.ndarray

    @property
    def starts(self):
        return np.cumsum(self.sizes) - self.sizes

    @property
    def following(self):
        index = np.arange(len(self.corners)) + 1
        index[self.starts + self.sizes - 1] = self.starts
        return self.corners[index]

    @property
    def triangles(self):
        quads = self.starts[self.sizes == 4]
        return self.corners[
            np.concatenate([self.starts[:, None] + (0, 1, 2), quads[:, None] + (0, 2, 3)])
        ]


def read(collection, name, width=1, dtype=np.float32):
    values = np.empty(len(collection) * width, dtype)
    collection.foreach_get(name, values)
    return values.reshape(-1, width) if width > 1 else values


def arrays(mesh):
    """The arrays of a Blender mesh or a library one."""
    if isinstance(mesh, Arrays):
        return mesh
    if hasattr(mesh, "loops"):
        return Arrays(
            read(mesh.vertices, "co", 3).astype(float),
            read(mesh.loops, "vertex_index", 1, np.int32).astype(np.int64),
            read(mesh.polygons, "loop_total", 1, np.int32),
            read(mesh.edges, "vertices", 2, np.int32).astype(np.int64),
        )
    used = mesh.faces >= 0
    return Arrays(
        mesh.vertices.astype(float),
        mesh.faces[used].astype(np.int64),
        used.sum(axis=1),
        mesh.edges.astype(np.int64),
    )


def _keys(a, b):
    return np.minimum(a, b) << 32 | np.maximum(a, b)


def open_edges(mesh):
    data = arrays(mesh)
    keys, counts = np.unique(_keys(data.corners, data.following), return_counts=True)
    return np.column_stack([keys[counts == 1] >> 32, keys[counts == 1] & 0xFFFFFFFF])


def area_vectors(mesh):
    data = arrays(mesh)
    a, b, c = data.vertices[data.triangles.T]
    return np.cross(b - a, c - a) / 2


def volume(mesh):
    data = arrays(mesh)
    return (area_vectors(data) * data.vertices[data.triangles[:, 0]]).sum() / 3


def edge_lengths(mesh):
    data = arrays(mesh)
    return np.linalg.norm(np.subtract(*data.vertices[data.edges.T]), axis=1)


def check_mesh(mesh, closed=True, oriented=True, solid=True, loose=False):
    """Asserts that a mesh is valid, and returns its arrays. `solid` forbids triangles without area,
    and `loose` allows elements outside any face."""
    data = arrays(mesh)
    assert np.isfinite(data.vertices).all(), "a vertex is not finite"
    assert (data.corners != data.following).all(), "a face repeats a vertex"
    listed = np.sort(_keys(*data.edges.T))
    assert np.diff(listed).all(), "an edge is listed twice"
    used, counts = np.unique(_keys(data.corners, data.following), return_counts=True)
    if loose:
        assert np.isin(used, listed).all(), "a face uses an edge that is not listed"
    else:
        assert np.array_equal(used, listed), "the edges are not those of the faces"
        assert np.bincount(data.corners, minlength=len(data.vertices)).all(), "a vertex is unused"
    if closed:
        assert (counts > 1).all(), f"{(counts == 1).sum()} edges are open"
    if oriented:
        directed = np.sort(data.corners << 32 | data.following)
        assert np.diff(directed).all(), "two faces run the same way along an edge"
    if solid:
        assert np.linalg.norm(area_vectors(data), axis=1).all(), "a triangle has no area"
    if hasattr(mesh, "validate"):
        import bpy

        copy = mesh.copy()
        repaired = copy.validate(verbose=True, clean_customdata=False)
        bpy.data.meshes.remove(copy)
        assert not repaired, "Mesh.validate() found something"
    return data
