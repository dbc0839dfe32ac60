import dataclasses

import numpy as np
import pytest

import microtess
from microtess import MicrotessError, Palette, View
from microtess.micro.editing import Canvas
from microtess.micro.lattice import Lattice
from microtess.micro.tracer import Tracer
from support import shapes
from support.checker import area_vectors, check_mesh, open_edges
from support.micro import SQUARE, as_set, bake_square, ball, checker, corner_values, grid, varied


def with_levels(model, levels):
    lattice = Lattice(model.base_mesh.triangles, levels)
    heights = np.random.default_rng(0).integers(-99, 99, lattice.size).astype(np.int32)
    lattice.copy_upward(heights)
    return dataclasses.replace(model, lattice=lattice, heights=heights, colouring=None)


def mean_colour(mesh):
    areas = np.linalg.norm(area_vectors(mesh), axis=1)
    return np.average(corner_values(mesh).mean(axis=1), axis=0, weights=areas)


@pytest.mark.parametrize("seed", range(6))
def test_any_levels_meet_without_cracks(seed):
    vertices, faces, _ = ball()
    levels = np.random.default_rng(seed).choice([0, 0, 1, 2, 5], len(faces))
    model = with_levels(microtess.bake(vertices, faces, level=0).micromesh, levels)
    for level in (0, 1, 3, 5):
        mesh = model.expand(level)
        check_mesh(mesh)
        assert len(mesh.vertices) - len(mesh.edges) + len(mesh.faces) == 2
        outward = (area_vectors(mesh) * mesh.vertices[mesh.faces[:, 0]]).sum(axis=1)
        assert len(mesh.source_faces) == len(mesh.faces) and (outward > 0).mean() > 0.99
    assert (model.triangle_count, model.vertex_count) == (len(mesh.faces), len(mesh.vertices))


def test_uneven_levels_cover_each_triangle_exactly():
    model = bake_square(3, level=0).micromesh
    model = with_levels(model, np.random.default_rng(1).choice([0, 1, 4], 18))
    mesh = dataclasses.replace(model, heights=model.heights * 0).expand()
    areas = area_vectors(mesh)[:, 2]
    assert areas.min() > 0
    assert np.bincount(mesh.source_faces, areas) == pytest.approx(np.full(18, 1 / 18))


def test_shared_samples_are_stored_once():
    vertices, faces, _ = ball()
    lattice = Lattice(faces, np.full(len(faces), 3))
    # A closed surface of genus 0 has F / 2 + 2 vertices.
    assert [tier.stop - tier.start for tier in lattice.tiers] == [
        len(faces) * 4**level // 2 + 2 for level in range(4)
    ]
    assert lattice.tiers[0].stop == len(vertices)


def test_heights_are_the_map_s_and_the_report_is_true():
    hills = shapes.hills(64)
    baked = bake_square(
        2, height=hills, strength=0.2, midlevel=0, tolerance=0.002, extension="extend"
    )
    mesh = baked.micromesh.expand()
    errors = shapes.heights_at_texels(mesh.vertices, mesh.faces, 64, 64) - 0.2 * hills
    assert np.abs(errors).max() <= 0.0021 and baked.max_error <= 0.002
    assert baked.rms_error == pytest.approx(np.sqrt((errors**2).mean()), rel=0.3)


def test_a_tolerance_gives_flat_parts_low_levels():
    u, _ = shapes.texel_centres(128)
    model = bake_square(4, height=shapes.hills() * (u > 0.6), tolerance=0.001).micromesh
    left = model.base_mesh.positions[model.base_mesh.triangles][..., 0].max(axis=1) <= 0.5
    assert model.levels[left].max() == 0 and model.levels[~left].min() >= 2


def test_a_level_equals_the_surface_that_tessellating_gives():
    vertices, faces, uvs = ball()
    shaped = {"uvs": uvs, "height": shapes.hills(), "phong": 0.7, "filter": 0}
    model = microtess.bake(vertices, faces, level=4, **shaped).micromesh
    truth = microtess.tessellate(vertices, faces, factor=64, **shaped)
    gaps = Tracer(truth.vertices, truth.faces).nearest(model.expand().vertices).distances
    assert len(model.expand().faces) == len(faces) * 256 and gaps.max() < 1e-3


