"""Gives terrain the measures that its elevation map states."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from microtess.maps.raster import Land
from microtess.presets import PRESETS

from ..blender import arrays
from ..inputs import images

# What tells a modifier that the Terrain preset has set up.
MARKS = ("mode", "units", "partition", "interpolation")


def is_terrain(values: Mapping[str, Any]) -> bool:
    return all(values[name] == PRESETS["terrain"].values[name] for name in MARKS)


def land_of(values: Mapping[str, Any]) -> Land:
    """That of the height map among a modifier's settings."""
    if values["height"] is None or values["from_material"]:
        return Land()
    return images.land_of(values["height"], values["channel"])


def _metre() -> float:
    units = bpy.context.scene.unit_settings
    return 1 if units.system == "NONE" else float(1 / units.scale_length)


def true_heights(land: Land) -> dict[str, float]:
    """The settings that give the land's elevations, with Units set to World."""
    if land.height_unit is None:
        return {}
    midlevel = 0 - land.height_offset / land.height_unit
    return {"strength": land.height_unit * _metre(), "midlevel": midlevel}


@contextmanager
def at_true_size(obj: Any, land: Land) -> Iterator[None]:
    """Scales a flat cage to the land's size, and back again after an error or Esc inside this."""
    before = obj.scale.copy()
    positions = arrays.named(obj.data, "position", "FLOAT_VECTOR")
    if land.size and len(positions) and not obj.library:
        extent = np.ptp(positions, axis=0)
        bpy.context.view_layer.update()
        linear = np.array(obj.matrix_world)[:3, :3]
        # OBJ and FBX files come in turned, with the object's own Y up.
        up = 1 if extent[1] < extent[2] and np.abs(linear[2]).argmax() == 1 else 2
        sides = np.delete(extent, up)
        if extent[up] < 1e-4 * sides.min():
            scale = np.linalg.norm(linear, axis=0)
            wanted = np.multiply(land.size, _metre()) / sides
            # Upward too, since filtering judges slopes in the object's own space.
            wanted = np.insert(wanted, up, np.sqrt(wanted.prod()))
            obj.scale = np.multiply(before, wanted / np.maximum(scale, 1e-30))
    try:
        yield
    except BaseException:
        obj.scale = before
        raise
