"""A bake keeps what its materials look like: their detail, their normals and their other inputs."""

import bpy
import numpy as np
import pytest

import microtess
from microtess.progress import finish
from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph
from microtess_addon.inputs import micromeshes
from microtess_addon.micro import baking
from microtess_addon.micro.material import shader_of
from support import shapes
from support.baking import material
from support.checker import read
from support.micro import bake_square, checker
from support.scenes import (
    camera,
    change,
    image,
    points,
    primitive,
    render,
    result,
    select,
    set_up_render,
    unit_square,
    values_of,
)

ops = bpy.ops.microtess


def stripes(size):
    """Two black texels, then two white ones, which half the resolution cannot show."""
    return np.repeat(np.tile((np.arange(size) + 1) // 2 % 2, (size, 1))[..., None], 3, axis=2)


def picture(tree, values, is_data=False):
    return Graph(tree).node("ShaderNodeTexImage", image=image(values, is_data))


@pytest.mark.slow
def test_a_4k_picture_on_a_quad_has_a_sample_for_every_texel(tmp_path):
    pixels = (255 * stripes(4096)).astype(np.uint8)
    baked = bake_square(color=pixels)
    microtess.save(tmp_path / "poster.mtess", baked.micromesh)
    colouring = microtess.load(tmp_path / "poster.mtess")[0].colouring
    base_mesh = microtess.load(tmp_path / "poster.mtess", 0)[0].base_mesh
    patch_uvs = np.random.default_rng(0).integers(1, 2048, (9999, 2)) / 4096
    triangles = np.arange(len(patch_uvs)) % 2
    weights = np.column_stack([1 - patch_uvs.sum(axis=1), patch_uvs])
    x, y, _ = (weights[..., None] * base_mesh.positions[base_mesh.triangles[triangles]]).sum(1).T
    entries = colouring.entries[colouring.lattice.locate(triangles, patch_uvs)]
    assert not baked.warnings
    assert colouring.rows(("color",))[entries, 0] == pytest.approx(
        shapes.bilinear(pixels[..., 0] / 255, x, y), abs=0.02
    )


def test_a_picture_behind_other_nodes_keeps_every_texel():
    """It lies on a small part of the mesh, to which an even share of samples would not do."""
    obj = unit_square()
    material(obj, Base_Color=lambda tree: (picture(tree, stripes(128)) * (1.0, 0.5, 0.0)).socket)
    wall = primitive("plane", size=40, location=(0, 0, -1))
    material(wall)
    select(obj, wall)
    bpy.ops.object.join()
    ops.bake()
    change(obj, mode="fixed")
    mesh = result(obj)
    places, colours = points(obj), values_of(mesh, "Color")
    inner = (np.abs(places - (0.5, 0.5, 0)) < 0.49).all(axis=1)
    wanted = shapes.bilinear(stripes(128)[..., 0], *places[inner, :2].T)
    assert wanted.std() > 0.3
    assert colours[inner, :3] == pytest.approx(wanted[:, None] * (1, 0.5, 0), abs=0.03)


def waves():
    """A normal map that leans differently along u and v."""
    u, v = shapes.texel_centres(32)
    x, y = 0.5 * np.sin(2 * np.pi * u) + 0.1, 0.4 * np.cos(4 * np.pi * v)
    return np.dstack([x, y, np.sqrt(1 - x**2 - y**2)]) / 2 + 0.5


def mapped(tree, colour=lambda value: value, **options):
    inputs = {"Strength": 0.8, "Color": colour(picture(tree, waves(), True))}
    return Graph(tree).node("ShaderNodeNormalMap", inputs, **options).socket


def bumped(tree):
    graph = Graph(tree)
    x, y, _ = graph.node("ShaderNodeTexCoord").output("UV").xyz()
    height = (x * 6.0 + y * 3.0).math("SINE")
    return graph.node("ShaderNodeBump", {"Height": height, "Distance": 0.1}).socket


def lit_from_three_sides(engine, width):
    """Each of red, green and blue comes from another side, so the picture shows the normals."""
    scene = set_up_render(engine, size=24, samples=1)
    scene.render.resolution_x = 24 * width
    scene.render.filter_size = scene.cycles.filter_width = 0.01
    scene.cycles.max_bounces = 0
    camera((width - 1, 0, 9), (width - 1, 0, 0), type="ORTHO", ortho_scale=2 * width)
    for colour, turn in zip(np.eye(3), [(0.6, 0, 0), (0, 0.6, 0), (-0.4, -0.4, 0)], strict=True):
        sun = bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN"))
        sun.data.color, sun.data.energy, sun.data.angle, sun.rotation_euler = colour, 3, 0, turn
        scene.collection.objects.link(sun)
    scene.cycles.samples = 48
    scene.cycles.use_adaptive_sampling = False


def differences(ours, theirs):
    """The mean difference within each object's square of the picture."""
    gaps = np.abs(ours - theirs)[..., :3].max(axis=2) * (theirs[..., 3] > 0.99)
    count = gaps.shape[1] // len(gaps)
    sums, areas = (
        each.reshape(len(gaps), count, -1).sum(axis=(0, 2))
        for each in (gaps, theirs[..., 3] > 0.99)
    )
    return sums / areas


@pytest.mark.parametrize("engine", ["CYCLES", pytest.param("EEVEE", marks=pytest.mark.slow)])
def test_normal_maps_shade_as_before_without_uvs_in_any_pose(engine, tmp_path):
    """In turn: a plain map, mirrored UVs, a smooth ball, a map behind a node, a Bump node, and a
    face that is seen from behind. All are turned by a shape key after the bake."""
    feeds = [
        mapped,
        mapped,
        mapped,
        lambda tree: mapped(tree, lambda each: each.math("ADD", (0.0, 0.0, 0.0))),
        bumped,
    ]
    objects = []
    for index, feed in enumerate([*feeds, mapped]):
        at = {"location": (2 * index, 0, 0)}
        if index == 2:
            # Before 4.5 a result cannot have the cage's smooth normals.
            obj = primitive(
                "uv_sphere", compat.FREE_NORMALS, segments=12, ring_count=8, radius=0.9, **at
            )
        else:
            obj = primitive("plane", size=1.4, rotation=(np.pi * (index == 5), 0, 0.3), **at)
        if index == 1:
            uvs = obj.data.uv_layers[0].uv
            uvs.foreach_set("vector", np.abs(read(uvs, "vector", 2) - (1, 0)).ravel())
        material(obj, Normal=feed, Specular_IOR_Level=0)
        obj.shape_key_add()
        key = obj.shape_key_add()
        key.points.foreach_set("co", (read(key.points, "co", 3)[:, [1, 0, 2]] * (-1, 1, 1)).ravel())
        key.value = 0
        objects.append(obj)

    def posed(value):
        for obj in bpy.context.scene.objects:
            if obj.type == "MESH" and obj.data.shape_keys:
                obj.data.shape_keys.key_blocks[1].value = value
        return render(tmp_path)

    lit_from_three_sides(engine, len(objects))
    turned, original = posed(1), posed(0)
    assert differences(turned, original).min() > 0.05
    select(*objects)
    ops.bake(max_triangles=20_000)
    for obj in objects:
        obj.data.uv_layers.remove(obj.data.uv_layers[0])
        change(obj, mode="fixed")
    assert differences(posed(1), turned) == pytest.approx(0, abs=0.02)

    ops.export_mtess(filepath=str(tmp_path / "all.mtess"))
    bpy.data.batch_remove(objects)
    ops.import_mtess(filepath=str(tmp_path / "all.mtess"))
    assert differences(posed(0), original) == pytest.approx(0, abs=0.02)


def test_tilts_come_from_a_dense_mesh_and_outlast_paint_and_applied_transforms(tmp_path):
    dense = primitive("grid", size=1.4, rotation=(0, 0, 1))
    material(dense, Normal=mapped, Specular_IOR_Level=0)
    dense.scale.x = -1
    lit_from_three_sides("CYCLES", 1)
    original = render(tmp_path)
    cage = primitive("plane", size=1.4, rotation=(0, 0, 1 + np.pi / 2))
    ops.bake(high=dense.name, max_triangles=10_000)
    assert differences(render(tmp_path), original).max() < 0.015
    bpy.ops.object.transform_apply()
    ops.paint(level=2)
    ops.store_paint()
    assert differences(render(tmp_path), original).max() < 0.015
    assert len(micromeshes.palettes_of(micromeshes.block_of(cage))[0]) == 1


@pytest.mark.parametrize("kind", ["principled", "glass"])
def test_glass_in_a_second_material_is_kept(kind, tmp_path):
    """Through the pane, a glowing checker shows."""
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=1)
    material(obj, Base_Color=(1, 0, 0, 1), Coat_Weight=0.5, Sheen_Tint=(0, 1, 0, 1))
    pane = material(obj, Base_Color=(1, 1, 1, 1), Transmission_Weight=1, Roughness=0, IOR=1.25)
    if kind == "glass":
        graph = Graph(pane.node_tree)
        glass = graph.node("ShaderNodeBsdfGlass", {"Roughness": 0.0, "IOR": 1.25})
        graph.connect(pane.node_tree.get_output_node("CYCLES"), {"Surface": glass})
    obj.data.polygons[1].material_index = 1
    behind = primitive("plane", size=3, location=(0, 0, -1))
    material(
        behind, Base_Color=(0, 0, 0, 1), Emission_Color=image(checker(6, 48)), Emission_Strength=1
    )
    set_up_render(size=32, samples=16)
    camera((0, 0, 3))
    original = render(tmp_path)
    select(obj)
    ops.bake()
    ops.export_mtess(filepath=str(tmp_path / "window.mtess"))
    baked = render(tmp_path)
    bpy.data.objects.remove(obj)
    ops.import_mtess(filepath=str(tmp_path / "window.mtess"))
    assert original[3:-3, 18:-3, 1].std() > 0.3 > 10 * original[3:-3, 3:14, 1].std()
    for ours in (baked, render(tmp_path)):
        assert np.abs(ours - original).mean() < 0.01
    mesh = result(bpy.context.object)
    assert set(values_of(mesh, "Coat")) == {0, 0.5} and set(values_of(mesh, "IOR")) == {1.25, 1.5}


def test_constant_inputs_go_through_a_file(tmp_path):
    given = {"Coat_Weight": 0.25, "Coat_Tint": (1, 0.5, 0, 1), "Subsurface_Radius": (2, 1, 0.5)}
    material(unit_square(), **given)
    ops.bake()
    ops.export_mtess(filepath=str(tmp_path / "lacquer.mtess"))
    ops.import_mtess(filepath=str(tmp_path / "lacquer.mtess"))
    inputs = shader_of(bpy.context.object.active_material).inputs
    for name, value in given.items():
        assert np.array_equal(inputs[name.replace("_", " ")].default_value, value)


def test_mixed_shaders_keep_their_channels(tmp_path):
    """A mask parts paint with a normal map from metal, and another cuts holes in both."""
    obj = primitive("plane", size=2)
    made = material(obj, Base_Color=(1, 0.2, 0, 1), Normal=mapped)
    tree, graph = made.node_tree, Graph(made.node_tree)
    u, v = shapes.texel_centres(64)
    metal = graph.node("ShaderNodeBsdfPrincipled", {"Metallic": 1.0, "Roughness": 0.7})
    shader = shader_of(made).outputs[0]
    for mask, other in (u > 0.5, metal), (v > 0.75, graph.node("ShaderNodeBsdfTransparent")):
        mix = tree.nodes.new("ShaderNodeMixShader")
        factor = picture(tree, np.dstack([mask * 1.0] * 3), True)
        factor.socket.node.extension = "EXTEND"
        for source, target in zip((factor.socket, shader, other.socket), mix.inputs, strict=True):
            tree.links.new(source, target)
        shader = mix.outputs[0]
    tree.links.new(shader, tree.get_output_node("CYCLES").inputs["Surface"])
    lit_from_three_sides("CYCLES", 1)
    original = render(tmp_path)
    (outcome,) = finish(baking.bake([obj], baking.Request()))
    change(obj, mode="fixed")
    x, y, _ = points(obj).T
    metallic, alpha = (values_of(result(obj), name) for name in ("Metallic", "Alpha"))
    assert not outcome.warnings
    assert np.abs(metallic - (x > 0))[np.abs(x) > 0.05].max() < 0.02
    assert np.abs(alpha - (y < 0.5))[np.abs(y - 0.5) > 0.05].max() < 0.02
    assert np.abs(render(tmp_path) - original).mean() < 0.01

    change(obj, micromesh=False)
    for mix in [each for each in tree.nodes if each.type == "MIX_SHADER"]:
        tree.links.remove(mix.inputs[0].links[0])
    (outcome,) = finish(baking.bake([obj], baking.Request()))
    constants = outcome.baked.micromesh.colouring.constants
    assert len(outcome.warnings) == 1 and "two shaders at once" in outcome.warnings[0]
    assert constants["alpha"] == constants["metallic"] == 0.5
