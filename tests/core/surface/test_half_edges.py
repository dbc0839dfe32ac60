"""The half-edge table, through which a host moves a result with its cage."""

import numpy as np
import pytest

from microtess import MicrotessError
from microtess.cage import Cage
from microtess.surface import HALF_EDGE_LAYOUTS, Surface

# A square, a triangle whose vertices 4 and 5 are welded to its 1 and 2, and a loose vertex.
POSITIONS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0), (2, 0, 0), (5, 5, 5)]
MASK = [1, 0.5, 0.75, 1, 0.25, 1, 0, 0.125]


def surface():
    return Surface(Cage(POSITIONS, [0, 4, 7], [0, 1, 2, 3, 4, 6, 5]), mask=MASK)


def tables(rows):
    return {name: np.zeros(rows * width, kind) for name, (kind, width) in HALF_EDGE_LAYOUTS.items()}


def test_the_table_worked_by_hand():
    table = tables(12)
    surface().write_half_edges(**table)
    assert table["corners"][:8].tolist() == [0, 1, 2, 3, 4, 5, 6, 6]
    assert table["vertices"].tolist() == [0, 1, 2, 3, 1, 6, 2, 2, 7, 7, 7, 7]
    assert table["edges"][:8].tolist() == [1, 2, 3, 4, 5, 6, 2, 0]
    assert table["next"][:8].tolist() == [1, 2, 3, 0, 5, 6, 4, 4]
    assert table["masks"].tolist() == [1, 0.25, 0.75, 1, 0.25, 0, 0.75, 0.75, *[0.125] * 4]
    assert np.allclose(table["normals"].reshape(-1, 3)[:8], (0, 0, 1))


def test_a_table_that_is_too_short_is_refused():
    with pytest.raises(MicrotessError, match="12 rows"):
        surface().write_half_edges(**tables(11))
