import math

import bpy
import numpy as np
import pytest

import microtess
from microtess.micro.tracer import Tracer
from microtess.progress import finish
from microtess_addon.actions import editing as actions
from microtess_addon.actions import files
from microtess_addon.blender import window
from microtess_addon.inputs import micromeshes
from microtess_addon.micro import baking
from microtess_addon.micro.material import shader_of
from microtess_addon.modifier import modifiers
from microtess_addon.rebuild import pacing
from support import shapes
from support.baking import command, material
from support.checker import arrays, check_mesh, read
from support.consumers import dragging
from support.data import ROOT
from support.micro import checker
from support.models import import_model
from support.scenes import (
    animate,
    camera,
    change,
    faces,
    image,
    points,
    primitive,
    render,
    render_frames,
    reopen,
    result,
    select,
    set_up_render,
    status,
    unit_square,
    values_of,
    without_addon,
    write_png,
)

ops = bpy.ops.microtess


def gradient():
    u, v = shapes.texel_centres(64)
    return image(np.dstack([u, v, 0 * u]))


def with_colours(obj, name="Color"):
    """The result's places and colours, away from the square's border."""
    mesh, places = result(obj), points(obj)
    if mesh.attributes[name].domain == "CORNER":
        places = places[arrays(mesh).corners]
    inner = (np.abs(places[:, :2] - 0.5) < 0.48).all(axis=1)
    return places[inner], values_of(mesh, name)[inner]


def ramp(**more):
    obj = unit_square()
    material(obj, Base_Color=gradient())
    ops.bake(height=image(shapes.ramp(64), True).name, strength=0.25, midlevel=0, level=4, **more)
    return obj


def check_ramp(obj, count=2 * 4**4):
    places, colours = with_colours(obj)
    assert (faces(obj), status(obj).error) == (count, "")
    assert places[:, 2] == pytest.approx(places[:, 0] / 4, abs=1e-3)
    assert colours[:, :3] == pytest.approx(places * (1, 1, 0), abs=0.02)


def test_a_bake_needs_no_uvs_or_images_and_lives_in_the_file(tmp_path):
    obj = ramp()
    check_ramp(obj)
    check_mesh(result(obj), closed=False)
    assert not result(obj).uv_layers
    obj.data.uv_layers.remove(obj.data.uv_layers[0])
    bpy.data.batch_remove(list(bpy.data.images))
    reopen(tmp_path)
    obj = bpy.data.objects["Plane"]
    change(obj, mode="fixed", level=3)
    assert faces(obj) == 2 * 4**3
    ops.remove()
    bpy.data.orphans_purge(do_recursive=True)
    ops.add(micromesh=True, level=4)
    check_ramp(obj)


def test_a_micro_mesh_saved_by_this_format_opens_whole():
    bpy.ops.wm.open_mainfile(filepath=str(ROOT / "tests/files/format_1_micromesh.blend"))
    change(bpy.data.objects["Plane"], mode="fixed")
    check_ramp(bpy.data.objects["Plane"])


def test_turning_it_off_brings_back_the_maps_and_material():
    obj = ramp()
    with pytest.raises(RuntimeError, match="turn Micro-Mesh off"):
        ops.bake()
    change(obj, micromesh=False, mode="fixed", factor=4)
    assert (
        result(obj).uv_layers
        and not read(result(obj).polygons, "material_index", 1, np.int32).any()
    )
    change(obj, mode="screen")
    ops.bake(level=2)
    assert (faces(obj), len(obj.material_slots)) == (32, 2)


