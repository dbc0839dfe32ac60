"""The nodes that work on numbers, vectors and colours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from microtess.program import colours, displacement, functions, vectors
from microtess.program.expressions import Expr
from microtess.program.functions import MATH, clamp, equal, less, look_up, maximum, mix, select
from microtess.program.leaves import TO_OBJECT, TO_WORLD
from microtess.program.vectors import Vec, by_axis, each, normalized

from .node import Node, Outputs, Reader, Unsupported
from .sources import BY_VIEW

# Cycles reads ramps and curves from tables of this many steps.
STEPS = np.linspace(0, 1, 257)
TO_MODEL = {"RGB": lambda colour: colour, "HSV": colours.to_hsv, "HSL": colours.to_hsl}
FROM_MODEL = {"RGB": lambda colour: colour, "HSV": colours.from_hsv, "HSL": colours.from_hsl}


def _math(node: Node) -> Outputs:
    value = MATH[node.settings.operation](*node.numbers(3))
    return clamp(value) if node.settings.use_clamp else value


def _vector_math(node: Node) -> Outputs:
    a, b, c = map(node.vector, range(3))
    return vectors.vector_math(node.settings.operation, a, b, c, node.number("Scale"))


def _mix(node: Node) -> Outputs:
    settings = node.settings
    limited = clamp if settings.clamp_factor else lambda share: share
    share = limited(node.number("Factor_Float"))
    if settings.data_type == "FLOAT":
        return mix(node.number("A_Float"), node.number("B_Float"), share)
    if settings.data_type == "VECTOR":
        is_uniform = settings.factor_mode == "UNIFORM"
        shares = share if is_uniform else each(limited, node.vector("Factor_Vector"))
        return each(mix, node.vector("A_Vector"), node.vector("B_Vector"), shares)
    a, b = node.vector("A_Color"), node.vector("B_Color")
    colour = colours.blended(settings.blend_type, a, b, share)
    return each(clamp, colour) if settings.clamp_result else colour


def _mix_rgb(node: Node) -> Outputs:
    a, b = node.vector(1), node.vector(2)
    colour = colours.blended(node.settings.blend_type, a, b, clamp(node.number(0)))
    return each(clamp, colour) if node.settings.use_clamp else colour


def _map_range(node: Node) -> Outputs:
    kind, is_vector = node.settings.interpolation_type, node.settings.data_type != "FLOAT"

    def remapped(x: Expr, start: Expr, end: Expr, low: Expr, high: Expr, steps: Expr) -> Expr:
        share = (x - start) / (end - start)
        if kind == "STEPPED":
            share = functions.floor(share * (steps + 1)) / maximum(steps, 0)
        elif kind != "LINEAR":
            share = (functions.smooth_step if kind == "SMOOTHSTEP" else functions.smoother_step)(
                share
            )
        value = low + share * (high - low)
        if not is_vector:
            value = select(end - start, value, 0)
        return functions.clamp_between(value, low, high) if node.settings.clamp else value

    if is_vector:
        return each(remapped, *map(node.vector, range(6, 12)))
    return remapped(*node.numbers(6))


def _clamp(node: Node) -> Outputs:
    limit = functions.clamp_between if node.settings.clamp_type == "RANGE" else clamp
    return limit(*node.numbers(3))


def _colour_ramp(node: Node) -> Outputs:
    ramp, x = node.settings.color_ramp, node.number(0)
    table = np.array([ramp.evaluate(at) for at in STEPS.tolist()])
    stepped = ramp.interpolation == "CONSTANT"
    red, green, blue, alpha = (look_up(each, x, stepped=stepped) for each in table.T)
    return Vec(red, green, blue), alpha


def _curves(node: Node, count: int) -> Callable[[int, Expr], Expr]:
    """The function of each of the first `count` curves. A further one is applied before each."""
    mapping = node.settings.mapping
    mapping.update()
    curves = list(mapping.curves)
    low = min(curve.points[0].location[0] for curve in curves)
    high = max(curve.points[-1].location[0] for curve in curves)
    places = (low + STEPS * (high - low)).tolist()
    for common in curves[count:]:
        places = [mapping.evaluate(common, at) for at in places]

    def curved(number: int, x: Expr) -> Expr:
        table = np.array([mapping.evaluate(curves[number], at) for at in places])
        extrapolated = mapping.extend == "EXTRAPOLATED"
        return mix(x, look_up(table, (x - low) / (high - low), extrapolated=extrapolated), share)

    share = node.number(0)
    return curved


def _three_curves(node: Node) -> Outputs:
    curved = _curves(node, 3)
    return by_axis(lambda axis: curved(axis, node.vector(1)[axis]))


def _vector_rotate(node: Node) -> Outputs:
    kind, centre = node.settings.rotation_type, node.vector("Center")
    p = node.vector("Vector") - centre
    if kind == "EULER_XYZ":
        rows = vectors.euler_rows(node.vector("Rotation"))
        rows = vectors.transposed(rows) if node.settings.invert else rows
        return vectors.transformed(rows, p) + centre
    axis = node.vector("Axis") if kind == "AXIS_ANGLE" else by_axis(lambda k: "XYZ"[k] == kind[0])
    angle = node.number("Angle") * (-1 if node.settings.invert else 1)
    return vectors.turned_about(p, axis, angle) + centre


def _vector_transform(node: Node) -> Outputs:
    source, target, p = node.settings.convert_from, node.settings.convert_to, node.vector(0)
    if source == target:
        return p
    if {source, target} != {"WORLD", "OBJECT"}:
        raise Unsupported(BY_VIEW)
    space = TO_WORLD if target == "WORLD" else TO_OBJECT
    transform = {"POINT": space.point, "VECTOR": space.direction, "NORMAL": space.normal}
    return transform[node.settings.vector_type](p)


def _normal(node: Node) -> Outputs:
    direction = normalized(Vec(*node.settings.outputs[0].default_value))
    return direction, vectors.dot(direction, normalized(node.vector(0)))


def _gamma(node: Node) -> Outputs:
    def raised(x: Expr, gamma: Expr) -> Expr:
        return select(gamma, select(less(0, x), functions.positive_power(x, gamma), x), 1)

    return each(raised, node.vector("Color"), node.number("Gamma"))


def _bright_contrast(node: Node) -> Outputs:
    colour, bright, contrast = node.vector(0), node.number(1), node.number(2)
    return each(maximum, colour * (1 + contrast) + (bright - contrast * 0.5), 0)


def _invert(node: Node) -> Outputs:
    colour, share = node.vector("Color"), node.number("Fac")
    inverted = colour * (1 - 2 * share) + share
    inverted.grey = colour.grey and colour.grey * (1 - 2 * share) + share
    return inverted


def _hue_saturation(node: Node) -> Outputs:
    return colours.shifted_hsv(node.vector("Color"), *node.numbers(4))


def _combined(node: Node) -> Vec:
    return by_axis(node.number)


def _displacement(node: Node) -> Outputs:
    height = (node.number("Height") - node.number("Midlevel")) * node.number("Scale")
    in_world = node.settings.space == "WORLD"
    return displacement.by_height(height, in_world, node.linked_vector("Normal"))


def _vector_displacement(node: Node) -> Outputs:
    vector = (node.vector("Vector") - node.number("Midlevel")) * node.number("Scale")
    return displacement.by_vector(vector, node.settings.space)


def _boolean_math(node: Node) -> Outputs:
    a, b = node.numbers(2)
    both, either = a * b, maximum(a, b)
    values: dict[str, Any] = {
        **{"AND": both, "OR": either, "NOT": 1 - a, "NAND": 1 - both, "NOR": 1 - either},
        **{"XNOR": equal(a, b), "XOR": abs(a - b), "IMPLY": 1 - less(b, a), "NIMPLY": less(b, a)},
    }
    return values[node.settings.operation]


def _integer_math(node: Node) -> Outputs:
    operation, (a, b, c) = node.settings.operation, node.numbers(3)
    nearest = functions.floor(abs(a / b) + 0.5) * functions.sign(a / b)
    others = {
        "NEGATE": 0 - a,
        "DIVIDE_ROUND": nearest,
        "DIVIDE_FLOOR": functions.floor(a / b),
        "DIVIDE_CEIL": functions.ceil(a / b),
    }
    if operation in ("GCD", "LCM"):
        raise Unsupported("is set to an operation that Microtess does not have")
    return others.get(operation) or functions.truncate(MATH[operation](a, b, c))


READERS: dict[str, Reader] = {
    "ShaderNodeMath": _math,
    "ShaderNodeVectorMath": _vector_math,
    "ShaderNodeMix": _mix,
    "ShaderNodeMixRGB": _mix_rgb,
    "ShaderNodeMapRange": _map_range,
    "ShaderNodeClamp": _clamp,
    "ShaderNodeValToRGB": _colour_ramp,
    "ShaderNodeFloatCurve": lambda node: _curves(node, 1)(0, node.number(1)),
    "ShaderNodeRGBCurve": _three_curves,
    "ShaderNodeVectorCurve": _three_curves,
    "ShaderNodeMapping": lambda node: vectors.mapped(
        node.settings.vector_type, *map(node.vector, range(4))
    ),
    "ShaderNodeVectorRotate": _vector_rotate,
    "ShaderNodeVectorTransform": _vector_transform,
    "ShaderNodeNormal": _normal,
    "ShaderNodeSeparateXYZ": lambda node: list(node.vector(0)),
    "ShaderNodeSeparateRGB": lambda node: list(node.vector(0)),
    "ShaderNodeSeparateHSV": lambda node: list(colours.to_hsv(node.vector(0))),
    "ShaderNodeSeparateColor": lambda node: list(TO_MODEL[node.settings.mode](node.vector(0))),
    "ShaderNodeCombineXYZ": _combined,
    "ShaderNodeCombineRGB": _combined,
    "ShaderNodeCombineHSV": lambda node: colours.from_hsv(_combined(node)),
    "ShaderNodeCombineColor": lambda node: FROM_MODEL[node.settings.mode](_combined(node)),
    "ShaderNodeRGBToBW": lambda node: colours.luminance(node.vector(0)),
    "ShaderNodeGamma": _gamma,
    "ShaderNodeBrightContrast": _bright_contrast,
    "ShaderNodeInvert": _invert,
    "ShaderNodeHueSaturation": _hue_saturation,
    "ShaderNodeDisplacement": _displacement,
    "ShaderNodeVectorDisplacement": _vector_displacement,
    "FunctionNodeBooleanMath": _boolean_math,
    "FunctionNodeIntegerMath": _integer_math,
}
