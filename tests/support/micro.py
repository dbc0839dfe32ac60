"""Small micro-meshes whose right answers are known."""

import numpy as np

import microtess

from . import shapes

SQUARE = shapes.SQUARE[0], [[0, 1, 2], [0, 2, 3]]


def triangulated(faces, *per_corner):
    faces = np.asarray(faces)
    quads = faces[:, 3] >= 0
    parts = [
        np.concatenate([each[:, :3], each[quads][:, [0, 2, 3]]]) for each in (faces, *per_corner)
    ]
    return parts if per_corner else parts[0]


def ball(segments=8, rings=6):
    vertices, faces, uvs = shapes.sphere(segments, rings)
    return vertices, *triangulated(faces, uvs)


def grid(count):
    """The unit square in count x count x 2 triangles."""
    y, x = np.divmod(np.arange((count + 1) ** 2), count + 1)
    first = np.flatnonzero((x < count) & (y < count))
    quads = first[:, None] + (0, 1, count + 2, count + 1)
    return np.column_stack([x, y, 0 * x]) / count, triangulated(quads)


def bake_square(count=1, **options):
    vertices, faces = grid(count)
    return microtess.bake(vertices, faces, uvs=vertices[:, :2], **options)


def checker(cells, size=256):
    u, v = shapes.texel_centres(size)
    return np.repeat(((np.floor(u * cells) + np.floor(v * cells)) % 2)[..., None], 3, axis=2)


def corner_values(mesh, channel="color"):
    values = mesh.channels[channel]
    return values if values.ndim == 3 else values[mesh.faces]


def as_set(mesh):
    """Its faces with their colours, in an order that does not depend on the numbering."""
    rows = [
        mesh.vertices[mesh.faces],
        *(corner_values(mesh, name) for name in sorted(mesh.channels)),
    ]
    rows = np.concatenate(rows, axis=2).mean(axis=1)
    return rows[np.argsort(rows[:, :3] @ (1, np.pi**2, np.e**5))]


def varied():
    """A ball with uneven levels, a crease, custom normals and colour that breaks at its seam."""
    vertices, faces, uvs = ball(6, 4)
    u, v = shapes.texel_centres(32)
    normals = vertices[faces] + 0.2 * (np.arange(len(faces)) < 6)[:, None, None]
    return microtess.bake(
        vertices,
        faces,
        uvs=uvs,
        normals=normals / np.linalg.norm(normals, axis=2, keepdims=True),
        height=shapes.hills(32) * (u > 0.5),
        strength=0.2,
        tolerance=0.01,
        color=np.dstack([u, v, u * 0]),
        roughness=v,
        color_step=12,
        max_triangles=4000,
        name="Bäll",
    ).micromesh