def test_coarser_levels_hold_the_mean_colour_in_linear_light():
    model = bake_square(color=(checker(64) * 255).astype(np.uint8)).micromesh
    assert model.lattice.top >= 8
    assert model.expand(0).channels["color"] == pytest.approx(0.5, abs=0.02)
    assert model.expand(3).channels["color"] == pytest.approx(0.5, abs=0.03)
    assert model.expand().channels["color"].std() > 0.35


def test_every_level_keeps_a_painting_s_mean():
    painting = np.dstack([shapes.hills(seed=seed) ** 3 for seed in range(3)])
    model = bake_square(2, color=painting).micromesh
    for level in range(model.lattice.top + 1):
        assert mean_colour(model.expand(level)) == pytest.approx(
            painting.mean(axis=(0, 1)), abs=0.006
        )


def test_colour_splits_only_where_it_differs():
    vertices, faces = SQUARE
    two_tones = np.zeros((16, 16, 3))
    two_tones[:, :8, 0] = two_tones[:, 8:, 2] = 1
    island = np.array([(0.1, 0.1), (0.3, 0.1), (0.1, 0.3)])
    apart, alike = (
        microtess.bake(
            vertices, faces, uvs=[island, island + shift], color=two_tones, level=2
        ).micromesh
        for shift in ((0.5, 0), (0, 0.5))
    )
    mesh = apart.expand()
    check_mesh(mesh, closed=False)
    assert len(open_edges(mesh)) == 16 and alike.expand().channels["color"].shape == (25, 3)
    assert np.array_equal(
        mesh.channels["color"], np.eye(3)[2 * mesh.source_faces, None].repeat(3, 1)
    )


def test_channels_come_from_constants_vertices_and_images():
    vertices, _ = grid(1)
    model = bake_square(
        color=(0.2, 0.4, 0.6), emission=vertices * 5, metallic=shapes.ramp(), level=3
    ).micromesh
    mesh = model.expand()
    assert model.colouring.palettes[0].channels == ("color", "emission", "metallic")
    assert np.allclose(mesh.channels["color"], (0.2, 0.4, 0.6), atol=1e-3)
    inner = (np.abs(mesh.vertices[:, :2] - 0.5) < 0.49).all(axis=1)
    assert mesh.channels["emission"][inner] == pytest.approx(5 * mesh.vertices[inner], abs=0.08)
    assert mesh.channels["metallic"][inner, 0] == pytest.approx(mesh.vertices[inner, 0], abs=0.01)


def test_a_given_palette_is_used_as_it_is():
    inks = Palette.of("Inks", color=[(0, 0, 0), (1, 1, 1), (1, 0, 0)])
    model = bake_square(color=checker(2) * (0.9, 0.1, 0), level=4, palettes=[inks]).micromesh
    assert model.colouring.palettes == (inks,)
    assert np.unique(model.expand().channels["color"], axis=0).tolist() == [[0, 0, 0], [1, 0, 0]]


def bumpy_ball():
    vertices, faces, _ = ball(160, 80)
    return vertices * (1 + 0.04 * np.sin(7 * vertices[:, :1]) * np.cos(5 * vertices[:, 2:])), faces


def radial_errors(points):
    units = points / np.linalg.norm(points, axis=1, keepdims=True)
    return (
        np.linalg.norm(points, axis=1)
        - 1
        - 0.04 * np.sin(7 * units[:, 0]) * np.cos(5 * units[:, 2])
    )


@pytest.mark.parametrize("turned", ["none", "all", "some"])
def test_a_dense_mesh_is_matched_whichever_way_its_faces_turn(turned):
    dense, faces = bumpy_ball()
    flips = {"none": slice(0), "all": slice(None), "some": slice(None, None, 7)}[turned]
    faces[flips] = faces[flips, ::-1]
    baked = microtess.bake(*ball(16, 8)[:2], high=(dense, faces), level=4, color=np.abs(dense) / 2)
    mesh = baked.micromesh.expand()
    assert baked.missed_rays < baked.rays / 200 and baked.max_error < 0.004
    assert np.abs(radial_errors(mesh.vertices)).max() < 0.004
    assert np.abs(mesh.channels["color"] - np.abs(mesh.vertices) / 2).max() < 0.03
    assert ((mesh.normals * mesh.vertices).sum(axis=1) > 0.85).all()


