"""Says which of a result's materials need a render material, and what goes into it."""

from typing import Any

from microtess import MicrotessError, Settings
from microtess.layers import Layer, fit_to_square
from microtess.maps.projection import Projection

from ..blender import animation
from ..bump.height import DEPTH, NUMBERS, SHAPING, Height
from ..bump.materials import Recipe, original_of
from ..modifier import hidden, modifiers
from ..modifier.tables import MOST_RENDER_MATERIALS
from . import images
from .materials import displacement_output

# After these, faces no longer lie as they did on the undisplaced surface.
REMODELLING = ("SOLIDIFY", "WIREFRAME", "REMESH", "SKIN", "SCREW")
FOUND = "microtess_height_mapping"
"""A property of the store: the projection, extension and aspect that the Height turned out to
have, or nothing if engines cannot show it. Frozen and unseen modifiers read no image for those."""


def height_mapping(layer: Layer, projection: Projection | None) -> str:
    """What to keep as FOUND."""
    settings, planes = (
        layer.settings,
        [each for tile in layer.texture.tiles.values() for each in tile],
    )
    extension = "extend" if settings.extension == "auto" else settings.extension
    if 0 in layer.texture.tiles:
        fit = fit_to_square(layer, layer.uvs, projection)
        is_plain = fit.wraps[0] == fit.wraps[1] and not fit.shift.any()
        extension, is_shown = fit.wraps[0] if is_plain else "repeat", True
    else:
        # Engines know nothing of tiles that we found ourselves, or of a flip within each.
        is_shown = not layer.texture.notes and settings.uv_scale[1] > 0
    # A bump would bring back the terraces.
    is_shown &= all(each.is_as_rendered for each in planes) and not settings.smooth_terraces
    kind, aspect = (projection.kind, projection.aspect) if projection else ("uv", 1)
    return f"{kind} {extension} {aspect:.7g}" if is_shown else ""


def note_height(store: Any, mapping: str) -> None:
    if store.get(FOUND) != mapping:
        store[FOUND] = mapping


def recipes_for(modifier: Any, settings: Settings, slots: list[Any]) -> list[Recipe]:
    """`slots` are the cage's materials."""
    below = [each for each in modifiers.below(modifier) if each.show_render]
    # The last of ours does the shading for all.
    if settings.primitive != "faces" or any(map(modifiers.is_ours, below)):
        return []
    upper = [
        each for each in modifiers.above(modifier) if modifiers.is_ours(each) and each.show_render
    ]
    from_material = settings.from_material and not settings.micromesh
    is_applied = from_material or any(modifiers.read_value(each, "from_material") for each in upper)
    # A shader cannot know where relief was lowered, and a print is to look as it will.
    has_bump = settings.bump and not settings.avoid_collisions
    has_bump &= not any(each.type in REMODELLING for each in below)
    height = _height(modifier, settings) if has_bump and not from_material else None
    recipes = []
    for material in dict.fromkeys(map(original_of, slots or [None])):
        displaces = is_applied and material is not None and bool(displacement_output(material))
        if height or displaces:
            recipes.append(
                Recipe(material, displaces, has_bump and bool(from_material or height), height)
            )
    # Those that would displace again come first; the others only lose their finest detail.
    recipes.sort(key=lambda each: not each.is_applied)
    if sum(each.is_applied for each in recipes) > MOST_RENDER_MATERIALS:
        raise MicrotessError(
            f"More than {MOST_RENDER_MATERIALS} of the materials displace; separate the mesh."
        )
    return recipes[:MOST_RENDER_MATERIALS]


def _height(modifier: Any, settings: Settings) -> Height | None:
    image, obj, store = settings.height, modifier.id_data, hidden.store(modifier)
    if image is None or settings.micromesh or not (store and store.get(FOUND)):
        return None
    projection, extension, *aspect = store[FOUND].split()
    paths = {curve.data_path for curve in animation.curves_of(obj)}
    sockets = {name: modifiers.input_path(modifier, name) for name in NUMBERS if paths}
    animated = {name: (obj, path) for name, path in sockets.items() if path in paths}
    # What has no effect on the nodes is left out, so that more modifiers share a material.
    kept = tuple(name for name in (*DEPTH, *SHAPING) if name not in animated)
    is_generated_float = image.source == "GENERATED" and image.use_generated_float
    return Height(
        image=image,
        settings=settings.only(kept, projection=projection, extension=extension),
        uv_map=settings.uv_map,
        aspect=float(*aspect) or 1.0,
        is_decoded=image.colorspace_settings.name == "sRGB" and not is_generated_float,
        sequence=images.sequence_range(image),
        animated=tuple(animated.items()),
    )
