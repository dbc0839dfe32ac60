"""Finds what the command's arguments name."""

import fnmatch
import re
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError
from microtess.command.running import Report
from microtess.maps import udim

from ..modifier import hidden, modifiers
from ..tasks.checking import Check


def with_check(report: Report, check: Check) -> Report:
    """The report of a print, with its measures."""
    return {
        **report,
        **check.as_json(),
        "warnings": report["warnings"] + check.warnings(),
        "details": report.get("details", []) + check.lines(),
    }


def _first_frame(path: Path) -> Path | None:
    """The first file of the sequence whose frame number is written as # in this name."""
    pattern = re.sub(r"#+", r"\\d+", re.escape(path.name).replace(r"\#", "#"))
    frames = (each for each in path.parent.glob("*") if re.fullmatch(pattern, each.name))
    return min(frames, default=None) if "#" in path.name else None


def _image_of(path: Path) -> Any:
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return bpy.data.images.load(str(path))
    # Loading would decode all of a progressive file, only to find that it is sRGB without alpha.
    image = bpy.data.images.new(path.name, 1, 1)
    image.source, image.filepath_raw = "FILE", str(path)
    return image


def load_image(text: str) -> Any:
    path = Path(text).absolute()
    tiles = udim.tiles_of(path) if udim.is_pattern(path) else []
    first = (
        udim.tile_path(path, tiles[0]) if tiles else path if path.is_file() else _first_frame(path)
    )
    if first is None:
        if text in bpy.data.images:
            return bpy.data.images[text]
        raise MicrotessError(f"The image '{text}' does not exist; check its name.")
    try:
        image = _image_of(first)
    except RuntimeError:
        raise MicrotessError(f"The image '{text}' cannot be read; check the file.") from None
    if tiles:
        image.source, image.filepath_raw = "TILED", str(path)
        for number in set(tiles) - {tile.number for tile in image.tiles}:
            image.tiles.new(number)
        for tile in [each for each in image.tiles if each.number not in tiles]:
            image.tiles.remove(tile)
    elif first != path:
        image.source = "SEQUENCE"
    return image


def chosen_objects(patterns: list[str]) -> list[Any]:
    """The meshes that the patterns name. Without any it is every mesh, or, in a file that has our
    modifiers, just those with one."""
    shapes = {bone.custom_shape for obj in bpy.data.objects if obj.pose for bone in obj.pose.bones}
    instanced = [
        each.object.original
        for each in bpy.context.evaluated_depsgraph_get().object_instances
        if each.is_instance
    ]
    meshes = [
        obj
        for obj in dict.fromkeys([*bpy.context.scene.objects, *instanced])
        if obj.type == "MESH" and obj not in shapes and not hidden.is_hidden(obj)
    ]
    if not any(obj.data.polygons or obj.modifiers for obj in meshes):
        raise MicrotessError("The file has no mesh with faces; check that it is whole.")
    if not patterns:
        return [obj for obj in meshes if modifiers.modifiers_of(obj)] or [
            obj for obj in meshes if not obj.library
        ]
    chosen = []
    for pattern in patterns:
        matching = [obj for obj in meshes if obj.name == pattern] or [
            obj for obj in meshes if fnmatch.fnmatchcase(obj.name, pattern)
        ]
        if not matching:
            names = ", ".join(f"'{obj.name}'" for obj in meshes[:10])
            raise MicrotessError(f"No mesh is named '{pattern}'; choose from {names}.")
        chosen += matching
    return list(dict.fromkeys(chosen))
