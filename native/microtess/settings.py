"""Every setting, declared once.

The modifier's inputs, the panel, the operators' keywords, the command's flags and the reference
page are all made from this file.
"""

import dataclasses
import functools
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import MicrotessError
from .keys import key_of

MAX_TRIANGLES = 500_000_000
MAX_LEVEL = 13
STORED_TRIANGLES = 40_000_000
"""The default budget for baking and loading a micro-mesh. It has room for a 4K picture."""
TRIANGLES_PER_SQUARE = 2.5
"""About what Edge Length mode makes, for a square with that length as its side."""
MODES = {
    "fixed": "The same number of segments on every edge",
    "distance": "Finer near the camera or another object",
    "edge_length": "Edges of one length in the world",
    "screen": "Edges of one length in the rendered picture",
    "error": "As few triangles as keep within a tolerance of the true surface",
}
PARTITIONS = {
    "integer": "Equal segments; their number jumps",
    "pow2": "Equal segments, 1, 2, 4, 8 and so on",
    "fractional_odd": "An odd number; new segments grow from nothing, so changes are smooth",
    "fractional_even": "An even number; new segments grow from nothing, so changes are smooth",
}
BY_FACTOR = ("fixed", "distance", "edge_length", "screen")
BY_VIEW = ("distance", "screen")
BY_UVS = ("auto", "uv")
# The abstract class alone would do, but is slow to test for.
_REAL = (float, int, numbers.Real)


@dataclass(frozen=True)
class Setting:
    """One setting's declaration. `kind` is float, length, angle, int, bool, pair, choice, image,
    object, uv_map or weights. `section` is its panel, and decides which stage is given it."""

    name: str
    default: Any
    kind: str
    label: str
    section: str
    description: str
    low: float = -math.inf
    high: float = math.inf
    choices: Mapping[str, str] = dataclasses.field(default_factory=dict)
    modes: tuple[str, ...] = tuple(MODES)
    blender_only: bool = False
    former: Any = None
    """The value that keeps what files got before the setting existed, unless the default does."""

    @property
    def if_missing(self) -> Any:
        """The value for a modifier that was saved without it."""
        return self.default if self.former is None else self.former

    def _is_plainly_right(self, value: Any) -> bool:
        """A quick test that passes most values which need no conversion."""
        kind = type(value)
        if kind is float or kind is int:
            is_in_range = self.low <= value <= self.high and abs(value) < 1e30
            return is_in_range and kind is type(self.default)
        return kind is str and value in self.choices

    def checked(self, value: Any) -> Any:
        """The value in its canonical form."""
        if self._is_plainly_right(value):
            return value
        if self.kind == "choice":
            if str(value).lower() not in self.choices:
                options = ", ".join(self.choices)
                raise MicrotessError(f"{self.name} must be one of {options}, not {value!r}.")
            return str(value).lower()
        if self.kind == "pair":
            values = (value, value) if isinstance(value, _REAL) else tuple(value)
            if len(values) != 2:
                raise MicrotessError(f"{self.name} takes one or two numbers, not {len(values)}.")
            return tuple(self._number(part) for part in values)
        if self.kind in ("float", "length", "angle"):
            return self._number(value)
        return int(self._number(value)) if self.kind == "int" else value

    def _number(self, value: Any) -> float:
        if not isinstance(value, _REAL) or not abs(float(value)) < 1e30:
            raise MicrotessError(f"{self.name} must be a finite number, not {value!r}.")
        # Blender keeps limits as 32-bit floats.
        if not self.low - 1e-6 * abs(self.low) <= float(value) <= self.high:
            bound = f"at least {self.low:g}" if value < self.low else f"at most {self.high:,.0f}"
            raise MicrotessError(f"{self.name} must be {bound}, not {value}.")
        return float(value)


