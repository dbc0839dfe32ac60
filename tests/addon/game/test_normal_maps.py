"""The normals that an engine reconstructs from an export, against those of formulas."""

import bpy
import numpy as np
import pytest

from microtess.micro.tilts import unit
from microtess_addon.actions import files
from microtess_addon.blender import arrays, compat
from microtess_addon.blender.graph import Graph
from support import shapes
from support.engine import Engine, degrees
from support.gltf import validator_errors
from support.models import rigged_worm
from support.scenes import displacing, image, need_format, primitive, select, unit_square

ops = bpy.ops.microtess
STRENGTH, TAU = 0.05, 2 * np.pi


def waves(u, v):
    """They tile, and are not symmetric."""
    return 0.5 + 0.25 * np.sin(TAU * 3 * u) + 0.25 * np.sin(TAU * (u + 2 * v))


def upright(heights, x, y):
    """The normals of a height field."""
    dx, dy = (heights(x + a, y + b) - heights(x - a, y - b) for a, b in ((1e-5, 0), (0, 1e-5)))
    return unit(np.column_stack([-dx / 2e-5, -dy / 2e-5, np.ones(len(x))]))


def relief(x, y):
    return STRENGTH * (waves(x, y) - 0.5)


def displace(**settings):
    height = image(waves(*shapes.texel_centres(256)), is_data=True)
    ops.add(**{"height": height.name, "strength": STRENGTH, "factor": 16} | settings)


def export(folder, **options):
    ops.export(filepath=str(folder / "out.glb"), **{"normal_map": 256} | options)
    return Engine(folder / "out.glb")


def miss(engine, node, heights=relief, **options):
    """The angle that nearly all normals are within."""
    points, normals = engine.shade(node, **options)
    x, y = (points * options.get("scale", 1))[:, :2].T
    return np.quantile(degrees(normals, upright(heights, x, y)), 0.95)


def uvs_of(obj):
    return arrays.named(obj.data, obj.data.uv_layers[0].name, "FLOAT2")


def paint(obj, name="Stone"):
    material = compat.new_node_material(name)
    obj.data.materials.append(material)
    return Graph(material.node_tree), material.node_tree.nodes["Principled BSDF"]


def colour_with_image(graph, shader):
    colour = graph.node("ShaderNodeTexImage", image=image(shapes.hills(8)))
    graph.connect(shader, {"Base Color": colour})


def map_normals(graph, shader, heights):
    u, v = shapes.texel_centres(256)
    values = upright(heights, u.ravel(), v.ravel()).reshape(256, 256, 3) / 2 + 0.5
    colour = graph.node("ShaderNodeTexImage", image=image(values, is_data=True))
    graph.connect(shader, {"Normal": graph.node("ShaderNodeNormalMap", {"Color": colour})})


def test_one_map_gives_every_level_the_true_normals(tmp_path):
    unit_square()
    displace(factor=32)
    engine = export(tmp_path, lods=4)
    assert len(engine["images"]) == len(engine["materials"]) == 1
    misses = [miss(engine, f"Plane_LOD{level}", by_uvs=True) for level in range(4)]
    # The last level has 32 triangles, whose moved vertices turn its tangents a little.
    assert np.less(misses, (0.6, 0.6, 1, 2)).all()
    assert not validator_errors(tmp_path / "out.glb")


@pytest.mark.parametrize("vectors", [False, True])
def test_a_sphere_has_the_normals_of_its_formula(tmp_path, vectors):
    primitive("uv_sphere", smooth=True, segments=48, ring_count=24)
    heights = waves(*shapes.texel_centres(256))
    half = np.full_like(heights, 0.5)
    height = image(np.dstack([half, heights, half]) if vectors else heights, is_data=True)
    kind = "TANGENT" if vectors else "HEIGHT"
    ops.add(height=height.name, strength=0.2, factor=2, phong=0.5, displacement=kind)
    engine = export(tmp_path, lods=2)

    def distance(points):
        x, y, z = unit(points).T
        radius = 1 + 0.2 * (waves(np.arctan2(y, x) / TAU + 0.5, np.arccos(-z) / np.pi) - 0.5)
        return np.linalg.norm(points, axis=1) - radius

    for level in range(2):
        points, normals = engine.shade(f"Sphere_LOD{level}")
        true = np.column_stack(
            [distance(points + e) - distance(points - e) for e in np.eye(3) / 1e4]
        )
        away_from_poles = np.abs(unit(points)[:, 2]) < 0.9
        assert np.mean(degrees(points, true)[away_from_poles]) > 10
        assert np.quantile(degrees(normals, true)[away_from_poles], 0.95) < 2.5


