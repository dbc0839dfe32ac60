"""Bakes a result's relief into normal maps, one for each material, and wires them in."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.game.normal_maps import Frames, NormalMap, Normals, Piece, locate, surface_normals
from microtess.micro.base_mesh import area_vectors, blend
from microtess.plan import Attribute, Plan
from microtess.progress import Work
from microtess.surface import Surface

from ..blender import arrays
from ..formats.lending import lend_name
from ..inputs.materials import NotDirect
from ..inputs.snapshot import Snapshot
from . import detail, normals, unwrapping, wiring
from .detail import Faces
from .level_meshes import scale_of

NEW_UV_MAP = "Normal Map"
MOST_UV_MAPS = 8


class NoMap(Exception):
    """Why a mesh gets no normal map. It is left as it was."""


@dataclass(frozen=True)
class Result:
    """A plain copy of a result, and what that was made from, in the same pose."""

    obj: Any
    mesh: Any
    plan: Plan
    surface: Surface
    cage: Snapshot
    displaced_faces: Array
    """Of the cage."""

    def carry(self, values: Array) -> Array:
        """Blends values from the cage's corners to the mesh's."""
        source = np.ascontiguousarray(values, np.float32)
        target = np.empty((self.plan.sizes["corner"], source.shape[1]), np.float32)
        attribute = Attribute("corner", source, "blend_floats")
        self.plan.fill(self.plan.allocate(["positions"]), [(attribute, target)])
        return target

    @functools.cached_property
    def patches(self) -> Array:
        """That of each face."""
        filled = self.plan.allocate(["positions", "face_patches", "corner_patch_uvs"])
        self.plan.fill(filled)
        return filled["face_patches"].ravel()

    @functools.cached_property
    def parts(self) -> list[Faces]:
        """The faces of each material."""
        corners = arrays.read(self.mesh.loop_triangles, "loops", np.int32, 3)
        faces = arrays.read(self.mesh.loop_triangle_polygons, "value", np.int32)
        materials = list(self.mesh.materials) or [None]
        firsts = np.array([materials.index(each) for each in materials])
        slots = arrays.material_indices(self.mesh)[faces]
        slots = firsts.take(slots, mode="clip")
        return [
            Faces(self.obj, self.mesh, materials[slot], faces[own], corners[own])
            for slot in np.unique(slots).tolist()
            for own in [slots == slot]
        ]

    def is_displaced(self, part: Faces) -> bool:
        cage = self.surface.cage
        corners = cage.patch_corners[self.patches[part.numbers], 0]
        return bool(cage.per_corner(self.displaced_faces)[corners].any())


@dataclass(frozen=True)
class _Sheet:
    """A map, and the copy of a material that shows it over a UV map."""

    original: Any
    uv_map: str
    normal_map: NormalMap
    material: Any
    node: Any


class Baker:
    """Bakes the meshes of one export. Those that have one material go on sharing it, and a map, if
    they want the same of each texel. What it makes lasts until `undoing` closes."""

    def __init__(self, size: int, has_one_uv_map: bool, undoing: ExitStack) -> None:
        self._size, self._has_one_uv_map, self._undoing = size, has_one_uv_map, undoing
        self._sheets: list[_Sheet] = []

    def bake(self, result: Result, turning: bool) -> Work[list[str]]:
        """Gives the mesh the undisplaced surface's normals, which are `turning` or not, and
        materials with maps. Returns warnings, or raises NoMap."""
        mesh = result.mesh
        displaced = [each for each in result.parts if result.is_displaced(each)]
        if not displaced:
            raise NoMap("Nothing displaces it.")
        for part in displaced:
            if not wiring.takes_map(part.material):
                raise NoMap(f"The material '{part.material.name}' has no Principled BSDF.")
        shaded = normals.read(mesh)
        corners = np.arange(result.surface.cage.element_count("corner"))
        base = result.carry(result.surface.control_normals(corners))
        base /= np.maximum(np.linalg.norm(base, axis=1, keepdims=True), 1e-20)
        normals.write(mesh, base, turning)
        is_textured = any(wiring.has_other_images(each.material) for each in result.parts)
        for uv_map, cage_uvs in self._uv_maps(result, is_textured):
            yield 0
            # A mesh has one set of tangents, which the other materials' normal maps need too.
            is_usual = uv_map == result.cage.roles.render_uv
            parts = [
                each
                for each in result.parts
                if any(each is other for other in displaced)
                or (not is_usual and wiring.normal_node(each.material))
            ]
            is_last = uv_map not in result.cage.attributes
            pieces = self._pieces(result, parts, shaded, uv_map, cage_uvs, is_last)
            if pieces is not None:
                break
        assert pieces is not None
        if not mesh.materials:
            mesh.materials.append(None)
        originals = list(mesh.materials)
        for part, piece in zip(parts, pieces, strict=True):
            sheet = self._sheet_for(part.material, uv_map, piece)
            yield from sheet.normal_map.paint(piece)
            for slot in (slot for slot, each in enumerate(originals) if each == part.material):
                mesh.materials[slot] = sheet.material
        if not is_textured:
            _put_first(mesh, uv_map)
        # Exporters take tangents from the active UV map.
        mesh.uv_layers[uv_map].active = True
        if is_usual or not is_textured:
            return []
        return [
            "Its UVs repeat or overlap where its relief differs, so its normal map lies on the UV "
            f"map '{uv_map}'; have the engine's material read that one."
        ]

    def _uv_maps(self, result: Result, is_textured: bool) -> Iterator[tuple[str, Array]]:
        """The names and the cage's UVs of those to try: the mesh's own, and then a new one."""
        mesh, cage = result.mesh, result.cage
        is_bound = self._has_one_uv_map and is_textured
        for name in dict.fromkeys([cage.roles.render_uv, *([] if is_bound else cage.uv_names())]):
            if name in mesh.uv_layers:
                yield name, cage.attributes[name].values
        if is_bound or len(mesh.uv_layers) >= MOST_UV_MAPS:
            raise MicrotessError(
                "Its UVs repeat or overlap where its relief differs, and there is no room for a "
                "normal map's own UVs; "
                + ("use .glb or .fbx." if is_bound else "remove one of its UV maps.")
            )
        uvs = unwrapping.unwrap(result.surface.cage, self._size)
        name = NEW_UV_MAP
        while name in cage.attributes:
            name += "+"
        _add_uv_map(mesh, name, result.carry(uvs))
        yield name, uvs

    def _pieces(
        self,
        result: Result,
        parts: list[Faces],
        shaded: Array,
        uv_map: str,
        cage_uvs: Array,
        is_last: bool,
    ) -> list[Piece] | None:
        """None if the UV map cannot hold some part's normals, unless it is the last to try."""
        mesh, size, scale, pieces = result.mesh, self._size, scale_of(result.obj), []
        upright, tangents = normals.read(mesh), normals.tangents(mesh, uv_map)
        for part in parts:
            uvs = arrays.named(mesh, uv_map, "FLOAT2")[part.corners]
            vertices = arrays.named(mesh, ".corner_vert", "INT")[part.corners]
            areas = area_vectors(arrays.named(mesh, "position", "FLOAT_VECTOR"), vertices)
            piece = Piece(
                Frames(uvs, upright[part.corners], tangents[part.corners], scale),
                np.linalg.norm(areas, axis=1),
                size,
                # A micro-mesh has nothing finer than its own vertices.
                _blended(uvs, shaded[part.corners])
                if result.surface.micro
                else surface_normals(result.surface, cage_uvs, result.patches[part.numbers], size),
            )
            if not (is_last or piece.has_texels):
                return None
            if wiring.normal_node(part.material):
                try:
                    piece.detail = detail.from_image(part, result.cage.roles.render_uv, uvs, size)
                except NotDirect:
                    if piece.overlaps and not is_last:
                        return None
                    piece.detail = detail.from_render(part, uv_map, size)
            if not (is_last or piece.agrees_with_itself):
                return None
            piece.release()
            pieces.append(piece)
        return pieces

    def _sheet_for(self, original: Any, uv_map: str, piece: Piece) -> _Sheet:
        for sheet in self._sheets:
            is_alike = (sheet.original, sheet.uv_map) == (original, uv_map)
            if is_alike and sheet.normal_map.suits(piece):
                return sheet
        wired = wiring.with_map(original, uv_map, self._undoing)
        self._sheets.append(_Sheet(original, uv_map, NormalMap(self._size), *wired))
        return self._sheets[-1]

    def finish(self, prefix: str) -> Work[None]:
        """Names the materials after their originals, and makes the images, whose names begin with
        `prefix`."""
        firsts: dict[Any, Any] = {}
        for sheet in (each for each in self._sheets if each.original):
            if sheet.original in firsts:
                # Blender adds a number.
                sheet.material.name = firsts[sheet.original].name
            else:
                lend_name(self._undoing, sheet.original, sheet.material)
                firsts[sheet.original] = sheet.material
        while self._sheets:
            yield 1
            sheet = self._sheets.pop(0)
            name = bpy.path.clean_name(f"{prefix[:24]}{sheet.material.name[:28]}_normal")
            wiring.show(sheet.node, sheet.normal_map, name, self._undoing)


def _blended(uvs: Array, values: Array) -> Normals:
    return lambda triangles, at: blend(values[triangles], locate(uvs[triangles], at))


def _add_uv_map(mesh: Any, name: str, uvs: Array) -> None:
    mesh.uv_layers.new(name=name, do_init=False)
    arrays.named(mesh, name, "FLOAT2")[:] = uvs


def _put_first(mesh: Any, name: str) -> None:
    """Engines read a normal map by the first UV map, unless they are told otherwise."""
    names = mesh.uv_layers.keys()
    for other in [each for each in names if each != name] if names[0] != name else ():
        uvs = arrays.named(mesh, other, "FLOAT2").copy()
        mesh.uv_layers.remove(mesh.uv_layers[other])
        _add_uv_map(mesh, other, uvs)
    mesh.uv_layers[name].active_render = True
