import dataclasses

import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from microtess_addon.inputs import snapshot
from microtess_addon.modifier import modifiers
from microtess_addon.rebuild.runtime import paused
from support import shapes
from support.checker import arrays, check_mesh, open_edges
from support.scenes import (
    animate,
    animate_setting,
    camera,
    change,
    corner_normals,
    faces,
    image,
    load_model,
    points,
    primitive,
    reopen,
    result,
    select,
    status,
    unit_square,
)

ops = bpy.ops.microtess


def twisting(obj):
    bend = obj.modifiers.new("Twist", "SIMPLE_DEFORM")
    animate(bend, "angle", {1: 0, 10: 0.7})
    return obj


def compare_with_the_core(obj, frame, **settings):
    """Poses the cage with Python off, and has the core make that pose from the same cage."""
    select(obj)
    bpy.context.scene.frame_set(1)
    ops.add(**settings)
    at_rest, inputs, cache = points(obj), status(obj).inputs.fill.plan, status(obj).cache.copy()
    with paused():
        bpy.context.scene.frame_set(frame)
        followed, normals = arrays(result(obj)), corner_normals(result(obj))
        obj.modifiers["Microtess"].show_viewport = False
        pose = snapshot.take(result(obj)).pose
    assert not np.allclose(followed.vertices, at_rest)
    posed = dataclasses.replace(inputs, surface=inputs.surface.in_pose(pose))
    plan = posed.start(cache, 1_000_000).result()
    core = plan.allocate(["positions", "normals"])
    plan.fill(core)
    size = np.linalg.norm(np.ptp(followed.vertices, axis=0))
    gaps = np.linalg.norm(core["positions"] - followed.vertices, axis=1) / size
    if "normals" not in core or not compat.FREE_NORMALS:
        return followed, gaps.max(), [0]
    by_corner = core["normals"][followed.corners if len(core["normals"]) < len(normals) else ...]
    return (
        followed,
        gaps.max(),
        np.degrees(np.arccos((by_corner * normals).sum(axis=1).clip(max=1))),
    )


@pytest.mark.parametrize("phong", [0, 0.7])
@pytest.mark.parametrize("kind", ["smooth", "flat", "creased", "masked", "world units"])
def test_the_node_tree_gives_the_core_s_surface(kind, phong):
    obj = (
        primitive("cone", vertices=12, radius2=0.6, end_fill_type="TRIFAN")
        if kind == "creased"
        else primitive("monkey")
    )
    if kind != "flat":
        bpy.ops.object.shade_smooth_by_angle(
            angle=0.8
        ) if kind == "creased" else bpy.ops.object.shade_smooth()
    obj.vertex_groups.new(name="Upper").add(
        [v.index for v in obj.data.vertices if v.co.z > 0], 1, "REPLACE"
    )
    obj.scale = (1, 2, 0.7)
    settings = {
        "factor": 6,
        "phong": phong,
        "height": image(shapes.hills()).name,
        "strength": 0.05,
        "filter": 0,
    }
    settings |= {"mask": "Upper"} if kind in ("masked", "world units") else {}
    settings |= {"units": "WORLD"} if kind == "world units" else {}
    _, gap, turns = compare_with_the_core(twisting(obj), 10, **settings)
    assert gap < 1e-6
    # In an unevenly scaled space, turning a face changes the slopes of its relief.
    assert np.percentile(turns, 99) < (4 if kind == "world units" else 2)


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("fox/Fox.glb", 20),
        ("morph/AnimatedMorphSphere.gltf", 50),
        ("morph/MorphStressTest.gltf", 20),
    ],
)
def test_rigs_and_shape_keys_are_followed_and_stay_closed(name, frame):
    obj = load_model(name)[0]
    if "Sphere" in name:
        # Its custom normals part when it morphs, which a smooth fan cannot follow.
        bpy.ops.mesh.customdata_custom_splitnormals_clear()
        bpy.ops.object.shade_flat()
    rest = points(obj)
    strength = 0.004 * np.ptp(rest)
    settings = {
        "factor": 4,
        "phong": 0.5,
        "height": image(np.ones((2, 2))).name,
        "strength": strength,
    }
    followed, gap, turns = compare_with_the_core(obj, frame, **settings)
    check_mesh(followed, closed="Stress" not in name, oriented="Stress" not in name)
    assert np.abs(followed.vertices.mean(axis=0) - rest.mean(axis=0)).max() > 0
    assert gap < 2e-5
    assert np.percentile(turns, 99) < 2


