"""Expressions, and the core's programs that they become."""

import numpy as np
import pytest

from microtess import MicrotessError, Settings, core
from microtess.layers import Layer, ProgramLayer
from microtess.program import functions, images, noise, voronoi
from microtess.program.affine import Scaled, peeled
from microtess.program.assembly import ARGUMENTS, OPTIONS, TARGETS, assemble, evaluate
from microtess.program.compiler import compile_layer
from microtess.program.displacement import Displacement, by_height, split
from microtess.program.expressions import ONE, ZERO, constant, make, ordered, part, rewritten
from microtess.program.functions import MATH
from microtess.program.leaves import POSITION, Attribute, column_of
from microtess.textures import Texture, extract_plane

X, Y, Z = POSITION
POINTS = np.random.default_rng(0).uniform(-20, 20, (4001, 3)).astype(np.float32)


def unfiltered(value):
    def replace(old, arguments):
        return {"footprint": ZERO, "within": arguments and arguments[0]}.get(old.operation)

    return rewritten([value], replace)[0]


@pytest.mark.parametrize(
    ("value", "truth"),
    [
        (functions.sine(X * 64), lambda x, y: np.sin(x * 64)),
        (functions.cosine(X), lambda x, y: np.cos(x)),
        (make("exp2", X), lambda x, y: 2**x),
        (make("log2", abs(X)), lambda x, y: np.log2(np.abs(x))),
        (functions.arctangent(X, Y), np.arctan2),
        (functions.modulo(X * 4096, Y), lambda x, y: np.fmod(x * 4096, y)),
        (functions.floor(X * 2**30), lambda x, y: np.floor(x * 2**30)),
    ],
)
def test_functions_agree_with_double_precision(value, truth):
    expected = truth(*POINTS.astype(float).T[:2])
    assert evaluate(value, POINTS) == pytest.approx(expected, rel=4e-7, abs=4e-7)


def every_kind_of_value():
    half = constant(0.5)
    yield from (function(X * 0.1, Y * 0.1, half) for function in MATH.values())
    for count in range(1, 5):
        p = [X, Y, Z, X + Y][:count]
        yield noise.white_noise(p).z
        yield noise.noise_texture(p, noise.Fractal("FBM", constant(2), half, constant(2)), half)[1]
        for feature in voronoi.FEATURES:
            cells = voronoi.Cells(count, feature, "MINKOWSKI", count % 2, ONE, half, constant(3))
            yield part(cells.search([x * 0.2 for x in p], 1), 0, cells.distance_span())
    yield noise.gabor_texture([X, Y, Z], ONE, half, POSITION)[1]


def test_each_point_has_the_same_bits_in_any_batch_and_instruction_set():
    points = POINTS[:300]
    for value in map(unfiltered, every_kind_of_value()):
        wide = evaluate(value, points)
        narrow = evaluate(value, points[::-1], core.new_job(baseline=True))[::-1]
        assert np.ptp(wide) > 0 and wide.tobytes() == narrow.tobytes()


def test_bounds_hold_and_constants_fold_as_the_core_computes():
    """The core clamps to the bounds, so it is asked with wide ones."""
    random = np.random.default_rng(1)
    bounded = [functions.clamp(each * 0.1, -1.5, 2) for each in POSITION]
    for name, function in MATH.items():
        value = function(*bounded)
        opened = unfiltered(value) + make("multiply", X - X * 1.0000001, 1e-30)
        values = evaluate(opened, POINTS)
        assert value.low - 1e-5 <= values.min() and values.max() <= value.high + 1e-5, name
        for index in random.integers(len(POINTS), size=5):
            folded = function(
                *map(constant, (POINTS[index] * np.float32(0.1)).clip(-1.5, 2).tolist())
            )
            assert folded.is_constant
            assert folded.low == pytest.approx(values[index], rel=1e-4, abs=1e-5), name


def test_shared_and_dead_work_is_left_out():
    wave = functions.sine(X * 2)
    dead = noise.white_noise([Y]).x
    value = functions.mix(wave + functions.sine(X * (1 + ONE)), dead, ZERO) * 1 + dead * 0
    assert [each.operation for each in ordered([value]) if not each.is_constant] == [
        *("point", "multiply", "sine", "add")
    ]


def test_a_long_chain_needs_few_registers_and_no_recursion():
    value = X
    for _ in range(3000):
        value = functions.sine(value)
    assert assemble([value, ZERO, ZERO, ZERO]).register_count == 2
    assert evaluate(value, [(1, 0, 0)]) == pytest.approx((3 / 3000) ** 0.5, rel=0.01)


def test_what_is_not_finite_counts_as_zero():
    assert evaluate(X * 1e30 * 1e30 - Y * 1e30 * 1e30, [(1, 1, 0), (1, 0, 0)]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("row", "column", "value"),
    [
        (0, 0, 99),
        (0, OPTIONS, 7),
        (1, ARGUMENTS, 1),
        (1, ARGUMENTS, -9),
        (1, TARGETS, 0),
        (0, TARGETS, 2),
    ],
)
def test_the_core_refuses_a_broken_instruction(row, column, value):
    program = assemble([functions.sine(X), ZERO, ZERO, ZERO])
    program.create({})
    program.instructions[row, column] = value
    with pytest.raises(MicrotessError, match="program"):
        program.create({})


def test_sums_of_heights_stay_a_height():
    offset = split(by_height(X, False, None) * Z + by_height(Y, False, None))
    assert offset == Displacement(height=X * Z + Y)


def test_a_height_that_is_affine_in_one_lookup_needs_no_program():
    plane = extract_plane("Map", np.eye(4), "red", False)
    sampling = images.Sampling(Texture("Map", {0: (plane,)}), "red", (0, 1), "linear", "repeat")
    uvs = Attribute("corner", np.float32([(0, 0), (1, 0), (0, 1)]))
    u, v = column_of(uvs, 0), column_of(uvs, 1)
    value = images.lookup(sampling, v * 3 + 1, u - v)
    height = (functions.look_up(np.linspace(1, 3, 257), value) - 2) * 0.25
    assert peeled(height) == Scaled(value, strength=0.5, midlevel=0.5)
    layer = compile_layer(Displacement(height), None, Settings())
    assert isinstance(layer, Layer) and layer.matrix().tolist() == [[0, 3, 1], [1, -1, 0]]
    curved = compile_layer(Displacement(value * value * 2), None, Settings())
    assert isinstance(curved, ProgramLayer) and curved.largest_displacement() == pytest.approx(
        2, 1e-4
    )
