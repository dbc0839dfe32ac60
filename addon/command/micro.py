"""`microtess bake` and `microtess decode`."""

import argparse
import functools
from pathlib import Path
from typing import Any

import bpy

import microtess
from microtess import MicrotessError
from microtess.command.arguments import given_settings
from microtess.command.running import Announce, Job, Report
from microtess.command.usage import UsageError
from microtess.formats.kinds import FORMATS, format_of
from microtess.micro.baking import Options
from microtess.progress import finish
from microtess.settings import BAKE_OPTIONS, MAX_LEVEL, STORED_TRIANGLES
from microtess.writing import refuse_input

from ..actions import files, settling
from ..inputs import micromeshes
from ..micro import baking, characters, exchange
from ..micro.material import INPUTS
from ..micro.reports import describe
from ..modifier import modifiers
from ..rebuild import runtime
from . import drivers
from .inputs import chosen_objects, load_image
from .tessellate import results_of


def _dense_objects(name: str) -> list[Any]:
    if Path(name).is_file() or (
        name not in bpy.data.objects and Path(name).suffix.lower() in FORMATS
    ):
        found = [
            each for each in files.add(Path(name)) if each.type == "MESH" and not each.hide_render
        ]
        drivers.hold()
    else:
        found = chosen_objects([name])
    if not found:
        raise MicrotessError(f"'{name}' has no mesh; choose another dense mesh.")
    return found


def _bake(arguments: argparse.Namespace, announce: Announce) -> Report:
    source, target, values = arguments.input, arguments.output, given_settings(arguments)
    given = {name: values.pop(name) for name in BAKE_OPTIONS if name in values}
    high, colour, count, donor = (
        given.pop(name, None) for name in ("high", "color", "cage_triangles", "palette")
    )
    palettes = microtess.load_palettes(donor) if donor else []
    if donor and not palettes:
        raise MicrotessError(f"'{donor}' has no palette; choose a coloured micro-mesh.")
    drivers.load(source)
    objects = [
        each
        for each in chosen_objects(arguments.objects)
        if arguments.objects or not each.hide_render
    ]
    dense = _dense_objects(high) if high else []
    if "height" in values:
        values["height"] = load_image(values["height"])
    request = baking.Request(
        options=Options(**given, palettes=palettes),
        high=dense,
        colour=colour and load_image(colour),
        cage_triangles=count or 0,
        settings=values,
        shows_levels=target.suffix.lower() != exchange.SUFFIX,
    )
    cages = [
        each for each in objects if each not in dense and (each.data.polygons or each.modifiers)
    ]
    if not cages:
        raise MicrotessError("The file has no mesh to be the cage; name one with --object.")
    outcomes = finish(baking.bake(cages, request))
    drivers.refuse_steps()
    baked = [each for each in bpy.context.selected_objects if micromeshes.block_of(each)]
    warnings = [f"'{each.obj.name}': {warning}" for each in outcomes for warning in each.warnings]
    if target.suffix.lower() == exchange.SUFFIX:
        blocked = drivers.why_one_frame()
        animated, more = finish(characters.read(baked, with_clips=not blocked))
        more += [f"The animation is left out. {blocked}"] if blocked else []
        microtess.save(target, animated)
        warnings += more
    else:
        files.save(target)
    models = [
        runtime.current().sources.micromesh(micromeshes.block_of(each)).model for each in baked
    ]
    report = {
        "triangles": sum(each.triangle_count for each in models),
        "vertices": sum(each.vertex_count for each in models),
        "levels": max(each.lattice.top for each in models),
        "bytes": target.stat().st_size,
        **{
            name: max(getattr(each.baked, name) for each in outcomes)
            for name in ("rms_error", "max_error")
        },
        **{
            name: sum(getattr(each.baked, name) for each in outcomes)
            for name in ("rays", "missed_rays")
        },
    }
    report["warnings"] = warnings
    announce(report)
    return report | {"outputs": [str(target)], "details": describe(report)[1:]}


def bake_jobs(arguments: argparse.Namespace) -> list[Job]:
    if arguments.output.suffix.lower() not in (exchange.SUFFIX, ".blend"):
        raise UsageError("The output of bake must be a .mtess or a .blend file.")
    others = [Path(getattr(arguments, name)) for name in ("high", "palette") if name in arguments]
    refuse_input(arguments.output, [arguments.input, *others])
    return [Job(arguments.input, arguments.output, functools.partial(_bake, arguments))]


def _lost_channels(obj: Any) -> list[str]:
    """A warning if the object's material varies in more than colour, which exporters leave out."""
    colouring = runtime.current().sources.micromesh(micromeshes.block_of(obj)).model.colouring
    names = ", ".join(INPUTS[name] for name in (colouring.varying[1:] if colouring else ()))
    warning = f"'{obj.name}': This format's materials cannot vary by vertex in {names}; use .blend."
    return [warning] if names else []


def _decode(arguments: argparse.Namespace, announce: Announce) -> Report:
    values = given_settings(arguments)
    budget = values.get("max_triangles", STORED_TRIANGLES)
    files.empty_scene()
    ours = exchange.load(arguments.input, values.get("level", MAX_LEVEL), budget, takes_timing=True)
    for modifier in ours:
        modifiers.write_values(modifier, {"mode": "fixed", "max_triangles": budget})
    finish(settling.settle(ours))
    report = results_of(ours)
    if format_of(arguments.output) != ".blend":
        report["warnings"] += [warning for each in ours for warning in _lost_channels(each.id_data)]
    announce(report)
    files.save(arguments.output, [arguments.input])
    return report | {"outputs": [str(arguments.output)]}


def decode_jobs(arguments: argparse.Namespace) -> list[Job]:
    format_of(arguments.output)
    refuse_input(arguments.output, [arguments.input])
    return [Job(arguments.input, arguments.output, functools.partial(_decode, arguments))]
