"""The GPU preview, drawn off screen. The window itself is tried by tests/window."""

import dataclasses

import bpy
import numpy as np
import pytest
from mathutils import Matrix, Vector

from microtess_addon.blender import compat
from microtess_addon.modifier import modifiers
from microtess_addon.preview import renderer, session
from microtess_addon.preview.device import BlenderDevice
from microtess_addon.rebuild import scheduler
from support import offscreen, scenes, shapes
from support.consumers import dragging, exported
from support.offscreen import SIZE, preview, real_depth, viewport
from support.scenes import change, faces, image, primitive

ops = bpy.ops.microtess
OUTSIDE, CLOSE, ABOVE = (
    viewport((2.6, -3.1, 2)),
    viewport((0.7, -1.5, 0.6)),
    viewport((0, 0, 2), up=(0, 1, 0)),
)
ROUGH = np.random.default_rng(1).uniform(size=(37, 64, 3))


@pytest.fixture(scope="module")
def devices():
    """All tests share their compiled shaders, which must be freed before Blender ends."""
    shared = [BlenderDevice()]
    yield shared
    shared.clear()


@pytest.fixture
def drawing(devices, monkeypatch):
    offscreen.require_gpu()
    monkeypatch.setattr(renderer, "BlenderDevice", lambda: devices[0])
    yield
    switch(False)


def switch(on):
    bpy.context.window_manager.microtess_preview = on


def entry(obj):
    bpy.context.view_layer.update()
    return session.current().renderer.entry_of(modifiers.main_modifier(obj))


def is_hidden(obj):
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).display_type == "BOUNDS"


def assert_same_depth(ours, real):
    """But for a few pixels whose centre lies on an outline."""
    assert np.isfinite(real).mean() > 0.1
    assert (~np.isclose(ours, real, rtol=0, atol=5e-4)).sum() <= 8


def assert_is_the_modifier_s_surface(obj):
    switch(False)
    real, count = [real_depth(obj, each) for each in (CLOSE, OUTSIDE)], faces(obj)
    switch(True)
    assert_same_depth(preview(CLOSE)[1], real[0])
    assert_same_depth(preview(OUTSIDE)[1], real[1])
    preview(viewport((0, -12, 0)))
    assert entry(obj).triangles == count


def ball():
    return primitive("uv_sphere", smooth=True, segments=7, ring_count=5)


def cube():
    return primitive("cube", size=1.3)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (ball, {"factor": 1}),
        (ball, {"factor": 2, "phong": 1}),
        (ball, {"factor": 7, "phong": 0.7, "uv_scale": (2.5, 2), "uv_rotation": 0.4}),
        (ball, {"factor": 5.3, "partition": "FRACTIONAL_ODD", "interpolation": "BICUBIC"}),
        (
            ball,
            {
                "edge_length": 0.13,
                "partition": "FRACTIONAL_EVEN",
                "extension": "MIRROR",
                "uv_scale": (3, 3),
            },
        ),
        (ball, {"edge_length": 0.07, "phong": 1, "extension": "CLIP", "uv_offset": (0.3, 0)}),
        (ball, {"factor": 6, "displacement": "TANGENT", "phong": 0.5}),
        (ball, {"factor": 30, "near": 1, "far": 5, "partition": "POW2"}),
        (cube, {"factor": 70, "filter": 4}),
        (cube, {"factor": 9, "displacement": "OBJECT", "units": "WORLD"}),
        (cube, {"edge_length": 0.08, "projection": "TRIPLANAR", "phong": 0.6}),
        (cube, {"edge_length": 0.08, "projection": "PLANAR", "axis": "Y", "tile_size": 0.7}),
        (cube, {"factor": 15, "projection": "CYLINDER", "axis": "X", "tile_size": 1.5}),
        (cube, {"factor": 15, "projection": "SPHERE", "uv_rotation": 0.3, "tile_size": 2}),
        (cube, {"factor": 24, "skip_bottom": 30, "skip_top": 30, "fade": 0.4, "units": "WORLD"}),
        (cube, {"pixels": 40, "outside": "DELETE"}),
    ],
    ids=lambda each: "-".join(map(str, each.values())) if isinstance(each, dict) else None,
)
def test_its_depth_is_that_of_the_modifier_s_mesh(drawing, shape, settings):
    obj = shape()
    obj.scale, obj.rotation_euler = (1, 0.7, -1.1), (0.2, 0.1, 0.5)
    scenes.camera((1, -2.5, 1))
    ops.add(height=image(ROUGH).name, strength=0.2, **settings)
    assert_is_the_modifier_s_surface(obj)


