"""The bare tessellator, against Direct3D's golden data and against a second implementation."""

import hashlib
import json
import lzma

import numpy as np
import pytest

import microtess
from support import direct3d
from support.data import shared

PARTITIONS = ["integer", "pow2", "fractional_odd", "fractional_even"]
REDUCTIONS = {"min": "minimum", "max": "maximum", "avg": "average"}


def golden(name):
    with lzma.open(shared(f"d3d11/{name}.jsonl.xz"), "rt") as lines:
        return [json.loads(line) for line in lines]


def floats(bits):
    return np.array([int(word, 16) for word in bits], np.uint32).view(np.float32)


def sha256(records):
    return hashlib.sha256(records[np.lexsort(records.T[::-1])].astype("<u4").tobytes()).hexdigest()


def least_rotations(triangles):
    keys = triangles[..., 0] << 17 | triangles[..., 1]
    rotations = (np.arange(3)[:, None] + np.arange(3)) % 3
    first = np.lexsort(keys[:, rotations].transpose(2, 0, 1)[::-1])[:, 0]
    return np.take_along_axis(triangles, rotations[first][..., None], axis=1)


def test_every_golden_pattern_matches_bit_for_bit():
    cases = golden("patterns")
    assert len(cases) == 1700
    for case in cases:
        made = microtess.pattern(
            case["domain"], floats(case["bits"]), case["partitioning"], case["output"]
        )
        points = (made.points * 65536).astype(np.int64)
        assert np.array_equal(points, made.points * 65536)
        primitives = points[made.primitives]
        if made.primitives.shape[1] == 3:
            primitives = least_rotations(primitives)
        records = primitives.reshape(len(primitives), 2 * made.primitives.shape[1])
        assert sha256(points) == case["points_sha256"], case["id"]
        assert sha256(records) == case["prims_sha256"], case["id"]


def test_every_golden_inside_factor_matches_bit_for_bit():
    for case in golden("factors"):
        rounded, unrounded = microtess.process_factors(
            floats(case["edge_bits"]),
            case["partitioning"],
            REDUCTIONS[case["reduction"]],
            floats(case["scale_bits"]),
        )
        assert rounded.tobytes() == floats(case["rounded_bits"]).tobytes(), case["id"]
        assert unrounded.tobytes() == floats(case["unrounded_inside_bits"]).tobytes(), case["id"]


def random_factors(random, count):
    """Mostly ordinary ones. Some lie at or just beside whole numbers, and a few are absurd."""
    ordinary = 2 ** random.uniform(-0.5, random.choice([2, 4, 6.2]), count)
    borderline = np.ceil(ordinary) + random.choice([0, 0, -1e-5, 1e-5, 3e-5], count)
    absurd = random.choice([np.nan, np.inf, -1, 0, 1e-40, 1e30, 63, 64], count)
    kinds = random.choice(3, count, p=(0.55, 0.39, 0.06))
    return np.choose(kinds, [ordinary, borderline, absurd]).astype(np.float32)


def digest_of(primitives, size):
    """The same for any order of the primitives, and any first corner of a triangle."""
    primitives = np.array(primitives, np.int64).reshape(-1, size, 2)
    return sha256((least_rotations(primitives) if size == 3 else primitives).reshape(-1, 2 * size))


def expected_digest(domain, factors, partition, output):
    expected = direct3d.primitives(domain, factors, partition)
    if output == "ccw":
        expected = [triangle[::-1] for triangle in expected]
    return digest_of(expected, 2 if output == "line" else 3)


@pytest.mark.parametrize("partition", PARTITIONS)
@pytest.mark.parametrize(("domain", "count"), [("tri", 4), ("quad", 6), ("isoline", 2)])
def test_generated_patterns_match_a_second_implementation_bit_for_bit(domain, count, partition):
    random = np.random.default_rng([count, PARTITIONS.index(partition)])
    cases = [np.full(count, each, np.float32) for each in (0, 1, 2, 3, 63, 64)]
    for factors in cases + [random_factors(random, count) for _ in range(60)]:
        output = "line" if domain == "isoline" else str(random.choice(["cw", "ccw"]))
        made = microtess.pattern(domain, factors, partition, output)
        points = made.points * direct3d.ONE
        assert np.array_equal(points, points.round()), factors
        digest = digest_of(points[made.primitives], made.primitives.shape[1])
        assert digest == expected_digest(domain, factors, partition, output), factors
        assert np.array_equal(np.unique(made.primitives), np.arange(len(points))), factors
        bare = microtess.pattern(domain, factors, partition, "point")
        assert np.array_equal(bare.points[bare.primitives[:, 0]], made.points), factors


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("partition", PARTITIONS)
@pytest.mark.parametrize("reduction", REDUCTIONS.values())
def test_generated_inside_factors_match_a_second_implementation_bit_for_bit(partition, reduction):
    random = np.random.default_rng(PARTITIONS.index(partition))
    for sides, axes in [(3, 1), (4, 1), (4, 2)] * 40:
        edges = random_factors(random, sides)
        scales = random.choice([1, 1, random.random(), random.random(), 0, -1, 2, np.nan], axes)
        made = microtess.process_factors(edges, partition, reduction, scales)
        expected = direct3d.process_factors(edges, partition, reduction, scales)
        assert [each.tolist() for each in made] == [each.tolist() for each in expected], edges


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_second_implementation_matches_the_golden_data():
    for case in golden("patterns")[::7]:
        if case["output"] != "point":
            given = case["domain"], floats(case["bits"]), case["partitioning"], case["output"]
            assert expected_digest(*given) == case["prims_sha256"], case["id"]
    for case in golden("factors"):
        rounded, unrounded = direct3d.process_factors(
            floats(case["edge_bits"]),
            case["partitioning"],
            REDUCTIONS[case["reduction"]],
            floats(case["scale_bits"]),
        )
        assert rounded.tobytes() == floats(case["rounded_bits"]).tobytes(), case["id"]
        assert unrounded.tobytes() == floats(case["unrounded_inside_bits"]).tobytes(), case["id"]


def test_the_worked_row_of_the_specification():
    points = microtess.pattern("isoline", [1, 4.1], "fractional_even").points
    assert (points[:, 0] * 65536).tolist() == [0, 16111, 16657, 32768, 48879, 49425, 65536]


@pytest.mark.parametrize("partition", ["integer", "fractional_odd", "fractional_even"])
@pytest.mark.parametrize(("domain", "count", "area"), [("tri", 4, 0.5), ("quad", 6, 1)])
def test_random_factors_cover_the_domain_exactly(partition, domain, count, area):
    for factors in 2 ** np.random.default_rng(1).uniform(-1, 6.2, (100, count)):
        made = microtess.pattern(domain, factors, partition)
        a, b, c = made.points.astype(float)[made.primitives.T]
        assert ((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]).sum() == 2 * area


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("hexagon", [1]), "tri, quad or isoline"),
        (("tri", [1, 2]), "must be 4"),
        (("tri", [1] * 4, "even"), "fractional_even"),
        (("quad", [1] * 6, "integer", "line"), "cw or ccw or point"),
    ],
)
def test_wrong_arguments_are_named(arguments, cause):
    with pytest.raises(microtess.MicrotessError, match=cause):
        microtess.pattern(*arguments)
