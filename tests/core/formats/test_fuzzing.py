"""Damaged model files are read or refused by cause, within a cap on memory and time."""

import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from microtess import MicrotessError
from microtess.formats import obj, ply, read_3mf, stl
from support import model_files
from support.data import ROOT

ROUNDS = int(os.environ.get("MICROTESS_FUZZ_ROUNDS", 250))
WORDS = (
    *(b"-1", b"0", b"999999999", b"99999999999999999999", b"1e999", b"nan", b"-", b".", b"1,5"),
    *(b"\xff\xff\xff\x7f", b"\xff\xfe", b"\0", b"\r", b"\n", b"\\\n", b"/", b"#", b" ", b'"'),
    *(b"list", b"int", b"char", b"x", b"vertex", b"face", b"edge", b"tristrips", b"f", b"v"),
)
MATERIALS = b"newmtl A\nKd 0.5 0.5 0.5\nmap_Kd -s 1 1 1 a.png\n"
ASSEMBLY = model_files.model_xml(
    '<basematerials id="9"><base name="Red" displaycolor="#FF0000"/></basematerials>'
    f'<object id="1" pid="9" pindex="0">{model_files.mesh_xml()}</object>'
    '<object id="2"><components>'
    '<component objectid="1" transform="2 0 0 0 1 0 0 0 1 5 0 0"/></components></object>',
    '<item objectid="2"/>',
    'unit="inch"',
).encode()


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        data[at : at + rng.choice((0, 1, 1, 4, 12))] = rng.choice(
            (rng.choice(WORDS), rng.choice(WORDS), rng.randbytes(1), data[other : other + 30], b"")
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def fuzz(folder):
    """Returns how many files were read and how many refused."""
    rng, source, copy = random.Random(0), folder / "in", folder / "out" / "copy"
    copy.parent.mkdir()
    textured = b"mtllib in.mtl\nvt 0 0\nvn 0 0 1\n" + model_files.obj() + b"f -1/1/1 2//1 3/1\n"
    package = model_files.write_package(source, ASSEMBLY).read_bytes()
    assert zipfile.is_zipfile(source)

    def as_package(path, _copy):
        read_3mf.read(model_files.write_package(path, path.read_bytes()))

    def as_materials(path, copy):
        path.replace(path.with_suffix(".mtl"))
        path.write_bytes(textured)
        obj.clean(path, copy)

    cases = (
        (obj.clean, textured),
        (obj.clean, textured.decode().encode("utf-16")),
        (ply.clean, model_files.ply()),
        (ply.clean, model_files.binary_ply()),
        (stl.clean, model_files.stl()),
        (stl.clean, model_files.binary_stl()),
        (lambda path, _copy: read_3mf.read(path), package),
        (as_package, ASSEMBLY),
        (as_materials, MATERIALS),
    )
    refused = 0
    for read, sample in cases:
        for _ in range(ROUNDS):
            source.write_bytes(data := damaged(sample, rng))
            try:
                read(source, copy)
            except MicrotessError:
                refused += 1
            except Exception as error:
                raise AssertionError(data) from error
    return len(cases) * ROUNDS - refused, refused


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_damage_never_raises_anything_else(tmp_path):
    paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [sys.executable, __file__, tmp_path],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert min(map(int, done.stdout.split())) > ROUNDS


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10 + ROUNDS // 10,) * 2)
    print(*fuzz(Path(sys.argv[1])))
