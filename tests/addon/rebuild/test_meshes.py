"""Nothing is lost and nothing tears, whatever the mesh."""

import bpy
import numpy as np
import pytest
from mathutils.bvhtree import BVHTree

from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph
from support import shapes
from support.checker import area_vectors, arrays, check_mesh, open_edges, read, volume
from support.models import GENERATED, import_model
from support.scenes import (
    baked_copy,
    camera,
    corner_normals,
    from_data,
    image,
    needs_free_normals,
    points,
    primitive,
    render,
    result,
    select,
    set_up_render,
    status,
    unit_square,
    values_of,
)

ops = bpy.ops.microtess
REAL_MODELS = [
    "head/LeePerrySmith.glb",
    "fox/Fox.glb",
    "morph/MorphStressTest.gltf",
    "morph/AnimatedMorphSphere.gltf",
    "spot/spot_quadrangulated.obj",
    "spot/spot_control_mesh.obj",
    "hard_surface/CesiumMilkTruck.glb",
    "hard_surface/craft_speederD.gltf",
    "high_poly/skull.obj",
    "messy/zdm2.glb",
    "messy/guitar.glb",
]


def edges_open_by_position(mesh):
    """The edges of a cage that no other edge lies on."""
    data = arrays(mesh)
    welded = np.unique(data.vertices, axis=0, return_inverse=True)[1].ravel()
    pairs = np.sort(welded[open_edges(data)], axis=1)
    _, counts = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    return int((counts == 1).sum())


@pytest.mark.parametrize("name", [*GENERATED, *REAL_MODELS])
def test_imported_models_stay_whole_and_move_by_the_height(name, tmp_path):
    height = image(shapes.hills(64)).name
    for obj in import_model(name, tmp_path):
        select(obj)
        cage = arrays(result(obj))
        borders, strength = (
            edges_open_by_position(cage),
            0.01 * np.linalg.norm(np.ptp(cage.vertices, axis=0)),
        )
        area = read(result(obj).loop_triangles, "area").sum(dtype=float)
        ops.add(factor=2)
        plain = arrays(result(obj))
        bent_quads = "spot" in name
        assert np.linalg.norm(area_vectors(plain), axis=1).sum() == pytest.approx(
            area, rel=0.02 if bent_quads else 1e-4
        )

        ops.set(height=image(np.ones((2, 2))).name, strength=strength, midlevel=0)
        moves = np.linalg.norm(points(obj) - plain.vertices, axis=1) / strength
        assert 0.99 < np.median(moves) < 1.75
        assert moves.max() < 3.001

        ops.set(height=height, phong=0.75, uv_scale=(3, 3), midlevel=0.5)
        tidy = not name.startswith(("messy", "hard_surface/", "morph/MorphStress"))
        check_mesh(result(obj), closed=not borders, oriented=tidy, solid=tidy, loose=not tidy)
        assert len(open_edges(result(obj))) <= 2 * borders


@needs_free_normals
@pytest.mark.parametrize(
    "name",
    [
        "hard_surface.glb",
        "seamed_ball.glb",
        "hard_surface/CesiumMilkTruck.glb",
        "head/LeePerrySmith.glb",
    ],
)
def test_without_height_or_phong_each_side_keeps_its_shading_and_uvs(name, tmp_path):
    obj = import_model(name, tmp_path)[0]
    cage = arrays(obj.data)
    for name, values in (
        ("own normal", corner_normals(obj.data)),
        ("cage position", cage.vertices[cage.corners]),
    ):
        obj.data.attributes.new(name, "FLOAT_VECTOR", "CORNER").data.foreach_set(
            "vector", values.ravel()
        )
    ops.add(factor=3)
    mesh = result(obj)
    expected = values_of(mesh, "own normal")
    agreement = (corner_normals(mesh) * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)
    assert np.degrees(np.arccos(agreement.clip(max=1))).max() < 1
    assert np.allclose(
        values_of(mesh, "cage position"), points(obj)[arrays(mesh).corners], atol=1e-5
    )
    assert set(map(tuple, values_of(obj.data, "UVMap"))) <= set(
        map(tuple, values_of(mesh, "UVMap"))
    )


