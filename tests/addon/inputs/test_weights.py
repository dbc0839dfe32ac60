"""Vertex groups, read and written in bulk, against what Blender's API says one by one."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender import deform_verts
from microtess_addon.inputs.weights import Weights
from support.scenes import baked_copy, change, points, primitive, reopen, result, status


def table(mesh, groups):
    weights = np.zeros((len(mesh.vertices), groups))
    for vertex in mesh.vertices:
        for each in vertex.groups:
            weights[vertex.index, each.group] = each.weight
    return weights


def ramps(positions):
    """Linear on each face of a grid whose edges are 0.5 long, and 0 on most."""
    x, y = positions[:, :2].T
    tents = [1 - 2 * np.abs(each - peak) for each in (y, x) for peak in (0.5, -1, 0)]
    return np.clip(tents, 0, 1).T * (1, 0.9, 0.8, 0.7, 0.6, 0.5)


def weighted_grid():
    obj = primitive("grid", x_subdivisions=4, y_subdivisions=4)
    groups = [obj.vertex_groups.new() for _ in range(7)]
    weights = ramps(points(obj))
    for vertex, group in np.random.default_rng(0).permutation(np.argwhere(weights)).tolist():
        groups[group].add([vertex], weights[vertex, group], "REPLACE")
    return obj


def test_reading_gives_each_weight():
    obj = weighted_grid()
    weights = Weights(obj, obj.data)
    read = np.transpose([weights.of_group(name) for name in weights.names])
    assert np.array_equal(read, table(obj.data, 7))


@pytest.mark.parametrize("triangles", [False, True])
def test_a_result_has_the_blended_weights_and_no_others(triangles, tmp_path):
    obj = weighted_grid()
    if triangles:
        obj.modifiers.new("Triangles", "TRIANGULATE")
    # Over several of the core's runs, and then smaller, so that Blender frees what it was given.
    for factor in (21, 3):
        bpy.ops.microtess.add(factor=factor)
        expected = np.pad(ramps(points(obj)), ((0, 0), (0, 1)))
        found = table(result(obj), 7)
        assert np.allclose(found, expected, atol=1e-6)
        assert sum(len(each.groups) for each in result(obj).vertices) == (expected > 1e-6).sum()
    name = baked_copy(obj).name
    reopen(tmp_path)
    assert np.array_equal(table(bpy.data.objects[name].data, 7), found)


def test_groups_without_weights_stay_empty():
    obj = primitive("cube")
    obj.vertex_groups.new(name="Empty")
    bpy.ops.microtess.add(factor=2)
    assert not table(result(obj), 1).any()
    assert baked_copy(obj).vertex_groups.keys() == ["Empty"]


def test_another_layout_is_reported(monkeypatch):
    obj = weighted_grid()
    bpy.ops.microtess.add(factor=2)
    monkeypatch.setattr(deform_verts, "WEIGHTS_TYPE", 99)
    change(obj, factor=3)
    assert "stores meshes in a way that this Microtess does not know" in status(obj).error
