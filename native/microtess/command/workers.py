"""Runs tasks side by side in copies of this process, and gives their results in order.

The pool and its workers talk through files in a private folder, since Windows cannot wait on
several pipes. A worker reads its standard input only to learn which task is next, or that it may go
on, and ends when that closes."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from .. import core

Task = Callable[[TextIO], Any]
"""Writes its messages to the stream. It and its result must be fit for pickle."""

FOLDER_VARIABLE = "MICROTESS_WORKER_FOLDER"
POLL_SECONDS = 0.004
# What a worker's Blender takes, and what a task may add to that without asking.
WORKER_BYTES, FREE_BYTES = 300 << 20, 200 << 20
# A task's peak, as a multiple of what it passes to core.require_memory. Exporters copy a mesh.
PEAK_FACTOR = 4
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    """In bytes. In a container it is the container's limit."""
    if sys.platform == "win32":
        # MEMORYSTATUSEX begins with its own size, and its second word is the total.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limits)


@dataclass(frozen=True)
class Crash:
    """The result of a task whose process ended."""

    status: int


class _Terminated(KeyboardInterrupt):
    pass


def _raise_terminated(*_: object) -> None:
    raise _Terminated


@dataclass(eq=False)
class _Worker:
    process: "subprocess.Popen[bytes]"
    task: int | None = None
    granted: int = 0
    """The bytes that its task may use."""

    def send(self, line: object) -> None:
        assert self.process.stdin
        # If it has ended, the next poll finds that.
        with suppress(OSError):
            self.process.stdin.write(f"{line}\n".encode())


class Pool:
    """Use it in a `with` block, and ask for each result in turn.

    The workers share half of the machine's memory. A task that would exceed that waits, unless it
    is the earliest. One that crashes or lacks memory beside others is tried once more, alone."""

    def __init__(
        self,
        command: Sequence[str],
        tasks: Sequence[Task],
        most: int,
        lacked_memory: Callable[[Any], bool],
        clear_up: Callable[[int], None],
    ) -> None:
        """`command` starts a process that calls `serve`, and at `most` so many run. `clear_up` gets
        the number of each task that is cut off."""
        self._command, self._tasks = command, tasks
        self._lacked_memory, self._clear_up = lacked_memory, clear_up
        memory = machine_memory() // 2
        self._size = max(min(most, len(tasks), memory // (WORKER_BYTES + FREE_BYTES)), 1)
        self._room = memory - self._size * WORKER_BYTES
        self._waiting = list(range(len(tasks)))
        self._alone: set[int] = set()
        self._results: dict[int, Any] = {}
        self._workers: list[_Worker] = []

    def __enter__(self) -> "Pool":
        with ExitStack() as stack:
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, _raise_terminated)
                stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            folder = tempfile.TemporaryDirectory(prefix="microtess-", ignore_cleanup_errors=True)
            self._folder = Path(stack.enter_context(folder))
            _post(self._folder / "tasks", self._tasks)
            self._closing = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._closing:
            for worker in self._workers:
                worker.process.terminate()
            for worker in list(self._workers):
                self._dismiss(worker)
        if kind is _Terminated:
            signal.raise_signal(signal.SIGTERM)

    def result(self, number: int, log: TextIO) -> Any:
        """Waits for a task, and passes its messages on as they come."""
        path, shown = self._folder / f"{number}.log", 0
        while True:
            self._attend()
            is_done = number in self._results
            # A second try writes the same messages again, and those are not shown twice.
            with suppress(FileNotFoundError), path.open("rb") as stream:
                stream.seek(shown)
                lines = stream.read()
                lines = lines if is_done else lines[: lines.rfind(b"\n") + 1]
                shown += len(lines)
                print(lines.decode(errors="replace"), end="", file=log, flush=True)
            if is_done:
                return self._results.pop(number)
            time.sleep(POLL_SECONDS)

    def _busy(self) -> dict[int, _Worker]:
        return {each.task: each for each in self._workers if each.task is not None}

    def _attend(self) -> None:
        for number, worker in self._busy().items():
            self._collect(number, worker)
        for place, (number, worker) in enumerate(sorted(self._busy().items())):
            if (request := self._folder / f"{number}.need").exists():
                need, others = _fetch(request), set(self._workers) - {worker}
                if not place or need + sum(each.granted for each in others) <= self._room:
                    request.unlink()
                    worker.granted = need
                    worker.send("go")
        while self._waiting and self._may_start(self._waiting[0]):
            idle = next((each for each in self._workers if each.task is None), None)
            worker = idle or self._hire()
            worker.task, worker.granted = self._waiting.pop(0), FREE_BYTES
            worker.send(worker.task)

    def _may_start(self, number: int) -> bool:
        busy = self._busy()
        return not busy or (len(busy) < self._size and not self._alone & {number, *busy})

    def _collect(self, number: int, worker: _Worker) -> None:
        """Takes a task's result, if it has one by now."""
        status, done = worker.process.poll(), self._folder / f"{number}.done"
        if done.exists():
            result, worker.task = _fetch(done), None
            done.unlink()
        elif status is not None:
            result = Crash(status)
        else:
            return
        is_starved = isinstance(result, Crash) or self._lacked_memory(result)
        # An allocator may keep what a large task has freed.
        if is_starved or worker.granted > max(self._room // self._size, FREE_BYTES):
            self._dismiss(worker)
        worker.granted = 0
        if is_starved and self._size > 1 and number not in self._alone:
            self._alone.add(number)
            self._waiting = sorted([number, *self._waiting])
        else:
            self._results[number] = result

    def _hire(self) -> _Worker:
        # What a worker leaves in its temporary folder goes with ours.
        variables = dict.fromkeys((FOLDER_VARIABLE, "TMPDIR", "TEMP", "TMP"), str(self._folder))
        process = subprocess.Popen(
            self._command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # numpy's idle threads would spin on the cores of the other workers.
            env={**os.environ, **variables, "OPENBLAS_NUM_THREADS": "1"},
        )
        self._workers.append(_Worker(process))
        return self._workers[-1]

    def _dismiss(self, worker: _Worker) -> None:
        worker.process.terminate()
        worker.process.communicate()
        self._workers.remove(worker)
        if worker.task is not None:
            (self._folder / f"{worker.task}.need").unlink(missing_ok=True)
            self._clear_up(worker.task)


def _post(path: Path, value: object) -> None:
    """Has the file appear whole."""
    draft = path.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(value))
    draft.replace(path)


def _fetch(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


@dataclass
class _Claim:
    """What a worker's task has required so far."""

    path: Path
    need: int = 0
    granted: int = FREE_BYTES

    def add(self, size: int) -> None:
        """Waits until the pool has room for this much more."""
        self.need += PEAK_FACTOR * size
        if self.need > self.granted:
            self.granted = self.need + FREE_BYTES
            _post(self.path, self.granted)
            if not sys.stdin.readline():
                raise KeyboardInterrupt


def is_worker() -> bool:
    return FOLDER_VARIABLE in os.environ


def serve(logs_all: bool) -> None:
    """Does the pool's tasks until it has no more. With `logs_all`, whatever the process prints
    counts among a task's messages."""
    folder = Path(os.environ[FOLDER_VARIABLE])
    tasks = _fetch(folder / "tasks")
    for number in map(int, iter(sys.stdin.readline, "")):
        core.memory_gates[:] = [_Claim(folder / f"{number}.need").add]
        path = folder / f"{number}.log"
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as log:
            for descriptor in (1, 2) if logs_all else ():
                os.dup2(log.fileno(), descriptor)
            result = tasks[number](log)
        _post(folder / f"{number}.done", result)
