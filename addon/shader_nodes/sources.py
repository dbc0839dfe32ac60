"""The nodes that bring values in: from the surface, the mesh, the object and the scene."""

import numpy as np

from microtess.program.expressions import ZERO, Expr, constant
from microtess.program.leaves import (
    NORMAL,
    POSITION,
    TANGENT,
    TO_WORLD,
    WORLD_NORMAL,
    face_normal,
    unknown,
    unknown_vector,
)
from microtess.program.vectors import Vec, by_axis, cross, dot, mean, normalized

from .node import Node, Outputs, Reader, Unsupported, own_value

GENERATED = unknown_vector("generated")
BY_VIEW = "depends on the view"
# Which of an attribute's unknowns is its Factor. The first four are its colour and alpha.
FACTOR = 4


def uv_map(name: str = "") -> Vec:
    return Vec(unknown("uv", name, 0), unknown("uv", name, 1), 0)


def _refuse_instancer(node: Node) -> None:
    if node.settings.from_instancer:
        raise Unsupported("differs between instances, which share one mesh")


def _seen_from_object(node: Node) -> Vec:
    """The position in another object's space."""
    node.context.follows_objects = True
    matrix = np.array(node.settings.object.matrix_world.inverted_safe()).tolist()
    world = TO_WORLD.point(POSITION)
    return by_axis(lambda row: dot(world, Vec(*matrix[row][:3])) + matrix[row][3])


def _texture_coordinate(node: Node) -> Outputs:
    if node.wanted == "Normal":
        return NORMAL
    if node.wanted == "Object":
        return _seen_from_object(node) if node.settings.object else POSITION
    if node.wanted not in ("Generated", "UV"):
        raise Unsupported(BY_VIEW)
    _refuse_instancer(node)
    return GENERATED if node.wanted == "Generated" else uv_map()


def _uv_map(node: Node) -> Outputs:
    _refuse_instancer(node)
    return uv_map(node.settings.uv_map)


def _along_surface(direction: Vec) -> Vec:
    return cross(WORLD_NORMAL, normalized(cross(TO_WORLD.normal(direction), WORLD_NORMAL)))


def _around(axis: str) -> Vec:
    x, y, z = GENERATED - 0.5
    return _along_surface({"X": Vec(0, -z, y), "Y": Vec(-z, 0, x), "Z": Vec(-y, x, 0)}[axis])


def _geometry(node: Node) -> Outputs:
    match node.wanted:
        case "Position":
            return TO_WORLD.point(POSITION)
        case "Normal":
            return WORLD_NORMAL
        case "True Normal":
            return TO_WORLD.normal(face_normal())
        case "Tangent":
            return _around("Z")
        case "Backfacing":
            return ZERO
    raise Unsupported(BY_VIEW if node.wanted == "Incoming" else "depends on the final triangles")


def _tangent(node: Node) -> Outputs:
    if node.settings.direction_type == "RADIAL":
        return _around(node.settings.axis)
    if node.settings.uv_map:
        raise Unsupported("names a UV map, while only the one that renders has tangents")
    return _along_surface(TANGENT)


def _attribute(node: Node) -> Outputs:
    kind, name = node.settings.attribute_type, node.settings.attribute_name
    if kind != "GEOMETRY":
        colour = unknown_vector("property", kind, name)
        return colour, colour, mean(colour), unknown("property", kind, name, 3)
    if vector := {"position": POSITION, "generated": GENERATED}.get(name):
        return vector, vector, mean(vector), constant(1)
    colour = unknown_vector("attribute", name)
    return colour, colour, unknown("attribute", name, FACTOR), unknown("attribute", name, 3)


def _colour_attribute(node: Node) -> Outputs:
    name = node.settings.layer_name
    return unknown_vector("colour", name), unknown("colour", name, 3)


def _object_info(node: Node) -> Outputs:
    return (
        TO_WORLD.point(Vec(0, 0, 0)),
        unknown_vector("property", "OBJECT", "color"),
        unknown("property", "OBJECT", "color", 3),
        unknown("property", "OBJECT", "pass_index", 0),
        constant(node.context.material.pass_index),
        unknown("random"),
    )


def _scene_time(node: Node) -> Outputs:
    node.context.is_animated = True
    scene = node.context.scene
    frame: Expr = constant(scene.frame_float)
    return frame * (scene.render.fps_base / scene.render.fps), frame


READERS: dict[str, Reader] = {
    "ShaderNodeTexCoord": _texture_coordinate,
    "ShaderNodeUVMap": _uv_map,
    "ShaderNodeNewGeometry": _geometry,
    "ShaderNodeTangent": _tangent,
    "ShaderNodeAttribute": _attribute,
    "ShaderNodeVertexColor": _colour_attribute,
    "ShaderNodeObjectInfo": _object_info,
    "ShaderNodeValue": lambda node: own_value(node.settings.outputs[0]),
    "ShaderNodeRGB": lambda node: own_value(node.settings.outputs[0]),
    "GeometryNodeInputSceneTime": _scene_time,
    "FunctionNodeInputBool": lambda node: constant(float(node.settings.boolean)),
    "FunctionNodeInputInt": lambda node: constant(node.settings.integer),
    "FunctionNodeInputVector": lambda node: by_axis([*node.settings.vector, 0].__getitem__),
}
