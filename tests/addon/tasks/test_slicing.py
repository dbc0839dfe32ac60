"""PrusaSlicer takes the prints as they are. Slow: `python build.py test -m slow`."""

import os
import re
import shutil
import subprocess

import pytest

from support.data import shared
from support.jobs import summary_of

pytestmark = pytest.mark.slow
# What it lists only for a mesh that it has repaired, or that is open.
REPAIRS = {
    "open_edges",
    "degenerate_facets",
    "edges_fixed",
    "facets_removed",
    "facets_reversed",
    "backwards_edges",
}
# It says this when rounding trips its own perimeters and it tries again, which sound meshes meet at
# one layer height and not at the next.
OWN_ROUNDING = "[warning] Detected non-planar Voronoi diagram, input polygons will be rotated"
KNURL, BRICKS = "cases/maps/knurl.png", "assets/tiling/Bricks066_2K_Displacement.jpg"
PARTS = {
    "block.stl": ("cases/maps/studs.png", "--strength 2"),
    "bracket.stl": (KNURL, "--uv-scale 8 --skip-holes 5"),
    "cube.stl": (BRICKS, "--tolerance 0.08"),
    "cube_inside_out.stl": (KNURL, ""),
    "knob.stl": (KNURL, "--uv-scale 4 --tolerance 0.03 --phong 0.5 --skip-top 5"),
    "part.3mf": (KNURL, "--uv-scale 2"),
    "plate20.stl": ("cases/maps/dot.png", "--strength -0.5"),
    "plate40.stl": ("cases/maps/dot.png", "--fade 1"),
    "slot.stl": ("cases/maps/white.png", "--strength 1"),
    "vase.stl": (BRICKS, "--strength 1.5 --tolerance 0.15 --skip-inside"),
}
PICTURES = {
    "assets/height/st_helens_f32.tif": "--land-width 9800",
    "assets/head/Map-COL.jpg": "--size 40",
    "cases/terrain/void_nan.tif": "--size 40",
}


def slicer(*arguments):
    if not shutil.which("prusa-slicer"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs prusa-slicer")
    done = subprocess.run(
        ["prusa-slicer", *map(str, arguments)], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def facts(path):
    return dict(re.findall(r"^(\w+) = +(\S+)$", slicer("--info", path), re.MULTILINE))


def assert_slices(name, source, flags, output):
    summary = summary_of(source, "-o", output, *flags, name=name)
    assert not summary["errors"] and (summary["open_edges"], summary["crossings"]) == (0, 0)
    found = facts(output)
    assert found["manifold"] == "yes" and not REPAIRS & set(found), found
    assert (int(found["number_of_facets"]), found["number_of_parts"]) == (summary["triangles"], "1")
    size = [float(found[f"size_{axis}"]) for axis in "xyz"]
    assert size == pytest.approx(summary["size"], abs=1e-3)
    assert float(found["volume"]) == pytest.approx(summary["volume"], rel=1e-3)
    gcode = output.with_suffix(".gcode")
    quick = "--layer-height 0.35 --perimeters 1 --fill-density 0 --top-solid-layers 0"
    log = slicer("--export-gcode", *quick.split(), "--loglevel", 2, "-o", gcode, output)
    log = log.replace(OWN_ROUNDING, "")
    assert not re.search("warning|error|repair|empty layer", log, re.IGNORECASE), log
    heights = re.findall(r"^;Z:(\S+)", gcode.read_text(), re.MULTILINE)
    assert float(heights[-1]) == pytest.approx(size[2], abs=0.7)


def test_every_part_is_tried_and_a_repair_would_show():
    assert {each.name for each in shared("cases/parts").iterdir()} == set(PARTS)
    assert REPAIRS & set(facts(shared("cases/parts/cube_inside_out.stl")))


@pytest.mark.parametrize("name", PARTS)
def test_a_textured_part_slices_without_repairs(name, tmp_path):
    height, more = PARTS[name]
    flags = "--preset", "print", "--height", shared(height), *more.split()
    assert_slices("tessellate", shared(f"cases/parts/{name}"), flags, tmp_path / name)


@pytest.mark.parametrize("name", PICTURES)
def test_a_relief_slices_without_repairs(name, tmp_path):
    assert_slices("relief", shared(name), PICTURES[name].split(), tmp_path / "relief.stl")
