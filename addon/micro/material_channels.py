"""Reads what a mesh's materials look like, for baking. Constants, images and colour attributes are
read directly; Cycles renders anything else."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.maps.projection import uv_matrix
from microtess.micro.appearance import (
    Appearance,
    CornerValues,
    Material,
    Mixed,
    NormalMap,
    Picture,
    Scaled,
    Source,
    texels_along,
    values_at,
)
from microtess.micro.base_mesh import area_vectors
from microtess.micro.palette import DEFAULTS, SAMPLED, TILT
from microtess.micro.tilts import tangent_frames, unit
from microtess.progress import Work
from microtess.srgb import to_linear

from ..blender import compat
from ..inputs import images, materials
from ..inputs.images import ImageCache
from ..inputs.materials import NotDirect, feeder_of
from ..inputs.snapshot import Snapshot
from ..inputs.weights import Weights
from ..rebuild import runtime
from . import tilt_nodes
from .atlas import Atlas
from .material import INPUTS

RGB, LUMINANCE = ("red", "green", "blue"), np.array([0.2126, 0.7152, 0.0722], np.float32)
LINEAR_SPACES = ("Non-Color", "Linear Rec.709", "scene_linear")
INTERPOLATIONS = {"Linear": "bilinear", "Closest": "closest"}
_GLOSSY = {"color": "Color", "roughness": "Roughness", TILT: "Normal"}
# For each shader, the input of each channel, and constants for channels that it has no input for.
SIMPLE_SHADERS: dict[str, tuple[dict[str, str], dict[str, Source]]] = {
    "BSDF_PRINCIPLED": (INPUTS, {}),
    "BSDF_DIFFUSE": ({"color": "Color", TILT: "Normal"}, {"specular": (0.0,)}),
    "BSDF_GLASS": (_GLOSSY | {"ior": "IOR"}, {"transmission": (1.0,)}),
    "BSDF_GLOSSY": (_GLOSSY, {"metallic": (1.0,)}),
    "BSDF_TRANSPARENT": ({}, {"color": DEFAULTS["color"], "alpha": (0.0,)}),
    "EMISSION": ({"emission": "Color"}, {"color": (0.0, 0.0, 0.0), "specular": (0.0,)}),
}
# What these nodes give depends on the ray, so no channel can hold it.
BY_RAY = ("FRESNEL", "LAYER_WEIGHT", "LIGHT_PATH", "NEW_GEOMETRY", "CAMERA")


def _images() -> ImageCache:
    return runtime.current().sources.images


def surface_shader(material: Any) -> Any:
    tree = compat.shader_tree(material)
    output = tree and tree.get_output_node("CYCLES")
    feeder = output and feeder_of(output.inputs["Surface"])
    return feeder and feeder.node


def maps_normals(material: Any) -> bool:
    shader = surface_shader(material)
    return any(
        "Normal" in each.inputs and feeder_of(each.inputs["Normal"])
        for each in (materials.upstream(shader) if shader else ())
        if each.type in SIMPLE_SHADERS
    )


def _has_channels(shader: Any) -> bool:
    """Whether this is a simple shader, or a mix of such by a factor that lies on the surface."""
    if shader.type != "MIX_SHADER":
        return shader.type in SIMPLE_SHADERS
    factor, *sides = map(feeder_of, shader.inputs)
    is_by_ray = factor and any(each.type in BY_RAY for each in materials.upstream(factor.node))
    return not is_by_ray and all(each and _has_channels(each.node) for each in sides)


@dataclass(frozen=True)
class Shape:
    """An object's mesh, as triangles of its corners."""

    obj: Any
    snapshot: Snapshot
    corners: Array
    normals: Array | None
    """Per corner of the mesh, if one of its materials `maps_normals`."""
    weights: Weights | None = None
    """Its vertex groups, if a new cage is to get them."""

    @functools.cached_property
    def faces(self) -> Array:
        return np.asarray(
            np.searchsorted(self.snapshot.topology.face_offsets, self.corners[:, 0], "right") - 1
        )

    @functools.cached_property
    def materials(self) -> list[Any]:
        """The material of each slot. One that is linked to the object overrides the mesh's."""
        found = list(self.snapshot.materials) or [None]
        for number, slot in enumerate(self.obj.material_slots[: len(found)]):
            found[number] = slot.material if slot.link == "OBJECT" else found[number]
        return found

    @functools.cached_property
    def slots(self) -> Array:
        indices = self.snapshot.values("material_index")
        slots = np.zeros(len(self.corners), np.int32) if indices is None else indices[self.faces]
        return np.asarray(slots.clip(0, len(self.materials) - 1))

    def used_materials(self) -> list[Any]:
        return list(dict.fromkeys(self.materials[slot] for slot in np.unique(self.slots)))

    def points(self) -> Array:
        """F x 3 x 3."""
        vertices = self.snapshot.topology.corner_vertices[self.corners]
        return np.asarray(self.snapshot.pose.positions[vertices])

    def uvs(self, name: str, matrix: Array, user: str) -> Array:
        uvs = self.snapshot.values(name or self.snapshot.roles.render_uv)
        if uvs is None:
            raise MicrotessError(f"The image '{user}' needs a UV map; unwrap the mesh.")
        return np.asarray(uvs[self.corners] @ matrix[:, :2].T + matrix[:, 2], np.float32)

    def colours(self, name: str) -> Array | None:
        """A colour attribute as F x 3 x RGBA in linear light, or None if there is none."""
        attribute = self.snapshot.attributes.get(name)
        if (
            attribute is None
            or "COLOR" not in attribute.data_type
            or attribute.domain not in ("point", "corner")
        ):
            return None
        values = attribute.values
        if attribute.data_type == "BYTE_COLOR":
            values = np.column_stack(
                [to_linear(values[:, :3] / np.float32(255)), values[:, 3] / np.float32(255)]
            )
        at = (
            self.snapshot.topology.corner_vertices[self.corners]
            if attribute.domain == "point"
            else self.corners
        )
        return np.asarray(values[at])


