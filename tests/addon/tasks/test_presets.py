"""The command's presets do what the panel's do."""

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.inputs import micromeshes
from support import shapes
from support.image_writers import geo_tags, write_tiff
from support.jobs import tessellate
from support.scenes import points, primitive, write_png


def world_points(path):
    files.load(path)
    bpy.context.view_layer.update()
    obj = next(each for each in bpy.context.scene.objects if each.type == "MESH")
    return points(obj) @ np.array(obj.matrix_world)[:3, :3].T


@pytest.mark.parametrize("suffix", [".obj", ".glb", ".blend"])
def test_terrain_gets_the_land_s_size_and_metres(suffix, tmp_path):
    slope = 700 + np.linspace(0, 200, 40) + np.linspace(0, 100, 30)[:, None]
    land = write_tiff(tmp_path / "land.tif", slope.round(), "<i2", tags=geo_tags(50))
    primitive("plane")
    if suffix == ".blend":
        bpy.ops.microtess.add(factor=1)
    files.save(source := tmp_path / f"plane{suffix}")
    flags = "-o", tmp_path / "out.ply", "--preset", "terrain", "--height", land
    assert tessellate(source, *flags)["triangles"] < 3000
    found = world_points(tmp_path / "out.ply")
    assert found.min(axis=0) == pytest.approx((-1000, -750, 700), abs=1)
    assert found[found[:, 2].argmax()] == pytest.approx((1000, 750, 1000), abs=26)
    tessellate(source, *flags, "--strength", 2 * 65535, "--factor", 4)
    assert world_points(tmp_path / "out.ply")[:, 2].mean() == pytest.approx(1700, abs=5)


def test_micromesh_bakes_the_map_that_it_is_given(tmp_path):
    primitive("plane")
    files.save(tmp_path / "plane.obj")
    ramp = write_png(tmp_path / "ramp.png", shapes.ramp())
    flags = "--preset", "micromesh", "--height", ramp, "--strength", 0.5, "--midlevel", 0
    for name in ("out.ply", "out.blend"):
        summary = tessellate(tmp_path / "plane.obj", "-o", tmp_path / name, *flags)
        assert not any("no effect" in each for each in summary["warnings"])
    ramp.unlink()
    for name in ("out.ply", "out.blend"):
        assert world_points(tmp_path / name)[:, 2].max() == pytest.approx(0.5, abs=0.04)
    assert micromeshes.block_of(bpy.context.scene.objects[0])
