import hashlib
import json
import lzma

import numpy as np
import pytest

import microtess
from support.data import shared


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
    names = {"min": "minimum", "max": "maximum", "avg": "average"}
    for case in golden("factors"):
        rounded, unrounded = microtess.process_factors(
            floats(case["edge_bits"]),
            case["partitioning"],
            names[case["reduction"]],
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