def test_each_material_has_a_palette_with_its_own_channels():
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=1, size=1, location=(0.5, 0.5, 0))
    bpy.ops.object.transform_apply()
    material(obj, Base_Color=(1, 0, 0, 1), Metallic=1, Roughness=image(shapes.ramp(64), True))
    material(obj, Base_Color=(0, 0, 1, 1), Emission_Color=(0, 1, 0, 1), Emission_Strength=7)
    obj.data.polygons[1].material_index = 1
    ops.bake(level=3)
    palettes = micromeshes.palettes_of(micromeshes.block_of(obj))
    assert [each.channels for each in palettes] == [
        ("color", "roughness", "metallic"),
        ("color", "emission"),
    ]
    places, colours = with_colours(obj)
    left, right = places[:, 0] < 0.49, places[:, 0] > 0.51
    assert set(map(tuple, colours)) == {(1, 0, 0, 1), (0, 0, 1, 1)} and colours[left, 0].all()
    assert with_colours(obj, "Roughness")[1][left] == pytest.approx(places[left, 0], abs=0.01)
    assert (with_colours(obj, "Emission")[1][right] == (0, 7, 0, 1)).all()
    linked = {
        each.name for each in shader_of(obj.material_slots[2].material).inputs if each.is_linked
    }
    assert linked == {"Base Color", "Roughness", "Metallic", "Emission Color"}


def test_procedural_colour_is_baked_without_uvs():
    obj = unit_square()
    obj.data.uv_layers.remove(obj.data.uv_layers[0])
    material(obj, Base_Color=lambda tree: tree.nodes.new("ShaderNodeTexCoord").outputs["Object"])
    ops.bake(level=4)
    places, colours = with_colours(obj)
    assert colours[:, :3] == pytest.approx(places, abs=0.02)
    assert not bpy.data.images and len(bpy.data.scenes) == 1


def test_models_share_a_palette(tmp_path):
    first, second = unit_square(), unit_square()
    second.data.materials.append(material(first, Base_Color=gradient()))
    select(first, second)
    ops.bake(level=3)
    third = unit_square()
    ops.bake(level=2, color=gradient().name, palette=first.name)
    select(first, second, third)
    ops.export_mtess(filepath=str(tmp_path / "three"))
    ops.import_mtess(filepath=str(tmp_path / "three.mtess"))
    assert len(bpy.context.selected_objects) == 3
    assert len([each for each in bpy.data.palettes if micromeshes.PALETTE in each]) == 1


def bumpy_ball(subdivisions=5):
    obj = primitive("ico_sphere", True, subdivisions=subdivisions)
    places = read(obj.data.vertices, "co", 3)
    obj.data.vertices.foreach_set("co", (places * (1 + 0.05 * np.sin(6 * places[:, :1]))).ravel())
    obj.data.update()
    return obj


def distance_to(mesh, places):
    data = arrays(mesh)
    return Tracer(data.vertices, data.triangles).nearest(places).distances.max()


def test_a_dense_mesh_gets_a_cage_with_its_colours_and_groups():
    dense = bumpy_ball()
    dense.scale = (2, 2, 2)
    colours = np.column_stack([np.abs(points(dense)) / 2, np.ones(len(dense.data.vertices))])
    dense.data.color_attributes.new("Col", "FLOAT_COLOR", "POINT").data.foreach_set(
        "color", colours.ravel()
    )
    dense.vertex_groups.new(name="All").add(range(len(colours)), 0.5, "REPLACE")
    top = dense.vertex_groups.new(name="Top")
    for vertex in dense.data.vertices:
        if vertex.co.z > 0.01:
            top.add([vertex.index], vertex.co.z / 2, "REPLACE")
    ops.bake(tolerance=0.002)
    cage = bpy.context.object
    assert cage.vertex_groups.keys() == ["All", "Top"]
    for vertex in cage.data.vertices:
        wanted = {0: 0.5} | ({1: vertex.co.z / 2} if vertex.co.z > 0.01 else {})
        assert {each.group: each.weight for each in vertex.groups} == pytest.approx(wanted)
    assert cage != dense and dense.hide_render and len(cage.data.polygons) <= 500
    check_mesh(result(cage))
    assert distance_to(dense.data, points(cage)) < 0.001
    assert micromeshes.block_of(cage)["report"]["max_error"] < 0.0022
    assert values_of(result(cage), "Color")[:, :3] == pytest.approx(
        np.abs(points(cage)) / 2, abs=0.03
    )
    assert result(cage).vertices[99].groups[0].weight == pytest.approx(0.5)


