"""Upright relief, Phong on machined parts, parts that are inside out, and T-junctions."""

import numpy as np
import pytest

from microtess import tessellate
from support import shapes, solids
from support.checker import check_mesh, open_edges, volume

WHITE = {"flat": True, "height": np.ones((2, 2)), "midlevel": 0, "strength": 1}


def offsets(part, **settings):
    """Each corner's place on the cage, its offset, and the normal of its face."""
    mesh, origins = solids.with_origins(
        *part, lambda uvs: tessellate(*part, uvs=uvs, projection="triplanar", **settings)
    )
    check_mesh(mesh)
    normals = np.repeat(solids.unit_normals(*part)[mesh.source_faces], 3, axis=0)
    return origins.reshape(-1, 3), (mesh.vertices[mesh.faces] - origins).reshape(-1, 3), normals


@pytest.mark.parametrize("density", [{"tolerance": 0.1}, {"edge_length": 1}, {"factor": 40}])
def test_studs_stand_upright_on_a_block(density):
    u, v = shapes.texel_centres(16)
    studs = (np.hypot(u - 0.5, v - 0.5) < 0.3) * 1.0
    given = WHITE | {"height": studs, "strength": 2, "uv_scale": 4} | density
    origins, moves, normals = offsets(solids.box(40, 40, 10), **given)
    leans = np.cross(moves, normals)
    # The distance to the nearest edge of the block is the second least to its planes.
    gaps = np.abs(np.abs(origins - (0, 0, 5)) - (20, 20, 5))
    upright = np.sort(gaps, axis=1)[:, 1] > 2.01
    assert np.abs(leans[upright]).max() < 1e-4 and np.abs(moves[upright]).max() > 1.99
    # Within the band they lean across the crease, and not along it.
    along_x = (np.abs(origins[:, 0]) < 17.9) & (np.abs(normals[:, 0]) < 0.5)
    assert np.abs(moves[along_x, 0]).max() < 1e-4


@pytest.mark.parametrize("strength", [1, -0.5])
def test_the_band_follows_a_crease_across_slivers_that_do_not_touch_it(strength):
    """Outside the bands, and within that of a straight crease, the offset is known."""
    part = solids.prism(solids.rectangle(30, 30), 8, solids.circle(4, 32, (3, 2)))
    origins, moves, normals = offsets(part, **WHITE | {"strength": strength}, factor=12)
    top = normals[:, 2] > 0.5
    (x, y, _), moves = origins[top].T, moves[top]
    assert moves[:, 2] == pytest.approx(strength, abs=1e-4)
    clear = (np.hypot(x - 3, y - 2) > 5.1) & (np.abs(y) < 13.9)
    expected = strength * np.sign(x) * np.maximum(np.abs(x) - 14, 0)
    assert moves[clear, 0] == pytest.approx(expected[clear], abs=1e-4)
    assert np.abs(moves[clear, 1]).max() < 1e-4 and np.abs(expected[clear]).max() > 0.4


@pytest.mark.parametrize("kind", ["shaft", "bracket", "fillets"])
def test_an_inside_corner_does_not_fold_and_each_face_rises_alike(kind):
    part = solids.random_solid(np.random.default_rng(4), kind)
    _, moves, normals = offsets(part, **WHITE | {"strength": 0.4}, tolerance=0.01)
    assert (moves * normals).sum(axis=1) == pytest.approx(0.4, abs=0.01)
    mesh = tessellate(*part, **WHITE | {"strength": 0.4}, tolerance=0.01, avoid_collisions=True)
    assert not len(solids.crossing_triangles(mesh.vertices, mesh.faces))
    assert not mesh.warnings and mesh.error <= 0.01


def test_a_pin_thinner_than_its_relief_grows_by_the_full_height_up_to_its_ends():
    part = solids.prism(solids.circle(0.3, 24), 6)
    _, moves, normals = offsets(part, **WHITE, factor=24)
    assert (moves * normals).sum(axis=1) == pytest.approx(1, abs=0.03)


def test_error_mode_finds_a_narrow_band_on_a_large_face():
    origins, moves, normals = offsets(solids.box(400, 400, 400), **WHITE, tolerance=0.05)
    x, y, _ = origins[normals[:, 2] > 0.5].T
    upright = np.abs(moves[normals[:, 2] > 0.5, :2]).max(axis=1) < 0.06
    assert np.maximum(np.abs(x), np.abs(y))[upright].max() > 198.9 and len(moves) < 9000


def test_a_face_without_area_on_a_crease_does_not_tilt_its_neighbours():
    vertices, faces = solids.box()
    a, b, c = faces[2]
    vertices = np.vstack([vertices, (vertices[a] + vertices[b]) / 2])
    faces = np.vstack([np.delete(faces, 2, axis=0), (a, 8, c), (8, b, c), (a, b, 8)])
    mesh = tessellate(vertices, faces, **WHITE, factor=8)
    assert np.abs(mesh.vertices - (0, 0, 10)).max(axis=1) == pytest.approx(11, abs=1e-3)


