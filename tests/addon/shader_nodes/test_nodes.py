"""Each node that computes, in each variant, and random trees of them, beside Cycles."""

import itertools

import numpy as np
import pytest

from microtess_addon.blender.graph import Value
from microtess_addon.shader_nodes import converters, textures
from support.swatches import Swatches

EVERY = object()
# For each node, the settings to try in all combinations.
CONVERTERS = [
    ("Math", {"operation": EVERY}),
    ("Math", {"use_clamp": [True]}),
    ("VectorMath", {"operation": EVERY}),
    ("Mix", {"data_type": ["RGBA"], "blend_type": EVERY}),
    ("Mix", {"data_type": ["RGBA"], "clamp_factor": [False], "clamp_result": [False, True]}),
    (
        "Mix",
        {"data_type": ["FLOAT", "VECTOR"], "factor_mode": EVERY, "clamp_factor": [False, True]},
    ),
    ("MixRGB", {"blend_type": ["MIX", "OVERLAY"], "use_clamp": [False, True]}),
    ("MapRange", {"data_type": EVERY, "interpolation_type": EVERY, "clamp": [False, True]}),
    ("Clamp", {"clamp_type": EVERY}),
    ("Mapping", {"vector_type": EVERY}),
    ("VectorRotate", {"rotation_type": EVERY, "invert": [False, True]}),
    (
        "VectorTransform",
        {
            "vector_type": EVERY,
            "convert_from": ["WORLD", "OBJECT"],
            "convert_to": ["WORLD", "OBJECT"],
        },
    ),
    ("SeparateColor", {"mode": EVERY}),
    ("CombineColor", {"mode": EVERY}),
    *((name, {}) for name in ("SeparateXYZ", "SeparateRGB", "SeparateHSV", "RGBToBW", "Normal")),
    *((name, {}) for name in ("CombineXYZ", "CombineRGB", "CombineHSV", "HueSaturation")),
    *((name, {}) for name in ("Gamma", "BrightContrast", "Invert")),
    ("Displacement", {"space": EVERY}),
    ("VectorDisplacement", {"space": EVERY}),
    ("FunctionNodeBooleanMath", {"operation": EVERY}),
    ("FunctionNodeIntegerMath", {"operation": EVERY}),
]
TEXTURES = [
    ("TexNoise", {"noise_dimensions": EVERY, "noise_type": EVERY}),
    ("TexNoise", {"normalize": [False]}),
    ("TexVoronoi", {"voronoi_dimensions": EVERY, "feature": EVERY, "normalize": [True]}),
    (
        "TexVoronoi",
        {
            "voronoi_dimensions": ["2D", "4D"],
            "feature": ["F2"],
            "distance": ["MANHATTAN", "CHEBYCHEV", "MINKOWSKI"],
            "normalize": [True],
        },
    ),
    ("TexVoronoi", {"feature": ["F1", "SMOOTH_F1"], "distance": EVERY}),
    ("TexVoronoi", {"feature": ["DISTANCE_TO_EDGE"]}),
    ("TexGabor", {"gabor_type": EVERY}),
    ("TexWave", {"bands_direction": EVERY, "wave_profile": EVERY}),
    ("TexWave", {"wave_type": ["RINGS"], "rings_direction": EVERY}),
    ("TexGradient", {"gradient_type": EVERY}),
    ("TexChecker", {}),
    ("TexBrick", {"squash": [1, 0.6], "offset": [0.3], "offset_frequency": [3]}),
    ("TexMagic", {"turbulence_depth": [0, 1, 2, 5, 10]}),
]
TABLES = ("ValToRGB", "FloatCurve", "RGBCurve", "VectorCurve")
# The values that inputs of these names get. Others lie between -1.5 and 1.5.
RANGES = {
    "Scale": (0.7, 2.5),
    "Detail": (0, 3.5),
    "Lacunarity": (1.2, 2.4),
    "Distortion": (-1.1, 1.1),
    "Orientation": (0.2, 1.5),
    "Steps": (1, 5),
    "Exponent": (0.6, 3),
    "Frequency": (0.5, 3),
    "Gamma": (0.3, 2.5),
    "Mortar Size": (0.02, 0.1),
    "Brick Width": (0.4, 0.9),
    "Row Height": (0.3, 0.6),
    **dict.fromkeys(("Roughness", "Detail Roughness", "Randomness", "Smoothness"), (0.1, 1)),
    **dict.fromkeys(
        ("Anisotropy", "Mortar Smooth", "Offset", "Gain", "Fac", "Factor"), (-0.1, 1.1)
    ),
    **dict.fromkeys(("Red", "Green", "Blue", "H", "S", "V", "Hue", "Saturation"), (0, 1)),
}


