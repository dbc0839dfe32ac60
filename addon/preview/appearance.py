"""What the preview takes from materials and lights."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import gpu
import numpy as np

from microtess.core import Array
from microtess.preview.drawing import HEADLIGHT, UNMOVED, Colour, Light, Material, Rows

from ..blender import compat
from ..inputs import materials

# In watts a square metre. A new file's lamp gives that at 280 m, so it cannot light a landscape.
DIMMEST = 1e-3


def _node_into(socket: Any) -> Any:
    feeder = socket and materials.feeder_of(socket)
    return feeder and feeder.node


def _nearest(node: Any, kinds: tuple[str, ...]) -> Any:
    nodes = materials.upstream(node) if node else ()
    return next((each for each in nodes if each.type in kinds and not each.mute), None)


def _map_into(socket: Any) -> tuple[Any, Rows]:
    """The texture of an image that feeds the socket and lies by UVs, and its matrix."""
    node = _nearest(_node_into(socket), ("TEX_IMAGE",))
    if not node or not node.image or node.image.source == "TILED" or not node.image.size[0]:
        return None, UNMOVED
    try:
        matrix = materials.mapping_of(node.inputs[0])[1]
    except materials.NotDirect:
        return None, UNMOVED
    return gpu.texture.from_image(node.image), tuple((r[0], r[1], r[3]) for r in matrix[:2])


def material_of(material: Any, has_uvs: bool) -> Material:
    if material is None:
        return Material()
    tree = compat.shader_tree(material)
    output = tree and tree.get_output_node("EEVEE")
    surface = _node_into(output and output.inputs["Surface"])
    shader = _nearest(surface, ("BSDF_PRINCIPLED",)) or _nearest(surface, ("BSDF_DIFFUSE",))
    if shader is None:
        return Material(material.diffuse_color[:3], material.roughness)
    colour, is_glossy = shader.inputs[0], shader.type == "BSDF_PRINCIPLED"
    result = Material(
        colour.default_value[:3], shader.inputs["Roughness"].default_value if is_glossy else 1
    )
    texture, transform = _map_into(colour if has_uvs else None)
    if texture:
        result = dataclasses.replace(
            result, colour=(1, 1, 1), colour_map=texture, colour_transform=transform
        )
    bumps = _nearest(_node_into(shader.inputs["Normal"]), ("NORMAL_MAP",))
    if not has_uvs or bumps is None or bumps.space != "TANGENT":
        return result
    texture, transform = _map_into(bumps.inputs["Color"])
    strength = bumps.inputs["Strength"].default_value
    return dataclasses.replace(
        result, normal_map=texture, normal_transform=transform, normal_strength=strength
    )


@dataclass(frozen=True)
class Lamp:
    place: Array
    """In the world: a position and 1, or the direction towards a sun and 0."""
    colour: Colour
    power: float

    def irradiance(self, point: Array, reach: float) -> float:
        """At the point, but no nearer than `reach`."""
        squared = max(float(np.sum((self.place[:3] - point) ** 2)), reach**2)
        return self.power / max(4 * math.pi * squared, 1e-12) if self.place[3] else self.power


def lamps_of(depsgraph: Any) -> list[Lamp]:
    lamps = []
    for obj in depsgraph.objects:
        if obj.type == "LIGHT" and (power := obj.data.energy * max(obj.data.color)) > 0:
            place = np.array(obj.matrix_world)[:, 2 if obj.data.type == "SUN" else 3]
            lamps.append(Lamp(place, (obj.data.color / max(obj.data.color))[:], power))
    return lamps


def main_light(lamps: list[Lamp], evaluated: Any, to_eye: Array) -> Light:
    """The lamp that is brightest on the object, at a brightness that suits the screen."""
    origin, reach = np.array(evaluated.matrix_world.translation), evaluated.dimensions.length / 2
    lamp = max(lamps, key=lambda each: each.irradiance(origin, reach), default=None)
    if lamp is None or lamp.irradiance(origin, reach) < DIMMEST:
        return HEADLIGHT
    return Light(tuple(to_eye @ lamp.place), lamp.colour)