@pytest.mark.parametrize("layout", ["tiled", "mirrored", "modifier"])
def test_faces_share_texels_where_their_relief_agrees(tmp_path, layout):
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=2) if layout != "modifier" else None
    if obj:
        positions = arrays.named(obj.data, "position", "FLOAT_VECTOR")
        flat = positions[arrays.named(obj.data, ".corner_vert", "INT"), :2]
        uvs_of(obj)[:] = flat if layout == "tiled" else np.abs(flat)
        displace(extension="REPEAT")
    else:
        obj = unit_square()
        displace()
        obj.modifiers.new("Mirror", "MIRROR").use_axis = True, True, False
    colour_with_image(*paint(obj))
    engine = export(tmp_path, lods=2)
    truth = relief if layout == "tiled" else lambda x, y: relief(np.abs(x), np.abs(y))
    for level in range(2):
        assert "TEXCOORD_1" not in engine.primitives(f"{obj.name}_LOD{level}")[0]["attributes"]
        # Below the first level, UVs slide by about as much as the surface errs.
        assert miss(engine, f"{obj.name}_LOD{level}", truth) < (1, 2.5)[level]


@pytest.mark.parametrize("layout", ["none", "stacked", "textured", "collapsed"])
def test_uvs_that_cannot_hold_the_relief_get_others(tmp_path, layout):
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=2, size=1, calc_uvs=layout != "none")
    if layout != "none":
        uvs_of(obj)[:] = 0 if layout == "collapsed" else np.abs(2 * uvs_of(obj) - 1)
    if layout == "textured":
        colour_with_image(*paint(obj))
    displace(projection="TRIPLANAR", factor=8)
    engine = export(tmp_path, lods=2)
    for level in range(2):
        assert miss(engine, f"Grid_LOD{level}", lambda x, y: relief(x + 0.5, y + 0.5)) < 1.5
    material = engine["materials"][0]
    assert material["normalTexture"].get("texCoord", 0) == (layout == "textured")
    if layout == "textured":
        assert not material["pbrMetallicRoughness"]["baseColorTexture"].get("texCoord")
        with pytest.raises(RuntimeError, match="no room for a normal map's own UVs"):
            ops.export(filepath=str(tmp_path / "out.obj"), normal_map=64)
    assert len(obj.data.uv_layers) == (layout != "none")


@pytest.mark.parametrize("own", ["other", "same", "bump"])
def test_the_material_s_own_normals_add_to_the_relief_but_do_not_double_it(tmp_path, own):
    def ripples(x, y):
        return 0.004 * np.sin(TAU * 7 * y)

    graph, shader = paint(unit_square())
    if own == "bump":
        height = image(ripples(*shapes.texel_centres(256)), is_data=True)
        texture = graph.node("ShaderNodeTexImage", image=height, interpolation="Cubic")
        bump = graph.node("ShaderNodeBump", {"Height": texture, "Distance": 1.0})
        graph.connect(shader, {"Normal": bump})
    else:
        map_normals(graph, shader, relief if own == "same" else ripples)
    displace(strength=STRENGTH if own == "same" else STRENGTH / 4)
    engine = export(tmp_path, normal_map=128)
    truth = relief if own == "same" else lambda x, y: relief(x, y) / 4 + ripples(x, y)
    assert miss(engine, "Plane", truth) < 1.5
    assert engine["materials"][0]["name"] == "Stone"
    assert len(bpy.data.materials["Stone"].node_tree.nodes) == 4


