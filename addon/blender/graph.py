"""Writes a node tree as arithmetic on sockets."""

import functools
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import bpy

Function = TypeVar("Function", bound=Callable[..., Any])
SOCKET_TYPES = {"VALUE": "Float", "BOOLEAN": "Bool"}
ATTRIBUTE_TYPES = {
    "VALUE": "FLOAT",
    "INT": "INT",
    "BOOLEAN": "BOOLEAN",
    "VECTOR": "FLOAT_VECTOR",
    "MATRIX": "FLOAT4X4",
}


@dataclass(frozen=True)
class Value:
    """An output socket."""

    graph: "Graph"
    socket: Any

    @property
    def data_type(self) -> str:
        return ATTRIBUTE_TYPES[self.socket.type]

    @property
    def socket_type(self) -> str:
        return f"NodeSocket{SOCKET_TYPES.get(self.socket.type, self.socket.type.title())}"

    def output(self, name: str | int) -> "Value":
        """Another output of the same node."""
        return Value(self.graph, enabled_sockets(self.socket.node.outputs)[name])

    def math(self, operation: str, *others: Any) -> "Value":
        return self.graph.math(operation, self, *others)

    def __add__(self, other: Any) -> "Value":
        return self.math("ADD", other)

    def __sub__(self, other: Any) -> "Value":
        return self.math("SUBTRACT", other)

    def __rsub__(self, other: float) -> "Value":
        return self.graph.math("SUBTRACT", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.math("MULTIPLY", other)

    def __truediv__(self, other: Any) -> "Value":
        """Dividing by zero gives zero."""
        return self.math("DIVIDE", other)

    def __and__(self, other: "Value") -> "Value":
        return self.graph.node("FunctionNodeBooleanMath", self, other, operation="AND")

    def __or__(self, other: "Value") -> "Value":
        return self.graph.node("FunctionNodeBooleanMath", self, other, operation="OR")

    def __invert__(self) -> "Value":
        return self.graph.node("FunctionNodeBooleanMath", self, operation="NOT")

    def compare(self, operation: str, other: Any) -> "Value":
        """As integers, which floats would round beyond 16 million."""
        return self.graph.node(
            "FunctionNodeCompare", self, other, data_type="INT", operation=operation
        )

    def whole(self) -> "Value":
        return self.graph.node("FunctionNodeFloatToInt", self, rounding_mode="TRUNCATE")

    def dot(self, other: Any) -> "Value":
        return self.math("DOT_PRODUCT", other)

    def cross(self, other: Any) -> "Value":
        return self.math("CROSS_PRODUCT", other)

    def unit(self) -> "Value":
        return self.math("NORMALIZE")

    def length(self) -> "Value":
        return self.math("LENGTH")

    def xyz(self) -> list["Value"]:
        x = self.graph.node("ShaderNodeSeparateXYZ", self)
        return [x, x.output("Y"), x.output("Z")]

    def choose(self, yes: "Value", no: Any) -> "Value":
        """If this is a single value, the other branch is never evaluated."""
        kind = yes.socket.type.replace("VALUE", "FLOAT")
        return self.graph.node("GeometryNodeSwitch", self, no, yes, input_type=kind)

    def at(self, index: "Value", domain: str = "POINT") -> "Value":
        """This field at another element of the same geometry."""
        inputs = {"Value": self, "Index": index}
        return self.graph.node(
            "GeometryNodeFieldAtIndex", inputs, data_type=self.data_type, domain=domain
        )

    def total(self, group: "Value", domain: str) -> "Value":
        """The sum of this field over the elements of one group."""
        sums = self.graph.node(
            "GeometryNodeAccumulateField", self, group, data_type=self.data_type, domain=domain
        )
        return sums.output("Total")

    def sample(self, field: "Value", index: Any, domain: str = "POINT") -> "Value":
        """A field of this geometry."""
        return self.graph.node(
            "GeometryNodeSampleIndex", self, field, index, data_type=field.data_type, domain=domain
        )

    def store(
        self, name: str, field: "Value", domain: str = "POINT", where: "Value | None" = None
    ) -> "Value":
        inputs = {"Geometry": self, "Selection": where, "Name": name, "Value": field}
        return self.graph.node(
            "GeometryNodeStoreNamedAttribute", inputs, data_type=field.data_type, domain=domain
        )

    def size(self, name: str) -> "Value":
        return self.graph.node("GeometryNodeAttributeDomainSize", self).output(name)

    def anywhere(self, condition: "Value", domain: str) -> "Value":
        """By a sum, since asking for a maximum makes Blender sort."""
        inputs = {"Geometry": self, "Attribute": condition}
        total = self.graph.node("GeometryNodeAttributeStatistic", inputs, domain=domain).output(
            "Sum"
        )
        return total.math("GREATER_THAN", 0.0)

    def transform(self, point: "Value") -> "Value":
        return self.graph.node("FunctionNodeTransformPoint", point, self)


def enabled_sockets(collection: Any) -> dict[str | int, Any]:
    enabled = [socket for socket in collection if socket.enabled]
    return {**{socket.name: socket for socket in enabled}, **dict(enumerate(enabled))}


def _is_vector(value: Any) -> bool:
    return isinstance(value, tuple) or (isinstance(value, Value) and value.socket.type == "VECTOR")


class Graph:
    def __init__(self, tree: Any, subgroups: dict[str, Any] | None = None) -> None:
        self.tree = tree
        self.subgroups = {} if subgroups is None else subgroups
        self._made: dict[Hashable, Value] = {}

    def node(self, kind: str, *inputs: Any, **properties: Any) -> Value:
        """Inputs are given in order, or as one dictionary by name. Returns the first output.

        Asking twice for the same thing gives the same node.
        """
        named = inputs[0] if inputs and isinstance(inputs[0], dict) else dict(enumerate(inputs))
        key = kind, tuple(named.items()), tuple(properties.items())
        if key not in self._made:
            self._made[key] = self.new_node(kind, named, **properties)
        return self._made[key]

    def new_node(self, kind: str, inputs: dict[Any, Any], **properties: Any) -> Value:
        node = self.tree.nodes.new(kind)
        for name, value in properties.items():
            if getattr(node, name) != value:
                setattr(node, name, value)
        self.connect(node, inputs)
        return Value(self, enabled_sockets(node.outputs).get(0))

    def connect(self, node: Any, inputs: dict[Any, Any]) -> None:
        sockets = enabled_sockets(node.inputs)
        for key, value in inputs.items():
            if value is not None:
                spread = sockets[key].type == "VECTOR" and not isinstance(value, tuple | Value)
                self.feed(sockets[key], (value,) * 3 if spread else value)

    def feed(self, socket: Any, value: Any) -> None:
        """Links a Value to an input, or gives it a constant."""
        if isinstance(value, Value):
            self.tree.links.new(value.socket, socket)
        elif isinstance(value, tuple) or socket.default_value != value:
            socket.default_value = value

    def math(self, operation: str, *operands: Any) -> Value:
        if not any(map(_is_vector, operands)):
            return self.node("ShaderNodeMath", *operands, operation=operation)
        if operation == "MULTIPLY" and not all(map(_is_vector, operands)):
            operation, operands = "SCALE", tuple(sorted(operands, key=_is_vector, reverse=True))
        return self.node("ShaderNodeVectorMath", *operands, operation=operation)

    @property
    def index(self) -> Value:
        return self.node("GeometryNodeInputIndex")

    @property
    def position(self) -> Value:
        return self.node("GeometryNodeInputPosition")

    def attribute(self, name: str, data_type: str = "FLOAT_VECTOR") -> Value:
        return self.node("GeometryNodeInputNamedAttribute", name, data_type=data_type)

    def vector(self, *components: Any) -> Value:
        return self.node("ShaderNodeCombineXYZ", *components)

    def matrix(self, columns: Sequence[Value]) -> Value:
        """From three columns."""
        cells = {
            4 * c + r: cell
            for c, column in enumerate(columns)
            for r, cell in enumerate(column.xyz())
        }
        return self.node("FunctionNodeCombineMatrix", dict.fromkeys(range(15), 0.0) | cells)

    def arrange(self) -> None:
        """Puts each node in a column before everything that it feeds."""
        columns = {node.name: 0 for node in self.tree.nodes}
        order = {name: index for index, name in enumerate(columns)}
        links = [(link.from_node.name, link.to_node.name) for link in self.tree.links]
        for source, target in sorted(links, key=lambda link: -order[link[1]]):
            columns[source] = max(columns[source], columns[target] + 1)
        rows: Counter[int] = Counter()
        places: list[float] = []
        for column in columns.values():
            places += -220 * column, -240 * rows[column]
            rows[column] += 1
        # All at once, since each assignment would have Blender check the tree.
        self.tree.nodes.foreach_set("location", places)


def subgroup(function: Function) -> Function:
    """Puts what a function builds from its Values into a node group of its own.

    Blender checks a whole tree after each edit, so many small ones build far faster than one.
    """
    name = f".Microtess {function.__name__.strip('_').replace('_', ' ')}"

    def build(outer: Graph, arguments: tuple[Value, ...], options: dict[str, Any]) -> Any:
        tree = bpy.data.node_groups.new(name, "GeometryNodeTree")
        labels = itertools.cycle(inspect.signature(function).parameters)
        for label, argument in zip(labels, arguments, strict=False):
            tree.interface.new_socket(label, socket_type=argument.socket_type)
        graph = Graph(tree, outer.subgroups)
        first = graph.node("NodeGroupInput")
        results = function(*map(first.output, range(len(arguments))), **options)
        results = results if isinstance(results, tuple) else (results,)
        for result in results:
            tree.interface.new_socket("Result", in_out="OUTPUT", socket_type=result.socket_type)
        graph.node("NodeGroupOutput", *results)
        graph.arrange()
        return tree

    @functools.wraps(function)
    def call(*arguments: Value, **options: Any) -> Any:
        graph, key = arguments[0].graph, f"{name}{options}"
        if key not in graph.subgroups:
            graph.subgroups[key] = build(graph, arguments, options)
        first = graph.node("GeometryNodeGroup", *arguments, node_tree=graph.subgroups[key])
        count = len(first.socket.node.outputs)
        return first if count == 1 else tuple(map(first.output, range(count)))

    return cast(Function, call)
