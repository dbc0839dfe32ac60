"""Draws a mesh that is on the GPU."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import Array
from . import shaders
from .meshes import Device, GpuMesh

Colour = tuple[float, float, float]
Rows = tuple[tuple[float, ...], ...]
UNMOVED: Rows = ((1, 0, 0), (0, 1, 0))


@dataclass(frozen=True)
class Material:
    """How a group of faces is shaded. Colours are linear. Each map is a texture, with a 2 x 3
    matrix for its UVs."""

    colour: Colour = (0.8, 0.8, 0.8)
    roughness: float = 0.5
    colour_map: Any = None
    colour_transform: Rows = UNMOVED
    normal_map: Any = None
    normal_transform: Rows = UNMOVED
    normal_strength: float = 1.0


@dataclass(frozen=True)
class Light:
    position: tuple[float, float, float, float]
    """In view space: a position and 1, or the direction towards a sun and 0."""
    colour: Colour = (1, 1, 1)


HEADLIGHT = Light((-0.45, 0.55, 0.7, 0))


def density_range(mesh: GpuMesh, to_world: Array) -> tuple[float, float]:
    """The edge lengths, in the world, that the density view shows as red and as blue."""
    lengths = mesh.spacings * np.linalg.norm(to_world[:3, :3], axis=0).mean()
    lengths = lengths[lengths > 0]
    return even_range(*np.percentile(lengths, (1, 99))) if len(lengths) else (1, 8)


def even_range(low: float, high: float) -> tuple[float, float]:
    """Widens a range of lengths to at least 1 to 8, so that an even mesh looks even."""
    margin = math.sqrt(max(8 * low / high, 1))
    return low / margin, high * margin


def _normal_matrix(to_view: Array) -> Array:
    """The matrix that takes normals to the eye. It uses cofactors rather than the inverse, which a
    flattened object lacks."""
    (a, b, c), (d, e, f), (g, h, i) = to_view[:3, :3].tolist()
    cofactors = (
        (e * i - f * h, f * g - d * i, d * h - e * g),
        (c * h - b * i, a * i - c * g, b * g - a * h),
        (b * f - c * e, c * d - a * f, a * e - b * d),
    )
    size = math.hypot(*cofactors[0], *cofactors[1], *cofactors[2]) or 1
    return np.array([*((x / size, y / size, z / size, 0.0) for x, y, z in cofactors), (0.0,) * 4])


def _rays(projection: Array, viewport: tuple[int, int, int, int]) -> tuple[float, ...]:
    """What turns a pixel into its x and y at a depth of 1, in perspective."""
    left, bottom, width, height = viewport
    (x_scale, _, x_shift, _), (_, y_scale, y_shift, _) = projection[:2].tolist()
    return (
        2 / (width * x_scale),
        2 / (height * y_scale),
        (x_shift - 1 - 2 * left / width) / x_scale,
        (y_shift - 1 - 2 * bottom / height) / y_scale,
    )


def _material_values(material: Material) -> dict[str, Any]:
    # The exponent and height of the Blinn-Phong lobe nearest to GGX, for 4% reflectance.
    shininess = max(2 / max(material.roughness, 0.15) ** 4 - 2, 1)
    strength = 0 if material.normal_map is None else material.normal_strength
    return {
        "colour": material.colour,
        "material": (0.04 * (shininess + 8) / 8, shininess, strength),
        **dict(zip(("colour_u", "colour_v"), material.colour_transform, strict=True)),
        **dict(zip(("normal_u", "normal_v"), material.normal_transform, strict=True)),
    }


def draw(
    device: Device,
    mesh: GpuMesh,
    to_view: Array,
    projection: Array,
    materials: Sequence[Material] = (Material(),),
    light: Light = HEADLIGHT,
    wire: bool = False,
    density: tuple[float, float] | None = None,
) -> None:
    """Draws each group of a mesh with its material. `to_view` leads from the object to the eye.
    With `density`, a range of edge lengths, it draws the density view."""
    perspective = bool(projection[3, 3] == 0)
    values = {
        "to_clip": projection @ to_view,
        "to_view": to_view,
        "normal_to_view": _normal_matrix(to_view),
        "sizes": [math.log(each) for each in density or (1, 8)],
        "rays": _rays(projection, device.viewport()) if perspective else (0,),
        "light": light.position,
        "light_colour": light.colour,
    }
    for group, (first, end) in enumerate(itertools.pairwise(mesh.group_starts)):
        if first == end:
            continue
        material = materials[min(group, len(materials) - 1)]
        textures = dict(mesh.textures)
        maps = {"colour_map": material.colour_map, "normal_map": material.normal_map}
        paint = "density" if density else "coloured" if "colours" in textures else "plain"
        if paint == "plain" and any(each is not None for each in maps.values()):
            paint = "textured"
            white = np.ones((1, 1, 4), np.float32)
            textures |= {name: each or device.table(white) for name, each in maps.items()}
        program = shaders.drawing(paint, wire, mesh.strips, perspective)
        run = (first, end, mesh.painted_by_corner)
        given = program.pack(values | _material_values(material) | {"run": run})
        device.draw(program, textures, given, math.ceil((end - first) / shaders.RUN_CORNERS))
