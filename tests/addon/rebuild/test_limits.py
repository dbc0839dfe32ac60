"""What is past a stated limit is refused before any work on it."""

import struct
import sys
import zlib

import bpy
import pytest

from microtess import MicrotessError
from microtess_addon.actions import files
from microtess_addon.blender import image_files
from support import shapes
from support.scenes import image, run_command, unit_square, write_png

sparse_files = pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
FORMATS = ["PNG", "JPEG", "TIFF", "OPEN_EXR", "BMP", "TARGA", "TARGA_RAW", "HDR", "IRIS"]
WRITTEN = bpy.types.ImageFormatSettings.bl_rna.properties["file_format"].enum_items
AVIF = ["AVIF"] if "AVIF" in WRITTEN else []
# Blender reads these, but cannot write them. Both are 64 x 40, without compression.
PSD = b"8BPS" + struct.pack(">H6xH2I2H14x", 1, 3, 40, 64, 8, 3) + bytes(3 * 64 * 40)
DDS = (
    b"DDS "
    + struct.pack("<5I52x", 124, 0x100F, 40, 64, 3 * 64)
    + struct.pack("<9I16x", 32, 0x40, 0, 24, 0xFF0000, 0xFF00, 0xFF, 0, 0x1000)
    + bytes(3 * 64 * 40)
)


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def test_a_budget_past_the_most_triangles_is_refused_before_any_file_is_read(tmp_path):
    done = run_command(
        "tessellate", "none.obj", "-o", tmp_path / "out.obj", "--max-triangles", 500_000_001
    )
    assert (done.returncode, "--max-triangles must be at most" in done.stderr) == (2, True)


@sparse_files
@pytest.mark.parametrize("read", [files.load, files.add])
@pytest.mark.parametrize("name", ["huge.stl", "huge.blend"])
def test_a_huge_model_file_is_refused(read, name, tmp_path):
    path = sparse(tmp_path / name, (16 << 30) + 1)
    with pytest.raises(MicrotessError, match=f"'{name}' is larger than 16 GiB"):
        read(path)


@sparse_files
def test_a_huge_raw_file_is_refused(tmp_path):
    with pytest.raises(MicrotessError, match=r"'huge\.r16' is 40000 x 40000"):
        image_files.read_file(sparse(tmp_path / "huge.r16", 2 * 40_000**2))


@pytest.mark.parametrize("kind", [*FORMATS, "DPX", "CINEON", "JPEG2000", *AVIF])
def test_every_format_that_blender_writes_is_read(kind, tmp_path):
    bpy.context.scene.render.image_settings.file_format = kind
    # OpenImageIO 2.5 knows the others by their content alone.
    path = tmp_path / ("map.rgb" if kind == "IRIS" else "map.image")
    try:
        image(shapes.ramp(64)[:40]).save_render(str(path))
    except RuntimeError:
        if kind != "AVIF":
            raise
        pytest.skip("this Blender lists AVIF, but has no encoder for it")
    if kind == "JPEG2000" and not bpy.app.binary_path and bpy.app.version < (4, 4):
        pytest.skip("PyPI's OpenImageIO, which this module needs, has no JPEG 2000")
    pixels = image_files.read_file(path)
    assert pixels.shape[:2] == (40, 64) and pixels[20, 60, 0] > pixels[20, 4, 0] + 0.1


@pytest.mark.parametrize("data", [PSD, DDS], ids=["psd", "dds"])
def test_formats_that_blender_only_reads_are_read(data, tmp_path):
    (tmp_path / "map").write_bytes(data)
    assert image_files.read_file(tmp_path / "map").shape == (40, 64, 3)


@pytest.mark.parametrize("size", [(32_769, 1), (4, 40_000), (2**31 - 1, 2**31 - 1)])
def test_an_image_that_claims_too_many_pixels_is_never_decoded(size, tmp_path, monkeypatch):
    path = write_png(tmp_path / "vast.png", shapes.ramp(4))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">2I", *size) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    monkeypatch.setattr(image_files, "new_pixels", lambda *_: pytest.fail("decoded"))
    unit_square()
    # The PNG library takes a side of over a million for damage.
    cause = f"{size[0]} x {size[1]}; use one of" if max(size) < 1e6 else "damaged"
    with pytest.raises(RuntimeError, match=rf"'vast\.png' is {cause}"):
        bpy.ops.microtess.add(height=bpy.data.images.load(str(path)).name)
