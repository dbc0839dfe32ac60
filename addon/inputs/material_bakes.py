"""Bakes a material's procedural displacement through Cycles, and keeps it with the modifier."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.identity import identity
from microtess.textures import Plane, Texture

from ..blender import arrays, cycles_bake
from ..blender.graph import Graph, Value
from . import materials

PROPERTY = "microtess_bakes"
SIZE = 2048
NOT_BY_UV = ("NEW_GEOMETRY", "ATTRIBUTE", "VERTEX_COLOR", "AMBIENT_OCCLUSION")
_NODE_BASICS = set(bpy.types.ShaderNode.bl_rna.properties.keys()) - {"mute", "type"}


@dataclass(frozen=True)
class Bake:
    texture: Texture
    transform: Array
    signature: str
    is_comparable: bool
    """Whether this version of Blender made it. Others give the same nodes another signature."""


def _described(struct: Any, skipped: set[str]) -> Iterator[Any]:
    for name, kind in struct.bl_rna.properties.items():
        value = getattr(struct, name)
        if name in skipped or name in ("rna_type", "select") or value is None:
            continue
        if isinstance(value, bpy.types.ID):
            yield value.name
        elif kind.type in ("POINTER", "COLLECTION"):
            for item in value if kind.type == "COLLECTION" else [value]:
                yield from _described(item, set())
        else:
            yield np.array(value).tolist()


def signature(material: Any) -> str:
    """An identity that changes with anything in the nodes that feed the displacement."""
    parts: list[Any] = []
    for node in materials.upstream(materials.displacement_output(material).node):
        if node.type not in ("GROUP_INPUT", "GROUP_OUTPUT"):
            parts += _described(node, _NODE_BASICS)
        for socket in (*node.inputs, *node.outputs):
            links = [
                (link.from_node.name, link.from_socket.name, link.is_muted) for link in socket.links
            ]
            value = getattr(socket, "default_value", None)
            parts += [[] if socket.is_output else links, np.array(value).tolist()]
    return identity(*parts)


def _record_name(material: Any) -> str:
    return identity(material.name)


def load(store: Any, material: Any) -> Bake | None:
    """The material's stored bake, if any. A renamed material is recognised by its nodes."""
    records = store.get(PROPERTY, {})
    same_nodes = (each for each in records.values() if each["signature"] == signature(material))
    record = records.get(_record_name(material)) or next(same_nodes, None)
    if record is None:
        return None
    values = np.frombuffer(record["values"], np.float32).reshape(-1, record["width"])
    texture = Texture(material.name, {0: (Plane(values, int(record["digest"])),)})
    is_comparable = list(record.get("blender", ())) == list(bpy.app.version[:2])
    return Bake(
        texture, np.reshape(record["transform"], (2, 3)), record["signature"], is_comparable
    )


def _depends_on_position(material: Any) -> bool:
    for node in materials.upstream(materials.displacement_output(material).node):
        vector = node.inputs.get("Vector")
        if node.type == "TEX_COORD":
            if any(socket.is_linked and socket.name != "UV" for socket in node.outputs):
                return True
        elif node.type in NOT_BY_UV or (
            node.type.startswith("TEX_")
            and node.type != "TEX_IMAGE"
            and vector
            and not vector.is_linked
        ):
            return True
    return False


def _emit_height(material: Any) -> None:
    """Rewires a material to emit its height: red for a rise and green for a fall, since light
    cannot be negative."""
    node, graph = materials.displacement_output(material).node, Graph(material.node_tree)
    height, midlevel, scale = (
        Value(graph, socket.links[0].from_socket) if socket.is_linked else socket.default_value
        for socket in node.inputs[:3]
    )
    offset = graph.node("ShaderNodeMath", height, midlevel, operation="SUBTRACT") * scale
    light = graph.node(
        "ShaderNodeEmission",
        graph.vector(offset.math("MAXIMUM", 0.0), (offset * -1.0).math("MAXIMUM", 0.0)),
    )
    for output in [each for each in material.node_tree.nodes if each.type == "OUTPUT_MATERIAL"]:
        material.node_tree.nodes.remove(output)
    graph.node("ShaderNodeOutputMaterial", light)


def bake(store: Any, obj: Any, cage: Any, material: Any, slots: list[int]) -> None:
    """Bakes the faces in these slots into `store`. `cage` is a copy, which this removes."""
    layer = next((each.name for each in cage.uv_layers if each.active_render), None)
    faces = np.isin(arrays.read(cage.polygons, "material_index", np.int32), slots)
    if layer is None or not faces.any():
        bpy.data.meshes.remove(cage)
        if layer is None:
            raise MicrotessError(
                f"Baking the material '{material.name}' needs a UV map; unwrap the mesh."
            )
        return
    uvs = arrays.named(cage, layer, "FLOAT2").copy()
    triangles = arrays.read(cage.loop_triangles, "loops", np.int32, 3)
    corners = uvs[triangles[faces[arrays.read(cage.loop_triangles, "polygon_index", np.int32)]]]
    low, size = corners.min(axis=(0, 1)), np.maximum(np.ptp(corners, axis=(0, 1)), 1e-9)
    try:
        pixels = cycles_bake.render(
            obj, cage, material, _emit_height, faces, (uvs - low) / size, SIZE
        )
    finally:
        bpy.data.meshes.remove(cage)

    area = np.abs(np.linalg.det((corners[:, 1:] - corners[:, :1]) / size)).sum() / 2
    if area > 1.02 * (pixels[..., 3] > 0).mean() + 1e-3 and _depends_on_position(material):
        raise MicrotessError(
            f"The material '{material.name}' cannot be baked where UVs overlap; "
            "unwrap without overlaps."
        )
    values = pixels[..., 0] - pixels[..., 1]
    if PROPERTY not in store:
        store[PROPERTY] = {}
    store[PROPERTY][_record_name(material)] = {
        "values": values.tobytes(),
        "width": SIZE,
        "digest": identity(values),
        "transform": np.column_stack([np.diag(1 / size), -low / size]).ravel().tolist(),
        "signature": signature(material),
        "blender": bpy.app.version[:2],
    }
