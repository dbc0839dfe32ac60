"""A terrain model or a lithophane from a picture alone. Lengths are millimetres."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from ..cage import Cage
from ..core import Array
from ..errors import MicrotessError
from ..layers import Layer
from ..maps import heights
from ..maps.raster import Land, Raster
from ..plan import Planning, budget_warning
from ..progress import Work
from ..settings import SETTINGS, Setting, Settings
from ..srgb import to_srgb
from ..surface import Surface
from ..textures import Plane, Texture, extract_plane

# White PLA glows at the first thickness, and is nearly dark at the second.
THINNEST, THICKEST = 0.8, 3.0
TERRAIN_BASE = 3.0
# Land of unknown proportions rises by this share of its longer side.
USUAL_RISE = 0.15
# Land that rises by less than this share of its longer side looks flat as a print.
LEAST_RISE = 0.02
# Texels are averaged up to this many tolerances wide. Finer ones hold grain that no printer shows.
TEXEL_WIDTH = 6

_OPTIONS = (
    Setting(
        "kind", "auto", "choice", "Kind", "Relief", "What the picture becomes",
        choices={
            "auto": "Terrain for an elevation model, floats or 16-bit grey; else a lithophane",
            "terrain": "A model of the land: high values are high",
            "lithophane": "A plate that shows the picture against the light: dark is thick",
        },
    ),
    Setting("size", 100.0, "float", "Width", "Relief", "The width in mm", low=0.01, high=1e5),
    Setting(
        "base", 0.0, "float", "Base", "Relief",
        f"The least thickness in mm; by default {TERRAIN_BASE:g}, or {THINNEST:g} for a lithophane",
        low=0.001, high=1e5,
    ),
    Setting(
        "strength", 0.0, "float", "Strength", "Relief",
        "The mm that the highest land, or black, adds to the base; by default the true height, "
        f"or {THICKEST - THINNEST:g} for a lithophane",
        low=0.001, high=1e5,
    ),
    Setting(
        "exaggerate", 1.0, "float", "Exaggerate", "Relief",
        "Makes the relief this many times as high", low=0.001, high=1e4,
    ),
    Setting(
        "land_width", 0.0, "float", "Land Width", "Relief",
        "The metres from west to east, for an elevation model that does not state them",
        low=0.001, high=1e9,
    ),
    Setting(
        "tolerance", 0.025, "float", "Tolerance", "Relief",
        f"The largest error in mm; texels are averaged up to {TEXEL_WIDTH} times as wide",
        low=1e-4, high=1e3,
    ),
    dataclasses.replace(SETTINGS["channel"], default="luminance", section="Relief"),
    dataclasses.replace(SETTINGS["interpolation"], section="Relief"),
    dataclasses.replace(SETTINGS["max_triangles"], section="Relief"),
)  # fmt: skip
OPTIONS = {each.name: each for each in _OPTIONS}


@dataclass(frozen=True, kw_only=True)
class Options:
    """OPTIONS describes these. Where the default is 0, the picture decides."""

    kind: str = OPTIONS["kind"].default
    size: float = OPTIONS["size"].default
    base: float = 0
    strength: float = 0
    exaggerate: float = OPTIONS["exaggerate"].default
    land_width: float = 0
    tolerance: float = OPTIONS["tolerance"].default
    channel: str = OPTIONS["channel"].default
    interpolation: str = OPTIONS["interpolation"].default
    max_triangles: int = OPTIONS["max_triangles"].default


@dataclass(frozen=True)
class Relief:
    """A closed mesh that stands on z = 0, with its middle on the Z axis."""

    vertices: Array
    triangles: Array
    kind: str
    error: float
    description: str
    """A sentence on what was made, and at which scale."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Levels:
    """The thickness is base + (value - midlevel) x strength."""

    base: float
    midlevel: float
    strength: float
    description: str


def make_relief(raster: Raster, options: Options) -> Work[Relief]:
    warnings: list[str] = []
    (plane,) = heights.height_planes(raster, (options.channel,), False, warnings)
    if not np.isfinite(plane.bounds).all():
        raise MicrotessError(
            f"The image '{raster.name}' has values that are not finite; repair it."
        )
    land = heights.land_of(raster, options.channel, plane)
    kind = _kind_of(raster, plane, land) if options.kind == "auto" else options.kind
    across, along = land.size or plane.values.shape[::-1]
    size = options.size, options.size * along / across
    yield 0
    plane = _averaged(plane, size, TEXEL_WIDTH * options.tolerance)
    if kind == "terrain":
        levels = _terrain_levels(plane, land, size, options, warnings)
    else:
        plane = _as_shown(plane, raster)
        levels = _lithophane_levels(options, warnings)
    settings = Settings(
        mode="error",
        tolerance=options.tolerance,
        max_triangles=options.max_triangles,
        interpolation=options.interpolation,
        strength=levels.strength,
        midlevel=levels.midlevel,
        extension="extend",
        smooth_terraces=kind == "terrain",
    )
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    cage = Cage(np.column_stack([(square - 0.5) * size, np.zeros(4)]), (0, 4), range(4))
    layer = Layer(Texture(raster.name, {0: (plane,)}), square, settings)
    planning = Planning(Surface(cage, layers=[layer]), settings)
    while not planning.wait(0.05):
        yield planning.progress
    plan = planning.result()
    if plan.density_scale < 1:
        warnings.append(budget_warning(plan.cost, plan.density_scale, settings.max_triangles))
    arrays = plan.allocate(("positions", "corner_vertices", "corner_edges"))
    plan.fill(arrays)
    # Bicubic curves and smoothed terraces may dip below the lowest texel.
    arrays["positions"][:, 2] = arrays["positions"][:, 2].clip(min=0) + levels.base
    vertices, triangles = _closed(
        arrays["positions"],
        arrays["corner_vertices"].reshape(-1, 3),
        arrays["corner_edges"].reshape(-1, 3),
    )
    return Relief(vertices, triangles, kind, plan.error, levels.description, warnings)


