"""The values of Blender's images: files, packed, generated, painted, sequences and UDIM tiles."""

import re
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError
from microtess.core import Array
from microtess.identity import identity
from microtess.srgb import to_srgb
from microtess.textures import Cache, Texture, extract_plane

from ..blender import compat, paths
from ..blender.image_files import check_file_size, decode, read_pixels
from .evaluated import Evaluated

RANGE_PROPERTY = "microtess_sequence"


@dataclass(frozen=True)
class Source:
    """An image at one frame."""

    image: Any
    number: int | None = None
    """The number of the file, if the image is a sequence."""


def is_unsaved(image: Any) -> bool:
    blank_tiles = image.source == "TILED" and not image.filepath
    return bool(
        image.is_dirty or image.source == "GENERATED" or (blank_tiles and not image.packed_files)
    )


def _path(image: Any) -> Path:
    return paths.of_block(image)


def _file_stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def _tile_path(pattern: Path, tile: int) -> Path:
    row, column = divmod(tile - 1001, 10)
    name = pattern.name.replace("<UDIM>", str(tile)).replace(
        "<UVTILE>", f"u{column + 1}_v{row + 1}"
    )
    return pattern.with_name(name)


def _around_number(path: Path) -> tuple[str, int, str]:
    match = re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem)
    if match is None:
        raise MicrotessError(
            f"The sequence '{path.name}' has no frame number in its name; rename it."
        )
    return match[1], len(match[2]), match[3] + path.suffix


def _files(source: Source) -> list[tuple[int, Path]]:
    path = _path(source.image)
    if source.image.source == "TILED":
        return [(tile.number, _tile_path(path, tile.number)) for tile in source.image.tiles]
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
    head, _, tail = _around_number(path)
    name = re.compile(rf"{re.escape(head)}(\d+){re.escape(tail)}")
    return [int(match[1]) for file in path.parent.glob("*") if (match := name.fullmatch(file.name))]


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
        return image and Source(image)
    frame, numbers = at.depsgraph.scene_eval.frame_current, _numbers(image)
    record = at.store.get(RANGE_PROPERTY) if at.store else None
    name = identity(image.name, _path(image).name)
    known = list(record["range"]) if record and record["image"] == name else []
    span = [min(numbers + known), max(numbers + known)] if numbers else known
    if span != known and at.store and not at.is_temporary:
        at.store[RANGE_PROPERTY] = {"image": name, "range": span}
    number = _looped(span, frame)
    source = Source(image, number)
    if numbers and not min(numbers) <= number <= max(numbers):
        raise MicrotessError(
            f"The image '{_files(source)[0][1]}' is missing; restore it, or choose the sequence "
            "anew if it is meant to be shorter."
        )
    return source


def _read_file(path: Path) -> Array:
    try:
        check_file_size(path.name, path.stat().st_size)
        return decode(path.read_bytes(), path.name)
    except FileNotFoundError:
        raise MicrotessError(
            f"The image '{path}' is missing; restore it or choose another."
        ) from None
    except OSError as error:
        raise MicrotessError(
            f"The image '{path}' cannot be read ({error.strerror}); check the file."
        ) from None


def _unsaved_tiles(image: Any) -> Iterator[tuple[int, Array]]:
    if image.source == "TILED":
        # Blender shows only the first tile's pixels.
        if not compat.SAVES_IMAGE_COPIES:
            raise MicrotessError(
                f"The tiles of '{image.name}' have unsaved changes; save the image."
            )
        with tempfile.TemporaryDirectory() as folder:
            pattern = Path(folder, "tile.<UDIM>.image")
            image.save(filepath=str(pattern), save_copy=True)
            yield from (
                (tile.number, _read_file(_tile_path(pattern, tile.number))) for tile in image.tiles
            )
        return
    pixels = read_pixels(image, image.name)
    if image.is_float and image.source != "GENERATED" and image.colorspace_settings.name == "sRGB":
        # Blender made these linear on loading, and will turn them back on saving.
        pixels[..., :3] = to_srgb(pixels[..., :3])
    yield 0, pixels


def _tiles(source: Source) -> Iterator[tuple[int, Array]]:
    image = source.image
    if is_unsaved(image):
        yield from _unsaved_tiles(image)
    elif image.packed_files:
        for each in image.packed_files if image.source == "TILED" else image.packed_files[:1]:
            yield (
                each.tile_number * (image.source == "TILED"),
                decode(each.packed_file.data, image.name),
            )
    else:
        yield from ((tile, _read_file(path)) for tile, path in _files(source))


class ImageCache:
    """The decoded channels of images, for as long as those stay the same."""

    def __init__(self) -> None:
        self._textures: Cache[Texture] = Cache(1 << 30)
        # Nothing says what changed in unsaved pixels, so each hint of a change is a new version.
        self._versions: Counter[int] = Counter()

    def may_have_changed(self, image: Any) -> None:
        self._versions[image.session_uid] += 1

    def unsaved_may_have_changed(self) -> None:
        """Call this before results are relied on: scripts can set pixels without any update."""
        self._versions.update(each.session_uid for each in bpy.data.images if is_unsaved(each))

    def stamp(self, source: Source) -> Hashable:
        """A value that is quick to get, and differs whenever the pixels may."""
        image = source.image
        version = image.session_uid, self._versions[image.session_uid]
        if is_unsaved(image):
            size = image.generated_width, image.generated_height
            return version, image.is_dirty, image.generated_type, *image.generated_color, size
        if image.packed_files:
            packed = [each.packed_file for each in image.packed_files]
            return version, *((each.size, each.as_pointer()) for each in packed)
        return tuple((tile, path, _file_stamp(path)) for tile, path in _files(source))

    def texture(self, source: Source, channels: tuple[str, ...], srgb: bool) -> Texture:
        def make() -> tuple[Texture, int]:
            name = source.image.name
            tiles = {
                tile: tuple(extract_plane(name, pixels, channel, srgb) for channel in channels)
                for tile, pixels in _tiles(source)
            }
            size = sum(plane.values.nbytes for planes in tiles.values() for plane in planes)
            return Texture(name, tiles), size

        key = (source.image.session_uid, channels, srgb)
        return self._textures.get(key, make, version=self.stamp(source))
