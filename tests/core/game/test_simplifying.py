"""Levels of detail in the core, against formulas and invariants."""

from collections import Counter

import numpy as np
import pytest

from microtess import MicrotessError, core
from microtess.game.levels import normals_as_given, normals_from_shape, simplify
from microtess.micro.base_mesh import area_vectors
from microtess.micro.tracer import Tracer
from microtess.progress import finish


def grid(side=33):
    """Over the unit square."""
    x, y = np.meshgrid(*[np.linspace(0, 1, side, dtype=np.float32)] * 2)
    a = np.arange(side**2).reshape(side, side)[:-1, :-1].ravel()
    triangles = np.column_stack([a, a + 1, a + side + 1, a, a + side + 1, a + side])
    return np.column_stack([x.ravel(), y.ravel(), 0 * x.ravel()]), triangles.reshape(-1, 3)


def torus(side=41):
    """With split vertices along both seams. Returns the UVs of its corners too."""
    points, triangles = grid(side)
    around, across = 2 * np.pi * (points[:, :2].T % 1)
    radius = 1 + 0.4 * np.cos(across)
    positions = [radius * np.cos(around), radius * np.sin(around), 0.4 * np.sin(across)]
    return np.column_stack(positions), triangles, points[triangles.ravel(), :2]


def points_on(level, values):
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), 20)
    return np.einsum("sk,tkj->tsj", weights, values[level.triangles]).reshape(-1, values.shape[1])


def signed_areas(corners):
    (a, b), (c, d) = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 0]).T
    return (a * d - b * c) / 2


def test_a_torus_stays_closed_and_near_its_formula_and_keeps_its_uvs_whole():
    positions, triangles, uvs = torus()
    for level, count in zip(
        finish(simplify(positions, triangles, 2, uv_maps=[uvs])), (800, 200), strict=True
    ):
        assert len(level.triangles) == count == 2 * len(level.kept)
        sides = Counter(map(tuple, level.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()))
        assert all(uses == sides[b, a] == 1 for (a, b), uses in sides.items())
        x, y, z = points_on(level, level.positions).T
        # An even grid with its vertices on the torus is off by about 19 / count.
        assert np.abs(np.hypot(np.hypot(x, y) - 1, z) - 0.4).max() < 12 / count
        areas = signed_areas(uvs[level.corners])
        assert areas.min() > 0 and areas.sum() == pytest.approx(1, abs=0.01)


def test_a_flat_sheet_keeps_its_outline_its_hole_and_its_materials():
    positions, triangles = grid()
    centres = positions[triangles].mean(axis=1)
    solid = np.abs(centres[:, :2] - 0.25).max(axis=1) > 0.125
    triangles, materials = triangles[solid], (centres[solid, 0] > 0.75).astype(int)
    level = finish(simplify(positions, triangles, 3, materials=materials))[-1]
    areas = area_vectors(level.positions, level.triangles)[:, 2]
    assert len(areas) <= 30 and areas.min() > 0
    assert np.bincount(materials[level.sources], areas) == pytest.approx([11 / 16, 1 / 4], abs=1e-4)


def test_a_flat_sheet_keeps_the_vertices_that_a_morph_needs():
    def bump(points):
        return 0.2 * np.exp(-100 * np.square(points[:, :2] - 0.4).sum(axis=1, keepdims=True))

    positions, triangles = grid()
    level = finish(simplify(positions, triangles, 2, motions=[bump(positions)]))[-1]
    morphed = points_on(level, bump(positions)[level.kept])
    assert np.abs(morphed - bump(points_on(level, level.positions))).max() < 0.015


def test_the_normals_of_lost_detail_do_not_spread():
    positions, triangles = grid()
    normals = np.tile(np.float32([0, 0, 1]), (triangles.size, 1))
    level = finish(simplify(positions, triangles, 3))[-1]
    normals[triangles.ravel() == level.kept[0]] = 1, 0, 0
    for found in (
        normals_from_shape(level, normals),
        normals_as_given(level, normals, Tracer(positions, triangles)),
    ):
        assert np.allclose(found, (0, 0, 1), atol=0.02)


def test_a_shape_that_needs_all_its_triangles_keeps_them():
    corners = np.float32([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)])
    for level in finish(simplify(corners, [(0, 2, 1), (0, 1, 3), (1, 2, 3), (0, 3, 2)], 2)):
        assert len(level.triangles) == 4 and np.array_equal(level.positions, corners)


def test_parts_that_cannot_shrink_do_not_wreck_the_others():
    positions, triangles, _ = torus()
    specks = np.random.default_rng(0).uniform(-0.2, 0.2, (3600, 3))
    loose = len(positions) + np.arange(3600).reshape(-1, 3)
    (level,) = finish(simplify(np.vstack([positions, specks]), np.vstack([loose, triangles]), 1))
    x, y, z = points_on(level, level.positions).reshape(-1, 20, 3)[level.sources >= len(loose)].T
    assert np.abs(np.hypot(np.hypot(x, y) - 1, z) - 0.4).max() < 0.08


def test_levels_have_the_same_bits_on_any_number_of_threads(monkeypatch):
    positions, triangles, uvs = torus(70)
    positions += np.sin(40 * positions[:, ::-1]) / 100
    results, new_job = [], core.new_job
    for threads in (1, 5):
        monkeypatch.setattr(core, "new_job", lambda threads=threads: new_job(threads))
        found = finish(simplify(positions, triangles, 3, uv_maps=[uvs]))
        results.append([each.tobytes() for level in found for each in vars(level).values()])
    assert results[0] == results[1]


def test_a_divided_mesh_comes_back_exactly():
    coarse, triangles = grid(9)
    coarse[:, 2] = np.random.default_rng(0).random(len(coarse)) / 10
    a, b, c = coarse[triangles.T]
    ab, bc, ca = (a + b) / 2, (b + c) / 2, (c + a) / 2
    positions = np.hstack([a, ab, ca, ab, b, bc, ca, bc, c, ab, bc, ca]).reshape(-1, 3)
    (level,) = finish(simplify(positions, np.arange(len(positions)).reshape(-1, 3), 1))
    assert len(level.triangles) <= len(triangles)
    assert Tracer(level.positions, level.triangles).nearest(positions).distances.max() < 1e-4


def test_bad_meshes_are_refused():
    positions, triangles = grid(3)
    with pytest.raises(MicrotessError, match="out of range"):
        finish(simplify(positions, triangles + 1, 1))
    with pytest.raises(MicrotessError, match="not finite"):
        finish(simplify(positions * np.nan, triangles, 1))
