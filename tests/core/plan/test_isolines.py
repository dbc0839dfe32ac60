import numpy as np
import pytest

import microtess
from microtess.micro.tracer import Tracer
from support import shapes
from support.micro import grid, triangulated


def degrees(mesh):
    return np.bincount(mesh.edges.ravel(), minlength=len(mesh.vertices))


def quad_grid(count, seed):
    """Each quad starts at a random corner, so that its own u says nothing."""
    vertices, _ = grid(count)
    first = np.flatnonzero((vertices[:, :2] < 1).all(axis=1))
    quads = first[:, None] + (0, 1, count + 2, count + 1)
    turns = np.random.default_rng(seed).integers(4, size=len(quads))
    return vertices, np.array(
        [np.roll(quad, turn) for quad, turn in zip(quads, turns, strict=True)]
    )


@pytest.mark.parametrize("partition", ["integer", "fractional_odd", "fractional_even"])
def test_one_quad_has_direct3d_s_lines_and_its_far_border(partition):
    mesh = microtess.tessellate(
        *shapes.SQUARE, primitive="isolines", line_density=4, line_detail=5.3, partition=partition
    )
    pattern = microtess.pattern("isoline", [4, 5.3], partition)
    ours = mesh.vertices[mesh.vertices[:, 1] < 1, :2]
    assert np.allclose(
        *(each[np.lexsort(each.round(4).T)] for each in (ours, pattern.points)), atol=1e-4
    )
    assert len(mesh.edges) == len(pattern.primitives) * 5 // 4 and not len(mesh.faces)


@pytest.mark.parametrize(("direction", "axis"), [("level", 0), ("upright", 1)])
@pytest.mark.parametrize("cut", [False, True])
def test_lines_run_straight_through_a_grid_of_turned_or_cut_quads(direction, axis, cut):
    vertices, faces = quad_grid(5, axis)
    cage = shapes.soup(vertices, triangulated(faces) if cut else faces)
    mesh = microtess.tessellate(
        *cage, primitive="isolines", line_density=3, line_direction=direction
    )
    steps = np.abs(np.subtract(*mesh.vertices[mesh.edges.T]))
    assert steps[:, 1 - axis].max() < 1e-6 and steps[:, axis].sum() == pytest.approx(16)
    assert np.bincount(degrees(mesh)).tolist() == [0, 32, len(mesh.vertices) - 32]


def test_rings_around_a_ball_close_and_lie_on_its_displaced_surface():
    vertices, faces, uvs = shapes.sphere()
    shaped = {"uvs": uvs, "height": shapes.hills(), "phong": 1, "filter": 0}
    rings = microtess.tessellate(vertices, faces, primitive="isolines", **shaped)
    surface = microtess.tessellate(vertices, faces, factor=64, **shaped)
    assert (degrees(rings) == 2).all() and len(rings.edges) == (6 * 4 - 1) * 8 * 16
    assert Tracer(surface.vertices, surface.faces).nearest(rings.vertices).distances.max() < 1e-3


@pytest.mark.parametrize(("whole", "bare"), [("faces", "points"), ("isolines", "isoline_points")])
def test_points_are_the_vertices_alone(whole, bare):
    vertices, faces, uvs = shapes.sphere()
    full, points = (
        microtess.tessellate(
            vertices, faces, uvs=uvs, height=shapes.hills(), factor=5, primitive=each
        )
        for each in (whole, bare)
    )
    assert np.array_equal(points.vertices, full.vertices)
    assert (len(points.edges), len(points.faces), points.uvs, points.normals) == (0, 0, None, None)


def test_segments_keep_to_the_budget():
    mesh = microtess.tessellate(
        *shapes.CUBE, primitive="isolines", line_density=9999, line_detail=9999, max_triangles=5000
    )
    assert 3000 < len(mesh.edges) <= 5000 and "budget" in mesh.warnings[0]
