"""Checks the values in a .mtess file's table. Each returns the value, or raises ValueError."""

from typing import Any

import numpy as np

from ...core import Array


def typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"a value is no {kind.__name__}")
    return value


def whole(value: Any, least: int, most: int) -> int:
    if not least <= typed(value, int) <= most:
        raise ValueError("it claims a size that cannot be")
    return int(value)


def reals(values: Any, count: int, least: float = -1e18, most: float = 1e18) -> list[float]:
    if len(values) != count or not all(
        type(each) in (int, float) and least <= each <= most for each in values
    ):
        raise ValueError("a number is out of range")
    return [float(each) for each in values]


def text(value: Any) -> str:
    return "".join(letter if letter.isprintable() else "_" for letter in typed(value, str)[:256])


def real(value: Any, least: float = -1e18, most: float = 1e18) -> float:
    return reals([value], 1, least, most)[0]


def matrix(values: Any) -> Array:
    return np.reshape(reals(values, 16), (4, 4))
