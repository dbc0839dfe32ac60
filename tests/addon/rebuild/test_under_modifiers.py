"""Below modifiers that build on a mesh, Microtess runs them no more often than Blender does."""

import bpy
import numpy as np
import pytest

from microtess.keys import key_of
from microtess_addon.inputs import cage_reader
from microtess_addon.inputs.cage_reader import CageReader
from microtess_addon.inputs.evaluated import Evaluated
from microtess_addon.inputs.stack import BUILDING_MODIFIERS
from microtess_addon.modifier.tables import HANDED_BACK
from microtess_addon.rebuild import runtime
from support.consumers import dragging, rendered, shown
from support.scenes import change, faces, image, points, primitive, result, status, without_addon

ops = bpy.ops.microtess


@pytest.fixture
def runs(monkeypatch):
    """Grows by one whenever the add-on runs the modifiers above its own."""
    made, cage_mesh = [], cage_reader.cage_mesh

    def counted(obj, index, *more):
        made.extend([1] * bool(index))
        return cage_mesh(obj, index, *more)

    monkeypatch.setattr(cage_reader, "cage_mesh", counted)
    return made


def raised_plane(**settings):
    """Two by two, in four faces, and raised by the strength."""
    obj = primitive("plane")
    above = obj.modifiers.new("Above", "SUBSURF")
    above.subdivision_type, above.levels, above.render_levels = "SIMPLE", 1, 1
    height = image(np.ones((2, 2))).name
    ops.add(**{"factor": 2, "height": height, "strength": 0.5, "midlevel": 0} | settings)
    return obj, above


def move(obj, by):
    for vertex in obj.data.vertices:
        vertex.co.z += by
    obj.data.update()


def rich_cube(kind):
    """It has a bit of all that a mesh can hold."""
    obj = primitive("cube", smooth=True)
    mesh = obj.data
    mesh.materials.append(bpy.data.materials.new("Paint"))
    mesh.uv_layers.new(name="Second").active_render = True
    mesh.color_attributes.new("Tint", "BYTE_COLOR", "CORNER").data[2].color = (1, 0, 0, 1)
    mesh.attributes.new("crease_edge", "FLOAT", "EDGE").data[1].value = 0.5
    mesh.edges[3].use_seam = mesh.edges[4].use_edge_sharp = True
    mesh.normals_split_custom_set_from_vertices([(*v.co.xy, 2 * v.co.z) for v in mesh.vertices])
    obj.vertex_groups.new(name="Side").add([0, 1], 0.5, "REPLACE")
    above = obj.modifiers.new("Above", kind)
    ops.add(factor=2)
    return obj, above


def assert_cage_is_blender_s(obj):
    kept = status(obj).inputs
    at = Evaluated(obj.modifiers["Microtess"], bpy.context.evaluated_depsgraph_get())
    snapshot, weights = CageReader().read(at)
    assert kept.fill.carried.weights.key == weights.key
    for part in ("topology", "pose", "roles"):
        assert key_of(getattr(kept.snapshot, part)) == key_of(getattr(snapshot, part))
    assert kept.snapshot.materials == snapshot.materials
    assert list(kept.snapshot.attributes) == list(snapshot.attributes)
    # Bevel's UVs differ in the last bit from one run to the next.
    for name in snapshot.attributes:
        assert np.allclose(kept.snapshot.values(name), snapshot.values(name), rtol=0, atol=1e-6)
    assert len(result(obj).vertices) == status(obj).metadata["vertices"]


def test_neither_a_setting_nor_a_moved_vertex_runs_them_again(runs):
    obj, above = raised_plane()
    runs.clear()
    change(obj, strength=0.25)
    assert points(obj)[:, 2] == pytest.approx(0.25)
    move(obj, 1)
    assert points(obj)[:, 2] == pytest.approx(1.25)
    assert (faces(obj), runs) == (32, [])
    assert HANDED_BACK not in result(obj).attributes
    above.levels = 2
    assert (faces(obj), runs) == (128, [1])


