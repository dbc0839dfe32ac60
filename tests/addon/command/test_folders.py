"""Several files at once, each in a worker process."""

import json
import os
import re
import signal
import subprocess
import sys

import bpy
import pytest

import microtess_addon
from microtess.command import targets
from support import model_files, shapes
from support.jobs import summary_of
from support.processes import command_after
from support.scenes import run_command, write_png

# In any process of the command, the file c stops halfway through being written.
HALTING = """
import os, pathlib, signal, time
replace = pathlib.Path.replace
def halting(source, target):
    if source.name == "c.ply":
        {}
    return replace(source, target)
pathlib.Path.replace = halting
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in "acd":
        (folder / f"{name}.obj").write_bytes(model_files.obj())
    (folder / "b.glb").write_text("junk")
    (folder / "c.txt").touch()
    return folder


def job(folder):
    return folder, "-o", folder.parent / "out", "--format", "ply", "--factor", 4, "--jobs", 2


def outputs(folder):
    return {each.name: each.read_bytes() for each in (folder.parent / "out").iterdir()}


def test_workers_give_what_one_process_gives(folder, tmp_path):
    words = *job(folder), "--height", write_png(tmp_path / "hills.png", shapes.hills())
    words += "--max-triangles", 50
    expected = summary_of(*words)
    files = outputs(folder)
    for name in files:
        (tmp_path / "out" / name).unlink()
    script, blender = microtess_addon.__path__[0] + "/batch.py", bpy.app.binary_path
    start = [blender, "-b", "--factory-startup", "-P"] if blender else [sys.executable, "-P"]
    done = run_command("tessellate", *words, "--json", start=[*start, script, "--"])
    summary = json.loads(done.stdout.splitlines()[-1])

    def untimed(log):
        return re.sub(r"\(\S+ s\)", "", log[log.index("[1/5]") :])

    assert (done.returncode, outputs(folder), len(files)) == (1, files, 3)
    assert untimed(done.stderr) == untimed(expected.pop("log")) and "warning" in done.stderr
    assert {name: summary[name] for name in expected} == expected


def test_a_crash_fails_only_its_file(folder):
    start = command_after(HALTING.format("os._exit(11)"))
    done = run_command("tessellate", *job(folder), "--json", start=start)
    _, error = json.loads(done.stdout.splitlines()[-1])["errors"]
    assert (done.returncode, sorted(outputs(folder))) == (1, ["a.ply", "d.ply"])
    assert "c.obj: Blender crashed" in error


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_an_interrupted_run_leaves_no_draft_and_no_worker(sent, status, folder, tmp_path):
    """Ctrl+C reaches all processes of a command, and a job scheduler signals just the first."""
    note = f"pathlib.Path({str(tmp_path / 'pid')!r}).write_text(str(os.getpid()))"
    send = "os.killpg(0, 2)" if sent == signal.SIGINT else "os.kill(os.getppid(), 15)"
    # One of Blender's threads may take the signal, which then would not end one long sleep.
    code = HALTING.format(f"{note}; {send}; [time.sleep(0.01) for _ in range(6000)]")
    # A shell has background jobs ignore Ctrl+C.
    code += "signal.signal(2, signal.default_int_handler)"
    done = subprocess.run(
        [*command_after(code), "tessellate", *map(str, job(folder)), "--json"],
        capture_output=True,
        text=True,
        timeout=50,
        start_new_session=True,
    )
    assert (done.returncode, "triangles" in done.stdout) == (status, False), done.stderr
    assert set(outputs(folder)) <= {"a.ply", "d.ply"} and "Traceback" not in done.stderr
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.skipif(bool(bpy.app.binary_path), reason="needs pip's command")
def test_help_and_mistakes_do_not_start_blender():
    start = [sys.executable, "-X", "importtime", "-m", "microtess.command.launch"]
    for flag, status, text in (("--help", 0, "--jobs N"), ("--jobs=0", 2, "above 0")):
        done = run_command("tessellate", "a.obj", "-o", "b.obj", flag, start=start)
        assert (done.returncode, text in done.stdout + done.stderr) == (status, True)
        assert "numpy" in done.stderr and "microtess_addon" not in done.stderr


@pytest.mark.skipif(bool(bpy.app.binary_path), reason="needs pip's command")
def test_only_the_workers_of_a_folder_start_blender(folder):
    start = [sys.executable, "-X", "importtime", "-m", "microtess.command.launch"]
    done = run_command("tessellate", *job(folder), "--verbose", start=start)
    before, _, after = done.stderr.partition("[1/5]")
    assert len(outputs(folder)) == 3 and "| bpy" not in before and "microtess_addon" in after


def test_no_picture_in_a_folder_counts_as_skipped():
    assert bpy.path.extensions_image <= set(targets.COMPANIONS)
