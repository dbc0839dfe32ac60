"""The least and greatest value of each operation, given those of its arguments. For constant
arguments the two meet, which is how constants are folded."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

Interval = tuple[float, float]
ANYTHING: Interval = (-math.inf, math.inf)
UNIT: Interval = (0.0, 1.0)


def _hull(values: Iterable[float]) -> Interval:
    found = list(values)
    return ANYTHING if any(map(math.isnan, found)) else (min(found), max(found))


def _is_point(*intervals: Interval) -> bool:
    return all(low == high and math.isfinite(low) for low, high in intervals)


def _add(a: Interval, b: Interval) -> Interval:
    return _hull((a[0] + b[0], a[1] + b[1]))


def _subtract(a: Interval, b: Interval) -> Interval:
    return _hull((a[0] - b[1], a[1] - b[0]))


def _multiply(a: Interval, b: Interval) -> Interval:
    return _hull(x * y if x and y else 0.0 for x in a for y in b)


def _divide(a: Interval, b: Interval) -> Interval:
    if (0, 0) in (a, b):
        return 0, 0
    return ANYTHING if b[0] <= 0 <= b[1] else _hull(x / y for x in a for y in b)


def _modulo(a: Interval, b: Interval) -> Interval:
    if _is_point(a, b):
        return _hull([math.fmod(a[0], b[0]) if b[0] else 0])
    size = max(map(abs, b))
    return max(min(a[0], 0), -size), min(max(a[1], 0), size)


def _mix(a: Interval, b: Interval, share: Interval) -> Interval:
    ends = (_add(_multiply(a, (1 - t, 1 - t)), _multiply(b, (t, t))) for t in share)
    return _hull(itertools.chain(*ends))


def _rising(function: Callable[[float], float]) -> Callable[[Interval], Interval]:
    return lambda a: (function(a[0]), function(a[1]))


def _periodic(function: Callable[[float], float]) -> Callable[[Interval], Interval]:
    return lambda a: _hull([function(a[0])]) if _is_point(a) else (-1, 1)


def _arctangent(y: Interval, x: Interval) -> Interval:
    if _is_point(y, x):
        return _hull([math.atan2(y[0], x[0]) if x[0] or y[0] else 0])
    return -math.pi, math.pi


def _table(data: Any, index: Interval) -> Interval:
    values = np.frombuffer(data, np.float32)
    if _is_point(index):
        return _hull([float(np.interp(index[0], np.arange(len(values)), values))])
    return float(values.min()), float(values.max())


RULES: dict[str, Callable[..., Interval]] = {
    "absolute": lambda a: (max(a[0], -a[1], 0), max(-a[0], a[1])),
    "floor": _rising(lambda x: math.floor(x) if math.isfinite(x) else x),
    "root": _rising(lambda x: math.sqrt(max(x, 0))),
    "sine": _periodic(math.sin),
    "cosine": _periodic(math.cos),
    "exp2": _rising(lambda x: 2 ** min(x, 127) if x > -126 else 0),
    "log2": _rising(lambda x: min(math.log2(max(x, 2**-126)), 128)),
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "modulo": _modulo,
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "less": lambda a, b: (a[1] < b[0], a[0] < b[1]),
    "equal": lambda a, b: (_is_point(a) and a == b, a[0] <= b[1] and b[0] <= a[1]),
    "arctangent": _arctangent,
    "select": lambda _, a, b: _hull((*a, *b)),
    "mix": _mix,
    "within": lambda a, low, high: (max(a[0], low[0]), min(a[1], high[1])),
}


def of_operation(
    operation: str, options: tuple[Hashable, ...], arguments: list[Interval]
) -> Interval:
    """An operation that has no rule may give anything."""
    if operation == "table":
        return _table(options[0], arguments[0])
    return RULES[operation](*arguments) if operation in RULES else ANYTHING
