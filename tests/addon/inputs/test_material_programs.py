"""Materials that are more than one image: in each mode, on seams, and as things change."""

import bpy
import numpy as np
import pytest

from microtess.layers import Layer
from microtess_addon.blender.graph import Graph, Value
from support import shapes
from support.checker import arrays, check_mesh
from support.consumers import rendered
from support.scenes import (
    animate,
    camera,
    change,
    displacing,
    faces,
    image,
    points,
    primitive,
    result,
    set_up_render,
    status,
    unit_square,
    write_png,
)

ops = bpy.ops.microtess


def heights(obj):
    return points(obj)[:, 2]


def coordinate(graph, name="Object"):
    return graph.node("ShaderNodeTexCoord").output(name)


def noise(graph, scale=5.0, detail=2.0, vector=None):
    return graph.node("ShaderNodeTexNoise", vector, scale, detail)


def data_image(path, values):
    made = bpy.data.images.load(str(write_png(path, values)))
    made.colorspace_settings.name = "Non-Color"
    return made


def rewire(node, build):
    """Gives a Displacement node another height."""
    graph = Graph(node.id_data)
    graph.connect(node, {"Height": build(graph)})


def test_a_tiled_map_keeps_its_relief_and_its_filter_behind_other_nodes():
    obj, picture = unit_square(), image(np.random.default_rng(0).uniform(size=(64, 64)))

    def tiled(graph):
        return graph.node("ShaderNodeTexImage", coordinate(graph, "UV") * 5.0, image=picture)

    node = displacing(obj, tiled)
    ops.add(factor=100, from_material=True)
    direct = heights(obj)
    assert 0.02 < direct.std() < 0.06
    rewire(node, lambda graph: graph.node("ShaderNodeValToRGB", tiled(graph)).math("MULTIPLY", 1.0))
    assert heights(obj) == pytest.approx(direct, abs=1e-6)
    assert isinstance(status(obj).inputs.surface.layers[0], Layer)
    rewire(node, lambda graph: tiled(graph).math("POWER", 2.0))
    assert heights(obj) == pytest.approx(2 * direct**2, abs=1e-4)


@pytest.mark.parametrize("kind", ["Noise", "Voronoi", "Wave", "Checker", "Brick", "Magic"])
def test_a_texture_finer_than_the_mesh_fades_to_its_mean(kind):
    obj = unit_square()
    node = displacing(
        obj, lambda graph: graph.node(f"ShaderNodeTex{kind}", {"Scale": 173.3}), scale=1
    )
    ops.add(factor=61, from_material=True, filter=0)
    aliased = heights(obj)
    change(obj, filter=1)
    assert aliased.std() > 0.05 and heights(obj).std() < 1e-3
    assert heights(obj).mean() == pytest.approx(
        aliased.mean(), abs=0.12 if kind == "Magic" else 0.04
    )
    node.inputs["Height"].links[0].from_node.inputs["Scale"].default_value = 2
    filtered = heights(obj)
    change(obj, filter=0)
    assert filtered == pytest.approx(heights(obj), abs=1e-6)


@pytest.mark.parametrize(
    "settings", [{"factor": 9}, {"edge_length": 0.1}, {"tolerance": 0.02}, {"pixels": 4}]
)
def test_a_cube_without_uvs_stays_closed_across_materials_and_creases(settings):
    obj, picture = primitive("cube"), image(shapes.hills(16))
    obj.data.uv_layers.remove(obj.data.uv_layers[0])
    displacing(obj, noise, scale=0.3)

    def boxed(graph):
        return graph.node("ShaderNodeTexImage", coordinate(graph), image=picture, projection="BOX")

    displacing(obj, boxed, scale=0.1)
    obj.data.polygons.foreach_set("material_index", [0, 1, 0, 1, 1, 7])
    camera((3, -4, 2))
    set_up_render(size=128)
    ops.add(from_material=True, **settings)
    vertices = check_mesh(result(obj), solid=False).vertices
    # The top has an index past the last slot, and takes that one's material.
    on_top = vertices[(np.abs(vertices[:, :2]).max(axis=1) < 0.9) & (vertices[:, 2] > 0), 2]
    assert on_top.min() >= 1 and 1.03 < on_top.max() <= 1.1001


def test_sides_that_disagree_meet_at_their_mean():
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=1)
    obj.data.attributes.new("level", "FLOAT", "FACE").data.foreach_set("value", [0.2, 0.6])
    displacing(obj, lambda g: g.node("ShaderNodeAttribute", attribute_name="level"), scale=1)
    ops.add(factor=4, from_material=True)
    x, _, z = points(obj).T
    assert z == pytest.approx(0.4 + 0.2 * np.sign(x.round(4)))


