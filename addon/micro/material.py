"""The material that feeds a micro-mesh's channels to Principled BSDF."""

from typing import Any

from microtess.micro.colouring import Colouring
from microtess.micro.palette import DEFAULTS, TILT

from ..blender import compat
from ..rebuild.colours import ATTRIBUTES
from . import tilt_nodes

INPUTS = {
    "color": "Base Color",
    "specular": "Specular IOR Level",
    "emission": "Emission Color",
    "roughness": "Roughness",
    "metallic": "Metallic",
    "alpha": "Alpha",
    "transmission": "Transmission Weight",
    "ior": "IOR",
    "specular_tint": "Specular Tint",
    "anisotropy": "Anisotropic",
    "anisotropy_rotation": "Anisotropic Rotation",
    "diffuse_roughness": "Diffuse Roughness",
    "subsurface": "Subsurface Weight",
    "subsurface_radius": "Subsurface Radius",
    "subsurface_scale": "Subsurface Scale",
    "coat": "Coat Weight",
    "coat_roughness": "Coat Roughness",
    "coat_ior": "Coat IOR",
    "coat_tint": "Coat Tint",
    "sheen": "Sheen Weight",
    "sheen_roughness": "Sheen Roughness",
    "sheen_tint": "Sheen Tint",
    "film_thickness": "Thin Film Thickness",
    "film_ior": "Thin Film IOR",
    TILT: "Normal",
}
"""Principled BSDF's input for each channel. Blender 4.2 lacks Diffuse Roughness."""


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
        socket, tree = shader.inputs.get(INPUTS[channel]), material.node_tree
        if socket is None or socket.is_linked:
            continue
        if channel == TILT:
            node = tree.nodes.new("ShaderNodeGroup")
            node.node_tree = tilt_nodes.group()
        elif channel == "color":
            # The kind of node that Blender's exporters know.
            node = tree.nodes.new("ShaderNodeVertexColor")
            node.layer_name = ATTRIBUTES[channel]
        else:
            node = tree.nodes.new("ShaderNodeAttribute")
            node.attribute_name = ATTRIBUTES[channel]
        node.label, node.location = ATTRIBUTES[channel], (-500, 300 - 190 * row)
        tree.links.new(node.outputs[2 if socket.type == "VALUE" else 0], socket)


def make(name: str, colouring: Colouring, like: Any = None) -> Any:
    """A new material. `like` is a Principled BSDF whose inputs without a channel carry over."""
    material = compat.new_node_material(f"{name} Micro")
    inputs = shader_of(material).inputs
    for ours, theirs in zip(inputs, like.inputs, strict=True) if like else ():
        if not theirs.is_linked and ours.name not in (*INPUTS.values(), "Emission Strength"):
            ours.default_value = theirs.default_value
    values: dict[str, Any] = {**DEFAULTS, **colouring.constants}
    for channel, value in values.items():
        if socket := inputs.get(INPUTS[channel]):
            forms = {"VALUE": value[0], "RGBA": (*value, 1)}
            socket.default_value = forms.get(socket.type, value)
    # EEVEE shows what lies behind glass only if it is asked to.
    material.use_raytrace_refraction = "transmission" in colouring.channels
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
