"""Simplify gives the viewport and renders other cages."""

import bpy
import numpy as np
import pytest

from support.scenes import (
    camera,
    points,
    primitive,
    render,
    set_up_render,
    without_addon,
)

ops = bpy.ops.microtess


@pytest.mark.parametrize("limits", [(1, 6), (6, 1), (0, 2)])
def test_freeze_under_simplify_renders_as_before(limits, tmp_path):
    obj, scene = primitive("cube"), set_up_render(size=32, samples=1)
    camera((3, -5, 2))
    subdivision = obj.modifiers.new("Subdivision", "SUBSURF")
    subdivision.levels = subdivision.render_levels = 3
    scene.render.use_simplify = True
    scene.render.simplify_subdivision, scene.render.simplify_subdivision_render = limits
    # With a shape key, the render's cage is also read for the reference pose.
    obj.shape_key_add()
    lump = bpy.data.images.new("Lump", 2, 2)
    ops.add(factor=2, height=lump.name, midlevel=1, strength=0.4)
    before, shown = render(tmp_path), len(points(obj))
    ops.freeze()
    with without_addon():
        assert np.array_equal(render(tmp_path)[..., 3], before[..., 3])
    ops.unfreeze()
    assert (len(points(obj)), scene.render.simplify_subdivision) == (shown, limits[0])