def _setting(default: Any, kind: str, label: str, section: str, text: str, **more: Any) -> Any:
    return dataclasses.field(
        default=default,
        metadata={"kind": kind, "label": label, "section": section, "description": text, **more},
    )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One value for each setting, checked on creation."""

    mode: str = _setting(
        "edge_length", "choice", "Mode", "Density", "What decides how fine the mesh is",
        choices=MODES,
    )  # fmt: skip
    factor: float = _setting(
        8.0, "float", "Factor", "Density", "Segments per edge; in Distance mode, those at Near",
        low=1, high=1 << 18, modes=("fixed", "distance"),
    )  # fmt: skip
    near: float = _setting(
        1.0, "length", "Near", "Density", "Distance up to which the full factor applies",
        low=0, modes=("distance",),
    )  # fmt: skip
    far: float = _setting(
        25.0, "length", "Far", "Density", "Distance at which the factor has fallen to a hundredth",
        low=0, modes=("distance",),
    )  # fmt: skip
    edge_length: float = _setting(
        0.05, "length", "Edge Length", "Density",
        "Length of the new edges in world units, on the displaced surface",
        low=1e-9, modes=("edge_length",),
    )  # fmt: skip
    pixels: float = _setting(
        4.0, "float", "Pixels", "Density", "Length of the new edges in the rendered picture",
        low=0.05, modes=("screen",),
    )  # fmt: skip
    tolerance: float = _setting(
        0.001, "length", "Tolerance", "Density",
        "Largest distance from the true surface, in world units",
        low=1e-9, modes=("error",),
    )  # fmt: skip
    view: str = _setting(
        "camera", "choice", "View", "Density", "From where the mesh is seen",
        choices={
            "camera": "The camera at the current frame",
            "path": "The camera over the whole frame range, with one topology for all of it",
            "viewport": "The 3D viewport, whenever navigation pauses; renders use the camera",
        },
        modes=BY_VIEW, blender_only=True,
    )  # fmt: skip
    camera: Any = _setting(
        None, "object", "Camera", "Density",
        "Camera to use in place of the scene's; Distance mode takes any object",
        modes=BY_VIEW, blender_only=True,
    )  # fmt: skip
    outside: str = _setting(
        "coarsen", "choice", "Outside View", "Density", "What happens beyond the picture's frame",
        choices={
            "coarsen": "Get gradually coarser, so that shadows and reflections keep their shape",
            "keep": "Stay as fine as in view",
            "delete": "Leave those parts out",
        },
        modes=("screen",),
    )  # fmt: skip
    coarsen_back: bool = _setting(
        False, "bool", "Coarsen Back Faces", "Density",
        "Use fewer triangles where the surface faces away from the camera",
        modes=("screen",),
    )  # fmt: skip

    phong: float = _setting(
        0.0, "float", "Phong", "Shape", "How much to round the faces to follow their normals",
        low=0, high=1,
    )  # fmt: skip
    from_material: bool = _setting(
        False, "bool", "From Material", "Shape",
        "Displace each face as its material's nodes do",
        blender_only=True,
    )  # fmt: skip
    height: Any = _setting(
        None, "image", "Height", "Shape", "Image whose stored values displace the surface",
        blender_only=True,
    )  # fmt: skip
    strength: float = _setting(
        0.1, "length", "Strength", "Shape",
        "Offset along the normal is (value - midlevel) x strength; negative goes inward",
    )  # fmt: skip
    midlevel: float = _setting(
        0.5, "float", "Midlevel", "Shape", "The value that leaves the surface in place"
    )
    mask: str = _setting(
        "", "weights", "Mask", "Shape",
        "Vertex group or attribute that scales displacement and Phong; zero stays in place",
        blender_only=True,
    )  # fmt: skip

    projection: str = _setting(
        "auto", "choice", "Projection", "Mapping", "How the image lies on the mesh",
        choices={
            "auto": "By the UV map, or triplanar where there is none",
            "uv": "By the UV map",
            "triplanar": "From three sides; at scale 1 the image spans the mesh's longest side",
            "planar": "Along the axis; at scale 1 the image covers the mesh once",
            "cylinder": "Around the axis, a whole number of times",
            "sphere": "Around the axis a whole number of times, and from pole to pole",
        },
    )  # fmt: skip
    uv_map: str = _setting(
        "", "uv_map", "UV Map", "Mapping", "UV map to use in place of the one that renders",
        blender_only=True,
    )  # fmt: skip
    uv_scale: tuple[float, float] = _setting(
        (1.0, 1.0), "pair", "Scale", "Mapping",
        "The image is sampled at uv x scale + offset; 1, -1 flips it",
    )  # fmt: skip
    uv_offset: tuple[float, float] = _setting(
        (0.0, 0.0), "pair", "Offset", "Mapping", "Moves the place where the image is sampled"
    )
    uv_rotation: float = _setting(
        0.0, "angle", "Rotation", "Mapping", "Turns the UVs after scaling, before the offset"
    )
    extension: str = _setting(
        "auto", "choice", "Extension", "Mapping", "What lies beyond the image's border",
        choices={
            "auto": "Extend an image that is used once, repeat one that is tiled",
            "repeat": "Tile the image",
            "extend": "Continue the border's values",
            "mirror": "Tile the image, flipping every other copy",
            "clip": "The value 0",
        },
    )  # fmt: skip

    displacement: str = _setting(
        "height", "choice", "Type", "Image", "What the image's values mean",
        choices={
            "height": "A height along the normal",
            "tangent": "A vector: red along U, green along the normal, blue along V",
            "object": "A vector along the object's X, Y and Z",
        },
    )  # fmt: skip
    units: str = _setting(
        "object", "choice", "Units", "Image", "What Strength is measured in",
        choices={
            "object": "The object's units, so relief scales with it",
            "world": "World units, whatever the object's scale",
        },
    )  # fmt: skip
    channel: str = _setting(
        "mean", "choice", "Channel", "Image", "The part of a colour that holds the height",
        choices={
            "mean": "The mean of red, green and blue",
            "red": "The red channel",
            "green": "The green channel",
            "blue": "The blue channel",
            "alpha": "The alpha channel",
            "luminance": "Brightness, as shader nodes reckon it",
            "terrain_rgb": "Metres, in the colour code of Mapbox's and MapTiler's elevation tiles",
            "terrarium": "Metres, in the colour code of Mapzen's Terrarium tiles",
        },
    )  # fmt: skip
    srgb: bool = _setting(
        False, "bool", "Decode sRGB", "Image", "Convert the stored values from sRGB to linear"
    )
    interpolation: str = _setting(
        "bilinear", "choice", "Interpolation", "Image", "How values between texels are found",
        choices={
            "bilinear": "Straight slopes",
            "bicubic": "Smooth curves through the stored values, for magnified images",
        },
    )  # fmt: skip
    filter: float = _setting(
        0.6, "float", "Filter", "Image",
        "Width, in vertex spacings, over which finer detail is averaged; 0 turns that off",
        low=0, high=16, modes=BY_FACTOR,
    )  # fmt: skip
    smooth_terraces: bool = _setting(
        False, "bool", "Smooth Terraces", "Image", "Smooth away the steps of an 8-bit image"
    )

    partition: str = _setting(
        "integer", "choice", "Partition", "Pattern", "How an edge is divided",
        choices=PARTITIONS, modes=BY_FACTOR,
    )  # fmt: skip
    inside: str = _setting(
        "average", "choice", "Inside", "Pattern", "How a face's inside follows its edges",
        choices={
            "average": "Their average",
            "minimum": "The coarsest of them",
            "maximum": "The finest of them",
        },
        modes=BY_FACTOR,
    )  # fmt: skip
    quads: bool = _setting(
        False, "bool", "Quads", "Pattern", "Make quads wherever two triangles pair up",
        modes=BY_FACTOR,
    )  # fmt: skip
    density: str = _setting(
        "", "weights", "Density", "Pattern",
        "Vertex group or attribute that scales the number of segments",
        modes=BY_FACTOR, blender_only=True,
    )  # fmt: skip
    reference_frame: int = _setting(
        1, "int", "Reference Frame", "Pattern",
        "Frame whose pose decides the topology of a deforming mesh",
        low=-1_048_574, high=1_048_574, blender_only=True,
    )  # fmt: skip

    max_triangles: int = _setting(
        20_000_000, "int", "Max Triangles", "Output",
        "The budget; beyond it the density is lowered evenly",
        low=1, high=MAX_TRIANGLES,
    )  # fmt: skip
    viewport_triangles: int = _setting(
        1_200_000, "int", "While Editing", "Output",
        "A lower budget for the viewport, while a slider is dragged or the animation plays",
        low=1, high=MAX_TRIANGLES, blender_only=True,
    )  # fmt: skip

    primitive: str = _setting(
        "faces", "choice", "Primitive", "Lines and Points", "What the result is made of",
        choices={
            "faces": "A surface",
            "points": "The surface's vertices alone",
            "isolines": "Lines across the faces, as edges that join from face to face",
            "isoline_points": "The vertices of those lines alone",
        },
    )  # fmt: skip
    line_density: int = _setting(
        4, "int", "Lines", "Lines and Points", "Isolines for each face of the cage",
        low=1, high=1 << 14,
    )  # fmt: skip
    line_detail: float = _setting(
        16.0, "float", "Detail", "Lines and Points", "Segments of an isoline within each face",
        low=1, high=1 << 14,
    )  # fmt: skip
    line_direction: str = _setting(
        "level", "choice", "Direction", "Lines and Points",
        "Which of a face's two directions the isolines follow",
        choices={
            "level": "The more level one in the first face of each part, or else along X",
            "upright": "The more upright one in the first face of each part, or else along Y",
        },
    )  # fmt: skip

    micromesh: bool = _setting(
        False, "bool", "Micro-Mesh", "Micro-Mesh",
        "Take shape and colour from the mesh's baked micro-mesh", blender_only=True,
    )  # fmt: skip
    level: int = _setting(
        MAX_LEVEL, "int", "Level", "Micro-Mesh",
        "How many times each triangle of a micro-mesh divides into four, as far as it was baked",
        low=0, high=MAX_LEVEL, modes=("fixed",), blender_only=True,
    )  # fmt: skip
    view_filter: bool = _setting(
        True, "bool", "View-Filtered Colour", "Micro-Mesh",
        "Give each vertex of a micro-mesh the mean colour of its pixel, against shimmering",
        modes=("screen",), blender_only=True,
    )  # fmt: skip

    light_viewport: bool = _setting(
        False, "bool", "Keep Viewport Light", "Output",
        "Keep to the lower budget for good; Blender's Apply and exporters may get that mesh",
        blender_only=True,
    )  # fmt: skip
    save_result: bool = _setting(
        True, "bool", "Save in File", "Output",
        "Store the result in the .blend file, so that it shows without the add-on",
        blender_only=True,
    )  # fmt: skip
    bump: bool = _setting(
        True, "bool", "Detail as Bump", "Output",
        "Let Cycles and EEVEE show the relief that is finer than the mesh as shading",
        blender_only=True,
    )  # fmt: skip

    skip_bottom: float = _setting(
        0.0, "float", "Skip Bottom", "Spared Faces",
        "Faces within this many degrees of facing down stay as they are; 0 turns that off",
        low=0, high=90,
    )  # fmt: skip
    skip_top: float = _setting(
        0.0, "float", "Skip Top", "Spared Faces",
        "Faces within this many degrees of facing up stay as they are; 0 turns that off",
        low=0, high=90,
    )  # fmt: skip
    skip_holes: float = _setting(
        0.0, "length", "Skip Holes", "Spared Faces",
        "Bores up to this diameter, in world units, stay as they are",
        low=0,
    )  # fmt: skip
    skip_inside: bool = _setting(
        False, "bool", "Skip Inside", "Spared Faces",
        "Faces that the model surrounds on all sides, as within a vase, stay as they are",
    )  # fmt: skip
    fade: float = _setting(
        0.0, "length", "Fade", "Spared Faces",
        "Distance in world units over which relief falls to nothing beside a spared face",
        low=0,
    )  # fmt: skip
    avoid_collisions: bool = _setting(
        False, "bool", "Avoid Collisions", "Density",
        "Lower the relief where faces would cross, as in a slot or an inside corner",
    )  # fmt: skip

    axis: str = _setting(
        "z", "choice", "Axis", "Mapping",
        "The object's axis for Planar, Cylinder and Sphere, through the middle of the mesh",
        choices={"x": "The object's X", "y": "The object's Y", "z": "The object's Z"},
    )  # fmt: skip
    tile_size: float = _setting(
        0.0, "length", "Tile Size", "Mapping",
        "Width of one repeat of a projected image, in world units; 0 fits it to the mesh",
        low=0,
    )  # fmt: skip
    keep_aspect: bool = _setting(
        True, "bool", "Keep Aspect", "Mapping",
        "Keep a projected image's proportions, rather than stretch it to a square or the mesh",
        former=False,
    )  # fmt: skip

    @property
    def reads_uvs(self) -> bool:
        return self.projection in BY_UVS

    @property
    def skips_faces(self) -> bool:
        return bool(self.skip_bottom or self.skip_top or self.skip_holes or self.skip_inside)

    @property
    def makes_lines(self) -> bool:
        return self.primitive.startswith("isoline")

    @property
    def uses_view(self) -> bool:
        return self.mode in BY_VIEW and not self.makes_lines

    @functools.cached_property
    def key(self) -> int:
        return key_of(*map(self.__getattribute__, SETTINGS))

    def only(self, names: tuple[str, ...], **changes: Any) -> "Settings":
        """These settings with some changes, and defaults for the rest. None of them may be an image
        or an object. Equal ones are shared, so that they are checked and hashed once."""
        return _shared(names, tuple(map(self.__dict__.get, names)), **changes)

    def for_surface(self, **changes: Any) -> "Settings":
        """The settings that shape the surface, with defaults for the rest. A stage is given only
        what its key covers, so it cannot depend on anything else."""
        return self.only(_OF_SURFACE, **changes)

    def for_sparing(self) -> "Settings":
        """The settings that say which faces stay as they are, with defaults for the rest."""
        return self.only(SPARING)

    def for_plan(self, **changes: Any) -> "Settings":
        """The settings that say how the surface is sampled, with defaults for the rest."""
        return self.only(_OF_PLAN, **changes)

    def __post_init__(self) -> None:
        values = self.__dict__
        for name, setting in SETTINGS.items():
            value, default = values[name], setting.default
            if type(value) is not type(default) or value != default:
                values[name] = setting.checked(value)
        if self.mode == "distance" and self.far <= self.near:
            raise MicrotessError(f"far ({self.far:g}) must be greater than near ({self.near:g}).")


@functools.lru_cache(256)
def _shared(names: tuple[str, ...], values: tuple[Any, ...], **changes: Any) -> Settings:
    return Settings(**dict(zip(names, values, strict=True)) | changes)


SETTINGS = {
    field.name: Setting(field.name, field.default, **field.metadata)
    for field in dataclasses.fields(Settings)
}


SHAPING = tuple(
    name for name, each in SETTINGS.items() if each.section in ("Shape", "Mapping", "Image")
)
"""The settings that say what the surface is, which a bake takes too."""

SPARING = tuple(name for name, each in SETTINGS.items() if each.section == "Spared Faces")

# Blender's own settings reach the stages as what they lead to: pixels, views and weights. The
# budgets under Output are no input, since a result within one budget may serve another.
_FOR_CORE = [
    each for each in SETTINGS.values() if not each.blender_only and each.section != "Output"
]
_OF_PLAN = tuple(
    each.name for each in _FOR_CORE if each.section in ("Density", "Pattern", "Lines and Points")
)
_OF_SURFACE = tuple(each.name for each in _FOR_CORE if each.name not in _OF_PLAN)

SUBDIVIDE = Setting(
    "subdivide", 0, "int", "Subdivide", "Shape",
    "Levels of Catmull-Clark under the relief, by Blender's Subdivision; implies Phong 0.5",
    low=0, high=6, blender_only=True,
)  # fmt: skip
KEYWORDS = {**SETTINGS, SUBDIVIDE.name: SUBDIVIDE}
"""What the operators and the command take: the settings, and one that is another modifier's."""

