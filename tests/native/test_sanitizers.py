"""The C core under the sanitizers. Slow, so only with `python build.py test -m slow`."""

import shutil
import subprocess
import sys

import pytest

from support.data import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
SOURCES = [*sorted(ROOT.glob("native/core/*.c")), *sorted(ROOT.glob("tests/native/*.c"))]
COMMON = ["-std=c11", "-ffp-contract=off", "-fno-math-errno", f"-I{ROOT}/native/core", *SOURCES]
WRAPPED = ["-DWRAPPED", "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc"]


def stress(folder, compiler, trials, failures=0, runner=()):
    subprocess.run([*compiler, *COMMON, "-lm", "-pthread", "-o", folder / "stress"], check=True)
    done = subprocess.run(
        [*runner, folder / "stress", str(trials), str(failures)],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_no_overrun_leak_or_undefined_behaviour_even_as_allocations_fail(tmp_path):
    checks = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    assert stress(
        tmp_path, ["gcc", "-O1", "-g", "-Wall", "-Wextra", "-Werror", *checks, *WRAPPED], 400, 5
    )


def test_no_data_race(tmp_path):
    # Recent kernels spread addresses wider than the sanitizer allows for.
    assert stress(tmp_path, ["gcc", "-O1", "-g", "-fsanitize=thread"], 40, runner=["setarch", "-R"])


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")
def test_neon_gives_the_same_topology(tmp_path):
    zig = [sys.executable, "-m", "ziglang", "cc", "-O2", "-target"]
    arm = stress(tmp_path, [*zig, "aarch64-linux-musl"], 40, runner=["qemu-aarch64"])
    assert arm == ["neon", stress(tmp_path, ["gcc", "-O2"], 40)[1]]
