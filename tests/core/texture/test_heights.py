import numpy as np
import pytest

from microtess import MicrotessError, tessellate
from microtess.cage import Cage
from microtess.preview.tables import maps_digest
from microtess.settings import Settings
from microtess.surface import Surface
from microtess.tessellation import height_layers
from microtess.textures import Cache
from support import shapes


def heights(image, factor=16, uvs=shapes.SQUARE_UVS, **settings):
    """x, y and the sampled value at each vertex of the unit square."""
    mesh = tessellate(
        *shapes.SQUARE, uvs=uvs, height=image, factor=factor, strength=1, midlevel=0, **settings
    )
    return mesh.vertices.astype(float).T


@pytest.mark.parametrize("size", [(256, 256), (317, 460), (1000, 3)])
@pytest.mark.parametrize("factor", [1, 3, 16, 150])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_ramp_stays_a_ramp_up_to_its_borders(size, factor, interpolation):
    x, _, z = heights(shapes.ramp(*size), factor, interpolation=interpolation)
    assert np.abs(z - np.clip(x, 0.5 / size[0], 1 - 0.5 / size[0])).max() < 1e-5


def test_values_are_not_clamped():
    x, _, z = heights(shapes.ramp() * 3000 - 500)
    assert np.abs(z - (x * 3000 - 500)).max() < 6


def test_unfiltered_samples_are_bilinear():
    image = np.random.default_rng(0).uniform(size=(9, 13))
    x, y, z = heights(image, 50, filter=0)
    assert np.abs(z - shapes.bilinear(image, x, y)).max() < 1e-5


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"uv_scale": (0.5, 1), "uv_offset": (0.25, 0)}, lambda x, y: x / 2 + 0.25),
        ({"uv_scale": (-1, 1)}, lambda x, y: 1 - x),
        ({"uv_rotation": np.pi / 2}, lambda x, y: 1 - y),
        ({"uv_scale": 2.2}, lambda x, y: 2.2 * x % 1),
        ({"uv_scale": 2.2, "extension": "extend"}, lambda x, y: np.minimum(2.2 * x, 1)),
        ({"uv_scale": 2, "extension": "mirror"}, lambda x, y: 1 - np.abs(2 * x - 1)),
        ({"uv_scale": (2.2, 1), "extension": "clip"}, lambda x, y: 2.2 * x * (2.2 * x < 1)),
    ],
)
def test_mapping(settings, expected):
    x, y, z = heights(shapes.ramp(1024), filter=0, **settings)
    assert np.abs(z - expected(x, y))[x > 0].max() < 1e-3


def test_a_tiled_map_has_no_groove():
    wave = np.sin(2 * np.pi * shapes.ramp(16))
    x, _, z = heights(wave, 192, uv_scale=3, interpolation="bicubic")
    assert np.abs(z - np.sin(6 * np.pi * x))[np.abs(z) < 0.9].max() < 3e-3


@pytest.mark.parametrize("settings", [{}, {"uv_scale": 7.3}, {"projection": "triplanar"}])
def test_detail_finer_than_the_mesh_averages_out(settings):
    noise = np.random.default_rng(0).uniform(size=(512, 512))
    x, y, z = heights(noise, 19, **settings)
    # Where a map ends, its border is averaged only along itself, and its corners not at all.
    borders = (np.abs(np.array([x, y]) - 0.5) > 0.499).sum(axis=0) * ("uv_scale" not in settings)
    assert z[borders == 0].std() < 0.02 and np.sqrt(np.mean((z[borders < 2] - 0.5) ** 2)) < 0.03
    assert heights(noise, 19, filter=0, **settings)[2].std() > 0.1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 0.3),
        ({"channel": "red"}, 0.1),
        ({"channel": "green"}, 0.3),
        ({"channel": "blue"}, 0.5),
        ({"channel": "alpha", "srgb": True}, 0.9),
        ({"channel": "luminance"}, 0.2126 * 0.1 + 0.7152 * 0.3 + 0.0722 * 0.5),
        ({"channel": "blue", "srgb": True}, 0.214041),
    ],
)
def test_channels(settings, expected):
    assert heights(np.broadcast_to((0.1, 0.3, 0.5, 0.9), (2, 2, 4)), **settings)[
        2
    ] == pytest.approx(expected, abs=1e-6)


