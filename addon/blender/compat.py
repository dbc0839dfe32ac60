"""Everything that differs between Blender 4.2 and the newest version."""

import re
from collections.abc import Callable
from typing import Any

import bpy

FREE_NORMALS: bool = bpy.app.version >= (4, 5)
WARNING_NODE: bool = bpy.app.version >= (4, 3)
INSTANCES_KEEP_GROUPS: bool = bpy.app.version >= (4, 3)
PLAIN_IS_DIFFUSE: bool = bpy.app.version < (5, 0)
"""Whether Cycles shades faces without a node material as diffuse, rather than as Principled."""
VORONOI_BY_PCG: bool = bpy.app.version >= (5, 0)
MAGIC_WRAPS_FIRST: bool = bpy.app.version < (5, 0)
CYCLES_HEEDS_ALPHA_MODE: bool = bpy.app.version >= (5, 2)
SHADERS_HAVE_BOOLEANS: bool = bpy.app.version >= (5, 3)
INLINES_SHADERS: bool = bpy.app.version >= (5, 0)
"""Blender flattens a material's groups before Cycles sees them, and has its own rules for that."""
SAVES_IMAGE_COPIES = "save_copy" in bpy.types.Image.bl_rna.functions["save"].parameters
_INPUTS_ARE_PROPERTIES = "properties" in bpy.types.NodesModifier.bl_rna.properties


def input_owner(modifier: Any, identifier: str) -> tuple[Any, str]:
    """The struct and property through which a modifier's input is drawn, keyed or driven."""
    if _INPUTS_ARE_PROPERTIES:
        return getattr(modifier.properties.inputs, identifier), "value"
    return modifier, f'["{identifier}"]'


def own_input_path(path: str) -> str:
    """A curve's data path to a modifier's input, as this Blender spells it."""
    if _INPUTS_ARE_PROPERTIES:
        return path
    return re.sub(r"\]\.properties\.inputs\.(\w+)\.value$", r']["\1"]', path)


def input_reader(modifier: Any) -> Callable[[str], Any]:
    """Gives an input's value by its identifier. A menu's is its item's label or number."""
    if _INPUTS_ARE_PROPERTIES:
        inputs = modifier.properties.inputs
        return lambda identifier: getattr(inputs, identifier).value
    return modifier.get


def get_input(modifier: Any, identifier: str) -> Any:
    return input_reader(modifier)(identifier)


def set_input(modifier: Any, identifier: str, value: Any) -> None:
    if _INPUTS_ARE_PROPERTIES:
        getattr(modifier.properties.inputs, identifier).value = value
    elif isinstance(value, tuple):
        modifier[identifier][:] = value
    else:
        modifier[identifier] = value


def set_menu(modifier: Any, identifier: str, labels: list[str], index: int) -> None:
    set_input(modifier, identifier, labels[index] if _INPUTS_ARE_PROPERTIES else index)


def inputs_changed(modifier: Any, relations: bool) -> None:
    """Tells Blender that a script has set inputs, which it notices by itself only from 5.3.
    `relations` says that one now names another object, image or collection."""
    if bpy.app.version >= (5, 3):
        return
    if relations:
        modifier.node_group = modifier.node_group
    modifier.id_data.update_tag()


def hide_internals(modifier: Any) -> None:
    modifier.show_group_selector = False
    if hasattr(modifier, "show_manage_panel"):
        modifier.show_manage_panel = False


def match_by_wildcard(remove_attribute_node: Any) -> None:
    if "Pattern Mode" in remove_attribute_node.inputs:
        remove_attribute_node.inputs["Pattern Mode"].default_value = "Wildcard"
    else:
        remove_attribute_node.pattern_mode = "WILDCARD"


def import_handlers() -> list[Any]:
    return getattr(bpy.app.handlers, "blend_import_post", [])


def shader_tree(material: Any) -> Any:
    """The material's node tree, if it uses one."""
    in_use = material is not None and (bpy.app.version >= (5, 0) or material.use_nodes)
    return material.node_tree if in_use else None


def new_node_material(name: str) -> Any:
    material = bpy.data.materials.new(name)
    if bpy.app.version < (5, 0):
        material.use_nodes = True
    return material
