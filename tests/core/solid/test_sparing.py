import numpy as np
import pytest

from microtess import tessellate
from microtess.presets import PRESETS
from support import shapes, solids
from support.checker import area_vectors, check_mesh, volume

WHITE = {"flat": True, "height": np.ones((2, 2)), "midlevel": 0, "strength": 1}
DENSITIES = [{"tolerance": 0.05}, {"edge_length": 0.5}, {"factor": 100}]


def rising(part):
    return solids.unit_normals(*part)[:, 2]


def unmoved_faces(part, **settings):
    """The faces whose middles stay where they are."""
    mesh = tessellate(*part, **WHITE | {"strength": 0.1, "factor": 4} | settings)
    lifts = mesh.vertices[mesh.faces] - part[0][part[1][mesh.source_faces, :1]]
    lifts = np.abs((lifts * solids.unit_normals(*part)[mesh.source_faces, None]).sum(axis=2))
    return np.bincount(mesh.source_faces, lifts.max(axis=1) > 1e-3) == 0


@pytest.mark.parametrize("density", DENSITIES)
def test_a_face_mask_raises_just_its_faces_and_the_others_stay_coarse(density):
    cube = solids.box()
    top = rising(cube) > 0.5
    mesh = tessellate(*cube, **WHITE, face_mask=top, **density)
    check_mesh(mesh)
    solids.assert_in_place(mesh, *cube, ~top)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx((20, 20, 21))
    inner = mesh.vertices[(np.abs(mesh.vertices[:, :2]).max(axis=1) < 9.9)]
    assert (inner[inner[:, 2] > 1, 2] == pytest.approx(21)) and volume(mesh) > 8385
    assert (rising(cube)[mesh.source_faces] < -0.5).sum() == 2
    assert (~top[mesh.source_faces]).sum() < 20 + 0.1 * len(mesh.faces)


def test_faces_in_the_middle_of_a_plane_rise_by_their_share():
    grid = tessellate(*shapes.SQUARE, factor=3, quads=True)
    middle = np.abs(grid.vertices[grid.faces].mean(axis=1)[:, :2] - 0.5).max(axis=1) < 0.1
    mesh = tessellate(
        grid.vertices, grid.faces, **WHITE | {"strength": 0.2}, face_mask=middle / 2, tolerance=1e-3
    )
    assert not mesh.vertices[mesh.faces[~middle[mesh.source_faces]], 2].any()
    under = area_vectors(mesh)[:, 2] * mesh.vertices[mesh.faces, 2].mean(axis=1)
    assert under.sum() == pytest.approx(0.1 / 9, rel=0.02)


def test_relief_fades_over_the_distance_in_the_world():
    vertices, faces = solids.box(10, 10, 10)
    mesh = tessellate(
        vertices,
        faces,
        **WHITE,
        skip_bottom=5,
        fade=6,
        units="world",
        matrix=np.diag([2, 2, 2, 1]),
        factor=20,
    )
    x, y, z = 2 * mesh.vertices.T
    side = (x > 9.9) & (np.abs(y) < 8) & (z < 18)
    assert x[side] == pytest.approx(10 + np.minimum(z[side] / 6, 1), abs=1e-3)


def test_a_bracket_keeps_its_holes_and_its_base():
    part = solids.stl("bracket")
    given = {**PRESETS["print"].values, "height": shapes.hills(16), "strength": 0.6, "uv_scale": 4}
    mesh = tessellate(*part, flat=True, skip_holes=5, tolerance=0.1, **given)
    check_mesh(mesh)
    on_bed = np.abs(mesh.vertices[mesh.faces, 2]).max(axis=1) < 1e-5
    assert -area_vectors(mesh)[on_bed, 2].sum() == pytest.approx(1761, abs=1)
    assert mesh.vertices[:, 2].min() > -1e-5
    # The walls of its holes are the facets that are as wide as a side of a 32-gon of 5 mm.
    sides = np.linalg.norm(np.diff(part[0][part[1][:, [0, 1, 2, 0]]], axis=1), axis=2)
    is_right = np.abs(np.sort(sides**2, axis=1) @ (1, 1, -1)) < 1e-3
    walls = is_right & (np.abs(sides.min(axis=1) - 5 * np.sin(np.pi / 32)) < 1e-4)
    assert walls.sum() >= 128
    solids.assert_in_place(mesh, *part, walls)


