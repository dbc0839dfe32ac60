"""Baking in one call: arrays in, a micro-mesh out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import core
from ..arguments import numbers
from ..cage import Cage
from ..core import Array
from ..errors import MicrotessError
from ..layers import Layer
from ..progress import finish
from ..settings import SETTINGS, SHAPING, Settings
from ..surface import Surface
from ..tessellation import corner_values, height_layers
from ..textures import Texture, extract_plane
from .appearance import Appearance, CornerValues, Material, Picture, Source
from .baking import Baked, Options, draft, with_palettes
from .base_mesh import BaseMesh
from .dense.source import Dense
from .palette import DEFAULTS
from .sources import Relief


def _triangles(vertices: ArrayLike, faces: ArrayLike, name: str) -> tuple[Array, Array]:
    positions = core.as_array(vertices, np.float32, (-1, 3), f"the {name} vertices")
    triangles = core.as_array(faces, np.int32, (-1, 3), f"the {name} faces")
    core.check_indices(triangles, len(positions), f"{name} mesh")
    return positions, triangles


def _source(
    name: str, given: ArrayLike, positions: Array, triangles: Array, uvs: Array | None
) -> Source:
    """A channel from a constant, a value for each vertex or an image, as its shape says."""
    values = numbers(given, name)
    width = len(DEFAULTS[name])
    if values.ndim <= width // 3:
        constant = np.full(width, values) if values.ndim == 0 else values
        return tuple(core.as_array(constant, float, (width,), name).tolist())
    if values.ndim == width // 3 + 1:
        rows = core.as_array(
            values[:, None] if width == 1 else values, np.float32, (len(positions), width), name
        )
        return CornerValues(rows[triangles])
    if uvs is None:
        raise MicrotessError(f"The {name} image needs UVs; give them.")
    is_srgb = width == 3 and values.dtype.kind == "u"
    planes = (
        extract_plane(name, values, each, is_srgb)
        for each in (("red", "green", "blue") if width == 3 else ("mean",))
    )
    return Picture(Texture(name, {0: tuple(planes)}), uvs)


def bake(
    vertices: ArrayLike,
    faces: ArrayLike,
    *,
    high: tuple[ArrayLike, ArrayLike] | None = None,
    uvs: ArrayLike | None = None,
    normals: ArrayLike | None = None,
    flat: bool = False,
    height: ArrayLike | Mapping[int, ArrayLike] | None = None,
    name: str = "Micro-mesh",
    **more: Any,
) -> Baked:
    """Bakes a cage of triangles from a height map, or from the vertices and faces of `high`.

    The other keywords are the fields of `Options`, the channels of a palette, and the settings
    that shape a surface. With `high`, the UVs and channels are its own.
    """
    options = Options(**{key: more.pop(key) for key in Options.__dataclass_fields__ if key in more})
    channels = {key: more.pop(key) for key in DEFAULTS if key in more}
    for key in more:
        if key not in SHAPING or SETTINGS[key].blender_only:
            raise MicrotessError(f"bake() has no setting {key!r}.")
    settings = Settings(**more)
    if settings.displacement != "height" or (high and height is not None):
        raise MicrotessError(
            "Give either a height map or a dense mesh; tessellate anything else first."
        )
    positions, triangles = _triangles(vertices, faces, "cage's")
    painted = _triangles(*high, "dense") if high else (positions, triangles)
    corner_uvs = corner_values(uvs, 2, len(painted[0]), painted[1], "the UVs")
    corner_normals = (
        None if high else corner_values(normals, 3, len(positions), triangles, "the normals")
    )
    cage = Cage(
        positions,
        np.arange(0, triangles.size + 1, 3),
        triangles.ravel(),
        corner_normals=corner_normals,
        flat_faces=np.full(len(triangles), flat and not high),
        round_flat=settings.phong > 0 or bool(high),
    )

    def displaced(by: Settings) -> tuple[Surface, Sequence[Layer]]:
        layers = height_layers(height, corner_uvs, by)
        return Surface(cage, corner_normals=corner_normals, phong=by.phong, layers=layers), layers

    surface, layers = displaced(settings)
    unfiltered = None
    if options.level is None and layers:
        unfiltered = displaced(dataclasses.replace(settings, filter=0))[0]
    # Leave out the faces that have collapsed, since they have no patch.
    kept = np.arange(len(painted[1])) if high else cage.patch_corners[:, 0] // 3
    by_face = None if corner_uvs is None else corner_uvs.reshape(-1, 3, 2)[kept]
    sources = {
        key: _source(key, value, painted[0], painted[1][kept], by_face)
        for key, value in channels.items()
    }
    appearance = (
        Appearance([Material(name, sources)], np.zeros(len(kept), np.int32)) if sources else None
    )
    source = (
        Dense(BaseMesh.of(surface, own_normals=True), *painted, appearance, name)
        if high
        else Relief(surface, layers, None, appearance, unfiltered)
    )
    return with_palettes([finish(draft(name, source, options))], options)[0]