def _texture(image: Any, channels: tuple[str, ...], user: Any = None) -> Any:
    space = image.colorspace_settings.name
    if space != "sRGB" and space not in LINEAR_SPACES:
        raise NotDirect
    source = images.source_at(image, bpy.context.scene, user)
    return _images().texture(source, channels, srgb=space == "sRGB" and channels != ("alpha",))


def _read_socket(shape: Shape, socket: Any, width: int) -> Source:
    feeder, part = feeder_of(socket), None
    if feeder is None or feeder.node.type in ("RGB", "VALUE"):
        value = np.ravel((feeder or socket).default_value)[:3]
        return tuple(
            np.broadcast_to(value @ LUMINANCE if len(value) > width else value, width).tolist()
        )
    if feeder.node.type == "SEPARATE_COLOR" and feeder.node.mode == "RGB":
        feeder, part = feeder_of(feeder.node.inputs[0]), feeder.name.lower()
    if feeder is None:
        raise NotDirect
    node, part = feeder.node, "alpha" if feeder.name == "Alpha" else part
    if node.type == "TEX_IMAGE" and node.image and node.projection == "FLAT":
        name, matrix = materials.mapping_of(node.inputs[0])
        return Picture(
            _texture(
                node.image,
                (part,) if part else RGB if width == 3 else ("luminance",),
                node.image_user,
            ),
            shape.uvs(name, np.array(matrix)[:2, (0, 1, 3)], node.image.name),
            node.extension.lower(),
            INTERPOLATIONS.get(node.interpolation, "bicubic"),
        )
    if node.type == "VERTEX_COLOR":
        values = shape.colours(node.layer_name or shape.snapshot.roles.render_color)
    else:
        is_plain = (
            node.type == "ATTRIBUTE"
            and node.attribute_type == "GEOMETRY"
            and feeder.name == "Color"
        )
        values = shape.colours(node.attribute_name) if is_plain else None
    if values is None:
        raise NotDirect
    if part:
        return CornerValues(values[..., (*RGB, "alpha").index(part), None])
    return CornerValues(values[..., :3] if width == 3 else values[..., :3] @ LUMINANCE[:, None])


