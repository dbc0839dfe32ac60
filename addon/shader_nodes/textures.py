"""The texture nodes."""

from dataclasses import dataclass

from microtess.program import noise, patterns, projections, voronoi
from microtess.program.expressions import ONE, ZERO, Expr, constant, make
from microtess.program.functions import less, maximum, mix
from microtess.program.leaves import NORMAL, POSITION, TO_WORLD
from microtess.program.vectors import Vec, by_axis, each, mapped, mean, spread

from ..blender import compat
from .node import Node, Outputs, Reader, Unsupported
from .sources import GENERATED, uv_map

CHANNELS = ("red", "green", "blue", "luminance", "alpha")


@dataclass(frozen=True)
class Picture:
    """How a node reads the context's image of this number. With a channel it makes the options of
    a "picture", the placeholder for the value at (s, t, needed)."""

    image: int
    interpolation: str
    extension: str
    alpha_is_linked: bool


def _coordinates(node: Node, implicit: Vec = GENERATED) -> Vec:
    """The Vector input, under the Texture Mapping that the node has in its sidebar."""
    p, mapping = node.linked_vector("Vector") or implicit, node.settings.texture_mapping
    axes = mapping.mapping_x, mapping.mapping_y, mapping.mapping_z
    kind, scale = mapping.vector_type, Vec(*mapping.scale)
    location, rotation = Vec(*mapping.translation), Vec(*mapping.rotation)
    if {*location, *rotation} == {ZERO} and set(scale) == {ONE} and axes == ("X", "Y", "Z"):
        return p
    swapped = by_axis(lambda k: 0 if axes[k] == "NONE" else p["XYZ".index(axes[k])])
    return mapped(kind, swapped, location, rotation, scale)


def _point(node: Node, dimensions: str, p: Vec) -> list[Expr]:
    count = int(dimensions[0])
    return [node.number("W")] if count == 1 else [*p, node.number("W")][:count]


def _scaled_point(node: Node, dimensions: str) -> list[Expr]:
    return [x * node.number("Scale") for x in _point(node, dimensions, _coordinates(node))]


def _noise(node: Node) -> Outputs:
    fractal = noise.Fractal(
        node.settings.noise_type,
        node.number("Detail"),
        maximum(node.number("Roughness"), 0),
        node.number("Lacunarity"),
        node.settings.normalize,
        node.number("Offset"),
        node.number("Gain"),
    )
    p, is_colour = _scaled_point(node, node.settings.noise_dimensions), node.wanted == "Color"
    values = noise.noise_texture(p, fractal, node.number("Distortion"), 3 if is_colour else 1)
    return by_axis(values.__getitem__) if is_colour else values[0]


def _white_noise(node: Node) -> Outputs:
    p = _point(node, node.settings.noise_dimensions, node.vector("Vector"))
    colour = noise.white_noise(p)
    return colour.x, colour


def _voronoi(node: Node) -> Outputs:
    settings = node.settings
    p = _scaled_point(node, settings.voronoi_dimensions)
    cells = voronoi.Cells(
        len(p),
        settings.feature,
        settings.distance,
        compat.VORONOI_BY_PCG,
        *map(node.number, ("Randomness", "Smoothness", "Exponent")),
    )
    detail, roughness, lacunarity = map(node.number, ("Detail", "Roughness", "Lacunarity"))
    found = voronoi.voronoi_texture(p, cells, detail, roughness, lacunarity, settings.normalize)
    site = [x / node.number("Scale") for x in found.position]
    position = by_axis(noise.padded(site).__getitem__)
    return found.distance, found.colour, position, site[-1], found.distance


def _gabor(node: Node) -> Outputs:
    p = list(_coordinates(node) * node.number("Scale"))
    is_flat = node.settings.gabor_type == "2D"
    return noise.gabor_texture(
        p[:2] if is_flat else p,
        node.number("Frequency"),
        node.number("Anisotropy"),
        node.number("Orientation 2D") if is_flat else node.vector("Orientation 3D"),
    )


