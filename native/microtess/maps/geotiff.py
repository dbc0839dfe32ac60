"""What a TIFF says of its land: its size, the unit of its heights, and the mark of a void."""

import math
import re

from .raster import EARTH_RADIUS, FOOT, SURVEY_FOOT, Land, plausible, size_of_degrees
from .tiff import Tag, Tiff

# GeoTIFF's keys, and the codes of EPSG that they hold.
MODEL, PROJECTION, LINEAR_UNIT, VERTICAL_UNIT = 1024, 3072, 3076, 4099
GEOGRAPHIC, WEB_MERCATOR = 2, 3857
UNITS: dict[float, float] = {
    9001: 1,
    9002: FOOT,
    9003: SURVEY_FOOT,
    9036: 1000,
    1025: 0.001,
    1033: 0.01,
}
# The same by name, as in GDAL's metadata and in the titles of coordinate systems.
UNIT_NAMES = {
    r"ftus|us.survey.f|foot.us": SURVEY_FOOT,
    r"\b(ft|foot|feet)\b": FOOT,
    r"^(m|met(er|re)s?)$": 1,
    r"^(cm|centimet)": 0.01,
    r"^(mm|millimet)": 0.001,
}


def _number(text: str, default: float) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return default


def _unit_named(text: str) -> float | None:
    return next((unit for name, unit in UNIT_NAMES.items() if re.search(name, text.lower())), None)


def _keys(tiff: Tiff) -> dict[float, float]:
    """The keys that hold a code. A key is four numbers: its name, a tag, a count and a value."""
    numbers = tiff.numbers(Tag.GEO_KEYS)
    starts = range(4, len(numbers) - 3, 4)
    return {numbers[at]: numbers[at + 3] for at in starts if not numbers[at + 1]}


def _band_item(tiff: Tiff, role: str) -> str:
    """What GDAL's metadata says of the first band."""
    found = re.search(rf'sample="0" role="{role}">([^<]*)<', tiff.text(Tag.GDAL_METADATA))
    return found[1].strip() if found else ""


def _placement(tiff: Tiff) -> tuple[float, float, float] | None:
    """A texel's width and height, and the y of the image's middle, in the file's own units. The
    height is negative if the first row is the southernmost."""
    scale, ties, matrix = map(tiff.numbers, (Tag.PIXEL_SCALE, Tag.TIE_POINTS, Tag.TRANSFORM))
    column, row = tiff.number(Tag.WIDTH) / 2, tiff.number(Tag.HEIGHT) / 2
    if len(matrix) == 16:
        along = math.copysign(math.hypot(matrix[1], matrix[5]), -matrix[5])
        middle = matrix[4] * column + matrix[5] * row + matrix[7]
        return math.hypot(matrix[0], matrix[4]), along, middle
    if len(scale) < 2:
        return None
    return scale[0], scale[1], ties[4] - (row - ties[1]) * scale[1] if len(ties) >= 6 else 0


def is_georeferenced(tiff: Tiff) -> bool:
    return _placement(tiff) is not None


def is_south_up(tiff: Tiff) -> bool:
    placement = _placement(tiff)
    return placement is not None and placement[1] < 0


def holds_elevations(tiff: Tiff) -> bool:
    """Whether its first band is a height in some unit, rather than part of a picture."""
    if not tiff.is_grey:
        return False
    if is_georeferenced(tiff):
        return tiff.number(Tag.SAMPLES) <= 2 or tiff.number(Tag.BITS) > 8
    stored = tiff.dtype
    return bool(stored and (stored.kind == "i" or (stored.kind == "u" and stored.itemsize > 2)))


def no_data(tiff: Tiff) -> float:
    """The stored number of a void. Elevation models that name none still use the customary ones."""
    signed = tiff.dtype is not None and tiff.dtype.kind != "u"
    customary = -32768 if tiff.number(Tag.BITS) == 16 else -9999
    default = customary if signed and holds_elevations(tiff) else math.nan
    return _number(tiff.text(Tag.NO_DATA), default)


def _size(tiff: Tiff, linear_unit: float) -> tuple[float, float] | None:
    placement, keys = _placement(tiff), _keys(tiff)
    if placement is None or not all(abs(each) < 1e12 for each in placement):
        return None
    across = abs(placement[0]) * tiff.number(Tag.WIDTH)
    along = abs(placement[1]) * tiff.number(Tag.HEIGHT)
    if keys.get(MODEL) == GEOGRAPHIC:
        return plausible(size_of_degrees(across, along, placement[2]))
    if keys.get(PROJECTION) == WEB_MERCATOR:
        # Its metres are true only at the equator.
        linear_unit /= math.cosh(min(abs(placement[2]) / EARTH_RADIUS, 10))
    return plausible((across * linear_unit, along * linear_unit))


def land(tiff: Tiff) -> Land:
    """Heights whose unit is not stated have that of the land's size."""
    keys = _keys(tiff)
    # The title of a compound system is "horizontal + vertical".
    horizontal, _, vertical = tiff.text(Tag.GEO_TEXT).partition("|")[0].partition(" + ")
    linear_unit = UNITS.get(keys.get(LINEAR_UNIT, 0)) or _unit_named(horizontal) or 1
    if not holds_elevations(tiff):
        return Land(_size(tiff, linear_unit))
    unit = (
        _unit_named(_band_item(tiff, "unittype"))
        or UNITS.get(keys.get(VERTICAL_UNIT, 0))
        or ((_unit_named(vertical) or 1) if vertical else linear_unit)
    )
    bits = tiff.number(Tag.BITS)
    steps = 2**bits - 1 if bits <= 16 and tiff.number(Tag.SAMPLE_FORMAT) != 3 else 1
    step = unit * _number(_band_item(tiff, "scale"), 1)
    offset = unit * _number(_band_item(tiff, "offset"), 0)
    if not (1e-12 < abs(step) < 1e12 and abs(offset) < 1e12):
        return Land(_size(tiff, linear_unit))
    return Land(_size(tiff, linear_unit), steps * step, offset)
