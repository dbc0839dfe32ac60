"""Follows links back from a socket, through groups, reroutes, muted nodes, switches and zones."""

from collections.abc import Generator
from typing import Any

from microtess import MicrotessError
from microtess.program.expressions import ZERO, Expr, constant, make
from microtess.program.functions import equal, select
from microtess.program.vectors import Vec, each, spread

from ..blender import compat
from . import converters, sources, textures
from .node import TRIPLES, Context, Given, Node, Unsupported, unlinked

READERS = sources.READERS | textures.READERS | converters.READERS
REASONS = {
    **dict.fromkeys(("AmbientOcclusion", "Bevel", "Raycast", "LightPath"), "needs rays"),
    **dict.fromkeys(("CameraData", "Fresnel", "LayerWeight"), sources.BY_VIEW),
    **dict.fromkeys(("Bump", "NormalMap"), "gives a shading normal, not a displacement"),
    "Script": "runs OSL",
    "Wireframe": "depends on the final triangles",
}
# Repeat zones and nested groups multiply a tree's nodes.
MOST_SOCKETS = 50_000

Request = tuple["Scope", Any]
Steps = Generator[Request, Given | None, Given | None]
"""Asks for the values of other outputs, and returns one. None is an output that gives nothing."""


class Scope:
    """One use of a tree. `caller` is the scope and node whose group this is, and `rounds` has the
    iteration of each repeat zone that is open."""

    def __init__(
        self, tree: Any, caller: Request | None = None, rounds: dict[Any, int] | None = None
    ) -> None:
        self.tree = tree
        self.caller = caller
        self.rounds = rounds or {}
        self.values: dict[Any, Given | None] = {}
        self.inner: dict[Any, Scope] = {}
        self.outside = self
        """The scope around the innermost open zone."""

    def in_round(self, zone: Any, number: int) -> "Scope":
        """`zone` is the Repeat Output node."""
        outside = self
        while zone in outside.rounds:
            outside = outside.outside
        if (zone, number) not in outside.inner:
            made = Scope(self.tree, self.caller, outside.rounds | {zone: number})
            outside.inner[zone, number], made.outside = made, outside
        return outside.inner[zone, number]


def _by_identifier(sockets: Any, identifier: str) -> Any:
    return next((socket for socket in sockets if socket.identifier == identifier), None)


def _refusal(output: Any, reason: str) -> Given:
    """A placeholder that fails the result, if it turns out to count."""
    node = output.node
    which = f"'{output.name}' of " if sum(socket.enabled for socket in node.outputs) > 1 else ""
    group = "" if node.id_data.is_embedded_data else f" in the group '{node.id_data.name}'"
    value = make(
        "refused", options=(f"{which}the node '{node.label or node.name}'{group} {reason}",)
    )
    return Given(value, "VALUE")


