"""The values of Blender's images: files, packed, generated, painted, sequences and UDIM tiles."""

import dataclasses
import re
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.identity import identity
from microtess.layers import SQUARE_SLACK
from microtess.maps import heights, udim
from microtess.maps.raster import Land, Raster
from microtess.srgb import to_srgb
from microtess.textures import Cache, Plane, Texture, extract_plane

from ..blender import compat, paths
from ..blender.image_files import open_raster, read_pixels, reading
from .evaluated import Evaluated

RANGE_PROPERTY = "microtess_sequence"


@dataclass(frozen=True)
class Source:
    """An image at one frame."""

    image: Any
    number: int | None = None
    """The number of the file, if the image is a sequence."""
    is_height: bool = False
    """Whether it is the modifier's own Height. Any other image is read as Cycles reads it."""
    tile_set: Path | None = None
    """The pattern of the UDIM set that the image's single file is a tile of."""


def is_unsaved(image: Any) -> bool:
    blank_tiles = image.source == "TILED" and not image.filepath
    return bool(
        image.is_dirty or image.source == "GENERATED" or (blank_tiles and not image.packed_files)
    )


def _path(image: Any) -> Path:
    return paths.of_block(image)


def _file_stamp(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size


def _around_number(path: Path) -> tuple[str, int, str]:
    match = paths.FRAME.fullmatch(path.stem)
    if match is None:
        raise MicrotessError(
            f"The sequence '{path.name}' has no frame number in its name; rename it."
        )
    return match[1], len(match[2]), match[3] + path.suffix


def _files(source: Source) -> list[tuple[int, Path]]:
    path = _path(source.image)
    if source.tile_set:
        tiles = udim.tiles_of(source.tile_set)
        return [(tile, udim.tile_path(source.tile_set, tile)) for tile in tiles]
    if source.image.source == "TILED":
        return [(tile.number, udim.tile_path(path, tile.number)) for tile in source.image.tiles]
    if source.number is not None:
        head, digits, tail = _around_number(path)
        path = path.with_name(f"{head}{source.number:0{digits}}{tail}")
    return [(0, path)]


def _number_for_node(user: Any, frame: int) -> int:
    """Blender's rule. Before the start it gives the number before the first."""
    length, step = user.frame_duration, frame - user.frame_start
    if not length:
        return 0
    step = step % length if user.use_cyclic else min(max(step, -1), length - 1)
    return int(step + 1 + user.frame_offset)


def _numbers(image: Any) -> list[int]:
    path = _path(image)
    _around_number(path)  # Refuses a name without a number.
    return list(map(int, paths.frames_beside(path)))


def _is_sequence(image: Any) -> bool:
    if image.source == "MOVIE":
        raise MicrotessError(f"'{image.name}' is a movie; convert it to an image sequence.")
    return bool(image.source == "SEQUENCE")


def _looped(numbers: list[int], frame: int) -> int:
    """Each file shows at the frame of its own number, and the sequence loops after that, and from
    frame 1 before it."""
    first, last = min(numbers, default=frame), max(numbers, default=frame)
    return first + (frame - (first if frame >= first else 1)) % (last - first + 1)


def source_at(image: Any, scene: Any, user: Any = None) -> Source:
    """The image at the scene's frame. `user` is an image node's frame settings."""
    if not _is_sequence(image):
        return Source(image)
    if user is None:
        return Source(image, _looped(_numbers(image), scene.frame_current))
    return Source(image, _number_for_node(user, scene.frame_current))


def sequence_range(image: Any) -> tuple[int, int] | None:
    numbers = _numbers(image) if _is_sequence(image) else []
    return (min(numbers), max(numbers)) if numbers else None


def forget_range(store: Any) -> None:
    """Lets the Height sequence be as long as its files now make it."""
    if store is not None and RANGE_PROPERTY in store and not store.library:
        del store[RANGE_PROPERTY]


def height_source(at: Evaluated, image: Any) -> Source | None:
    """The modifier's own image at the depsgraph's frame. The viewport records a sequence's range,
    so that a lost file at either end cannot pass for a shorter loop."""
    if image is None or not _is_sequence(image):
        if not at.is_temporary:
            forget_range(at.store)
        if image is None:
            return None
        is_file = image.source == "FILE" and image.filepath
        tile_set = udim.pattern_of(_path(image)) if is_file else None
        return Source(image, is_height=True, tile_set=tile_set)
    frame, numbers = at.depsgraph.scene_eval.frame_current, _numbers(image)
    record = at.store.get(RANGE_PROPERTY) if at.store else None
    name = identity(image.name, _path(image).name)
    known = list(record["range"]) if record and record["image"] == name else []
    span = [min(numbers + known), max(numbers + known)] if numbers else known
    if span != known and at.store and not at.is_temporary:
        at.store[RANGE_PROPERTY] = {"image": name, "range": span}
    number = _looped(span, frame)
    source = Source(image, number, is_height=True)
    if numbers and not min(numbers) <= number <= max(numbers):
        raise MicrotessError(
            f"The image '{_files(source)[0][1]}' is missing; restore it, or choose the sequence "
            "anew if it is meant to be shorter."
        )
    return source


def for_uvs(source: Source, settings: Settings, uvs: Array | None) -> Source:
    """One tile's file stands for its whole set only where the UVs reach into other tiles."""
    if source.tile_set and uvs is not None and len(uvs) and settings.reads_uvs:
        leaves_square = np.abs(uvs - 0.5).max() > 0.5 + SQUARE_SLACK
        if leaves_square and uvs[:, 0].min() >= -SQUARE_SLACK:
            return source
    return dataclasses.replace(source, tile_set=None)


@contextmanager
def _packed(image: Any, packed: Any) -> Iterator[Raster]:
    """OpenImageIO's Python module reads only files, and some formats are known by their names."""
    name = re.sub(r'[<>:"|?*]', "_", bpy.path.basename(packed.filepath or image.name))
    with reading(Path(image.name)), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, Path(name.replace("\\", "/")).name.lstrip(".") or "packed")
        path.write_bytes(packed.packed_file.data)
        with open_raster(path) as raster:
            yield raster


