"""Small micro-meshes whose right answers are known."""

import dataclasses

import numpy as np

import microtess
from microtess.micro.animation import Animation, Clip, Morph, Rig, Skin
from microtess.micro.base_mesh import Polygons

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


def hinge():
    """What tests/files/format_2.mtess holds. At rest it is the unit square with the height u / 4,
    the colour (u, v, 0), a transmission of 0.5 and the tilt (v / 2, 0, 0). See `hinged`."""
    u, v = shapes.texel_centres(64)
    ramp = {"height": u, "strength": 0.25, "midlevel": 0, "color": np.dstack([u, v, 0 * u])}
    model = bake_square(2, level=2, transmission=0.5, name="Hinge", **ramp).micromesh
    base_mesh, colouring = model.base_mesh, model.colouring
    x, y, _ = base_mesh.positions.T
    owners, patch_uvs = colouring.lattice.patch_uvs
    weights = np.column_stack([1 - patch_uvs.sum(axis=1), patch_uvs])
    tilts = (weights * y[base_mesh.triangles[owners]]).sum(axis=1)[:, None] * (0.5, 0, 0)

    def transform(x=0.0, z=0.0, turn=0.0):
        return [x, 0, z, np.cos(turn / 2), 0, -np.sin(turn / 2), 0, 1, 1, 1]

    fold, rise = Clip("Fold", 30, np.arange(11.0), 4), Clip("Rise", 30, np.array([0, 2.5]))
    rig = Rig(
        "Rig",
        np.eye(4),
        ("Fixed", "Flap"),
        np.array([-1, 0]),
        np.array([0.5, 0.5]),
        np.array([transform(), transform(x=0.5)]),
        np.array([transform(), transform()]),
        {fold: np.array([[transform(), transform(turn=each / 10)] for each in fold.frames])},
        {rise: np.array([transform(), transform(z=5)])},
    )
    animation = Animation(
        Skin(rig, np.arange(len(x)), (x > 0.5).astype(int), np.ones(len(x))),
        (Morph("Wide", y[:, None] * (0, 1, 0)),),
        {fold: fold.frames[:, None] / 10},
        {rise: np.array([transform(), transform(x=2.5)])},
        Polygons(np.arange(8) % 4, False),
    )
    colouring = dataclasses.replace(colouring, tilts=tilts.astype(np.float32))
    return dataclasses.replace(model, colouring=colouring, animation=animation)


def hinged(points, clip, frame):
    """Where a clip takes points of the hinge's cage. "Fold" turns the right half up by a tenth of
    a radian a frame, and widens all of it. "Rise" moves it by (1, 0, 2) a frame."""
    if clip == "Rise":
        return points + frame * np.array([1, 0, 2])
    x, y, _ = points.T
    flap, turn = (x - 0.5).clip(0), frame / 10
    return np.column_stack([x - flap + flap * np.cos(turn), y * (1 + turn), flap * np.sin(turn)])


def grown_cube(height=None, level=3):
    """A flat-shaded cube from -1 to 1. By default it is raised by a half all over, which is what
    tests/files/format_1_cube.mtess and format_2_cube.mtess hold."""
    return microtess.bake(
        shapes.CUBE[0],
        triangulated(shapes.CUBE[1]),
        flat=True,
        height=np.ones((2, 2)) if height is None else height,
        projection="triplanar",
        midlevel=0,
        strength=0.5,
        level=level,
        color=(0.5, 0.25, 0),
    ).micromesh