@pytest.mark.parametrize("kind", ["map", "spared", "micro-mesh"])
def test_bands_are_the_same_in_whichever_pose_they_are_built(kind):
    """Distance mode builds each frame, and the node tree follows from the last one built."""
    obj = twisting(primitive("cylinder", vertices=5))
    camera((0, -6, 0))
    bpy.context.scene.frame_set(1)
    spared = {"skip_bottom": 10, "fade": 0.5} if kind == "spared" else {}
    ops.add(height=image(shapes.hills(16)).name, strength=0.3, filter=0, **spared)
    if kind == "micro-mesh":
        ops.bake(level=3)
    change(obj, mode="DISTANCE", factor=8, near=50, far=100)
    found = []
    for built in (10, 1, 5):
        bpy.context.scene.frame_set(built)
        with paused():
            bpy.context.scene.frame_set(10)
            found.append(points(obj))
    # A result that was built in a pose measures its slides there. New bands would be off by 0.015.
    assert np.abs(np.subtract(found[1:], found[0])).max() < 5e-4


def test_bands_keep_their_mitres_on_a_box_that_is_stretched_and_sheared():
    obj = primitive("cube")
    obj.shape_key_add()
    key = obj.shape_key_add()
    key.value = 0
    ops.add(factor=20)
    places = points(obj)
    change(obj, height=image(np.ones((2, 2))), strength=0.3, midlevel=0)
    offsets = points(obj) - places

    def moved(linear):
        with paused():
            for point, vertex in zip(key.data, obj.data.vertices, strict=True):
                point.co = linear @ vertex.co
            key.value = 1
            return points(obj) - places @ linear.T

    assert moved(3 * np.eye(3)) == pytest.approx(offsets, abs=1e-5)
    shear = np.array([(3, 0.5, 0), (0, 1, 0.2), (0, 0, 0.5)])
    normals = np.linalg.inv(shear)
    lifts = moved(shear) @ (normals / np.linalg.norm(normals, axis=1, keepdims=True)).T
    on_faces = np.abs(places) > 0.9999
    on_creases = on_faces & (on_faces.sum(axis=1, keepdims=True) > 1)
    assert (lifts * places)[on_creases] == pytest.approx(0.3, abs=1e-4)
    assert (lifts * places)[on_faces] == pytest.approx(0.3, rel=0.03)


def test_vector_displacement_turns_with_the_cage():
    obj = unit_square()
    obj.shape_key_add()
    key = obj.shape_key_add()
    for point in key.data:
        point.co = (point.co.x, 0, point.co.y)
    key.value = 0
    ops.add(
        factor=3,
        height=image(np.full((2, 2, 3), (0.1, 0.2, 0.3))).name,
        displacement="TANGENT",
        strength=1,
        midlevel=0,
    )
    x, y, z = points(obj).T
    key.value = 1
    assert np.allclose(points(obj), np.column_stack([x, -z, y]), atol=1e-6)


@pytest.mark.parametrize("settings", [{"factor": 3}, {"edge_length": 3}, {"tolerance": 0.2}])
def test_playing_and_posing_cost_no_tessellation(settings, builds):
    (fox,) = load_model("fox/Fox.glb")
    ops.add(phong=1, **settings)
    count, first = faces(fox), points(fox)
    builds.clear()
    fox.parent.pose.bones[3].rotation_quaternion = (0.9, 0.3, 0, 0)
    assert not np.allclose(points(fox), first)
    for frame in (9, 30, 1):
        bpy.context.scene.frame_set(frame)
        assert faces(fox) == count
    assert not builds