@contextmanager
def _unsaved(image: Any) -> Iterator[Raster]:
    def read() -> Array:
        pixels = read_pixels(image, image.name)
        is_srgb = image.colorspace_settings.name == "sRGB"
        if image.is_float and image.source != "GENERATED" and is_srgb:
            # Blender made these linear on loading, and will turn them back on saving.
            pixels[..., :3] = to_srgb(pixels[..., :3])
        return pixels

    is_picture = not image.is_float or (image.source == "FILE" and image.file_format == "PNG")
    yield Raster(image.name, read, is_picture=is_picture, is_ordinary=True)


Opening = AbstractContextManager[Raster]


def _unsaved_tiles(image: Any) -> Iterator[tuple[int, Opening]]:
    """Blender shows only the first tile's pixels, so all go through files."""
    if not compat.SAVES_IMAGE_COPIES:
        raise MicrotessError(f"The tiles of '{image.name}' have unsaved changes; save the image.")
    with tempfile.TemporaryDirectory() as folder:
        pattern = Path(folder, "tile.<UDIM>.image")
        image.save(filepath=str(pattern), save_copy=True)
        yield from (
            (tile.number, open_raster(udim.tile_path(pattern, tile.number))) for tile in image.tiles
        )


def _single(source: Source) -> Opening:
    image = source.image
    if is_unsaved(image):
        return _unsaved(image)
    if image.packed_files:
        return _packed(image, image.packed_files[0])
    return open_raster(_files(Source(image, source.number))[0][1])