def _wave(node: Node) -> Outputs:
    settings = node.settings
    is_rings = settings.wave_type == "RINGS"
    value = patterns.Wave(
        is_rings,
        settings.rings_direction if is_rings else settings.bands_direction,
        settings.wave_profile,
        node.number("Phase Offset"),
        node.number("Distortion"),
        node.number("Detail Scale"),
        noise.Fractal("FBM", node.number("Detail"), node.number("Detail Roughness"), constant(2)),
    ).at(_coordinates(node) * node.number("Scale"))
    return spread(value), value


def _gradient(node: Node) -> Outputs:
    value = patterns.gradient(node.settings.gradient_type, _coordinates(node))
    return spread(value), value


def _checker(node: Node) -> Outputs:
    share = patterns.checker(_coordinates(node) * node.number("Scale"))
    return each(mix, node.vector("Color2"), node.vector("Color1"), share), share


def _brick(node: Node) -> Outputs:
    settings = node.settings
    tint, mortar = patterns.Bricks(
        width=node.number("Brick Width"),
        height=node.number("Row Height"),
        mortar_size=node.number("Mortar Size"),
        mortar_smooth=node.number("Mortar Smooth"),
        bias=node.number("Bias"),
        offset=settings.offset,
        offset_frequency=settings.offset_frequency,
        squash=settings.squash,
        squash_frequency=settings.squash_frequency,
    ).at(_coordinates(node) * node.number("Scale"))
    brick = each(mix, node.vector("Color1"), node.vector("Color2"), tint)
    return each(mix, brick, node.vector("Mortar"), mortar), mortar


def _magic(node: Node) -> Outputs:
    colour = patterns.magic(
        _coordinates(node),
        node.number("Scale"),
        node.settings.turbulence_depth,
        node.number("Distortion"),
        compat.MAGIC_WRAPS_FIRST,
    )
    return colour, mean(colour)


def _pictured(node: Node, views: list[projections.View], extension: str) -> Outputs:
    """The colour and alpha of a node's image, summed over its views."""
    settings = node.settings
    if settings.image is None:
        raise Unsupported("has no image")
    node.context.images.append((settings.image.original, settings.image_user))
    picture = Picture(
        len(node.context.images) - 1,
        settings.interpolation.replace("Smart", "Cubic").lower(),
        extension.lower(),
        len(settings.outputs) > 1 and settings.outputs[1].is_linked,
    )

    def summed(channel: str) -> Expr:
        terms = (
            make("picture", s, t, less(0, weight), options=(picture, channel)) * weight
            for s, t, weight in views
        )
        return sum(terms, ZERO)

    red, green, blue, grey, alpha = map(summed, CHANNELS)
    return Vec(red, green, blue, grey), alpha


def _image(node: Node) -> Outputs:
    settings, p = node.settings, _coordinates(node, uv_map())
    if settings.projection == "BOX":
        views = projections.box(p, NORMAL, settings.projection_blend)
    else:
        project = {"SPHERE": projections.sphere, "TUBE": projections.tube}.get(settings.projection)
        views = [(*(project(p) if project else (p.x, p.y)), ONE)]
    return _pictured(node, views, settings.extension)


def _environment(node: Node) -> Outputs:
    is_ball = node.settings.projection == "MIRROR_BALL"
    project = projections.mirror_ball if is_ball else projections.equirectangular
    return _pictured(
        node, [(*project(_coordinates(node, TO_WORLD.point(POSITION))), ONE)], "REPEAT"
    )


READERS: dict[str, Reader] = {
    "ShaderNodeTexNoise": _noise,
    "ShaderNodeTexWhiteNoise": _white_noise,
    "ShaderNodeTexVoronoi": _voronoi,
    "ShaderNodeTexGabor": _gabor,
    "ShaderNodeTexWave": _wave,
    "ShaderNodeTexGradient": _gradient,
    "ShaderNodeTexChecker": _checker,
    "ShaderNodeTexBrick": _brick,
    "ShaderNodeTexMagic": _magic,
    "ShaderNodeTexImage": _image,
    "ShaderNodeTexEnvironment": _environment,
}
