"""Elevation grids that are no image format: RAW, SRTM's .hgt and Esri's ASCII grid."""

import functools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from ..core import Array
from ..errors import MicrotessError
from ..textures import check_size
from .raster import (
    FOOT,
    Land,
    Raster,
    cut_short,
    new_pixels,
    plausible,
    put,
    size_of_degrees,
    unit_of,
)

# The types that each kind of file may hold, the most usual first.
RAW_TYPES = {
    ".r16": ("<u2", ">u2"),
    ".r32": ("<f4", ">f4"),
    ".raw": ("<u2", ">u2", "u1", "<f4", ">f4"),
}
BAND_ROWS = 256
TEXT_CHUNK = 1 << 20
ASC_KEY = re.compile(r"ncols|nrows|[xy]ll(corner|center)|cellsize|d[xy]|nodata_value")


def _read_rows(path: Path, stored: str, width: int, top: int, count: int) -> Array:
    rows = np.fromfile(path, stored, count * width, offset=top * width * np.dtype(stored).itemsize)
    if rows.size < count * width:
        raise cut_short(path.name)
    return rows.reshape(count, width)


def _read_binary(path: Path, stored: str, width: int, height: int) -> Array:
    pixels = new_pixels(path.name, width, height, 1, stored)
    for top in range(0, height, BAND_ROWS):
        band = _read_rows(path, stored, width, top, min(BAND_ROWS, height - top))
        put(pixels, top, 0, band[..., None])
    return pixels


def _raw_shape(path: Path, stored: str) -> tuple[int, int] | None:
    """The width and height that fill the file: those in its name, or else a square's."""
    count, rest = divmod(path.stat().st_size, np.dtype(stored).itemsize)
    named = re.findall(r"(\d{1,6})x(\d{1,6})", path.stem.lower())
    shapes = [*((int(a), int(b)) for a, b in named), (math.isqrt(count),) * 2]
    return next(((a, b) for a, b in shapes if count and not rest and a * b == count), None)


def _roughness(rows: Array, apart: int = 1) -> float:
    """The mean difference of texels so many rows apart, against their spread. It is near 0 for land
    that is read rightly, and over 1 for noise."""
    with np.errstate(all="ignore"):
        values = rows.astype(float)
        sizes = np.abs(values)
        # Other bytes that are read as floats have any exponent. The very largest mark voids.
        if np.mean(((sizes > 0) & (sizes < 1e-20)) | ((sizes > 1e9) & (sizes < 1e37))) > 0.2:
            return math.inf
        values[~(sizes < 1e9)] = 0
        steps = np.abs(values[apart:] - values[:-apart])
        return float(steps.mean() / values.std()) if steps.any() else 0


def _is_interleaved(rows: Array) -> bool:
    """Whether every other row belongs to something else, as when a row or a number is read at half
    its true length."""
    if min(rows.shape) < 8:
        return False
    smoother, rougher = sorted(_roughness(rows[first::2]) for first in (0, 1))
    return 0 < 3 * _roughness(rows, 2) < _roughness(rows) or (
        rougher > 0.7 and 0 < 4 * smoother < rougher
    )


