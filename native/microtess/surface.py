"""One pose of a cage, smoothed and displaced."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import core
from .cage import Cage
from .core import Array
from .errors import MicrotessError
from .layers import Layer, ProgramLayer, prepare
from .textures import Cache

if TYPE_CHECKING:
    from .micro.base_mesh import Bands
    from .micro.lattice import Lattice
    from .solid.sparing import Sparing


LONGEST_MITRE = 3
HALF_EDGE_LAYOUTS = {
    **dict.fromkeys(("corners", "vertices", "edges", "next"), (np.int32, 1)),
    "masks": (np.float32, 1),
    "normals": (np.float32, 3),
}


def sphere_around(points: Array) -> tuple[Array, float]:
    if not len(points):
        return np.zeros(3), 0
    centre = (points.min(axis=0).astype(float) + points.max(axis=0)) / 2
    return centre, float(np.linalg.norm(points - centre, axis=1).max())


@dataclass(frozen=True)
class MicroHeights:
    """What displaces a micro-mesh, in place of layers."""

    lattice: "Lattice"
    values: Array
    patch_triangles: Array
    own_normals: bool
    bands: "Bands | None" = None

    def spared_faces(self, cage: Cage) -> Array | None:
        if not (self.bands and self.bands.spared.any()):
            return None
        spared = np.zeros(cage.element_count("face"), bool)
        spared[cage.per_corner(np.arange(len(spared)))[cage.patch_corners[:, 0]]] = (
            self.bands.spared[self.patch_triangles]
        )
        return spared

    def fields(self, cage: Cage) -> dict[str, Any]:
        """The micro-mesh's fields of mt_surface_desc."""
        wanted = (
            (self.values, np.float32, self.lattice.size),
            (self.patch_triangles, np.int32, len(cage.patch_corners)),
        )
        if any(
            core.as_array(array, dtype, (size,), "the heights") is not array
            for array, dtype, size in wanted
        ):
            raise MicrotessError("The heights and their triangles must be plain 32-bit arrays.")
        if self.bands and len(self.bands.sides) != len(self.lattice.levels):
            raise MicrotessError("The bands are not for the micro-mesh's triangles.")
        return {
            "lattice": self.lattice.handle,
            "heights": core.pointer(self.values),
            "height_bound": max(
                float(self.values.max(initial=0)), -float(self.values.min(initial=0))
            ),
            "patch_triangles": core.pointer(self.patch_triangles),
            "own_normals": self.own_normals,
            "side_bands": core.pointer(self.bands.sides if self.bands else None),
            "band_relief": list(self.bands.relief if self.bands else (0, 0)),
        }


