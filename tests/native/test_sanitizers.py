"""The C core under the sanitizers and on other systems. Slow: `python build.py test -m slow`."""

import os
import subprocess
import sys

import pytest

from support.archives import extract_library
from support.data import ROOT
from support.processes import program

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
CORE = sorted(ROOT.glob("native/core/**/*.c"))
TESTS = sorted(ROOT.glob("tests/native/*.c"))
COMMON = ["-std=c11", "-ffp-contract=off", "-fno-math-errno", f"-I{ROOT}/native/core", *TESTS]
WRAPPED = ["-DWRAPPED", "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc"]
# Stripped like the zips, so that Zig reuses the Windows runtime that it built for them.
ZIG = [sys.executable, "-m", "ziglang", "cc", "-O2", "-s", "-target"]


def stress(folder, compiler, trials, failures=0, runner=(), core=CORE):
    # Windows needs the suffix, and the others do not mind it.
    executable = folder / "stress.exe"
    subprocess.run([*compiler, *COMMON, *core, "-lm", "-pthread", "-o", executable], check=True)
    done = subprocess.run(
        [*runner, executable, str(trials), str(failures)],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.fixture(scope="module")
def on_linux(tmp_path_factory):
    return stress(tmp_path_factory.mktemp("linux"), ["gcc", "-O2"], 40)


@pytest.fixture
def wine(tmp_path):
    """With a Windows folder of its own, whose first start is noisy."""
    start = ["env", f"WINEPREFIX={tmp_path / 'wine'}", "WINEDEBUG=-all"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "timeout": 300}
    # Debian's starter would complain that 32-bit Wine is missing.
    loader = program(os.environ.get("WINE", "/usr/lib/wine/wine64"))
    subprocess.run([*start, loader, "wineboot", "--init"], check=True, **quiet)
    yield [*start, loader]
    subprocess.run([*start, program("wineserver"), "--wait"], check=True, **quiet)


def test_no_overrun_leak_or_undefined_behaviour_even_as_allocations_fail(tmp_path):
    checks = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    assert stress(
        tmp_path, ["gcc", "-O1", "-g", "-Wall", "-Wextra", "-Werror", *checks, *WRAPPED], 400, 5
    )


def test_no_data_race(tmp_path):
    # Recent kernels spread addresses wider than the sanitizer allows for.
    assert stress(tmp_path, ["gcc", "-O1", "-g", "-fsanitize=thread"], 40, runner=["setarch", "-R"])


def test_neon_gives_the_same_topology(on_linux, tmp_path):
    arm = stress(tmp_path, [*ZIG, "aarch64-linux-musl"], 40, runner=[program("qemu-aarch64")])
    assert arm == ["neon", on_linux[1]]


def test_the_dll_that_ships_gives_the_same_topology(on_linux, zips, wine, tmp_path):
    dll = extract_library(zips["windows-x64"], tmp_path)
    assert stress(dll.parent, [*ZIG, "x86_64-windows-gnu"], 40, runner=wine, core=[dll]) == on_linux