def _tiles(source: Source) -> Iterator[tuple[int, Opening]]:
    """Read each tile before asking for the next."""
    image = source.image
    if source.tile_set:
        for tile, path in _files(source):
            yield tile, _single(source) if path == _path(image) else open_raster(path)
    elif image.source != "TILED":
        yield 0, _single(source)
    elif is_unsaved(image):
        yield from _unsaved_tiles(image)
    elif image.packed_files:
        yield from ((each.tile_number, _packed(image, each)) for each in image.packed_files)
    else:
        yield from ((tile, open_raster(path)) for tile, path in _files(source))


def land_of(image: Any, channel: str) -> Land:
    """What `image_files.land_of` says of an image's file, packed or not."""
    if image.source != "FILE":
        return Land()
    with _single(Source(image)) as raster:
        return heights.land_of(raster, channel)


def _planes_as_rendered(raster: Raster, channels: tuple[str, ...], srgb: bool) -> tuple[Plane, ...]:
    """The stored values. An image without alpha is opaque."""
    pixels = raster.read()
    opaque = np.ones((1, 1, 2), np.float32)
    return tuple(
        extract_plane(raster.name, opaque, each, srgb)
        if each == "alpha" and pixels.shape[2] % 2
        else extract_plane(raster.name, pixels, each, srgb, raster.unit)
        for each in channels
    )


def _read_texture(source: Source, channels: tuple[str, ...], srgb: bool) -> Texture:
    name, tiles, is_land = source.image.name, {}, False
    notes: list[str] = []
    for tile, opening in _tiles(source):
        with opening as raster:
            is_land |= raster.land.size is not None
            if source.is_height:
                tiles[tile] = heights.height_planes(raster, channels, srgb, notes)
            else:
                tiles[tile] = _planes_as_rendered(raster, channels, srgb)
    if source.tile_set:
        notes.append(f"'{name}' is one of {len(tiles)} UDIM tiles, so all of them are used.")
    return Texture(name, tiles, is_land and source.is_height, tuple(notes))


class ImageCache:
    """The decoded channels of images, for as long as those stay the same."""

    def __init__(self) -> None:
        self._textures: Cache[Texture] = Cache(1 << 30)
        # Nothing says what changed in unsaved pixels, so each hint of a change is a new version.
        self._versions: Counter[int] = Counter()

    def take_over(self, earlier: "ImageCache") -> None:
        """Keeps what was decoded for the last scene, where its files are used again."""
        self._textures = earlier._textures

    def may_have_changed(self, image: Any) -> None:
        self._versions[image.session_uid] += 1

    def unsaved_may_have_changed(self) -> None:
        """Call this before results are relied on: scripts can set pixels without any update."""
        self._versions.update(each.session_uid for each in bpy.data.images if is_unsaved(each))

    def stamp(self, source: Source) -> Hashable:
        """A value that is quick to get, and differs whenever the pixels may."""
        image = source.image
        version = image.session_uid, self._versions[image.session_uid]
        held: Hashable = None
        if is_unsaved(image):
            size = image.generated_width, image.generated_height
            held = version, image.is_dirty, image.generated_type, *image.generated_color, size
        elif image.packed_files:
            packed = [each.packed_file for each in image.packed_files]
            held = version, *((each.size, each.as_pointer()) for each in packed)
        files = _files(source) if source.tile_set or not held else []
        return held, *((tile, path, _file_stamp(path)) for tile, path in files)

    def texture(self, source: Source, channels: tuple[str, ...], srgb: bool) -> Texture:
        def make() -> tuple[Texture, int]:
            texture = _read_texture(source, channels, srgb)
            return texture, sum(
                each.values.nbytes for tile in texture.tiles.values() for each in tile
            )

        image = source.image
        is_file = image.filepath and not image.packed_files and not is_unsaved(image)
        owner = (image.name, _path(image)) if is_file else image.session_uid
        key = (owner, source.is_height, source.tile_set, channels, srgb)
        return self._textures.get(key, make, version=self.stamp(source))