def test_a_given_cage_of_flat_quads_takes_a_dense_mesh_from_another_place(tmp_path):
    dense = bumpy_ball()
    dense.location, dense.rotation_euler = (3, 0, 0), (1, 0, 0)
    cage = primitive("uv_sphere", segments=12, ring_count=8, location=(3, 0, 0))
    cage.data.vertices[20].co *= 1.1
    ops.bake(high=dense.name, level=3)
    turned = points(cage) @ np.array(dense.matrix_world)[:3, :3]
    assert distance_to(dense.data, turned) < 5e-4 and all(
        each.use_smooth for each in result(cage).polygons
    )
    ops.export_mtess(filepath=str(tmp_path / "ball.mtess"))
    assert (
        distance_to(result(cage), microtess.load(tmp_path / "ball.mtess")[0].expand().vertices)
        < 2e-4
    )


def test_a_subdivision_modifier_is_baked_onto_its_base():
    obj = primitive("cube")
    subdivision = obj.modifiers.new("Subdivision", "SUBSURF")
    subdivision.levels = subdivision.render_levels = 4
    smooth = arrays(result(obj))
    subdivision.levels = 1
    ops.bake(level=4)
    assert not subdivision.show_render and faces(obj) == 12 * 256
    assert distance_to(smooth, points(obj)) < 1e-3


def test_it_follows_shape_keys_as_the_maps_would():
    obj = primitive("ico_sphere", True, subdivisions=2)
    obj.shape_key_add()
    key = obj.shape_key_add()
    key.points.foreach_set("co", (read(key.points, "co", 3) * (1.5, 1, 0.7)).ravel())
    key.value = 0
    ops.bake(height=image(shapes.hills(), True).name, strength=0.1, phong=0.6, level=3, filter=0)
    key.value = 1
    followed = points(obj)
    ops.set(micromesh=False, mode="FIXED", factor=48)
    assert np.ptp(followed[:, 0]) > 2.7 and distance_to(result(obj), followed) < 2e-3


@pytest.mark.parametrize(
    ("name", "eye", "target"),
    [("rigged_worm.glb", (0, -3, 6), (0, 0, 0)), ("fox/Fox.glb", (260, -60, 90), (0, 0, 35))],
    ids=["worm", "fox"],
)
def test_a_rigged_model_moves_and_renders_like_the_original(name, eye, target, tmp_path):
    (obj,), scene = import_model(name, tmp_path), set_up_render(size=96, samples=16)
    camera(eye, target, clip_end=1000)
    scene.world = bpy.data.worlds.new("White")
    scene.world.color = (1, 1, 1)
    scene.frame_set(1)

    def frames():
        return [(scene.frame_set(frame), render(tmp_path))[1] for frame in (5, 40)]

    original = frames()
    ops.bake(max_triangles=300_000)
    obj.data.uv_layers.remove(obj.data.uv_layers[0])
    baked = frames()
    assert np.abs(original[0] - original[1]).max() > 0.5 and original[0][..., 3].sum() > 400
    for ours, theirs in zip(baked, original, strict=True):
        assert np.abs(ours - theirs)[theirs[..., 3] > 0.9].mean() < 0.01


@pytest.mark.parametrize("engine", ["CYCLES", "EEVEE"])
def test_a_distant_checker_renders_grey_in_every_frame(engine, tmp_path):
    obj = unit_square()
    material(
        obj, Base_Color=(0, 0, 0, 1), Emission_Color=image(checker(32, 128)), Emission_Strength=1
    )
    ops.bake()
    lens = camera((0.5, 0.5, 1), (0.5, 0.5, 0), type="ORTHO", ortho_scale=1)
    animate(lens.data, "ortho_scale", {1: 0.125, 2: 8})
    set_up_render(engine, samples=1).render.filter_size = bpy.context.scene.cycles.filter_width = (
        0.01
    )
    near, far = render_frames(tmp_path, 1, 2)
    assert near[..., 0].std() > 0.35
    # Half the light is 0.735 in sRGB.
    assert far[29:35, 29:35, :3] == pytest.approx(0.735, abs=0.04)


