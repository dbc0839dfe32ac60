"""Everything that takes a result from Blender sees the current one."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from microtess_addon.modifier import modifiers
from microtess_addon.rebuild import scheduler
from support.consumers import dragging, exported, messages, rendered, seen, shown
from support.scenes import (
    animate,
    animate_setting,
    camera,
    change,
    faces,
    image,
    points,
    primitive,
    render,
    render_frames,
    reopen,
    select,
    set_up_render,
)

ops = bpy.ops.microtess


def raised_plane(strength, **settings):
    """Its z is the strength."""
    obj, white = primitive("plane"), image(np.ones((2, 2)))
    white.pack()
    ops.add(height=white.name, midlevel=0, strength=strength, **{"factor": 4} | settings)
    return obj


def test_bounds_ray_casts_and_shrinkwrap_follow_a_new_strength():
    obj = raised_plane(0.1, factor=32)
    sheet = primitive("plane", size=1, location=(0, 0, 5))
    sheet.modifiers.new("Shrinkwrap", "SHRINKWRAP").target = obj
    for strength in (0.1, 2, -1):
        change(obj, strength=strength)
        depsgraph = bpy.context.evaluated_depsgraph_get()
        hit = obj.ray_cast((0.1, 0.2, 9), (0, 0, -1), depsgraph=depsgraph)[1]
        box = np.array(obj.evaluated_get(depsgraph).bound_box)
        assert [hit.z, *box[:, 2], *(points(sheet)[:, 2] + 5)] == pytest.approx(
            [strength] * 13, abs=1e-5
        )


def test_a_raised_part_is_not_culled(tmp_path):
    obj = raised_plane(0.1)
    camera((0, -6, 6), (0, 0, 5), lens=100)
    set_up_render("BLENDER_WORKBENCH", size=16)
    assert not render(tmp_path)[..., 3].any()
    change(obj, strength=5)
    assert render(tmp_path)[8, 8, 3] > 0.5


def test_a_draft_gives_way_to_the_full_density(tmp_path):
    obj = raised_plane(1, viewport_triangles=200)
    with dragging():
        change(obj, factor=40)
        assert faces(obj) == 200
        assert ["until editing pauses" in each for each in messages(obj)] == (
            [True] * compat.WARNING_NODE
        )
    # As the timer does at a pause.
    scheduler.run_now()
    assert (faces(obj), messages(obj)) == (3200, [])
    with dragging():
        obj.update_tag()
        assert faces(obj) == 3200
    assert len(exported(tmp_path)["Plane"]) == 41 * 41
    bpy.ops.object.modifier_apply(modifier="Microtess")
    assert len(obj.data.polygons) == 3200


def test_a_draft_is_never_saved(tmp_path, builds):
    obj = raised_plane(1, viewport_triangles=200)
    with dragging():
        change(obj, factor=40)
        assert faces(obj) == 200
        reopen(tmp_path)
    assert (faces(bpy.data.objects["Plane"]), len(builds)) == (3200, 3)


def feed_by_cap(source, fed):
    array = fed.modifiers.new("Array", "ARRAY")
    array.count, array.end_cap = 1, source


def feed_by_nodes(source, fed):
    tree = bpy.data.node_groups.new("Join", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Mesh", in_out=direction, socket_type="NodeSocketGeometry")
    info, join = (tree.nodes.new(f"GeometryNode{each}") for each in ("ObjectInfo", "JoinGeometry"))
    info.inputs["Object"].default_value = source
    tree.links.new(info.outputs["Geometry"], join.inputs[0])
    tree.links.new(tree.nodes.new("NodeGroupInput").outputs[0], join.inputs[0])
    tree.links.new(join.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    fed.modifiers.new("Join", "NODES").node_group = tree


@pytest.mark.parametrize("feed", [feed_by_cap, feed_by_nodes])
@pytest.mark.parametrize("name", ["Before", "Z after"])
def test_a_result_feeds_another_s_cage_in_a_render(feed, name):
    source = primitive("plane")
    subdivision = source.modifiers.new("Subdivision", "SUBSURF")
    subdivision.levels, subdivision.render_levels = 1, 2
    ops.add(factor=1)
    fed = primitive("cube")
    fed.name = name
    feed(source, fed)
    ops.add(factor=2)
    assert (faces(source), faces(fed)) == (8, 48 + 6 * 8)
    assert [each.faces for each in rendered(source, fed)] == [32, 48 + 6 * 32]


def stacked():
    """A plane whose z is the frame's number, through two modifiers."""
    obj = raised_plane(0)
    animate_setting(obj, "strength", {frame: frame - 0.5 for frame in range(1, 5)})
    animate_setting(obj, "factor", {frame: frame for frame in range(1, 5)})
    second = modifiers.add(obj)
    values = {"mode": "fixed", "factor": 1, "midlevel": 0, "strength": 0.5}
    modifiers.write_values(second, values | {"height": bpy.data.images["Height"]})


def cut():
    """The same, as the top of a block from which a displaced box is cut."""
    bpy.ops.mesh.primitive_cube_add(size=8, location=(0, 0, 9))
    cutter, white = bpy.context.object, image(np.ones((2, 2)))
    ops.add(factor=1, height=white.name, midlevel=0)
    animate_setting(cutter, "strength", {frame: 5.25 - frame for frame in range(1, 5)})
    cutter.hide_render = True
    block = primitive("cube", scale=(1, 1, 6))
    block.modifiers.new("Boolean", "BOOLEAN").object = cutter
    ops.add(factor=2, height=white.name, midlevel=0, strength=0.25)


