import bpy
import numpy as np
import pytest

from support import shapes
from support.scenes import (
    camera,
    displacing,
    image,
    points,
    primitive,
    render,
    set_up_render,
    unit_square,
)

ops = bpy.ops.microtess


def texture(values):
    return lambda graph: graph.node("ShaderNodeTexImage", image=image(values))


def test_each_face_takes_its_material_s_image_scale_midlevel_and_mapping():
    obj = primitive("grid", x_subdivisions=3, y_subdivisions=1, size=3)

    def mapped(graph):
        uv = graph.node("ShaderNodeTexCoord").output("UV")
        moved = graph.node(
            "ShaderNodeMapping", uv, (1.0, 0.0, 0.0), (0.0, 0.0, np.pi / 2), (1.0, 0.5, 1.0)
        )
        return graph.node(
            "ShaderNodeTexImage", graph.node("NodeReroute", moved), image=image(shapes.ramp())
        )

    first = displacing(obj, texture(np.ones((4, 4))), scale=0.4, midlevel=0.25)
    displacing(obj, mapped)
    obj.data.materials.append(None)
    obj.data.polygons.foreach_set("material_index", [0, 1, 2])
    ops.add(factor=4, from_material=True)
    x, y, z = points(obj).T
    assert z[x < -0.51] == pytest.approx(0.3)
    assert z[np.abs(x) < 0.49] == pytest.approx(
        0.5 * (1 - (y[np.abs(x) < 0.49] / 3 + 0.5) / 2), abs=1e-3
    )
    assert z[x > 0.51] == pytest.approx(0)
    first.inputs["Scale"].default_value = 0.8
    assert points(obj)[x < -0.51, 2] == pytest.approx(0.6)


@pytest.mark.parametrize("engine", ["CYCLES", "EEVEE"])
def test_engines_do_not_displace_again_but_still_do_on_other_objects(engine, tmp_path):
    obj = primitive("uv_sphere", smooth=True)
    displacing(obj, texture(np.ones((4, 4))))
    camera((0, -10, 0), type="ORTHO", ortho_scale=5)
    set_up_render(engine)

    def radius():
        return np.sqrt(render(tmp_path)[..., 3].mean() * 25 / np.pi)

    plain = obj.copy()
    ops.add(factor=2, from_material=True)
    assert radius() == pytest.approx(1.5, abs=0.03)
    obj.hide_render = True
    bpy.context.scene.collection.objects.link(plain)
    assert radius() == pytest.approx(1.5, abs=0.03)


def test_remove_restores_the_material():
    node = displacing(unit_square(), texture(np.ones((4, 4))))
    nodes = len(node.id_data.nodes)
    ops.add(factor=2, from_material=True)
    ops.remove()
    assert (len(node.id_data.nodes), node.outputs[0].links[0].to_node.type) == (
        nodes,
        "OUTPUT_MATERIAL",
    )


def along_x(graph):
    return graph.node("ShaderNodeTexCoord").output("Object").xyz()[0].math("POWER", 2.0)
