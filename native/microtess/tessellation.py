"""The whole job in one call: arrays in, arrays out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import core
from .arguments import numbers
from .cage import Cage
from .core import Array
from .errors import MicrotessError
from .layers import Layer, choose_uvs
from .origins import local_origin
from .plan import Attribute, Plan, Planning, budget_warning, outcome_warnings
from .settings import SETTINGS, Settings, sized_defaults, with_implied_mode
from .solid.joints import Joints
from .solid.sparing import mask_at_vertices, spare, sparing_notes
from .surface import Surface
from .textures import Texture, channels_for, extract_plane
from .views import View


@dataclass(frozen=True)
class Mesh:
    """A result, as plain arrays."""

    vertices: Array
    """V x 3, of 32-bit floats; of 64-bit ones for a mesh that lies far from the origin."""
    faces: Array
    """F x 3; with `quads`, F x 4 with -1 at the end of a triangle."""
    edges: Array
    """E x 2."""
    uvs: Array | None
    """One pair for each entry of `faces`."""
    normals: Array | None
    """V x 3, or one for each entry of `faces` if the cage has creases; None if it is flat."""
    source_faces: Array
    """The cage's face that each face lies in."""
    error: float
    """The largest distance from the true surface, in error mode."""
    warnings: tuple[str, ...]
    channels: Mapping[str, Array] = field(default_factory=dict)
    """A micro-mesh's colour and so on, per vertex; per entry of `faces` if colour breaks."""


