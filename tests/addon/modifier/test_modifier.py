import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from microtess_addon.modifier import modifiers
from support import shapes
from support.checker import arrays, check_mesh, read
from support.consumers import messages, rendered
from support.data import asset
from support.scenes import (
    change,
    corner_normals,
    faces,
    image,
    load_model,
    points,
    primitive,
    result,
    select,
    status,
    unit_square,
)

ops = bpy.ops.microtess


def test_a_ramp_displaces_by_the_formula_and_the_mesh_is_untouched():
    obj = unit_square()
    ops.add(
        factor=10,
        height=image(shapes.ramp()).name,
        strength=-2,
        midlevel=0.25,
        uv_scale=(0.5, 1),
        uv_offset=(0.2, 0),
    )
    x, _, z = check_mesh(result(obj), closed=False).vertices.T
    assert z == pytest.approx((x / 2 + 0.2 - 0.25) * -2, abs=1e-5)
    assert (faces(obj), len(obj.data.vertices)) == (200, 4)
    assert list(bpy.context.scene.objects) == [obj]
    assert not [each.name for each in result(obj).attributes if each.name.startswith("microtess")]


@pytest.mark.parametrize("size", [0.002, 1, 3000])
@pytest.mark.parametrize("kind", ["plane", "monkey"])
def test_add_gives_a_sensible_density_at_any_size(size, kind):
    obj = primitive(kind, size=size)
    obj.scale = (3, 3, 3)
    ops.add(height=image(shapes.hills()).name)
    assert 100_000 < faces(obj) < 500_000
    assert 0.005 < modifiers.read_values(obj.modifiers[0])["strength"] / size < 0.1


def test_it_updates_when_a_setting_or_the_cage_changes():
    obj = unit_square()
    ops.add(edge_length=0.1)
    change(obj, edge_length=0.05)
    assert faces(obj) == 800
    for vertex in obj.data.vertices:
        vertex.co.x *= 2
    obj.data.update()
    assert faces(obj) == 1600
    obj.scale.y = 0.5
    assert faces(obj) == 800
    ops.set(factor=3)
    assert faces(obj) == 18


def test_a_new_strength_rewrites_only_the_surface_and_equals_a_fresh_result():
    height = image(shapes.hills()).name
    first, second = (primitive("monkey", smooth=True) for _ in range(2))
    ops.add(factor=5, height=height, strength=0.3, phong=1)
    select(first)
    ops.add(factor=5, height=height, strength=0.1)
    change(first, strength=0.3, phong=1)
    assert np.array_equal(points(first), points(second))
    assert np.array_equal(corner_normals(result(first)), corner_normals(result(second)))


def test_modifiers_above_feed_it_and_those_below_see_it():
    obj = primitive("cube")
    above = obj.modifiers.new("Above", "SUBSURF")
    ops.add(factor=2)
    obj.modifiers.new("Below", "ARRAY")
    assert faces(obj) == 24 * 8 * 2
    above.levels = 2
    assert faces(obj) == 96 * 8 * 2
    check_mesh(result(obj))


def test_one_result_can_feed_another():
    cutter = primitive("cube", location=(0, 0, 1.5))
    ops.add(factor=1, height=image(np.ones((2, 2))).name, strength=0.2)
    obj = primitive("cube", size=1.5)
    obj.modifiers.new("Cut", "BOOLEAN").object = cutter
    ops.add(factor=2)
    change(cutter, factor=3, strength=0.6)
    assert points(obj)[:, 2].max() == pytest.approx(0.2, abs=1e-4)
    assert faces(obj) > 48


def test_apply_leaves_the_result_as_a_plain_mesh():
    obj = primitive("uv_sphere", smooth=True, segments=8, ring_count=5)
    twin = obj.copy()
    obj.modifiers.new("Above", "SUBSURF")
    ops.add(factor=4, phong=1, height=image(shapes.hills()).name)
    obj.modifiers.new("Below", "SMOOTH").factor = 0
    obj.modifiers["Below"].show_viewport = False
    before, normals = points(obj), corner_normals(result(obj))
    ops.apply()
    assert np.array_equal(check_mesh(obj.data).vertices, before)
    assert (corner_normals(obj.data) * normals).sum(axis=1).min() > 0.999
    assert [each.name for each in obj.modifiers] == ["Below"]
    assert (len(twin.data.polygons), len(bpy.data.meshes)) == (40, 2)

    # The shading turns with the mesh when it is edited later.
    obj.data.vertices.foreach_set("co", (before * (1, -1, -1)).ravel())
    obj.data.update()
    assert (corner_normals(obj.data) * normals * (1, -1, -1)).sum(axis=1).min() > 0.999


def test_apply_keeps_an_armature_posing():
    (fox,) = load_model("fox/Fox.glb")
    ops.add(factor=1)
    bpy.context.scene.frame_set(20)
    posed = points(fox)
    ops.apply()
    assert [each.type for each in fox.modifiers] == ["ARMATURE"]
    assert np.abs(points(fox) - posed).max() < 0.05
    assert np.abs(arrays(fox.data).vertices - posed).max() > 1


