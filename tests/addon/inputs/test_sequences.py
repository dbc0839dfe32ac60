"""Which file of an image sequence a frame gets."""

import bpy
import numpy as np
import pytest

from microtess_addon.blender import compat
from support.scenes import (
    camera,
    change,
    points,
    render,
    reopen,
    set_up_render,
    status,
    unit_square,
    write_png,
)

ops = bpy.ops.microtess


def sequence(folder, numbers):
    """Each file's value is a tenth of its number."""
    for number in numbers:
        write_png(folder / f"wave{number:03}.png", np.full((2, 2), number / 10))
    made = bpy.data.images.load(str(folder / f"wave{numbers[1]:03}.png"))
    made.source, made.colorspace_settings.name = "SEQUENCE", "Non-Color"
    return made


@pytest.mark.parametrize(
    ("duration", "offset", "cyclic"), [(3, 2, False), (3, 0, False), (3, 4, True), (0, 2, False)]
)
def test_an_image_node_gives_the_file_that_cycles_shows(duration, offset, cyclic, tmp_path):
    obj, material = unit_square(), compat.new_node_material("Waves")
    obj.data.materials.append(material)
    tree = material.node_tree
    texture, lift = (tree.nodes.new(f"ShaderNode{kind}") for kind in ("TexImage", "Displacement"))
    texture.image, user = sequence(tmp_path, range(9)), texture.image_user
    user.frame_start, user.frame_duration = 5, duration
    user.frame_offset, user.use_cyclic = offset, cyclic
    lift.inputs["Midlevel"].default_value, lift.inputs["Scale"].default_value = 0, 1
    output = tree.get_output_node("ALL")
    tree.links.new(texture.outputs[0], lift.inputs["Height"])
    tree.links.new(texture.outputs[0], output.inputs["Surface"])
    tree.links.new(lift.outputs[0], output.inputs["Displacement"])
    camera((0.5, 0.5, 3), (0.5, 0.501, 0), type="ORTHO", ortho_scale=0.5)
    scene = set_up_render(size=4, samples=1)
    scene.view_settings.view_transform = "Raw"
    ops.add(factor=1, from_material=True)
    for frame in (1, 4, 5, 7, 9):
        scene.frame_set(frame)
        assert points(obj)[:, 2] == pytest.approx(render(tmp_path)[2, 2, 0], abs=0.01), frame


@pytest.mark.parametrize("lost", [1, 4])
@pytest.mark.parametrize("anew", ["operator", "panel"])
def test_a_lost_end_is_named_until_the_sequence_is_chosen_anew(lost, anew, tmp_path):
    unit_square()
    ops.add(factor=1, height=sequence(tmp_path, range(1, 5)).name, strength=1, midlevel=0)
    bpy.context.scene.frame_set(2)
    (tmp_path / f"wave{lost:03}.png").unlink()
    reopen(tmp_path)
    obj, height = bpy.context.object, bpy.data.images[0]
    bpy.context.scene.frame_set(6)
    assert points(obj)[:, 2] == pytest.approx(0.2, abs=1e-4)
    bpy.context.scene.frame_set(4 + lost)
    assert f"wave{lost:03}.png' is missing" in status(obj).error
    if anew == "operator":
        ops.set(height=height.name)
    else:
        change(obj, height=None)
        assert not status(obj).error
        change(obj, height=height)
    assert points(obj)[:, 2] == pytest.approx(0.2, abs=1e-4)
