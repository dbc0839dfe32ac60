"""The hidden data that Python writes and the node tree reads. Changing it needs a new FORMAT.

A binding is a mesh used as a set of tables. Its point attributes have a row for each vertex,
corner or half-edge of the cage. Half-edge 4 x patch + k leaves the patch's corner k, and a
triangle repeats its last. The binding's single edge holds the metadata.

An *unbound* result cannot follow its cage. It has no COORDINATES, and its binding has only the
FITTING_COLUMNS.
"""

import enum
import functools

from ..blender.graph import Graph, Value

FORMAT = 2


class Source(enum.IntEnum):
    """Where a modifier's result is."""

    NONE = 0
    LIVE = 1
    TWIN = 2
    """The live pair of another modifier, which needs the same result."""
    SAVED = 3


VERTEX_COLUMNS = {"welded": "INT"}
CORNER_COLUMNS = {"vertex": "INT", "face": "INT", "fan": "INT", "solid": "BOOLEAN"}
HALF_EDGE_COLUMNS = {
    "half_edge_corner": "INT",
    "half_edge_vertex": "INT",
    "half_edge_edge": "INT",
    "half_edge_next": "INT",
    "half_edge_mask": "FLOAT",
    "half_edge_normal": "FLOAT_VECTOR",
}
COLUMNS = VERTEX_COLUMNS | CORNER_COLUMNS | HALF_EDGE_COLUMNS
FITTING_COLUMNS = ("welded", "vertex", "face")
# These are written only where they are needed, and read as zeros elsewhere.
RARE_COLUMNS = {
    "sector": "INT",  # Per corner.
    "half_edge_stiffness": "FLOAT",
    # Where the corner was added at a joint: 1 more than a corner of the live cage at its vertex.
    "half_edge_joint": "INT",
}
FOR_NODES = {
    "built": "BOOLEAN",
    "vertex_count": "INT",
    "corner_count": "INT",
    "patch_count": "INT",
    "phong": "FLOAT",
    "inverse_scale": "FLOAT_VECTOR",
    "unweld_distance": "FLOAT",
    "custom_normals": "BOOLEAN",
    "creased": "BOOLEAN",
    "point_normals": "BOOLEAN",
    "corner_normals": "BOOLEAN",
    "tangent_offsets": "BOOLEAN",
    "base_normals": "INT",
    "face_normals": "BOOLEAN",
    "upright": "BOOLEAN",
    "only_triangles": "BOOLEAN",
}
FOR_PYTHON = {
    # The nodes read the first two as well.
    "turned_normals": "BOOLEAN",
    "unbound": "BOOLEAN",
    "limited": "BOOLEAN",
    "triangles": "INT",
    "budget": "INT",
    "density_scale": "FLOAT",
    "error": "FLOAT",
    "capped": "INT",
    "lowered": "INT",
    "crossings": "INT",
    "seconds": "FLOAT",
    "key": "INT32_2D",
    "layout_key": "INT32_2D",
}
METADATA = FOR_NODES | FOR_PYTHON

# What the add-on asks the node tree to show. It lies beside the metadata of the live binding.
# "plain" says that no render engine is looking, so the result keeps the user's own materials.
# "fleeting" says that nothing is likely to keep the mesh either, and "draft" that the next change
# is about to come. "rigid" says that the add-on will answer any move of the cage with a new result,
# so following it would be wasted. "trusted" holds only for one evaluation by the add-on, which has
# just made the result for this very cage, and so leaves out the modifiers above. "hands_back"
# has a rigid cage that has moved leave the modifier as it came, for the add-on to read.
REQUEST = {
    "source": "INT",
    "failed": "BOOLEAN",
    "attended": "BOOLEAN",
    "plain": "BOOLEAN",
    "fleeting": "BOOLEAN",
    "draft": "BOOLEAN",
    "rigid": "BOOLEAN",
    "trusted": "BOOLEAN",
    "hands_back": "BOOLEAN",
}
HANDED_BACK = ".microtess_cage"
"""The attribute that tells such a cage from a result."""

# Attributes of the result that serve only to follow the cage, by the core's names.
PREFIX = "microtess_"
COORDINATES = {
    "vertex_patches": "INT",
    "vertex_patch_uvs": "FLOAT_VECTOR",
    "vertex_tangent_offsets": "FLOAT2",
    "vertex_band_terms": "FLOAT_VECTOR",
    "vertex_normals": "FLOAT_VECTOR",
    "face_patches": "INT",
    "corner_patch_uvs": "FLOAT2",
}

# What render materials read from a result. Exporters leave out names that start with a dot.
MARK = ".microtess_material"
"""Per face: its render material's number from 1, negated unless that has the modifier's Height."""
REST_NORMAL = ".microtess_rest_normal"
"""The undisplaced surface's normal, in the pose that the result was built for."""
FACE_NORMAL = ".microtess_face_normal"
"""The same for each face, and so without a gradient for a bump to see."""
REST_POSITION = ".microtess_rest_position"
GENERATED = ".microtess_generated"
PROJECTED = ".microtess_projected"
"""The point that the Height's projections start from."""
TURN, RISE = ".microtess_turn", ".microtess_rise"
"""Under Cylinder and Sphere: the way in the image for a unit of each of their coordinates."""
SPARED = ".microtess_spared"
"""The share of the displacement that masks take away."""
BASE_NORMAL, STORED_POSITION = ".microtess_base_normal", ".microtess_position"
"""The undisplaced surface's normal and the displaced position, as they leave the modifier."""
SHADING_ATTRIBUTES = (
    REST_NORMAL,
    FACE_NORMAL,
    REST_POSITION,
    GENERATED,
    PROJECTED,
    TURN,
    RISE,
    SPARED,
)
NORMAL_DOMAINS = ("point", "corner", "face")
"""The metadata's "base_normals" counts these from 1."""
MOST_RENDER_MATERIALS = 32

# What files call those of the names above that they spell otherwise.
_STORED = {
    "welded": "joined",
    "unweld_distance": "parting",
    "tangent_offsets": "slides",
    "vertex_patch_uvs": "vertex_places",
    "vertex_tangent_offsets": "vertex_slides",
    "corner_patch_uvs": "corner_places",
    **{name: name.replace("half_edge", "slot") for name in HALF_EDGE_COLUMNS},
}


@functools.cache
def attribute_name(name: str) -> str:
    """The attribute that holds a column, an item of metadata or a coordinate."""
    return PREFIX * (name in COORDINATES) + _STORED.get(name, name)


def metadata(binding: Value, name: str) -> Value:
    return binding.sample(binding.graph.attribute(attribute_name(name), METADATA[name]), 0, "EDGE")


def request(binding: Value, name: str) -> Value:
    return binding.sample(binding.graph.attribute(name, REQUEST[name]), 0, "EDGE")


def column(graph: Graph, name: str) -> Value:
    """A column as a field, to be evaluated on the binding itself."""
    return graph.attribute(attribute_name(name), (COLUMNS | RARE_COLUMNS)[name])


def row(binding: Value, name: str, index: Value) -> Value:
    return binding.sample(column(binding.graph, name), index)


def coordinate(graph: Graph, name: str) -> Value:
    """One of the COORDINATES as a field, to be evaluated on the result."""
    data_type = "FLOAT_VECTOR" if COORDINATES[name] == "FLOAT2" else COORDINATES[name]
    return graph.attribute(attribute_name(name), data_type)
