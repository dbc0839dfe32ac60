"""Numbers as text, and corners as vertices."""

import numpy as np
import pytest

from microtess.formats import corners
from microtess.formats.text import formatted


def test_numbers_are_as_short_as_their_decimals_allow():
    values = np.array([(0, -0.00004), (12, 0.05), (-7.5, 99.99996), (np.nan, -100.25)])
    text = b"".join(formatted("<% %>", values, [0, 4]))
    assert text == b"<0 0><12 0.05><-8 100><nan -100.25>"


@pytest.mark.parametrize("decimals", [0, 7, 18])
def test_numbers_of_any_size_read_back(decimals):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200_000, 2)) * 10.0 ** rng.integers(-20, 40, (200_000, 2))
    read = np.array(b"".join(formatted("% %\n", values, decimals)).split(), float).reshape(-1, 2)
    assert (np.abs(read - values) <= 0.5 * 10.0**-decimals + 1e-14 * np.abs(values)).all()


def test_corners_share_a_vertex_just_where_all_values_agree():
    rng = np.random.default_rng(0)
    vertices, uvs = rng.integers(50, size=999), rng.integers(2, size=(999, 2)).astype(np.float32)
    flags = rng.random(999) < 0.5
    models, indices = corners.share(vertices, 60, [uvs, flags])
    table = np.column_stack([vertices, uvs, flags])
    assert (table[models][indices] == table).all() and len(models) == len(np.unique(table, axis=0))