def test_levels_follow_the_camera_and_kept_meshes_are_not_view_filtered(tmp_path):
    obj = unit_square()
    material(obj, Base_Color=image(checker(16)))
    ops.bake()
    lens = camera((0.5, -1, 0.1), (0.5, 0.5, 0))
    set_up_render(size=200)
    filtered, near = with_colours(obj)[1], faces(obj)
    lens.location.y = -8
    assert faces(obj) < near / 10
    lens.location.y = -1
    ops.set(view_filter=False)
    plain = with_colours(obj)[1]
    assert filtered[:, 0].std() < 0.8 * plain[:, 0].std()
    ops.set(view_filter=True)
    ops.apply(every_level=False)
    assert np.array_equal(with_colours(obj)[1], plain) and micromeshes.block_of(obj) is None


def test_other_modes_choose_levels_too():
    obj = unit_square()
    ops.bake(height=image(shapes.hills(), True).name, level=6)
    finest = points(obj)
    ops.set(mode="EDGE_LENGTH", edge_length=0.14)
    assert faces(obj) == 2 * 4**3
    ops.set(mode="ERROR", tolerance=0.012)
    assert faces(obj) < 2 * 4**6 and distance_to(result(obj), finest) <= 0.012


def test_a_frozen_micro_mesh_shows_without_the_add_on(tmp_path):
    ramp()
    ops.freeze()
    with without_addon():
        reopen(tmp_path)
        places, colours = with_colours(bpy.data.objects["Plane"])
        assert len(places) > 200 and colours[:, :2] == pytest.approx(places[:, :2], abs=0.02)


def test_painting_and_sculpting_go_back_into_that_copy_alone(tmp_path):
    original = ramp()
    bpy.ops.object.duplicate()
    obj = bpy.context.object
    ops.paint(level=4)
    name = bpy.context.object.name
    reopen(tmp_path)
    mesh, (original, obj) = (
        bpy.data.objects[name].data,
        (bpy.data.objects[each] for each in ("Plane", "Plane.001")),
    )
    places, colours = read(mesh.vertices, "co", 3), values_of(mesh, "Color")
    colours[places[:, 0] > 0.5] = (0, 0, 1, 1)
    mesh.attributes["Color"].data.foreach_set("color", colours.ravel())
    mesh.vertices.foreach_set(
        "co", (places + (places[:, 1:2] > 0.5) * np.array([0, 0, 0.1])).ravel()
    )
    ops.store_paint()
    places, colours = with_colours(obj)
    assert name not in bpy.data.objects and obj.visible_get()
    assert places[:, 2] == pytest.approx(places[:, 0] / 4 + 0.1 * (places[:, 1] > 0.5), abs=1e-3)
    assert colours[:, :3] == pytest.approx(
        np.where(places[:, :1] > 0.5, (0, 0, 1), places * (1, 1, 0)), abs=0.02
    )
    check_ramp(original)


def test_a_remeshed_canvas_is_refused_and_kept():
    ramp()
    ops.paint(level=2)
    bpy.context.object.data.flip_normals()
    with pytest.raises(RuntimeError, match="other faces"):
        ops.store_paint()
    ops.discard_paint()
    check_ramp(bpy.context.object)


def test_a_changed_cage_gets_a_message_and_loses_nothing():
    obj = ramp()

    def turn_corners(steps):
        for name in ("vertex_index", "edge_index"):
            values = [getattr(each, name) for each in obj.data.loops]
            obj.data.loops.foreach_set(name, values[steps:] + values[:steps])
        obj.data.update()

    turn_corners(1)
    assert "not those that the micro-mesh was baked on" in status(obj).error and faces(obj) == 1
    turn_corners(-1)
    check_ramp(obj)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_a_cancelled_bake_leaves_nothing_behind(share):
    dense = bumpy_ball()
    before = [set(each) for each in (bpy.data.objects, bpy.data.meshes, bpy.data.materials)]
    work = baking.bake([dense], baking.Request(options=baking.Options(level=2)))
    while next(work) < share:
        pass
    work.close()
    assert [set(each) for each in (bpy.data.objects, bpy.data.meshes, bpy.data.materials)] == before
    assert dense.visible_get() and not dense.modifiers


