"""The normals that engines shade a result with, against those of the true surface."""

import json
import math
import struct

import bpy
import numpy as np
import pytest
from mathutils import Vector

from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph, Value
from microtess_addon.modifier import modifiers, tables
from support import consumers, scenes

ops = bpy.ops.microtess
SIZE, DEPTH = 128, 0.3


def heights(x, y):
    """A hill that a coarse mesh holds, under ripples that it does not."""
    return 0.5 * np.sin(np.pi * x) * np.sin(np.pi * y) + 0.04 * np.sin(12 * np.pi * x) + 0.1


def true_normals(depth=DEPTH):
    x, y = np.meshgrid(*[(np.arange(SIZE) + 0.5) / SIZE] * 2)
    step = 1e-5
    slopes = [
        (heights(x + a, y + b) - heights(x - a, y - b)) / (2 * step) for a, b in np.eye(2) * step
    ]
    normals = np.dstack([-depth * slopes[0], -depth * slopes[1], np.ones_like(x)])
    return normals / np.linalg.norm(normals, axis=2, keepdims=True)


def height_map():
    return scenes.image(heights(*np.meshgrid(*[(np.arange(512) + 0.5) / 512] * 2)), is_data=True)


def from_map(graph):
    return graph.node("ShaderNodeTexImage", image=height_map(), extension="EXTEND")


def from_formula(output):
    def make(graph):
        x, y, z = graph.node("ShaderNodeTexCoord").output(output).xyz()
        hill = (x * math.pi).math("SINE") * (y * math.pi).math("SINE") * 0.5
        # At the displaced position, z would add to the slope.
        flat = z if output == "Object" else z * 0.0
        return hill + (x * (12 * math.pi)).math("SINE") * 0.04 + 0.1 + flat * 3.0

    return make


def shading_normals(folder, engine="CYCLES"):
    """Each pixel's, of the unit square seen from above."""
    scene = scenes.set_up_render(engine, SIZE, samples=1)
    if not scene.camera:
        scenes.camera((0.5, 0.5, 5), (0.5, 0.5, 0), type="ORTHO", ortho_scale=1).rotation_euler = (
            0,
            0,
            0,
        )
    scene.cycles.filter_width = scene.render.filter_size = 0.01
    # Software OpenGL's anisotropic filter steepens the slopes between texels.
    for owner in (bpy.context.preferences.system, scene.render):
        if hasattr(owner, "anisotropic_filter"):
            owner.anisotropic_filter = "FILTER_0"
    scene.world = scene.world or bpy.data.worlds.new("Black")
    scene.world.color = 0, 0, 0
    scene.cycles.max_bounces = 0
    scene.render.image_settings.color_depth, scene.view_settings.view_transform = "16", "Raw"
    # A matte surface under three suns in turn shows its normal.
    ways = np.array([(0.3, 0, 1), (0, 0.3, 1), (-0.2, -0.2, 1)])
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    if not bpy.data.lights:
        scene.collection.objects.link(
            bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN"))
        )
    sun, lit = bpy.data.objects["Sun"], np.empty((SIZE, SIZE, 3))
    sun.data.energy, sun.data.angle, sun.data.use_shadow = math.pi, 0, False
    scene.render.filepath = str(folder / "lit.png")
    for index, way in enumerate(ways):
        sun.rotation_euler = Vector(way).to_track_quat("Z", "Y").to_euler()
        bpy.ops.render.render(write_still=True)
        picture = bpy.data.images.load(scene.render.filepath)
        picture.colorspace_settings.name = "Non-Color"
        lit[..., index] = np.reshape(picture.pixels[:][::4], (SIZE, SIZE))
        bpy.data.images.remove(picture)
    normals = lit @ np.linalg.inv(ways).T
    return normals / np.linalg.norm(normals, axis=2, keepdims=True)


def degrees_off(normals, truth):
    inner = np.sum(normals * truth, axis=2)[2:-2, 2:-2]
    return float(np.degrees(np.arccos(inner.clip(-1, 1))).mean())


