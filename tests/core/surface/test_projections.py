"""Planar, cylindrical and spherical projection, sizes in the world, and an image's aspect."""

import numpy as np
import pytest

from microtess import tessellate
from support import shapes, solids

EVEN = {"midlevel": 0, "filter": 0, "strength": 0.01}
U, V = shapes.texel_centres(256, 128)
WAVES = np.sin(2 * np.pi * U) + np.sin(2 * np.pi * V + 1)


def heights(vertices, faces, **settings):
    """The points of an even mesh, and the map's value at each."""
    given = EVEN | {"factor": 12} | settings
    flat, raised = (
        tessellate(vertices, faces, **given | {"height": x}) for x in (U * 0, U * 0 + 1)
    )
    ups = raised.vertices - flat.vertices
    offsets = tessellate(vertices, faces, **given).vertices - flat.vertices
    return flat.vertices.astype(float), (offsets * ups).sum(axis=1) / (ups * ups).sum(axis=1).clip(
        1e-30
    )


def waves_at(s, t):
    return np.sin(2 * np.pi * s) + np.sin(2 * np.pi * t + 1)


@pytest.mark.parametrize(("axis", "across", "up"), [("x", 1, 2), ("y", 0, 2), ("z", 0, 1)])
def test_a_planar_image_has_its_tile_s_size_in_the_world(axis, across, up):
    scale = np.array([2, 3, 0.5])
    given = {"projection": "planar", "axis": axis, "matrix": np.diag([*scale, 1])}
    points, values = heights(
        shapes.CUBE[0] + 4, shapes.CUBE[1], height=WAVES, tile_size=0.7, **given
    )
    tiles = (points - 4) * scale / 0.7
    assert values == pytest.approx(
        waves_at(0.5 + tiles[:, across], 0.5 + 2 * tiles[:, up]), abs=2e-3
    )


@pytest.mark.parametrize("axis", ["x", "y", "z"])
@pytest.mark.parametrize(("tile_size", "repeats"), [(0, 1), (1.3, 5), (100, 1)])
@pytest.mark.parametrize("projection", ["cylinder", "sphere"])
def test_a_round_image_goes_around_a_whole_number_of_times(projection, tile_size, repeats, axis):
    given = {"projection": projection, "axis": axis, "tile_size": tile_size}
    points, values = heights(*shapes.sphere(8, 4)[:2], height=WAVES, **given)
    x, y, z = np.roll(points, 2 - "xyz".index(axis), axis=1).T
    up = z if projection == "cylinder" else np.arctan2(z, np.hypot(x, y))
    # On a unit ball an angle is a length, so each repeat is half as high as it is wide.
    s, t = (each * repeats / (2 * np.pi) for each in (np.arctan2(x, -y), 2 * up))
    clear = np.hypot(x, y) > 1e-3
    assert values[clear] == pytest.approx(waves_at(0.5 + s, 0.5 + t)[clear], abs=0.03)


@pytest.mark.parametrize("extension", ["auto", "mirror"])
def test_a_turned_image_has_no_seam_either(extension):
    given = {"projection": "cylinder", "tile_size": 0.9, "uv_rotation": 0.5, "extension": extension}
    back = [(-1e-5, 1, -1), (1e-5, 1, -1), (1e-5, 1, 1), (-1e-5, 1, 1)]
    vertices = np.vstack([back, shapes.CUBE[0]])
    points, values = heights(vertices, [[3, 2, 1, 0]], height=WAVES, **given)
    on_back = np.abs(points[:, 0]) < 1e-4
    rows = [values[on_back & np.isclose(points[:, 2], z, atol=1e-3)] for z in (-1, -0.5, 0.5, 1)]
    assert max(map(np.ptp, rows)) < 2e-3 and np.ptp(np.concatenate(rows)) > 0.2


def test_ribs_are_even_all_round_a_knob():
    rib = np.tile(np.sin(np.pi * shapes.ramp(16)[0]) ** 2, (16, 1))
    given = {"projection": "cylinder", "tile_size": 3, "skip_top": 5, "skip_bottom": 5}
    vertices, faces = solids.prism(solids.circle(15, 180), 12)
    mesh = tessellate(
        vertices, faces, flat=True, height=rib, strength=0.5, midlevel=0, tolerance=0.02, **given
    )
    x, y, _ = mesh.vertices.T
    ribs = np.floor(np.arctan2(x, -y) / (2 * np.pi) * 31 + 0.5).astype(int) % 31
    crests = np.zeros(31)
    np.maximum.at(crests, ribs, np.hypot(x, y) - 15)
    assert crests == pytest.approx(0.5, abs=0.03) and mesh.error <= 0.02


@pytest.mark.parametrize("projection", ["triplanar", "planar"])
def test_a_dot_stays_round_and_has_one_size_on_any_plate(projection):
    dot = np.hypot((U - 0.5) * 2, V - 0.5) < 0.25

    def size(width, **settings):
        given = {"height": dot * 1.0, "factor": 200, "projection": projection} | settings
        x, y, z = tessellate(shapes.SQUARE[0] * width, shapes.SQUARE[1], **EVEN | given).vertices.T
        reach = (settings.get("tile_size") or width) * 0.28
        inside = (z > 0.005) & (np.abs(x - width / 2) < reach) & (np.abs(y - width / 2) < reach)
        return np.ptp(x[inside]), np.ptp(y[inside])

    assert size(20, tile_size=20) == pytest.approx((5, 5), abs=0.3)
    assert size(40, tile_size=20) == pytest.approx((5, 5), abs=0.5)
    assert np.divide(*size(20)) == pytest.approx(1, abs=0.05)
    assert size(20, keep_aspect=False) == pytest.approx((5, 10), abs=0.3)