def full_name(kind):
    return kind if kind.startswith("Function") else f"ShaderNode{kind}"


def variants(table, swatches):
    """Those that this Blender has in shaders."""
    tree = swatches.begin().tree
    for kind, settings in table:
        try:
            properties = tree.nodes.new(full_name(kind)).bl_rna.properties
        except RuntimeError:
            continue
        choices = [
            properties[name].enum_items.keys() if values is EVERY else values
            for name, values in settings.items()
        ]
        for chosen in itertools.product(*choices):
            if not {"GCD", "LCM"} & set(chosen):
                yield kind, dict(zip(settings, chosen, strict=True))


def usable(sockets):
    kinds = ("VALUE", "VECTOR", "RGBA", "INT", "BOOLEAN")
    return [
        each for each in sockets if each.enabled and each.type in kinds and "Light" not in each.name
    ]


def range_of(socket):
    by_type = {"RGBA": (0, 1), "INT": (-5, 5)}
    return by_type.get(socket.type) or RANGES.get(socket.name, (-1.5, 1.5))


def link_field(swatches, graph, socket, name):
    output = "Vector" if socket.type in ("VECTOR", "RGBA") else "Fac"
    graph.tree.links.new(swatches.field(graph, name, *range_of(socket), output).socket, socket)


def set_constant(socket, random):
    values = random.uniform(*range_of(socket), np.shape(socket.default_value)).tolist()
    socket.default_value = (
        type(socket.default_value)(values) if socket.type in ("INT", "BOOLEAN") else values
    )


def new_node(graph, kind, settings):
    return graph.new_node(full_name(kind), {}, **settings).socket.node


def add_variants(swatches, table):
    """Each output once with all inputs linked. The first also with all but one of them constant."""
    random = np.random.default_rng(1)
    for kind, settings in list(variants(table, swatches)):
        count = len(usable(new_node(swatches.begin(), kind, settings).outputs))
        for output, linked in [*((each, 99) for each in range(count)), (0, 1)]:
            graph = swatches.begin()
            node = new_node(graph, kind, settings)
            for number, socket in enumerate(usable(node.inputs)):
                # Noise's green and blue lie far out, where Lacunarity magnifies any rounding.
                if number < linked and not (output and socket.name == "Lacunarity"):
                    link_field(swatches, graph, socket, number)
                else:
                    set_constant(socket, random)
            name = f"{kind} {settings} output {output}, {linked} linked"
            swatches.add(name, Value(graph, usable(node.outputs)[output]))


def test_the_tables_here_name_every_node():
    tried = {*(kind for kind, _ in CONVERTERS + TEXTURES), *TABLES}
    elsewhere = {"TexImage", "TexEnvironment", "TexWhiteNoise"}
    assert set(map(full_name, tried | elsewhere)) == {*converters.READERS, *textures.READERS}


@pytest.mark.parametrize("table", [CONVERTERS, TEXTURES], ids=["converters", "textures"])
def test_each_variant_gives_what_cycles_does(table, tmp_path):
    swatches = Swatches(tmp_path)
    add_variants(swatches, table)
    swatches.check()


def bend(node, random):
    if node.type == "VALTORGB":
        node.color_ramp.elements[0].position = 0.1
        for element in (*node.color_ramp.elements, *map(node.color_ramp.elements.new, (0.3, 0.7))):
            element.color = random.uniform(size=4)
        return
    for curve in node.mapping.curves:
        curve.points[0].location.x += random.uniform(0, 0.2)
        curve.points.new(random.uniform(0.4, 0.6), random.uniform(0.1, 0.9))
    node.mapping.update()


def add_tables(swatches, random):
    ramps = [
        ("interpolation", each) for each in ("LINEAR", "CONSTANT", "EASE", "B_SPLINE", "CARDINAL")
    ]
    curves = [("extend", "EXTRAPOLATED"), ("extend", "HORIZONTAL")]
    for kind in TABLES:
        for setting in [None, *([*ramps, ("color_mode", "HSV")] if kind == "ValToRGB" else curves)]:
            for output in range(2 if kind == "ValToRGB" else 1):
                graph = swatches.begin()
                node = new_node(graph, kind, {})
                if setting:
                    setattr(getattr(node, "color_ramp", None) or node.mapping, *setting)
                    bend(node, random)
                for number, socket in enumerate(node.inputs):
                    link_field(swatches, graph, socket, number)
                swatches.add(f"{kind} {setting} {output}", Value(graph, node.outputs[output]))