def test_add_runs_them_once_to_fit_its_settings_and_to_build(runs):
    obj = primitive("plane")
    obj.modifiers.new("Above", "SUBSURF")
    ops.add(height=image(np.eye(4)).name)
    assert runs == [1]
    assert_cage_is_blender_s(obj)


@pytest.mark.parametrize("kind", BUILDING_MODIFIERS)
def test_the_cage_that_is_handed_back_is_whole(kind, runs):
    obj, _ = rich_cube(kind)
    runs.clear()
    move(obj, 0.25)
    assert status(obj).is_rigid and not runs
    assert_cage_is_blender_s(obj)


def test_every_change_to_the_model_or_the_modifier_reaches_the_cage():
    obj, above = rich_cube("BEVEL")
    mesh = obj.data

    def swap_material():
        mesh.materials[0].name = "Old"
        mesh.materials[0] = bpy.data.materials.new("Paint")

    def draw_profile():
        above.custom_profile.points.add(0.3, 0.2)
        above.custom_profile.update()

    edits = [
        lambda: setattr(mesh.uv_layers[0].uv[0], "vector", (0.3, 0.3)),
        lambda: setattr(mesh.uv_layers[0], "active_render", True),
        lambda: setattr(mesh.attributes["Tint"].data[0], "color", (0, 1, 0, 1)),
        lambda: obj.vertex_groups[0].add([5], 0.25, "REPLACE"),
        lambda: setattr(obj.vertex_groups[0], "name", "Other"),
        lambda: mesh.normals_split_custom_set_from_vertices([v.co for v in mesh.vertices]),
        swap_material,
        mesh.shade_flat,
        lambda: setattr(above, "mark_seam", True),
        lambda: setattr(above, "segments", 3),
        lambda: setattr(above, "profile_type", "CUSTOM"),
        draw_profile,
        lambda: setattr(above, "show_viewport", False),
    ]
    for edit in edits:
        edit()
        obj.update_tag()
        assert_cage_is_blender_s(obj)


def test_simplify_reaches_the_cage():
    obj, _ = raised_plane()
    render = bpy.context.scene.render
    render.simplify_subdivision, render.use_simplify = 0, True
    assert faces(obj) == 8


def test_other_evaluations_still_have_the_modifiers_above():
    obj, _ = raised_plane()
    change(obj, strength=0.25)
    depsgraph = bpy.context.evaluated_depsgraph_get()
    again = obj.evaluated_get(depsgraph).to_mesh(preserve_all_data_layers=True, depsgraph=depsgraph)
    assert len(again.polygons) == rendered(obj)[0].faces == 32
    with without_addon():
        obj.update_tag()
        assert faces(obj) == 32


def test_a_modifier_below_never_gets_the_cage():
    obj, _ = raised_plane()
    obj.modifiers.new("Below", "TRIANGULATE")
    assert faces(obj) == 32
    with runtime.paused():
        move(obj, 1)
        assert faces(obj) == 32


def test_a_draft_and_a_failure_are_shown_as_such():
    obj, _ = raised_plane(factor=16, viewport_triangles=300)
    with dragging():
        move(obj, 1)
        assert points(obj)[:, 2] == pytest.approx(1.5)
        assert 8 < faces(obj) <= 300
    change(obj, mask="Missing")
    assert shown(obj).failed
    move(obj, 1)
    change(obj, mask="")
    assert points(obj)[:, 2] == pytest.approx(2.5)


def test_a_move_within_rounding_keeps_the_result_until_its_update():
    obj, _ = raised_plane()
    with runtime.paused():
        move(obj, 1e-6)
        assert faces(obj) == 32
    obj.update_tag()
    assert status(obj).inputs.snapshot.pose.positions[:, 2] == pytest.approx(1e-6)
