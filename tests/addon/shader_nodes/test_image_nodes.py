"""Image nodes beside Cycles."""

import importlib.util
import itertools

import bpy
import numpy as np
import pytest

from support.image_writers import write_exr, write_png_samples
from support.scenes import write_png
from support.swatches import Swatches

VALUES = np.random.default_rng(0).uniform(0.1, 1, (6, 9, 4))
GREY, RGB, RGBA = "grey", "rgb", "rgba"


def loaded(path, space, **settings):
    image = bpy.data.images.load(str(path))
    image.colorspace_settings.name = space
    for name, value in settings.items():
        setattr(image, name, value)
    return image


def png(folder, kind, depth=16):
    samples = np.round(VALUES[..., : {GREY: 1, RGB: 3, RGBA: 4}[kind]] * (2**depth - 1))
    write_png_samples(path := folder / f"{kind} {depth}.png", samples.astype(int), kind, depth)
    return path


def add_image(swatches, name, image, by="p", output=0, **settings):
    graph = swatches.begin()
    vector = swatches.field(graph, "p", -0.6, 1.6) if by == "p" else by and by(graph)
    node = graph.node("ShaderNodeTexImage", vector, image=image, **settings)
    if output == "grey":
        value = node.math("ADD", 0.0)
    elif output == "both":
        value = graph.node("ShaderNodeVectorMath", node, node.output(1))
    else:
        value = node.output(output)
    swatches.add(f"{name} {output} {settings}", value)
    return node.socket.node


def test_projections_interpolations_and_extensions(tmp_path):
    swatches, image = Swatches(tmp_path), loaded(png(tmp_path, RGB), "Non-Color")
    for interpolation, extension, output in itertools.product(
        ("Linear", "Closest", "Cubic", "Smart"), ("REPEAT", "EXTEND", "CLIP", "MIRROR"), (0, 1)
    ):
        settings = {"interpolation": interpolation, "extension": extension}
        add_image(swatches, "flat", image, output=output, **settings)
        add_image(swatches, "UV", image, by=None, output=output, **settings)
    for projection in ("SPHERE", "TUBE"):
        add_image(swatches, "round", image, projection=projection)
    # Each square has another normal.
    for blend, square in itertools.product((0, 0.3, 1), range(10)):
        output = "grey" if square % 2 else 0
        add_image(swatches, square, image, output=output, projection="BOX", projection_blend=blend)
    for projection in ("EQUIRECTANGULAR", "MIRROR_BALL"):
        graph = swatches.begin()
        vector = swatches.field(graph, "p", -1, 1)
        node = graph.node("ShaderNodeTexEnvironment", vector, image=image, projection=projection)
        swatches.add(projection, node)
    for kind, swapped in itertools.product(("POINT", "TEXTURE", "VECTOR", "NORMAL"), (0, 1)):
        mapping = add_image(swatches, f"mapped {kind} {swapped}", image).texture_mapping
        mapping.vector_type, mapping.translation = kind, (0.3, 0.1, 0)
        mapping.rotation, mapping.scale = (0.1, 0.2, 0.7), (1.5, 0.7, 1)
        if swapped:
            mapping.mapping_x, mapping.mapping_y, mapping.mapping_z = "Y", "Z", "NONE"
    swatches.check()


def test_colour_spaces_and_alpha_modes(tmp_path):
    swatches = Swatches(tmp_path)
    write_exr(exr := tmp_path / "floats.exr", dict(zip("RGBA", np.float32(VALUES.T), strict=True)))
    opaque = [png(tmp_path, GREY), png(tmp_path, RGB), png(tmp_path, RGB, 8)]
    for path, space, output in itertools.product(
        opaque, ("sRGB", "Linear Rec.709", "Non-Color"), (0, "grey")
    ):
        add_image(swatches, f"{path.name} {space}", loaded(path, space), output=output)
    for (path, space), mode, output in itertools.product(
        [
            (png(tmp_path, RGBA), "sRGB"),
            (png(tmp_path, RGBA), "Non-Color"),
            (exr, "Linear Rec.709"),
        ],
        ("STRAIGHT", "PREMUL", "CHANNEL_PACKED", "NONE"),
        (0, 1, "both"),
    ):
        image = loaded(path, space, alpha_mode=mode)
        add_image(swatches, f"{path.name} {space} {mode}", image, output=output)
    for is_float, output in itertools.product((False, True), (0, "both")):
        painted = bpy.data.images.new("Painted", 9, 6, alpha=True, float_buffer=is_float)
        # Cycles rounds bytes once more when it multiplies them by a partial alpha.
        painted.pixels = np.where(is_float | (np.arange(4) < 3), VALUES, 1).ravel()
        add_image(swatches, f"painted {is_float}", painted, output=output)
    swatches.check()


def test_other_colour_spaces(tmp_path):
    getattr(bpy.utils, "expose_bundled_modules", lambda: None)()
    swatches = Swatches(tmp_path)
    write_exr(exr := tmp_path / "floats.exr", dict(zip("RGB", np.float32(VALUES.T), strict=False)))
    for space in ("ACEScg", "Linear Rec.2020"):
        add_image(swatches, space, loaded(exr, space))
    if importlib.util.find_spec("PyOpenColorIO"):
        swatches.check()
    else:
        with pytest.raises(AssertionError, match=r"'floats.exr' from ACEScg; set its colour space"):
            swatches.check()


def test_udim_tiles(tmp_path):
    swatches = Swatches(tmp_path)
    for size, tile in enumerate((1001, 1002, 1003, 1011, 1012, 1013), 4):
        write_png(tmp_path / f"set.{tile}.png", np.random.default_rng(tile).uniform(size=(size, 5)))
    image = loaded(tmp_path / "set.1001.png", "Non-Color", source="TILED")

    def by_uvs(graph):
        return graph.node("ShaderNodeUVMap", uv_map="Second") * (3.0, 2.0, 1.0)

    def warped(graph):
        return swatches.field(graph, "p", 0, 1.5).math("SINE") * (3.0, 2.0, 1.0)

    for by, interpolation in itertools.product((by_uvs, warped), ("Linear", "Closest", "Cubic")):
        add_image(swatches, by.__name__, image, by, interpolation=interpolation, extension="EXTEND")
    swatches.check()
