"""A killed run or a full disk leaves the earlier output, and no part of the new one."""

import shutil
import signal
import sys
from contextlib import contextmanager

import bpy
import pytest

from microtess import MicrotessError
from microtess.formats.kinds import FORMATS
from microtess_addon.actions import files
from support.processes import command_after
from support.scenes import primitive, run_command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
EARLIER = b"the earlier output"
# The draft is on the disk by the time that it is synced.
KILL = "import os; os.fsync = lambda _: os.kill(os.getpid(), {})"
FILL = (
    "import resource, signal, sys; sys.dont_write_bytecode = True; "
    "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
    "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "in.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    done = run_command("bake", folder / "in.obj", "-o", folder / "in.mtess", "--level", 3)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(params=["tessellate", "bake", "decode"])
def job(request, inputs, tmp_path):
    source, target, *more = {
        "tessellate": ("in.obj", "out.obj", "--factor", 8),
        "bake": ("in.obj", "out.mtess", "--level", 3),
        "decode": ("in.mtess", "out.blend"),
    }[request.param]
    (tmp_path / target).write_bytes(EARLIER)
    return tmp_path / target, [request.param, inputs / source, "-o", tmp_path / target, *more]


def contents(folder):
    return {each.name: each.is_file() and each.read_bytes() for each in folder.iterdir()}


def test_a_terminated_run_leaves_nothing(job):
    output, arguments = job
    done = run_command(*arguments, start=command_after(KILL.format(int(signal.SIGTERM))))
    assert done.returncode == -signal.SIGTERM
    assert contents(output.parent) == {output.name: EARLIER}


def test_a_killed_run_leaves_only_a_hidden_draft_which_the_next_removes(job):
    output, arguments = job
    done = run_command(*arguments, start=command_after(KILL.format(int(signal.SIGKILL))))
    left = contents(output.parent)
    assert (done.returncode, left.pop(output.name)) == (-signal.SIGKILL, EARLIER)
    assert {name[:11] for name in left} == {".microtess-"}
    assert run_command(*arguments).returncode == 0
    assert {each.stem for each in output.parent.iterdir()} == {"out"}
    assert output.read_bytes() != EARLIER


def test_a_run_on_a_full_disk_fails_and_says_so(job):
    output, arguments = job
    done = run_command(*arguments, start=command_after(FILL))
    assert done.returncode == 1
    assert f"'{output.name}' cannot be written" in done.stderr.splitlines()[-1]
    assert contents(output.parent) == {output.name: EARLIER}


@contextmanager
def files_limited_to(size):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("suffix", [each for each in FORMATS if each != ".abc"])
def test_no_exporter_s_cut_file_is_taken_for_whole(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    bpy.ops.mesh.primitive_uv_sphere_add(segments=128, ring_count=64)
    with pytest.raises(MicrotessError, match="cannot be written"), files_limited_to(1 << 16):
        files.save(tmp_path / f"out{suffix}")
    assert contents(tmp_path) == {}


def test_alembic_is_not_started_without_room(tmp_path, monkeypatch):
    primitive("cube")
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(MicrotessError, match="too little space"):
        files.save(tmp_path / "out.abc")
    assert contents(tmp_path) == {}
