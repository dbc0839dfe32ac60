import numpy as np
import pytest

from microtess import MicrotessError, measure, tessellate
from microtess.plan import Plan
from microtess.presets import PRESETS
from support import errors, shapes, solids
from support.checker import check_mesh, volume

WHITE = np.ones((2, 2))
PRINT = {**PRESETS["print"].values, "flat": True, "tolerance": 0.05}
LOWERED = ("The relief was lowered where it would collide.",)


def crossings(mesh):
    return solids.crossing_triangles(mesh.vertices, mesh.faces)


def test_a_slot_s_walls_stop_short_of_each_other_and_the_rest_keeps_its_height():
    part, given = solids.stl("slot"), {**PRINT, "height": WHITE, "strength": 1}
    assert len(crossings(tessellate(*part, **given | {"avoid_collisions": False})))
    mesh = tessellate(*part, **given)
    check_mesh(mesh)
    assert not len(crossings(mesh)) and mesh.warnings == LOWERED
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx((22, 22, 21), abs=1e-4)
    assert mesh.error <= 0.05
    walls = np.abs(part[0][part[1], 0] - 10).max(axis=1) < 1
    gaps = np.abs(mesh.vertices[mesh.faces[walls[mesh.source_faces]]].reshape(-1, 3) - (10, 10, 15))
    middle = gaps[(gaps[:, 1] < 9) & (gaps[:, 2] < 4.9), 0]
    assert 0 < middle.min() <= middle.max() < 0.25
    # Where the floor meets an end face, relief is about as high as the slot's half width allows.
    x, y, z = mesh.vertices.T
    assert y[(y < 0) & (np.abs(x - 10) < 2) & (z > 5) & (z < 8.4)].max() < -0.45


@pytest.mark.parametrize("density", [{"tolerance": 0.1}, {"mode": "edge_length", "edge_length": 3}])
def test_bricks_on_a_bracket_do_not_cross(density):
    u, v = shapes.texel_centres(16)
    bricks = ((v % 0.5 > 0.1) & ((u + (v > 0.5) / 2) % 1 > 0.1)) * 1.0
    given = PRINT | density | {"height": bricks, "strength": 3, "uv_scale": 2}
    mesh = tessellate(*solids.stl("bracket"), **given)
    check_mesh(mesh)
    assert not len(crossings(mesh)) and mesh.warnings == LOWERED


def test_relief_that_does_not_collide_is_left_alone():
    given = {**PRINT, "height": shapes.hills(16), "strength": 0.5}
    mesh = tessellate(*solids.slotted(1.6), **given)
    free = tessellate(*solids.slotted(1.6), **given | {"avoid_collisions": False})
    assert not len(crossings(mesh)) and not mesh.warnings and mesh.error <= 0.05
    assert volume(mesh) == pytest.approx(volume(free), rel=2e-3)


@pytest.mark.parametrize("kind", ["bore", "fillets", "tube"])
def test_no_sliver_turns_over_in_a_band_even_where_collisions_are_allowed(kind):
    part = solids.random_solid(np.random.default_rng(1), kind)
    mesh = tessellate(*part, **PRINT | {"avoid_collisions": False}, height=WHITE, strength=0.2)
    assert not len(crossings(mesh)) and not mesh.warnings and mesh.error <= 0.05


def test_engraving_does_not_break_through_a_thin_wall():
    mesh = tessellate(*solids.box(10, 1, 10), **PRINT, height=WHITE, strength=-0.8)
    assert not len(crossings(mesh)) and mesh.warnings == LOWERED and volume(mesh) > 0


def test_threads_lower_alike():
    given = {**PRINT, "height": shapes.hills(16), "strength": 1.5, "tolerance": 0.1}
    one, more = (tessellate(*solids.slotted(1), **given, threads=count) for count in (1, 3))
    assert one.warnings == LOWERED and np.array_equal(one.vertices, more.vertices)