def test_masks_materials_and_tiles_displace_it_alike(drawing, tmp_path):
    obj = ball()
    for tile, values in ((1001, ROUGH[..., 0]), (1002, shapes.hills(32))):
        scenes.write_png(tmp_path / f"relief.{tile}.png", values)
    tiled = bpy.data.images.load(str(tmp_path / "relief.1001.png"))
    tiled.source, tiled.colorspace_settings.name = "TILED", "Non-Color"
    for each in obj.data.uv_layers[0].data:
        each.uv = (2 * (each.uv.x % 1), each.uv.y)
    for picture in (tiled, image(ROUGH), None):
        material = compat.new_node_material("Relief")
        obj.data.materials.append(material)
        if picture:
            tree = material.node_tree
            source, lift = map(tree.nodes.new, ("ShaderNodeTexImage", "ShaderNodeDisplacement"))
            source.image, lift.inputs["Scale"].default_value = picture, 0.3
            tree.links.new(source.outputs[0], lift.inputs[0])
            tree.links.new(lift.outputs[0], tree.nodes["Material Output"].inputs["Displacement"])
    obj.data.polygons.foreach_set("material_index", np.arange(35) % 3)
    obj.vertex_groups.new(name="Mask").add(range(0, 30, 2), 0.8, "REPLACE")
    ops.add(factor=6, from_material=True, mask="Mask", phong=1)
    assert_is_the_modifier_s_surface(obj)


@pytest.mark.parametrize("kind", ["smooth", "banded", "spared", "micro-mesh"])
def test_it_follows_the_posed_cage(drawing, kind):
    obj = ball() if kind == "smooth" else cube()
    obj.shape_key_add()
    key = obj.shape_key_add()
    for each in key.data:
        each.co.x += 0.5 * each.co.z * (each.co.z + each.co.y)
    scenes.animate(key, "value", {1: 0, 5: 1})
    bpy.context.scene.frame_set(1)
    settings = {"smooth": {"phong": 1}, "spared": {"skip_top": 10, "fade": 0.3}}.get(kind, {})
    ops.add(edge_length=0.1, height=image(ROUGH).name, strength=0.25, **settings)
    if kind == "micro-mesh":
        ops.bake(level=4)
        change(obj, mode="fixed")
    switch(True)
    at_rest = preview(OUTSIDE)[1]
    bpy.context.scene.frame_set(5)
    posed = preview(OUTSIDE)[1]
    switch(False)
    assert_same_depth(posed, real_depth(obj, OUTSIDE))
    assert (np.isfinite(posed) != np.isfinite(at_rest)).mean() > 0.02