def test_only_round_holes_up_to_the_diameter_are_spared():
    plate = solids.rectangle(20, 20, 2)
    for hole, diameter, expected in (
        (solids.circle(2.5, 24), 5, True),
        (solids.circle(2.5, 24), 4.8, False),
        (solids.circle(2.5, 6), 5, True),
        (solids.rectangle(8, 2, 0.9), 9, False),
    ):
        part = solids.prism(plate, 3, hole)
        walls = np.abs(part[0][part[1], :2]).max(axis=(1, 2)) < 5
        assert np.array_equal(unmoved_faces(part, skip_holes=diameter), walls & expected)
    blind = solids.revolved([(0, 0), (6, 0), (6, 9), (2, 9), (2, 3), (0, 3)], 16)
    radii, z = np.hypot(*blind[0].T[:2]), blind[0][:, 2]
    within = ((radii < 3) & (z > 1))[blind[1]].all(axis=1)
    assert np.array_equal(unmoved_faces(blind, skip_holes=20), within)


def test_only_the_outside_of_a_vase_gets_relief():
    vase = solids.stl("vase")
    normals, centres = solids.unit_normals(*vase), vase[0][vase[1]].mean(axis=1)
    outward = (normals * centres)[:, :2].sum(axis=1) / np.hypot(*centres.T[:2])
    inside = (outward < -0.5) | ((normals[:, 2] > 0.99) & (centres[:, 2] < 5))
    assert np.array_equal(unmoved_faces(vase, skip_inside=True), inside)


@pytest.mark.parametrize("mirror", [1, -1])
def test_top_and_bottom_are_the_world_s(mirror):
    cube = solids.box()
    lying = [(mirror, 0, 0, 0), (0, 0, -1, 0), (0, 1, 0, 0), (0, 0, 0, 1)]
    along_y = solids.unit_normals(*cube)[:, 1]
    assert np.array_equal(unmoved_faces(cube, skip_top=5, matrix=lying), along_y > 0.5)
    assert np.array_equal(unmoved_faces(cube, skip_bottom=5, matrix=lying), along_y < -0.5)
    inside_out = cube[0], cube[1][:, ::-1]
    assert np.array_equal(unmoved_faces(inside_out, skip_bottom=5), rising(cube) < -0.5)


def test_relief_on_a_rounded_foot_stays_above_the_bed():
    profile = [(0, 0), *solids.arc((4, 2), 2, -90, 0, 6), (6, 5), (0, 5)]
    mesh = tessellate(*solids.revolved(profile, 16), **WHITE, skip_bottom=5, factor=4)
    assert mesh.vertices[:, 2].min() > -1e-5 and mesh.vertices[:, 0].max() > 6.99


def test_phong_rounds_the_rim_of_a_spared_base_and_leaves_a_spared_hole():
    part = solids.prism(solids.circle(8, 16), 5, solids.circle(2, 16))
    mesh = tessellate(*part, flat=True, phong=0.5, skip_bottom=5, skip_holes=4, factor=4)
    radii = np.hypot(*mesh.vertices.T[:2])
    walls = np.hypot(*part[0].T[:2])[part[1]]
    solids.assert_in_place(mesh, *part, walls.max(axis=1) < 3)
    is_outer = (walls.min(axis=1) > 7) & (np.abs(rising(part)) < 0.5)
    outer = np.unique(mesh.faces[is_outer[mesh.source_faces]])
    assert radii[outer] == pytest.approx(8, abs=0.02) and mesh.vertices[:, 2].min() > -1e-5


def test_sparing_everything_is_said():
    mesh = tessellate(*solids.box(), **WHITE, face_mask=np.zeros(12), factor=9)
    assert len(mesh.faces) == 12 and "Every face is spared" in mesh.warnings[0]
