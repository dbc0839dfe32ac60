"""Which of the core's outputs and of the cage's attributes a result holds."""

import numpy as np

from microtess import core
from microtess.plan import Attribute, Plan

from ..inputs.snapshot import MeshAttribute, Topology
from ..modifier import tables
from ..modifier.tables import COORDINATES, REST_NORMAL, attribute_name
from .stages import Carried

# For each of the core's outputs, the name and type of the attribute that takes it.
BUILT_IN = {
    "positions": ("position", "FLOAT_VECTOR"),
    "edge_vertices": (".edge_verts", "INT32_2D"),
    "corner_vertices": (".corner_vert", "INT"),
    "corner_edges": (".corner_edge", "INT"),
}
ADDED = {"normals": ("custom_normal", "FLOAT_VECTOR")} | {
    name: (attribute_name(name), kind) for name, kind in COORDINATES.items()
}
# For each attribute that render materials may read, the core's output.
FOR_SHADING = {
    tables.REST_NORMAL: "vertex_base_normals",
    tables.REST_POSITION: "vertex_bases",
    tables.SPARED: "vertex_spared_shares",
}
ADDED |= {
    output: (name, "FLOAT" if name == tables.SPARED else "FLOAT_VECTOR")
    for name, output in FOR_SHADING.items()
}
KINDS = BUILT_IN | ADDED
# The outputs that need no evaluation of the surface.
LAYOUT = (
    "edge_vertices",
    "corner_vertices",
    "corner_edges",
    "face_offsets",
    "face_patches",
    "corner_patch_uvs",
)
SURFACE = (
    *FOR_SHADING.values(),
    "positions",
    "normals",
    "vertex_normals",
    "vertex_patch_uvs",
    "vertex_tangent_offsets",
    "vertex_band_terms",
)
AT_CAGE_VERTICES = ("crease_vert", "bevel_weight_vert")
BLENDED = ("FLOAT", "FLOAT2", "FLOAT_VECTOR", "FLOAT4", "FLOAT_COLOR")


def for_core(name: str, attribute: MeshAttribute, topology: Topology, plan: Plan) -> Attribute:
    """A cage's attribute, with the way in which the core is to carry it over."""
    domain, values, cage = attribute.domain, attribute.values, plan.surface.cage
    carry = "blend_floats" if attribute.data_type in BLENDED else "copy_nearest"
    carry = "blend_srgb_bytes" if attribute.data_type == "BYTE_COLOR" else carry
    if domain == "edge" and name != "sharp_edge":
        values = cage.edge_values(values[topology.corner_edges], values[topology.loose_edges])
    elif name in AT_CAGE_VERTICES:
        carry = "copy_exact"
    elif domain == "point" and plan.has_faces and cage.splits_at_welds(values):
        domain = "corner"
        values = values[cage.corner_vertices]
    return Attribute(domain, values, carry)


def _sharp_edges(carried: Carried, plan: Plan) -> core.Array:
    cage, spared = plan.surface.cage, plan.surface.spared_faces
    if not carried.smooths_flat:
        return cage.sharp_edges
    # Without flat faces, marks are only how an importer stored flat shading.
    sharp = cage.folded_edges | (cage.sharp_edges & cage.flat_faces.any())
    if spared is None:
        return np.asarray(sharp)
    # A spared face stays coarse, so the relief beside it must not tilt its normals.
    loose = np.zeros(len(cage.loose_edges), bool)
    inside, outside = (
        cage.edge_values(cage.per_corner((spared != 0) == side), loose) for side in (True, False)
    )
    return np.asarray(sharp | (inside & outside))


def needed_attributes(carried: Carried, plan: Plan) -> dict[str, MeshAttribute]:
    """Those that the result has a domain and a use for, in the order in which to make them."""
    sharp = MeshAttribute("edge", "BOOLEAN", _sharp_edges(carried, plan))
    needed = {
        name: attribute
        for name, attribute in {**carried.attributes, "sharp_edge": sharp}.items()
        if attribute.domain in plan.domains and not (name == "sharp_face" and carried.smooths_flat)
    }
    for name in ("sharp_edge", "sharp_face", "material_index"):
        if name in needed and not needed[name].values.any():
            del needed[name]
    # The first colours to be made are the ones that render.
    first = {name: each for name, each in needed.items() if name == carried.roles.render_color}
    return first | needed


def base_domain(plan: Plan) -> str:
    """The coarsest that can hold the undisplaced surface's normals."""
    cage = plan.surface.cage
    if cage.normal_domain:
        return cage.normal_domain
    if cage.is_rounded:
        return "corner" if cage.folded_edges.any() else "point"
    return "face"


def has_blended_normals(carried: Carried, plan: Plan) -> bool:
    """Whether base normals are carried over like an attribute. The core writes only vertices'."""
    return REST_NORMAL in carried.for_shading and base_domain(plan) != "point"


def base_normals(plan: Plan, topology: Topology) -> Attribute:
    domain = base_domain(plan)
    corners = (
        np.arange(len(topology.corner_vertices))
        if domain == "corner"
        else topology.face_offsets[:-1]
    )
    return Attribute(domain, plan.surface.control_normals(corners), "blend_floats")


def outputs(plan: Plan, carried: Carried, is_bound: bool) -> list[str]:
    """The names of the core's outputs that the result stores."""
    names = [name for name in (*BUILT_IN, "face_offsets") if name in plan.outputs()]
    if is_bound:
        names += ["vertex_patches", "vertex_patch_uvs", *plan.surface.following_outputs]
    if carried.normals:
        names.append("normals")
    names += [output for name, output in FOR_SHADING.items() if name in carried.for_shading]
    if has_blended_normals(carried, plan):
        names.remove(FOR_SHADING[REST_NORMAL])
    domain = base_domain(plan)
    if is_bound and domain != "point" and (carried.normals or has_blended_normals(carried, plan)):
        names += ["face_patches", *["corner_patch_uvs"] * (domain == "corner")]
    if is_bound and domain == "corner" and carried.normals:
        names.append("vertex_normals")
    return names
