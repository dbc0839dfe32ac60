"""In the modes that follow a camera, one mesh is fine enough for each instance of its object."""

import time

import bpy
import numpy as np
import pytest

import microtess
from microtess.cage import Cage
from microtess.plan import Planning
from microtess.surface import Surface
from microtess_addon.inputs.cameras import Views
from support.micro import ball
from support.scenes import (
    animate,
    camera,
    faces,
    from_data,
    primitive,
    render,
    select,
    set_up_render,
    status,
)

ops = bpy.ops.microtess
BEHIND = (0, 0, 60)


def by_collection(obj, places):
    collection = bpy.data.collections.new("Parts")
    collection.objects.link(obj)
    collection.instance_offset = obj.location = BEHIND
    for place in places:
        bpy.ops.object.collection_instance_add(collection=collection.name, location=place)
    return bpy.context.object


def by_vertices(obj, places):
    obj.parent = parent = from_data(np.subtract(places, BEHIND).tolist(), [])
    parent.instance_type, parent.location = "VERTS", BEHIND


def by_particles(obj, places):
    obj.location, emitter = BEHIND, from_data(places, [])
    settings = emitter.modifiers.new("Scatter", "PARTICLE_SYSTEM").particle_system.settings
    settings.count, settings.frame_end, settings.emit_from = len(places), 1, "VERT"
    settings.physics_type, settings.use_emit_random, settings.particle_size = "NO", False, 1
    settings.render_type, settings.instance_object, settings.normal_factor = "OBJECT", obj, 0


def by_nodes(obj, places, as_instance=True):
    obj.location, tree = BEHIND, bpy.data.node_groups.new("Scatter", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    kinds = "NodeGroupInput GeometryNodeObjectInfo GeometryNodeInstanceOnPoints NodeGroupOutput"
    start, info, scatter, end = map(tree.nodes.new, kinds.split())
    info.inputs["Object"].default_value, info.inputs["As Instance"].default_value = obj, as_instance
    tree.links.new(start.outputs[0], scatter.inputs["Points"])
    tree.links.new(info.outputs["Geometry"], scatter.inputs["Instance"])
    tree.links.new(scatter.outputs[0], end.inputs[0])
    from_data(places, []).modifiers.new("Scatter", "NODES").node_group = tree


def by_nodes_as_mesh(obj, places):
    by_nodes(obj, places, as_instance=False)


def plain_faces(place, **settings):
    """Of an ordinary object in that place."""
    obj = primitive("plane", location=place)
    ops.add(**settings)
    count = faces(obj)
    bpy.data.objects.remove(obj)
    return count


@pytest.fixture
def source():
    set_up_render(size=128, samples=1)
    camera((0, 0, 8), (0, 0.001, 0))
    return primitive("plane")


@pytest.mark.parametrize("settings", [{"pixels": 2}, {"factor": 30, "near": 4, "far": 20}])
@pytest.mark.parametrize(
    "way", [by_collection, by_vertices, by_particles, by_nodes, by_nodes_as_mesh]
)
def test_the_nearest_instance_decides(way, settings, source):
    ops.add(**settings)
    way(source, [(0, 0, -20), (0, 0, 0)])
    assert faces(source) == pytest.approx(plain_faces((0, 0, 0), **settings), rel=0.1)


def test_a_source_counts_only_where_it_is_shown(source, tmp_path):
    ops.add(pixels=2)
    by_collection(source, [(0, 0, -10)])
    bpy.data.collections["Parts"].instance_offset = source.location = (0, 0, 3)
    near, far = (plain_faces((0, 0, z), pixels=2) for z in (3, -10))
    assert faces(source) == near
    source.hide_set(True)
    assert faces(source) == far
    # What no view sees is deleted, so a render that overlooked the instance would be empty.
    source.hide_set(False)
    source.location.z = bpy.data.collections["Parts"].instance_offset.z = 60
    texture = bpy.data.images.new("Flat", 2, 2)
    select(source)
    ops.set(outside="DELETE", height=texture.name, strength=0.01)
    assert render(tmp_path)[64, 64, 3] == 1


def test_a_path_serves_an_instance_that_comes_near(source):
    ops.add(pixels=2)
    animate(by_collection(source, [(0, 0, 0)]), "location", {1: (0, 0, -30), 3: (0, 0, 0)})
    by_nodes(source, [(x, 0, -40 - x) for x in range(-20, 20)])
    bpy.context.scene.frame_end = 3
    select(source)
    ops.set(view="PATH")
    expected = plain_faces((0, 0, 0), pixels=2)
    for frame in (1, 2, 3):
        bpy.context.scene.frame_set(frame)
        assert (faces(source), status(source).outdated) == (expected, {})
    by_collection(source, [(0, 0, 3)])
    assert "path" in status(source).outdated
    assert faces(source) > expected


def test_ten_thousand_instances_are_quick(source):
    ops.add(pixels=0.5)
    by_nodes(source, [(x / 4, y / 4, -40) for x in range(-50, 50) for y in range(-50, 50)])
    faces(source)
    started = time.process_time()
    bpy.context.scene.camera.location.z = 7
    count = faces(source)
    assert time.process_time() - started < 1
    assert 1 <= count / plain_faces((0, 0, -40), pixels=0.5) < 1.5


@pytest.mark.parametrize("seed", range(6))
def test_thinned_views_never_ask_for_less_than_all(seed):
    random, (vertices, triangles, _) = np.random.default_rng(seed), ball(8, 6)
    surface = Surface(Cage(vertices, np.arange(0, triangles.size + 1, 3), triangles.ravel()))
    places = np.tile(np.eye(4), (300, 1, 1))
    places[:, :3, :3] = np.linalg.qr(random.normal(size=(300, 3, 3)))[0] * random.uniform(
        0.5, 1, (300, 1, 3)
    )
    places[:, :3, 3] = random.uniform((-30, 6, -30), (30, 40, 30), (300, 3))
    view = microtess.View.look_at((0, 0, 0), (0, 1, 0), resolution=(400, 400))
    settings = microtess.Settings(
        mode="distance" if seed % 2 else "screen",
        pixels=1,
        factor=20,
        near=1,
        far=60,
        coarsen_back=seed > 2,
    )
    views = Views.of_places([view], places, of_instances=True).for_plan(surface, settings)
    thinned, every = (
        Planning(surface, settings, views=each).result().triangles
        for each in (views, [(view, place) for place in places])
    )
    assert len(views) < 40
    assert every <= thinned < 2 * every