def test_the_reference_frame_decides_the_topology_whatever_came_before(tmp_path):
    obj = unit_square()
    obj.shape_key_add()
    key = obj.shape_key_add()
    for point in key.data:
        point.co.x *= 3
    animate(key, "value", {1: 0, 10: 1})
    bpy.context.scene.frame_set(1)
    ops.add(edge_length=0.5)
    bpy.context.scene.frame_set(10)
    reopen(tmp_path)
    obj = bpy.context.object
    change(obj, edge_length=0.25)
    assert (faces(obj), points(obj)[:, 0].max()) == (32, 3)
    bpy.context.scene.frame_set(4)
    ops.set(reference_frame=10)
    assert (faces(obj), bpy.context.scene.frame_current) == (96, 4)


def test_parts_that_touch_in_one_pose_come_apart_in_the_next():
    obj = unit_square()
    array = obj.modifiers.new("Array", "ARRAY")
    animate(array, "relative_offset_displace", {1: (1, 0, 0), 5: (2, 0, 0)})
    bpy.context.scene.frame_set(1)
    ops.add(factor=2)
    for frame, borders in ((1, 12), (5, 16), (1, 12)):
        bpy.context.scene.frame_set(frame)
        assert (len(open_edges(result(obj))), faces(obj)) == (borders, 16)
    with paused():
        bpy.context.scene.frame_set(5)
        assert faces(obj) == 2


def test_a_new_topology_shows_the_plain_cage_until_it_is_rebuilt():
    obj = primitive("cube")
    ops.add(factor=2)
    with paused():
        obj.data.polygons[0].flip()
        obj.data.update()
        assert faces(obj) == 6
    obj.update_tag()
    assert faces(obj) == 48


def test_keyframed_and_driven_settings_make_waves():
    obj = unit_square()
    wave = image(np.sin(2 * np.pi * shapes.ramp()))
    ops.add(factor=32, height=wave.name, strength=1, midlevel=0, filter=0, extension="REPEAT")
    animate_setting(obj, "uv_offset", {1: (0, 0), 5: (0.25, 0)})
    owner, path = compat.input_owner(
        obj.modifiers[0], modifiers.identifier(obj.modifiers[0], "strength")
    )
    owner.driver_add(path).driver.expression = "frame / 10"
    bpy.context.scene.frame_set(5)
    x, _, z = points(obj).T
    assert z == pytest.approx(0.5 * np.cos(2 * np.pi * x), abs=1e-3)


def test_cloth_above_simulates_as_without_us():
    plain, obj = (primitive("grid", x_subdivisions=4, y_subdivisions=4) for _ in range(2))
    for each in (plain, obj):
        each.vertex_groups.new(name="Pin").add([0, 4], 1, "REPLACE")
        each.modifiers.new("Cloth", "CLOTH").settings.vertex_group_mass = "Pin"
    ops.add(factor=3)
    for frame in range(1, 9):
        bpy.context.scene.frame_set(frame)
    assert points(plain)[:, 2].min() < -0.1
    assert np.allclose(points(obj)[:25], points(plain), atol=1e-6)


def test_an_armature_below_gets_the_weights_and_true_normals():
    (fox,) = load_model("fox/Fox.glb")
    bpy.ops.object.shade_smooth()
    ops.add(factor=1)
    bpy.context.scene.frame_set(20)
    above, normals = points(fox), corner_normals(result(fox))
    fox.modifiers.move(1, 0)
    assert np.abs(points(fox) - above).max() < 0.05
    assert np.median((corner_normals(result(fox)) * normals).sum(axis=1)) > 0.9999
