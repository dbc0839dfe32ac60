"""Tiles that are meshed one by one meet."""

import numpy as np
import pytest

from microtess import tessellate
from support import shapes

DENSITIES = [{"factor": 16}, {"factor": 3}, {"edge_length": 0.05}, {"edge_length": 0.013}, {}]


def periodic_relief(size, seed=0):
    """Rough land from 0 to 1 that tiles."""
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(size, 1 / size)] * 2))
    noise = np.fft.fft2(np.random.default_rng(seed).normal(size=(size, size)))
    land = np.fft.ifft2(noise / (1 + frequencies) ** 1.8).real
    return (land - land.min()) / np.ptp(land)


def tile(height, cells=1, **settings):
    """The displaced vertices of a unit square of cells x cells quads."""
    steps = np.linspace(0, 1, cells + 1)
    vertices = np.array([(x, y, 0) for y in steps for x in steps])
    firsts = [row * (cells + 1) + column for row in range(cells) for column in range(cells)]
    faces = np.add.outer(firsts, [0, 1, cells + 2, cells + 1])
    given = {"uvs": vertices[:, :2], "strength": 0.5, **settings}
    return tessellate(vertices, faces, height=height, **given).vertices


def gap(first, second, axis):
    """Between the far border of one tile and the near border of the next, along x or y."""
    lines = [each[np.abs(each[:, axis] - at) < 1e-6] for each, at in ((first, 1), (second, 0))]
    a, b = (line[np.argsort(line[:, 1 - axis])][:, [1 - axis, 2]].T for line in lines)
    return max(np.abs(np.interp(p[0], *q) - p[1]).max() for p, q in ((a, b), (b, a)))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("side", "cells"), [(65, 1), (200, 1), (257, 3)])
@pytest.mark.parametrize("density", DENSITIES, ids=str)
def test_neighbours_whose_maps_share_a_border_meet(density, side, cells, interpolation):
    land, given = periodic_relief(600), {"interpolation": interpolation, **density}
    here, east, north = (
        tile(land[row : row + side, column : column + side], cells, **given)
        for row, column in ((0, 0), (0, side - 1), (side - 1, 0))
    )
    for axis, (row, column, neighbour) in enumerate(((0, side - 1, east), (side - 1, 0, north))):
        # A cubic's overshoot stops at each map's own least and greatest value.
        maps = [land[:side, :side], land[row : row + side, column : column + side]]
        common = max(each.min() for each in maps), min(each.max() for each in maps)
        limits = (np.array(common) - 0.5) / 2 if interpolation == "bicubic" else (-1, 1)
        a, b = (np.c_[each[:, :2], each[:, 2].clip(*limits)] for each in (here, neighbour))
        assert gap(a, b, axis) < 1e-5


@pytest.mark.parametrize("cells", [1, 3])
@pytest.mark.parametrize("density", DENSITIES, ids=str)
def test_copies_of_a_wall_with_a_tiling_map_meet(density, cells):
    wall = tile(np.round(255 * periodic_relief(256)).astype(np.uint8), cells, **density)
    assert max(gap(wall, wall, 0), gap(wall, wall, 1)) < 1e-5


def test_a_corner_has_its_own_texel_and_a_map_that_does_not_tile_does_not_repeat():
    land = periodic_relief(600)[:200, :300]
    x, y, z = tile(land, factor=4, strength=1, midlevel=0).T
    corners = (x % 1 == 0) & (y % 1 == 0)
    assert z[corners] == pytest.approx(shapes.bilinear(land, x, y)[corners], abs=1e-5)
