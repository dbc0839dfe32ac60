"""Micro-meshes on the GPU. The core patch_uvs and colours their points, and the GPU poses them."""

from typing import Any

import numpy as np

from .. import core
from ..core import Array
from ..micro import shading
from ..micro.colouring import Colouring
from ..plan import Attribute, Plan
from ..views import PlacedView
from . import shaders, tables
from .meshes import Device, GpuMesh, GpuSurface, work_groups

FILLED = (
    "positions",
    "normals",
    "vertex_patches",
    "vertex_patch_uvs",
    "edge_vertices",
    "corner_vertices",
)


def _texels(xyz: Array, w: Array | float = 0) -> Array:
    texels = np.empty((len(xyz), 4), np.float32)
    texels[:, :3] = xyz
    texels[:, 3] = w
    return tables.in_blocks(texels)


class PlacedMesh:
    """An expanded micro-mesh, ready to be posed. It is painted by the colouring, filtered for
    `placed_view` if that is given, or else by the UVs."""

    def __init__(
        self,
        device: Device,
        plan: Plan,
        face_materials: Array,
        colouring: Colouring | None,
        placed_view: PlacedView | None,
        uvs: Array | None,
    ) -> None:
        self.cage = plan.surface.cage
        self._device = device
        self._pose: GpuSurface | None = None
        filled = plan.allocate([*FILLED, *shading.needs(colouring, placed_view)])
        materials: Array = np.empty(plan.sizes["face"], np.int32)
        carried = [(Attribute("face", face_materials.astype(np.int32), "copy_nearest"), materials)]
        domain = "corner"
        paint = None
        if colouring is None and uvs is not None:
            paint = np.empty((plan.sizes["corner"], 2), np.float32)
            carried.append((Attribute("corner", uvs, "blend_floats"), paint))
        plan.fill(filled, carried)
        if colouring:
            domain, values = shading.values(colouring, plan, filled, placed_view)
            paint = colouring.by_channel(values)["color"]

        corners = filled["corner_vertices"].ravel()
        ends = filled["positions"][filled["edge_vertices"][:: plan.sizes["edge"] // 4099 + 1]]
        self._spacings = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        self._starts = [0, *(3 * np.cumsum(np.bincount(materials, minlength=1))).tolist()]
        # Loose vertices come as patches after the real ones.
        patches = np.minimum(filled["vertex_patches"].ravel(), len(self.cage.patch_corners) - 1)
        patch_uvs = filled["vertex_patch_uvs"]
        if self.cage.normal_domain == "corner":
            if paint is not None and domain == "point":
                paint = paint[corners]
            patch_uvs = patch_uvs[corners]
            patches = patches[corners]
            corners = np.arange(len(corners))
        if (np.diff(materials) < 0).any():
            order = np.argsort(np.repeat(materials, 3), kind="stable")
            corners = corners[order]
            paint = paint[order] if paint is not None and domain == "corner" else paint

        self._count = len(patch_uvs)
        self._by_corner = domain == "corner"
        self._given = {
            "patch_uvs": device.table(_texels(patch_uvs, tables.stored_indices(patches))),
            "normals": device.table(_texels(filled.get("normals", 0 * patch_uvs))),
            "rest_patches": device.table(tables.patches(plan.surface, None, core.new_job())),
        }
        self._made: dict[str, Any] = {
            "corners": device.table(tables.in_blocks(tables.stored_indices(corners)[:, None])),
            "points": device.image(tables.rows_for(self._count, "density", tables.BLOCK), 4),
        }
        if paint is not None:
            name, table = ("colours", _texels) if colouring else ("uvs", tables.in_blocks)
            self._made[name] = device.table(table(paint))

    def mesh(self, pose: GpuSurface) -> GpuMesh:
        """The mesh in a pose, which may be any of the plan's cage."""
        if pose is not self._pose and self._starts[-1]:
            program = shaders.posing()
            self._device.compute(
                program,
                pose.textures | self._given | self._made,
                program.pack({"counts": (self._count,)}),
                work_groups(self._count),
            )
        self._pose = pose
        triangles = self._starts[-1] // 3
        return GpuMesh(self._made, self._starts, self._spacings, triangles, False, self._by_corner)
