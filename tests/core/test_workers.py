"""The pool of worker processes, on tasks that need no Blender."""

import functools
import io
import os
import sys
import time

import pytest

from microtess import core
from microtess.command import workers
from microtess.command.workers import Crash, Pool

# Tasks are pickled by this module's name, so a worker needs the same places to import from.
WORKER = [
    sys.executable,
    "-c",
    f"import sys; sys.path[:] = {sys.path!r}\n"
    "from microtess.command import workers; workers.serve(False)",
]
GIB = 1 << 30


def run(*tasks, most=3):
    log, cut_off = io.StringIO(), []
    with Pool(WORKER, tasks, most, lambda result: result == "starved", cut_off.append) as pool:
        return [pool.result(number, log) for number in range(len(tasks))], log.getvalue(), cut_off


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def relay(folder, number, log):
    """Each ends only after the next, so they must run at once."""
    if number < 2:
        wait_for(folder / str(number + 1))
    print(f"Größe {number}", file=log)
    (folder / str(number)).touch()
    return number


def test_tasks_run_at_once_and_report_in_order(tmp_path):
    results, log, _ = run(*(functools.partial(relay, tmp_path, number) for number in range(3)))
    assert (results, log) == ([0, 1, 2], "Größe 0\nGröße 1\nGröße 2\n")


def crash(log):
    print("begun", file=log, flush=True)
    os._exit(9)


def starve_once(mark, _log):
    tried = mark.exists()
    mark.touch()
    return "fed" if tried else "starved"


def test_a_crash_takes_no_other_task_and_a_starved_one_gets_a_second_try(tmp_path):
    results, log, cut_off = run(crash, functools.partial(starve_once, tmp_path / "m"), bool, most=2)
    assert (results, log, set(cut_off)) == ([Crash(9), "fed", True], "begun\n", {0})


def hold_memory(folder, number, _log):
    """Returns how many tasks held their memory at once."""
    (folder / f"started{number}").touch()
    for other in range(3):
        wait_for(folder / f"started{other}")
    # The earliest task never waits, so it asks first here.
    if number:
        wait_for(folder / "first")
    for gate in core.memory_gates:
        gate(3 * GIB // workers.PEAK_FACTOR)
    (own := folder / f"holds{number}").touch()
    (folder / "first").touch()
    time.sleep(0.1)
    count = len(list(folder.glob("holds*")))
    own.unlink()
    return count


@pytest.mark.parametrize("memory", [4 * GIB, 12 * GIB])
def test_large_tasks_take_turns(memory, tmp_path, monkeypatch):
    """The first has room for none of them, and the second for one."""
    monkeypatch.setattr(workers, "machine_memory", lambda: memory)
    assert run(*(functools.partial(hold_memory, tmp_path, each) for each in range(3)))[0] == [1] * 3