def test_remove_leaves_nothing_behind():
    obj = primitive("cube")
    ops.add(factor=3)
    ops.remove()
    assert (faces(obj), len(bpy.data.objects), len(bpy.data.meshes)) == (6, 1, 1)


def test_the_head_becomes_a_million_triangles():
    (head,) = load_model("head/LeePerrySmith.glb")
    height = bpy.data.images.load(str(asset("head/Infinite-Level_02_Disp_NoSmoothUV-4096.jpg")))
    ops.add(factor=7, phong=0.5, height=height.name, uv_scale=(1, -1))
    check_mesh(result(head))
    assert faces(head) == 17_684 * 73


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode": "SCREEN"}, "Screen mode needs a camera; add one"),
        ({"mode": "DISTANCE"}, "Distance mode needs a camera; add one"),
        ({"height": "Nothing"}, "no image named 'Nothing'"),
        ({"height": "Height", "projection": "UV"}, "has no UV map; unwrap it"),
        ({"height": "Height", "uv_map": "Other"}, "no UV map 'Other'"),
        ({"mask": "Nothing"}, "no vertex group or attribute 'Nothing'"),
        ({"from_material": True}, "No material has a Displacement node"),
        ({"phong": 2}, "phong must be at most 1"),
        ({"max_triangles": 5}, "at least 12 triangles"),
    ],
)
def test_bad_settings_get_one_sentence_and_change_nothing(settings, cause):
    obj = primitive("cube", calc_uvs=False)
    image(shapes.ramp())
    with pytest.raises(RuntimeError, match=cause) as raised:
        ops.add(**settings)
    assert "Traceback" not in str(raised.value)
    assert not obj.modifiers
    ops.add(factor=2)
    with pytest.raises(RuntimeError, match=cause):
        ops.set(**settings)
    assert (faces(obj), status(obj).error) == (48, "")


def test_coordinates_that_are_not_finite_name_the_object():
    obj = primitive("cube")
    positions = read(obj.data.vertices, "co", 3)
    positions[2, 1] = np.nan
    obj.data.vertices.foreach_set("co", positions.ravel())
    with pytest.raises(RuntimeError, match=r"'Cube'.*not finite"):
        ops.add()


def test_a_refusal_keeps_the_previous_result(monkeypatch):
    obj = primitive("cube")
    ops.add(factor=2)
    change(obj, max_triangles=5)
    assert "raise Max Triangles" in status(obj).error
    assert faces(obj) == 48
    monkeypatch.setattr("os.sysconf", lambda name: 1000)
    change(obj, max_triangles=1_000_000, factor=100)
    assert "not enough memory" in status(obj).error
    assert faces(obj) == 48


def test_a_light_viewport_says_so_and_apply_export_and_renders_ignore_it(tmp_path):
    obj = unit_square()
    ops.add(factor=40, viewport_triangles=200, light_viewport=True)
    assert faces(obj) == 200
    assert "viewport shows" in status(obj).warnings[0]
    assert ["viewport shows" in each for each in messages(obj)] == [True] * compat.WARNING_NODE

    ops.export(filepath=str(tmp_path / "full.stl"))
    assert (tmp_path / "full.stl").stat().st_size == 84 + 50 * 3200
    assert faces(obj) == 200
    assert rendered(obj)[0].faces == 3200

    ops.apply()
    assert len(obj.data.polygons) == 3200


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("large", [False, True])
def test_what_is_kept_between_rebuilds_never_shows(smooth, large, monkeypatch):
    """After each change the result is that of a modifier which has just been added."""
    if large:
        monkeypatch.setattr("microtess_addon.rebuild.result.LARGE_CORNER_COUNT", 0)
    first, second = (image(shapes.hills(seed=seed), is_data=True).name for seed in (1, 2))
    obj, values = (
        primitive("uv_sphere", smooth, segments=6, ring_count=4),
        {"factor": 12, "height": first, "strength": 0.1},
    )
    twin = primitive("plane")
    # Blender orders the faces of each new UV sphere differently.
    twin.data = obj.data.copy()
    select(obj)
    ops.add(**values)
    for step in (
        {"strength": 0.3},
        {"midlevel": 0},
        {"factor": 11.5},
        {"partition": "FRACTIONAL_EVEN"},
        {"filter": 4},
        {"height": second},
        {"uv_offset": (0.3, 0)},
        {"phong": 1},
        {"interpolation": "BICUBIC"},
        {"max_triangles": 3000},
        {"strength": -0.2},
    ):
        values |= step
        select(obj)
        ops.set(**step)
        select(twin)
        ops.add(**values)
        assert np.array_equal(points(obj), points(twin)), step
        assert np.array_equal(corner_normals(result(obj)), corner_normals(result(twin))), step
        ops.remove()
