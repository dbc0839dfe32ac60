"""Recognises expressions that are affine in something simpler."""

from dataclasses import dataclass

import numpy as np

from ..core import Array
from .expressions import ONE, Expr, ordered
from .leaves import Attribute

Terms = dict[Expr, float]
"""A sum of expressions with their factors. The constant is the factor of ONE."""


def _terms(step: Expr) -> Terms | None:
    """One operation as a sum of its arguments, if it is one."""
    match step.operation, step.arguments:
        case "add", (a, b):
            pairs = [(a, 1.0), (b, 1.0)]
        case "subtract", (a, b):
            pairs = [(a, 1.0), (b, -1.0)]
        case "multiply", (a, b) if b.is_constant:
            pairs = [(a, b.low)]
        case "multiply", (a, b) if a.is_constant:
            pairs = [(b, a.low)]
        case "divide", (a, b) if b.is_constant:
            pairs = [(a, 1 / b.low)]
        case "mix", (a, b, share) if share.is_constant:
            pairs = [(a, 1 - share.low), (b, share.low)]
        case "mix", (a, b, share) if a.is_constant and b.is_constant:
            pairs = [(a, 1.0), (share, b.low - a.low)]
        case _:
            return None
    terms: Terms = {}
    for each, factor in pairs:
        term, factor = (ONE, factor * each.low) if each.is_constant else (each, factor)
        terms[term] = terms.get(term, 0) + factor
    return terms


@dataclass(frozen=True)
class Scaled:
    """(inner - midlevel) x strength."""

    inner: Expr
    strength: float
    midlevel: float


def peeled(value: Expr) -> Scaled:
    """Takes the last constant scales and shifts off a value. If what is left is a "lookup", the
    value is affine in one image."""
    found = Scaled(value, 1, 0)
    while (terms := _terms(found.inner)) and len(terms.keys() - {ONE}) == 1:
        shift = terms.pop(ONE, 0)
        ((inner, factor),) = terms.items()
        # Far from 1, floats would lose the inner value in the midlevel.
        if not 1e-9 < abs(found.strength * factor) < 1e9:
            break
        midlevel = (found.midlevel - shift) / factor
        if not abs(midlevel) < 1e4:
            break
        found = Scaled(inner, found.strength * factor, midlevel)
    return found


def _flattened(value: Expr) -> Terms:
    """A value as a sum of expressions that are no sums themselves."""
    terms: Terms = {ONE: value.low} if value.is_constant else {value: 1}
    for step in reversed(ordered([value], lambda each: _terms(each) is not None)):
        if step in terms and (inner := _terms(step)):
            factor = terms.pop(step)
            for each, share in inner.items():
                terms[each] = terms.get(each, 0) + factor * share
    return terms


def uv_mapping(s: Expr, t: Expr) -> tuple[Attribute, Array] | None:
    """The UV map and the 2 x 3 matrix that give two coordinates, if there are such."""
    matrix, maps = np.zeros((2, 3)), set()
    for row, value in zip(matrix, (s, t), strict=True):
        for term, factor in _flattened(value).items():
            if term is ONE:
                row[2] = factor
            elif term.operation == "input" and isinstance(term.options[0], tuple):
                attribute, column = term.options[0]
                if not attribute.is_uv_map:
                    return None
                maps.add(attribute)
                row[column] = factor
            else:
                return None
    return (maps.pop(), matrix) if len(maps) == 1 and np.isfinite(matrix).all() else None
