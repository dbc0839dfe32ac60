"""A tile of surveyed land keeps its detail and its place."""

import numpy as np
import pytest

import microtess
from support import shapes

TILE = np.array([(0, 0, 0), (100, 0, 0), (100, 100, 0), (0, 100, 0.0)])
PLACE = np.array([500_000.13, 5_000_000.21, 312.5])


@pytest.mark.parametrize("density", ["tolerance", "pixels"])
def test_it_is_the_same_as_at_the_origin(density):
    def made(place):
        view = microtess.View.look_at(place + np.array([50, -40, 30]), place + 50 * TILE[2] / 100)
        return microtess.tessellate(
            TILE + place,
            [(0, 1, 2, 3)],
            uvs=TILE[:, :2] / 100,
            height=shapes.hills(256),
            strength=20,
            view=view,
            **{density: {"tolerance": 0.02, "pixels": 30}[density]},
        )

    near, far = made(np.zeros(3)), made(PLACE)
    assert (near.vertices.dtype, far.vertices.dtype) == (np.float32, np.float64)
    assert len(far.faces) == pytest.approx(len(near.faces), rel=0.02)
    corners = far.vertices[far.faces] - PLACE
    assert corners[..., :2] == pytest.approx(100 * far.uvs, abs=1e-4)
    assert np.ptp(corners[..., 2]) == pytest.approx(np.ptp(near.vertices[:, 2]), abs=0.02)
    a, b, c = corners.transpose(1, 0, 2)
    assert np.cross(b - a, c - a)[:, 2].min() > 0