def matte(obj):
    """Lets the object's material be a plain diffuse one, and returns its graph and that node."""
    if not obj.data.materials:
        obj.data.materials.append(compat.new_node_material("Matte"))
    tree = obj.data.materials[0].node_tree
    graph = Graph(tree)
    shader = graph.node("ShaderNodeBsdfDiffuse")
    graph.connect(tree.nodes["Material Output"], {"Surface": shader})
    return graph, shader.socket.node


def relief(height=from_map, factor=6, method="BOTH"):
    obj = scenes.unit_square()
    node = scenes.displacing(obj, height, scale=DEPTH)
    obj.data.materials[0].displacement_method = method
    matte(obj)
    ops.add(from_material=True, factor=factor)
    return obj, node


def own_relief(**settings):
    obj = scenes.unit_square()
    matte(obj)
    ops.add(
        **{"height": height_map().name, "strength": DEPTH, "midlevel": 0, "factor": 6} | settings
    )
    return obj


def described(material):
    tree = material.node_tree
    links = [(each.from_node.name, each.to_node.name, each.to_socket.name) for each in tree.links]
    return sorted(tree.nodes.keys()), sorted(links), material.displacement_method


@pytest.mark.parametrize(
    ("engine", "method", "factor"),
    [
        ("CYCLES", "BOTH", 6),
        ("CYCLES", "BUMP", 2),
        ("CYCLES", "DISPLACEMENT", 40),
        ("EEVEE", "BOTH", 6),
    ],
)
def test_all_of_the_relief_shades_once_at_any_density(tmp_path, engine, method, factor):
    relief(factor=factor, method=method)
    limit = 3 if engine == "EEVEE" else 2
    assert degrees_off(shading_normals(tmp_path, engine), true_normals()) < limit


def test_without_the_bump_the_ripples_are_lost_and_nothing_displaces_again(tmp_path):
    obj, _ = relief()
    ops.set(bump=False)
    assert 10 < degrees_off(shading_normals(tmp_path), true_normals()) < 20
    (seen,) = consumers.rendered(obj)
    tree = bpy.data.materials[seen.render_materials[0]].node_tree
    assert not tree.get_output_node("CYCLES").inputs["Displacement"].is_linked


@pytest.mark.parametrize("output", ["Object", "Generated"])
def test_a_procedural_height_is_read_on_the_undisplaced_surface(tmp_path, output):
    relief(from_formula(output))
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_box_projection_picks_its_side_by_the_undisplaced_normal(tmp_path):
    def boxed(graph):
        # Seen from above, Box projection turns the image a quarter.
        x, y, z = graph.node("ShaderNodeTexCoord").output("Object").xyz()
        point = graph.vector(y, 1.0 - x, z)
        return graph.node(
            "ShaderNodeTexImage", point, image=height_map(), projection="BOX", projection_blend=0.9
        )

    relief(boxed, factor=40)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_a_normal_map_has_the_undisplaced_surface_as_its_base(tmp_path):
    obj, _ = relief(factor=40)
    graph, shader = matte(obj)
    encoded = graph.node(
        "ShaderNodeTexImage", image=scenes.image(true_normals() / 2 + 0.5, is_data=True)
    )
    graph.connect(shader, {"Normal": graph.node("ShaderNodeNormalMap", {"Color": encoded})})
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_a_normal_map_that_tiles_otherwise_adds_to_the_height(tmp_path):
    obj = own_relief()
    graph, shader = matte(obj)
    tiled = graph.node("ShaderNodeMapping", {"Vector": graph.node("ShaderNodeUVMap"), "Scale": 9.0})
    flat = graph.node(
        "ShaderNodeTexImage", tiled, image=scenes.image(np.full((2, 2, 3), (0.5, 0.5, 1)), True)
    )
    graph.connect(shader, {"Normal": graph.node("ShaderNodeNormalMap", {"Color": flat})})
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_shaders_inside_groups_get_the_bump(tmp_path):
    obj, _ = relief()
    inner, outer = (bpy.data.node_groups.new(name, "ShaderNodeTree") for name in ("Inner", "Outer"))
    for tree in (inner, outer):
        tree.interface.new_socket("Shader", in_out="OUTPUT", socket_type="NodeSocketShader")
    inner.interface.new_socket("Normal", socket_type="NodeSocketVector").hide_value = True
    graph = Graph(inner)
    given = graph.node("ShaderNodeBsdfDiffuse", {"Normal": graph.node("NodeGroupInput")})
    graph.node(
        "NodeGroupOutput",
        graph.node("ShaderNodeMixShader", 0.5, given, graph.node("ShaderNodeBsdfDiffuse")),
    )
    graph = Graph(outer)
    graph.node("NodeGroupOutput", graph.node("ShaderNodeGroup", node_tree=inner))
    graph = Graph(obj.data.materials[0].node_tree)
    graph.connect(
        graph.tree.nodes["Material Output"],
        {"Surface": graph.node("ShaderNodeGroup", node_tree=outer)},
    )
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2
    scenes.select(obj)
    ops.remove()
    assert {each.name for each in bpy.data.node_groups if each.type == "SHADER"} == {
        "Inner",
        "Outer",
    }


