"""Renders a material through Cycles into an image with a cell for each triangle, so that the mesh
needs no UVs of its own, and its samples fall on pixels."""

from collections.abc import Callable
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.micro.appearance import Picture
from microtess.settings import MAX_LEVEL
from microtess.textures import Texture, extract_plane

from ..blender import arrays, cycles_bake, meshes
from ..inputs.snapshot import Snapshot

SAMPLES, MOST_SIDE, PADDING = 1_000_000, 8192, 3
CORNERS = np.array([(0, 0), (1, 0), (0, 1)])
# In pixels. Grown by this, a triangle surely covers the pixel centres on its sides.
GROWTH = np.array([(-1, -1), (3, -1), (-1, 3)]) * 0.02


def _shelve(sizes: Array) -> tuple[Array, int]:
    """Origins for squares, in rows of one size each, and the side of an image that holds them."""
    width = max(int(np.sqrt((sizes.astype(float) ** 2).sum()) * 1.05), int(sizes.max()))
    origins, top = np.zeros((len(sizes), 2), np.int64), 0
    for size in np.unique(sizes).tolist():
        rows, columns = np.divmod(np.arange((sizes == size).sum()), width // size)
        origins[sizes == size] = np.column_stack([columns * size, top + rows * size])
        top += (int(rows[-1]) + 1) * size
    return origins, max(width, top)


class Atlas:
    def __init__(
        self, obj: Any, snapshot: Snapshot, corners: Array, faces: Array, areas: Array
    ) -> None:
        self._obj, self._snapshot, self._corners, self._faces = obj, snapshot, corners, faces
        wanted = np.sqrt(2 * SAMPLES * areas / max(areas.sum(), 1e-30))
        self._segments = 2 ** np.round(np.log2(wanted.clip(1, 1 << MAX_LEVEL))).astype(np.int64)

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
        self, material: Any, chosen: Array, kind: str, width: int, prepare: Callable[[Any], None]
    ) -> Picture:
        """Renders the material on the chosen triangles. `kind` is one of Cycles' bake types."""
        segments = self._segments[chosen]
        origins, side = _shelve(segments + PADDING)
        if side > MOST_SIDE:
            raise MicrotessError(
                f"The mesh has too many faces to bake the nodes of '{material.name}'; bake them to "
                "an image or a colour attribute first."
            )
        pixels = origins[:, None] + 1.5 + CORNERS * segments[:, None, None]
        mesh = self._stand_in(chosen)
        try:
            image = cycles_bake.render(
                self._obj,
                mesh,
                material,
                prepare,
                np.ones(len(segments), bool),
                ((pixels + GROWTH) / side).reshape(-1, 2),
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
        return Picture(Texture(material.name, {0: planes}), uvs, "extend", segments=self._segments)
