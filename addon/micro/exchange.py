"""Imports .mtess files. `characters.read` gives what an export needs."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

import microtess
from microtess import Micromesh, MicrotessError
from microtess.core import Array
from microtess.micro.animation import Animation, Clip
from microtess.settings import MAX_LEVEL, STORED_TRIANGLES

from ..blender import arrays, meshes
from ..inputs import micromeshes
from . import characters, showing
from .clips import go_to

SUFFIX = ".mtess"


@dataclass(frozen=True)
class _Layout:
    """A model's cage as faces, with the model's triangles in their order."""

    model: Micromesh
    face_offsets: Array
    corner_vertices: Array
    corners: Array
    """The faces' three corners for each triangle."""
    normals: Array | None
    """Custom ones, for those corners."""

    @classmethod
    def of(cls, model: Micromesh) -> "_Layout":
        triangles, polygons = model.base_mesh.triangles, model.animation.polygons
        # Blender's own rig and shape keys take over from the file's.
        model = dataclasses.replace(model, animation=Animation())
        own = np.arange(triangles.size, dtype=np.int32).reshape(-1, 3)
        if polygons is None:
            offsets = np.arange(0, own.size + 1, 3)
            return cls(model, offsets, triangles.ravel(), own, model.base_mesh.normals)
        offsets, vertices, order, corners = polygons.loops(triangles)
        model = model.rearranged(own[order])
        normals = model.base_mesh.normals if polygons.has_custom_normals else None
        return cls(model, offsets, vertices, corners, normals)

    def packed(self) -> micromeshes.Packed:
        sizes = np.diff(self.face_offsets)
        fit = micromeshes.Fit(
            micromeshes.faces_identity(self.face_offsets, self.corner_vertices),
            self.corners,
            self.corners[np.repeat(sizes > 3, sizes - 2)],
            self.model.base_mesh.positions,
        )
        return micromeshes.Packed.of(self.model, fit)

    def add_object(self) -> Any:
        model, base_mesh = self.model, self.model.base_mesh
        mesh = meshes.from_faces(
            model.name, base_mesh.positions, self.face_offsets, self.corner_vertices
        )
        if base_mesh.flat.any():
            lasts = np.cumsum(np.diff(self.face_offsets) - 2) - 1
            arrays.new_attribute(mesh, "sharp_face", "BOOLEAN", "face")[:] = base_mesh.flat[lasts]
        if base_mesh.sharp.any():
            edges = arrays.named(mesh, ".corner_edge", "INT")[self.corners[base_mesh.sharp]]
            sharp = arrays.new_attribute(mesh, "sharp_edge", "BOOLEAN", "edge")
            sharp[:] = np.isin(np.arange(len(sharp)), edges)
        if self.normals is not None:
            normals = np.zeros((len(self.corner_vertices), 3), np.float32)
            normals[self.corners] = self.normals
            mesh.normals_split_custom_set(normals)
        mesh.update()
        obj = bpy.data.objects.new(model.name, mesh)
        obj.matrix_world = Matrix(model.matrix.tolist())
        bpy.context.collection.objects.link(obj)
        return obj


def _take_timing(clips: list[Clip]) -> None:
    """Gives the scene the frame rate, the range and the frame of the clip that was playing."""
    scene, clip = (
        bpy.context.scene,
        next((each for each in clips if each.current is not None), clips[0]),
    )
    scene.render.fps = math.ceil(clip.rate)
    scene.render.fps_base = scene.render.fps / clip.rate
    scene.frame_end, scene.frame_start = math.ceil(clip.frames[-1]), math.floor(clip.frames[0])
    go_to(clip.frames[0] if clip.current is None else clip.current)


def load(
    path: Path,
    level: int = MAX_LEVEL,
    max_triangles: int = STORED_TRIANGLES,
    takes_timing: bool = False,
) -> list[Any]:
    """Adds the file's models to the scene. Returns their modifiers, which are not settled yet.
    Clips keep their duration at the scene's frame rate, unless it `takes_timing` from them."""
    models = microtess.load(path, level, max_triangles=max_triangles)
    if not models:
        raise MicrotessError(f"'{path.name}' holds no models; choose another file.")
    layouts = [_Layout.of(model) for model in models]
    packs = [each.packed() for each in layouts]
    if takes_timing and (clips := [clip for each in models for clip in each.animation.clips]):
        _take_timing(clips)
    objects = [each.add_object() for each in layouts]
    characters.set_up(objects, models)
    meshes.select_only(objects)
    return [showing.install(obj, packed, {}) for obj, packed in zip(objects, packs, strict=True)]
