"""Writes OBJ files. Blender's exporter writes only the materials: it takes three times as long
over meshes, and rounds small and far ones."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.formats import corners, write_obj
from microtess.formats.write_obj import Indexed
from microtess.srgb import to_srgb

from ..blender import arrays, meshes
from ..rebuild import runtime
from . import map_files, shown
from .calls import call
from .shown import Y_UP


def write(path: Path, failure: str, selected: bool, posed: bool) -> None:
    used = [each for obj, _ in shown.placed_meshes(selected) for each in _materials_of(obj)]
    materials = list(dict.fromkeys(used))
    with map_files.for_obj(path, map_files.prefix_of(path, posed), materials):
        _write_samples(path, failure, materials)
    lines = path.read_bytes().splitlines(keepends=True)
    statements = dict(zip(materials, (e for e in lines if e.startswith(b"usemtl")), strict=True))
    # Emptying a file makes some file systems write it out as it is closed.
    path.unlink()
    with path.open("wb") as stream:
        stream.writelines(each for each in lines if each.startswith((b"#", b"mtllib")))
        write_obj.write(stream, _meshes(selected, statements))


def _materials_of(obj: Any) -> list[Any]:
    return [slot.material and slot.material.original for slot in obj.material_slots]


def _write_samples(path: Path, failure: str, materials: list[Any]) -> None:
    """Has Blender export a triangle of each material, from a scene of their own."""
    with runtime.paused(), ExitStack() as undoing:
        mesh = meshes.samples_of("Samples", materials, range(len(materials)))
        undoing.callback(bpy.data.meshes.remove, mesh)
        scene = bpy.data.scenes.new("Samples")
        undoing.callback(bpy.data.scenes.remove, scene)
        scene.frame_current = bpy.context.scene.frame_current
        scene.collection.objects.link(bpy.data.objects.new("Samples", mesh))
        with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0]):
            call("wm.obj_export", failure, filepath=str(path), path_mode="ABSOLUTE")


def _meshes(selected: bool, statements: dict[Any, bytes]) -> Iterator[write_obj.Mesh]:
    for obj, matrix in shown.placed_meshes(selected):
        materials = [statements[each] for each in _materials_of(obj)]
        yield _mesh(obj.name, obj.data, Y_UP @ matrix, materials)
    for obj in shown.objects(selected):
        # A curve without thickness has no mesh of its own.
        if obj.type == "CURVE" and obj.visible_get():
            evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
            if (wire := evaluated.to_mesh()) and wire.edges and not wire.polygons:
                yield _mesh(obj.name, wire, Y_UP @ np.array(evaluated.matrix_world), [])
            evaluated.to_mesh_clear()


def _shared(values: Array, mesh: Any) -> Indexed:
    vertices = arrays.named(mesh, ".corner_vert", "INT")
    models, indices = corners.share(vertices, len(mesh.vertices), [values])
    return Indexed(corners.rows(values, models), indices)


def _normals(mesh: Any, linear: Array) -> Indexed:
    if not mesh.polygons:
        return Indexed(np.empty((0, 3)), np.empty(0, np.int32))
    if mesh.normals_domain == "FACE":
        faces = np.repeat(np.arange(len(mesh.polygons), dtype=np.int32), shown.face_sizes(mesh))
        own = Indexed(arrays.normals(mesh.polygon_normals), faces)
    elif mesh.normals_domain == "POINT":
        own = Indexed(shown.normals_of(mesh), arrays.named(mesh, ".corner_vert", "INT"))
    else:
        own = _shared(shown.normals_of(mesh), mesh)
    turned = own.values[:, :3].astype(np.float32) @ np.linalg.pinv(linear).astype(np.float32)
    return Indexed(corners.unit(turned, (0, 1, 0)), own.indices)


def _colours(mesh: Any) -> Array | None:
    """The active ones. A vertex gets the mean of its corners'."""
    attribute = mesh.color_attributes.active_color
    if attribute is None:
        return None
    colours = shown.linear_colours(arrays.of_attribute(attribute))[:, :3]
    if attribute.domain == "CORNER":
        vertices, count = arrays.named(mesh, ".corner_vert", "INT"), len(mesh.vertices)
        sums = np.column_stack([np.bincount(vertices, each, count) for each in colours.T])
        colours = sums / np.bincount(vertices, minlength=count).clip(1)[:, None]
    return to_srgb(colours)


def _mesh(name: str, mesh: Any, matrix: Array, materials: list[bytes]) -> write_obj.Mesh:
    linear, uvs = matrix[:, :3], mesh.uv_layers.active
    positions = arrays.named(mesh, "position", "FLOAT_VECTOR") @ linear.T
    positions += matrix[:, 3]
    is_loose = np.ones(len(mesh.edges), bool)
    # In parts, since numpy makes a 64-bit copy of indices.
    for part in np.array_split(arrays.named(mesh, ".corner_edge", "INT"), 16):
        is_loose[part] = False
    flat = arrays.named(mesh, "sharp_face", "BOOLEAN")
    slots = arrays.named(mesh, "material_index", "INT")
    return write_obj.Mesh(
        name=name,
        positions=Indexed(positions, arrays.named(mesh, ".corner_vert", "INT")),
        colours=_colours(mesh),
        uvs=_shared(arrays.named(mesh, uvs.name, "FLOAT2"), mesh) if uvs else None,
        normals=_normals(mesh, linear),
        face_starts=arrays.face_starts(mesh),
        is_mirrored=bool(np.linalg.det(linear) < 0),
        flat_faces=flat if len(flat) else None,
        face_slots=slots.clip(0, len(materials) - 1) if materials and len(slots) else None,
        materials=materials,
        loose_edges=arrays.named(mesh, ".edge_verts", "INT32_2D")[is_loose],
    )
