"""Error mode refuses at once what it could not measure in minutes."""

import time

import numpy as np
import pytest

import microtess
from support.micro import ball

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SQUARE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)], float), np.array([(0, 1, 2, 3)])


def tessellated(vertices, faces, uvs, height):
    return microtess.tessellate(
        vertices, faces, uvs=uvs, height=height, mode="error", tolerance=0.01, max_triangles=3000
    )


@pytest.mark.parametrize("value", [3e38, -3e38, 1e20])
@pytest.mark.parametrize("is_round", [False, True])
def test_a_huge_height_is_refused_quickly(value, is_round):
    height = np.zeros((16, 16), np.float32)
    height[7, 7] = value
    started = time.process_time()
    with pytest.raises(microtess.MicrotessError, match="too far for Error mode"):
        tessellated(*(ball(4, 3) if is_round else (*SQUARE, SQUARE[0][:, :2])), height)
    assert time.process_time() - started < 5


def test_one_that_a_flat_mesh_does_not_use_is_no_reason_to_refuse():
    height = np.random.default_rng(0).random((32, 32), np.float32)
    uvs = SQUARE[0][:, :2] / 4 + 0.25
    height[28, 28] = 3e38
    mesh = tessellated(*SQUARE, uvs, height)
    assert mesh.error <= 0.01
    assert np.abs(mesh.vertices).max() <= 1
