"""Our OBJ files hold what those of Blender's exporter hold."""

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from microtess_addon.blender import compat
from support.scenes import from_data, primitive


def contents(path):
    """Each object's faces, lines and vertices as rows of their values, in a fixed order."""
    values, objects, state = {"v": [], "vt": [], "vn": []}, [], {}
    for word, *rest in filter(None, map(str.split, path.read_text().splitlines())):
        if word == "o":
            objects.append((rest[0], {}))
            state = {}
        elif word in ("s", "usemtl"):
            state[word] = "".join(rest)
        elif word in values:
            values[word].append(list(map(float, rest)))
        if word in ("f", "l"):
            numbers = [zip(values.values(), each.split("/"), strict=False) for each in rest]
            row = [[x for table, i in each if i for x in table[int(i) - 1]] for each in numbers]
            kind = (word, *sorted(state.items())) if word == "f" else word
            objects[-1][1].setdefault((kind, np.size(row)), []).append(np.ravel(row))
    return sorted(objects, key=lambda each: each[0]), len(values["v"])


def test_a_scene_of_all_kinds(tmp_path):
    rng = np.random.default_rng(0)
    cone = primitive("cone", vertices=7, rotation=(0.3, 0.2, 0.1), location=(1, 2, 3))
    cone.name, cone.scale = "A cone", (1, -2, 0.5)
    for name in ("Dry stone", "Wet", None):
        cone.data.materials.append(name and compat.new_node_material(name))
    cone.data.polygons.foreach_set("material_index", [0, 1, 2, 1, 0, 0, 1, 0])
    cone.data.polygons.foreach_set("use_smooth", [True] * 3 + [False] * 5)
    ball = primitive("ico_sphere", smooth=True, subdivisions=1, calc_uvs=False)
    paint = ball.data.color_attributes.new("Paint", "BYTE_COLOR", "POINT")
    paint.data.foreach_set("color", rng.random(48))
    ball.data.color_attributes.active_color = paint
    primitive("cube").data.materials.append(bpy.data.materials["Wet"])
    from_data(rng.random((6, 3)), [(0, 1, 2)], [(3, 4)])
    bpy.ops.curve.primitive_bezier_curve_add()
    primitive("plane").hide_set(True)
    blocks = {*bpy.data.meshes, *bpy.data.objects, *bpy.data.scenes}

    files.save(tmp_path / "ours.obj")
    assert {*bpy.data.meshes, *bpy.data.objects, *bpy.data.scenes} == blocks
    bpy.ops.wm.obj_export(filepath=str(tmp_path / "blender.obj"), export_colors=True)
    (ours, count), (theirs, wanted) = (contents(tmp_path / f"{n}.obj") for n in ("ours", "blender"))
    assert (count, len(ours)) == (wanted, 5)
    for (name, kinds), (other_name, expected) in zip(ours, theirs, strict=True):
        assert (name, set(kinds)) == (other_name, set(expected))
        for kind, rows in kinds.items():
            assert np.array(rows) == pytest.approx(np.array(expected[kind]), abs=3e-4), kind
    assert (tmp_path / "ours.mtl").read_text() == (tmp_path / "blender.mtl").read_text()
    assert "\nmtllib ours.mtl\n" in (tmp_path / "ours.obj").read_text()


def test_a_tiny_model_keeps_its_shape(tmp_path):
    points = np.random.default_rng(0).random((3, 3), np.float32) * 1e-5
    from_data(points, [(0, 1, 2)])
    files.save(tmp_path / "out.obj")
    lines = (tmp_path / "out.obj").read_text().splitlines()
    written = np.array([each.split()[1:] for each in lines if each.startswith("v ")], float)
    assert written == pytest.approx(points[:, [0, 2, 1]] * (1, 1, -1), abs=1e-12)
