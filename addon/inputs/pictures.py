"""The colours that Cycles gets from an image node: its stored values, under the image's colour
space and alpha mode."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.program.colours import decoded_srgb, luminance
from microtess.program.expressions import ONE, Expr
from microtess.program.functions import select, within
from microtess.program.images import Sampling, lookup
from microtess.program.vectors import by_axis
from microtess.textures import Cache, Plane, Texture, extract_plane

from ..blender import compat
from ..shader_nodes.textures import Picture
from .images import ImageCache, Source, is_unsaved

COLOURS = ("red", "green", "blue")
LINEAR = ("Linear Rec.709", "Linear", "scene_linear")
# Whether files of these types have straight alpha. Older Cycles goes by that, and not by the mode.
STRAIGHT_BY_TYPE = {".png": True, ".tga": True, ".webp": True, ".exr": False}


def tags_of(image: Any) -> Hashable:
    """All but the pixels that decides an image's colours."""
    return image.colorspace_settings.name, image.alpha_mode


def _holds_linear_pixels(image: Any) -> bool:
    """Blender has converted and premultiplied the floats that it holds. ImageCache turns only
    those of an sRGB file back."""
    if not is_unsaved(image) or image.source == "TILED" or not image.is_float:
        return False
    return bool(image.source == "GENERATED" or image.colorspace_settings.name != "sRGB")


def _space_of(image: Any) -> str:
    """ "data", "linear", "sRGB", or the name of any other colour space."""
    settings = image.colorspace_settings
    if settings.is_data:
        return "data"
    return "linear" if settings.name in LINEAR or _holds_linear_pixels(image) else settings.name


def _is_straight(image: Any) -> bool:
    by_mode = bool(image.alpha_mode == "STRAIGHT")
    if is_unsaved(image) and image.source != "TILED":
        return not image.is_float or (by_mode and compat.CYCLES_HEEDS_ALPHA_MODE)
    if compat.CYCLES_HEEDS_ALPHA_MODE:
        return by_mode
    return STRAIGHT_BY_TYPE.get(Path(image.filepath).suffix.lower(), by_mode)


def _to_scene_linear(image: Any) -> Callable[[Array], None]:
    """Converts an array of colours in place, by Blender's own configuration."""
    space = image.colorspace_settings.name
    try:
        getattr(bpy.utils, "expose_bundled_modules", lambda: None)()
        import PyOpenColorIO as ocio
    except ImportError:
        raise MicrotessError(
            f"This Blender has no PyOpenColorIO to convert the image '{image.name}' from {space}; "
            "set its colour space to Non-Color or sRGB."
        ) from None
    folder = bpy.utils.system_resource("DATAFILES", path="colormanagement")
    config = ocio.Config.CreateFromFile(os.environ.get("OCIO") or str(Path(folder, "config.ocio")))
    return config.getProcessor(space, "scene_linear").getDefaultCPUProcessor().applyRGB


def _floats(plane: Plane) -> Array:
    return plane.values / np.float32(plane.unit)


def _span(texture: Texture) -> tuple[float, float]:
    bounds = [planes[0].bounds for planes in texture.tiles.values()]
    if not np.isfinite(bounds).all():
        raise MicrotessError(
            f"The image '{texture.name}' has values that are not finite; remove or repair them."
        )
    return float(np.min(bounds)), float(np.max(bounds))


class Pictures:
    """Keeps the channels that had to be worked out, for as long as their images stay the same."""

    def __init__(self, images: ImageCache) -> None:
        self._images = images
        self._converted: Cache[Texture] = Cache(1 << 30)

    def _stored(self, source: Source, channel: str) -> Texture:
        return self._images.texture(source, (channel,), False)

    def _alpha(self, source: Source) -> Texture | None:
        """None for an image that is opaque all over."""
        if source.image.alpha_mode == "NONE":
            return None
        alpha = self._stored(source, "alpha")
        return None if _span(alpha) == (1, 1) else alpha

    def _colours(self, source: Source, alpha: Texture | None, converts: bool) -> Texture:
        """Red, green and blue, times `alpha` if there is one."""
        stored = self._images.texture(source, COLOURS, False)
        if not alpha and not converts:
            return stored

        def convert() -> tuple[Texture, int]:
            tiles = {}
            for tile, planes in stored.tiles.items():
                pixels = np.stack([_floats(each) for each in planes], axis=-1, dtype=np.float32)
                if converts:
                    _to_scene_linear(source.image)(pixels)
                if alpha:
                    pixels *= _floats(alpha.tiles[tile][0])[..., None]
                tiles[tile] = tuple(extract_plane(stored.name, pixels, x, False) for x in COLOURS)
            size = sum(3 * planes[0].values.nbytes for planes in tiles.values())
            return Texture(stored.name, tiles), size

        version = stored.key, alpha and alpha.key, tags_of(source.image)
        return self._converted.get(source.image.session_uid, convert, version)

    def value(
        self, source: Source, picture: Picture, channel: str, place: tuple[Expr, ...]
    ) -> Expr:
        """One channel of a node's colour, at (s, t, needed)."""
        image, space = source.image, _space_of(source.image)

        def read(texture: Texture, name: str) -> Expr:
            how = Sampling(texture, name, _span(texture), picture.interpolation, picture.extension)
            return lookup(how, *place)

        if channel == "alpha":
            alpha = self._alpha(source)
            if alpha is None and picture.extension == "clip":
                # Even an opaque image is clear beyond its border.
                alpha = self._opaque(self._stored(source, "red"))
            return read(alpha, channel) if alpha else ONE
        is_associated = space != "data" and image.alpha_mode != "CHANNEL_PACKED"
        multiplies = is_associated and _is_straight(image)
        divides = is_associated and picture.alpha_is_linked and image.alpha_mode != "NONE"
        factor = self._alpha(source) if multiplies else None
        divisor = self.value(source, picture, "alpha", place) if divides else ONE
        if space in ("data", "linear") and not factor and divisor is ONE:
            return read(self._stored(source, channel), channel)

        colours = self._colours(source, factor, space not in ("data", "linear", "sRGB"))

        def component(k: int) -> Expr:
            tiles = {tile: planes[k : k + 1] for tile, planes in colours.tiles.items()}
            value = read(Texture(colours.name, tiles), COLOURS[k])
            if divisor is not ONE:
                value = select(divisor, value / divisor, value)
                value = within(value, 0, 1) if factor and space == "sRGB" else value
            return decoded_srgb(value) if space == "sRGB" else value

        if channel == "luminance":
            return luminance(by_axis(component))
        return component(COLOURS.index(channel))

    @staticmethod
    def _opaque(like: Texture) -> Texture:
        tiles = {
            tile: (
                extract_plane(
                    like.name, np.full(planes[0].values.shape, 255, np.uint8), "red", False
                ),
            )
            for tile, planes in like.tiles.items()
        }
        return Texture(like.name, tiles)


def note_on_tag(image: Any) -> str | None:
    if _space_of(image) != "sRGB":
        return None
    return f"'{image.name}' is decoded from sRGB, as in Cycles; a height map should be Non-Color."
