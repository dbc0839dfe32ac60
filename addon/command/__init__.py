"""The `microtess` command: the same in Blender, in its background mode and from pip."""

import functools
import json
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import TextIO

from microtess import MicrotessError
from microtess.command import pattern_command
from microtess.command.usage import UsageError

from ..rebuild.status import message_of
from . import micro, relief, tessellate
from .arguments import given_settings, parser
from .inputs import Job, Report, Skipped

COMMANDS = {
    "tessellate": tessellate.jobs,
    "relief": relief.jobs,
    "bake": micro.bake_jobs,
    "decode": micro.decode_jobs,
}
SUMMED = ("triangles", "vertices", "warnings", "bytes", "rays", "missed_rays")
OF_PRINTS = ("volume", "open_edges", "crossings", "lowered")
LARGEST = ("error", "rms_error", "max_error")
SLOW_TO_WRITE = 2_000_000


def _made(report: Report) -> str:
    triangles = report["triangles"]
    made = f"{triangles:,} triangles" if triangles else f"{report['vertices']:,} vertices"
    return made + (f", within {report['error']:.3g}" if "error" in report else "")


def _announce(log: TextIO, report: Report) -> None:
    for warning in report["warnings"]:
        print(f"microtess: warning: {warning}", file=log, flush=True)
    if report["triangles"] > SLOW_TO_WRITE and "bytes" not in report:
        print(f"  Writing {_made(report)}...", file=log, flush=True)


def _cause(error: Exception, log: TextIO) -> str:
    if isinstance(error, MicrotessError | MemoryError):
        return message_of(error)
    if isinstance(error, OSError):
        return f"'{error.filename}' cannot be used ({error.strerror}); check its name and rights."
    traceback.print_exception(error, file=log)
    return f"Microtess has a fault ({error!r}); please report it."


def _run(jobs: list[Job], summary: Report, log: TextIO) -> None:
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {job.source}", file=log, flush=True)
        started = time.perf_counter()
        try:
            report = job.run(functools.partial(_announce, log))
        except Skipped as reason:
            summary["skipped"].append(f"{job.source}: {reason}")
            print(f"microtess: skipped: {summary['skipped'][-1]}", file=log, flush=True)
            continue
        except Exception as error:
            summary["errors"].append(f"{job.source}: {_cause(error, log)}")
            print(f"microtess: error: {summary['errors'][-1]}", file=log, flush=True)
            continue
        details = report.pop("details", ())
        summary["files"].append({"input": str(job.source), **report})
        for name, value in report.items():
            if name in SUMMED + OF_PRINTS:
                summary[name] = summary[name] + value if name in summary else value
            elif name in LARGEST:
                summary[name] = max(summary.get(name, 0), value)
            elif name == "size":
                summary[name] = list(map(max, summary.get(name, (0, 0, 0)), value))
        seconds = time.perf_counter() - started
        for line in (f"{_made(report)} -> {job.target} ({seconds:.1f} s)", *details):
            print(f"  {line}", file=log, flush=True)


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


def main(argv: Sequence[str]) -> int:
    """Returns 0 if all is done, 1 if anything failed and 2 for wrong usage. It takes over the
    process's standard streams, and replaces the open scene."""
    if list(argv[:1]) == ["pattern"]:
        return pattern_command.main(argv[1:])
    started, out, log = time.perf_counter(), None, sys.stderr
    summary: Report = {"triangles": 0, "vertices": 0}
    summary |= {name: [] for name in ("warnings", "errors", "skipped", "files")}
    try:
        arguments = parser().parse_args(argv)
        given_settings(arguments)
        out, log = private_streams(arguments.verbose)
        _run(COMMANDS[arguments.command](arguments), summary, log)
    except SystemExit:
        return 0
    except UsageError as error:
        print(f"microtess: error: {error}", file=log, flush=True)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        summary["errors"].append(_cause(error, log))
        print(f"microtess: error: {summary['errors'][-1]}", file=log, flush=True)
    if out and arguments.json:
        print(
            json.dumps(summary | {"seconds": round(time.perf_counter() - started, 3)}),
            file=out,
            flush=True,
        )
    return 1 if summary["errors"] else 0
