"""What the panel shows. The window itself is tried by tests/window."""

from types import SimpleNamespace

import bpy
import numpy as np
import pytest

from microtess.settings import SETTINGS
from microtess_addon.modifier import modifiers
from microtess_addon.ui import panel
from support import shapes
from support.scenes import camera, change, primitive, status, write_png


class Layout:
    """Notes each text, and checks that each property exists."""

    def __init__(self):
        self.texts = []

    def prop(self, owner, name, *_, text="", **__):
        owner.path_resolve(name)
        self.texts.append(text)

    prop_search = prop

    def label(self, text, **_):
        self.texts.append(text)

    def operator(self, name, text, **_):
        getattr(bpy.ops.microtess, name.split(".")[1]).get_rna_type()
        self.texts.append(text)
        return SimpleNamespace()

    def operator_menu_enum(self, name, _, text):
        self.operator(name, text)

    def __getattr__(self, _):
        return lambda **_: self


def drawn():
    context = SimpleNamespace(
        region=SimpleNamespace(width=2000),
        preferences=SimpleNamespace(system=SimpleNamespace(ui_scale=1)),
        **{
            name: getattr(bpy.context, name)
            for name in ("active_object", "selected_objects", "mode", "scene", "window_manager")
        },
    )
    layout = Layout()
    panel.MICROTESS_PT_main.draw(SimpleNamespace(layout=layout), context)
    if ours := modifiers.main_modifier(context.active_object):
        for section in ("Mapping", "Image", "Pattern", "Output"):
            panel._draw_section(layout, ours, section)
    return layout.texts


@pytest.mark.parametrize(
    ("mode", "own"),
    [
        ("FIXED", {"Factor"}),
        ("DISTANCE", {"Factor", "Near", "Far"}),
        ("EDGE_LENGTH", {"Edge Length"}),
        ("SCREEN", {"Pixels"}),
        ("ERROR", {"Tolerance"}),
    ],
)
def test_only_the_mode_s_own_values_show(mode, own):
    primitive("plane")
    camera((0, -60, 9))
    assert drawn() == ["Add", "Presets", "Relief from Picture..."]
    bpy.ops.microtess.add(mode=mode)
    texts = drawn()
    assert {"Factor", "Near", "Far", "Edge Length", "Pixels", "Tolerance"} & set(texts) == own
    assert any("triangles in" in each for each in texts)


def test_a_selected_mesh_is_enough_when_an_importer_left_its_parent_active():
    obj = primitive("plane")
    bpy.ops.object.empty_add()
    assert "Select a mesh." in drawn()
    obj.select_set(True)
    assert drawn() == ["Add", "Presets", "Relief from Picture..."]


def test_an_opened_image_is_used_and_named_once_it_is_gone(tmp_path):
    obj, path = primitive("plane"), write_png(tmp_path / "relief.png", shapes.ramp())
    bpy.ops.microtess.add(factor=2)
    for _ in range(2):
        bpy.ops.microtess.open_height(filepath=str(path))
    assert status(obj).settings.height.name == "relief.png"
    path.unlink()
    change(obj, factor=3)
    assert status(obj).error in drawn()
    assert len(bpy.data.images) == 1


def test_a_print_s_measures_show_until_it_changes(tmp_path):
    obj = primitive("cube", size=20)
    bpy.ops.microtess.preset(task="PRINT")
    measures = {"20 x 20 x 20 mm, 8 cm3", "0 open edges, 0 crossing triangles"}
    assert "Check Print" in drawn() and not measures & set(drawn())
    bpy.ops.microtess.check_print()
    assert measures <= set(drawn())
    obj.scale.z = 2
    bpy.context.view_layer.update()
    assert not measures & set(drawn())
    bpy.ops.microtess.export(filepath=str(tmp_path / "cube.stl"))
    bpy.context.view_layer.update()
    assert "20 x 20 x 40 mm, 16 cm3" in drawn()
    bpy.ops.microtess.relief(filepath=str(write_png(tmp_path / "black.png", np.zeros((2, 4)), 8)))
    assert "100 x 50 x 3 mm, 15 cm3" in drawn() and "Export..." in drawn()
    bpy.ops.microtess.export(filepath=str(tmp_path / "black.3mf"))
    assert (tmp_path / "black.3mf").exists()


def test_every_setting_has_a_tooltip_in_the_modifier():
    obj = primitive("plane")
    bpy.ops.microtess.add(factor=1)
    items = obj.modifiers[0].node_group.interface.items_tree
    described = {each.name for each in items if each.item_type == "SOCKET" and each.description}
    assert described == {setting.label for setting in SETTINGS.values()}