def _image_texels(shape: Shape, node: Any) -> Array:
    """The texels along each triangle's longest side, of the finest image that feeds a node."""
    texels = np.ones(len(shape.corners))
    for each in materials.upstream(node):
        if each.type != "TEX_IMAGE" or not each.image:
            continue
        try:
            name, matrix = materials.mapping_of(each.inputs[0])
        except NotDirect:
            # Other coordinates mostly lay an image over the mesh about once.
            name, matrix = "", np.eye(4)
        if (name or shape.snapshot.roles.render_uv) in shape.snapshot.uv_names():
            uvs = shape.uvs(name, np.array(matrix)[:2, (0, 1, 3)], each.image.name)
        else:
            points = shape.points()
            uvs = points / max(np.ptp(points.reshape(-1, 3), axis=0).max(), 1e-30)
        size = each.image.size[:] if uvs.shape[2] == 2 else (max(each.image.size),)
        texels = np.fmax(texels, texels_along(uvs, size))
    return texels


def _normal_map(shape: Shape, node: Any, to_cage: Array) -> NormalMap:
    """`to_cage` is the 3 x 3 matrix from the shape's space to the cage's."""
    if node.type != "NORMAL_MAP" or node.space != "TANGENT" or shape.normals is None:
        raise NotDirect
    strength = materials.constant_of(node.inputs["Strength"])
    picture = _read_socket(shape, node.inputs["Color"], 3)
    if not isinstance(picture, Picture):
        raise NotDirect
    uvs = shape.uvs(node.uv_map, np.eye(2, 3), picture.texture.name)
    normals = unit(shape.normals[shape.corners] @ np.linalg.pinv(to_cage))
    frames = tangent_frames(shape.points() @ to_cage.T, normals, uvs)
    is_mirrored = np.linalg.det(to_cage) < 0
    if is_mirrored != (getattr(node, "convention", "OPENGL") == "DIRECTX"):
        frames[..., -1] *= -1
    return NormalMap(picture, frames, strength)


def _emitting_tilt(shader_name: str, to_cage: Array) -> Callable[[Any], None]:
    """Makes a copy of the material give off the tilt of the shader's normal."""

    def prepare(material: Any) -> None:
        tree = material.node_tree
        normal = feeder_of(tree.nodes[shader_name].inputs["Normal"])
        light = tree.nodes.new("ShaderNodeEmission")
        tree.links.new(tilt_nodes.tilt_as_colour(tree, normal, to_cage), light.inputs[0])
        tree.links.new(light.outputs[0], tree.get_output_node("CYCLES").inputs["Surface"])

    return prepare


def _is_default(channel: str, source: Source) -> bool:
    return isinstance(source, tuple) and np.allclose(source, SAMPLED[channel], rtol=1e-6, atol=0)


def _emitting(shader_name: str, input_name: str, strength_name: str) -> Callable[[Any], None]:
    """Makes a copy of the material give off that input."""

    def prepare(material: Any) -> None:
        tree = material.node_tree
        shader, light = tree.nodes[shader_name], tree.nodes.new("ShaderNodeEmission")
        for source, target in zip(
            filter(None, (input_name, strength_name)), light.inputs, strict=False
        ):
            if feeder := feeder_of(shader.inputs[source]):
                tree.links.new(feeder, target)
            else:
                target.default_value = shader.inputs[source].default_value
        tree.links.new(light.outputs[0], tree.get_output_node("CYCLES").inputs["Surface"])

    return prepare


