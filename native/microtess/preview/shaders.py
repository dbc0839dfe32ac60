"""The preview's shader programs, described so that any graphics API can build them."""

import functools
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..core import Array, constant
from .tables import FEATURES, TABLE_WIDTH

GROUP_SIZE = 128
RUN_CORNERS = 3 * 1024
"""The corners that one instance draws."""
DENSITY_RAMP = ((0.9, 0.08, 0.05), (1.0, 0.75, 0.1), (0.15, 0.7, 0.3), (0.1, 0.25, 0.9))
"""The density view's colours from fine to coarse, in sRGB."""

_FORMATS = {"ivec4": "4i", "vec4": "4f", "mat4": "16f"}


@dataclass(frozen=True, eq=False)
class Program:
    """A shader program. Its sources declare none of their inputs and outputs, since Blender does
    that itself."""

    sources: Mapping[str, str]
    """By stage: compute, or vertex and fragment. The latter writes `fragment_colour`."""
    given: Mapping[str, str]
    """The types in the uniform block `Given given`."""
    samplers: tuple[str, ...]
    images: Mapping[str, int] = field(default_factory=dict)
    """The number of floats in a texel of each."""
    varyings: Mapping[str, str] = field(default_factory=dict)
    strips: bool = False
    """Whether it draws triangle strips rather than single triangles."""

    def numbers(self) -> Array:
        """The vertex attribute `number`, for one instance. Strips overlap by an edge."""
        return np.arange(RUN_CORNERS + 2 * self.strips, dtype=np.int32)

    @property
    def members(self) -> str:
        return " ".join(f"{kind} {name};" for name, kind in self.given.items())

    def pack(self, values: Mapping[str, Any]) -> bytes:
        """The bytes of the uniform block. Short vectors are padded with zeros."""
        numbers: list[Any] = []
        for name, kind in self.given.items():
            value = values[name]
            numbers += value.T.ravel().tolist() if kind == "mat4" else (*value, 0, 0, 0)[:4]
        return self._layout.pack(*numbers)

    @functools.cached_property
    def _layout(self) -> struct.Struct:
        return struct.Struct("".join(_FORMATS[kind] for kind in self.given.values()))


def _source(files: tuple[str, ...], **defines: object) -> str:
    defines |= {
        "TABLE_WIDTH": TABLE_WIDTH,
        "TABLE_SHIFT": TABLE_WIDTH.bit_length() - 1,
        "GROUP_SIZE": GROUP_SIZE,
        "PATCH_TEXELS": constant("patch_texels"),
        "INDEX_BIAS": constant("index_bias"),
    }
    folder = Path(__file__).parent / "glsl"
    return "\n".join(
        [f"#define {name} {value}" for name, value in defines.items()]
        + [(folder / f"{name}.glsl").read_text(encoding="utf-8") for name in ("tables", *files)]
    )


@functools.cache
def tessellating(features: frozenset[str]) -> Program:
    """The compute program that turns subpatches into points and strips. It leaves out other
    features, since their registers slow it several times over even where they are not used."""
    source = _source(
        ("maps", "patch", "bands", "surface", "pattern", "tessellate"),
        SUBPATCH_TEXELS=constant("subpatch_texels"),
        **{name.upper(): str(name in features).lower() for name in FEATURES},
    )
    return Program(
        {"compute": source},
        # Subpatches, samples on cage edges, 1 for even bands, and points.
        given={"counts": "ivec4"},
        samplers=("bands", "heights", "layers", "patches", "edge_samples", "pins", "subpatches"),
        images={"points": 4, "uvs": 2, "corners": 1},
    )


@functools.cache
def posing() -> Program:
    """The compute program that moves a micro-mesh's points to a pose."""
    return Program(
        {"compute": _source(("patch", "bands", "pose"), HAS_STRIPS="true")},
        given={"counts": "ivec4"},  # Points.
        samplers=("layers", "patches", "rest_patches", "patch_uvs", "normals"),
        images={"points": 4},
    )


@functools.cache
def drawing(paint: str, wire: bool, strips: bool, perspective: bool) -> Program:
    """The program that draws a mesh. `paint` is plain, textured, coloured or density."""
    defines: dict[str, object] = {paint.upper(): 1, "RUN_CORNERS": RUN_CORNERS}
    defines["STRIDE"] = 1 if strips else 3
    defines |= {f"RAMP_{i}": f"vec3{colour}" for i, colour in enumerate(DENSITY_RAMP)}
    varyings = {"view_normal": "vec3"}
    # Small triangles are bound by the floats that they interpolate, and in perspective a pixel's
    # place and depth give its position well enough.
    if perspective:
        defines["PERSPECTIVE"] = 1
    else:
        varyings["view_position"] = "vec3"
    if paint != "plain":
        varyings |= {"uv": "vec2"} if paint == "textured" else {"tint": "vec3"}
    if wire:
        defines["WIRE"] = 1
        varyings["weights"] = "vec2"
    maps = {"textured": ("uvs", "colour_map", "normal_map"), "coloured": ("colours",)}
    return Program(
        {"vertex": _source(("vertex",), **defines), "fragment": _source(("shade",), **defines)},
        given={
            **dict.fromkeys(("to_clip", "to_view", "normal_to_view"), "mat4"),
            "run": "ivec4",  # First corner, end, and 1 if UVs or colours are per corner.
            "sizes": "vec4",  # The logarithms of the ramp's ends.
            "rays": "vec4",  # From a pixel to its x and y at depth 1: two factors, two shifts.
            "material": "vec4",  # Specular, shininess and the normal map's strength.
            **dict.fromkeys(("light", "light_colour", "colour"), "vec4"),
            **dict.fromkeys(("colour_u", "colour_v", "normal_u", "normal_v"), "vec4"),
        },
        samplers=("corners", "points", *maps.get(paint, ())),
        varyings=varyings,
        strips=strips,
    )
