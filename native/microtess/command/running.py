"""Runs a command's jobs, one by one or side by side, and reports on them in order."""

import argparse
import functools
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from .. import core
from ..errors import MicrotessError
from ..writing import discard_drafts
from . import workers
from .usage import UsageError
from .workers import Crash, Pool

SUMMED = ("triangles", "vertices", "warnings", "bytes", "rays", "missed_rays")
OF_PRINTS = ("volume", "open_edges", "crossings", "lowered")
LARGEST = ("error", "rms_error", "max_error")
SLOW_TO_WRITE = 2_000_000

Report = dict[str, Any]
Announce = Callable[[Report], None]
"""Takes the counts and warnings before the file is written, which can take minutes."""


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    run: Callable[[Announce], Report]
    """It must be fit for pickle, to reach a worker."""
    obstacle: MicrotessError | None = None
    """Why it is not to be run. The others go on."""


class Skipped(MicrotessError):
    """Why something in a folder is passed over. It is listed, but is no failure."""


@dataclass(frozen=True)
class Outcome:
    report: Report = field(default_factory=dict)
    seconds: float = 0
    error: str = ""
    skipped: str = ""


def _made(report: Report) -> str:
    triangles = report["triangles"]
    made = f"{triangles:,} triangles" if triangles else f"{report['vertices']:,} vertices"
    return made + (f", within {report['error']:.3g}" if "error" in report else "")


def _announce(log: TextIO, report: Report) -> None:
    for warning in report["warnings"]:
        print(f"microtess: warning: {warning}", file=log, flush=True)
    if report["triangles"] > SLOW_TO_WRITE and "bytes" not in report:
        print(f"  Writing {_made(report)}...", file=log, flush=True)


def cause_of(error: Exception, log: TextIO) -> str:
    if isinstance(error, MicrotessError):
        return str(error)
    if isinstance(error, MemoryError):
        return core.OUT_OF_MEMORY
    if isinstance(error, OSError):
        return f"'{error.filename}' cannot be used ({error.strerror}); check its name and rights."
    traceback.print_exception(error, file=log)
    return f"Microtess has a fault ({error!r}); please report it."


def _attempt(job: Job, log: TextIO) -> Outcome:
    started = time.perf_counter()
    try:
        if job.obstacle:
            raise job.obstacle
        return Outcome(job.run(functools.partial(_announce, log)), time.perf_counter() - started)
    except Skipped as reason:
        return Outcome(skipped=str(reason))
    except Exception as error:
        return Outcome(error=cause_of(error, log))


def _record(job: Job, outcome: Outcome | Crash, summary: Report, log: TextIO) -> None:
    if isinstance(outcome, Crash):
        outcome = Outcome(
            error=f"Blender crashed or was killed (status {outcome.status}); check the file, or "
            "lower --max-triangles if memory ran out."
        )
    if outcome.skipped or outcome.error:
        word, name = ("skipped", "skipped") if outcome.skipped else ("error", "errors")
        summary[name].append(f"{job.source}: {outcome.skipped or outcome.error}")
        print(f"microtess: {word}: {summary[name][-1]}", file=log, flush=True)
        return
    report = outcome.report
    details = report.pop("details", ())
    summary["files"].append({"input": str(job.source), **report})
    for name, value in report.items():
        if name in SUMMED + OF_PRINTS:
            summary[name] = summary[name] + value if name in summary else value
        elif name in LARGEST:
            summary[name] = max(summary.get(name, 0), value)
        elif name == "size":
            summary[name] = list(map(max, summary.get(name, (0, 0, 0)), value))
    for line in (f"{_made(report)} -> {job.target} ({outcome.seconds:.1f} s)", *details):
        print(f"  {line}", file=log, flush=True)


def run(
    jobs: list[Job], summary: Report, log: TextIO, worker: Sequence[str] = (), most: int = 0
) -> None:
    """With the command line of a `worker`, several jobs run in processes of their own: at `most`
    so many at once, or else one for each core."""
    real, pool = [job for job in jobs if not job.obstacle], None
    with ExitStack() as stack:
        if worker and len(real) > 1:
            pool = Pool(
                worker,
                [functools.partial(_attempt, job) for job in real],
                most or core.new_job().threads,
                lacked_memory=lambda outcome: core.OUT_OF_MEMORY in outcome.error,
                clear_up=lambda number: discard_drafts(real[number].target),
            )
            stack.enter_context(pool)
        numbers = iter(range(len(real)))
        for place, job in enumerate(jobs, 1):
            print(f"[{place}/{len(jobs)}] {job.source}", file=log, flush=True)
            if pool and not job.obstacle:
                _record(job, pool.result(next(numbers), log), summary, log)
            else:
                _record(job, _attempt(job, log), summary, log)


def private_streams(verbose: bool) -> tuple[TextIO, TextIO]:
    """Our own copies of stdout and stderr. Blender prints from C, even at exit, so it loses the
    real ones for good."""
    sys.stdout.flush()
    out, log = (os.fdopen(os.dup(number), "w", errors="backslashreplace") for number in (1, 2))
    noise = 2 if verbose else os.open(os.devnull, os.O_WRONLY)
    os.dup2(noise, 1)
    os.dup2(noise, 2)
    # Importers print. On a Windows console Python's own streams would now raise, and in a pipe
    # they would on a name outside the local code page.
    sys.stdout, sys.stderr = (
        os.fdopen(number, "w", 1, errors="backslashreplace", closefd=False) for number in (1, 2)
    )
    return out, log


def as_worker(line: list[str], argv: Sequence[str]) -> list[str]:
    """The process's command line, or nothing if a script has made up the arguments."""
    return line if line[-len(argv) :] == list(argv) else []


def main(
    arguments: argparse.Namespace,
    jobs_of: Callable[[argparse.Namespace], list[Job]],
    worker: Sequence[str],
) -> int:
    """Runs a command, and returns its exit status. It takes over the process's standard streams.
    `worker` is the command line that starts this process again, if there is any."""
    started = time.perf_counter()
    summary: Report = {"triangles": 0, "vertices": 0}
    summary |= {name: [] for name in ("warnings", "errors", "skipped", "files")}
    out, log = private_streams(arguments.verbose)
    try:
        if workers.is_worker():
            workers.serve(arguments.verbose)
            return 0
        run(jobs_of(arguments), summary, log, worker, getattr(arguments, "jobs", 0))
    except UsageError as error:
        print(f"microtess: error: {error}", file=log, flush=True)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        summary["errors"].append(cause_of(error, log))
        print(f"microtess: error: {summary['errors'][-1]}", file=log, flush=True)
    if arguments.json:
        print(
            json.dumps(summary | {"seconds": round(time.perf_counter() - started, 3)}),
            file=out,
            flush=True,
        )
    return 1 if summary["errors"] else 0
