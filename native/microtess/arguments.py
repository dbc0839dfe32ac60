"""Arrays from callers whose shape says what they mean."""

from numpy.typing import ArrayLike

from .core import Array, rectangular
from .errors import MicrotessError


def numbers(values: ArrayLike, name: str) -> Array:
    """Of any shape."""
    array = rectangular(values, name)
    if array.dtype.kind not in "biuf":
        raise MicrotessError(f"The values of {name} must be numbers, not {array.dtype}.")
    return array
