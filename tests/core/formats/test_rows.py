"""Numbers as text, and corners as vertices."""

import numpy as np
import pytest

from microtess.formats import corners
from microtess.formats.text import Block, formatted


def text_of(*given):
    return b"".join(map(bytes, formatted(*given)))


def test_numbers_are_as_short_as_their_decimals_allow():
    values = np.array([(0, -0.00004), (12, 0.05), (-7.5, 99.99996), (np.nan, -100.25)])
    text = text_of("<% %>", values, [0, 4])
    assert text == b"<0 0><12 0.05><-8 100><nan -100.25>"


@pytest.mark.parametrize("decimals", [0, 7, 18])
def test_numbers_of_any_size_read_back(decimals):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200_000, 2)) * 10.0 ** rng.integers(-20, 40, (200_000, 2))
    read = np.array(text_of("% %\n", values, decimals).split(), float).reshape(-1, 2)
    assert (np.abs(read - values) <= 0.5 * 10.0**-decimals + 1e-14 * np.abs(values)).all()


def test_whole_numbers_have_python_s_digits():
    numbers = [10**power + step for power in range(16) for step in (-1, 0, 1)]
    numbers += range(0, 200_000_000, 9973)
    assert text_of("% ", np.c_[numbers]).decode().split() == list(map(str, numbers))


def test_numbers_are_read_as_python_reads_them():
    rng = np.random.default_rng(0)
    sizes = rng.normal(size=3000) * 10.0 ** rng.integers(-300, 300, 3000)
    words = [form % each for each in sizes for form in (b"%r", b"%+.3E", b"%.25f")]
    words = [each.removeprefix(b"np.float64(").removesuffix(b")") for each in words]
    words += b"5. .5 -.5e1 007 1e99999999999 1e-99999999999 0e999 -INF NaN".split()
    values, counts = Block(b"\n%s \n" % b"  ".join(words), 1, False).rows(b"")
    assert counts.tolist() == [len(words)]
    np.testing.assert_allclose(values, list(map(float, words)), rtol=3e-15)


def test_lines_with_more_than_numbers_are_told_apart():
    bad = b"v . |v 1e|v 1e+|v - 1|v 1-2|v 1.2.3|v 0x1|v 1,5|v infinite|v1 2|v 1 \0|v".split(b"|")
    lines = [b"v 1 2", b"", b"f 3", *bad, b"v 4"]
    values, counts = Block(b"\n%s\n" % b"\n".join(lines), 1, False).rows(b"v")
    assert (values.tolist(), counts.tolist()) == ([1, 2, 4], [2, -1, -1, *[-2] * len(bad), 1])


def test_corners_share_a_vertex_just_where_all_values_agree():
    rng = np.random.default_rng(0)
    vertices, uvs = rng.integers(50, size=999), rng.integers(2, size=(999, 2)).astype(np.float32)
    flags = rng.random(999) < 0.5
    models, indices = corners.share(vertices, 60, [uvs, flags])
    table = np.column_stack([vertices, uvs, flags])
    assert (table[models][indices] == table).all() and len(models) == len(np.unique(table, axis=0))
