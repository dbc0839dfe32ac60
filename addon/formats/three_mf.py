"""Turns a 3MF file's parts into objects, and objects into parts."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from microtess import MicrotessError
from microtess.formats import read_3mf, write_3mf
from microtess.formats.parts import Item, Material, Part, Shape
from microtess.origins import local_origin
from microtess.srgb import to_linear, to_srgb

from ..blender import arrays, compat, meshes
from . import far, provenance, shown
from .provenance import MILLIMETRE, Provenance


def _colour_input(material: Any) -> Any:
    tree = compat.shader_tree(material)
    shaders = [each for each in tree.nodes if each.type == "BSDF_PRINCIPLED"] if tree else []
    return shaders[0].inputs["Base Color"] if shaders else None


def _new_material(material: Material) -> Any:
    made = compat.new_node_material(material.name)
    channels = np.frombuffer(bytes.fromhex(f"{material.colour[1:]}FF")[:4], np.uint8) / 255
    colour = [*to_linear(channels[:3]), channels[3]]
    made.diffuse_color = _colour_input(made).default_value = colour
    return made


def _material_of(material: Any) -> Material | None:
    if material is None:
        return None
    socket = _colour_input(material)
    colour = np.array(socket.default_value if socket else material.diffuse_color).clip(0, 1)
    channels = np.round(255 * np.append(to_srgb(colour[:3]), colour[3])).astype(np.uint8)
    return Material(material.name, f"#{channels.tobytes().hex().upper()}")


class _Builder:
    """Makes each shape and material once."""

    def __init__(self) -> None:
        self._scale = MILLIMETRE / provenance.metres_per_unit([])
        self._meshes: dict[Shape, tuple[Any, Any]] = {}
        self._materials: dict[Material | None, Any] = {None: None}

    def object_for(self, part: Part, name: str) -> Any:
        if part.shape not in self._meshes:
            self._meshes[part.shape] = self._mesh(part.shape, name)
        mesh, origin = self._meshes[part.shape]
        obj, matrix = bpy.data.objects.new(name, mesh), part.matrix.copy()
        matrix[:3, 3] *= self._scale
        obj.matrix_world = Matrix(matrix.tolist())
        far.put_back([obj], origin)
        return obj

    def _mesh(self, shape: Shape, name: str) -> tuple[Any, Any]:
        vertices = shape.vertices * self._scale
        origin = local_origin(vertices)
        mesh = meshes.from_triangles(name, vertices - origin, shape.triangles)
        mesh.shade_flat()
        for material in shape.materials:
            if material not in self._materials and material:
                self._materials[material] = _new_material(material)
            mesh.materials.append(self._materials[material])
        if len(shape.materials) > 1:
            slots = arrays.new_attribute(mesh, "material_index", "INT", "face")
            slots[:] = shape.triangle_materials
        if (shape.triangles == np.roll(shape.triangles, 1, axis=1)).any():
            mesh.validate()
        Provenance("3mf").store(mesh)
        return mesh, origin


def read(path: Path) -> list[str]:
    """Adds an object for each part, and returns warnings. Those of one item share a parent."""
    items, warnings = read_3mf.read(path)
    builder, made = _Builder(), []
    for item in items:
        name = item.name or path.stem
        parent = bpy.data.objects.new(name, None) if len(item.parts) > 1 else None
        made += [parent] if parent else []
        for part in item.parts:
            made.append(builder.object_for(part, part.name or name))
            made[-1].parent = parent
    for obj in made:
        bpy.context.collection.objects.link(obj)
    return warnings


def _shape_of(obj: Any, scale: float) -> Shape:
    mesh = obj.data
    triangles = arrays.triangles(mesh)
    materials = tuple(_material_of(slot.material) for slot in obj.material_slots)
    slots = np.zeros(len(triangles), np.int32)
    if len(materials) > 1:
        sizes, of_faces = shown.face_sizes(mesh), arrays.material_indices(mesh)
        slots = np.repeat(of_faces, sizes - 2).clip(0, len(materials) - 1)
    vertices = arrays.named(mesh, "position", "FLOAT_VECTOR").astype(float) * scale
    return Shape(vertices, triangles.copy(), materials if any(materials) else (), slots)


def write(path: Path, selected: bool) -> None:
    """Objects under one parent become one item, whose parts a slicer keeps together."""
    scale = provenance.metres_per_unit(shown.objects(selected)) / MILLIMETRE
    shapes: dict[Any, Shape] = {}
    items: dict[Any, Item] = {}
    for obj, matrix in shown.placed_meshes(selected):
        if not len(obj.data.polygons):
            continue
        key = obj.data.as_pointer(), *(slot.name for slot in obj.material_slots)
        if key not in shapes:
            shapes[key] = _shape_of(obj, scale)
        matrix[:3, 3] *= scale
        root = obj.original
        while root.parent:
            root = root.parent
        item = items.setdefault(root, Item(root.name, []))
        item.parts.append(Part(obj.name, shapes[key], matrix))
    if not items:
        raise MicrotessError("There is no visible mesh with faces to write; show or select one.")
    write_3mf.write(path, list(items.values()))
