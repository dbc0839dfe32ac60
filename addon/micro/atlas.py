"""Renders a material through Cycles into an image with half a cell for each triangle, so that the
mesh needs no UVs of its own, and its samples fall on pixels."""

from collections.abc import Callable
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.micro.appearance import Picture
from microtess.micro.levels import unrounded
from microtess.settings import MAX_LEVEL
from microtess.textures import Texture, extract_plane

from ..blender import arrays, cycles_bake, meshes
from ..inputs.snapshot import Snapshot

SAMPLES, MOST_SIDE = 1_000_000, 8192
# In pixels: a margin round each cell, and a gap along the diagonal between its two triangles.
PADDING = 5
CORNERS = np.array([(0, 0), (1, 0), (0, 1)])
# In pixels. Grown by this, a triangle surely covers the pixel centres on its sides.
GROWTH = np.array([(-1, -1), (3, -1), (-1, 3)]) * 0.005


def _lay_out(segments: Array) -> tuple[Array, Array, int]:
    """The pixel of each triangle's first corner; 1, or -1 if it is turned over; and the side of an
    image that holds them all. Two triangles of one size share a square, and a row has one size."""
    sizes = segments + PADDING
    width = max(int(np.sqrt((sizes.astype(float) ** 2).sum() / 2) * 1.05), int(sizes.max()))
    origins, ways = np.zeros((len(sizes), 2)), np.ones(len(sizes))
    top = right = 0
    for size in np.unique(sizes).tolist():
        here = sizes == size
        cells, is_upper = np.divmod(np.arange(here.sum()), 2)
        rows, columns = np.divmod(cells, width // size)
        inset = np.where(is_upper, size - 1.5, 1.5)[:, None]
        origins[here] = np.column_stack([columns * size, top + rows * size]) + inset
        ways[here] = 1 - 2 * is_upper
        top += (int(rows[-1]) + 1) * size
        right = max(right, (int(columns.max()) + 1) * size)
    return origins, ways, max(right, top)


class Atlas:
    def __init__(
        self, obj: Any, snapshot: Snapshot, corners: Array, faces: Array, areas: Array
    ) -> None:
        self._obj, self._snapshot, self._corners, self._faces = obj, snapshot, corners, faces
        self._by_area = np.sqrt(2 * SAMPLES * areas / max(areas.sum(), 1e-30))
        self.is_lowered = False
        """Whether a render had less room than its images' texels need."""

    def _stand_in(self, chosen: Array) -> Any:
        snapshot, corners = self._snapshot, self._corners[chosen]
        mesh = meshes.from_triangles(
            "Bake", snapshot.pose.positions, snapshot.topology.corner_vertices[corners]
        )
        sources = {"point": slice(None), "corner": corners.ravel(), "face": self._faces[chosen]}
        for name, attribute in snapshot.attributes.items():
            if (
                attribute.domain in sources
                and not name.startswith(".")
                and name not in mesh.attributes
            ):
                arrays.new_attribute(mesh, name, attribute.data_type, attribute.domain)[:] = (
                    attribute.values[sources[attribute.domain]]
                )
        if snapshot.roles.render_uv:
            mesh.uv_layers[snapshot.roles.render_uv].active_render = True
        mesh.attributes.default_color_name = snapshot.roles.render_color
        data = self._obj.data
        mesh.use_auto_texspace = False
        mesh.texspace_location, mesh.texspace_size = data.texspace_location, data.texspace_size
        return mesh

    def render(
        self,
        material: Any,
        chosen: Array,
        kind: str,
        width: int,
        prepare: Callable[[Any], None],
        texels: Array,
    ) -> Picture:
        """Renders the material on the chosen triangles. `kind` is one of Cycles' bake types, and
        `texels` has those along each triangle's longest side, of the finest image that is used."""
        wanted = unrounded(np.maximum(self._by_area, texels * chosen).clip(1, 1 << MAX_LEVEL))
        for drop in np.arange(0, MAX_LEVEL + 1, 0.25):
            every = 2 ** np.floor(wanted - drop).clip(0).astype(np.int64)
            origins, ways, side = _lay_out(every[chosen])
            if side <= MOST_SIDE:
                break
            self.is_lowered = True
        else:
            raise MicrotessError(
                f"The mesh has too many faces to bake the nodes of '{material.name}'; bake them to "
                "an image or a colour attribute first."
            )
        segments, ways = every[chosen], ways[:, None, None]
        pixels = origins[:, None] + CORNERS * segments[:, None, None] * ways
        mesh = self._stand_in(chosen)
        try:
            image = cycles_bake.render(
                self._obj,
                mesh,
                material,
                prepare,
                np.ones(len(segments), bool),
                ((pixels + GROWTH * ways) / side).reshape(-1, 2),
                side,
                kind,
                margin=1,
            )
        finally:
            bpy.data.meshes.remove(mesh)
        uvs = np.zeros((len(chosen), 3, 2), np.float32)
        uvs[chosen] = pixels / side
        channels = ("red", "green", "blue") if width == 3 else ("luminance",)
        planes = tuple(extract_plane(material.name, image, each, False) for each in channels)
        return Picture(Texture(material.name, {0: planes}), uvs, "extend", segments=every)
