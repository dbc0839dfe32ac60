"""Writes a micro-mesh's channels into a result, as attributes that its material reads.

Like result.py this runs during renders, so it only calls methods.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microtess import Micromesh
from microtess.core import Array
from microtess.micro import shading
from microtess.micro.palette import SAMPLED, TILT, columns_of
from microtess.plan import Plan
from microtess.views import PlacedView

from ..blender import arrays
from ..inputs.snapshot import MeshAttribute, Snapshot

ATTRIBUTES = {name: name.replace("_", " ").title().replace("Ior", "IOR") for name in SAMPLED}
TILT_SPACE = "Tilt Space"
"""Beside the tilts: each vertex's place in the pose that they are for; see micro/tilt_nodes.py."""


def cage_attributes(
    snapshot: Snapshot, material: Any, own_normals: bool
) -> dict[str, MeshAttribute]:
    """Those of the cage's attributes that a micro-mesh with this material of its own takes over."""
    attributes = dict(snapshot.attributes)
    dropped = ["sharp_face"] if own_normals else []
    if material is not None:
        dropped += [*ATTRIBUTES.values(), TILT_SPACE]
    # Without its material in a slot, the user's own are shown, and may need the UVs.
    if material is not None and material in snapshot.materials:
        slots = np.full(snapshot.topology.face_count, snapshot.materials.index(material), np.int32)
        attributes["material_index"] = MeshAttribute("face", "INT", slots)
        dropped += snapshot.uv_names()
        dropped += [name for name, each in attributes.items() if "COLOR" in each.data_type]
    return {name: each for name, each in attributes.items() if name not in dropped}


def write(
    mesh: Any,
    model: Micromesh,
    plan: Plan,
    filled: Mapping[str, Array],
    placed_view: PlacedView | None,
) -> None:
    colouring = model.colouring
    assert colouring
    if plan.has_faces and "corner_patch_uvs" in filled:
        filled = {"corner_vertices": arrays.named(mesh, ".corner_vert", "INT"), **filled}
    domain, values = shading.values(colouring, plan, filled, placed_view)
    for channel, columns in columns_of(colouring.varying).items():
        name, own = ATTRIBUTES[channel], values[:, columns]
        if channel == TILT:
            _target(mesh, name, "FLOAT_VECTOR", domain)[:] = own
        elif own.shape[1] == 3:
            target = _target(mesh, name, "FLOAT_COLOR", domain)
            target[:, :3], target[:, 3] = own, 1
        else:
            _target(mesh, name, "FLOAT", domain)[:] = own[:, 0]
    if colouring.tilts is not None:
        owners, base_mesh = shading.vertex_triangles(plan, filled), model.base_mesh
        places = model.points[model.lattice.locate(owners, filled["vertex_patch_uvs"][:, :2])]
        # Shaders take small differences of these, which is most exact around 0 and at a size of 1.
        centred = (places - base_mesh.positions.mean(axis=0)) / base_mesh.diagonal
        _target(mesh, TILT_SPACE, "FLOAT_VECTOR", "point")[:] = centred


def _target(mesh: Any, name: str, data_type: str, domain: str) -> Array:
    if name not in mesh.attributes:
        mesh.attributes.new(name, data_type, domain.upper())
    return arrays.named(mesh, name, data_type)
