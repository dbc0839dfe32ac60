"""A material's own normals, and a copy of it that has a baked map in their place."""

from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.game.normal_maps import NormalMap

from ..blender import compat
from ..blender.graph import Graph, Value
from ..inputs.materials import feeder_of, upstream


def shader_of(material: Any) -> Any:
    """The Principled BSDF that exporters read, or None."""
    tree = compat.shader_tree(material)
    output = tree and (tree.get_output_node("ALL") or tree.get_output_node("CYCLES"))
    feeder = output and feeder_of(output.inputs["Surface"])
    nodes = upstream(feeder.node) if feeder else ()
    return next((n for n in nodes if n.type == "BSDF_PRINCIPLED" and n.id_data == tree), None)


def takes_map(material: Any) -> bool:
    return not compat.shader_tree(material) or shader_of(material) is not None


def normal_node(material: Any) -> Any:
    """The node that gives the material normals of its own, or None."""
    shader = shader_of(material)
    feeder = shader and feeder_of(shader.inputs["Normal"])
    return feeder and feeder.node


def has_other_images(material: Any) -> bool:
    """Whether anything but its normals and its displacement needs its UVs."""
    if not compat.shader_tree(material):
        return False
    shader = shader_of(material)
    # glTF's occlusion is a group that leads to no output.
    ends = [n for n in material.node_tree.nodes if n.type == "GROUP" and not n.outputs]
    inputs = [each for each in shader.inputs if each.name != "Normal"] if shader else []
    starts = [*ends, *(link.from_node for each in inputs for link in each.links)]
    nodes = (each for start in starts for each in upstream(start))
    return any(each.type == "TEX_IMAGE" for each in (nodes if shader else material.node_tree.nodes))


def emit_normals(material: Any) -> None:
    """Has a copy of a material emit its own normals in object space, from 0 to 1."""
    graph = Graph(material.node_tree)
    normal = Value(graph, feeder_of(shader_of(material).inputs["Normal"]))
    spaces = {"vector_type": "NORMAL", "convert_from": "WORLD", "convert_to": "OBJECT"}
    turned = graph.node("ShaderNodeVectorTransform", normal, **spaces)
    emission = graph.node("ShaderNodeEmission", turned * 0.5 + 0.5)
    for output in _stop_displacing(material):
        graph.connect(output, {"Surface": emission})


def _stop_displacing(material: Any) -> list[Any]:
    """Returns the material's outputs."""
    tree = material.node_tree
    outputs = [each for each in tree.nodes if each.type == "OUTPUT_MATERIAL"]
    for link in [link for each in outputs for link in each.inputs["Displacement"].links]:
        tree.links.remove(link)
    return outputs


def with_map(original: Any, uv_map: str, undoing: ExitStack) -> tuple[Any, Any]:
    """A copy that lasts until `undoing` closes, and its image node, which is still empty."""
    if compat.shader_tree(original):
        material = original.copy()
    else:
        material = compat.new_node_material(original.name if original else "Material")
        inputs = shader_of(material).inputs
        if original:
            material.diffuse_color = inputs["Base Color"].default_value = original.diffuse_color
            inputs["Metallic"].default_value = original.metallic
            inputs["Roughness"].default_value = original.roughness
    undoing.callback(bpy.data.materials.remove, material)
    _stop_displacing(material)
    graph, shader = Graph(material.node_tree), shader_of(material)
    colour = graph.node("ShaderNodeTexImage", graph.node("ShaderNodeUVMap", uv_map=uv_map))
    normal = graph.node("ShaderNodeNormalMap", {"Color": colour}, uv_map=uv_map)
    graph.connect(shader, {"Normal": normal})
    # A coat would otherwise follow the mesh's normals, which have no relief.
    weight = shader.inputs["Coat Weight"]
    if (weight.default_value or weight.links) and not shader.inputs["Coat Normal"].links:
        graph.connect(shader, {"Coat Normal": normal})
    return material, colour.socket.node


def show(node: Any, normal_map: NormalMap, name: str, undoing: ExitStack) -> None:
    """Gives an image node the finished map, as a packed PNG that lasts until `undoing` closes."""
    image = bpy.data.images.new(name, normal_map.size, normal_map.size, is_data=True)
    undoing.callback(bpy.data.images.remove, image)
    pixels: Array = normal_map.finish() / np.float32(255)
    image.pixels.foreach_set(pixels.ravel())
    image.filepath_raw = f"//{image.name}.png"
    image.pack()
    image.buffers_free()
    node.image = image
    node.extension = "REPEAT" if normal_map.repeats else "EXTEND"
