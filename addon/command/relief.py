"""`microtess relief`."""

import argparse
import functools

from microtess.command.arguments import given_settings
from microtess.command.running import Announce, Job, Report
from microtess.formats.kinds import format_of
from microtess.progress import finish
from microtess.solid.relief import Options
from microtess.writing import refuse_input

from ..actions import files
from ..tasks import checking, reliefs
from .inputs import with_check


def jobs(arguments: argparse.Namespace) -> list[Job]:
    format_of(arguments.output)
    refuse_input(arguments.output, [arguments.input])
    make = functools.partial(_make, arguments, Options(**given_settings(arguments)))
    return [Job(arguments.input, arguments.output, make)]


def _make(arguments: argparse.Namespace, options: Options, announce: Announce) -> Report:
    files.empty_scene()
    _, relief = finish(reliefs.add(arguments.input, options))
    report = {
        "triangles": len(relief.triangles),
        "vertices": len(relief.vertices),
        "error": relief.error,
        "kind": relief.kind,
        "warnings": relief.warnings,
        "details": [relief.description],
    }
    report = with_check(report, checking.check(selected=False))
    announce(report)
    files.save(arguments.output, [arguments.input])
    return report | {"outputs": [str(arguments.output)]}
