"""Where Add puts the modifier, and the Subdivision that sculpt maps need."""

import bpy
import numpy as np
import pytest
from mathutils.bvhtree import BVHTree

from microtess_addon.blender.graph import Graph
from support import scenes

ops = bpy.ops.microtess


def smooth_by_angle(obj):
    """As Shade Auto Smooth adds it. Some builds of Blender come without that asset."""
    tree = bpy.data.node_groups.new("Smooth by Angle", "GeometryNodeTree")
    for way in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")
    graph = Graph(tree)
    gentle = graph.node("GeometryNodeInputMeshEdgeAngle").math("LESS_THAN", 0.52)
    mesh = graph.node(
        "GeometryNodeSetShadeSmooth", graph.node("NodeGroupInput"), None, gentle, domain="EDGE"
    )
    graph.node("NodeGroupOutput", mesh)
    modifier = obj.modifiers.new("Smooth by Angle", "NODES")
    modifier.node_group, modifier.use_pin_to_last = tree, True


def stack(obj):
    return [(each.name, each.use_pin_to_last) for each in obj.modifiers]


def test_add_goes_below_smooth_by_angle_and_above_other_pinned_modifiers():
    obj = scenes.primitive("cylinder", smooth=True)
    obj.modifiers.new("Triangulate", "TRIANGULATE").use_pin_to_last = True
    smooth_by_angle(obj)
    before = stack(obj)
    ops.add(phong=0.5, factor=8)
    assert obj.modifiers.keys() == ["Smooth by Angle", "Microtess", "Triangulate"]
    assert np.ptp(scenes.points(obj), axis=0) == pytest.approx((2, 2, 2), abs=1e-3)
    ops.remove()
    assert stack(obj) == before


def test_the_sculpt_preset_lies_on_the_catmull_clark_surface():
    (obj,) = scenes.load_model("spot/spot_control_mesh.obj")
    limit = obj.modifiers.new("Limit", "SUBSURF")
    limit.levels = 5
    mesh = scenes.result(obj)
    tree = BVHTree.FromPolygons(
        [v.co[:] for v in mesh.vertices], [f.vertices[:] for f in mesh.polygons]
    )
    obj.modifiers.remove(limit)
    ops.preset(task="SCULPT")
    points = scenes.points(obj)
    misses = np.array([tree.find_nearest(each)[3] for each in points[::50].tolist()])
    assert np.sqrt(np.mean(misses**2)) < 1.5e-4 * np.linalg.norm(np.ptp(points, axis=0))


def test_subdivide_adds_changes_and_removes_one_modifier():
    obj = scenes.primitive("cube")
    ops.add(subdivide=1, factor=1)
    assert scenes.faces(obj) == 2 * 24 and scenes.status(obj).settings.phong == 0.5
    ops.set(subdivide=2)
    subdivision = obj.modifiers[0]
    assert (len(obj.modifiers), subdivision.levels, subdivision.render_levels) == (2, 2, 2)
    with pytest.raises(RuntimeError, match="at least"):
        ops.set(subdivide=3, max_triangles=5)
    assert subdivision.levels == 2
    ops.set(subdivide=0)
    assert obj.modifiers.keys() == ["Microtess"]
    ops.set(subdivide=1)
    ops.remove()
    assert not obj.modifiers


def test_subdivide_uses_the_subdivision_that_is_there_and_leaves_it():
    obj = scenes.primitive("cube")
    obj.modifiers.new("Mine", "SUBSURF")
    ops.add(subdivide=2, factor=1)
    assert obj.modifiers.keys() == ["Mine", "Microtess"] and scenes.faces(obj) == 2 * 96
    ops.remove()
    assert obj.modifiers.keys() == ["Mine"]