def test_playback_refreshes_about_every_sixteenth_frame(builds, monkeypatch):
    obj, scene = ramp(), bpy.context.scene
    animate(camera((0.5, -2, 2), (0.5, 0.5, 0)), "location", {1: (0.5, -2, 2), 50: (1, -2, 2)})
    finish(actions.settle([modifiers.main_modifier(obj)]))
    monkeypatch.setattr(window, "is_playing", lambda: True)
    monkeypatch.setattr(pacing, "SECONDS_PER_FRAME", 9)
    builds.clear()
    with dragging():
        for frame in range(2, 42):
            scene.frame_set(frame)
    assert len(builds) == 2


def turned(degrees):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, 0, sin, 0], [0, 1, 0, 0], [-sin, 0, cos, -5], [0, 0, 0, 1]])


def test_the_most_turned_go_first_within_the_time_budget_and_none_starves():
    pacer, order = pacing.Pacer(), []
    for frame in range(2000):
        for model in pacer.next_frame({speed: turned(frame * speed) for speed in (0, 0.2, 0.5)}):
            pacer.spend(0.3)
            order.append(model)
    assert order[0] == 0.5 and order.count(0.5) > order.count(0.2) > order.count(0) > 0
    assert 0.3 * len(order) == pytest.approx(2000 * pacing.SECONDS_PER_FRAME, abs=0.5)


def test_the_command_bakes_maps_and_decodes(tmp_path):
    unit_square()
    files.save(tmp_path / "square.glb")
    grey = write_png(tmp_path / "ramp.png", shapes.ramp(64))
    maps = ["--height", grey, "--color", grey, "--strength", 0.25, "--midlevel", 0]
    report = command(
        "bake", tmp_path / "square.glb", "-o", tmp_path / "a.mtess", *maps, "--level", 4
    )
    assert (report["triangles"], report["vertices"], report["missed_rays"]) == (512, 17**2, 0)
    assert report["bytes"] == (tmp_path / "a.mtess").stat().st_size and report["rms_error"] < 1e-3
    for name in ("a.ply", "a.glb"):
        assert (
            command("decode", tmp_path / "a.mtess", "-o", tmp_path / name, "--level", 3)[
                "triangles"
            ]
            == 128
        )
        files.load(tmp_path / name)
        obj = next(each for each in bpy.context.scene.objects if each.type == "MESH")
        places, colours = with_colours(obj, obj.data.color_attributes[0].name)
        assert places[:, 2] == pytest.approx(places[:, 0] / 4, abs=1e-3)
        assert colours[:, 0] == pytest.approx(((places[:, 0] + 0.055) / 1.055) ** 2.4, abs=0.02)
    (tmp_path / "cut.mtess").write_bytes((tmp_path / "a.mtess").read_bytes()[:-1])
    assert (
        "cut short"
        in command("decode", tmp_path / "cut.mtess", "-o", tmp_path / "b.ply", status=1)["errors"][
            0
        ]
    )
    assert ".mtess" in command("bake", tmp_path / "square.glb", "-o", tmp_path / "b.obj", status=2)
    assert not list(tmp_path.glob("b.*"))


def test_the_command_bakes_a_dense_file_onto_a_cage(tmp_path):
    dense = arrays(bumpy_ball(4).data)
    files.save(tmp_path / "dense.blend")
    bpy.data.objects.remove(bpy.context.object)
    primitive("ico_sphere", subdivisions=2)
    files.save(tmp_path / "cage.ply")
    report = command(
        "bake",
        tmp_path / "cage.ply",
        "--high",
        tmp_path / "dense.blend",
        "--tolerance",
        0.003,
        "-o",
        tmp_path / "a.mtess",
    )
    (model,) = microtess.load(tmp_path / "a.mtess")
    assert len(model.levels) == 80 and report["rays"] > 0 and report["max_error"] < 0.0033
    assert distance_to(model.expand(), dense.vertices) < 0.0033