def test_rays_through_a_hole_are_counted_and_make_no_spike():
    dense, faces = bumpy_ball()
    holed = faces[dense[faces].mean(axis=1)[:, 0] < 0.95]
    inner = np.concatenate([dense, dense * 0.3]), np.concatenate([holed, faces + len(dense)])
    baked = microtess.bake(*ball(16, 8)[:2], high=inner, level=3)
    assert baked.missed_rays > baked.rays / 100 and "missed" in baked.warnings[0]
    assert np.abs(radial_errors(baked.micromesh.expand().vertices)).max() < 0.09


def test_the_tracer_agrees_with_trying_every_triangle():
    random = np.random.default_rng(3)
    corners = random.random((200, 1, 3)) + random.normal(size=(200, 3, 3)) * 0.1
    tracer = Tracer(corners.reshape(-1, 3), np.arange(600).reshape(-1, 3))
    origins = random.random((50, 3))
    directions = random.normal(size=(50, 3))
    hits = tracer.cast(origins, directions, np.full(50, 9.0))
    near = tracer.nearest(origins)
    weights = np.array([(i, j, 40 - i - j) for i in range(41) for j in range(41 - i)]) / 40
    for index, (origin, direction) in enumerate(zip(origins, directions, strict=True)):
        systems = np.stack(
            [
                corners[:, 1] - corners[:, 0],
                corners[:, 2] - corners[:, 0],
                np.tile(-direction, (200, 1)),
            ],
            2,
        )
        u, v, t = np.linalg.solve(systems, (origin - corners[:, 0])[..., None])[..., 0].T
        inside = (u >= 0) & (v >= 0) & (u + v <= 1)
        assert hits.distances[index] == pytest.approx(min(t[inside], key=abs, default=0), abs=1e-4)
        gap = np.linalg.norm(weights @ corners - origin, axis=2).min()
        assert gap - 0.006 < near.distances[index] < gap + 1e-6


def test_points_on_slivers_are_found_there():
    random = np.random.default_rng(4)
    starts, spans, sides = random.normal(size=(3, 300, 3))
    widths = 10 ** random.uniform(-8, -2, (300, 1))
    corners = np.stack([starts, starts + spans, starts + 0.7 * spans + widths * sides], axis=1)
    on = np.einsum("nk,nkj->nj", random.dirichlet((1, 1, 1), 300), corners)
    tracer = Tracer(corners.reshape(-1, 3), np.arange(900).reshape(-1, 3))
    assert tracer.nearest(on).distances.max() < 1e-5


def test_a_view_gives_about_one_vertex_a_pixel_within_the_budget():
    model = bake_square(8, level=6).micromesh
    view = View.look_at(
        (0.5, 0.5, 1), (0.5, 0.5, 0), up=(0, 1, 0), fov=np.pi / 2, resolution=(256, 256)
    )
    assert 0.5 < len(model.expand(view=view).vertices) / 128**2 < 2
    assert 0.5 < len(model.expand(view=view, pixels=4).vertices) / 32**2 < 2
    limited = model.expand(view=view, max_triangles=3000)
    assert 500 < len(limited.faces) <= 3000 and "budget" in limited.warnings[0]


def test_the_view_filter_greys_a_checker_only_along_the_foreshortened_way():
    u, v = shapes.texel_centres(256)
    view = View.look_at((0.5, -3.5, 0.16), (0.5, 0.5, 0), fov=0.3, resolution=(256, 256))
    contrasts = []
    for stripes in (u, v):
        colour = np.repeat(np.floor(stripes * 32)[..., None] % 2, 3, axis=2)
        model = bake_square(4, color=colour).micromesh
        filtered, plain = (model.expand(view=view, view_filter=each) for each in (True, False))
        inner = np.abs(plain.vertices[:, 1] - 0.5) < 0.4
        contrasts.append(
            filtered.channels["color"][inner].std() / plain.channels["color"][inner].std()
        )
    assert contrasts[0] > 0.85 and contrasts[1] < 0.4


def test_neither_background_nor_occluder_bleeds_into_filtered_colour():
    wall, faces = grid(4)
    vertices = np.concatenate([wall, wall * 0.31 + (0.33, 0.35, 0.3)])
    colours = np.repeat([(1, 0, 0), (0, 0, 1)], len(wall), axis=0)
    model = microtess.bake(
        vertices, np.concatenate([faces, faces + len(wall)]), color=colours, level=5
    ).micromesh
    mesh = model.expand(view=View.look_at((0.4, 0.3, 2), (0.5, 0.5, 0), resolution=(200, 200)))
    expected = np.where(mesh.vertices[:, 2:] > 0.1, (0, 0, 1), (1, 0, 0))
    assert len(mesh.vertices) > 5000 and np.abs(mesh.channels["color"] - expected).max() < 1e-5