@pytest.mark.parametrize(
    "settings", [{}, {"projection": "TRIPLANAR"}, {"channel": "GREEN", "interpolation": "BICUBIC"}]
)
def test_the_modifier_s_own_height_shades_likewise(tmp_path, settings):
    own_relief(**settings)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


@pytest.mark.parametrize("projection", ["TRIPLANAR", "PLANAR", "CYLINDER", "SPHERE"])
def test_a_projected_height_shades_as_its_dense_mesh_does(tmp_path, projection):
    u, v = np.meshgrid((np.arange(256) + 0.5) / 256, (np.arange(128) + 0.5) / 128)
    waves = 0.5 + 0.25 * (np.sin(2 * np.pi * u) + np.sin(2 * np.pi * v + 1))
    image = bpy.data.images.load(str(scenes.write_png(tmp_path / "waves.png", waves)))
    axis = "Z" if projection == "PLANAR" else "X"
    mapping = {"projection": projection, "axis": axis, "tile_size": 0.6, "uv_rotation": 0.3}
    obj = own_relief(height=image.name, strength=0.02, uv_offset=(0.1, 0.2), **mapping)
    # A vertex far below keeps the axis off the square.
    obj.data.vertices.add(1)
    obj.data.vertices[-1].co = (0.5, 0.5, -2)
    obj.data.update()
    bumped = shading_normals(tmp_path)
    ops.set(factor=200, bump=False)
    dense = shading_normals(tmp_path)
    ops.set(strength=0)
    assert degrees_off(bumped, dense) < 0.25 * degrees_off(shading_normals(tmp_path), dense)


def test_a_map_s_colour_space_changes_neither_shape_nor_shading(tmp_path):
    values = heights(*np.meshgrid(*[(np.arange(512) + 0.5) / 512] * 2))
    image = bpy.data.images.load(str(scenes.write_png(tmp_path / "height.png", values)))
    assert image.colorspace_settings.name == "sRGB"
    own_relief(height=image.name)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_an_object_without_a_material_keeps_its_look_and_gains_the_ripples(tmp_path):
    obj = scenes.unit_square()
    shading_normals(tmp_path)
    bare = scenes.render(tmp_path)
    scenes.select(obj)
    ops.add(height=height_map().name, strength=0, midlevel=0, factor=6)
    assert np.abs(scenes.render(tmp_path) - bare).max() < 0.01
    ops.set(strength=DEPTH)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 8
    assert not obj.material_slots and consumers.shown(obj).materials[0] is None


def test_a_mask_scales_the_bump(tmp_path):
    obj = own_relief()
    obj.vertex_groups.new(name="Half").add(range(4), 0.5, "REPLACE")
    ops.set(mask="Half")
    assert degrees_off(shading_normals(tmp_path), true_normals(DEPTH / 2)) < 2


