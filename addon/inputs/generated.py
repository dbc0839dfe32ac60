"""Generated coordinates: where each vertex lies before deformation, in the texture space."""

import numpy as np

from microtess.core import Array
from microtess.keys import unchanging

from ..blender import arrays
from . import stack
from .evaluated import Evaluated, cage_mesh

# The modifiers that only move vertices. Blender leaves them out of these coordinates.
DEFORMING = (
    *("ARMATURE", "CAST", "CLOTH", "COLLISION", "CORRECTIVE_SMOOTH", "CURVE", "DISPLACE", "HOOK"),
    *("LAPLACIANDEFORM", "LAPLACIANSMOOTH", "LATTICE", "MESH_CACHE", "MESH_DEFORM", "SHRINKWRAP"),
    *("SIMPLE_DEFORM", "SMOOTH", "SOFT_BODY", "SURFACE", "SURFACE_DEFORM", "WARP", "WAVE"),
)


def _undeformed(at: Evaluated, index: int, as_rendered: bool, posed: Array) -> Array:
    above, keys = at.above[:index], at.obj.original.data.shape_keys
    deforming = [number for number, each in enumerate(above) if each.type in DEFORMING]
    if not deforming and not keys:
        return posed
    if len(deforming) == len(above):
        return stack.own_vertices(at.obj)
    blocks = keys.evaluated_get(at.depsgraph).key_blocks if keys else None
    muted = arrays.read(blocks, "mute", bool) if blocks else np.zeros(0, bool)
    try:
        if blocks:
            arrays.write_flags(blocks, "mute", np.ones_like(muted))
        with cage_mesh(at.obj, index, at.depsgraph, as_rendered, left_out=deforming) as mesh:
            return arrays.named(mesh, "position", "FLOAT_VECTOR").copy()
    finally:
        if blocks:
            arrays.write_flags(blocks, "mute", muted)


def _texture_space(at: Evaluated) -> tuple[Array, Array]:
    """Its middle, and half its size."""
    mesh, own = at.obj.original.data, stack.own_vertices(at.obj)
    if not mesh.use_auto_texspace or not len(own):
        return np.array(mesh.texspace_location), np.array(mesh.texspace_size)
    low, high = own.min(axis=0), own.max(axis=0)
    return (low + high) / 2, np.where(high > low, np.maximum((high - low) / 2, 1e-5), 1)


def read(at: Evaluated, index: int, as_rendered: bool, posed: Array) -> Array:
    """For the mesh above modifier `index`, whose vertices are `posed`."""
    positions = _undeformed(at, index, as_rendered, posed)
    # Where deformation changes the topology, as before a Boolean, Blender also takes the pose.
    positions = positions if len(positions) == len(posed) else posed
    middle, half = _texture_space(at)
    scale = np.divide(0.5, half, out=np.zeros(3), where=half != 0)
    return unchanging(((positions - middle) * scale + 0.5).astype(np.float32))