@needs_free_normals
def test_with_a_normal_map_it_renders_like_the_cage(tmp_path):
    obj = primitive("cylinder", vertices=10, rotation=(0.9, 0.4, 0))
    bpy.ops.object.shade_smooth_by_angle(angle=0.8)
    material = compat.new_node_material("Normals")
    graph = Graph(material.node_tree)
    bumps = np.dstack([shapes.hills(seed=1), shapes.hills(seed=2), np.ones((128, 128))])
    normal = graph.node(
        "ShaderNodeNormalMap", {"Color": graph.node("ShaderNodeTexImage", image=image(bumps))}
    )
    graph.connect(material.node_tree.nodes["Material Output"], {0: normal * 0.5 + (0.5, 0.5, 0.5)})
    obj.data.materials.append(material)
    camera((0, -5, 0))
    set_up_render(size=96)
    before = render(tmp_path)
    ops.add(factor=7)
    assert np.abs(render(tmp_path) - before).mean() < 0.004


def test_attributes_of_every_domain_and_type_carry_over():
    obj = primitive("grid", x_subdivisions=2, y_subdivisions=1, size=2)
    mesh = obj.data
    cage = arrays(mesh)
    x = cage.vertices[:, 0]
    middle = (x[cage.edges] == 0).all(axis=1)

    def put(name, kind, domain, key, values):
        mesh.attributes.new(name, kind, domain).data.foreach_set(key, np.ravel(values))

    def grey(values):
        return np.repeat(values[:, None] / 2 + 0.5, 4, axis=1)

    put("weight", "FLOAT", "POINT", "value", x)
    put("id", "INT", "POINT", "value", (x * 1000).astype(np.int32))
    put("crease_vert", "FLOAT", "POINT", "value", np.ones(6))
    put("tint", "FLOAT_COLOR", "POINT", "color", grey(x))
    put("paint", "BYTE_COLOR", "CORNER", "color", grey(x[cage.corners]))
    put("Second", "FLOAT2", "CORNER", "vector", cage.vertices[cage.corners, :2] * 3)
    put("side", "INT", "FACE", "value", [-7, 7])
    put("material_index", "INT", "FACE", "value", [0, 1])
    put("crease_edge", "FLOAT", "EDGE", "value", middle * 0.6)
    put("turn", "QUATERNION", "FACE", "value", [(0.0, 1, 0, 0)] * 2)
    for flag in ("use_seam", "use_edge_sharp"):
        mesh.edges.foreach_set(flag, middle)
    mesh.uv_layers["Second"].active_render = True
    mesh.attributes.default_color_name, mesh.attributes.active_color_name = "paint", "tint"
    for name in ("Left", "Right"):
        mesh.materials.append(bpy.data.materials.new(name))
    obj.vertex_groups.new(name="Empty")
    obj.vertex_groups.new(name="Right").add(np.flatnonzero(x > 0).tolist(), 0.8, "REPLACE")

    ops.add(factor=4)
    mesh = result(obj)
    data = check_mesh(mesh, closed=False)
    x = data.vertices[:, 0]
    middle, right = (x[data.edges] == 0).all(axis=1), x[data.triangles].mean(axis=1) > 0
    assert values_of(mesh, "weight") == pytest.approx(x)
    assert (np.abs(values_of(mesh, "id") - 1000 * x) <= 500).all()
    assert set(values_of(mesh, "id")) == {-1000, 0, 1000}
    assert values_of(mesh, "crease_vert").sum() == 6
    assert np.allclose(values_of(mesh, "tint"), grey(x), atol=1e-6)
    assert np.allclose(values_of(mesh, "paint"), grey(x[data.corners]), atol=0.008)
    assert np.allclose(values_of(mesh, "Second"), data.vertices[data.corners, :2] * 3)
    assert np.array_equal(values_of(mesh, "side"), np.where(right, 7, -7))
    assert np.array_equal(values_of(mesh, "material_index"), right)
    assert values_of(mesh, "crease_edge") == pytest.approx(middle * 0.6)
    assert tuple(mesh.attributes["turn"].data[9].value) == (0, 1, 0, 0)
    for flag in ("use_seam", "use_edge_sharp"):
        assert np.array_equal(read(mesh.edges, flag, 1, bool), middle)
    assert [(uv.name, uv.active, uv.active_render) for uv in mesh.uv_layers] == [
        ("UVMap", True, False),
        ("Second", False, True),
    ]
    assert (mesh.attributes.default_color_name, mesh.attributes.active_color_name) == (
        "paint",
        "tint",
    )
    assert [each.name for each in mesh.materials] == ["Left", "Right"]

    ops.apply()
    assert obj.vertex_groups.keys() == ["Empty", "Right"]
    weights = [
        {each.group: each.weight for each in vertex.groups}.get(1, 0)
        for vertex in obj.data.vertices
    ]
    assert weights == pytest.approx(0.8 * x.clip(0), abs=2e-4)