def test_relief_away_from_a_collision_keeps_its_vertices_and_its_tolerance(monkeypatch):
    plans, fill = [], Plan.fill
    monkeypatch.setattr(Plan, "fill", lambda plan, *rest: plans.append(plan) or fill(plan, *rest))
    given = {**PRINT, "height": shapes.hills(16), "strength": 1.5, "uv_scale": 2, "filter": 0}
    mesh = tessellate(*solids.slotted(1), **given)
    free = tessellate(*solids.slotted(1), **given | {"avoid_collisions": False})
    assert mesh.warnings == LOWERED and not len(crossings(mesh)) and mesh.error <= 0.05
    assert len(mesh.faces) < 1.1 * len(free.faces)
    # Only the plan knows the lowered surface, so the truth is that beside the slot.
    points, gaps = errors.misses(plans[0], 63)
    beside = np.abs(points[:, 0]) > 4
    assert beside.sum() > 10_000 and np.mean(gaps[beside] > mesh.error) < 0.02
    kept = {each.tobytes() for each in mesh.vertices}
    far = free.vertices[np.abs(free.vertices[:, 0]) > 6.1]
    assert len(far) > 500 and np.mean([each.tobytes() in kept for each in far]) > 0.9


def test_parts_that_overlap_keep_their_relief_and_the_report_says_why_they_cross():
    vertices, faces = solids.box(4, 4, 4)
    parts = solids.together((vertices, faces), (np.add(vertices, (1.3, 2.1, 0.7)), faces))
    mesh = tessellate(*parts, **PRINT | {"skip_bottom": 0}, height=WHITE, strength=0.5)
    assert volume(mesh) == pytest.approx(2 * 5**3, rel=1e-4)
    assert "the model crosses itself" in mesh.warnings[0]


def test_measures_worked_by_hand():
    vertices, faces = shapes.CUBE
    found = measure(vertices * (1, 2, 3) + 50, faces)
    assert (found.size, found.open_edges, found.crossings) == ((2, 4, 6), 0, 0)
    assert found.volume == pytest.approx(48)
    assert measure(vertices, faces[:, ::-1]).volume == pytest.approx(-8)
    assert measure(vertices, faces[1:]).open_edges == 4
    assert measure(*shapes.soup(vertices, faces)).crossings == 0
    assert measure([], []).size == (0, 0, 0)
    with pytest.raises(MicrotessError, match="index out of range"):
        measure(vertices, [(0, 1, 8)])


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([(1, 1, -1), (1, 1, 1), (9, 9, 0)], 2),
        ([(1, 1, 0), (1, 1, 1), (9, 9, 1)], 0),
        ([(0, 0, 0), (1, 1, 1), (1, 1, -1)], 2),
        ([(0, 0, 0), (-1, -1, 1), (-1, -1, -1)], 0),
        ([(4, 0, 0), (0, 0, 0), (1, 1, 0)], 2),
        ([(4, 0, 0), (0, 0, 0), (1, -1, 0)], 0),
        ([(4, 0, 0), (0, 0, 0), (1, 1e-7, 0)], 2),
        ([(4, 0, 0), (0, 0, 0), (1, -1e-7, 0)], 0),
    ],
)
def test_piercing_and_folding_are_crossings_but_touching_is_not(other, expected):
    vertices = [(0, 0, 0), (4, 0, 0), (0, 4, 0), *other]
    assert measure(vertices, [(0, 1, 2), (3, 4, 5)]).crossings == expected


def test_the_count_of_crossings_is_that_of_another_method():
    random = np.random.default_rng(0)
    vertices = np.float32(random.random((1500, 1, 3)) * 10 + random.random((1500, 3, 3)))
    mesh = vertices.reshape(-1, 3), np.arange(4500).reshape(-1, 3)
    assert measure(*mesh).crossings == len(solids.crossing_triangles(*mesh)) > 100
