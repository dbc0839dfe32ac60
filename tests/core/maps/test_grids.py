"""RAW, .hgt and .asc files."""

import numpy as np
import pytest

from microtess import MicrotessError
from microtess.maps import grids, heights
from support import shapes

HILLS = shapes.hills(64)
HEADER = "ncols 3\nnrows 2\nxllcorner 5e5\nyllcorner 4e6\ncellsize 2.5\nNODATA_value -9999\n"
GRID = HEADER + "1.5 2 3\n4 5 -6.25\n"


def opened(path, data):
    path.write_bytes(data)
    return grids.OPENERS[path.suffix.lower()](path)


def values(raster, notes=None):
    (plane,) = heights.height_planes(raster, ("mean",), False, [] if notes is None else notes)
    return plane.values / plane.unit


@pytest.mark.parametrize(
    ("name", "stored", "unit"),
    [
        ("land.r16", "<u2", 65535),
        ("land.R16", ">u2", 65535),
        ("land.r32", "<f4", 1),
        ("land.r32", ">f4", 1),
        ("land.raw", "<u2", 65535),
        ("land.raw", ">u2", 65535),
        ("land.raw", "u1", 255),
        ("land.raw", "<f4", 1),
    ],
)
@pytest.mark.parametrize("side", [64, 33])
def test_a_raw_file_of_any_type_gives_its_values(name, stored, unit, side, tmp_path):
    land = HILLS[:side, :side]
    raster = opened(tmp_path / name, (land[::-1] * unit).astype(stored).tobytes())
    assert values(raster) == pytest.approx(land, abs=1 / unit if unit > 1 else 1e-6)


@pytest.mark.parametrize(("rows", "suffix"), [(40, "r16"), (16, "r16"), (32, "raw")])
def test_an_oblong_raw_file_needs_its_size_in_its_name(rows, suffix, tmp_path):
    """The last two have as many bytes as a square has."""
    data = (HILLS[:rows][::-1] * 65535).astype("<u2").tobytes()
    with pytest.raises(MicrotessError, match="not square"):
        opened(tmp_path / f"land.{suffix}", data)
    raster = opened(tmp_path / f"land_64x{rows}.{suffix}", data)
    assert values(raster) == pytest.approx(HILLS[:rows], abs=2e-5)


def test_an_srtm_tile_has_its_metres_and_its_size(tmp_path):
    metres = np.add.outer(np.arange(121), np.arange(121)) * 10 - 50
    stored, notes = metres.astype(">i2"), []
    stored[30:40, 50:70] = -32768
    raster = opened(tmp_path / "N44W123.hgt", stored[::-1].tobytes())
    assert values(raster, notes) == pytest.approx(metres, abs=10)
    assert "no data for 200 of its 14,641 texels" in notes[0]
    # A degree at 44.5 degrees north, from geodetic tables; the image has half a texel more around.
    assert raster.land.size == pytest.approx(np.array([79_530, 111_122]) * 121 / 120, rel=1e-4)
    assert raster.land.height_unit == 1
    with pytest.raises(MicrotessError, match="cut short"):
        opened(tmp_path / "N44W123.hgt", stored.tobytes()[:-100])


@pytest.mark.parametrize(
    "text",
    [
        GRID,
        "\ufeff" + GRID.replace("\n", "\r\n") + "\x1a",
        GRID.replace("\n", "\r"),
        GRID.replace(".", ","),
        GRID.upper().replace(" ", " \t").replace("CORNER", "CENTER"),
        GRID.replace("cellsize 2.5", "dx 2.5\ndy 2.5"),
        "\n" + HEADER + "\n +1.5\n2 3 4e0\n\n5 -625E-2",
    ],
)
def test_an_ascii_grid_is_read_as_programs_write_it(text, tmp_path):
    raster = opened(tmp_path / "land.asc", text.encode())
    assert values(raster).tolist() == [[4, 5, -6.25], [1.5, 2, 3]]
    assert (raster.land.size, raster.land.height_unit) == ((7.5, 5), 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (GRID.encode("utf-16"), "UTF-16"),
        (GRID[:-6].encode(), "fewer than the 3 x 2"),
        (GRID.encode() + b"7", "more than the 3 x 2"),
        (GRID.replace(" 5 ", " n/a ").encode(), "'n/a' where a number belongs"),
        (GRID.replace(" 5 ", " 1,005 ").encode(), "both commas and points"),
        (b"0.5 0.5 12.0\n", "ncols and nrows"),
        (GRID.replace("ncols 3", "ncols 99999").encode(), "99999 x 2; use one of"),
        (HEADER.encode() + b"-9999 " * 6, "nothing but voids"),
    ],
)
def test_what_is_wrong_with_an_ascii_grid_is_named(data, cause, tmp_path):
    with pytest.raises(MicrotessError, match=cause):
        values(opened(tmp_path / "land.asc", data))


def test_a_long_ascii_grid_loses_no_number_between_its_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "TEXT_CHUNK", 997)
    metres = np.round(1000 * HILLS, 2)
    text = "ncols 64\nnrows 64\ncellsize 1\n" + " ".join(map(str, metres[::-1].ravel()))
    assert values(opened(tmp_path / "land.asc", text.encode())) == pytest.approx(metres)


@pytest.mark.parametrize(
    ("cell", "system", "size", "unit"),
    [
        (0.001, None, (3 * 111.32, 2 * 110.574), 1),
        (0.1, 'GEOGCS["GCS_WGS_1984",UNIT["Degree",0.01745]]', (3 * 11132, 2 * 11057.4), 1),
        (10, 'PROJCS["X",GEOGCS["Y"],UNIT["Foot_US",0.3048]]', (9.144, 6.096), 0.3048),
        (10, 'PROJCS["X",UNIT["Foot",0.3048]],VERTCS["Z",UNIT["Meter",1]]', (9.144, 6.096), 1),
    ],
)
def test_an_ascii_grid_in_degrees_or_feet_has_its_size_in_metres(
    cell, system, size, unit, tmp_path
):
    if system:
        (tmp_path / "land.prj").write_text(system)
    text = GRID.replace("4e6", "-0.05").replace("2.5", str(cell))
    land = opened(tmp_path / "land.asc", text.encode()).land
    assert (*land.size, land.height_unit) == pytest.approx((*size, unit), rel=1e-4)


def test_voids_on_a_shared_border_are_filled_alike(tmp_path):
    land = (1000 * HILLS[:33]).astype("<f4")
    land[10:20, 25:36] = np.nan
    west, east = (
        values(opened(tmp_path / "land.r32", part[::-1].tobytes()))
        for part in (land[:, :33], land[:, 32:][:, [*range(32), 31]])
    )
    assert np.array_equal(west[:, -1], east[:, 0]) and np.isfinite(west).all()