def two_squares():
    """Side by side, each with vertices of its own."""
    vertices = np.vstack([shapes.SQUARE[0], np.add(shapes.SQUARE[0], (1, 0, 0))])
    return from_data(vertices.tolist(), [(0, 1, 2, 3), (4, 5, 6, 7)])


@pytest.mark.parametrize("smooth", [False, True])
def test_a_large_result_has_all_that_a_small_one_has(smooth):
    obj = unit_square()
    mesh = obj.data
    mesh.shade_smooth() if smooth else mesh.shade_flat()
    for name, domain in (("On points", "POINT"), ("On corners", "CORNER")):
        colours = mesh.color_attributes.new(name, "FLOAT_COLOR", domain)
        vertices = [x.vertex_index for x in mesh.loops] if domain == "CORNER" else range(4)
        for colour, vertex in zip(colours.data, vertices, strict=True):
            colour.color = (*mesh.vertices[vertex].co, 1)
    mesh.color_attributes.default_color_name = "On corners"
    mesh.attributes.new("Number", "INT", "FACE").data[0].value = 7
    ops.add(factor=256, height=image(np.ones((2, 2))).name, strength=0.5, midlevel=0)
    for made in (result(obj), baked_copy(obj).data):
        found = arrays(made)
        check_mesh(found, closed=False)
        assert len(found.sizes) == 2 * 256**2
        assert np.allclose(found.vertices[:, 2], 0.5)
        flat = found.vertices[:, :2]
        assert np.allclose(values_of(made, "On points")[:, :2], flat, atol=1e-6)
        for name in ("On corners", "UVMap"):
            assert np.allclose(values_of(made, name)[:, :2], flat[found.corners], atol=1e-6)
        assert (values_of(made, "Number") == 7).all()
        assert np.allclose(corner_normals(made), (0, 0, 1), atol=1e-3)
        assert made.color_attributes.default_color_name == "On corners"


def test_joined_vertices_keep_both_colours():
    obj = two_squares()
    obj.data.attributes.new("tint", "FLOAT_COLOR", "POINT").data.foreach_set(
        "color", np.repeat([0.0, 1.0], 16)
    )
    ops.add(factor=2)
    data = arrays(result(obj))
    assert len(data.vertices) == 15
    right = data.vertices[data.triangles, 0].mean(axis=1) > 1
    assert np.array_equal(values_of(result(obj), "tint")[:, 0], np.repeat(right, 3))


@pytest.mark.parametrize("deformer", ["group", "shape key"])
def test_borders_that_deform_differently_are_not_joined(deformer):
    obj = two_squares()
    if deformer == "group":
        obj.vertex_groups.new().add([4, 5, 6, 7], 1, "REPLACE")
    else:
        obj.shape_key_add()
        key = obj.shape_key_add()
        key.value = 0
        for index in range(4, 8):
            key.data[index].co.z = 1
    ops.add(factor=2)
    assert len(points(obj)) == 18


def test_loose_edges_and_points_carry_over_and_follow():
    obj = from_data(
        [*shapes.SQUARE[0].tolist(), (3, 0, 0), (4, 0, 0), (9, 9, 9)],
        [(0, 1, 2, 3)],
        [(1, 4), (4, 5)],
    )
    obj.shape_key_add()
    key = obj.shape_key_add()
    key.value, key.data[6].co.z = 0, 0
    ops.add(factor=2, phong=1, height=image(np.ones((2, 2))).name)
    data = check_mesh(result(obj), closed=False, loose=True)
    assert (len(data.vertices), len(data.edges)) == (9 + 3, 16 + 2)
    key.value = 1
    assert {(3, 0, 0), (4, 0, 0), (9, 9, 0)} <= set(map(tuple, points(obj)))