def _kind_of(raster: Raster, plane: Plane, land: Land) -> str:
    is_deep_grey = plane.unit > 255
    is_terrain = land.height_unit is not None or not raster.is_picture or is_deep_grey
    return "terrain" if is_terrain else "lithophane"


def _averaged(plane: Plane, size: tuple[float, float], width: float) -> Plane:
    """The plane with texels of about this width, unless its own are more than half as wide."""
    values = plane.values
    for axis, length in enumerate(size[::-1]):
        have, wanted = values.shape[axis], max(round(length / width), 1)
        if have >= 2 * wanted:
            values = _shrunk(values.swapaxes(0, axis), wanted).swapaxes(0, axis)
    if values is plane.values:
        return plane
    return extract_plane("relief", values, "mean", False, plane.unit)


def _shrunk(lines: Array, count: int) -> Array:
    """The mean of the lines under each of `count` equal spans, by how much of each it covers."""
    shrunk, span = np.empty((count, lines.shape[1]), np.float32), len(lines) / count
    for index in range(count):
        start, end = index * span, (index + 1) * span
        own = np.arange(int(start), min(int(end) + 1, len(lines)))
        shares = (np.minimum(own + 1, end) - np.maximum(own, start)) / span
        shrunk[index] = np.einsum("i,ij->j", shares, lines[own[0] : own[-1] + 1])
    return shrunk


def _as_shown(plane: Plane, raster: Raster) -> Plane:
    """Brightness from 0 to 1, in the steps of sRGB. Light falls off exponentially with thickness,
    so equal steps of thickness then look about equal."""
    if raster.is_picture:
        return plane
    linear = (plane.values / np.float32(plane.unit)).clip(0, 1)
    return extract_plane(raster.name, to_srgb(linear), "mean", False)


def _lithophane_levels(options: Options, warnings: list[str]) -> _Levels:
    base = options.base or THINNEST
    rise = (options.strength or THICKEST - THINNEST) * options.exaggerate
    if options.land_width:
        warnings.append("The land's width has no effect on a lithophane.")
    description = f"A lithophane, {base:.3g} mm thick at white and {base + rise:.3g} mm at black"
    return _Levels(base, 1, -rise, description)


def _terrain_levels(
    plane: Plane, land: Land, size: tuple[float, float], options: Options, warnings: list[str]
) -> _Levels:
    low, high = plane.bounds
    width = options.land_width or (land.size[0] if land.size else 0)
    true_rise = (high - low) * (land.height_unit or 0) * size[0] / width if width else 0
    rise = (options.strength or true_rise or USUAL_RISE * max(size)) * options.exaggerate
    description = "A terrain model" + (f" at 1:{1000 * width / size[0]:,.0f}" if width else "")
    if high == low:
        warnings.append("The map is level all over, so the model is a plain plate.")
    elif true_rise:
        times = f"{rise / true_rise:.3g}"
        description += ", with true heights" if times == "1" else f", with heights times {times}"
        if times == "1" and rise < LEAST_RISE * max(size):
            warnings.append(f"The land rises by only {rise:.2g} mm; exaggerate it to see more.")
    elif not options.strength:
        lacking, remedy = (
            ("the land's width", "give Land Width")
            if land.height_unit
            else ("what its heights measure", "give Strength")
        )
        warnings.append(
            f"The file does not state {lacking}, so the land rises by {rise:.3g} mm; {remedy} for "
            "true proportions."
        )
    strength = rise / (high - low) if high > low else 0
    return _Levels(options.base or TERRAIN_BASE, low, strength, description)


def _closed(vertices: Array, triangles: Array, edges: Array) -> tuple[Array, Array]:
    """Adds walls straight down from a convex sheet's outline to z = 0, and a fan as the base.
    `edges` numbers the edge that leaves each corner."""
    faces, corners = np.nonzero((np.bincount(edges.ravel()) == 1)[edges])
    starts, ends = triangles[faces, corners], triangles[faces, (corners + 1) % 3]
    feet = np.zeros(len(vertices), np.int32)
    feet[starts] = len(vertices) + np.arange(len(starts))
    middle = np.full_like(starts, len(vertices) + len(starts))
    added = (
        (ends, starts, feet[starts]),
        (ends, feet[starts], feet[ends]),
        (feet[ends], feet[starts], middle),
    )
    return (
        np.concatenate([vertices, vertices[starts] * (1, 1, 0), [(0, 0, 0)]], dtype=np.float32),
        np.concatenate([triangles, *map(np.column_stack, added)]),
    )
