"""Maps are sampled in the type that they are stored in."""

import gc

import numpy as np
import pytest

from microtess import core
from microtess.textures import create_map, extract_plane
from support import shapes

RANDOM = np.random.default_rng(0)
NUMBERS = {
    "uint8": (RANDOM.integers(256, size=(131, 200)), 255),
    "uint16": (RANDOM.integers(65536, size=(256, 128)), 65535),
    "int16": (RANDOM.integers(-32768, 32768, size=(129, 130)), 65535),
    "float16": (RANDOM.normal(size=(128, 161)), 1),
    "float32": (RANDOM.normal(size=(150, 151)), 1),
}
# A third of these lie within two texels of a border.
UVS = np.concatenate([RANDOM.uniform(size=(2000, 2)), RANDOM.normal(0, 0.01, (1000, 2)) % 1])


def sample(handle, uvs, widths=0, bicubic=False, baseline=False):
    uvs = np.ascontiguousarray(uvs, np.float32)
    widths = np.full(len(uvs), widths, np.float32)
    values, job = np.empty(len(uvs), np.float32), core.new_job(baseline=baseline)
    pointers = map(core.pointer, (uvs, widths))
    core.library().mt_map_sample(handle, *pointers, len(uvs), bicubic, job, core.pointer(values))
    return values


def map_of(stored, unit=1, wrap="extend"):
    plane = extract_plane("map", stored, "mean", False, unit)
    return create_map("map", plane, (wrap, wrap), False, None)


def by_definition(values, uvs, wrap, bicubic):
    """Linear or Catmull-Rom interpolation of the padded values."""
    if wrap == "extend":
        padded = np.pad(values, 2, "reflect", reflect_type="odd")
    else:
        padded = np.pad(values, 2, {"repeat": "wrap", "mirror": "symmetric"}[wrap])
    size = np.array(values.shape[::-1])
    at = uvs * size - 0.5
    at = at.clip(0, size - 1) if wrap == "extend" else at
    first = np.floor(at).astype(int)
    d = np.abs((at - first)[..., None] - np.arange(-1, 3))
    cubic = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - d / 2) * d - 4) * d + 2)
    weights, index = cubic if bicubic else (1 - d).clip(0), first[..., None] + np.arange(1, 5)
    texels = padded[index[:, 1, :, None], index[:, 0, None, :]]
    sums = np.einsum("nj,nji,ni->n", weights[:, 1], texels, weights[:, 0])
    return sums.clip(values.min(), values.max())


@pytest.mark.parametrize("wrap", ["extend", "repeat", "mirror"])
@pytest.mark.parametrize("bicubic", [False, True])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_type_gives_its_values(dtype, bicubic, wrap):
    stored, unit = NUMBERS[dtype][0].astype(dtype), NUMBERS[dtype][1]
    handle, values = map_of(stored, unit, wrap), stored.astype(float) / unit
    expected = by_definition(values, UVS, wrap, bicubic)
    assert sample(handle, UVS, 0, bicubic) == pytest.approx(expected, abs=2e-4)
    # Lanes at different levels, against the same values as floats and on the other vector code.
    widths = np.random.default_rng(1).uniform(0, 0.03, len(UVS))
    filtered = sample(handle, UVS, widths, bicubic)
    assert filtered == pytest.approx(
        sample(map_of(values, 1, wrap), UVS, widths, bicubic), abs=1e-5
    )
    assert np.array_equal(filtered, sample(handle, UVS, widths, bicubic, baseline=True))


def test_every_finite_half_is_read_exactly():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16).reshape(256, 256)
    halves[~np.isfinite(halves)] = 0
    centres = np.stack(shapes.texel_centres(256), axis=2).reshape(-1, 2)
    assert np.array_equal(sample(map_of(halves), centres), halves.ravel())


@pytest.mark.parametrize("dtype", NUMBERS)
def test_a_grey_image_is_neither_converted_nor_copied(dtype):
    stored = NUMBERS[dtype][0].astype(dtype)
    assert np.shares_memory(extract_plane("map", stored, "mean", False).values, stored)
    assert extract_plane("map", np.dstack([stored] * 3), "luminance", False).values.dtype == dtype


def test_equal_bytes_of_another_type_or_unit_have_another_digest():
    stored = NUMBERS["uint16"][0].astype(np.uint16)
    readings = [(stored, 1), (stored, 65535), (stored.view(np.int16), 65535)]
    assert len({extract_plane("map", a, "red", False, unit).digest for a, unit in readings}) == 3


def test_a_map_keeps_its_values_alive():
    handle = map_of(np.full((600, 600), 7, np.float32))
    gc.collect()
    others = [np.zeros((600, 600), np.float32) + 1 for _ in range(4)]
    assert others and (sample(handle, UVS) == 7).all()


@pytest.mark.parametrize(
    ("channel", "colour", "metres"),
    [
        ("terrain_rgb", (1, 134, 160), 0),
        ("terrain_rgb", (2, 224, 71), 8848.7),
        ("terrarium", (137, 219, 68), 2523.265625),
        ("terrarium", (127, 255, 128), -0.5),
    ],
)
def test_colour_codes_give_metres(channel, colour, metres):
    plane = extract_plane("tile", np.full((2, 2, 3), colour, np.uint8), channel, True)
    assert plane.bounds == pytest.approx((metres, metres), abs=1e-3)
