"""Hooks into Blender's glTF importer, to keep what it would drop."""

import copy
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.formats.text import Unreadable, encoding_of

from ..rebuild import runtime
from .calls import call
from .provenance import Provenance

FRAME_RATES = (24, 30, 25, 60, 50, 48, 90, 100, 120, 240)
FLOAT, UNSIGNED_BYTE, UNSIGNED_SHORT = 5126, 5121, 5123
TRIANGLES = 4


@dataclass
class _OwnImport:
    """Set while `read` runs. Imports from Blender's own menu leave the scene alone."""

    sets_frame_rate: bool = False
    warnings: list[str] = field(default_factory=list)


def read(path: Path, scratch: Path, failure: str, sets_frame_rate: bool) -> list[str]:
    """Imports a file, and returns warnings."""
    if path.suffix.lower() == ".gltf" and encoding_of(path) != "utf-8":
        path = _plain_copy(path, scratch / path.name)
    state = runtime.current().front_end(_OwnImport)
    state.sets_frame_rate = sets_frame_rate
    try:
        call("import_scene.gltf", failure, filepath=str(path), disable_bone_shape=True)
    finally:
        state.sets_frame_rate = False
    return state.warnings


def _plain_copy(path: Path, plain: Path) -> Path:
    """The importer takes only UTF-8 without a byte-order mark."""
    try:
        document = json.loads(path.read_bytes())
        for entry in (*document.get("buffers", ()), *document.get("images", ())):
            if not entry.get("uri", "data:").startswith("data:"):
                entry["uri"] = f"{path.parent.as_posix().replace('%', '%25')}/{entry['uri']}"
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise Unreadable(f"it is not the JSON of glTF ({error}); export it again.") from None
    plain.write_text(json.dumps(document), encoding="utf-8")
    return plain


class Hooks:
    """The importer makes one of these for each import, of any number of files."""

    def __init__(self) -> None:
        self._provenance = Provenance("gltf")

    def gather_import_gltf_before_hook(self, gltf: Any) -> None:
        data, state = gltf.data, runtime.current().front_end(_OwnImport)
        primitives = [each for mesh in data.meshes or () for each in mesh.primitives]
        names = {name for each in primitives for name in each.attributes}
        self._provenance = Provenance(
            "gltf",
            copyright=data.asset.copyright or "",
            asset_extras=data.asset.extras,
            extras=data.extras,
            has_tangents="TANGENT" in names,
            has_lines=any(each.mode in range(TRIANGLES) for each in primitives),
            has_many_weights="JOINTS_1" in names,
            has_gpu_instances="EXT_mesh_gpu_instancing" in (data.extensions_used or ()),
        )
        state.warnings = _losses(gltf, primitives)
        for mesh in data.meshes or ():
            _order_custom_attributes(mesh, data.accessors)
        if state.sets_frame_rate and data.animations:
            bpy.context.scene.render.fps = _frame_rate(gltf)

    def gather_import_mesh_after_hook(self, _source: Any, mesh: Any, _gltf: Any) -> None:
        self._provenance.store(mesh)


class _OrderedName(str):
    """A name that keeps its place in a set, where small hashes lie in ascending order."""

    place: int

    def __hash__(self) -> int:
        return self.place


def _order_custom_attributes(mesh: Any, accessors: list[Any]) -> None:
    """Blender 4's importer lists them in the file's order and then reads them in that of a set.
    With attributes of several widths it fails at random, unless both orders agree."""
    pairs = (pair for each in mesh.primitives for pair in each.attributes.items())
    kinds = {name: accessors[index].type for name, index in pairs if name.startswith("_")}
    if len(set(kinds.values())) < 2:
        return
    ordered = {name: _OrderedName(name) for name in kinds}
    for place, name in enumerate(ordered.values()):
        name.place = place

    def renamed(table: dict[str, int]) -> dict[str, int]:
        return {ordered.get(name, name): index for name, index in table.items()}

    for primitive in mesh.primitives:
        primitive.attributes = renamed(primitive.attributes)
        if draco := (primitive.extensions or {}).get("KHR_draco_mesh_compression"):
            draco["attributes"] = renamed(draco["attributes"])


def _losses(gltf: Any, primitives: list[Any]) -> list[str]:
    """Warnings on what the importer will leave out, after saving what can be saved."""
    unknown = sorted(set(gltf.data.extensions_used or ()) - set(gltf.extensions_managed))
    warnings = [f"Blender does not read the extension {name}; it is left out." for name in unknown]
    accessors = gltf.data.accessors or []
    kinds = {"SCALAR": [UNSIGNED_BYTE], "VEC4": [UNSIGNED_BYTE, UNSIGNED_SHORT]}
    for name, index in (pair for each in primitives for pair in each.attributes.items()):
        if name.startswith("_") and index < len(accessors):
            is_read = accessors[index].component_type in (
                FLOAT,
                *kinds.get(accessors[index].type, []),
            )
            if not is_read and not _make_floats(gltf, index):
                warnings.append(f"Blender does not read the integers in {name}; it is left out.")
    return list(dict.fromkeys(warnings))


def _decoded(gltf: Any, accessor_index: int) -> Array:
    # This exists only once the importer is enabled.
    from io_scene_gltf2.io.imp.gltf2_io_binary import BinaryData

    return BinaryData.decode_accessor(gltf, accessor_index)


def _make_floats(gltf: Any, index: int) -> bool:
    """Gives an accessor of integers a new buffer with floats. Says whether they hold them."""
    data, accessor = gltf.data, gltf.data.accessors[index]
    # Compressed meshes are unpacked later.
    if accessor.buffer_view is None:
        return False
    values = _decoded(gltf, index)
    floats = values.astype("<f4")
    if values.dtype.kind != "f" and (floats.astype(float) != values).any():
        return False
    view = copy.copy(data.buffer_views[accessor.buffer_view])
    data.buffers.append(copy.copy(data.buffers[view.buffer]))
    view.buffer, view.byte_length = len(data.buffers) - 1, floats.nbytes
    view.byte_offset = view.byte_stride = view.extensions = None
    gltf.buffers[view.buffer] = memoryview(floats.tobytes())
    data.buffer_views.append(view)
    accessor.buffer_view, accessor.component_type = len(data.buffer_views) - 1, FLOAT
    accessor.byte_offset = accessor.normalized = accessor.sparse = None
    return True


def _frame_rate(gltf: Any) -> int:
    """glTF has only times. This is the usual rate that has a frame at each, or the most of them."""
    inputs = {each.input for animation in gltf.data.animations for each in animation.samplers}
    times = np.concatenate([[0], *(_decoded(gltf, i).ravel() for i in inputs)])
    hits = [np.mean(np.abs(times * rate - np.round(times * rate)) < 0.02) for rate in FRAME_RATES]
    return FRAME_RATES[int(np.argmax(hits))] if max(hits) > 0.9 else 60