@pytest.mark.parametrize("place", ["above", "below", "mirrored", "object"])
def test_the_shading_turns_with_the_mesh(tmp_path, place):
    obj, _ = relief(factor=12)
    # The square starts out on its side, and is then laid flat.
    upright = obj.matrix_world.Rotation(1.2, 4, (1, 0.4, 0.2))
    if place == "mirrored":
        upright = upright @ upright.Scale(-1, 4, (0, 0, 1))
    obj.data.transform(upright)
    if place == "mirrored":
        obj.data.flip_normals()
    ops.set()
    if place == "object":
        obj.matrix_world = upright.inverted()
    else:
        tree = bpy.data.node_groups.new("Lay", "GeometryNodeTree")
        for way in ("INPUT", "OUTPUT"):
            tree.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")
        graph = Graph(tree)
        laid = graph.vector(*(graph.position.dot(tuple(row[:3])) for row in upright.inverted()[:3]))
        mesh = graph.node(
            "GeometryNodeSetPosition", {"Geometry": graph.node("NodeGroupInput"), "Position": laid}
        )
        if place == "mirrored":
            mesh = graph.node("GeometryNodeFlipFaces", mesh)
        graph.node("NodeGroupOutput", mesh)
        obj.modifiers.new("Lay", "NODES").node_group = tree
        if place == "above":
            obj.modifiers.move(1, 0)
            scenes.animate(obj.modifiers["Lay"], "show_viewport", {1: False, 2: True})
            bpy.context.scene.frame_set(1)
            ops.set()
            bpy.context.scene.frame_set(2)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("way", ["ours", "blender", "convert"])
def test_an_applied_mesh_renders_as_before_and_has_the_displaced_normals(tmp_path, own, way):
    obj = own_relief() if own else relief()[0]
    original = obj.data.materials[0]
    before = described(original)
    {
        "ours": ops.apply,
        "blender": lambda: bpy.ops.object.modifier_apply(modifier="Microtess"),
        "convert": lambda: bpy.ops.object.convert(target="MESH"),
    }[way]()
    bpy.context.view_layer.update()
    assert not obj.modifiers and described(original) == before
    assert scenes.corner_normals(obj.data)[:, 2].min() < 0.95
    with scenes.without_addon():
        assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


@pytest.mark.parametrize("frozen", [False, True])
def test_a_saved_file_shades_alike_without_the_addon(tmp_path, frozen):
    relief()
    bpy.data.images["Height"].pack()
    if frozen:
        ops.freeze()
    path = scenes.reopen(tmp_path)
    with scenes.without_addon():
        bpy.ops.wm.open_mainfile(filepath=path)
        assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_a_frozen_mesh_whose_map_is_gone_shades_by_its_shape(tmp_path):
    values = heights(*np.meshgrid(*[(np.arange(64) + 0.5) / 64] * 2))
    image = bpy.data.images.load(str(scenes.write_png(tmp_path / "height.png", values)))
    own_relief(height=image.name, factor=64)
    ops.freeze()
    (tmp_path / "height.png").unlink()
    image.reload()
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 5


def test_edits_and_keyframes_reach_the_shading(tmp_path):
    obj, node = relief()
    node.inputs["Scale"].default_value = DEPTH / 2
    assert degrees_off(shading_normals(tmp_path), true_normals(DEPTH / 2)) < 2
    scenes.animate(node.inputs["Scale"], "default_value", {1: 0.0, 2: DEPTH})
    bpy.context.view_layer.update()
    bpy.context.scene.frame_set(2)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2
    scenes.select(obj)
    ops.set(from_material=False, height=height_map().name, midlevel=0)
    node.id_data.nodes.remove(node)
    scenes.animate_setting(obj, "strength", {1: 0.0, 3: DEPTH})
    bpy.context.view_layer.update()
    bpy.context.scene.frame_set(3)
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_the_user_s_material_is_never_changed_and_is_what_others_get():
    obj, _ = relief()
    material = obj.data.materials[0]
    ops.remove()
    before = described(material)
    other = scenes.unit_square()
    other.data.materials.append(material)
    scenes.select(obj)
    ops.add(from_material=True, factor=4)
    ours, theirs = consumers.rendered(obj, other)
    assert not theirs.render_materials and not consumers.shown(obj).render_materials
    assert ours.render_materials and described(material) == before
    ops.remove()
    assert described(material) == before and "Rough" in bpy.data.materials
    assert not [each for each in bpy.data.materials if "displaced" in each.name]