def test_terraces_are_smoothed_within_half_a_step():
    true = 0.4 + 0.03 * shapes.ramp(256)
    stored = np.round(true * 255).astype(np.uint8)
    x, _, stepped = heights(stored, 256, filter=0)
    smooth = heights(stored, 256, filter=0, smooth_terraces=True)[2]
    inner = np.abs(x - 0.5) < 0.35
    assert np.abs(smooth - stepped).max() <= 0.501 / 255
    assert (smooth - 0.03 * x)[inner].std() < 0.1 * (stepped - 0.03 * x)[inner].std()


@pytest.mark.parametrize("factor", [2, 9, 200])
def test_the_background_of_a_baked_map_digs_no_trench(factor):
    u, v = shapes.texel_centres(256)
    island = (np.abs(u - 0.5) < 0.25) & (np.abs(v - 0.375) < 0.125)
    uvs = shapes.SQUARE_UVS * (0.5, 0.25) + 0.25
    assert heights(0.8 * island, factor, uvs)[2] == pytest.approx(0.8, abs=1e-5)


def test_a_seam_takes_the_mean_of_its_sides():
    vertices = np.array([[x, y, 0] for y in (0, 1) for x in (0, 1, 2)], float)
    uvs = [shapes.SQUARE_UVS * 0.2 + 0.1, shapes.SQUARE_UVS * 0.2 + 0.7]
    image = np.where(shapes.ramp(16) < 0.5, 0.2, 0.6)
    mesh = tessellate(
        vertices,
        [[0, 1, 4, 3], [1, 2, 5, 4]],
        uvs=uvs,
        height=image,
        strength=1,
        midlevel=0,
        factor=8,
    )
    x, _, z = mesh.vertices.T
    assert z == pytest.approx(0.4 + 0.2 * np.sign(x - 1), abs=1e-6)


def test_udim_tiles():
    tiles = {1001: shapes.ramp(64), 1002: 1 + shapes.ramp(128), 1011: np.zeros((4, 4))}
    x, _, z = heights(tiles, 20, shapes.SQUARE_UVS * (2, 1))
    assert np.abs(z - 2 * x).max() < 0.008
    with pytest.raises(MicrotessError, match="tile 1003"):
        heights(tiles, uv_offset=(2, 0))


def test_without_uvs_each_side_of_a_cube_shows_the_image_upright():
    common = {"flat": True, "factor": 8}
    plain = tessellate(*shapes.CUBE, **common).vertices
    moved = tessellate(
        *shapes.CUBE, height=shapes.ramp().T, strength=0.1, midlevel=0, **common
    ).vertices
    walls = (np.abs(plain[:, 2]) < 1) & (np.abs(plain[:, :2]).min(axis=1) < 1)
    lift = np.abs(moved[walls, :2]).max(axis=1) - 1
    assert lift == pytest.approx(0.1 * (plain[walls, 2] + 1) / 2, abs=1e-5)


@pytest.mark.parametrize("stray", [0, 777, 2999])
def test_one_face_among_many_that_leaves_the_square_makes_the_image_repeat(stray):
    triangle = np.array([(0.1, 0.1), (0.2, 0.1), (0.1, 0.2)])
    count = 3000
    uvs = np.tile(triangle, (count, 1, 1))
    uvs[stray, :, 0] += 1
    vertices = np.column_stack([np.tile(triangle, (count, 1)), np.arange(count).repeat(3)])
    faces = np.arange(3 * count).reshape(-1, 3)
    mesh = tessellate(
        vertices, faces, uvs=uvs, height=shapes.ramp(), strength=1, midlevel=0, factor=1, filter=0
    )
    assert mesh.vertices[:, 2] - vertices[:, 2] == pytest.approx(vertices[:, 0], abs=0.002)


@pytest.mark.parametrize("has_background", [False, True])
def test_meshes_with_other_uvs_share_a_map_unless_it_has_a_background(has_background):
    image = shapes.hills(256)
    if has_background:
        image[:, 128:] = 0
    cage, maps = Cage(shapes.SQUARE[0], [0, 4], range(4)), Cache(1 << 20)
    surfaces = [
        Surface(cage, layers=height_layers(image, shapes.SQUARE_UVS * size, Settings()), maps=maps)
        for size in (0.5, 0.4)
    ]
    assert (maps_digest(surfaces[0]) == maps_digest(surfaces[1])) != has_background