@pytest.mark.parametrize(
    "settings", [{"factor": 1}, {"factor": 4}, {"edge_length": 0.05}, {"tolerance": 0.002}]
)
@pytest.mark.parametrize(
    ("vertices", "polygons"),
    [
        pytest.param([], [], id="empty"),
        pytest.param([(0, 0, 0)], [], id="one point"),
        pytest.param([(0, 0, 0)] * 4, [(0, 1, 2, 3)], id="collapsed"),
        pytest.param(
            [(0, 0, 0), (1, 0, 0), (2, 0, 0), (1, 1, 0)], [(0, 1, 2), (0, 2, 3)], id="no area"
        ),
        pytest.param(
            [(0, 0, 0), (0, 1, 0), (1, 0, 0), (-1, 0, 0), (0, 0, 1)],
            [(0, 1, 2), (1, 0, 3), (0, 1, 4)],
            id="fin",
        ),
        pytest.param(
            [(0, 0, 0), (0, 1, 0), (1, 0, 0), (-1, 0, 0)],
            [(0, 1, 2), (0, 1, 3)],
            id="clashing winding",
        ),
        pytest.param([(0, 0, 0), (1, 1, 0), (1, 0, 0), (0, 1, 0)], [(0, 1, 2, 3)], id="bow tie"),
    ],
)
def test_awkward_meshes_give_valid_ones(vertices, polygons, settings):
    obj = from_data(vertices, polygons)
    ops.add(height=image(shapes.hills(32)).name, strength=0.1, phong=1, **settings)
    data = check_mesh(result(obj), closed=False, oriented=False, solid=False, loose=True)
    assert np.abs(data.vertices).max(initial=0) < 2.2


def test_a_concave_ngon_keeps_its_outline():
    obj = from_data(
        [(0, 0, 0), (3, 0, 0), (3, 3, 0), (2, 3, 0), (2, 1, 0), (1, 1, 0), (1, 3, 0), (0, 3, 0)],
        [range(8)],
    )
    ops.add(factor=5)
    check_mesh(result(obj), closed=False)
    areas = area_vectors(result(obj))[:, 2]
    assert (areas.min() > 0, areas.sum()) == (True, pytest.approx(7))


@pytest.mark.parametrize(
    ("units", "expected"), [("OBJECT", (2.2, 0.55, 3.3)), ("WORLD", (2.1, 0.6, 3.1))]
)
def test_a_scaled_and_mirrored_cube_grows_outward(units, expected):
    obj = primitive("cube")
    obj.scale = (2, -0.5, 3)
    ops.add(edge_length=0.3, height=image(np.ones((2, 2))).name, strength=0.2, units=units)
    assert volume(check_mesh(result(obj))) * 3 == pytest.approx(8 * np.prod(expected), rel=1e-4)


def test_sharp_edges_stay_creases_under_phong():
    obj = primitive("cylinder", vertices=8)
    bpy.ops.object.shade_smooth_by_angle(angle=1)
    ops.add(factor=6, phong=0.5)
    vertices = check_mesh(result(obj)).vertices
    assert np.abs(vertices[:, 2]).max() == pytest.approx(1, abs=1e-6)
    rim = BVHTree.FromObject(obj, bpy.context.evaluated_depsgraph_get()).ray_cast(
        (0, 0, 0.99), (0.383, 0.924, 0)
    )
    assert rim[3] == pytest.approx(1, abs=0.012)


def test_a_mask_keeps_a_print_s_base_flat_and_a_group_sets_the_density():
    obj = primitive("cube", calc_uvs=False)
    obj.vertex_groups.new(name="Top").add(
        [v.index for v in obj.data.vertices if v.co.z > 0], 1, "REPLACE"
    )
    ops.add(factor=8, height=image(shapes.hills()).name, strength=0.3, mask="Top")
    z = check_mesh(result(obj)).vertices[:, 2]
    assert ((z == -1).sum(), z.min()) == (81, -1)
    assert "no UV map" in status(obj).notes[0]
    ops.set(density="Top")
    assert (check_mesh(result(obj)).vertices[:, 2] == -1).sum() == 4

    obj.data.attributes.new("Sides", "FLOAT", "FACE").data.foreach_set(
        "value", [f.normal.z > -0.5 for f in obj.data.polygons]
    )
    ops.set(density="", mask="Sides")
    mesh = check_mesh(result(obj))
    base = (mesh.vertices[mesh.triangles, 2] == -1).all(axis=1)
    assert area_vectors(mesh)[base, 2].sum() == pytest.approx(-4) and base.sum() == 32
