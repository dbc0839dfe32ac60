"""Blender's own mesh arrays, seen as numpy arrays without a copy.

Fetch one anew for each write: undo steps and copies share arrays until Blender is asked for them.
"""

from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, core
from microtess.core import Array

LAYOUTS: dict[str, tuple[type, int]] = {
    "FLOAT": (np.float32, 1),
    "FLOAT2": (np.float32, 2),
    "FLOAT_VECTOR": (np.float32, 3),
    "FLOAT4": (np.float32, 4),
    "FLOAT_COLOR": (np.float32, 4),
    "QUATERNION": (np.float32, 4),
    "FLOAT4X4": (np.float32, 16),
    "BYTE_COLOR": (np.uint8, 4),
    "BOOLEAN": (np.bool_, 1),
    "INT8": (np.int8, 1),
    "INT": (np.int32, 1),
    "INT16_2D": (np.int16, 2),
    "INT32_2D": (np.int32, 2),
}


def _view(items: Any, dtype: type, width: int) -> Array:
    count = len(items)
    shape = (count, width) if width > 1 else (count,)
    if not count:
        return np.empty(shape, dtype)
    first = items[0].as_pointer()
    if items[count - 1].as_pointer() - first != (count - 1) * width * np.dtype(dtype).itemsize:
        raise MicrotessError(
            f"Blender {bpy.app.version_string} stores meshes in a way that this Microtess "
            "does not know; update the add-on."
        )
    return core.view_of(first, dtype, shape)


def of_attribute(attribute: Any) -> Array:
    return _view(attribute.data, *LAYOUTS[attribute.data_type])


def named(mesh: Any, name: str, data_type: str) -> Array:
    """An empty mesh may lack even its built-in attributes."""
    attribute = mesh.attributes.get(name)
    return _view(attribute.data if attribute else (), *LAYOUTS[data_type])


def face_starts(mesh: Any) -> Array:
    return _view(mesh.polygons, np.int32, 1)


def new_attribute(mesh: Any, name: str, data_type: str, domain: str) -> Array:
    attribute = mesh.attributes.new(name, data_type, domain.upper())
    return of_attribute(attribute)


def read(items: Any, name: str, dtype: type, width: int = 1) -> Array:
    """A copy, for what is not stored as an attribute."""
    values: Array = np.empty((len(items), width) if width > 1 else len(items), dtype)
    items.foreach_get(name, values.reshape(-1))
    return values
