"""The material that feeds a micro-mesh's channels to Principled BSDF."""

from typing import Any

from microtess.micro.colouring import Colouring

from ..blender import compat
from ..rebuild.colours import ATTRIBUTES

INPUTS = {
    "color": "Base Color",
    "specular": "Specular IOR Level",
    "emission": "Emission Color",
    "roughness": "Roughness",
    "metallic": "Metallic",
    "alpha": "Alpha",
}


def shader_of(material: Any) -> Any:
    tree = compat.shader_tree(material)
    return (
        next((each for each in tree.nodes if each.type == "BSDF_PRINCIPLED"), None)
        if tree
        else None
    )


def connect(material: Any, colouring: Colouring) -> None:
    """Wires the varying channels to the shader. Inputs that the user has connected stay."""
    shader = shader_of(material)
    for row, channel in enumerate(colouring.varying if shader else ()):
        socket, tree = shader.inputs[INPUTS[channel]], material.node_tree
        if socket.is_linked:
            continue
        if channel == "color":
            # The kind of node that Blender's exporters know.
            node = tree.nodes.new("ShaderNodeVertexColor")
            node.layer_name = ATTRIBUTES[channel]
        else:
            node = tree.nodes.new("ShaderNodeAttribute")
            node.attribute_name = ATTRIBUTES[channel]
        node.label, node.location = ATTRIBUTES[channel], (-500, 300 - 190 * row)
        tree.links.new(node.outputs[0 if socket.type == "RGBA" else 2], socket)


def make(name: str, colouring: Colouring, like: Any = None) -> Any:
    """A new material. `like` is a Principled BSDF whose other inputs, such as coat, carry over."""
    material = compat.new_node_material(f"{name} Micro")
    inputs = shader_of(material).inputs
    for ours, theirs in zip(inputs, like.inputs, strict=True) if like else ():
        if not theirs.is_linked and ours.name not in (*INPUTS.values(), "Emission Strength"):
            ours.default_value = theirs.default_value
    for channel, value in colouring.constants.items():
        inputs[INPUTS[channel]].default_value = (*value, 1) if len(value) == 3 else value[0]
    inputs["Emission Strength"].default_value = float("emission" in colouring.channels)
    connect(material, colouring)
    material.diffuse_color = (
        *colouring.rows(("color",))[colouring.entries[colouring.lattice.tiers[0]]].mean(axis=0),
        1,
    )
    return material


def give_slot(mesh: Any, material: Any, old: Any) -> None:
    """Puts the material in place of `old`, or after the mesh's own, which return when Micro-Mesh
    is turned off."""
    slots = list(mesh.materials)
    if old is not None and old in slots:
        mesh.materials[slots.index(old)] = material
    elif material is not None:
        mesh.materials.append(material)