def test_objects_share_a_material_unless_their_reliefs_differ(tmp_path):
    objects = []
    for strength in (STRENGTH, STRENGTH, -STRENGTH):
        objects.append(unit_square())
        objects[-1].data.materials.append(bpy.data.materials.get("Wall"))
        objects[-1].data.materials[0] = objects[-1].data.materials[0] or bpy.data.materials.new(
            "Wall"
        )
        displace(strength=strength, factor=4 * len(objects))
    select(*objects)
    engine = export(tmp_path)
    assert [engine.primitives(each.name)[0]["material"] for each in objects] == [0, 0, 1]
    assert [each["name"] for each in engine["materials"]] == ["Wall", "Wall.001"]
    assert miss(engine, objects[1].name) < 1
    assert miss(engine, objects[2].name, lambda x, y: -relief(x, y)) < 1


def test_each_material_that_displaces_gets_a_map(tmp_path):
    obj = primitive("grid", x_subdivisions=3, y_subdivisions=1, size=1)
    height = image(waves(*shapes.texel_centres(256)), is_data=True)
    for scale in (STRENGTH, -STRENGTH):
        displacing(obj, lambda graph: graph.node("ShaderNodeTexImage", image=height), scale, 0.5)
    paint(obj, "Plain")
    obj.data.polygons.foreach_set("material_index", [0, 1, 2])
    ops.add(from_material=True, factor=24)
    engine = export(tmp_path)
    assert ["normalTexture" in each for each in engine["materials"]] == [True, True, False]
    assert miss(engine, "Grid", lambda x, y: relief(x + 0.5, y + 0.5)) < 1.5
    assert miss(engine, "Grid", lambda x, y: -relief(x + 0.5, y + 0.5), primitive=1) < 1.5


def test_a_stretched_object_has_the_slopes_of_the_world(tmp_path):
    unit_square().scale = 3, 2, 1
    displace()
    assert miss(export(tmp_path), "Plane", lambda x, y: relief(x / 3, y / 2), scale=(3, 2, 1)) < 1


def test_a_posed_and_turned_rig_has_the_normals_of_its_rest(tmp_path):
    rigged_worm()
    worm, rig = bpy.data.objects["Cylinder"], bpy.data.objects["Rig"]
    select(worm)
    displace(factor=4)
    select(worm, rig)
    points, at_rest = export(tmp_path).shade("Cylinder")
    bpy.context.scene.frame_set(10)
    rig.rotation_euler.x = np.pi / 2
    turn = np.array(rig.rotation_euler.to_matrix())
    turned, normals = export(tmp_path).shade("Cylinder")
    assert np.allclose(turned @ turn, points, atol=1e-4)
    assert np.quantile(degrees(normals @ turn, at_rest), 0.99) < 1
    assert not validator_errors(tmp_path / "out.glb")


def test_a_micro_mesh_gives_its_normals_to_the_lower_levels(tmp_path):
    unit_square()
    displace()
    ops.bake(level=6)
    obj = bpy.context.object
    name = obj.name
    assert miss(export(tmp_path, lods=3), f"{name}_LOD2") < 3


@pytest.mark.parametrize("kind", ["fbx", "obj", "usdc", "gltf"])
def test_other_formats_carry_the_map(tmp_path, kind):
    need_format(kind)
    paint(unit_square())
    displace(factor=4)
    path = tmp_path / f"out.{kind}"
    ops.export(filepath=str(path), normal_map=64)
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.materials, *bpy.data.images])
    files.add(path)
    nodes = bpy.data.materials["Stone"].node_tree.nodes
    (found,) = (each.image for each in nodes if each.type == "TEX_IMAGE")
    assert nodes["Principled BSDF"].inputs["Normal"].links
    found.colorspace_settings.name = "Non-Color"
    u, v = shapes.texel_centres(64)
    normals = 2 * np.reshape(found.pixels[:], (-1, 4))[:, :3] - 1
    assert np.quantile(degrees(normals, upright(relief, u.ravel(), v.ravel())), 0.9) < 2
    assert kind != "fbx" or b"LayerElementTangent" in path.read_bytes()
