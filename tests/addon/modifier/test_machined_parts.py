"""Machined parts and prints, from the panel's operators and from the command."""

import json

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from microtess import MicrotessError
from microtess_addon.actions import files
from microtess_addon.modifier import modifiers
from microtess_addon.rebuild.runtime import paused
from microtess_addon.ui import density_view
from support import shapes, solids
from support.checker import area_vectors, arrays, check_mesh
from support.data import shared
from support.scenes import (
    displacing,
    faces,
    from_data,
    image,
    points,
    primitive,
    result,
    run_command,
    status,
)

ops = bpy.ops.microtess


def white():
    return {"height": image(np.ones((2, 2))).name, "midlevel": 0}


def part(vertices, triangles):
    obj = from_data(np.asarray(vertices).tolist(), np.asarray(triangles).tolist())
    obj.data.shade_flat()
    return obj


def cube_with_joints():
    """Its top is two quads, which meet in the middle of two sides' edges."""
    vertices = [*shapes.CUBE[0].tolist(), (0, -1, 1), (0, 1, 1)]
    return part(vertices, [*shapes.CUBE[1][:5], (1, 8, 9, 3), (8, 5, 7, 9)])


def test_the_selection_becomes_the_mask_by_one_button():
    obj = primitive("cube")
    ops.add(**white(), strength=0.5, tolerance=0.01)
    assert not ops.mask_selected.poll()
    for items in (obj.data.vertices, obj.data.edges, obj.data.polygons):
        items.foreach_set("select", np.zeros(len(items), bool))
    bpy.ops.object.mode_set(mode="EDIT")
    with pytest.raises((RuntimeError, MicrotessError), match="No face is selected"):
        ops.mask_selected()
    bpy.ops.object.mode_set(mode="OBJECT")
    next(face for face in obj.data.polygons if face.normal.z > 0.5).select = True
    bpy.ops.object.mode_set(mode="EDIT")
    ops.mask_selected()
    assert obj.mode == "EDIT"
    bpy.ops.object.mode_set(mode="OBJECT")
    mesh = check_mesh(result(obj))
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx((2, 2, 2.5)) and faces(obj) < 100

    grey = density_view.spared_triangles(
        modifiers.main_modifier(obj), mesh.vertices, mesh.triangles
    )
    assert np.array_equal(grey, mesh.vertices[mesh.triangles, 2].max(axis=1) < 1.001)


def test_the_print_preset_spares_what_the_world_has_at_the_bottom_and_reports_lowering():
    obj = part(*solids.slotted(1))
    ops.preset(task="PRINT")
    ops.set(**white(), strength=1, tolerance=0.1)
    assert points(obj).min(axis=0) == pytest.approx((-7, -7, 0), abs=1e-4)
    assert "The relief was lowered where it would collide." in status(obj).warnings
    mesh = check_mesh(result(obj))
    assert not len(solids.crossing_triangles(mesh.vertices, mesh.triangles))
    obj.rotation_euler.x = np.pi / 2
    assert points(obj).min(axis=0) == pytest.approx((-7, -6, -1), abs=1e-4)


def test_joints_are_closed_and_keep_their_faces_uvs():
    obj = cube_with_joints()
    corners = np.array([obj.data.vertices[each.vertex_index].co for each in obj.data.loops])
    obj.data.uv_layers.new().data.foreach_set("uv", corners[:, :2].ravel())
    ops.add(factor=3)
    mesh = check_mesh(result(obj))
    uvs = np.array([each.uv for each in result(obj).uv_layers[0].data])
    assert uvs == pytest.approx(mesh.vertices[mesh.corners, :2], abs=1e-6)
    ops.set(**white(), strength=0.2)
    assert np.abs(points(obj)).max(axis=1) == pytest.approx(1.2, abs=1e-4)


@pytest.mark.parametrize("kind", ["joints", "inside out", "print"])
def test_the_node_tree_carries_bands_and_borders_along_exactly(kind):
    vertices, triangles = solids.prism(
        solids.rectangle(3, 2, 0.5), 1, solids.circle(0.4, 16, (0.1, 0))
    )
    reversed_faces = triangles[:, ::-1] if kind == "inside out" else triangles
    obj = cube_with_joints() if kind == "joints" else part(vertices, reversed_faces)
    obj.shape_key_add()
    key = obj.shape_key_add()
    key.value, motion = 0, Matrix.Translation((1, 2, 3)) @ Matrix.Rotation(1, 4, (1, 2, 3))
    for point in key.data:
        point.co = motion @ point.co
    more = {"skip_bottom": 5, "skip_holes": 1, "phong": 0.5, "avoid_collisions": True}
    ops.add(
        height=image(shapes.hills()).name, strength=0.2, factor=6, **more if kind == "print" else {}
    )
    at_rest = points(obj)
    with paused():
        key.value = 1
        moved = points(obj)
    expected = at_rest @ np.array(motion)[:3, :3].T + np.array(motion)[:3, 3]
    assert np.abs(moved - expected).max() < 1e-4


def test_a_material_displaces_a_part_that_is_inside_out_as_cycles_does():
    obj = primitive("cube")
    obj.data.flip_normals()
    picture = image(np.ones((2, 2)))
    displacing(obj, lambda graph: graph.node("ShaderNodeTexImage", image=picture), scale=0.25)
    ops.add(from_material=True, factor=2)
    assert np.abs(points(obj)).max() == pytest.approx(0.75, abs=1e-5)
    ops.set(from_material=False, **white(), strength=0.25)
    assert np.abs(points(obj)).max() == pytest.approx(1.25, abs=1e-5)


def test_one_command_makes_a_bracket_that_stands_and_keeps_its_holes(tmp_path):
    done = run_command(
        *("tessellate", shared("cases/parts/bracket.stl"), "-o", tmp_path / "out.stl", "--json"),
        *("--preset", "print", "--height", shared("cases/maps/knurl.png"), "--strength", "0.6"),
        *("--uv-scale", "6", "--tolerance", "0.1", "--skip-holes", "5", "--fade", "0.2"),
    )
    assert done.returncode == 0 and json.loads(done.stdout.splitlines()[-1]), done.stderr
    files.load(tmp_path / "out.stl")
    mesh = arrays(bpy.context.scene.objects[0].data)
    on_bed = np.abs(mesh.vertices[mesh.triangles, 2]).max(axis=1) < 1e-5
    assert -area_vectors(mesh)[on_bed, 2].sum() == pytest.approx(1761, abs=1)
    assert mesh.vertices.min(axis=0) == pytest.approx((-0.6, -0.6, 0), abs=0.1)


def test_a_bake_keeps_the_creases_that_phong_kept():
    obj = part(*solids.prism(solids.circle(1, 16), 2))
    ops.bake(phong=0.5, level=3)
    ops.set(level=3)
    x, y, z = points(obj).T
    assert np.maximum(np.hypot(x, y), np.abs(z - 1)) == pytest.approx(1, abs=0.01)
