"""Gives the maps beside a model names that begin with its own, so that the models in one folder do
not overwrite each other's. For OBJ it writes them too, since Blender's exporter only names them."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..blender import compat, paths
from .lending import assign

PACKED_KINDS = {b"\x89PN": ".png", b"\xff\xd8\xff": ".jpg", b"RIF": ".webp"}


def _image_behind(socket: Any) -> Any:
    """The image node that feeds a socket, be it through the mixes that glTF's tints become."""
    for link in socket.links:
        node = link.from_node
        if node.type == "TEX_IMAGE":
            return node
        if node.type in ("MIX", "MIX_RGB"):
            colours = (each for each in node.inputs if each.type == "RGBA")
            return next(filter(None, map(_image_behind, colours)), None)
    return None


def _expose_colour_maps(undoing: ExitStack, tree: Any) -> None:
    """The exporter sees only an image that is linked straight to the shader."""
    for shader in (each for each in tree.nodes if each.type == "BSDF_PRINCIPLED"):
        socket = shader.inputs["Base Color"]
        if (node := _image_behind(socket)) and socket.links[0].from_node != node:
            undoing.callback(tree.links.new, socket.links[0].from_socket, socket)
            tree.links.new(node.outputs["Color"], socket)


def _save_pixels(image: Any, path: Path) -> None:
    """Saves what is only in memory, and leaves the image itself as it is."""
    pixels = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(pixels)
    copy = bpy.data.images.new("Map", *image.size, alpha=True, float_buffer=image.is_float)
    try:
        copy.colorspace_settings.is_data = image.colorspace_settings.is_data
        copy.pixels.foreach_set(pixels)
        copy.file_format = "PNG"
        copy.save(filepath=str(path))
    finally:
        bpy.data.images.remove(copy)


def _suffix(image: Any, source: Path) -> str:
    """That of the image's copy. It is empty for an image that cannot be copied as one file."""
    if image.source == "GENERATED" or (image.source == "FILE" and image.is_dirty):
        return ".png"
    if image.source != "FILE":
        return ""
    if image.packed_file:
        return PACKED_KINDS.get(image.packed_file.data[:3], source.suffix)
    # A material may name any file, and only pictures belong in the output.
    is_picture = source.suffix.lower() in bpy.path.extensions_image
    return source.suffix if is_picture and source.is_file() else ""


def prefix_of(model: Path, posed: bool) -> str:
    """The files of a shot's frames, which are `posed`, share their maps."""
    return re.sub(r"[\W_]*\d+$", "", model.stem) if posed else model.stem


def _trees(materials: Iterable[Any]) -> list[Any]:
    return list(filter(None, map(compat.shader_tree, materials)))


def _relocated(
    undoing: ExitStack, materials: Iterable[Any], folder: Path, prefix: str
) -> list[tuple[Any, Path, Path]]:
    """Moves the materials' images to a folder, in name. Returns each with its old and new path."""
    nodes = (node for tree in _trees(materials) for node in tree.nodes)
    images = {node.image for node in nodes if node.type == "TEX_IMAGE"}
    copies: dict[str, tuple[Any, Path, Path]] = {}
    for image in sorted(filter(None, images), key=lambda each: each.name_full):
        source = paths.of_block(image)
        if suffix := _suffix(image, source):
            own = image.name.removesuffix(suffix).removeprefix(f"{prefix}_")
            stem = bpy.path.clean_name(f"{prefix}_{own}")
            while (stem + suffix).lower() in copies:
                stem += "_"
            target = folder / (stem + suffix)
            copies[target.name.lower()] = image, source, target
            assign(undoing, image, "filepath_raw", str(target))
    return list(copies.values())


@contextmanager
def for_usd(prefix: str, materials: Iterable[Any]) -> Iterator[None]:
    """Export inside this. Blender then copies the maps that it needs, under their new names."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as undoing:
        for image, source, target in _relocated(undoing, materials, Path(folder), prefix):
            if not image.packed_file and source.is_file():
                shutil.copyfile(source, target)
            # Each version of Blender takes the name of a packed image from another place.
            elif not image.library:
                assign(undoing, image, "name", target.name)
                for packed in image.packed_files:
                    assign(undoing, packed, "filepath", str(target))
        yield


@contextmanager
def for_obj(model: Path, prefix: str, materials: list[Any]) -> Iterator[None]:
    """Export with absolute paths inside this. The MTL file then names copies in its own folder."""
    with ExitStack() as undoing:
        for tree in _trees(materials):
            _expose_colour_maps(undoing, tree)
        copies = _relocated(undoing, materials, model.parent, prefix)
        yield
    library = model.with_suffix(".mtl")
    if not library.is_file():
        return
    lines = [_without_folder(line, model.parent) for line in library.read_bytes().splitlines()]
    library.write_bytes(b"\n".join([*lines, b""]))
    named = {line.rpartition(b" ")[2] for line in lines}
    for image, source, target in copies:
        if os.fsencode(target.name) not in named:
            continue
        if image.source == "GENERATED" or image.is_dirty:
            _save_pixels(image, target)
        elif image.packed_file:
            target.write_bytes(image.packed_file.data)
        else:
            shutil.copyfile(source, target)


def _without_folder(line: bytes, folder: Path) -> bytes:
    # The exporter writes forward slashes on Windows too.
    return line.replace(os.fsencode(f"{folder.as_posix()}/"), b"")
