import argparse
import os
import sys

import bpy

import microtess_addon
from microtess import core

from . import (
    accuracy,
    allocator,
    command,
    elevation,
    everyday,
    flyover,
    levels,
    materials,
    micro_filter,
    micro_sizes,
    micro_tolerance,
    models,
    pictures,
    playback,
    printing,
    rebuild,
    scenes,
)

BENCHMARKS = {
    each.__name__: each
    for each in (
        everyday.everyday,
        everyday.tenfold,
        models.models,
        pictures.pictures,
        pictures.pictures_in_eevee,
        pictures.first_sample,
        rebuild.head,
        rebuild.dense_cage,
        materials.materials,
        playback.fox,
        playback.large_fox,
        flyover.flyover,
        flyover.dolly,
        command.command,
        command.folders,
        command.outputs,
        elevation.elevation,
        accuracy.terrains,
        accuracy.terrain_speed,
        accuracy.large_terrain_speed,
        accuracy.head_error,
        levels.lods,
        levels.normal_map,
        printing.knob,
        printing.large_prints,
        micro_sizes.micro_head,
        micro_sizes.micro_scaling,
        micro_sizes.micro_skull,
        micro_tolerance.micro_dense,
        micro_filter.micro_checker,
    )
}
ON_GENERATED_SCENES = (
    "everyday",
    "tenfold",
    "dense_cage",
    "materials",
    "elevation",
    "terrain_speed",
    "large_terrain_speed",
    "micro_checker",
    "knob",
    "large_prints",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="build.py bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}")
    # Blender's own messages would break up the tables.
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    microtess_addon.register()
    job = core.new_job()
    vectors = core.ffi.string(core.library().mt_instruction_set(job)).decode()
    machine = f"{job.threads} threads, {vectors}, {allocator.describe()}"
    print(f"Blender {bpy.app.version_string}, {machine}", file=out)
    for name in names:
        if name not in ON_GENERATED_SCENES and not scenes.ASSETS.exists():
            print(f"Skipping {name}: ../shared/assets is not there.", file=sys.stderr)
            continue
        scenes.empty_scene()
        print(f"\n## {name}\n\n{(BENCHMARKS[name].__doc__ or '').splitlines()[0]}\n", file=out)
        for line in scenes.as_markdown(BENCHMARKS[name]()):
            print(line, file=out)


main()