def test_hidden_vertices_keep_their_averages():
    vertices, faces, uvs = ball(16, 8)
    model = microtess.bake(vertices, faces, uvs=uvs, color=checker(32)).micromesh
    view = View.look_at((0, -5, 0), (0, 0, 0), resolution=(160, 160))
    filtered, plain = (model.expand(view=view, view_filter=each) for each in (True, False))
    changes = np.abs(corner_values(filtered) - corner_values(plain)).max(axis=(1, 2))
    depths = plain.vertices[plain.faces][..., 1].min(axis=1)
    assert changes[depths > 0.3].max() == 0 and changes[depths < -0.3].max() > 0.05


@pytest.mark.parametrize("level", [1, 3, 5])
def test_storing_an_untouched_canvas_changes_nothing(level):
    model = varied()
    canvas = Canvas(model, level)
    stored = canvas.stored(canvas.positions, canvas.values)
    assert len(canvas.triangles) == len(model.levels) * 4**level
    assert stored.colouring.palettes == model.colouring.palettes
    assert np.array_equal(as_set(stored.expand()), as_set(model.expand()))


def test_sculpting_a_coarse_level_keeps_the_finer_detail():
    model = bake_square(2, height=shapes.hills(), level=5, extension="extend").micromesh
    canvas = Canvas(model, 2)
    lifted = canvas.positions + canvas.positions[:, :1] * (0, 0, 0.3)
    before = model.expand().vertices
    after = canvas.stored(lifted, canvas.values).expand().vertices
    assert after[:, 2] - before[:, 2] == pytest.approx(0.3 * before[:, 0], abs=model.step)


def test_a_sideways_stroke_moves_the_relief():
    canvas = Canvas(
        bake_square(level=4, height=shapes.ramp(), strength=0.5, midlevel=0).micromesh, 4
    )
    x = canvas.positions[:, :1]
    mesh = canvas.stored(canvas.positions + x * (1 - x) * (0.2, 0, 0), canvas.values).expand()
    x = mesh.vertices[:, 2] * 2
    assert x + 0.2 * x * (1 - x) == pytest.approx(mesh.vertices[:, 0], abs=0.01)


def test_paint_adds_levels_only_where_it_lands_and_covers_what_was_there():
    u, _ = shapes.texel_centres(256)
    model = bake_square(4, color=np.where(u[..., None] > 0.55, checker(64), 0.2)).micromesh
    canvas = Canvas(model, 3)
    values = canvas.values.copy()
    values[canvas.positions[:, 1] < 0.2] = (1, 0, 0)
    stored = canvas.stored(canvas.positions, values)
    corners = model.base_mesh.positions[model.base_mesh.triangles]
    untouched = corners[..., 1].min(axis=1) > 0.3
    assert (
        np.array_equal(stored.levels[untouched], model.levels[untouched])
        and model.levels.min() == 0
    )
    assert stored.levels[corners[..., 1].min(axis=1) == 0].min() == 3
    mesh = stored.expand()
    old = model.expand()
    assert np.abs(mesh.channels["color"][mesh.vertices[:, 1] < 0.15] - (1, 0, 0)).max() < 0.02
    far = [each.channels["color"][each.vertices[:, 1] > 0.5] for each in (mesh, old)]
    assert np.array_equal(*far)
    assert mean_colour(stored.expand(0)) == pytest.approx(mean_colour(mesh), abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 14}, "at most 13"),
        ({"level": 10, "max_triangles": 1000}, "budget"),
        ({"tolerance": 0}, "tolerance"),
        ({"factor": 4}, "no setting"),
        ({"color": np.zeros((5, 3))}, "shape"),
        ({"high": (np.eye(3) + 50, [[0, 1, 2]])}, "far from"),
        ({"high": (np.eye(3), [[0, 1, 3]])}, "out of range"),
        ({"high": (np.eye(3) * np.nan, [[0, 1, 2]])}, "not finite"),
    ],
)
def test_bad_bakes_name_their_cause(options, message):
    with pytest.raises(MicrotessError, match=message):
        microtess.bake(*SQUARE, **options)
