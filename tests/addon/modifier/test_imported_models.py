"""Rigs, shape keys and seams of imported models, on generated ones whose poses have a formula."""

import bpy
import numpy as np
import pytest

from microtess_addon.rebuild.runtime import paused
from support import shapes
from support.checker import arrays, check_mesh, open_edges
from support.models import POSED_FRAME, SWELLING, bend_like_the_worm, import_model
from support.scenes import corner_normals, faces, image, points, result

ops = bpy.ops.microtess


@pytest.fixture
def worm(tmp_path):
    (obj,) = import_model("rigged_worm.glb", tmp_path)
    assert len(open_edges(obj.data)), "the importer should have left the faces apart"
    return obj


def constant_height(strength):
    return {"height": image(np.ones((2, 2))).name, "strength": strength, "midlevel": 0}


def rigid_ends(rest):
    """Which points of the resting worm lie on faces that only one bone moves, as do their
    neighbours."""
    return np.abs(rest[:, 0]) > 1.1


def test_the_relief_follows_a_rig_and_stays_closed(worm):
    ops.add(factor=4, phong=0.5, **constant_height(0.05))
    rest, rest_normals = arrays(result(worm)), corner_normals(result(worm))
    with paused():
        bpy.context.scene.frame_set(POSED_FRAME)
        posed, normals = check_mesh(result(worm)).vertices, corner_normals(result(worm))
    ends, expected = rigid_ends(rest.vertices), bend_like_the_worm(rest.vertices)
    assert posed[ends] == pytest.approx(expected[ends], abs=1e-4)
    assert posed == pytest.approx(expected, abs=0.1)

    tips = bend_like_the_worm(rest.vertices[rest.corners] + 0.1 * rest_normals)
    turned = (tips - expected[rest.corners]) / 0.1
    assert (normals * turned).sum(axis=1)[ends[rest.corners]].min() > 0.999


@pytest.mark.parametrize("name", ["morphing_ball.glb", "morphing_sheet.glb"])
def test_the_relief_follows_a_shape_key_and_keeps_its_height(name, tmp_path):
    (obj,) = import_model(name, tmp_path)
    ops.add(factor=4, phong=0.5)
    surface = points(obj)
    ops.set(**constant_height(0.05))
    relief = points(obj) - surface
    assert np.linalg.norm(relief, axis=1).min() > 0.045
    with paused():
        bpy.context.scene.frame_set(POSED_FRAME)
        posed = check_mesh(result(obj), closed="ball" in name).vertices
    assert posed == pytest.approx((1 + SWELLING) * surface + relief, abs=1e-4)


@pytest.mark.parametrize("settings", [{"factor": 3}, {"edge_length": 0.1}, {"tolerance": 0.01}])
def test_playing_and_posing_a_rig_cost_no_tessellation(settings, worm, builds):
    ops.add(phong=1, **settings)
    count, first = faces(worm), points(worm)
    builds.clear()
    worm.parent.pose.bones["Back"].location = (0, 1, 0)
    assert not np.allclose(points(worm), first)
    for frame in (9, POSED_FRAME, 1):
        bpy.context.scene.frame_set(frame)
        assert faces(worm) == count
    assert not builds


def test_an_armature_below_gets_blended_weights_and_turns_the_normals(worm):
    ops.add(factor=4)
    worm.modifiers.move(1, 0)
    rest = points(worm)
    bpy.context.scene.frame_set(POSED_FRAME)
    assert points(worm) == pytest.approx(bend_like_the_worm(rest), abs=1e-4)

    # The flat cap at the front must face along the bone.
    mesh = arrays(result(worm))
    on_cap = (rest[mesh.corners, 0].reshape(-1, 3) > 1.999).all(axis=1).repeat(3)
    (along,) = bend_like_the_worm(np.array([[1.0, 0, 0]]))
    assert (corner_normals(result(worm))[on_cap] @ along).min() > 0.999


def test_apply_leaves_the_rest_pose_for_the_armature_to_bend(worm):
    ops.add(factor=4)
    rest = points(worm)
    bpy.context.scene.frame_set(POSED_FRAME)
    ops.apply()
    assert [each.type for each in worm.modifiers] == ["ARMATURE"]
    assert arrays(worm.data).vertices == pytest.approx(rest, abs=1e-4)
    assert points(worm) == pytest.approx(bend_like_the_worm(rest), abs=1e-4)


def test_a_model_with_split_seams_becomes_a_million_closed_triangles(tmp_path):
    (ball,) = import_model("seamed_ball.glb", tmp_path, segments=100, rings=70)
    assert len(open_edges(ball.data))
    height = image(shapes.hills(512)).name
    ops.add(factor=7, phong=0.5, height=height, strength=0.1, midlevel=0, uv_scale=(1, -1))
    radii = np.linalg.norm(check_mesh(result(ball)).vertices, axis=1)
    # The integer pattern of a triangle has 73 triangles at factor 7.
    assert faces(ball) == 2 * 100 * 69 * 73
    assert (radii.min(), radii.max()) == pytest.approx((1, 1.1), abs=0.003)