def open_raw(path: Path) -> Raster:
    """The file says nothing of itself, so the type and byte order that make it smooth are taken."""
    readings = []
    for stored in RAW_TYPES[path.suffix.lower()]:
        if shape := _raw_shape(path, stored):
            width, height = shape
            count = min(height, 64)
            rows = _read_rows(path, stored, width, (height - count) // 2, count)
            readings.append((_roughness(rows) + _roughness(rows.T), stored, shape, rows))
    least = min((each[0] for each in readings), default=0)
    chosen = next((each for each in readings if each[0] <= 1.5 * least), None)
    if chosen is None or _is_interleaved(chosen[3]) or _is_interleaved(chosen[3].T):
        raise MicrotessError(
            f"The RAW file '{path.name}' is cut short or not square; if it is whole, put its width "
            f"and height in its name, as in '{path.stem}_2048x1024{path.suffix}'."
        )
    _, stored, shape, _ = chosen
    check_size(path.name, *shape)
    read = functools.partial(_read_binary, path, stored, *shape)
    return Raster(path.name, read, unit_of(stored), no_data=math.nan)


def open_hgt(path: Path) -> Raster:
    """A square of big-endian metres over one degree. Its name gives the south-west corner."""
    side = math.isqrt(path.stat().st_size // 2)
    if side < 2 or 2 * side * side != path.stat().st_size:
        raise cut_short(path.name)
    check_size(path.name, side, side)
    size = None
    if corner := re.search(r"([ns])(\d\d)_?[ew]\d{3}", path.name.lower()):
        # The outermost samples lie on the whole degrees, half a texel within the image.
        degrees = side / (side - 1)
        south = int(corner[2]) * (1 if corner[1] == "n" else -1)
        size = plausible(size_of_degrees(degrees, degrees, south + 0.5))
    read = functools.partial(_read_binary, path, ">i2", side, side)
    return Raster(path.name, read, no_data=-32768, land=Land(size, 1))


def _open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _numbers(name: str, text: str) -> Array:
    """Programs write a decimal comma where the system's language has one."""
    if "," in text and "." in text:
        raise MicrotessError(
            f"The grid '{name}' has both commas and points; separate its numbers by spaces, and "
            "use one decimal mark."
        )
    words = text.replace(",", ".").split()
    try:
        return np.array(words, float)
    except ValueError:
        wrong = next(each for each in text.split() if not _is_number(each.replace(",", ".")))
        raise MicrotessError(
            f"The grid '{name}' has {wrong[:30]!r} where a number belongs; export it again as an "
            "Esri ASCII grid, with spaces between the numbers."
        ) from None


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _asc_header(name: str, file: TextIO) -> tuple[dict[str, float], str]:
    """The header's entries, and the text that was read beyond them."""
    header: dict[str, float] = {}
    text = file.read(4096)
    if "\0" in text:
        raise MicrotessError(f"The grid '{name}' is UTF-16 or no text at all; save it as UTF-8.")
    while (entry := re.match(r"\s*(\w+)\s+(\S+)", text)) and ASC_KEY.fullmatch(entry[1].lower()):
        header[entry[1].lower()] = float(_numbers(name, entry[2])[0])
        text = text[entry.end() :]
    if not all(header.get(key, math.nan).is_integer() for key in ("ncols", "nrows")):
        raise MicrotessError(
            f"'{name}' does not start with whole numbers for ncols and nrows; export it as an Esri "
            "ASCII grid."
        )
    return header, text


def _whole_words(file: TextIO, text: str) -> Iterator[str]:
    """The text and the rest of the file, in pieces that split no number."""
    while more := file.read(TEXT_CHUNK):
        text += more
        # No number is this long, so a word that is gets cut and then refused.
        end = len(text) - len(re.split(r"\s", text[-1000:])[-1])
        yield text[:end]
        text = text[end:]
    # DOS ends a text file with this character.
    yield text.rstrip("\x1a")


def _read_asc(path: Path, width: int, height: int) -> Array:
    def miscount(kind: str) -> MicrotessError:
        return MicrotessError(
            f"The grid '{path.name}' has {kind} than the {width} x {height} numbers that its "
            "header says; copy or export it again."
        )

    if path.stat().st_size < 2 * width * height:
        raise miscount("fewer")
    pixels, top, rest = new_pixels(path.name, width, height, 1, np.float32), 0, np.empty(0)
    with _open_text(path) as file:
        for text in _whole_words(file, _asc_header(path.name, file)[1]):
            values = np.concatenate([rest, _numbers(path.name, text)])
            if top * width + len(values) > width * height:
                raise miscount("more")
            rows = len(values) // width
            put(pixels, top, 0, values[: rows * width].reshape(rows, width, 1))
            top, rest = top + rows, values[rows * width :]
    if top < height:
        raise miscount("fewer")
    return pixels


def _asc_land(path: Path, header: dict[str, float]) -> Land:
    """The units are in a .prj file beside the grid. Without one, tiny cells are degrees."""
    cell = [header.get(key, header.get("cellsize", 0)) for key in ("dx", "dy")]
    across, along = cell[0] * header["ncols"], cell[1] * header["nrows"]
    south = header.get("yllcorner", header.get("yllcenter", 0))
    system, beside = "", path.with_suffix(".prj")
    if beside.is_file():
        with _open_text(beside) as file:
            system = file.read(1 << 16).upper()
    looks_like_degrees = cell[0] < 0.01 and 0 < abs(south) <= 90
    if ("GEOG" in system and "PROJ" not in system) if system else looks_like_degrees:
        return Land(plausible(size_of_degrees(across, along, south + along / 2)), 1)
    horizontal, _, vertical = re.sub("VERT_?CS", "\0", system).partition("\0")
    unit = FOOT if re.search(r'UNIT\["[^"]*FOOT', horizontal) else 1
    height_unit = (FOOT if "FOOT" in vertical else 1) if vertical else unit
    return Land(plausible((across * unit, along * unit)), height_unit)


def open_asc(path: Path) -> Raster:
    with _open_text(path) as file:
        header, _ = _asc_header(path.name, file)
    width, height = int(header["ncols"]), int(header["nrows"])
    check_size(path.name, width, height)
    return Raster(
        path.name,
        functools.partial(_read_asc, path, width, height),
        no_data=header.get("nodata_value", -9999),
        land=_asc_land(path, header),
    )


OPENERS: dict[str, Callable[[Path], Raster]] = {
    **dict.fromkeys(RAW_TYPES, open_raw),
    ".hgt": open_hgt,
    ".asc": open_asc,
}
"""By a file's suffix, in lower case."""
