"""Filling the vertices in the background, and the faces by themselves."""

import numpy as np
import pytest

from microtess import MicrotessError, Settings
from microtess.cage import Cage
from microtess.plan import Attribute, Planning
from microtess.surface import Surface
from microtess.tessellation import height_layers
from support import shapes

FACES = ["edge_vertices", "face_offsets", "corner_vertices", "corner_edges"]
UVS = np.float32(shapes.SQUARE_UVS).reshape(-1, 2)


def square(**settings):
    vertices, faces = shapes.SQUARE
    layers = height_layers(shapes.hills(32), shapes.SQUARE_UVS, Settings(strength=0.2))
    surface = Surface(Cage(vertices, [0, 4], faces[0]), layers=layers)
    return Planning(surface, Settings(**settings)).result()


def filled(plan, in_two):
    vertices, faces = plan.allocate(["positions", "normals"]), plan.allocate(FACES)
    uvs = np.empty((plan.sizes["corner"], 2), np.float32)
    carried = [(Attribute("corner", UVS, "blend_floats"), uvs)]
    if in_two:
        with plan.filling(vertices):
            plan.fill(faces, carried)
    else:
        plan.fill(vertices | faces, carried)
    return vertices | faces | {"uvs": uvs}


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "fixed", "factor": 300},
        {"mode": "fixed", "factor": 7, "quads": True},
        {"edge_length": 0.004},
        {"mode": "error", "tolerance": 0.001},
    ],
)
def test_two_fills_give_what_one_does(settings):
    plan = square(**settings)
    two, one = filled(plan, in_two=True), filled(plan, in_two=False)
    assert all(np.array_equal(two[name], one[name]) for name in one)
    assert two["uvs"] == pytest.approx(two["positions"][two["corner_vertices"][:, 0], :2], abs=1e-6)


def test_what_lies_on_vertices_needs_their_positions():
    plan = square(mode="fixed", factor=2)
    with pytest.raises(MicrotessError, match="do not go together"):
        plan.fill(plan.allocate(["vertex_patches"]))
    target = np.empty((plan.sizes["point"], 2), np.float32)
    carried = [(Attribute("point", UVS, "blend_floats"), target)]
    with pytest.raises(MicrotessError, match="do not go together"), plan.filling({}, carried):
        pass


def test_after_an_error_in_the_block_nothing_writes_to_the_arrays():
    plan = square(mode="fixed", factor=1500)
    arrays = plan.allocate(["positions"])
    with pytest.raises(KeyError), plan.filling(arrays):
        raise KeyError
    arrays["positions"][:] = 7
    plan.fill(plan.allocate(["positions"]))
    assert (arrays["positions"] == 7).all()