def tessellate(
    vertices: ArrayLike,
    faces: ArrayLike,
    *,
    uvs: ArrayLike | None = None,
    normals: ArrayLike | None = None,
    flat: bool = False,
    height: ArrayLike | Mapping[int, ArrayLike] | None = None,
    mask: ArrayLike | None = None,
    face_mask: ArrayLike | None = None,
    density: ArrayLike | None = None,
    view: View | Sequence[View] = (),
    matrix: ArrayLike | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Mesh:
    """Tessellates, smooths and displaces a mesh of triangles and quads.

    `faces` is F x 3, or F x 4 where a triangle ends in -1. `uvs` and `normals` have a row for each
    vertex, or for each entry of `faces`. `height` has its first row at v = 0; a dictionary holds
    UDIM tiles. `mask` and `density` are per vertex, and `matrix` places the mesh in the world.
    `face_mask` is per face: those with 0 stay as they are, and the others get that share of relief.
    """
    exact = core.as_array(vertices, np.float64, (-1, 3), "the vertices")
    origin = local_origin(exact)
    positions = core.as_array(exact - origin, np.float32, (-1, 3), "the vertices")
    table = core.as_array(
        faces if numbers(faces, "the faces").shape != (0,) else np.empty((0, 3), int),
        np.int32,
        (-1, -1),
        "the faces",
    )
    if table.shape[1] not in (3, 4):
        raise MicrotessError("Faces must have 3 or 4 corners; triangulate larger ones.")
    used = np.ones(table.shape, bool)
    used[:, 3:] = table[:, 3:] != -1
    core.check_indices(table[used], len(positions), "mesh")
    to_world = core.as_array(np.eye(4) if matrix is None else matrix, float, (4, 4), "the matrix")
    to_world = np.column_stack([to_world[:, :3], to_world @ [*origin, 1]])
    chosen = _settings(settings, positions @ to_world[:3, :3].T, table)
    job = core.new_job(threads)

    by_face = core.optional_array(face_mask, np.float32, (len(table),), "the face mask")
    cage, corner_uvs, corner_normals = _joined_cage(
        positions,
        table,
        corner_values(uvs, 2, len(positions), table, "the UVs"),
        corner_values(normals, 3, len(positions), table, "the normals"),
        flat_faces=np.full(len(table), flat),
        round_flat=chosen.phong > 0,
        keep_creases=True,
        job=job,
    )
    sparing = spare(cage, chosen, to_world[:3, :3], by_face)
    if by_face is not None:
        shares = mask_at_vertices(cage.corner_vertices, cage.per_corner(by_face), len(positions))
        given = core.optional_array(mask, np.float32, shares.shape, "the mask")
        mask = shares if given is None else shares * given
    scale = tuple(np.linalg.norm(to_world[:3, :3], axis=0).tolist())
    layers = height_layers(height, corner_uvs, chosen, scale)
    surface = Surface(
        cage,
        corner_normals=corner_normals,
        phong=chosen.phong,
        mask=mask,
        layers=layers,
        unit_scale=scale if chosen.units == "world" else (1, 1, 1),
        sparing=sparing,
        job=job,
    )
    views = [(each, to_world) for each in ([view] if isinstance(view, View) else view)]
    planning = Planning(surface, chosen, to_world=to_world, views=views, density=density, job=job)
    notes = sparing_notes(cage, sparing, outward=True) if layers else []
    mesh = _filled(planning.result(), chosen, corner_uvs, notes, job)
    return replace(mesh, vertices=mesh.vertices + origin) if origin.any() else mesh


def _joined_cage(
    positions: Array,
    faces: Array,
    uvs: Array | None,
    normals: Array | None,
    **options: Any,
) -> tuple[Cage, Array | None, Array | None]:
    """The cage with its T-junctions closed, and the corners' UVs and normals to suit it."""
    used = faces >= 0
    offsets = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
    cage = Cage(
        positions, offsets, faces[used], corner_normals=normals, find_joints=True, **options
    )
    if not len(cage.joints):
        return cage, uvs, normals
    joints = Joints(cage)
    uvs, normals = (None if each is None else joints.corner_values(each) for each in (uvs, normals))
    cage = Cage(
        positions,
        joints.face_offsets,
        joints.corner_vertices,
        ngon_triangles=joints.ngon_triangles,
        corner_normals=normals,
        added_corners=joints.added,
        **options,
    )
    return cage, uvs, normals


def _settings(values: Mapping[str, Any], positions: Array, faces: Array) -> Settings:
    """The settings for a call. A length that the mode needs but was not given is chosen from the
    mesh's size."""
    for name in values:
        if name not in SETTINGS or SETTINGS[name].blender_only:
            raise MicrotessError(f"tessellate() has no setting {name!r}.")
    values = with_implied_mode(values)
    needed = values.get("mode", "edge_length").lower().replace("error", "tolerance")
    if len(faces) and needed in ("edge_length", "tolerance") and needed not in values:
        last = np.where(faces[:, -1] < 0, faces[:, 2], faces[:, -1])
        a, b, c, d = positions[[faces[:, 0], faces[:, 1], faces[:, 2], last]]
        area = np.linalg.norm(np.cross(c - a, d - b), axis=1).sum() / 2
        diagonal = np.linalg.norm(np.ptp(positions, axis=0))
        values = sized_defaults(float(area), float(diagonal), len(faces)) | values
    return Settings(**values)


def corner_values(
    values: ArrayLike | None, width: int, vertex_count: int, faces: Array, name: str
) -> Array | None:
    """A row for each corner, from a row for each vertex or for each entry of `faces`."""
    if values is None:
        return None
    used = faces >= 0
    if numbers(values, name).ndim == 3:
        return np.asarray(core.as_array(values, np.float32, (*faces.shape, width), name)[used])
    return np.asarray(core.as_array(values, np.float32, (vertex_count, width), name)[faces[used]])


def height_texture(height: ArrayLike | Mapping[int, ArrayLike], settings: Settings) -> Texture:
    channels = channels_for(settings.displacement, settings.channel)
    tiles = {
        tile: tuple(extract_plane("height", pixels, channel, settings.srgb) for channel in channels)
        for tile, pixels in (height if isinstance(height, Mapping) else {0: height}).items()
    }
    if not tiles or not all(
        isinstance(tile, int | np.integer) and 0 <= tile < 2001 for tile in tiles
    ):
        raise MicrotessError("A dictionary of heights needs UDIM tile numbers as its keys.")
    return Texture("height", tiles)


def height_layers(
    height: ArrayLike | Mapping[int, ArrayLike] | None,
    uvs: Array | None,
    settings: Settings,
    object_scale: tuple[float, ...] = (1, 1, 1),
) -> list[Layer]:
    """One layer for a caller's height map, or none if there is no map."""
    if height is None:
        return []
    texture, uvs = height_texture(height, settings), choose_uvs(settings, uvs, "The mesh")
    return [Layer(texture, uvs, settings, object_scale=object_scale)]


def _filled(plan: Plan, settings: Settings, uvs: Array | None, notes: list[str], job: Any) -> Mesh:
    """Fills a plan, and arranges its arrays as a Mesh."""
    cage = plan.surface.cage
    corner_count = plan.sizes["corner"]
    arrays = plan.allocate(
        ("positions", "normals", "edge_vertices", "face_offsets", "corner_vertices")
    )
    face_numbers = np.arange(cage.element_count("face"), dtype=np.int32)
    source_faces = np.empty(plan.sizes["face"], np.int32)
    carried = [(Attribute("face", face_numbers, "copy_nearest"), source_faces)]
    if uvs is not None:
        carried.append(
            (Attribute("corner", uvs, "blend_floats"), np.empty((corner_count, 2), np.float32))
        )
    plan.fill(arrays, carried, job)

    def by_face(values: Array, padding: int) -> Array:
        if not settings.quads or not plan.has_faces:
            return values.reshape(-1, 3, values.shape[1])
        sizes = np.diff(arrays["face_offsets"][:, 0], append=corner_count)
        padded = np.full((len(sizes), 4, values.shape[1]), padding, values.dtype)
        padded[np.arange(4) < sizes[:, None]] = values
        return padded

    limited = budget_warning(plan.cost, plan.density_scale, settings.max_triangles)
    return Mesh(
        vertices=arrays["positions"],
        faces=by_face(arrays.get("corner_vertices", np.empty((0, 1), np.int32)), -1)[..., 0],
        edges=arrays.get("edge_vertices", np.empty((0, 2), np.int32)),
        uvs=by_face(carried[1][1], 0) if uvs is not None and plan.has_faces else None,
        normals=by_face(arrays["normals"], 0)
        if cage.normal_domain == "corner" and plan.has_faces
        else arrays.get("normals"),
        source_faces=source_faces,
        error=plan.error,
        warnings=(*[limited] * (plan.density_scale < 1), *outcome_warnings(plan.outcome), *notes),
    )
