import json
from xml.etree import ElementTree

import bpy
import numpy as np
import pytest

from microtess_addon.actions import files
from support import shapes
from support.checker import arrays, read
from support.scenes import (
    change,
    image,
    points,
    primitive,
    result,
    run_command,
    unit_square,
    values_of,
)

ops = bpy.ops.microtess


def test_isolines_become_closed_curves():
    primitive("uv_sphere", True, segments=8, ring_count=4)
    ops.add(primitive="ISOLINES", line_density=3, line_detail=5, phong=1)
    ops.apply()
    assert not bpy.context.object.data.validate()
    bpy.ops.object.convert(target="CURVE")
    rings = bpy.context.object.data.splines
    assert [(len(each.points), each.use_cyclic_u) for each in rings] == [(40, True)] * 11


def test_lines_are_displaced_carry_attributes_and_follow_the_cage():
    obj = unit_square()
    obj.data.attributes.new("Across", "FLOAT", "POINT").data.foreach_set("value", points(obj)[:, 1])
    obj.shape_key_add()
    key = obj.shape_key_add()
    key.points.foreach_set("co", read(key.points, "co", 3)[:, (2, 0, 1)].ravel())
    key.value = 0
    ops.add(primitive="ISOLINES", height=image(shapes.ramp(), True).name, strength=1, midlevel=0)
    rest = points(obj)
    assert rest[:, 2] == pytest.approx(rest[:, 0], abs=0.003)
    assert values_of(result(obj), "Across") == pytest.approx(rest[:, 1])
    key.value = 1
    assert points(obj) == pytest.approx(rest[:, (2, 0, 1)], abs=1e-5)


def test_primitives_can_be_switched_back_and_forth():
    obj = primitive("plane")
    ops.add(factor=2, line_density=2, line_detail=3)
    sizes = {}
    for each in ("points", "isolines", "isoline_points", "faces"):
        change(obj, primitive=each)
        sizes[each] = tuple(
            map(len, (result(obj).vertices, result(obj).edges, result(obj).polygons))
        )
    assert (sizes["points"], sizes["faces"]) == ((9, 0, 0), (9, 16, 8))
    assert (sizes["isolines"], sizes["isoline_points"]) == ((12, 9, 0), (12, 0, 0))


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_the_command_writes_lines(suffix, tmp_path):
    unit_square()
    files.save(tmp_path / "square.obj")
    output = tmp_path / f"lines{suffix}"
    done = run_command(
        "tessellate", tmp_path / "square.obj", "-o", output, "--primitive", "isolines", "--json"
    )
    report = json.loads(done.stdout.splitlines()[-1])
    files.load(output)
    data = arrays(bpy.context.scene.objects[0].data)
    assert (report["triangles"], report["vertices"], len(data.edges)) == (0, 5 * 17, 5 * 16)
    assert np.linalg.norm(np.subtract(*data.vertices[data.edges.T]), axis=1).sum() == pytest.approx(
        5
    )


def test_a_format_without_lines_is_refused(tmp_path):
    unit_square()
    ops.add(primitive="ISOLINES")
    with pytest.raises(RuntimeError, match="cannot hold lines"):
        ops.export(filepath=str(tmp_path / "lines.stl"))
    assert not list(tmp_path.iterdir())


def test_the_command_draws_a_pattern(tmp_path):
    done = run_command("pattern", "quad", 2, 2, 2, 2, 3, 3, "-o", tmp_path / "a.svg", "--json")
    report = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, report["vertices"], report["triangles"]) == (0, 12, 14)
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    wrong = run_command("pattern", "tri", 2, 2, "-o", tmp_path / "b.svg")
    assert wrong.returncode == 2 and "takes 4 factors" in wrong.stderr
