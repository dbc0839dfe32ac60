"""Works out what displaces which faces: the modifier's own image, or each material's."""

import dataclasses
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.layers import Layer, choose_uvs
from microtess.textures import channels_for

from . import images, material_bakes, materials
from .evaluated import Evaluated
from .images import ImageCache
from .snapshot import Snapshot


class NeedsBake(MicrotessError):
    """A material's displacement has never been baked."""


@dataclass(frozen=True)
class Part:
    """What displaces one material's faces. `material` is None for the modifier's own image, and
    `source` is None for a material that has to be baked."""

    settings: Settings
    stamp: Hashable
    """Differs whenever the heights may."""
    source: images.Source | None
    material: Any = None
    transform: tuple[tuple[float, ...], ...] | None = None
    slots: tuple[int, ...] = ()


def find_parts(at: Evaluated, settings: Settings, cache: ImageCache) -> Iterator[Part]:
    """Quick: reads neither pixels nor the cage."""
    scene = at.depsgraph.scene_eval
    if not settings.from_material:
        if source := images.height_source(at, settings.height):
            yield Part(settings, cache.stamp(source), source)
        return
    owned = [slot.material and slot.material.original for slot in at.obj.original.material_slots]
    found = {
        material: displacement
        for material in filter(None, dict.fromkeys(owned))
        if (displacement := materials.read(material.evaluated_get(at.depsgraph), settings))
    }
    if not found:
        raise MicrotessError(
            "No material has a Displacement node connected; connect one, or turn From Material off."
        )
    for material, displacement in found.items():
        node = displacement.image_node
        source = node and images.source_at(node.image.original, scene, node.image_user)
        yield Part(
            displacement.settings,
            cache.stamp(source) if source else material_bakes.signature(material),
            source,
            material,
            displacement.transform,
            tuple(index for index, each in enumerate(owned) if each == material),
        )


@dataclass
class Relief:
    """The parts as the core's layers on one cage."""

    unit_scale: tuple[float, ...]
    layers: list[Layer] = field(default_factory=list)
    face_layers: Array | None = None
    notes: list[str] = field(default_factory=list)
    unbaked: list[Part] = field(default_factory=list)
    outdated: list[Part] = field(default_factory=list)
    """Parts whose bake is used, but is older than their nodes."""
    is_surely_outdated: bool = False


def read(
    parts: tuple[Part, ...],
    scale: tuple[float, ...],
    snapshot: Snapshot,
    store: Any,
    cache: ImageCache,
) -> Relief:
    """`scale` is the object's, and `store` has the modifier's bakes."""
    all_in_world = all(part.settings.units == "world" for part in parts)
    relief = Relief(scale if all_in_world else (1, 1, 1))
    if any(part.material for part in parts):
        indices = snapshot.material_indices()
        parts = tuple(part for part in parts if np.isin(indices, part.slots).any())
        relief.face_layers = np.full(len(indices), -1, np.int32)
        for layer, part in enumerate(parts):
            relief.face_layers[np.isin(indices, part.slots)] = layer
    for part in parts:
        settings = part.settings
        if settings.units == "world" and not all_in_world:
            strength = settings.strength / max(float(np.mean(scale)), 1e-12)
            settings = dataclasses.replace(settings, strength=strength)
        uvs = _uvs_of(part, snapshot)
        if uvs is None and settings.projection == "auto":
            relief.notes.append(
                "The mesh has no UV map, so the image is projected from three sides."
            )
        if part.source:
            channels = channels_for(settings.displacement, settings.channel)
            source = images.for_uvs(part.source, settings, uvs)
            texture = cache.texture(source, channels, settings.srgb)
            relief.notes += texture.notes
            transform = None if part.transform is None else np.array(part.transform)
        elif bake := material_bakes.load(store, part.material):
            texture, transform = bake.texture, bake.transform
            if bake.signature != part.stamp:
                relief.outdated.append(part)
                relief.is_surely_outdated |= bake.is_comparable
        else:
            relief.unbaked.append(part)
            continue
        uvs = choose_uvs(settings, uvs, "The mesh")
        relief.layers.append(Layer(texture, uvs, settings.for_surface(), transform))
    return relief


def _uvs_of(part: Part, snapshot: Snapshot) -> Array | None:
    chosen = part.settings.uv_map
    if chosen and part.settings.projection != "triplanar" and chosen not in snapshot.uv_names():
        raise MicrotessError(f"There is no UV map '{chosen}'; choose another.")
    uvs = snapshot.values(chosen or snapshot.roles.render_uv)
    if uvs is None and part.material:
        raise MicrotessError(
            f"The material '{part.material.name}' needs a UV map; unwrap the mesh."
        )
    return uvs