@pytest.mark.parametrize("shape", [ball, cube])
def test_a_closed_model_has_no_cracks(drawing, devices, shape):
    obj = shape()
    scenes.camera((0.3, -1.6, 0.4))
    ops.add(pixels=45, phong=0.5, height=image(ROUGH).name, partition="FRACTIONAL_ODD")
    outline = np.isfinite(real_depth(obj, OUTSIDE))
    switch(True)
    inner = np.all([np.roll(outline, step, axis) for step in (-1, 1) for axis in (0, 1)], axis=0)
    assert np.isfinite(preview(OUTSIDE)[1])[inner].all()
    # From outside the far side would fill a crack; from within nothing does.
    for target in ((1, 0.1, 0), (-1, 0.2, 0.9), (0, -1, -0.9), (0.1, 1, 0)):
        assert np.isfinite(preview(viewport((0, 0, 0), target))[1]).all()

    # Pixels can miss a thin one, so every edge must also have a twin with the very same bits.
    mesh = entry(obj).mesh.mesh(devices[0], viewport((0, -12, 0)), np.eye(4))
    corners, points = (
        offscreen.as_array(each.read(), each.height // 8, 8, each.width // 8, 8, width)
        .swapaxes(1, 2)
        .reshape(-1, width)
        for each, width in ((mesh.textures["corners"], 1), (mesh.textures["points"], 4))
    )
    strip = corners[: mesh.group_starts[-1], 0].view(np.int32) - (1 << 24)
    strip = np.unique(points[strip, :3], axis=0, return_inverse=True)[1].ravel()
    triangles = np.sort(np.lib.stride_tricks.sliding_window_view(strip, 3))
    triangles = triangles[(np.diff(triangles) > 0).all(axis=1)]
    edges = triangles[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2)
    assert len(triangles) == mesh.triangles > 2000
    assert set(np.unique(edges, axis=0, return_counts=True)[1]) == {2}


def test_it_follows_the_viewport_and_culls_what_that_cannot_see(drawing):
    obj = primitive("plane", size=40)
    scenes.camera((0, -500, 300))
    ops.add(pixels=8)
    switch(True)
    preview(viewport((0, 0, 2), up=(0, 1, 0)))
    assert entry(obj).triangles < 2000
    for x in (-9, 12):
        colours, _ = preview(viewport((x, 0, 2), (x, 0, 0), (0, 1, 0), follows=True), wire=True)
        assert colours[..., 3].all() and np.ptp(colours[..., 0]) > 0.3
        in_frame = 2 * (SIZE / 8) ** 2
        assert in_frame < entry(obj).triangles < 4 * in_frame < entry(obj).mesh.plan.triangles
    preview(viewport((0, 0, 2), (0, 0, 3), (0, 1, 0)))
    assert entry(obj).triangles == 0


def test_the_density_view_goes_from_red_to_blue(drawing):
    obj = primitive("plane")
    scenes.camera((-1, 0, 0.01))
    ops.add(factor=200, near=0, far=1.8)
    switch(True)
    colours, _ = preview(ABOVE, density=True)
    near, far = colours[SIZE // 2, 4], colours[-4, -4]
    assert near[0] > 2 * near[2] and far[2] > 2 * far[0]
    assert 0.003 < entry(obj).density_range[0] < 0.02


def textured_plane(colour, normal):
    obj, material = primitive("plane", size=3, smooth=True), compat.new_node_material("Paint")
    obj.data.materials.append(material)
    tree = material.node_tree
    shader, bumps = tree.nodes["Principled BSDF"], tree.nodes.new("ShaderNodeNormalMap")
    shader.inputs["Roughness"].default_value = 1
    tree.links.new(bumps.outputs[0], shader.inputs["Normal"])
    for value, socket in ((colour, shader.inputs[0]), (normal, bumps.inputs["Color"])):
        node = tree.nodes.new("ShaderNodeTexImage")
        node.image = bpy.data.images.new("Map", 4, 4, is_data=value is normal)
        node.image.pixels.foreach_set(np.tile(np.float32([*value, 1]), 16))
        tree.links.new(node.outputs[0], socket)
    ops.add(factor=3)
    return obj


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_main_light_shades_the_colour_map_by_the_normal_map(drawing, mirrored):
    leaning = np.array([0.48, 0.36, 0.8])
    obj = textured_plane((0.8, 0.4, 0.2), (leaning + 1) / 2)
    if mirrored:
        for each in obj.data.uv_layers[0].data:
            each.uv.x = 1 - each.uv.x
        leaning[0] *= -1
    bpy.ops.object.light_add(type="POINT", location=(0, 9, 9))
    bpy.ops.object.light_add(type="SUN")
    sun = bpy.context.object
    switch(True)

    def lit_from(direction):
        sun.rotation_euler = scenes.camera(direction).rotation_euler
        return preview(ABOVE)[0][SIZE // 2, SIZE // 2, :3]

    unlit = lit_from(-leaning)
    linear = ((np.array([0.8, 0.4, 0.2]) + 0.055) / 1.055) ** 2.4
    assert unlit / unlit[0] == pytest.approx(linear / linear[0], rel=0.03)
    full = lit_from(leaning) - unlit
    assert full + unlit == pytest.approx(linear, abs=0.04)
    for each in ((1, 0, 0.2), (0, 1, 0.2), (-0.6, 0, 0.8)):
        cosine = max(leaning @ each / np.linalg.norm(each), 0)
        assert (lit_from(each) - unlit)[0] / full[0] == pytest.approx(cosine, abs=0.03)


@pytest.mark.parametrize("perspective", [True, False])
def test_a_near_lamp_lights_each_pixel_by_its_own_place(drawing, perspective):
    textured_plane((1, 1, 1), (0.5, 0.5, 1))
    bpy.ops.object.light_add(type="POINT")
    lamp, projection = bpy.context.object, ABOVE.projection.copy()
    lamp.data.energy = 1e5
    if perspective:
        projection[:2, 2] = 0.3, -0.2
    else:
        projection = np.diag([1, 1, -0.1, 1])
    switch(True)

    def lit_from(height):
        lamp.location = 0.4, -0.3, height
        bpy.context.view_layer.update()
        return preview(dataclasses.replace(ABOVE, projection=projection))[0][..., 0]

    lit = lit_from(0.5) - lit_from(-0.5)
    centres = (np.arange(SIZE) + 0.5) / SIZE * 2 - 1
    x, y = ((centres + projection[k, 2]) / projection[k, k] * (1 + perspective) for k in (0, 1))
    cosines = 0.5 / np.sqrt((x - 0.4) ** 2 + (y[:, None] + 0.3) ** 2 + 0.5**2)
    assert lit / lit.max() == pytest.approx(cosines, abs=0.03)


def test_a_lamp_that_is_too_weak_for_the_object_does_not_light_it(drawing):
    primitive("plane", size=2000)
    ops.add(factor=2)
    switch(True)
    without = preview(ABOVE)[0][SIZE // 2, SIZE // 2, 0]
    bpy.ops.object.light_add(type="POINT", location=(0, 0, -5))
    assert preview(ABOVE)[0][SIZE // 2, SIZE // 2, 0] == without
    bpy.context.object.data.energy = 1e7
    bpy.context.view_layer.update()
    assert preview(ABOVE)[0][SIZE // 2, SIZE // 2, 0] < without / 2


@pytest.mark.parametrize("smooth", [False, True])
def test_relief_turns_the_shading(drawing, smooth):
    primitive("plane", smooth=smooth)
    ops.add(factor=8, height=image(shapes.ramp()).name, strength=1.5)
    bpy.ops.object.light_add(type="SUN")
    sun, brightness = bpy.context.object, []
    switch(True)
    for direction in ((0, 0, -1), (-0.6, 0, 0.8), (0.6, 0, 0.8), (0, 0.8, 0.6)):
        sun.rotation_euler = scenes.camera(direction).rotation_euler
        brightness.append(preview(ABOVE)[0][SIZE // 2, SIZE // 2, 0])
    lit = np.array(brightness[1:]) - brightness[0]
    assert lit / lit[0] == pytest.approx([1, 0.28, 0.48], abs=0.03)


@pytest.mark.parametrize("kind", ["coloured", "plain", "creased"])
def test_a_micro_mesh_has_its_surface_in_any_pose(drawing, kind):
    obj = cube() if kind == "creased" else ball()
    obj.data.polygons[0].use_smooth = True
    scenes.camera((0, -8, 0))
    colour = {"color": image(ROUGH).name} if kind == "coloured" else {}
    ops.bake(height=image(shapes.hills(32)).name, strength=0.3, level=3, **colour)
    change(obj, mode="fixed", level=2)
    assert_is_the_modifier_s_surface(obj)
    before = preview(OUTSIDE)[0]

    # Turned with the eye and its light, it must look the same.
    turn = Matrix.Rotation(1.1, 4, "X")
    obj.shape_key_add()
    key = obj.shape_key_add()
    for each in key.data:
        each.co = turn @ each.co
    scenes.animate(key, "value", {1: 0, 5: 1})
    bpy.context.scene.frame_set(5)
    after = preview(viewport(turn @ Vector((2.6, -3.1, 2)), up=turn @ Vector((0, 0, 1))))[0]
    assert (np.abs(after - before) > 0.01).mean() < 0.002


def test_a_micro_mesh_shows_the_mean_colour_of_each_pixel(drawing):
    obj = primitive("plane", smooth=True)
    scenes.camera((0, -8, 0))
    u, v = shapes.texel_centres(256)
    stripes = np.stack([np.sin(150 * (u + 0.3 * v)) > 0, v > 0.5, 0 * u], axis=2)
    ops.bake(color=image(stripes).name, level=8)
    change(obj, mode="screen", pixels=0.3)
    switch(True)
    far = viewport((0, 0, 14), up=(0, 1, 0), follows=True)
    colours, depth = preview(far)
    rows = np.flatnonzero(np.isfinite(depth[:, SIZE // 2]))
    low, high = (colours[row, SIZE // 2 - 8 : SIZE // 2 + 8] for row in (rows[3], rows[-4]))
    lit = high[:, 1].mean() - high[:, 2].mean()
    assert lit > 0.3 and low[:, 1] - low[:, 2] == pytest.approx(0, abs=0.05)
    assert (high[:, 0] - high[:, 2]) / lit == pytest.approx(0.5, abs=0.2)
    near, _ = preview(viewport((0, 0, 1), up=(0, 1, 0), follows=True))
    assert np.ptp(near[10, :, 0]) > 0.8 * lit
    change(obj, view_filter=False)
    middle = np.s_[SIZE // 2 - 8 : SIZE // 2 + 8, SIZE // 2, 0]
    assert preview(far)[0][middle].std() > 5 * colours[middle].std()


def test_no_mesh_is_written_until_editing_pauses(builds, tmp_path):
    obj = primitive("plane")
    ops.add(factor=2)
    builds.clear()
    switch(True)
    with dragging():
        for factor in (3, 4):
            change(obj, factor=factor)
            assert is_hidden(obj) and faces(obj) == 8
    assert not builds and obj.display_type == "TEXTURED"
    # As the timer does at a pause.
    scheduler.run_now()
    assert is_hidden(obj) and len(exported(tmp_path)["Plane"]) == 25
    change(obj, factor=5)
    assert is_hidden(obj) and len(exported(tmp_path)["Plane"]) == 36
    switch(False)
    assert not is_hidden(obj) and faces(obj) == 50


def test_apply_gives_the_present_settings():
    obj = primitive("plane")
    ops.add(factor=2)
    switch(True)
    ops.set(factor=5)
    ops.apply()
    assert len(obj.data.polygons) == 50 and not is_hidden(obj)


def handler_count():
    lists = (getattr(bpy.app.handlers, name) for name in dir(bpy.app.handlers))
    return sum(len(each) for each in lists if isinstance(each, list))


@pytest.mark.parametrize("ending", ["switch", "load", "disable"])
def test_all_is_released_at_the_end(drawing, devices, ending, tmp_path):
    obj = primitive("plane")
    ops.add(factor=2)
    before = handler_count()
    switch(True)
    change(obj, factor=5)
    preview(OUTSIDE)
    assert is_hidden(obj) and handler_count() > before and devices[0].surfaces
    if ending == "switch":
        switch(False)
    elif ending == "load":
        scenes.reopen(tmp_path)
    else:
        with scenes.without_addon():
            assert not is_hidden(obj)
    obj = bpy.data.objects["Plane"]
    assert session.current() is None and not bpy.context.window_manager.microtess_preview
    assert handler_count() == before and not devices[0].surfaces
    assert not is_hidden(obj) and faces(obj) == 50


def instance(obj):
    empty = bpy.data.objects.new("Instance", None)
    empty.instance_type, empty.instance_collection = "COLLECTION", bpy.data.collections.new("Set")
    empty.instance_collection.objects.link(obj)
    bpy.context.scene.collection.objects.link(empty)


@pytest.mark.parametrize(
    ("name", "hinder", "relent"),
    [
        (
            "Error mode",
            lambda obj: change(obj, mode="error"),
            lambda obj: change(obj, mode="fixed"),
        ),
        (
            "'Smooth' below",
            lambda obj: obj.modifiers.new("Smooth", "SMOOTH"),
            lambda obj: obj.modifiers.remove(obj.modifiers["Smooth"]),
        ),
        (
            "instances",
            instance,
            lambda _: bpy.data.objects.remove(bpy.data.objects["Instance"]),
        ),
        (
            "Edit mode",
            lambda _: bpy.ops.object.mode_set(mode="EDIT"),
            lambda _: bpy.ops.object.mode_set(mode="OBJECT"),
        ),
    ],
)
def test_what_it_cannot_show_is_named_and_the_real_mesh_shown(name, hinder, relent):
    obj = primitive("plane")
    ops.add(factor=2)
    switch(True)
    change(obj, factor=5)
    hinder(obj)
    assert name in entry(obj).fallback_reason and not is_hidden(obj)
    assert faces(obj) == (2 if name == "Error mode" else 50)
    relent(obj)
    assert not entry(obj).fallback_reason and is_hidden(obj)


def test_a_procedural_material_shows_the_real_mesh_and_says_why():
    obj = primitive("plane")
    scenes.displacing(obj, lambda graph: graph.node("ShaderNodeTexNoise"))
    ops.add(factor=2, from_material=True)
    switch(True)
    change(obj, factor=5)
    assert "a material that is more than" in entry(obj).fallback_reason and not is_hidden(obj)
    assert faces(obj) == 50


def test_a_bad_setting_shows_its_error():
    obj = primitive("plane")
    ops.add(factor=2)
    switch(True)
    change(obj, mask="Missing")
    assert "Missing" in scenes.status(obj).error and not is_hidden(obj)
    change(obj, mask="")
    assert not scenes.status(obj).error and is_hidden(obj)
