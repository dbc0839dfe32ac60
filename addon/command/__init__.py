"""The `microtess` command: the same in Blender, in its background mode and from pip."""

import json
import os
import sys
import time
from collections.abc import Sequence
from typing import TextIO

import bpy

from microtess.command import pattern_command, workers
from microtess.command.arguments import parse
from microtess.command.usage import UsageError

from . import micro, relief, running, tessellate
from .inputs import Report

COMMANDS = {
    "tessellate": tessellate.jobs,
    "relief": relief.jobs,
    "bake": micro.bake_jobs,
    "decode": micro.decode_jobs,
}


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


def _command_line(argv: Sequence[str]) -> list[str]:
    """What starts this process again, or nothing if a script has made up the arguments."""
    blender = bpy.app.binary_path
    line = [blender, *sys.argv[1:]] if blender else [sys.executable, *sys.orig_argv[1:]]
    return line if line[-len(argv) :] == list(argv) else []


def main(argv: Sequence[str]) -> int:
    """Returns 0 if all is done, 1 if anything failed and 2 for wrong usage. It takes over the
    process's standard streams, and replaces the open scene."""
    if list(argv[:1]) == ["pattern"]:
        return pattern_command.main(argv[1:])
    started, arguments = time.perf_counter(), parse(argv)
    if isinstance(arguments, int):
        return arguments
    summary: Report = {"triangles": 0, "vertices": 0}
    summary |= {name: [] for name in ("warnings", "errors", "skipped", "files")}
    out, log = private_streams(arguments.verbose)
    try:
        if workers.is_worker():
            workers.serve(arguments.verbose)
            return 0
        jobs = COMMANDS[arguments.command](arguments)
        running.run(jobs, summary, log, _command_line(argv), getattr(arguments, "jobs", 0))
    except UsageError as error:
        print(f"microtess: error: {error}", file=log, flush=True)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        summary["errors"].append(running.cause_of(error, log))
        print(f"microtess: error: {summary['errors'][-1]}", file=log, flush=True)
    if arguments.json:
        print(
            json.dumps(summary | {"seconds": round(time.perf_counter() - started, 3)}),
            file=out,
            flush=True,
        )
    return 1 if summary["errors"] else 0
