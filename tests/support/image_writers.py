"""Writes image files from their specifications, so that a test knows what each one stores.

Arrays are rows from the bottom up, as in Blender.
"""

import struct
import zlib

import numpy as np

# The first column, first row, column step and row step of each pass of an interlaced PNG.
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]
PNG_COLOUR_TYPES = {"grey": 0, "rgb": 2, "palette": 3, "grey_alpha": 4, "rgba": 6}


def _png_row(samples, depth):
    """One unfiltered scan line."""
    bits = samples.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
    return b"\0" + np.packbits(bits.astype(np.uint8)).tobytes()


def write_png_samples(path, samples, kind, depth, interlaced=False, palette=None):
    """`samples` are integers, by row, column and channel; `palette` is rows of RGB bytes."""
    rows, columns, _ = samples.shape
    passes = ADAM7 if interlaced else [(0, 0, 1, 1)]
    lines = [row for x, y, dx, dy in passes for row in samples[::-1][y::dy, x::dx]]
    layout = (depth, PNG_COLOUR_TYPES[kind], 0, 0, interlaced)
    chunks = [b"IHDR" + struct.pack(">2I5B", columns, rows, *layout)]
    if palette is not None:
        chunks.append(b"PLTE" + palette.astype(np.uint8).tobytes())
    chunks.append(b"IDAT" + zlib.compress(b"".join(_png_row(line, depth) for line in lines)))
    data = b"\x89PNG\r\n\x1a\n"
    for chunk in (*chunks, b"IEND"):
        data += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(data)


def write_tiff(path, values):
    """One channel of 32-bit floats in one strip, after the directory."""
    rows, columns = values.shape
    tags = {
        256: columns,
        257: rows,
        258: 32,
        259: 1,
        262: 1,
        273: 134,
        277: 1,
        278: rows,
        279: 4 * values.size,
        339: 3,
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    path.write_bytes(b"II*\0" + directory + values[::-1].astype("<f4").tobytes())


def write_exr(path, channels):
    """Uncompressed scan lines. `channels` maps names to arrays of float16 or float32."""
    names = sorted(channels)
    rows, columns = channels[names[0]].shape
    listed = b"".join(
        name.encode() + struct.pack("<xi4xii", channels[name].itemsize // 2, 1, 1) for name in names
    )
    window = struct.pack("<4i", 0, 0, columns - 1, rows - 1)
    header = struct.pack("<2i", 20000630, 2)
    for name, kind, value in (
        ("channels", "chlist", listed + b"\0"),
        ("compression", "compression", b"\0"),
        ("dataWindow", "box2i", window),
        ("displayWindow", "box2i", window),
        ("lineOrder", "lineOrder", b"\0"),
        ("pixelAspectRatio", "float", struct.pack("<f", 1)),
        ("screenWindowCenter", "v2f", bytes(8)),
        ("screenWindowWidth", "float", struct.pack("<f", 1)),
    ):
        header += f"{name}\0{kind}\0".encode() + struct.pack("<i", len(value)) + value
    header += b"\0"
    lines = []
    for y in range(rows):
        data = b"".join(channels[name][rows - 1 - y].tobytes() for name in names)
        lines.append(struct.pack("<2i", y, len(data)) + data)
    offsets = len(header) + 8 * rows + len(lines[0]) * np.arange(rows)
    path.write_bytes(header + offsets.astype("<u8").tobytes() + b"".join(lines))


def write_block_jpeg(path, blocks):
    """A baseline JPEG of flat 8 x 8 blocks, which it stores without loss.

    `blocks` are bytes, by row, column and channel: Y alone, or Y, Cb and Cr.
    """
    rows, columns, count = blocks.shape
    channels = range(1, count + 1)
    size = struct.pack(">B2HB", 8, 8 * rows, 8 * columns, count)
    segments = [
        # A quantisation step of 8 makes the DC coefficient the block's value less 128.
        (0xDB, bytes([0] + [8] * 64)),
        (0xC0, size + b"".join(bytes([channel, 0x11, 0]) for channel in channels)),
        # Huffman tables: four bits for the length of a DC difference, and "0" to end a block.
        (0xC4, bytes([0x00, 0, 0, 0, 9, *[0] * 12, *range(9)])),
        (0xC4, bytes([0x10, 1, *[0] * 15, 0])),
        (0xDA, bytes([count, *(each for channel in channels for each in (channel, 0)), 0, 63, 0])),
    ]
    bits = ""
    for step in np.diff(blocks[::-1].reshape(-1, count), axis=0, prepend=128).ravel().tolist():
        length = step.bit_length()
        amplitude = f"{step if step > 0 else step + 2**length - 1:0{length}b}" if length else ""
        bits += f"{length:04b}{amplitude}0"
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    header = b"".join(
        struct.pack(">2BH", 0xFF, kind, len(data) + 2) + data for kind, data in segments
    )
    path.write_bytes(b"\xff\xd8" + header + scan + b"\xff\xd9")