class Surface:
    """The core's surface for one pose. mt_surface_desc in microtess.h describes the arguments.
    `maps` caches prefiltered maps from one surface to the next."""

    def __init__(
        self,
        cage: Cage,
        *,
        positions: ArrayLike | None = None,
        corner_normals: ArrayLike | None = None,
        phong: float = 0.0,
        mask: ArrayLike | None = None,
        layers: Sequence[Layer | ProgramLayer] = (),
        face_layers: ArrayLike | None = None,
        unit_scale: Sequence[float] = (1.0, 1.0, 1.0),
        reference: "Surface | None" = None,
        micro: MicroHeights | None = None,
        sparing: "Sparing | None" = None,
        outward: bool = True,
        keeps_normals: bool = False,
        maps: Cache[Any] | None = None,
        job: Any = None,
    ) -> None:
        vertices = cage.element_count("point")
        corners = cage.element_count("corner")
        self.cage = cage
        self.phong = phong
        self.unit_scale = unit_scale
        self._reference = reference
        self.positions = core.as_array(
            cage.positions if positions is None else positions,
            np.float32,
            (vertices, 3),
            "the vertices",
        )
        are_ignored = cage.looks_flat and not keeps_normals
        self.custom_normals = core.optional_array(
            None if are_ignored else corner_normals, np.float32, (corners, 3), "the normals"
        )
        self.mask = core.optional_array(mask, np.float32, (vertices,), "the mask")
        if self.mask is not None and not np.abs(self.mask).max(initial=0) < 1e9:
            raise MicrotessError("The mask has values that are not finite, or huge; repair them.")
        self.micro = micro
        self._source_layers = layers
        self.has_vectors = any(layer.settings.displacement != "height" for layer in layers)
        self._face_layers = core.optional_array(
            face_layers, np.int32, (cage.element_count("face"),), "the face layers"
        )
        self._prepared = [
            prepare(
                layer,
                cage,
                None if self._face_layers is None else self._face_layers == index,
                maps or Cache(0),
            )
            for index, layer in enumerate(layers)
        ]
        self._layers = core.ffi.new("mt_layer[]", [layer.fields for layer in self._prepared])
        spared = micro.spared_faces(cage) if micro else sparing.faces if sparing else None
        self.spared_faces = core.optional_array(
            spared, bool, (cage.element_count("face"),), "the faces"
        )
        description = core.new(
            "mt_surface_desc",
            positions=core.pointer(self.positions),
            corner_normals=core.pointer(self.custom_normals),
            mask=core.pointer(self.mask),
            layers=self._layers,
            layer_count=len(layers),
            face_layers=core.pointer(self._face_layers),
            reference=reference.handle if reference else core.ffi.NULL,
            phong=phong,
            unit_scale=list(unit_scale),
            spared_faces=core.pointer(self.spared_faces),
            fade=sparing.fade * float(np.mean(unit_scale)) if sparing else 0,
            up=list(sparing.up if sparing else (0, 0, 0)),
            outward=outward,
            keeps_normals=keeps_normals,
            **(micro.fields(cage) if micro else {}),
        )
        lib = core.library()
        handle = core.ffi.new("mt_surface **")
        status = lib.mt_surface_create(cage.handle, description, job or core.new_job(), handle)
        core.check(status, "mesh")
        self.handle: Any = core.ffi.gc(handle[0], lib.mt_surface_free)
        sectors = lib.mt_surface_get_sectors(self.handle)
        stiffness = lib.mt_surface_get_stiffness(self.handle)
        self.sectors = core.lent(sectors, np.int32, (corners,), self.handle) if sectors else None
        """Per corner, if any patch is upright."""
        self.stiffness = (
            core.lent(stiffness, np.float32, (cage.edge_count,), self.handle) if stiffness else None
        )

    @property
    def following_outputs(self) -> tuple[str, ...]:
        """The outputs of a fill, besides patches and patch UVs, that moving it with the cage
        needs."""
        if self.sectors is not None:
            return "vertex_tangent_offsets", "vertex_band_terms"
        return ("vertex_tangent_offsets",) if self.has_vectors else ()

    def write_half_edges(self, **targets: Array) -> None:
        """Writes the half-edge table to the start of the given arrays, one for each field of
        mt_half_edges."""
        rows = self.cage.half_edge_count
        if targets.keys() != HALF_EDGE_LAYOUTS.keys() or not all(
            targets[name].dtype == dtype
            and targets[name].size >= rows * width
            and targets[name].flags.carray
            for name, (dtype, width) in HALF_EDGE_LAYOUTS.items()
        ):
            raise MicrotessError(
                f"Each table of half-edges must be a writable block of {rows} rows."
            )
        half_edges = core.new(
            "mt_half_edges", **{name: core.pointer(each) for name, each in targets.items()}
        )
        core.check(
            core.library().mt_surface_write_half_edges(self.handle, half_edges, core.new_job()),
            "mesh",
        )

    def bounding_sphere(self) -> tuple[Array, float]:
        """The centre and radius of a sphere that no displacement leaves."""
        centre, radius = sphere_around(self.positions)
        heights = [layer.largest_displacement() for layer in self._source_layers]
        heights += [float(np.abs(self.micro.values).max())] if self.micro else []
        mask = 1 if self.mask is None else float(np.abs(self.mask).max(initial=0))
        # Vectors add a part along the surface, and Phong bulges by less than half the radius.
        longest = (LONGEST_MITRE + 2 * self.has_vectors) / max(min(self.unit_scale), 1e-12)
        return centre, radius * (1 + self.phong / 2) + max(heights, default=0) * mask * longest

    def measure_detail(self, tolerance: float) -> Array:
        """For each patch, how many cells across it its program needs to stay within a distance."""
        cells = np.empty(len(self.cage.patch_corners), np.float32)
        status = core.library().mt_surface_measure_detail(
            self.handle, tolerance, core.new_job(), core.pointer(cells)
        )
        core.check(status, "mesh")
        return cells

    def control_normals(self, corners: Array) -> Array:
        """The normals that these corners are smoothed and displaced by."""
        fans = self.cage.corner_fans
        address = core.library().mt_surface_get_normals(self.handle)
        return core.view_of(address, np.float32, (len(fans), 3)).take(fans.take(corners), axis=0)
