"""A micro-mesh keeps its shape in the world when its object's scale or rotation is applied."""

import bpy
import numpy as np
import pytest
from mathutils.bvhtree import BVHTree
from mathutils.kdtree import KDTree

import microtess
from microtess_addon.inputs import micromeshes
from support import shapes
from support.data import ROOT
from support.scenes import change, image, points, primitive, result, select, status, values_of

ops = bpy.ops.microtess
TURN = (0.4, -0.7, 1.1)
TRANSFORMS = {
    "small": ((0.01,) * 3, (0, 0, 0)),
    "turned": ((3,) * 3, TURN),
    "uneven": ((1, 2, 0.5), (0, 0, 0)),
    "taller": ((1, 1, 3), (0, 0, 0)),
    "mirrored": ((-2, 2, 2), TURN),
    "mirrored unevenly": ((1, 1.5, -2), (0, 0, 0)),
    "slanted": ((1, 1.3, 0.9), TURN),
}


def baked(kind, old=False, strength=0.15):
    obj = primitive(kind, smooth=kind == "ico_sphere")
    ops.bake(height=image(shapes.hills()).name, strength=strength, level=3)
    change(obj, mode="fixed")
    if old:
        # Release 0.2.0 stored no vertices.
        block = micromeshes.block_of(obj)
        del block["vertices"]
        block["key"] = "old"
    return obj


def placed(vertices, matrix):
    return vertices @ np.array(matrix)[:3, :3].T + np.array(matrix)[:3, 3]


def in_world(obj):
    return placed(points(obj), obj.matrix_world)


def gap(found, wanted):
    """The farthest that a point of either lies from the other's, as a share of the size."""
    gaps = []
    for a, b in ((found, wanted), (wanted, found)):
        tree = KDTree(len(a))
        for index, point in enumerate(a):
            tree.insert(point, index)
        tree.balance()
        gaps += [tree.find(point)[2] for point in b]
    return max(gaps) / np.linalg.norm(np.ptp(wanted, axis=0))


def apply(obj, scale, turn):
    obj.scale, obj.rotation_euler = scale, turn
    before = in_world(obj)
    bpy.ops.object.transform_apply()
    return before


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("kind", ["ico_sphere", "cube", "plane"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_result_export_and_canvas_keep_the_shape(name, kind, old, tmp_path):
    obj, (scale, turn) = baked(kind, old), TRANSFORMS[name]
    triangles = [tuple(each.vertices) for each in result(obj).polygons]
    before = apply(obj, scale, turn)
    surface = BVHTree.FromPolygons(before.tolist(), triangles)
    assert not status(obj).error
    is_exact = len(set(np.abs(scale))) == 1 or (kind != "ico_sphere" and name != "slanted")
    assert gap(in_world(obj), before) < (1e-4 if is_exact else 6e-3)
    # Otherwise the vertices slide a little, but along the old surface.
    to_surface = [surface.find_nearest(each)[3] for each in in_world(obj)]
    assert np.percentile(to_surface, 90) < 1e-4 * np.linalg.norm(np.ptp(before, axis=0))
    ops.export_mtess(filepath=str(tmp_path / "out.mtess"))
    (model,) = microtess.load(tmp_path / "out.mtess")
    assert gap(placed(model.expand().vertices, model.matrix), before) < 2e-4
    shown = in_world(obj)
    ops.paint(level=3)
    assert gap(in_world(bpy.context.object), before) < 2e-4
    ops.store_paint()
    assert gap(in_world(obj), shown) < 2e-4


@pytest.mark.parametrize("kind", ["cube", "plane"])
def test_a_bake_on_an_unevenly_scaled_object_keeps_its_shape(kind, tmp_path):
    obj = primitive(kind, rotation=(np.pi / 2, 0, 0))
    obj.scale = (3, 1, 0.5)
    ops.bake(height=image(shapes.hills()).name, strength=0.15, units="WORLD", level=3)
    change(obj, mode="fixed")
    before = in_world(obj)
    ops.export_mtess(filepath=str(tmp_path / "out.mtess"))
    (model,) = microtess.load(tmp_path / "out.mtess")
    assert gap(placed(model.expand().vertices, model.matrix), before) < 1e-4
    bpy.ops.object.transform_apply()
    assert gap(in_world(obj), before) < 1e-4


def test_colours_stay_in_place_on_flipped_faces():
    obj = primitive("cube")
    u, v = shapes.texel_centres(32)
    ops.bake(height=image(shapes.hills()).name, color=image(np.dstack([u, v, 0 * u])).name, level=3)
    change(obj, mode="fixed")

    def moments():
        mesh, places = result(obj), points(obj)
        if mesh.attributes["Color"].domain == "CORNER":
            places = places[[each.vertex_index for each in mesh.loops]]
        return np.exp(places).T @ values_of(mesh, "Color") ** 2

    before = moments()
    obj.data.flip_normals()
    obj.data.update()
    assert not status(obj).error
    assert moments() == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_moving_a_vertex_changes_nothing_far_from_it(old, scale):
    obj = baked("ico_sphere", old)
    apply(obj, (scale,) * 3, (0, 0, 0))
    before = points(obj).copy()
    obj.data.vertices[0].co.z -= scale
    obj.data.update()
    upper = before[:, 2] > 0
    assert np.array_equal(points(obj)[upper], before[upper])


@pytest.mark.parametrize(
    ("scale", "cause"), [((1, 6, 0.3), "at a slant"), ((1, 1, 0), "flattened")]
)
def test_a_shape_that_cannot_be_kept_is_refused(scale, cause):
    obj = baked("ico_sphere", strength=1)
    obj.scale, obj.rotation_euler = scale, TURN
    obj.data.transform(obj.matrix_basis)
    obj.data.update()
    assert cause in status(obj).error


def test_a_micro_mesh_of_format_1_survives_apply_scale():
    bpy.ops.wm.open_mainfile(filepath=str(ROOT / "tests/files/format_1_micromesh.blend"))
    obj = bpy.data.objects["Plane"]
    change(obj, mode="fixed")
    before = points(obj).copy()
    select(obj)
    obj.scale = (0.01,) * 3
    bpy.ops.object.transform_apply()
    assert np.allclose(points(obj), before * 0.01, rtol=0, atol=1e-6)
