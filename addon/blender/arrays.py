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
# The properties that give an element's stored numbers unchanged.
STORED_AS = {
    "FLOAT": "value",
    "FLOAT2": "vector",
    "FLOAT_VECTOR": "vector",
    "FLOAT_COLOR": "color",
    "INT": "value",
    "INT32_2D": "value",
}
BUILT_IN = {
    "position": "vertices",
    ".edge_verts": "edges",
    ".corner_vert": "loops",
    ".corner_edge": "loops",
}


def unknown_layout() -> MicrotessError:
    return MicrotessError(
        f"Blender {bpy.app.version_string} stores meshes in a way that this Microtess "
        "does not know; update the add-on."
    )


def _view(items: Any, dtype: type, width: int, stored_as: str | None = None) -> Array:
    """A view of a collection's memory. It checks that the elements lie side by side, and that the
    last one holds what Blender says it does."""
    count = len(items)
    shape = (count, width) if width > 1 else (count,)
    if not count:
        return np.empty(shape, dtype)
    first, last = items[0].as_pointer(), items[count - 1]
    if not first or last.as_pointer() - first != (count - 1) * width * np.dtype(dtype).itemsize:
        raise unknown_layout()
    view = core.view_of(first, dtype, shape)
    if stored_as:
        stated = getattr(last, stored_as, ())
        # As text, since new arrays may hold NaNs.
        if repr(view[-1].tolist()) != repr(list(stated) if hasattr(stated, "__len__") else stated):
            raise unknown_layout()
    return view


def of_attribute(attribute: Any) -> Array:
    data_type = attribute.data_type
    if data_type not in LAYOUTS:
        raise unknown_layout()
    return _view(attribute.data, *LAYOUTS[data_type], STORED_AS.get(data_type))


def named(mesh: Any, name: str, data_type: str) -> Array:
    """A view of an attribute, or an empty array: an empty mesh may lack even built-in ones."""
    attribute = mesh.attributes.get(name)
    if not attribute:
        if name in BUILT_IN and len(getattr(mesh, BUILT_IN[name])):
            raise unknown_layout()
        return _view((), *LAYOUTS[data_type])
    if attribute.data_type != data_type:
        raise unknown_layout()
    return of_attribute(attribute)


def face_starts(mesh: Any) -> Array:
    return _view(mesh.polygons, np.int32, 1, "loop_start")


def normals(items: Any) -> Array:
    """A view of a mesh's `vertex_normals`, `polygon_normals` or `corner_normals`, to read."""
    return _view(items, np.float32, 3, "vector")


def material_indices(mesh: Any) -> Array:
    """Each face's slot. The array may be the mesh's own. Blender's faces give them one by one."""
    indices = named(mesh, "material_index", "INT")
    return indices if len(indices) else np.zeros(len(mesh.polygons), np.int32)


def set_material_indices(mesh: Any, indices: Array) -> None:
    if "material_index" in mesh.attributes:
        named(mesh, "material_index", "INT")[:] = indices
    elif indices.any():
        new_attribute(mesh, "material_index", "INT", "face")[:] = indices


def new_attribute(mesh: Any, name: str, data_type: str, domain: str) -> Array:
    attribute = mesh.attributes.new(name, data_type, domain.upper())
    return of_attribute(attribute)


def read(items: Any, name: str, dtype: type, width: int = 1) -> Array:
    """A copy of one property of all items, for what is not stored as an attribute."""
    values: Array = np.empty((len(items), width) if width > 1 else len(items), dtype)
    items.foreach_get(name, values.reshape(-1))
    return values


def write_flags(items: Any, name: str, flags: Array) -> None:
    """Sets a boolean of all items. Assigning can fail during a render, so that is left for the
    evaluated copies of linked data, on which foreach_set silently does nothing."""
    items.foreach_set(name, flags)
    for index in np.flatnonzero(read(items, name, bool) != flags).tolist():
        setattr(items[index], name, bool(flags[index]))


def set_materials(mesh: Any, materials: list[Any]) -> None:
    """Replaces a mesh's slots by calls alone, so it may be used during a render."""
    mesh.materials.clear()
    for material in materials:
        mesh.materials.append(material)


def triangles(mesh: Any) -> Array:
    """The vertices of the mesh's triangles. The array may be the mesh's own."""
    if len(mesh.loops) == 3 * len(mesh.polygons):
        return named(mesh, ".corner_vert", "INT").reshape(-1, 3)
    return read(mesh.loop_triangles, "vertices", np.int32, 3)
