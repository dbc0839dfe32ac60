"""Error mode holds its tolerance at every point, and reports the error that it leaves."""

import numpy as np
import pytest

from microtess import MicrotessError, Settings, core, tessellate
from microtess.cage import Cage
from microtess.plan import Planning
from microtess.program import functions, images, noise, patterns, voronoi
from microtess.program.compiler import compile_layer
from microtess.program.displacement import Displacement
from microtess.program.expressions import ONE, ZERO, constant
from microtess.program.functions import MATH
from microtess.program.leaves import NORMAL, POSITION
from microtess.surface import Surface
from microtess.tessellation import height_layers
from microtess.textures import Texture, extract_plane
from support import errors, shapes
from support.checker import check_mesh

VERTICES, FACES = shapes.SQUARE
X, Y, Z = POSITION
HALF = constant(0.5)
RANDOM = np.random.default_rng(0)
ROUGH = 0.8 * shapes.hills(48) + 0.2 * RANDOM.random((48, 48))
COLOURS = np.dstack([shapes.hills(24, seed) for seed in range(3)])
TWISTED = [(0, 0, 0), (1, 0, 0.2), (1.3, 0.8, 0), (0, 1, 0.1)], FACES, VERTICES[None, :, :2]
BALL = shapes.sphere(6, 4)
SQUARE = VERTICES, FACES, VERTICES[None, :, :2]


def cage_of(vertices, faces, **options):
    faces = np.asarray(faces)
    used = faces >= 0
    offsets = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
    return Cage(np.asarray(vertices, np.float32), offsets, faces[used], **options), used


def planned(surface, tolerance, **options):
    settings = Settings(mode="error", tolerance=tolerance, max_triangles=200_000)
    plan = Planning(surface, settings, **options).result()
    assert plan.density_scale == 1
    return plan


def assert_holds(surface, tolerance, factor, walls=0.0, to_world=errors.UNMOVED):
    plan = planned(surface, tolerance, to_world=to_world)
    error = errors.true_error(plan, factor, plan.error, to_world, walls)
    assert error <= 1.003 * plan.error + 1e-6 and plan.error <= tolerance
    assert plan.error < 1.35 * error
    return plan


