"""Arrays from callers whose shape says what they mean."""

import numpy as np
from numpy.typing import ArrayLike

from .core import Array
from .errors import MicrotessError


def numbers(values: ArrayLike, name: str) -> Array:
    """Of any shape."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise MicrotessError(f"The rows of {name} must have equal lengths.") from None
    if array.dtype.kind not in "biuf":
        raise MicrotessError(f"The values of {name} must be numbers, not {array.dtype}.")
    return array
