import numpy as np
import pytest

from microtess import tessellate
from support import shapes
from support.checker import area_vectors, check_mesh, volume

WHITE = np.ones((2, 2))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def barrel(sides):
    """A unit cylinder with flat caps, and its corner normals."""
    angles = 2 * np.pi * np.arange(sides) / sides
    ring = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(sides)])
    vertices = np.vstack([ring, np.add(ring, (0, 0, 1)), [(0, 0, 0), (0, 0, 1)]])
    faces = []
    normals = []
    for i, j in zip(range(sides), np.roll(range(sides), -1), strict=True):
        faces += [
            (i, j, sides + j, sides + i),
            (j, i, 2 * sides, -1),
            (sides + i, sides + j, 2 * sides + 1, -1),
        ]
        normals += [ring[[i, j, j, i]], [(0, 0, -1)] * 4, [(0, 0, 1)] * 4]
    return vertices, np.array(faces), np.array(normals, float)


@pytest.mark.parametrize("sides", [3, 4])
@pytest.mark.parametrize("factor", [5, 70])
def test_phong_then_displacement_follow_the_formulas(sides, factor):
    random = np.random.default_rng(sides)
    uvs = shapes.SQUARE_UVS[[0, 1, 3] if sides == 3 else [0, 1, 2, 3]]
    corners = np.column_stack([uvs, np.zeros(sides)]) + random.normal(0, 0.1, (sides, 3))
    normals = unit(np.add((0, 0, 1), random.normal(0, 0.4, (sides, 3))))
    mesh = tessellate(
        corners,
        [range(sides)],
        uvs=uvs,
        normals=normals,
        height=shapes.ramp(),
        factor=factor,
        phong=0.75,
        strength=-0.3,
        midlevel=0.2,
    )
    u, v = mesh.uvs.reshape(-1, 2).T
    weights = (
        [1 - u - v, u, v] if sides == 3 else [(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v]
    )
    weights = np.array(weights).T
    flat = weights @ corners
    lifts = ((flat[:, None] - corners) * normals).sum(axis=2)
    smooth = flat - 0.75 * (weights * lifts) @ normals
    offsets = (np.clip(u, 0.5 / 256, 255.5 / 256) - 0.2) * -0.3
    expected = smooth + offsets[:, None] * unit(weights @ normals)
    assert np.abs(mesh.vertices[mesh.faces.ravel()] - expected).max() < 2e-6


@pytest.mark.parametrize("phong", [0, 0.5, 1])
def test_a_chord_bulges_as_worked_by_hand_and_a_crease_keeps_the_caps_flat(phong):
    vertices, faces, normals = barrel(6)
    mesh = tessellate(vertices, faces, normals=normals, factor=2, phong=phong)
    check_mesh(mesh)
    half = np.pi / 6
    midpoints = mesh.vertices[(np.abs(mesh.vertices[:, 0]) < 1e-5) & (mesh.vertices[:, 1] > 0.8)]
    assert sorted(midpoints[:, 2]) == pytest.approx([0, 0.5, 1], abs=1e-6)
    assert midpoints[:, 1] == pytest.approx(
        np.cos(half) * (1 + phong * np.sin(half) ** 2), abs=1e-5
    )
    caps = mesh.vertices[mesh.faces[mesh.source_faces % 3 == 2]]
    assert np.abs(caps[..., 2] - 1).max() < 1e-6


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("size", [(1, 1, 1), (3, 0.5, 1)])
def test_a_flat_cube_grows_into_a_larger_cube(split, size):
    vertices, faces = shapes.soup(*shapes.CUBE) if split else shapes.CUBE
    mesh = tessellate(vertices * size, faces, flat=True, height=WHITE, strength=0.5, factor=5)
    check_mesh(mesh)
    assert np.abs((np.abs(mesh.vertices) - size).max(axis=1) - 0.25).max() < 1e-5
    assert volume(mesh) == pytest.approx(8 * np.prod(np.add(size, 0.25)), rel=1e-5)


def test_world_units_move_each_face_of_a_stretched_cube_alike():
    matrix = np.diag([4, -0.5, 1, 1])
    mesh = tessellate(
        *shapes.CUBE, flat=True, height=WHITE, strength=0.2, factor=3, units="world", matrix=matrix
    )
    assert np.abs(mesh.vertices @ matrix[:3, :3]).max(axis=0) == pytest.approx(
        [4.1, 0.6, 1.1], abs=1e-5
    )


@pytest.mark.parametrize("flat", [True, False])
def test_a_wholly_flat_model_is_rounded_like_a_smooth_one(flat):
    vertices, faces, _ = shapes.sphere()
    rounded = tessellate(*shapes.soup(vertices, faces), flat=flat, phong=0.75, factor=6)
    check_mesh(rounded)
    assert rounded.normals is None if flat else rounded.normals.shape == rounded.vertices.shape
    assert volume(rounded) == pytest.approx(
        volume(tessellate(vertices, faces, phong=0.75, factor=6)), rel=1e-4
    )
    assert volume(rounded) > 1.1 * volume(tessellate(vertices, faces, factor=6))


def test_a_zero_mask_keeps_the_base_exactly_in_place():
    vertices, faces = shapes.CUBE
    vertices = vertices * 0.37 + (0.1, 0.2, 0.73)
    base = np.float32(vertices[:, 2].min())
    mesh = tessellate(
        vertices, faces, height=shapes.hills(), phong=1, factor=9, mask=shapes.CUBE[0][:, 2] > 0
    )
    check_mesh(mesh)
    assert (mesh.vertices[mesh.faces[mesh.source_faces == 4], 2] == base).all()
    assert mesh.vertices[:, 2].max() > vertices[:, 2].max() + 0.05


def test_without_displacement_the_normals_are_the_cage_s():
    vertices, faces, normals = barrel(8)
    uvs = np.broadcast_to(shapes.SQUARE_UVS, (len(faces), 4, 2))
    mesh = tessellate(vertices, faces, normals=normals, uvs=uvs, factor=70)
    wall = mesh.source_faces % 3 == 0
    u = mesh.uvs[wall][..., :1]
    ends = normals[mesh.source_faces[wall]]
    assert np.abs(mesh.normals[wall] - unit((1 - u) * ends[:, :1] + u * ends[:, 1:2])).max() < 1e-4
    assert np.abs(mesh.normals[~wall] - normals[mesh.source_faces[~wall], :3]).max() < 1e-4


def test_normals_follow_the_displaced_surface():
    vertices, faces, uvs = shapes.sphere(32, 16)
    u, v = shapes.texel_centres(256)
    waves = np.sin(6 * np.pi * u) * np.sin(np.pi * v) ** 2
    mesh = tessellate(
        vertices, faces, uvs=uvs, height=waves, midlevel=0, strength=0.2, phong=0.5, factor=6
    )
    agreement = (mesh.normals[mesh.faces] * unit(area_vectors(mesh))[:, None]).sum(axis=2)
    assert np.degrees(np.arccos(np.percentile(agreement, 1))) < 5
    assert np.degrees(np.arccos((mesh.normals * unit(mesh.vertices)).sum(axis=1).min())) > 25


@pytest.mark.parametrize(
    ("kind", "uvs", "expected"),
    [
        ("object", shapes.SQUARE_UVS, (0.1, 0.2, 0.3)),
        ("tangent", shapes.SQUARE_UVS, (0.1, 0.3, 0.2)),
        ("tangent", shapes.SQUARE_UVS[[1, 0, 3, 2]], (-0.1, 0.3, 0.2)),
        ("tangent", shapes.SQUARE_UVS[[3, 0, 1, 2]], (-0.3, 0.1, 0.2)),
    ],
)
def test_vector_displacement(kind, uvs, expected):
    image = np.broadcast_to((0.1, 0.2, 0.3), (4, 4, 3))
    moved = tessellate(
        *shapes.SQUARE, uvs=uvs, height=image, displacement=kind, strength=1, midlevel=0, factor=3
    )
    assert np.allclose(
        moved.vertices - tessellate(*shapes.SQUARE, factor=3).vertices, expected, atol=1e-6
    )
