"""Keeps large meshes away from Blender's glTF exporter, which takes seconds for a million corners.

The exporter gets a *proxy* with one triangle for each material, and all the attributes, shape keys
and groups of the real mesh. It decides what the file holds; gltf_filling.py then puts in the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from microtess.core import Array
from microtess.formats import gltf_vertices
from microtess.formats.corners import in_steps, rows, share

from ..blender import arrays, compat, meshes
from ..inputs.weights import Weights
from . import shown

# A proxy's attribute that holds its number.
MARK = "_MICROTESS_PROXY"
# The types of custom attributes that the exporter writes as they are.
PLAIN_TYPES = ("FLOAT", "FLOAT2", "FLOAT_VECTOR", "FLOAT_COLOR", "BYTE_COLOR", "INT", "BOOLEAN")


@dataclass(frozen=True)
class Skin:
    """A row for each of Blender's vertices."""

    bones: list[str]
    numbers: Array
    """Places in `bones`."""
    weights: Array


@dataclass(frozen=True)
class Geometry:
    """What a proxy stands for. Arrays have a row for each of glTF's vertices, unless they say."""

    vertices: Array
    """The vertex of Blender's that each one is."""
    indices: dict[int, Array]
    """The triangles of each material slot that has any."""
    shapes: list[Array]
    """For each shape key, or just for the mesh, the positions of Blender's vertices."""
    normals: list[Array]
    """In steps, for each of the shapes."""
    tangents: Array | None
    """In steps, with the bitangent's sign."""
    uvs: list[Array]
    colours: list[Array]
    custom: dict[str, Array]
    skin: Skin | None
    keys: dict[str, tuple[int, int]]
    """The place of each shape key among the shapes, and that of the one it is relative to."""


@dataclass
class Proxies:
    """Those of one export, by their numbers."""

    with_tangents: bool
    geometries: list[Geometry] = field(default_factory=list)


def _custom(mesh: Any) -> list[Any]:
    return [each for each in mesh.attributes if each.name[:1] == "_" and each.domain != "EDGE"]


def _nodes_in(tree: Any) -> Iterator[Any]:
    for node in tree.nodes if tree else ():
        yield node
        yield from _nodes_in(getattr(node, "node_tree", None))


def can_replace(evaluated: Any) -> bool:
    """Whether an evaluated object can have a proxy. The exporter divides a mesh by UDIM tiles, and
    makes UVs of the vectors that a material reads."""
    mesh = evaluated.data
    vectors = {
        each.name for each in mesh.attributes if each.data_type in ("FLOAT2", "FLOAT_VECTOR")
    }
    vectors -= set(mesh.uv_layers.keys())
    for material in {*mesh.materials, *(slot.material for slot in evaluated.material_slots)}:
        for node in _nodes_in(compat.shader_tree(material and material.original)):
            if node.type == "TEX_IMAGE" and node.image and node.image.source == "TILED":
                return False
            if node.type == "ATTRIBUTE" and node.attribute_name in vectors:
                return False
    return bool(mesh.polygons) and all(each.data_type in PLAIN_TYPES for each in _custom(mesh))


def _tangents_of(mesh: Any) -> Array | None:
    try:
        mesh.calc_tangents()
    except RuntimeError:
        # Blender has none without UVs, nor for faces of over four corners.
        return None
    tangents = in_steps(arrays.read(mesh.loops, "tangent", np.float32, 3))
    tangents[:, 3] = arrays.read(mesh.loops, "bitangent_sign", np.float32)
    return tangents


def _indices(mesh: Any, of_corners: Array) -> dict[int, Array]:
    triangles, slots = of_corners.reshape(-1), arrays.named(mesh, "material_index", "INT")
    if len(mesh.loops) != 3 * len(mesh.polygons):
        triangles = triangles[arrays.read(mesh.loop_triangles, "loops", np.int32, 3).ravel()]
        slots = np.repeat(slots, shown.face_sizes(mesh) - 2) if len(slots) else slots
    if not slots.any():
        return {0: triangles}
    slots = slots.clip(0, max(len(mesh.materials) - 1, 0))
    return {
        slot: np.compress(slots == slot, triangles.reshape(-1, 3), axis=0).ravel()
        for slot in np.flatnonzero(np.bincount(slots)).tolist()
    }


