"""Checks callers' arrays whose shape is not fixed, because it says what they mean."""

from numpy.typing import ArrayLike

from .core import Array, rectangular
from .errors import MicrotessError


def numbers(values: ArrayLike, name: str) -> Array:
    """The values as an array of numbers, of any shape."""
    array = rectangular(values, name)
    if array.dtype.kind not in "biuf":
        raise MicrotessError(f"The values of {name} must be numbers, not {array.dtype}.")
    return array
