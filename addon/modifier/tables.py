"""The hidden data that Python writes and the node tree reads. Changing it needs a new FORMAT.

A binding is a mesh used as a set of tables. Its point attributes have a row for each vertex,
corner or slot of the cage; a slot is 4 x patch + k, and a triangle repeats its last corner. Its
single edge holds the facts.
"""

from ..blender.graph import Graph, Value

FORMAT = 1

VERTEX_COLUMNS = {"joined": "INT"}
CORNER_COLUMNS = {"vertex": "INT", "face": "INT", "fan": "INT", "solid": "BOOLEAN"}
SLOT_COLUMNS = {
    "slot_corner": "INT",
    "slot_vertex": "INT",
    "slot_edge": "INT",
    "slot_next": "INT",
    "slot_mask": "FLOAT",
    "slot_normal": "FLOAT_VECTOR",
}
COLUMNS = VERTEX_COLUMNS | CORNER_COLUMNS | SLOT_COLUMNS
FACTS = {
    "built": "BOOLEAN",
    "vertex_count": "INT",
    "corner_count": "INT",
    "patch_count": "INT",
    "phong": "FLOAT",
    "inverse_scale": "FLOAT_VECTOR",
    "parting": "FLOAT",
    "custom_normals": "BOOLEAN",
    "creased": "BOOLEAN",
    "point_normals": "BOOLEAN",
    "corner_normals": "BOOLEAN",
    "slides": "BOOLEAN",
    # The rest is for Python and the modifier's messages.
    "limited": "BOOLEAN",
    "failed": "BOOLEAN",
    "triangles": "INT",
    "budget": "INT",
    "density_scale": "FLOAT",
    "error": "FLOAT",
    "seconds": "FLOAT",
    "key": "INT32_2D",
    "layout_key": "INT32_2D",
}

# Attributes of the result that say where each element lies on the cage, by the core's names.
PREFIX = "microtess_"
PLACES = {
    "vertex_patches": "INT",
    "vertex_patch_uvs": "FLOAT_VECTOR",
    "vertex_tangent_offsets": "FLOAT2",
    "face_patches": "INT",
    "corner_patch_uvs": "FLOAT2",
}
STORED_NAMES = {
    "vertex_patch_uvs": "vertex_places",
    "vertex_tangent_offsets": "vertex_slides",
    "corner_patch_uvs": "corner_places",
}


def stored_name(name: str) -> str:
    return PREFIX + STORED_NAMES.get(name, name)


def fact(binding: Value, name: str) -> Value:
    return binding.sample(binding.graph.attribute(name, FACTS[name]), 0, "EDGE")


def column(graph: Graph, name: str) -> Value:
    """As a field of the binding itself."""
    return graph.attribute(name, COLUMNS[name])


def row(binding: Value, name: str, index: Value) -> Value:
    return binding.sample(column(binding.graph, name), index)


def place(graph: Graph, name: str) -> Value:
    return graph.attribute(stored_name(name), "INT" if PLACES[name] == "INT" else "FLOAT_VECTOR")