class Walk:
    """Nodes whose names start with `skipped` pass their first input on."""

    def __init__(self, context: Context, skipped: str) -> None:
        self._context = context
        self._skipped = skipped
        self._feeders: dict[Any, dict[Any, Any]] = {}

    def value_at(self, socket: Any) -> Any:
        """What reaches an input. It keeps a stack of its own, since chains of nodes can be long."""
        stack: list[tuple[Request | None, Steps]] = [
            (None, self._input(Scope(socket.id_data), socket))
        ]
        answer, visits = None, 0
        while stack:
            request, steps = stack[-1]
            try:
                scope, output = steps.send(answer)
            except StopIteration as stop:
                answer = stop.value
                stack.pop()
                if request:
                    request[0].values[request[1]] = answer
                continue
            answer = scope.values.get(output)
            if output not in scope.values:
                # Until it has its value it gives nothing, which ends a loop of links.
                scope.values[output] = None
                stack.append(((scope, output), self._output(scope, output)))
                if (visits := visits + 1) > MOST_SOCKETS:
                    raise MicrotessError(
                        f"The material '{self._context.material.name}' has over {MOST_SOCKETS:,} "
                        "nodes before its displacement; simplify it."
                    )
        assert answer
        return answer.value

    def _feeder(self, scope: Scope, socket: Any) -> Any:
        if scope.tree not in self._feeders:
            self._context.is_animated |= scope.tree.animation_data is not None
            self._feeders[scope.tree] = {
                link.to_socket: link.from_socket
                for link in scope.tree.links
                if link.is_valid and not link.is_muted and link.from_socket.enabled
            }
        return self._feeders[scope.tree].get(socket)

    def _arriving(self, scope: Scope, socket: Any) -> Generator[Request, Given | None, Given]:
        """What reaches an input, still in the type of its source."""
        feeder = self._feeder(scope, socket)
        given = (yield scope, feeder) if feeder else None
        return given or unlinked(socket)

    def _input(self, scope: Scope, socket: Any) -> Generator[Request, Given | None, Given]:
        return (yield from self._arriving(scope, socket)).converted(socket.type)

    def _passed(self, scope: Scope, socket: Any, output: Any) -> Steps:
        """An input's value, as that of an output."""
        if socket is None:
            return None
        given = yield from self._arriving(scope, socket)
        if not compat.INLINES_SHADERS:
            return given.converted(socket.type).converted(output.type)
        # On the way Blender 5 converts only constants and truth values, and whatever is passed on
        # counts as a link.
        if given.is_constant or (socket.type == "BOOLEAN" and compat.SHADERS_HAVE_BOOLEANS):
            given = given.converted(socket.type).converted(output.type)
        return Given(given.value, given.type)

    def _muted(self, scope: Scope, output: Any) -> Steps:
        links = (link for link in output.node.internal_links if link.to_socket == output)
        socket = next((link.from_socket for link in links), None)
        if socket is None or self._feeder(scope, socket):
            return (yield from self._passed(scope, socket, output))
        return None if compat.INLINES_SHADERS else Given(ZERO, "VALUE", linked=False)

    def _output(self, scope: Scope, output: Any) -> Steps:
        node, kind = output.node, output.node.bl_idname
        try:
            if node.mute:
                return (yield from self._muted(scope, output))
            if kind == "NodeReroute" or node.name.startswith(self._skipped):
                is_fed = self._feeder(scope, node.inputs[0])
                return (yield from self._passed(scope, node.inputs[0] if is_fed else None, output))
            if kind in READERS:
                return (yield from self._computed(scope, output))
            return (yield from self._routed(scope, output))
        except Unsupported as reason:
            return _refusal(output, str(reason))

    def _computed(self, scope: Scope, output: Any) -> Steps:
        node, linked = output.node, {}
        for socket in node.inputs:
            if socket.enabled and self._feeder(scope, socket):
                linked[socket.identifier] = yield from self._input(scope, socket)
        found = READERS[node.bl_idname](Node(output, linked, self._context))
        if not isinstance(found, Expr | Vec):
            found = found[list(node.outputs).index(output)]
        return Given(found, output.type)

    def _routed(self, scope: Scope, output: Any) -> Steps:
        """The nodes that only decide where a value comes from."""
        node = output.node
        match node.bl_idname:
            case "NodeGroupInput" if scope.caller:
                outer, group = scope.caller
                socket = _by_identifier(group.inputs, output.identifier)
                return (yield from self._passed(outer, socket, output))
            case "GeometryNodeRepeatInput" | "GeometryNodeRepeatOutput":
                return (yield from self._repeated(scope, output))
            case "GeometryNodeSwitch" | "GeometryNodeIndexSwitch" | "GeometryNodeMenuSwitch":
                return (yield from self._switched(scope, output))
            case "FunctionNodeInputMenu":
                return Given(node.value, output.type)
            case "NodeImplicitConversion":
                return (yield from self._input(scope, node.inputs[0]))
            case _ if hasattr(node, "node_tree"):
                return (yield from self._grouped(scope, output))
        reason = REASONS.get(node.bl_idname.removeprefix("ShaderNode"))
        raise Unsupported(reason or "is not one that Microtess evaluates")

    def _grouped(self, scope: Scope, output: Any) -> Steps:
        node, tree = output.node, output.node.node_tree
        if tree is None or tree.is_missing:
            raise Unsupported("has lost its group")
        ends = (
            each for each in tree.nodes if each.type == "GROUP_OUTPUT" and each.is_active_output
        )
        end = next(ends, None)
        inner = scope.inner.setdefault(node, Scope(tree, (scope, node)))
        socket = end and _by_identifier(end.inputs, output.identifier)
        return (yield from self._passed(inner, socket, output))

    def _repeated(self, scope: Scope, output: Any) -> Steps:
        node = output.node
        if node.bl_idname == "GeometryNodeRepeatInput":
            start, end = node, node.paired_output
            done = scope.rounds.get(end, 0)
            if output.identifier == "Iteration":
                return Given(constant(done), output.type)
        else:
            starts = (
                each for each in scope.tree.nodes if getattr(each, "paired_output", 0) == node
            )
            start, end = next(starts), node
            count = (yield from self._input(scope, start.inputs[0])).value
            if not count.is_constant:
                raise Unsupported("has a count that is not the same everywhere")
            done = max(int(count.low), 0)
        source, where = (end, scope.in_round(end, done - 1)) if done else (start, scope)
        socket = _by_identifier(source.inputs, output.identifier)
        return (yield from self._passed(where, socket, output))

    def _switched(self, scope: Scope, output: Any) -> Steps:
        node = output.node
        switch, *cases = (each for each in node.inputs if each.identifier != "__extend__")
        choice = (yield from self._input(scope, switch)).value
        if node.bl_idname == "GeometryNodeMenuSwitch":
            if output != node.outputs[0]:
                return Given(constant(float(output.name == choice)), output.type)
            chosen = next((each for each in cases if each.name == choice), None)
            return (yield from self._passed(scope, chosen, output))
        value = spread(0) if output.type in TRIPLES else ZERO
        for number, case in enumerate(cases):
            if choice.low <= number <= choice.high:
                given = yield from self._input(scope, case)
                if choice.is_constant:
                    return given
                if isinstance(value, Vec):
                    value = each(select, equal(choice, number), given.value, value)
                else:
                    value = select(equal(choice, number), given.value, value)
        return Given(value, output.type)