def add_white_noise(swatches):
    """Its keys must agree to the last bit, so they are whole numbers."""
    for dimensions, output in itertools.product(("1D", "2D", "3D", "4D"), (0, 1)):
        graph = swatches.begin()
        cell = swatches.field(graph, "p", -4, 4).math("FLOOR")
        inputs = {"Vector": cell, "W": cell.xyz()[0] + 3.0}
        keys = {"1D": ["W"], "4D": ["Vector", "W"]}.get(dimensions, ["Vector"])
        noise = graph.node(
            "ShaderNodeTexWhiteNoise",
            {key: inputs[key] for key in keys},
            noise_dimensions=dimensions,
        )
        swatches.add(f"White Noise {dimensions} {output}", noise.output(output))


def test_tables_white_noise_and_extreme_inputs_give_what_cycles_does(tmp_path):
    swatches = Swatches(tmp_path)
    add_tables(swatches, np.random.default_rng(2))
    add_white_noise(swatches)
    for operation, other in itertools.product(
        ("POWER", "DIVIDE", "MODULO", "FLOORED_MODULO", "LOGARITHM", "PINGPONG", "SNAP", "WRAP"),
        (0.0, 1.0, 3.0, 9.0, -1.0, -2.0),
    ):
        graph = swatches.begin()
        value = swatches.field(graph, "x", -1.2, 1.2, "Fac").math(operation, other)
        swatches.add(f"{operation} {other}", value.math("MINIMUM", 3.0).math("MAXIMUM", -3.0))
    graph = swatches.begin()
    far = swatches.field(graph, "p", 5, 8)
    swatches.add("Magic past a turn", graph.node("ShaderNodeTexMagic", far, 1.3, 0.5))
    for far in (123456.0, 2345678.0):
        graph = swatches.begin()
        cell = swatches.field(graph, "p", -9, 9).math("FLOOR") * 0.25 + (far, -far, 0.5)
        swatches.add(f"Noise at {far}", graph.node("ShaderNodeTexNoise", cell, 1.0, 0.0))
    swatches.check()


def random_tree(swatches, graph, choices, random, depth):
    kind, settings = choices[random.integers(len(choices))]
    node = new_node(graph, kind, settings)
    if kind in TABLES:
        bend(node, random)
    for number, socket in enumerate(usable(node.inputs)):
        luck = random.uniform()
        if socket.name in RANGES and socket.name not in ("Fac", "Factor"):
            set_constant(socket, random)
        elif depth and (luck < 0.4 or not number):
            inner = random_tree(swatches, graph, choices, random, depth - 1)
            graph.tree.links.new(inner.socket, socket)
        elif luck < 0.7 or not number:
            link_field(swatches, graph, socket, random.integers(3))
        else:
            set_constant(socket, random)
    outputs = usable(node.outputs)
    return Value(graph, outputs[random.integers(len(outputs))])


def test_random_trees_give_what_cycles_does(tmp_path):
    swatches, random = Swatches(tmp_path), np.random.default_rng(3)
    by_kind = {kind: [(kind, {})] for kind in TABLES}
    for kind, settings in variants(CONVERTERS + TEXTURES, swatches):
        # Cycles makes NaN of a normal without length, and rounds those of the surface.
        has_normals = kind in ("Normal", "Displacement") or {"NORMAL", "TANGENT"} & {
            *settings.values()
        }
        is_chaotic = settings.get("turbulence_depth", 0) > 2
        if not has_normals and not is_chaotic:
            by_kind.setdefault(kind, []).append((kind, settings))
    for number in range(120):
        graph = swatches.begin()
        choices = [each[random.integers(len(each))] for each in by_kind.values()]
        value = random_tree(swatches, graph, choices, random, 2)
        limited = graph.node("ShaderNodeVectorMath", value, 4.0, operation="MINIMUM")
        kinds = [node.name for node in graph.tree.nodes if node.type != "ATTRIBUTE"]
        swatches.add(f"{number} {kinds}", limited.math("MAXIMUM", -4.0))
    swatches.check()