@pytest.mark.parametrize("make", [stacked, cut])
@pytest.mark.parametrize("persistent", [False, True])
def test_results_that_feed_one_another_are_right_in_every_frame(make, persistent, tmp_path):
    make()
    # It moves with the frame too, which an engine that keeps its data must still be told.
    marker = primitive("cube", size=0.5)
    animate(marker, "location", {frame: (frame - 6, 0, 7) for frame in range(1, 5)})
    eye = camera((0, -20, 4), (0, 0, 4), type="ORTHO", ortho_scale=16)
    if make is stacked:
        bpy.data.objects["Plane"].modifiers.new("Solidify", "SOLIDIFY").thickness = 1
    scene = set_up_render(size=64)
    scene.camera, scene.render.use_persistent_data = eye, persistent
    bpy.context.view_layer.update()
    for frame, picture in enumerate(render_frames(tmp_path, 1, 4), 1):
        covered = picture[..., 3] > 0.5
        top = (np.flatnonzero(covered[:, 32]).max() + 1) / 4 - 4
        x = (np.flatnonzero(covered[44]).mean() + 0.5) / 4 - 8
        assert (top, x) == pytest.approx((frame, frame - 6), abs=0.13)


def test_every_view_layer_and_scene_has_the_current_result():
    obj = raised_plane(1)
    other = bpy.data.scenes.new("Other")
    other.collection.objects.link(obj)
    other.frame_set(9)
    layers = [bpy.context.scene.view_layers.new("Second"), other.view_layers[0]]
    # Blender tells no handler when a script has a view layer evaluated for the first time.
    layers[0].update()
    first = seen(obj.evaluated_get(layers[0].depsgraph))
    assert first.failed or first.faces == 32
    for strength in (2, 3):
        change(obj, strength=strength)
        for layer in (*layers, bpy.context.view_layer):
            layer.update()
            mesh = seen(obj.evaluated_get(layer.depsgraph))
            assert (mesh.faces, mesh.mesh.vertices[0, 2]) == (32, pytest.approx(strength))


@pytest.mark.parametrize("mode", ["VIEWPORT", "RENDER"])
def test_an_exporter_s_own_depsgraph_gets_the_full_result(mode, tmp_path):
    obj = raised_plane(2, factor=20, viewport_triangles=50, light_viewport=True)
    collection = bpy.data.collections.new("Exported")
    collection.objects.link(obj)
    bpy.context.scene.collection.children.link(collection)
    (vertices,) = exported(
        tmp_path, export_eval_mode=f"DAG_EVAL_{mode}", collection="Exported"
    ).values()
    assert (len(vertices), *np.unique(vertices[:, 2])) == (21 * 21, 2)
    assert shown(obj).faces == 50


@pytest.mark.skipif(bpy.app.version >= (5, 2), reason="it spells these paths itself")
def test_keyframes_and_drivers_that_blender_5_saved_still_move(tmp_path):
    live, frozen = raised_plane(0), raised_plane(0)
    for obj in (live, frozen):
        animate_setting(obj, "strength", {1: 1, 2: 2})
    select(frozen)
    bpy.context.scene.frame_end = 2
    ops.freeze(frame_range=True)
    for curve in (*live.animation_data.action.fcurves, *frozen.animation_data.drivers):
        curve.data_path = curve.data_path.replace('"]["', '"].properties.inputs.')[:-2] + ".value"
    reopen(tmp_path)
    for frame in (2, 1):
        bpy.context.scene.frame_set(frame)
        heights = [points(bpy.data.objects[name])[0, 2] for name in ("Plane", "Plane.001")]
        assert heights == pytest.approx([frame, frame])


@pytest.mark.parametrize("name", ["A stone", "Z stone"])
def test_instances_on_another_result_are_fine_enough_where_that_puts_them(name):
    """The ground lifts its instances from 50 below the camera to 5."""
    ground = raised_plane(45, factor=1)
    ground.instance_type = "VERTS"
    camera((0, 0, 50))
    bpy.context.scene.render.resolution_percentage = 10
    stone, alone = primitive("plane", size=0.5), primitive("plane", size=0.5, location=(1, 1, 45))
    stone.name, stone.parent = name, ground
    select(stone, alone)
    ops.add(pixels=4)
    assert [each.faces for each in (shown(stone), *rendered(stone))] == [faces(alone)] * 2
    change(ground, strength=40)
    alone.location.z = 40
    assert faces(stone) == faces(alone) > 8


@pytest.mark.parametrize("below", [False, True])
def test_a_render_gets_a_cloth_s_cache_and_leaves_it_whole(below):
    obj, scene = raised_plane(0), bpy.context.scene
    obj.modifiers.new("Cloth", "CLOTH")
    if not below:
        obj.modifiers.move(1, 0)
    for frame in range(1, 11):
        scene.frame_set(frame)
    fallen = points(obj)[:, 2].mean()
    in_render = rendered(obj)[0].mesh.vertices[:, 2].mean()
    for frame in (9, 10):
        scene.frame_set(frame)
    assert fallen < -0.3
    assert [in_render, points(obj)[:, 2].mean()] == pytest.approx([fallen] * 2, abs=1e-4)


def test_a_render_in_edit_mode_has_the_edits():
    obj = raised_plane(1)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.subdivide()
    assert rendered(obj)[0].faces == 4 * 32


def test_convert_to_mesh_and_cycles_bake_take_the_result():
    obj = raised_plane(0.5)
    obj.data.materials.append(compat.new_node_material("Target"))
    nodes = obj.active_material.node_tree.nodes
    nodes.active = nodes.new("ShaderNodeTexImage")
    nodes.active.image = bpy.data.images.new("Baked", 4, 4, float_buffer=True, is_data=True)
    set_up_render(samples=1)
    bpy.ops.object.bake(type="POSITION")
    assert nodes.active.image.pixels[2] == pytest.approx(0.5)
    bpy.ops.object.convert(target="MESH")
    assert len(obj.data.polygons) == 32
