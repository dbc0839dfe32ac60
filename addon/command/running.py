"""Runs a command's jobs, one by one or side by side, and reports on them in order."""

import functools
import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TextIO

from microtess import MicrotessError, core
from microtess.command.workers import Crash, Pool
from microtess.writing import discard_drafts

from ..rebuild.status import message_of
from .inputs import Job, Report, Skipped

SUMMED = ("triangles", "vertices", "warnings", "bytes", "rays", "missed_rays")
OF_PRINTS = ("volume", "open_edges", "crossings", "lowered")
LARGEST = ("error", "rms_error", "max_error")
SLOW_TO_WRITE = 2_000_000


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
    if isinstance(error, MicrotessError | MemoryError):
        return message_of(error)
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