_OPTIONS = (
    Setting(
        "level", 0, "int", "Level", "Bake",
        "How many times every triangle divides into four; without it, each gets what it needs",
        low=0, high=MAX_LEVEL,
    ),
    Setting(
        "tolerance", 0.0, "length", "Tolerance", "Bake",
        "Largest distance from the source in world units; by default 1/10,000 of its diagonal",
        low=1e-9,
    ),
    Setting("high", None, "object", "Dense Mesh", "Bake", "A sculpt or scan to bake onto the cage"),
    Setting(
        "cage_triangles", 0, "int", "Cage Triangles", "Bake",
        "Make a new cage of about this many triangles; by default only a dense mesh gets one",
        low=0, high=4_000_000,
    ),
    Setting(
        "color", None, "image", "Colour", "Bake",
        "An image in place of the materials' base colour, mapped as the height is",
    ),
    Setting(
        "palette", None, "object", "Palettes Of", "Bake",
        "Another micro-mesh, whose palettes to share",
    ),
    Setting(
        "height_step", 0.0, "length", "Height Step", "Bake",
        "Heights are rounded to this, in world units; by default too finely to show",
        low=1e-9,
    ),
    Setting(
        "color_step", 3.0, "float", "Colour Step", "Bake",
        "Colours are rounded to this many of 255 steps",
        low=0.1, high=255,
    ),
    Setting(
        "max_triangles", STORED_TRIANGLES, "int", "Max Triangles", "Bake",
        "The budget for the finest levels; by default half as many from a dense mesh or vectors",
        low=1, high=MAX_TRIANGLES,
    ),
)  # fmt: skip
BAKE_OPTIONS = {each.name: each for each in _OPTIONS}


def with_implied_mode(values: Mapping[str, Any]) -> dict[str, Any]:
    """Giving a mode's own value, such as `pixels`, is enough to choose that mode."""
    implied = {
        "near": "distance",
        "far": "distance",
        "factor": "fixed",
        "level": "fixed",
        "edge_length": "edge_length",
        "pixels": "screen",
        "tolerance": "error",
    }
    mode = next((mode for name, mode in implied.items() if name in values), None)
    return {"mode": mode, **values} if mode else dict(values)


def sized_defaults(area: float, diagonal: float, faces: int) -> dict[str, float]:
    """Lengths that suit a mesh of this size, to two digits."""
    triangles = min(max(200_000, 8 * faces), 2_000_000)
    lengths = {
        "edge_length": math.sqrt(TRIANGLES_PER_SQUARE * area / triangles),
        "tolerance": diagonal / 4000,
    }
    return {name: float(f"{value:.2g}") for name, value in lengths.items() if 1e-9 < value < 1e30}