def _skin(obj: Any, mesh: Any) -> Skin | None:
    rigs = [each.object for each in obj.modifiers if each.type == "ARMATURE"]
    if not rigs or not rigs[-1]:
        return None
    weights = Weights(obj, mesh)
    bones = [name for name in weights.names if name in rigs[-1].data.bones]
    numbers, table = gltf_vertices.influences(map(weights.of_group, bones), len(mesh.vertices))
    return Skin(bones, numbers, table) if table.any() else None


def read(
    obj: Any, mesh: Any, shapes: list[Array], normals: list[Array], with_tangents: bool
) -> Geometry:
    """Takes all that glTF needs from a copy of an object's evaluated mesh. If the object has shape
    keys, `shapes` and `normals` have the positions and `normals_of` under each."""
    shapes = shapes or [arrays.named(mesh, "position", "FLOAT_VECTOR").copy()]
    base, *others = normals or [shown.normals_of(mesh)]
    normals = [base, *(gltf_vertices.without_noise(each, base) for each in others)]
    tangents = _tangents_of(mesh) if with_tangents else None
    # The values of each attribute, and whether they belong to corners rather than vertices.
    layers: dict[str, tuple[Array, bool]] = {}
    named = [*mesh.uv_layers.keys(), *mesh.color_attributes.keys()]
    for attribute in (*map(mesh.attributes.get, named), *_custom(mesh)):
        values = arrays.of_attribute(attribute)
        if attribute.domain == "FACE":
            values = np.repeat(values, shown.face_sizes(mesh), axis=0)
        layers[attribute.name] = values, attribute.domain != "POINT"
    are_split = mesh.normals_domain != "POINT"
    at_corners = [values for values, is_split in layers.values() if is_split]
    at_corners += [*(normals if are_split else ()), *(() if tangents is None else (tangents,))]
    corner_vertices = arrays.named(mesh, ".corner_vert", "INT")
    corners, indices = share(corner_vertices, len(shapes[0]), at_corners)
    vertices = corner_vertices[corners]

    def layer(name: str) -> Array:
        values, is_split = layers[name]
        values = rows(values, corners if is_split else vertices)
        return shown.linear_colours(values)

    keys: Any = obj.data.shape_keys.key_blocks if obj.data.shape_keys else {}
    return Geometry(
        vertices=vertices,
        indices=_indices(mesh, indices),
        shapes=shapes,
        normals=[rows(each, corners if are_split else vertices) for each in normals],
        tangents=None if tangents is None else rows(tangents, corners),
        uvs=[layer(each.name) for each in mesh.uv_layers],
        colours=[layer(each.name) for each in mesh.color_attributes],
        custom={each.name.upper(): layer(each.name) for each in reversed(_custom(mesh))},
        skin=_skin(obj, mesh),
        keys={
            name: (place, keys.find(key.relative_key.name))
            for place, (name, key) in enumerate(keys.items())
        },
    )


def colour_mark(place: int, count: int) -> float:
    """What a proxy has in one of its colour attributes, which tells in the output which it was."""
    return (place + 1) / (count + 1)


def make(mesh: Any, geometry: Geometry, number: int) -> Any:
    """A new mesh to stand for this one."""
    proxy = meshes.samples_of(mesh.name, list(mesh.materials), list(geometry.indices))
    colours = mesh.color_attributes.keys()
    for each in mesh.attributes:
        if each.name in colours or each.name in mesh.uv_layers or each in _custom(mesh):
            proxy.attributes.new(each.name, each.data_type, each.domain)
    for place, name in enumerate(colours):
        data = proxy.attributes[name].data
        data.foreach_set("color", [colour_mark(place, len(colours))] * (4 * len(data)))
    meshes.copy_roles(mesh, proxy)
    arrays.new_attribute(proxy, MARK, "FLOAT", "point")[:] = number
    return proxy


def give_groups(proxy: Any, names: list[str], geometry: Geometry) -> None:
    """Has the exporter find a skin, and add its neutral bone if some vertex has no weights."""
    owner = bpy.data.objects.new("Proxy", proxy)
    try:
        owner.vertex_groups.clear()
        groups = {name: owner.vertex_groups.new(name=name) for name in names}
        if skin := geometry.skin:
            has_strays = not skin.weights[geometry.vertices, 0].all()
            groups[skin.bones[0]].add(range(has_strays, len(proxy.vertices)), 1, "REPLACE")
    finally:
        bpy.data.objects.remove(owner)
