"""USD, PLY and STL get the results that were built for the export, without a second build."""

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.rebuild import storing
from support import shapes
from support.jobs import tessellate
from support.scenes import faces, need_format, points, primitive, reopen, write_png

ops = bpy.ops.microtess


@pytest.mark.parametrize("suffix", [".usdc", ".ply", ".stl"])
def test_a_result_is_built_once(suffix, tmp_path, monkeypatch):
    need_format(suffix)
    primitive("plane").data.shade_smooth()
    source, fills, fill = reopen(tmp_path), [], storing.fill
    monkeypatch.setattr(storing, "fill", lambda *given: fills.append(1) or fill(*given))
    flags = "--height", write_png(tmp_path / "ramp.png", shapes.ramp()), "--strength", 1
    tessellate(source, "-o", tmp_path / f"out{suffix}", *flags, "--factor", 8, "--midlevel", 0)
    assert len(fills) == 1
    assert b"custom_normal" not in (tmp_path / f"out{suffix}").read_bytes()
    files.load(tmp_path / f"out{suffix}")
    (obj,) = (each for each in bpy.context.scene.objects if each.type == "MESH")
    x, _, z = np.transpose(points(obj))
    assert len(x) == 81 and z[abs(x) < 0.9] == pytest.approx((x[abs(x) < 0.9] + 1) / 2, abs=0.01)


def test_usd_keeps_the_render_s_levels_of_other_modifiers(tmp_path):
    need_format(".usdc")
    above = primitive("plane").modifiers.new("Subdivision", "SUBSURF")
    above.levels, above.render_levels = 1, 2
    ops.add(factor=2)
    ops.export(filepath=str(tmp_path / "out.usdc"))
    files.load(tmp_path / "out.usdc")
    assert [faces(each) for each in bpy.context.scene.objects if each.type == "MESH"] == [16 * 8]
