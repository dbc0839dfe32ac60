"""Gives the maps beside a model names that begin with its own, so that the models in one folder do
not overwrite each other's. For OBJ it writes them too, since Blender's exporter only names them."""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.maps import udim

from ..blender import compat, paths
from . import shown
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
    """That of the image's copy. It is empty for an image that cannot be copied."""
    if image.source == "GENERATED" or (image.source == "FILE" and image.is_dirty):
        return ".png"
    if image.packed_file:
        return PACKED_KINDS.get(image.packed_file.data[:3], source.suffix)
    if image.source == "TILED" and not image.filepath:
        return ".png"
    # A material may name any file, and only pictures belong in the output.
    is_picture = source.suffix.lower() in bpy.path.extensions_image | bpy.path.extensions_movie
    return source.suffix if is_picture and (image.source == "TILED" or source.is_file()) else ""


@dataclass(frozen=True)
class _Copy:
    image: Any
    source: Path
    target: Path
    """For tiles it has <UDIM> in it, and for a sequence the number of the source's frame."""

    def files(self) -> dict[Path, Path]:
        """Maps each file of the copy to the one on disk that it is made from."""
        source, target = self.source, self.target
        if self.image.source == "TILED":
            tiles = udim.tiles_of(source) if udim.is_pattern(source) else []
            return {udim.tile_path(target, each): udim.tile_path(source, each) for each in tiles}
        if self.image.source == "SEQUENCE" and (name := paths.FRAME.fullmatch(source.stem)):
            stem, frames = target.stem.removesuffix(name[2]), paths.frames_beside(source)
            return {target.with_stem(stem + digits): each for digits, each in frames.items()}
        return {target: source} if source.is_file() else {}

    def packed_files(self) -> dict[Path, Any]:
        packed = self.image.packed_files
        return {udim.tile_path(self.target, each.tile_number): each for each in packed}


def _numbering(image: Any, source: Path) -> str:
    """What tells the files of one image apart, at the end of their names."""
    if image.source == "SEQUENCE" and (name := paths.FRAME.fullmatch(source.stem)):
        return f".{name[2]}"
    return ".<UDIM>" if image.source == "TILED" else ""


def prefix_of(model: Path, posed: bool) -> str:
    """The files of a shot's frames, which are `posed`, share their maps."""
    return re.sub(r"[\W_]*\d+$", "", model.stem) if posed else model.stem


def _trees(materials: Iterable[Any]) -> list[Any]:
    return list(filter(None, map(compat.shader_tree, materials)))


def _images_in(trees: Iterable[Any]) -> list[Any]:
    nodes = (node for tree in trees for node in tree.nodes)
    images = {node.image for node in nodes if node.type in ("TEX_IMAGE", "TEX_ENVIRONMENT")}
    return sorted(filter(None, images), key=lambda each: each.name_full)


def _relocated(undoing: ExitStack, images: list[Any], folder: Path, prefix: str) -> list[_Copy]:
    """Moves images to a folder, in name."""
    copies, stems = [], set()
    for image in images:
        source = paths.of_block(image)
        if suffix := _suffix(image, source):
            own = image.name.removesuffix(suffix).removeprefix(f"{prefix}_")
            numbering = _numbering(image, source)
            own = re.sub(r"[._]?(\d{4}|<\w+>)$", "", own) if numbering else own
            stem = re.sub(r"[^\w-]", "_", f"{prefix}_{own}")
            while (stem + suffix).lower() in stems:
                stem += "_"
            stems.add((stem + suffix).lower())
            copies.append(_Copy(image, source, folder / (stem + numbering + suffix)))
            assign(undoing, image, "filepath_raw", str(copies[-1].target))
    return copies


@contextmanager
def _renamed(images: list[Any], prefix: str) -> Iterator[None]:
    """An exporter finds the images under their new names inside this."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as undoing:
        for copy in _relocated(undoing, images, Path(folder), prefix):
            image, files = copy.image, {} if copy.image.packed_file else copy.files()
            for target, source in files.items():
                shutil.copyfile(source, target)
            # Each version of Blender takes the name of an image in memory from another place.
            if (image.is_dirty or not files) and not image.library:
                assign(undoing, image, "name", copy.target.name.replace(".<UDIM>", ""))
            for target, packed in copy.packed_files().items():
                assign(undoing, packed, "filepath", str(target))
        yield


def for_usd(prefix: str, selected: bool) -> AbstractContextManager[None]:
    """Export inside this. Blender then copies the maps that it needs, under their new names."""
    trees = _trees([*shown.evaluated_materials(selected), bpy.context.scene.world])
    return _renamed(_images_in(trees), prefix)


def for_fbx(prefix: str, selected: bool) -> AbstractContextManager[None]:
    """Export inside this. Importers tell embedded maps apart by their files' names alone, so those
    that share one get their own."""
    named = defaultdict(list)
    for image in _images_in(_trees(shown.evaluated_materials(selected))):
        named[paths.of_block(image).name.lower()].append(image)
    return _renamed([each for alike in named.values() if alike[1:] for each in alike], prefix)


@contextmanager
def for_obj(model: Path, prefix: str, materials: list[Any]) -> Iterator[None]:
    """Export with absolute paths inside this. The MTL file then names copies in its own folder."""
    with ExitStack() as undoing:
        for tree in _trees(materials):
            _expose_colour_maps(undoing, tree)
        copies = _relocated(undoing, _images_in(_trees(materials)), model.parent, prefix)
        yield
    library = model.with_suffix(".mtl")
    if not library.is_file():
        return
    lines = [_without_folder(line, model.parent) for line in library.read_bytes().splitlines()]
    library.write_bytes(b"\n".join([*lines, b""]))
    named = {line.rpartition(b" ")[2] for line in lines}
    for copy in (each for each in copies if os.fsencode(each.target.name) in named):
        image = copy.image
        if image.source == "GENERATED" or (image.source == "FILE" and image.is_dirty):
            _save_pixels(image, copy.target)
        elif image.packed_file:
            for target, packed in copy.packed_files().items():
                target.write_bytes(packed.packed_file.data)
        else:
            for target, source in copy.files().items():
                shutil.copyfile(source, target)


def _without_folder(line: bytes, folder: Path) -> bytes:
    # The exporter writes forward slashes on Windows too.
    return line.replace(os.fsencode(f"{folder.as_posix()}/"), b"")