def displaced(shape, height, *, phong=0, mask=None, flat=False, **settings):
    cage, used = cage_of(*shape[:2], flat_faces=np.full(len(shape[1]), flat))
    uvs = np.asarray(shape[2], np.float32)[used] if len(shape) > 2 else None
    layers = height_layers(height, uvs, Settings(filter=0, **{"strength": 0.2} | settings))
    return Surface(cage, phong=phong, mask=mask, layers=layers)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (SQUARE, {}),
        (SQUARE, {"uv_scale": 2.3, "uv_rotation": 0.4}),
        (SQUARE, {"uv_scale": 2.3, "uv_offset": -0.7, "extension": "mirror"}),
        (SQUARE, {"uv_scale": 2.3, "uv_offset": -0.7, "extension": "extend"}),
        (SQUARE, {"uv_scale": 1.5, "uv_offset": -0.2, "extension": "clip", "walls": 0.01}),
        ((*TWISTED[:2], [[(0, 0), (1, 0.1), (0.6, 0.7), (0.1, 1)]]), {"phong": 1}),
        (TWISTED, {"mask": [0, 1, 0.3, 1], "projection": "planar"}),
        (BALL, {"phong": 0.7, "walls": 0.01}),
        (BALL, {"phong": 0.7, "projection": "triplanar"}),
        (BALL, {"phong": 0.7, "projection": "sphere", "axis": "x", "walls": 0.001}),
        (shapes.CUBE, {"projection": "cylinder", "flat": True, "walls": 0.001}),
        (shapes.CUBE, {"flat": True, "walls": 0.02}),
    ],
)
def test_a_map_is_followed_between_its_texels(shape, settings, interpolation):
    settings = dict(settings)
    walls = settings.pop("walls", 0)
    surface = displaced(shape, ROUGH, interpolation=interpolation, **settings)
    assert_holds(surface, 0.012, 241 // len(shape[1]) ** 0.5, walls)


@pytest.mark.parametrize("shape", [TWISTED, BALL])
@pytest.mark.parametrize("displacement", ["tangent", "object"])
def test_so_is_a_map_of_vectors(shape, displacement):
    surface = displaced(shape, COLOURS, displacement=displacement, phong=0.5)
    assert_holds(surface, 0.006, 241 // len(shape[1]) ** 0.5, 0.02)


def test_so_are_tiles_that_do_not_meet():
    tiles = {1001: ROUGH, 1002: ROUGH[::-1, ::2], 1011: ROUGH.T, 1012: 1 - ROUGH}
    assert_holds(displaced(SQUARE, tiles, uv_scale=1.7), 0.015, 241, 0.02)


def test_so_are_bands_that_are_carried_to_another_pose():
    rest = displaced(shapes.CUBE, shapes.hills(16), flat=True, projection="planar")
    x, y, z = shapes.CUBE[0].T
    positions = np.column_stack([x + 0.2 * y * z, y - 0.2 * x * z, 1.3 * z])
    layers = height_layers(
        shapes.hills(16), None, Settings(filter=0, strength=0.2, projection="planar")
    )
    assert_holds(Surface(rest.cage, positions=positions, layers=layers, reference=rest), 0.004, 97)


def test_the_tolerance_is_in_the_world():
    matrix = np.array([(1, 0.5, 1, 3), (-0.4, 2, 0, 0), (0.3, 0, 3, 1), (0, 0, 0, 1)])
    assert_holds(displaced(TWISTED, ROUGH), 0.03, 241, to_world=matrix)


def test_a_magnified_map_on_a_ball_has_no_error_between_its_texels():
    surface = displaced(shapes.sphere(8, 6), shapes.hills(32), phong=0.6)
    assert_holds(surface, 0.002, 47, 0.02)


def test_an_error_far_below_the_tolerance_is_reported_as_it_is():
    plan = assert_holds(displaced(SQUARE, ROUGH, interpolation="bicubic"), 5, 241)
    assert plan.triangles == 2


@pytest.mark.parametrize("tolerance", [0.1, 0.004])
def test_a_terrain_agrees_with_its_own_interpolation(tolerance):
    """The truth here owes nothing to the core."""
    mesh = tessellate(
        *SQUARE[:2],
        uvs=SQUARE[2],
        height=ROUGH,
        strength=1,
        midlevel=0,
        tolerance=tolerance,
        extension="extend",
    )
    check_mesh(mesh, closed=False)
    corners = mesh.vertices[mesh.faces].astype(float)
    weights = RANDOM.dirichlet((0.3, 0.3, 0.3), (len(corners), 400_000 // len(corners)))
    x, y, z = (weights @ corners).T
    error = np.abs(z - shapes.bilinear(ROUGH, x, y)).max()
    assert 0.95 * mesh.error < error <= 1.001 * mesh.error <= tolerance


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_one_texel_among_many_millions_is_found(dtype):
    image = np.zeros((512, 512), dtype)
    image[301, 77] = 255 if dtype is np.uint8 else 1
    mesh = tessellate(
        *SQUARE[:2],
        uvs=SQUARE[2],
        height=image,
        uv_scale=20,
        strength=0.1,
        midlevel=0,
        tolerance=0.02,
    )
    assert mesh.error <= 0.02
    peaks = mesh.vertices[mesh.vertices[:, 2] > 0.08, :2] * 20
    assert len(np.unique(peaks // 1, axis=0)) == 400 and len(mesh.faces) < 400 * 80
    assert np.abs(peaks % 1 * 512 - (77.5, 301.5)).max() < 0.2


def test_a_map_whose_relief_is_within_the_tolerance_costs_nothing_however_it_is_tiled():
    mesh = tessellate(*SQUARE[:2], uvs=SQUARE[2], height=ROUGH, uv_scale=1e5, tolerance=0.12)
    assert len(mesh.faces) == 2


def test_a_budget_gives_the_least_error_that_fits():
    given = {"uvs": SQUARE[2], "height": shapes.hills(256)}
    limited = tessellate(*SQUARE[:2], tolerance=1e-7, max_triangles=4000, **given)
    assert 3880 < len(limited.faces) <= 4000 and "budget" in limited.warnings[0]
    assert len(tessellate(*SQUARE[:2], tolerance=0.95 * limited.error, **given).faces) > 4000


def test_a_tolerance_that_floats_cannot_hold_is_reported():
    given = {"uvs": SQUARE[2], "height": shapes.hills(4), "strength": 1e-3}
    mesh = tessellate(VERTICES * 100, FACES, tolerance=1e-6, **given)
    assert mesh.error > 1e-6 and "beyond the tolerance" in mesh.warnings[0]


@pytest.mark.parametrize("projection", ["uv", "triplanar"])
def test_a_patch_that_is_refined_in_tiles_is_whole_and_has_the_same_bits_anywhere(
    projection, monkeypatch
):
    heights = np.float32(shapes.hills(200) + 0.02 * np.random.default_rng(1).random((200, 200)))
    given = {"uvs": SQUARE[2], "height": heights, "strength": 1, "midlevel": 0, "tolerance": 0.005}
    given |= {"extension": "extend", "projection": projection}
    one, many = (tessellate(*SQUARE[:2], threads=count, **given) for count in (1, 5))
    new_job = core.new_job
    monkeypatch.setattr(core, "new_job", lambda threads=None: new_job(threads, baseline=True))
    for other in (many, tessellate(*SQUARE[:2], **given)):
        assert other.error == one.error
        for name in ("vertices", "faces", "edges"):
            assert getattr(other, name).tobytes() == getattr(one, name).tobytes()
    check_mesh(one, closed=False)
    assert len(one.faces) > 40_000
    corners = one.vertices[one.faces].astype(float)
    x, y, z = (RANDOM.dirichlet((0.3, 0.3, 0.3), (len(corners), 8)) @ corners).T
    assert np.abs(z - shapes.bilinear(heights, x, y)).max() <= 1.001 * one.error <= 0.005


def knurl(size=32):
    u, v = shapes.texel_centres(size)
    return np.abs(np.abs(2 * u - 1) + np.abs(2 * v - 1) - 1)


@pytest.mark.parametrize("budget", [1000, 20_000_000])
@pytest.mark.parametrize("height", [knurl(), ROUGH])
def test_relief_that_no_budget_could_show_is_refused(height, budget):
    given = {"uvs": SQUARE[2], "height": height, "tolerance": 0.002, "max_triangles": budget}
    with pytest.raises(MicrotessError, match=r"too fine .* Enlarge the pattern"):
        tessellate(*SQUARE[:2], uv_scale=4000, strength=0.1, **given)


def test_relief_that_a_larger_budget_could_show_is_not():
    """100 x 100 pyramids need about half a million triangles."""
    given = {"uvs": SQUARE[2], "height": knurl(), "tolerance": 0.002, "max_triangles": 100}
    assert "budget" in tessellate(*SQUARE[:2], uv_scale=100, strength=0.1, **given).warnings[0]


def stud(size=64):
    u, v = shapes.texel_centres(size)
    return 1.0 * (np.hypot(u - 0.5, v - 0.5) < 0.1)


def bricks(size=64):
    u, v = shapes.texel_centres(size)
    return 1.0 * (((u + (v > 0.5) / 2) % 1 > 0.03) & (v % 0.5 > 0.03))


@pytest.mark.parametrize("height", [stud(), bricks(), knurl()])
def test_the_refusal_goes_by_the_triangles_that_a_few_tiles_really_take(height):
    """Most of the first two is flat. A small budget counts as twenty million."""
    given = {"uvs": SQUARE[2], "height": height, "strength": 0.1, "tolerance": 0.1 / 16}
    per_tile = len(tessellate(*SQUARE[:2], uv_scale=6, **given).faces) / 6**2
    fitting = (2e7 / per_tile) ** 0.5
    mesh = tessellate(*SQUARE[:2], uv_scale=0.95 * fitting, max_triangles=4, **given)
    assert "budget" in mesh.warnings[0]
    with pytest.raises(MicrotessError, match="too fine"):
        tessellate(*SQUARE[:2], uv_scale=1.5 * fitting, max_triangles=4, **given)


def test_straight_ridges_are_not_refused_however_many():
    """They need vertices only on the cage's edges."""
    given = {"uvs": SQUARE[2], "height": np.array([(0.0, 1.0)] * 2), "tolerance": 0.005}
    mesh = tessellate(*SQUARE[:2], uv_scale=(4096, 1), strength=0.1, **given)
    assert mesh.error <= 0.005 and 4 * 4096 <= len(mesh.faces) < 100_000


def of_program(value, shape=TWISTED, **more):
    layer = compile_layer(Displacement(value, **more), None, Settings(filter=0))
    return Surface(cage_of(*shape[:2])[0], layers=[layer])


def picture(interpolation, extension, s=X * 1.2 - 0.1, t=Y + X * 0.2):
    plane = extract_plane("Map", ROUGH[::4, ::4], "red", False)
    sampling = images.Sampling(
        Texture("Map", {0: (plane,)}), "red", (0, 1), interpolation, extension
    )
    return images.lookup(sampling, s, t)


def fractal(count, kind="FBM"):
    p = [X * 2, Y * 2, Z, X - Y][:count]
    return noise.noise_texture(p, noise.Fractal(kind, constant(3), HALF, constant(2)), HALF, 1)[0]


def cells(feature, count=3, metric="EUCLIDEAN", randomness=ONE):
    settings = voronoi.Cells(count, feature, metric, False, randomness, HALF, constant(3))
    p = [X * 2.5, Y * 2.5, Z + 0.3, X][:count]
    return voronoi.voronoi_texture(p, settings, ZERO, HALF, constant(2), False)


SMOOTH = {
    **{f"noise {count}": lambda count=count: fractal(count) for count in range(1, 5)},
    "ridges": lambda: fractal(3, "RIDGED_MULTIFRACTAL"),
    "gabor": lambda: noise.gabor_texture([X, Y], ONE, HALF, HALF)[0],
    "nearest": lambda: cells("F1").distance,
    "second": lambda: cells("F2", 2, "MANHATTAN").distance,
    "powers": lambda: cells("F1", 2, "MINKOWSKI", Y).distance,
    "squares": lambda: cells("F1", 4, "CHEBYCHEV").distance,
    "smooth": lambda: cells("SMOOTH_F1", 2).distance,
    "smooth colour": lambda: cells("SMOOTH_F1", 2).colour.x,
    "borders": lambda: cells("DISTANCE_TO_EDGE").distance,
    "ramp": lambda: functions.look_up(shapes.hills(64)[0], X * Y),
    "spline": lambda: picture("cubic", "repeat"),
    "clipped spline": lambda: picture("cubic", "clip"),
    "clipped": lambda: picture("linear", "clip"),
    "distorted": lambda: picture("linear", "mirror", X + fractal(2) * 0.3),
    "normal": lambda: NORMAL.x * NORMAL.y * 20,
}
STEPPED = {
    "checker": lambda: patterns.checker(POSITION * 3),
    "closest": lambda: picture("closest", "extend", X * 0.5, Y * 0.5),
    "colours": lambda: cells("F1").colour.y,
    "radii": lambda: cells("N_SPHERE_RADIUS", 2).distance,
    "islands": lambda: functions.less(fractal(2), 0.5),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_program_is_followed(name):
    assert_holds(of_program(SMOOTH[name]() * 0.1), 0.002, 201, 1e-3)


@pytest.mark.parametrize("name", STEPPED)
def test_a_step_gets_a_wall(name):
    plan = planned(of_program(STEPPED[name]() * 0.1), 0.004)
    assert errors.true_error(plan, 201, 0.004, most_on_walls=0.04) <= 0.004
    assert plan.error <= 0.004 and plan.triangles < 12_000


def test_every_function_is_followed():
    for name, function in MATH.items():
        value = functions.clamp(function(X * 3 - 1.03, Y * 2 + 0.89, HALF), -2, 2) * 0.05
        plan = planned(of_program(value + ZERO, SQUARE), 0.004)
        assert errors.true_error(plan, 97, 0.004, most_on_walls=0.05) <= 0.004, name
        assert plan.error <= 0.004, name


def test_so_is_a_program_s_vector():
    assert_holds(of_program(fractal(2) * 0.1, BALL, x=fractal(3) * 0.1), 0.006, 47)


def test_a_small_feature_that_stands_alone_is_found():
    away = functions.root((X - 0.6137) * (X - 0.6137) + (Y - 0.2791) * (Y - 0.2791))
    plan = planned(of_program(functions.maximum(0.002 - away, 0) * 5, SQUARE), 0.0005)
    assert errors.distances_to(plan, [(0.6137, 0.2791, 0.01)]) <= 0.0005
    assert plan.triangles < 400
