"""Adds a terrain model or a lithophane to the scene, as a plain mesh."""

from pathlib import Path
from typing import Any

import bpy

from microtess.progress import Work
from microtess.solid.relief import Options, Relief, make_relief

from ..blender import image_files, meshes
from ..formats import provenance


def add(path: Path, options: Options) -> Work[tuple[Any, Relief]]:
    """Returns the new object, which is not selected, and what it was made from."""
    with image_files.open_raster(path) as raster:
        relief = yield from make_relief(raster, options)
    millimetre = provenance.MILLIMETRE / provenance.metres_per_unit([])
    mesh = meshes.from_triangles(path.stem, relief.vertices * millimetre, relief.triangles)
    mesh.shade_flat()
    obj = bpy.data.objects.new(path.stem, mesh)
    bpy.context.collection.objects.link(obj)
    return obj, relief