def test_phong_rounds_a_knob_and_keeps_its_creases():
    vertices, faces = solids.stl("knob")
    mesh = tessellate(vertices, faces, flat=True, phong=0.5, factor=4)
    check_mesh(mesh)
    radii, normals = np.hypot(*vertices.T[:2]), solids.unit_normals(vertices, faces)
    wall = np.unique(mesh.faces[(radii[faces].min(axis=1) > 14.99)[mesh.source_faces]])
    # Its flat facets lie up to 0.008 within the circle.
    assert np.hypot(*mesh.vertices[wall].T[:2]) == pytest.approx(15, abs=1e-3)
    level = (np.abs(normals[:, 2]) > 0.99999)[mesh.source_faces]
    heights = vertices[faces[mesh.source_faces[level], :1], 2]
    assert np.abs(mesh.vertices[mesh.faces[level], 2] - heights).max() < 3e-4


def test_phong_leaves_planes_beside_fillets_flat_and_slivers_unfolded():
    part = solids.prism(solids.rectangle(40, 20, 3), 6, solids.circle(4, 16, (5, 1)))
    mesh = tessellate(*shapes.soup(*part), flat=True, phong=0.5, factor=6)
    check_mesh(mesh)
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx((40, 20, 6), abs=1e-4)
    assert not len(solids.crossing_triangles(mesh.vertices, mesh.faces))
    exact = 6 * (800 - (4 - np.pi) * 9 - np.pi * 16)
    faceted = volume(tessellate(*part, factor=1))
    assert abs(volume(mesh) - exact) < 0.5 * abs(faceted - exact)


def test_phong_keeps_a_chamfer_and_a_cone_s_tip():
    part = solids.revolved([(0, 0), (4, 0), (5, 1), (5, 3), (0, 8)], 24)
    mesh = tessellate(*part, flat=True, phong=0.5, factor=4)
    outline = np.interp(mesh.vertices[:, 2], (0, 1, 3, 8), (4, 5, 5, 0))
    gaps = (np.hypot(*mesh.vertices.T[:2]) - outline)[mesh.vertices[:, 2] > 1e-4]
    assert np.abs(gaps).max() < 0.025


@pytest.mark.parametrize("density", [{"tolerance": 0.05}, {"factor": 3}])
def test_a_part_that_is_inside_out_grows_outward(density):
    vertices, faces = solids.box()
    mesh = tessellate(vertices, faces[:, ::-1], **WHITE, **density)
    assert np.abs(mesh.vertices - (0, 0, 10)).max(axis=1) == pytest.approx(11, abs=1e-4)
    assert "inside out" in mesh.warnings[0]


@pytest.mark.parametrize("outer", ["right", "inside out", "open"])
def test_a_cavity_shrinks_whichever_way_the_whole_is_turned(outer):
    vertices, faces = shapes.CUBE
    shell = faces[1:] if outer == "open" else faces
    both = solids.together((vertices * 5, shell), (vertices * 3, faces[:, ::-1]))
    if outer == "inside out":
        both = both[0], both[1][:, ::-1]
    mesh = tessellate(*both, **WHITE, factor=2)
    assert np.unique(np.abs(mesh.vertices).max(axis=1).round(3)).tolist() == [2, 6]


def test_a_part_in_the_hole_of_another_is_no_cavity():
    vertices, faces = solids.box(2, 2, 2)
    ring = solids.prism(solids.rectangle(20, 20), 8, solids.rectangle(10, 10))
    both = solids.together(ring, (np.add(vertices, (0, 0, 3)), faces[:, ::-1]))
    mesh = tessellate(*both, **WHITE, factor=2)
    assert np.ptp(mesh.vertices[mesh.faces[mesh.source_faces >= len(ring[1])]]) == pytest.approx(8)


@pytest.mark.parametrize("split", [False, True])
def test_vertices_on_other_faces_edges_are_joined(split):
    vertices, faces = shapes.CUBE
    top = tessellate(vertices, faces[5:], factor=3, quads=True)
    part = solids.together((vertices, faces[:5]), (top.vertices, top.faces))
    mesh = tessellate(*shapes.soup(*part) if split else part, **WHITE | {"strength": 0.2}, factor=4)
    check_mesh(mesh, loose=True)
    assert np.abs(mesh.vertices[mesh.faces]).max(axis=2) == pytest.approx(1.2, abs=1e-4)


def test_a_joint_keeps_the_uvs_and_touching_is_no_joint():
    x, y = [0, 1, 1, 0, 2, 2, 1, 2], [0, 0, 1, 1, 0, 0.3, 0.3, 1]
    vertices = np.column_stack([x, y, np.zeros(8)])
    faces = [(0, 1, 2, 3), (1, 4, 5, 6), (6, 5, 7, 2)]
    mesh = tessellate(vertices, faces, uvs=vertices[:, :2], factor=2)
    assert len(open_edges(mesh)) == 14
    assert mesh.uvs == pytest.approx(mesh.vertices[mesh.faces, :2], abs=1e-6)
    touching = tessellate(vertices, [(0, 1, 2, 3), (6, 4, 7, -1)], factor=1)
    assert len(open_edges(touching)) == 7
