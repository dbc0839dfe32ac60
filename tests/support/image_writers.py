"""Writes image files from their specifications, so that a test knows what each one stores.

Arrays are rows from the bottom up, as in Blender.
"""

import functools
import lzma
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


def _zstd(data):
    """A frame of blocks that are stored as they are."""
    starts = range(0, len(data), 1 << 16)
    blocks = (data[at : at + (1 << 16)] for at in starts)
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(
        (len(block) << 3 | (at == starts[-1])).to_bytes(3, "little") + block
        for at, block in zip(starts, blocks, strict=True)
    )


def _lzw(data):
    """Nine-bit literals alone, with a Clear code before the table would need a tenth bit."""
    codes = [each for at in range(0, len(data), 200) for each in (256, *data[at : at + 200])]
    bits = np.array([*codes, 257])[:, None] >> np.arange(9)[::-1] & 1
    return np.packbits(bits.astype(np.uint8)).tobytes()


TIFF_CODECS = {
    "lzw": (5, _lzw),
    "none": (1, bytes),
    "deflate": (8, functools.partial(zlib.compress, level=1)),
    "lzma": (34925, lzma.compress),
    "zstd": (50000, _zstd),
}


def _predicted(block, predictor):
    """The bytes of rows x columns x channels, after one of TIFF's predictors."""
    if predictor == 2:
        words = block.view(block.dtype.str.replace(block.dtype.kind, "u")).copy()
        words[:, 1:] = words[:, 1:] - words[:, :-1]
        return words.tobytes()
    if predictor == 3:
        rows, _, channels = block.shape
        digits = block.astype(block.dtype.newbyteorder(">")).view(np.uint8)
        planes = digits.reshape(rows, -1, block.itemsize).transpose(0, 2, 1).reshape(rows, -1)
        return np.hstack(
            [planes[:, :channels], planes[:, channels:] - planes[:, :-channels]]
        ).tobytes()
    return block.tobytes()


def write_tiff(
    path, values, dtype="<f4", codec="none", predictor=1, tile=None, big=False, tags=None, repeat=1
):
    """One strip or square tiles, after the directory. The byte order is that of `dtype`.

    `tags` maps further numbers to text, or to lists of floats or of 16-bit integers. A tile of
    nothing but NaN is left out. `repeat` tiles the values that many times each way.
    """
    dtype = np.dtype(dtype)
    order = ">" if dtype.str[0] == ">" else "<"
    pixels = np.atleast_3d(values)[::-1]
    rows, columns, count = pixels.shape
    high, wide = (tile, tile) if tile else (rows, columns)
    pixels = np.pad(pixels, ((0, -rows % high), (0, -columns % wide), (0, 0)), "edge")
    code, compress = TIFF_CODECS[codec]
    blocks = [
        b""
        if np.isnan(block).all()
        else compress(_predicted(np.ascontiguousarray(block, dtype), predictor))
        for band in np.split(pixels, len(pixels) // high)
        for block in np.split(band, band.shape[1] // wide, axis=1)
    ]
    places = np.arange(len(blocks)).reshape(len(pixels) // high, -1)
    blocks = [blocks[index] for index in np.tile(places, (repeat, repeat)).ravel()]
    lengths = np.array([len(block) for block in blocks], "u4")
    offsets_tag = 324 if tile else 273
    fields = {
        256: [columns * repeat],
        257: [rows * repeat],
        258: [8 * dtype.itemsize] * count,
        259: [code],
        262: [2 if count > 2 else 1],
        277: [count],
        339: ["uif".index(dtype.kind) + 1] * count,
        offsets_tag: lengths,
        **({322: [tile], 323: [tile], 325: lengths} if tile else {278: [rows], 279: lengths}),
        **({317: [predictor]} if predictor > 1 else {}),
        **({338: [2]} if count in (2, 4) else {}),
        **(tags or {}),
    }
    fields[offsets_tag] = (len(_tiff_head(fields, order, big)) + lengths.cumsum() - lengths) * (
        lengths > 0
    )
    fields[offsets_tag] = fields[offsets_tag].astype("u4")
    with path.open("wb") as file:
        file.writelines([_tiff_head(fields, order, big), *blocks])
    return path


def _tiff_head(fields, order, big):
    """The header, the directory and the values that do not fit in it."""
    word, size = ("Q", 8) if big else ("I", 4)
    head = b"II" if order == "<" else b"MM"
    head += (
        struct.pack(order + "3H2Q", 43, 8, 0, 16, len(fields))
        if big
        else struct.pack(order + "HIH", 42, 8, len(fields))
    )
    end, extra = len(head) + len(fields) * (4 + 2 * size) + size, b""
    for tag, given in sorted(fields.items()):
        if isinstance(given, str):
            kind, array = 2, np.frombuffer(given.encode() + b"\0", "u1")
        elif isinstance(given, np.ndarray):
            kind, array = 4, given.astype(order + "u4")
        else:
            kind, stored = (12, "f8") if np.array(given).dtype.kind == "f" else (3, "u2")
            array = np.array(given, order + stored)
        data = array.tobytes()
        if len(data) > size:
            data, extra = (
                struct.pack(order + word, end + len(extra)),
                extra + data + bytes(len(data) % 2),
            )
        head += struct.pack(f"{order}HH{word}{size}s", tag, kind, len(array), data)
    return head + bytes(size) + extra


def geo_tags(cell, top=5e6, keys=None, no_data=None):
    """GeoTIFF's tags for square cells, by default in metres. `top` is the northern edge."""
    keys = keys or {1024: 1, 3076: 9001}
    listed = [each for key, value in sorted(keys.items()) for each in (key, 0, 1, value)]
    return {
        33550: [float(cell), float(cell), 0.0],
        33922: [0.0, 0.0, 0.0, 10.0, float(top), 0.0],
        34735: [1, 1, 0, len(keys), *listed],
        **({} if no_data is None else {42113: str(no_data)}),
    }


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


def write_block_jpeg(path, blocks, orientation=1):
    """A baseline JPEG of flat 8 x 8 blocks, which it stores without loss.

    `blocks` are bytes, by row, column and channel: Y alone, or Y, Cb and Cr. `orientation` is
    EXIF's.
    """
    rows, columns, count = blocks.shape
    channels = range(1, count + 1)
    size = struct.pack(">B2HB", 8, 8 * rows, 8 * columns, count)
    segments = [
        (0xE1, b"Exif\0\0" + _tiff_head({274: [orientation]}, "<", False)),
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
