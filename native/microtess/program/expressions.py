"""Expressions of one float for each point of a surface.

Making an expression simplifies it, and equal ones are the same object. So constants are folded,
shared work is done once, and what an output does not reach is never compiled. An operation is one
of mt_operation in microtess.h, or a placeholder that is rewritten before assembly.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from . import intervals
from .intervals import Interval

Number: TypeAlias = "Expr | float"


class Expr:
    """Every value that it can have lies between `low` and `high`. Dividing by 0 gives 0."""

    __slots__ = ("__weakref__", "arguments", "high", "low", "operation", "options")

    def __init__(
        self, operation: str, arguments: tuple[Expr, ...], options: tuple[Any, ...], span: Interval
    ) -> None:
        self.operation = operation
        self.arguments = arguments
        self.options = options
        self.low, self.high = span

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    def __add__(self, other: Number) -> Expr:
        return make("add", self, other)

    def __sub__(self, other: Number) -> Expr:
        return make("subtract", self, other)

    def __rsub__(self, other: float) -> Expr:
        return make("subtract", other, self)

    def __mul__(self, other: Number) -> Expr:
        return make("multiply", self, other)

    def __truediv__(self, other: Number) -> Expr:
        return make("divide", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return make("divide", other, self)

    def __neg__(self) -> Expr:
        return self * -1

    def __abs__(self) -> Expr:
        return make("absolute", self)

    __radd__ = __add__
    __rmul__ = __mul__


_living: WeakValueDictionary[Any, Expr] = WeakValueDictionary()


def _single(value: float) -> float:
    return ctypes.c_float(value).value


def constant(value: Number) -> Expr:
    """A number as an expression, rounded as the core holds it. A NaN gives 0."""
    if isinstance(value, Expr):
        return value
    value = 0.0 if math.isnan(value) else _single(value)
    key = value, math.copysign(1, value)
    return _living.get(key) or _living.setdefault(key, Expr("constant", (), (), (value, value)))


ZERO, ONE = constant(0), constant(1)


def _shortcut(operation: str, arguments: tuple[Expr, ...]) -> Expr | None:
    """A simpler expression that always has the same value, if there is one."""
    match operation, arguments:
        case "add", (a, b):
            return b if a.low == a.high == 0 else a if b.low == b.high == 0 else None
        case "subtract", (a, b):
            return ZERO if a is b else a if b.low == b.high == 0 else None
        case "multiply", (a, b):
            return b if a is ONE else a if b is ONE else None
        case "divide", (a, b):
            return a if b is ONE else None
        case "minimum", (a, b):
            return a if a is b or a.high <= b.low else b if b.high <= a.low else None
        case "maximum", (a, b):
            return a if a is b or a.low >= b.high else b if b.low >= a.high else None
        case "absolute", (a,):
            return a if a.low >= 0 else None
        case "select", (test, yes, no):
            if yes is no or not test.low <= 0 <= test.high:
                return yes
            return no if test.is_constant else None
        case "mix", (a, b, share):
            return a if a is b or share is ZERO else b if share is ONE else None
        case "within", (a, low, high):
            return a if a.is_constant or (low is high is a) else None
    return None


def make(
    operation: str, *numbers: Number, options: tuple[Any, ...] = (), span: Interval | None = None
) -> Expr:
    """`span` bounds an operation that intervals.py has no rule for."""
    arguments = tuple(map(constant, numbers))
    key = operation, arguments, options, span
    if found := _living.get(key) or _shortcut(operation, arguments):
        return found
    low, high = span or intervals.of_operation(
        operation, options, [(each.low, each.high) for each in arguments]
    )
    if operation == "multiply" and arguments[0] is arguments[1]:
        low = max(low, 0)
    if low == high:
        return constant(low)
    made = Expr(operation, arguments, options, (_single(low), _single(high)))
    return _living.setdefault(key, made)


def part(several: Expr, number: int, span: Interval) -> Expr:
    """One result of an operation that has several."""
    return make("part", several, options=(number,), span=span)


def ordered(roots: Iterable[Expr], enters: Callable[[Expr], bool] = lambda _: True) -> list[Expr]:
    """All that the roots are made of, each after its arguments. Only the arguments of those that
    `enters` accepts count. It does not recurse, since chains of nodes can be very long."""
    done: dict[Expr, None] = {}
    waiting = [(each, False) for each in roots][::-1]
    while waiting:
        each, is_ready = waiting.pop()
        if each in done:
            continue
        if is_ready or not each.arguments or not enters(each):
            done[each] = None
        else:
            waiting.append((each, True))
            waiting += [(argument, False) for argument in reversed(each.arguments)]
    return list(done)


Replacement = Callable[[Expr, tuple[Expr, ...]], "Expr | None"]


def rewritten(roots: Sequence[Expr], replace: Replacement) -> list[Expr]:
    """The roots with parts replaced, and simplified anew. `replace` gets each part with its new
    arguments, and returns None to keep it."""
    new: dict[Expr, Expr] = {}
    for old in ordered(roots):
        arguments = tuple(new[each] for each in old.arguments)
        found = replace(old, arguments)
        if found is None and arguments != old.arguments:
            has_rule = old.operation in intervals.RULES or old.operation == "table"
            span = None if has_rule else (old.low, old.high)
            found = make(old.operation, *arguments, options=old.options, span=span)
        new[old] = found or old
    return [new[each] for each in roots]
