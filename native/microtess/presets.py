"""Starting points for the usual tasks. Each changes only the settings that it names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Preset:
    label: str
    description: str
    values: Mapping[str, Any]
    refits: bool = False
    """Whether it chooses the density anew, from the maps and the camera."""


PRESETS = {
    "material": Preset(
        "PBR Material",
        "Turn the material's Displacement node into real geometry",
        {"from_material": True, "mode": "edge_length"},
        refits=True,
    ),
    "terrain": Preset(
        "Terrain",
        "Fine near the camera and coarse far away, in the size and metres that the map states",
        {
            "mode": "screen",
            "pixels": 4.0,
            "view": "camera",
            "partition": "fractional_odd",
            "midlevel": 0.0,
            "units": "world",
            "interpolation": "bicubic",
        },
    ),
    "print": Preset(
        "3D Print",
        "Few triangles for a given accuracy, a flat base, and relief that never thins or crosses",
        {
            "mode": "error",
            "midlevel": 0.0,
            "units": "world",
            "smooth_terraces": True,
            "skip_bottom": 5.0,
            "avoid_collisions": True,
        },
    ),
    "character": Preset(
        "Animated Character",
        "Round the cage, with one topology for all frames",
        {"mode": "edge_length", "partition": "integer", "phong": 0.5},
    ),
    "sculpt": Preset(
        "Sculpt",
        "The Catmull-Clark surface that sculpting programs bake their maps against",
        {"mode": "edge_length", "partition": "integer", "subdivide": 2, "phong": 0.5},
    ),
    "micromesh": Preset(
        "Micro-Mesh",
        "Show the micro-mesh at about one vertex a pixel, and bake one if there is none",
        {
            "micromesh": True,
            "mode": "screen",
            "pixels": 1.0,
            "view": "viewport",
            "primitive": "faces",
        },
    ),
    "farm": Preset(
        "Render Farm",
        "Use one mesh for the camera's whole path, and freeze all frames into the file",
        {"view": "path"},
    ),
}

# A part whose diagonal is not within these millimetres will be scaled, most likely to the last.
SMALLEST_PRINT, LARGEST_PRINT, USUAL_PRINT = 8, 800, 80


def print_lengths(diagonal: float, millimetre: float, strength: float | None) -> dict[str, float]:
    """A strength, unless one is given, and a tolerance that suit a printed part. All lengths are in
    world units. Relief under a nozzle's 0.4 mm is lost, and an error of 0.05 mm does not show."""
    if not SMALLEST_PRINT <= diagonal / millimetre <= LARGEST_PRINT:
        millimetre = float(f"{diagonal / USUAL_PRINT:.1g}")
    if strength is None:
        strength = round(min(max(diagonal / millimetre / 80, 0.4), 1.2), 1) * millimetre
    tolerance = min(max(abs(strength) / 10, 0.01 * millimetre), 0.05 * millimetre)
    return {"strength": strength, "tolerance": max(float(f"{tolerance:.2g}"), 1e-9)}
