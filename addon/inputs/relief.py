"""Works out what displaces which faces: the modifier's own image, or each material's."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.digests import digest
from microtess.layers import Layer, choose_uvs
from microtess.settings import SETTINGS, SHAPING
from microtess.textures import channels_for

from . import images, material_bakes, materials
from .snapshot import Column, Snapshot


@dataclass(frozen=True)
class Part:
    """The modifier's own image has no material."""

    settings: Settings
    source: images.Source | None
    material: Any = None
    transform: Any = None
    slots: tuple[int, ...] = ()

    def stamp(self) -> Hashable:
        what = self.source.stamp() if self.source else material_bakes.signature(self.material)
        return what, self.settings, self.transform, self.slots


def find_parts(evaluated: Any, settings: Settings, depsgraph: Any) -> list[Part]:
    """Quick: reads neither pixels nor the cage."""
    scene = depsgraph.scene_eval
    if not settings.from_material:
        return [Part(settings, images.source_at(settings.height, scene))] if settings.height else []
    owned = [slot.material and slot.material.original for slot in evaluated.material_slots]
    parts = []
    for material in filter(None, dict.fromkeys(owned)):
        if reading := materials.read(material.evaluated_get(depsgraph), settings):
            node = reading.image_node
            source = node and images.source_at(node.image.original, scene, node.image_user)
            slots = tuple(index for index, each in enumerate(owned) if each == material)
            parts.append(Part(reading.settings, source, material, reading.transform, slots))
    if not parts:
        raise MicrotessError(
            "No material has a Displacement node connected; connect one, or turn From Material off."
        )
    return parts


class Relief:
    """The layers for a cage."""

    def __init__(self, parts: list[Part], snapshot: Snapshot, store: Any, scale: Array) -> None:
        self.layers: list[Layer] = []
        self.face_layers: Array | None = None
        self.columns: dict[str, Column] = {}
        self.notes: list[str] = []
        self.unbaked: list[Part] = []
        self.outdated: list[Part] = []
        in_world = [part.settings.units == "world" for part in parts]
        self.unit_scale: list[float] = scale.tolist() if parts and all(in_world) else [1, 1, 1]
        if any(part.material for part in parts):
            parts = self._assign_faces(parts, snapshot)
        for part in parts:
            if part.settings.units == "world" and not all(in_world):
                strength = part.settings.strength / max(float(scale.mean()), 1e-12)
                part = dataclasses.replace(
                    part, settings=dataclasses.replace(part.settings, strength=strength)
                )
            self._add_layer(part, snapshot, store)

    def _assign_faces(self, parts: list[Part], snapshot: Snapshot) -> list[Part]:
        indices = snapshot.values("material_index")
        if indices is None:
            indices = np.zeros(len(snapshot.face_offsets) - 1, np.int32)
        used = [part for part in parts if np.isin(indices, part.slots).any()]
        self.face_layers = np.full(len(indices), -1, np.int32)
        for layer, part in enumerate(used):
            self.face_layers[np.isin(indices, part.slots)] = layer
        self.columns[materials.DISPLACED] = Column("face", "BOOLEAN", self.face_layers >= 0)
        return used

    def _add_layer(self, part: Part, snapshot: Snapshot, store: Any) -> None:
        settings, transform = part.settings, part.transform
        name = settings.uv_map or snapshot.render_uv
        if (
            settings.uv_map
            and settings.projection != "triplanar"
            and name not in snapshot.uv_names()
        ):
            raise MicrotessError(f"There is no UV map '{name}'; choose another.")
        uvs = snapshot.values(name)
        if uvs is None and part.material:
            raise MicrotessError(
                f"The material '{part.material.name}' needs a UV map; unwrap the mesh."
            )
        if uvs is None and settings.projection == "auto":
            self.notes.append("The mesh has no UV map, so the image is projected from three sides.")
        if part.source:
            channels = channels_for(settings.displacement, settings.channel)
            texture = images.texture(part.source, channels, settings.srgb)
        elif bake := material_bakes.load(store, part.material):
            texture, transform = bake.texture, bake.transform
            self.outdated += [part] * (bake.signature != material_bakes.signature(part.material))
        else:
            self.unbaked.append(part)
            return
        self.layers.append(
            Layer(texture, choose_uvs(settings, uvs, "The mesh"), settings, transform)
        )

    def shape_key(self, without: tuple[str, ...] = ()) -> int:
        """Of all that makes the surface, and nothing that says how finely it is sampled."""
        described = [
            (
                layer.texture.key,
                layer.matrix().tolist(),
                digest(layer.uvs),
                [
                    getattr(layer.settings, name)
                    for name in SHAPING
                    if not SETTINGS[name].blender_only and name not in without
                ],
            )
            for layer in self.layers
        ]
        return digest(described, self.unit_scale, self.face_layers)

    def key(self) -> int:
        described = [
            (layer.texture.key, layer.matrix().tolist(), settings_key(layer.settings))
            for layer in self.layers
        ]
        return digest(described, self.unit_scale, self.face_layers)


def settings_key(settings: Settings) -> list[Any]:
    """The values that shape a result directly; the others act through what they lead to."""
    indirect = (
        "height",
        "camera",
        "view",
        "max_triangles",
        "viewport_triangles",
        "reference_frame",
    )
    return [
        getattr(settings, name)
        for name, setting in SETTINGS.items()
        if name not in indirect and settings.mode in setting.modes
    ]
