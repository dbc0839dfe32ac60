"""Damaged files get a MicrotessError from our own parsers, within limits on memory and time."""

import os
import random
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from microtess import MicrotessError
from microtess.maps import geotiff, grids, heights, tiff
from microtess.maps.raster import Raster
from support import shapes
from support.image_writers import geo_tags, write_tiff

WORDS = [b"\0", b"\xff" * 4, b"\xff\x7f", b"-", b"nan", b"1e999", b"9" * 30, b",", b" ", b"\x01\0"]


def samples(folder):
    land = 1000 * shapes.hills(32)
    metadata = {42112: '<Item sample="0" role="scale">0.1</Item>', 34737: "Grid (ft) + Sea (m)|"}
    tags = geo_tags(0.001, 45, {1024: 2}, -9999) | metadata
    matrix = {34264: [1.0] * 16, 34735: [1, 1, 0, 1, 3072, 0, 1, 3857]}
    write_tiff(folder / "a.tif", land, "<f4", "zstd", 3, tile=16, tags=tags)
    write_tiff(folder / "b.tif", land, ">i2", "lzma", 2, big=True, tags=matrix)
    write_tiff(folder / "c.tif", land, "<i8", "deflate", tile=16, tags=tags)
    text = "ncols 4\nnrows 3\nyllcorner 45\ncellsize 0.001\nNODATA_value 5\n" + "1.5 2 5 4\n" * 3
    (folder / "d.asc").write_text(text)
    (folder / "N45E007.hgt").write_bytes(land[:8, :8].astype(">i2").tobytes())
    (folder / "e.raw").write_bytes(land[:16, :16].astype("<f4").tobytes())
    return {path: path.read_bytes() for path in sorted(folder.iterdir())}


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, word = chance.randrange(min(len(data), 600) + 1), chance.choice(WORDS)
        kind = chance.randrange(10)
        if kind < 5:
            data[at : at + 1] = chance.randbytes(1)
        elif kind < 8:
            data[at : at + len(word)] = word
        elif kind == 8:
            data[at:at] = word
        else:
            del data[chance.randrange(len(data) + 1) :]
    return data


def read(path):
    if path.suffix != ".tif":
        raster = grids.OPENERS[path.suffix](path)
    elif directory := tiff.read_directory(path):
        no_data, land = geotiff.no_data(directory), geotiff.land(directory)
        if not (directory.is_misread and directory.is_decodable and directory.codec in tiff.CODECS):
            return
        pixels = tiff.decode(directory, 1, no_data, tiff.CODECS[directory.codec])
        raster = Raster(path.name, lambda: pixels, no_data=no_data, land=land)
    else:
        return
    heights.height_planes(raster, ("mean",), False, [])
    assert all(0 < each < 1e9 for each in raster.land.size or ())


def fuzz(folder, count):
    """Prints how many files were refused. Any other failure ends the process."""
    import resource

    chance, originals, refused = random.Random(0), list(samples(folder).items()), 0
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20 + count // 200,) * 2)
    warnings.simplefilter("error")
    for _ in range(count):
        path, data = chance.choice(originals)
        path.write_bytes(mutated(data, chance))
        try:
            read(path)
        except MicrotessError:
            refused += 1
    print(refused)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
@pytest.mark.parametrize("count", [1500, pytest.param(40_000, marks=pytest.mark.slow)])
def test_mutated_files_are_read_or_refused(count, tmp_path):
    done = subprocess.run(
        [sys.executable, __file__, tmp_path, str(count)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert count / 5 < int(done.stdout) < count * 4 / 5


if __name__ == "__main__":
    fuzz(Path(sys.argv[1]), int(sys.argv[2]))
