"""Writes a micro-mesh's channels into a result, as attributes that its material reads.

Like result.py this runs during renders, so it only calls methods.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtess.core import Array
from microtess.micro import shading
from microtess.micro.colouring import Colouring
from microtess.micro.palette import columns_of
from microtess.plan import Plan
from microtess.views import PlacedView

from ..blender import arrays
from ..inputs.snapshot import MeshAttribute, Snapshot

ATTRIBUTES = {
    "color": "Color",
    "specular": "Specular",
    "emission": "Emission",
    "roughness": "Roughness",
    "metallic": "Metallic",
    "alpha": "Alpha",
}


def cage_attributes(
    snapshot: Snapshot, material: Any, own_normals: bool
) -> dict[str, MeshAttribute]:
    """Those of the cage's attributes that a micro-mesh with this material of its own takes over."""
    attributes = dict(snapshot.attributes)
    dropped = ["sharp_face"] if own_normals else []
    if material is not None:
        dropped += ATTRIBUTES.values()
    # Without its material in a slot, the user's own are shown, and may need the UVs.
    if material is not None and material in snapshot.materials:
        slots = np.full(snapshot.topology.face_count, snapshot.materials.index(material), np.int32)
        attributes["material_index"] = MeshAttribute("face", "INT", slots)
        dropped += snapshot.uv_names()
        dropped += [name for name, each in attributes.items() if "COLOR" in each.data_type]
    return {name: each for name, each in attributes.items() if name not in dropped}


def write(
    mesh: Any,
    colouring: Colouring,
    plan: Plan,
    filled: Mapping[str, Array],
    placed_view: PlacedView | None,
) -> None:
    if plan.has_faces and "corner_patch_uvs" in filled:
        filled = {"corner_vertices": arrays.named(mesh, ".corner_vert", "INT"), **filled}
    domain, values = shading.values(colouring, plan, filled, placed_view)
    for channel, columns in columns_of(colouring.varying).items():
        name, is_colour = ATTRIBUTES[channel], columns.stop - columns.start == 3
        data_type = "FLOAT_COLOR" if is_colour else "FLOAT"
        if name not in mesh.attributes:
            mesh.attributes.new(name, data_type, domain.upper())
        target = arrays.named(mesh, name, data_type)
        if is_colour:
            target[:, :3], target[:, 3] = values[:, columns], 1
        else:
            target[:] = values[:, columns.start]