def test_a_render_material_has_all_settings_of_the_original():
    obj, _ = relief()
    material = obj.data.materials[0]
    graph, shader = matte(obj)
    ramp = graph.node("ShaderNodeValToRGB", graph.node("ShaderNodeUVMap"))
    curve = graph.node("ShaderNodeRGBCurve", {"Color": ramp})
    graph.connect(shader, {"Color": curve})
    bpy.context.view_layer.update()
    ramp.socket.node.color_ramp.elements.new(0.3).color = 1, 0, 0, 1
    ramp.socket.node.color_ramp.interpolation = "EASE"
    curve.socket.node.mapping.curves[1].points.new(0.2, 0.7)
    material.pass_index, material.use_backface_culling = 7, True
    bpy.context.view_layer.update()
    (copy,) = modifiers.render_materials(obj.modifiers[0])
    nodes = {each.type: each for each in copy.node_tree.nodes}
    assert (copy.pass_index, copy.use_backface_culling) == (7, True)
    for t in (0.1, 0.3, 0.8):
        ramps = (each.color_ramp.evaluate(t)[:] for each in (nodes["VALTORGB"], ramp.socket.node))
        assert next(ramps) == next(ramps)
    mapping = nodes["CURVE_RGB"].mapping
    assert mapping.evaluate(mapping.curves[1], 0.2) == pytest.approx(0.7, abs=0.01)


def test_exporters_see_an_applied_material_as_the_original(tmp_path):
    obj, _ = relief()
    graph = Graph(obj.data.materials[0].node_tree)
    shader = graph.tree.nodes["Principled BSDF"]
    graph.connect(graph.tree.nodes["Material Output"], {"Surface": Value(graph, shader.outputs[0])})
    colour = bpy.data.images.load(str(scenes.write_png(tmp_path / "colour.png", np.eye(4), 8)))
    graph.connect(shader, {"Base Color": graph.node("ShaderNodeTexImage", image=colour)})
    ops.apply()
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "out.glb"))
    data = (tmp_path / "out.glb").read_bytes()
    document = json.loads(data[20 : 20 + struct.unpack("<I", data[12:16])[0]])
    (material,) = document["materials"]
    assert (
        "normalTexture" not in material and "baseColorTexture" in material["pbrMetallicRoughness"]
    )
    bpy.ops.wm.obj_export(filepath=str(tmp_path / "out.obj"))
    assert "map_Kd" in (tmp_path / "out.mtl").read_text()
    bpy.ops.wm.ply_export(filepath=str(tmp_path / "out.ply"))
    assert b"microtess" not in (tmp_path / "out.ply").read_bytes()


def test_a_material_that_the_object_overrides_is_the_one_that_shades(tmp_path):
    obj, _ = relief()
    material, obj.data.materials[0] = obj.data.materials[0], None
    obj.material_slots[0].link = "OBJECT"
    obj.material_slots[0].material = material
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


def test_an_object_that_only_renders_follows_its_material(tmp_path):
    obj, node = relief()
    obj.hide_viewport = True
    bpy.context.view_layer.update()
    node.inputs["Scale"].default_value = DEPTH / 2
    assert degrees_off(shading_normals(tmp_path), true_normals(DEPTH / 2)) < 2


def test_a_height_that_engines_would_read_otherwise_shades_by_the_mesh(tmp_path):
    values = heights(*np.meshgrid(*[(np.arange(256) + 0.5) / 256] * 2))
    # Our mean leaves out empty channels, which would give a third of the slope.
    image = scenes.image(values[..., None] * (1, 0, 0), is_data=True)
    obj = own_relief(height=image.name, factor=128)
    assert not modifiers.render_materials(obj.modifiers[0])
    assert degrees_off(shading_normals(tmp_path), true_normals()) < 2


@pytest.mark.parametrize("own", [False, True])
def test_a_spared_face_gets_no_bump(tmp_path, own):
    obj = own_relief() if own else relief()[0]
    obj.data.attributes.new("None", "BOOLEAN", "FACE")
    ops.set(mask="None")
    assert degrees_off(shading_normals(tmp_path), true_normals(0)) < 0.5


def test_a_procedural_is_read_where_phong_has_put_the_surface():
    obj = scenes.primitive("ico_sphere", smooth=True, subdivisions=1)
    scenes.displacing(obj, from_formula("Object"))
    ops.add(from_material=True, phong=0.5, factor=5)
    read_at = scenes.values_of(scenes.result(obj), tables.REST_POSITION)
    ops.set(from_material=False)
    assert read_at == pytest.approx(scenes.points(obj), abs=1e-5)