@pytest.mark.parametrize("kind", ["Noise", "Voronoi"])
def test_error_mode_holds_its_tolerance(kind):
    obj = unit_square()
    displacing(obj, lambda g: g.node(f"ShaderNodeTex{kind}", {"Scale": 3.0, "Detail": 2.0}), 0.1)
    ops.add(factor=150, filter=0, from_material=True)
    truth = points(obj)
    ops.set(tolerance=0.002)
    mesh = arrays(result(obj))
    assert 100 < len(mesh.triangles) < 9000
    corners = mesh.vertices[mesh.triangles].astype(float)
    inverses = np.linalg.inv(np.dstack([corners[..., :2], np.ones((len(corners), 3))]))
    for x, y, z in truth[::23]:
        weights = (x, y, 1) @ inverses
        own = weights.min(axis=1).argmax()
        assert abs(weights[own] @ corners[own, :, 2] - z) <= 0.002


def test_screen_mode_deletes_only_what_cannot_rise_into_the_picture():
    obj = primitive("grid", x_subdivisions=8, y_subdivisions=8, size=8)
    node = displacing(obj, lambda graph: noise(graph, 1.0).math("ADD", 4.0), scale=1)
    camera((0, -9, 4.5), (0, 0, 4.5), type="ORTHO", ortho_scale=2)
    set_up_render(size=32)
    ops.add(pixels=8, outside="DELETE", from_material=True)
    assert np.ptp(points(obj)[:, 1]) == pytest.approx(8)
    node.inputs["Scale"].default_value = 0.1
    assert faces(obj) == 0


def test_keyframes_and_drivers_are_followed_in_the_viewport_and_in_renders():
    obj, scene = unit_square(), bpy.context.scene
    group = bpy.data.node_groups.new("Tide", "ShaderNodeTree")
    group.interface.new_socket("Level", in_out="OUTPUT", socket_type="NodeSocketFloat")
    level = Graph(group).node("ShaderNodeValue")
    level.graph.node("NodeGroupOutput", level)
    level.socket.driver_add("default_value").driver.expression = "frame"

    def sloping(graph):
        return coordinate(graph).xyz()[0] * graph.node("ShaderNodeGroup", node_tree=group)

    animate(displacing(obj, sloping).inputs["Scale"], "default_value", {1: 1, 3: 0.5})
    ops.add(factor=2, from_material=True)
    for frame, slope in ((1, 1), (3, 1.5), (5, 2.5)):
        scene.frame_set(frame)
        for vertices in (points(obj), rendered(obj)[0].mesh.vertices):
            assert vertices[:, 2] == pytest.approx(slope * vertices[:, 0])


def test_painting_unwrapping_reloading_and_tags_are_followed(tmp_path):
    obj, picture = unit_square(), data_image(tmp_path / "map.png", np.full((4, 4), 0.5))
    obj.data.color_attributes.new("Paint", "FLOAT_COLOR", "POINT")

    def product(graph):
        paint = graph.node("ShaderNodeVertexColor", layer_name="Paint")
        return (
            graph.node("ShaderNodeTexImage", image=picture)
            * paint
            * coordinate(graph, "UV").xyz()[0]
        )

    displacing(obj, product, scale=1)
    ops.add(factor=2, from_material=True)
    assert heights(obj).max() == pytest.approx(0.5, abs=1e-4)
    obj.data.color_attributes["Paint"].data.foreach_set("color", [0.5] * 16)
    obj.data.update()
    assert heights(obj).max() == pytest.approx(0.25, abs=1e-4)
    for uv in obj.data.uv_layers[0].uv:
        uv.vector *= 4
    assert heights(obj).max() == pytest.approx(1, abs=1e-4)
    picture.colorspace_settings.name = "sRGB"
    assert heights(obj).max() == pytest.approx(2 * 0.214, abs=1e-3)
    assert "'map.png' is decoded from sRGB" in status(obj).notes[0]
    write_png(tmp_path / "map.png", np.ones((5, 5)))
    picture.reload()
    assert heights(obj).max() == pytest.approx(2, abs=1e-4)
    (tmp_path / "map.png").unlink()
    picture.reload()
    assert "'Rough'" in status(obj).error and "map.png' is missing" in status(obj).error


def test_only_a_material_that_reads_the_world_is_built_again_when_the_object_moves(builds):
    obj = unit_square()
    node = displacing(obj, lambda graph: noise(graph, vector=coordinate(graph)))
    ops.add(factor=8, from_material=True)
    builds.clear()
    obj.location.x, obj.rotation_euler.z = 3, 1
    assert not status(obj).error and not builds
    rewire(node, lambda graph: graph.node("ShaderNodeNewGeometry").xyz()[2])
    obj.location.z = 3
    assert heights(obj) == pytest.approx(1.5)


def test_world_heights_on_a_stretched_object_also_beside_other_materials():
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=1)
    obj.scale = (1, 2, 4)
    displacing(obj, lambda graph: coordinate(graph).xyz()[1], scale=1).space = "WORLD"
    ops.add(factor=2, from_material=True)
    assert heights(obj) == pytest.approx(points(obj)[:, 1] / 4)
    displacing(obj, lambda graph: coordinate(graph).xyz()[1], scale=1)
    obj.data.polygons[1].material_index = 1
    x, y, z = points(obj).T
    assert (z[x < -0.1], z[x > 0.1]) == (pytest.approx(y[x < -0.1] / 4), pytest.approx(y[x > 0.1]))