class _Reader:
    def __init__(self, shape: Shape, cage: Any, notes: list[str]) -> None:
        self._shape, self._notes = shape, notes
        self._world_to_cage = np.array(cage.matrix_world.inverted_safe())[:3, :3]

    @functools.cached_property
    def _atlas(self) -> Atlas:
        snapshot = self._shape.snapshot
        areas = area_vectors(
            snapshot.pose.positions, snapshot.topology.corner_vertices[self._shape.corners]
        )
        return Atlas(
            self._shape.obj,
            snapshot,
            self._shape.corners,
            self._shape.faces,
            np.linalg.norm(areas, axis=1),
        )

    def _faces_of(self, material: Any) -> Array:
        slots = [slot for slot, each in enumerate(self._shape.materials) if each == material]
        return np.isin(self._shape.slots, slots)

    def _rendered(
        self, material: Any, node: Any, kind: str, width: int, prepare: Callable[[Any], None]
    ) -> Picture:
        """Has Cycles render the material, as finely as the images that feed the node."""
        chosen, texels = self._faces_of(material), _image_texels(self._shape, node)
        picture = self._atlas.render(material, chosen, kind, width, prepare, texels)
        note = (
            f"The nodes of '{material.name}' have more detail than can be baked at once, and the "
            "finest is lost; connect the images straight to the shader, or tile them less."
        )
        if self._atlas.is_lowered and note not in self._notes:
            self._notes.append(note)
        return picture

    def _tilt(self, material: Any, shader: Any) -> Source:
        feeder = feeder_of(shader.inputs["Normal"])
        if feeder is None:
            return SAMPLED[TILT]
        to_cage = self._world_to_cage @ np.array(self._shape.obj.matrix_world)[:3, :3]
        try:
            return _normal_map(self._shape, feeder.node, to_cage)
        except NotDirect:
            prepare = _emitting_tilt(shader.name, self._world_to_cage)
            return Scaled(self._rendered(material, feeder.node, "EMIT", 3, prepare), 2, -1)

    def _channel(self, material: Any, shader: Any, channel: str, name: str) -> Source:
        if channel == TILT:
            return self._tilt(material, shader)
        strength, width = "", len(DEFAULTS[channel])
        if channel == "emission":
            strength = "Strength" if shader.type == "EMISSION" else "Emission Strength"
        try:
            factor = materials.constant_of(shader.inputs[strength]) if strength else 1
            source = (
                _read_socket(self._shape, shader.inputs[name], width)
                if factor
                else DEFAULTS[channel]
            )
        except NotDirect:
            node = shader if strength else feeder_of(shader.inputs[name]).node
            return self._rendered(
                material, node, "EMIT", width, _emitting(shader.name, name, strength)
            )
        if isinstance(source, tuple):
            return tuple(factor * each for each in source)
        return source if factor == 1 else Scaled(source, factor)

    def _mixed(
        self, material: Any, shader: Any, given: dict[str, Source]
    ) -> Work[dict[str, Source]]:
        factor, sides = self._channel(material, shader, "alpha", shader.inputs[0].name), []
        for socket in shader.inputs[1:]:
            sides.append((yield from self._channels(material, feeder_of(socket).node, given)))
        random = np.random.default_rng(0)
        triangles = random.choice(np.flatnonzero(self._faces_of(material)), 1000)
        patch_uvs = random.dirichlet((1, 1, 1), len(triangles))[:, :2]
        shares = values_at(factor, triangles, patch_uvs, np.zeros(len(triangles)))
        is_cut_out = any(each.get("alpha") == (0.0,) for each in sides)
        if not is_cut_out and np.mean(np.abs(shares - 0.5) < 0.4) > 0.1:
            self._notes.append(
                f"'{material.name}' shows two shaders at once, and gets one with the mean of their "
                "inputs, which looks only roughly alike."
            )
        return Mixed.of(factor, *sides)

    def _channels(
        self, material: Any, shader: Any, given: dict[str, Source]
    ) -> Work[dict[str, Source]]:
        """The channels of a shader that `_has_channels`. The given ones replace its own."""
        if shader.type == "MIX_SHADER":
            return (yield from self._mixed(material, shader, given))
        inputs, lacking = SIMPLE_SHADERS[shader.type]
        channels = lacking | given
        for channel, name in inputs.items():
            yield 0
            if channel not in channels and name in shader.inputs:
                channels[channel] = self._channel(material, shader, channel, name)
        # The scale shows nothing without a weight, and its default differs between Blenders.
        if _is_default("subsurface", channels.get("subsurface", (0.0,))):
            channels.pop("subsurface_scale", None)
        kept = (*inputs.values(), "Strength", "Emission Strength")
        if lost := [
            each.name for each in shader.inputs if each.name not in kept and feeder_of(each)
        ]:
            self._notes.append(
                f"The input {lost[0]} of '{material.name}' has no channel, and is left out."
            )
        return channels

    def read(self, material: Any, colour: Picture | None) -> Work[Material]:
        shape, shader = self._shape, surface_shader(material)
        channels: dict[str, Source] = {"color": colour} if colour else {}
        if shader is None:
            # As scans come: colours on the vertices, and no material.
            painted = shape.colours(
                shape.snapshot.roles.render_color or shape.snapshot.roles.active_color
            )
            plain = tuple(material.diffuse_color[:3]) if material else DEFAULTS["color"]
            channels.setdefault(
                "color", plain if painted is None or material else CornerValues(painted[..., :3])
            )
        elif _has_channels(shader):
            channels = yield from self._channels(material, shader, channels)
        else:
            for channel, kind in (
                ("color", "DIFFUSE"),
                ("roughness", "ROUGHNESS"),
                ("emission", "EMIT"),
            ):
                yield 0
                if channel not in channels:
                    channels[channel] = self._rendered(
                        material, shader, kind, len(DEFAULTS[channel]), lambda _: None
                    )
            self._notes.append(
                f"'{material.name}' does not end in a Principled BSDF or a plain mix, so only its "
                "diffuse colour, roughness and emission are baked."
            )
        output = shader and material.node_tree.get_output_node("CYCLES")
        if output and feeder_of(output.inputs["Volume"]):
            self._notes.append(f"The volume of '{material.name}' has no channel, and is left out.")
        return Material(
            material.name if material else shape.obj.name,
            {
                name: each
                for name, each in channels.items()
                if name == "color" or not _is_default(name, each)
            },
        )


