"""What is past a stated limit is refused before any work on it."""

import struct
import sys

import bpy
import pytest

from microtess import MicrotessError
from microtess_addon.actions import files
from microtess_addon.blender import image_files
from microtess_addon.blender.image_headers import claimed_size
from microtess_addon.command import inputs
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
def test_a_huge_image_file_is_refused(tmp_path):
    with pytest.raises(MicrotessError, match=r"'huge\.exr' has 2 GiB or more"):
        inputs.load_image(str(sparse(tmp_path / "huge.exr", 2 << 30)))


@pytest.mark.parametrize("kind", [*FORMATS, "DPX", "CINEON", "JPEG2000", *AVIF])
def test_the_size_is_read_from_the_header(kind, tmp_path):
    bpy.context.scene.render.image_settings.file_format = kind
    try:
        image(shapes.ramp(64)[:40]).save_render(str(tmp_path / "map.image"))
    except RuntimeError:
        if kind != "AVIF":
            raise
        pytest.skip("this Blender lists AVIF, but has no encoder for it")
    assert claimed_size((tmp_path / "map.image").read_bytes()) == (64, 40)


@pytest.mark.parametrize("data", [PSD, DDS], ids=["psd", "dds"])
def test_the_header_s_size_is_the_one_that_blender_decodes(data):
    assert claimed_size(data) == image_files.decode(data, "map").shape[1::-1] == (64, 40)


@pytest.mark.parametrize("size", [(32_769, 1), (4, 40_000), (2**31 - 1, 2**31 - 1)])
def test_an_image_that_claims_too_many_pixels_is_never_decoded(size, tmp_path, monkeypatch):
    path = write_png(tmp_path / "vast.png", shapes.ramp(4))
    data = path.read_bytes()
    path.write_bytes(data[:16] + struct.pack(">2I", *size) + data[24:])
    monkeypatch.setattr(image_files, "read_pixels", lambda *_: pytest.fail("decoded"))
    unit_square()
    with pytest.raises(RuntimeError, match=rf"'vast\.png' is {size[0]} x {size[1]}; use one of"):
        bpy.ops.microtess.add(height=bpy.data.images.load(str(path)).name)
