"""What a mesh's file said that Blender has no place for. The mesh keeps it for its next export."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import bpy

PROPERTY = "microtess_provenance"
MILLIMETRE = 0.001


@dataclass(frozen=True)
class Provenance:
    format: str
    """gltf, 3mf, or another that measures in metres."""
    copyright: str = ""
    asset_extras: Any = None
    extras: Any = None
    has_tangents: bool = False
    has_lines: bool = False
    has_many_weights: bool = False
    has_gpu_instances: bool = False

    def store(self, mesh: Any) -> None:
        mesh[PROPERTY] = json.dumps(dataclasses.asdict(self))


def of(objects: Iterable[Any]) -> list[Provenance]:
    """One for each different record on the objects' meshes. A mesh without any has no format."""
    texts = (each.data.get(PROPERTY, "{}") for each in objects if each.type == "MESH")
    known = {each.name for each in dataclasses.fields(Provenance)}
    records = ({"format": ""} | json.loads(text) for text in dict.fromkeys(texts))
    return [Provenance(**{name: each[name] for name in known & set(each)}) for each in records]


def metres_per_unit(objects: Iterable[Any]) -> float:
    """The scene's Unit Scale if that was set. Otherwise a unit is a metre for models that came in
    metres, and for all others a millimetre, as slicers take an STL file."""
    scale = float(f"{bpy.context.scene.unit_settings.scale_length:.7g}")
    in_metres = any(each.format not in ("", "3mf") for each in of(objects))
    return scale if scale != 1 or in_metres else MILLIMETRE