def read(
    shapes: Sequence[Shape], cage: Any, colour: Any, mapping: Settings, notes: list[str]
) -> Work[Appearance | None]:
    """The channels of the shapes' triangles, one shape after another, or None if there is nothing
    to bake. Tilts are in the space of the object `cage`. `colour` is an image that replaces the
    base colour, and lies as `mapping` says."""
    found: list[Material] = []
    numbers: list[Array] = []
    starts = []
    for shape in shapes:
        picture = None
        if colour:
            srgb = colour.colorspace_settings.name not in LINEAR_SPACES
            picture = Picture(
                _images().texture(images.source_at(colour, bpy.context.scene), RGB, srgb),
                shape.uvs(mapping.uv_map, uv_matrix(mapping), colour.name),
                mapping.extension.replace("auto", "repeat"),
            )
        used, reader = shape.used_materials(), _Reader(shape, cage, notes)
        of_slots = np.array([used.index(each) if each in used else 0 for each in shape.materials])
        starts += [sum(map(len, numbers))] * len(used)
        numbers.append(of_slots[shape.slots] + len(found))
        for material in used:
            found.append((yield from reader.read(material, picture)))
    has_material = any(any(shape.used_materials()) for shape in shapes)
    if not has_material and all(isinstance(each.channels["color"], tuple) for each in found):
        return None
    return Appearance(found, np.concatenate(numbers).astype(np.int32), starts)
