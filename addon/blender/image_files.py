"""Decodes image files to their stored values, and refuses damaged ones."""

import bpy
import numpy as np

from microtess import MicrotessError, core
from microtess.core import Array
from microtess.textures import check_size

from .image_headers import claimed_size, is_whole

SOURCE_FILE = bpy.types.Image.bl_rna.properties["source"].enum_items["FILE"].value
# Blender counts a packed file's bytes in 32 bits.
MAX_FILE_BYTES = (1 << 31) - 1


def check_file_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise MicrotessError(
            f"The image '{name}' has 2 GiB or more; compress it or cut it into UDIM tiles."
        )


def read_pixels(image: bpy.types.Image, name: str) -> Array:
    width, height = image.size
    if not width:
        raise MicrotessError(
            f"'{name}' is damaged or not an image that Blender reads; "
            "save it again as PNG, TIFF or EXR."
        )
    check_size(name, width, height)
    core.require_memory(8 * width * height * image.channels)
    pixels = np.empty((height, width, image.channels), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    return pixels


def decode(data: bytes, name: str) -> Array:
    """A file's pixels as rows x columns x channels. They pass through a temporary image tagged as
    data, which Blender neither converts nor premultiplies."""
    check_file_size(name, len(data))
    if size := claimed_size(data):
        check_size(name, *size)
        core.require_memory(32 * size[0] * size[1])
    if not data or not is_whole(data):
        raise MicrotessError(f"The image '{name}' is cut short; copy or download it again.")
    with bpy.data.temp_data() as scratch:
        image = scratch.images.new("Height", 1, 1, is_data=True)
        image.pack(data=data, data_len=len(data))
        # Not an assignment, which can fail during a render.
        scratch.images.foreach_set("source", [SOURCE_FILE])
        image.buffers_free()
        return read_pixels(image, name)