def test_a_slot_of_the_object_stands_in_for_the_mesh_s():
    obj = unit_square()
    displacing(obj, lambda graph: 1.0, scale=0.25)
    displacing(obj, lambda graph: 1.0, scale=0.5)
    ops.add(factor=2, from_material=True)
    obj.material_slots[0].link = "OBJECT"
    assert heights(obj) == pytest.approx(0.25)
    obj.material_slots[0].material = obj.data.materials[1]
    assert heights(obj) == pytest.approx(0.5)


def shown_by_cycles(graph, value, folder):
    graph.connect(
        graph.tree.get_output_node("ALL"), {0: graph.node("ShaderNodeEmission", value + 8.0)}
    )
    scene = set_up_render(size=24, samples=1)
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.image_settings.color_depth = "32"
    scene.render.filepath = str(folder / f"{len(bpy.data.images)}.exr")
    bpy.ops.render.render(write_still=True)
    return np.reshape(bpy.data.images.load(scene.render.filepath).pixels[:], (-1, 4))[:, 0] - 8


@pytest.mark.parametrize("name", ["Generated", "Object"])
@pytest.mark.parametrize("above", [[], ["ARRAY", "SUBSURF"], ["MIRROR"]], ids=str)
def test_coordinates_on_a_deformed_mesh_are_those_of_cycles(name, above, tmp_path):
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=2)
    for vertex in obj.data.vertices:
        vertex.co.x += 1.1
    obj.shape_key_add()
    key = obj.shape_key_add()
    for point in key.data:
        point.co.y *= 1.5
    animate(key, "value", {1: 0, 2: 1})
    shift = obj.modifiers.new("Shift", "DISPLACE")
    shift.direction, shift.strength = "Y", 0.8
    for kind in above:
        obj.modifiers.new(kind, kind)
    if above == ["MIRROR"]:
        obj.data.use_auto_texspace, obj.data.texspace_size = False, (3, 2, 1)
    node = displacing(obj, lambda graph: coordinate(graph, name).dot((0.3, 0.5, 0.1)), scale=1)
    node.id_data.links.remove(node.outputs[0].links[0])
    graph = Graph(node.id_data)
    camera((0, 0, 9), type="ORTHO", ortho_scale=4).location = (1, 0, 9)
    bpy.context.scene.frame_set(2)
    truth = shown_by_cycles(graph, Value(graph, node.inputs[0].links[0].from_socket), tmp_path)

    bpy.context.scene.frame_set(1)
    graph.connect(
        graph.tree.get_output_node("ALL"), {"Displacement": Value(graph, node.outputs[0])}
    )
    ops.add(factor=3, from_material=True)
    bpy.context.scene.frame_set(2)
    found = shown_by_cycles(graph, graph.node("ShaderNodeNewGeometry").xyz()[2], tmp_path)
    assert (truth > -7).sum() > 100 and found == pytest.approx(truth, abs=2e-3)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("AmbientOcclusion", "'Color' of the node 'Ambient Occlusion' needs rays"),
        ("Fresnel", "the node 'Fresnel' depends on the view"),
        ("TexImage", "'Image Texture' has no image"),
        ("TexSky", "'Sky Texture' is not one that Microtess evaluates"),
    ],
)
def test_a_node_without_a_value_is_named_and_fails_the_result_if_it_counts(kind, words):
    obj = unit_square()
    node = displacing(obj, lambda g: g.node(f"ShaderNode{kind}").math("MULTIPLY_ADD", 0.0, 1.0))
    ops.add(factor=2, from_material=True)
    assert heights(obj) == pytest.approx(0.5)
    node.inputs[0].links[0].from_node.inputs[1].default_value = 0.1
    assert "material 'Rough'" in status(obj).error and words in status(obj).error
    assert rendered(obj)[0].failed


def test_an_image_needs_uvs_but_a_procedural_does_not_mind_eight_maps():
    obj = unit_square()
    for _ in range(7):
        obj.data.uv_layers.new()
    node = displacing(obj, noise)
    ops.add(factor=16, from_material=True)
    assert heights(obj).std() > 0.01
    while obj.data.uv_layers:
        obj.data.uv_layers.remove(obj.data.uv_layers[0])
    obj.data.update()
    rewire(node, lambda graph: graph.node("ShaderNodeTexImage", image=image(shapes.ramp())))
    assert "needs a UV map" in status(obj).error


def test_a_chain_of_many_nodes():
    def chain(graph):
        value = coordinate(graph).xyz()[0]
        for _ in range(350):
            value = value + 0.01
        return value

    obj = unit_square()
    displacing(obj, chain, scale=1)
    ops.add(factor=2, from_material=True)
    assert heights(obj) == pytest.approx(points(obj)[:, 0] + 3.5, abs=1e-4)


def test_a_micro_mesh_bakes_from_a_procedural():
    obj = unit_square()
    displacing(obj, lambda graph: (coordinate(graph).xyz()[0] * 12.0).math("SINE"), scale=0.05)
    ops.bake()
    ops.set(mode="FIXED")
    x, _, z = points(obj).T
    assert status(obj).settings.micromesh and len(np.unique(x.round(4))) > 30
    assert z == pytest.approx(0.05 * np.sin(12 * x), abs=2e-3)
