"""Loads the C core, and passes arrays to it safely."""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._declarations import STAMP
from ._declarations import ffi as _ffi
from .errors import Cancelled, MicrotessError

Array = NDArray[Any]
LIBRARY_NAME = {"win32": "microtess.dll", "darwin": "libmicrotess.dylib"}.get(
    sys.platform, "libmicrotess.so"
)
OUT_OF_MEMORY = "There is not enough memory; lower the density or Max Triangles."

ffi: Any = _ffi
_ADDRESS = ffi.typeof("void *")
memory_gates: list[Callable[[int], None]] = []
"""Each gets the sizes that pass require_memory, and may wait until there is room for them."""


@functools.cache
def library() -> Any:
    """The loaded core. It is refused unless it was built from this version and header."""
    from . import __version__

    try:
        loaded = ffi.dlopen(str(Path(__file__).parent / LIBRARY_NAME))
    except OSError as error:
        raise MicrotessError(
            f"Microtess cannot load its core ({error}); install it again for this platform."
        ) from None
    try:
        stamp = ffi.string(loaded.mt_build_stamp()).decode()
    except ffi.error:
        stamp = ""
    # After an update, the system hands back the library that it loaded before from this path.
    if stamp != STAMP or not stamp.startswith(f"{__version__} "):
        raise MicrotessError(
            "Microtess's core is from another version; restart Blender or Python, and install "
            "Microtess again if that does not help."
        )
    return loaded


@functools.cache
def _exit_hook() -> Any:
    """Through ctypes, which never unloads a library: that would run the hook too early."""
    library()
    return ctypes.CDLL(str(Path(__file__).parent / LIBRARY_NAME)).mt_fail_at_exit


def fail_at_exit(fail: bool) -> None:
    """Whether the process is to end with the status 1. See native/exit_status.c."""
    _exit_hook()(int(fail))


@functools.cache
def constant(name: str) -> int:
    """The value of MT_<NAME> in microtess.h."""
    return int(getattr(library(), f"MT_{name.upper()}"))


@functools.cache
def _pointer_type(kind: str) -> Any:
    library()
    return ffi.typeof(f"{kind} *")


def new(kind: str, **fields: Any) -> Any:
    """A new struct of microtess.h. Fields that are not given are zero."""
    return ffi.new(_pointer_type(kind), fields)


def new_job(threads: int | None = None, baseline: bool = False) -> Any:
    """An mt_job, which by default runs on every core that this process may use."""
    if threads is None:
        threads = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return new("mt_job", threads=threads or 1, baseline=baseline)


def check(status: int, subject: str) -> None:
    """Raises the error for an mt_status other than MT_OK. `subject` names what was given."""
    if status == constant("ok"):
        return
    if status == constant("cancelled"):
        raise Cancelled("The tessellation was cancelled; change a setting to start it again.")
    messages = {
        "bad_argument": f"The {subject} has values that do not go together.",
        "bad_index": f"The {subject} has a face with under 3 corners or an index out of range.",
        "not_finite": f"The {subject} has values that are not finite; remove or repair them.",
        "no_memory": OUT_OF_MEMORY,
        "too_high": (
            "The surface lies or is displaced too far for Error mode to measure; remove huge "
            "values from the mesh and the map, or lower the strength or the scale."
        ),
        "too_fine": (
            "The relief is too fine for Error mode: it would take far more than the budget of "
            "triangles. Enlarge the pattern by its Scale or Tile Size, raise the Tolerance, or "
            "use Edge Length mode, which averages fine detail."
        ),
    }
    raise MicrotessError(next(text for name, text in messages.items() if constant(name) == status))


def check_indices(indices: Array, count: int, subject: str) -> None:
    """Refuses indices outside 0 to `count` - 1, with the message that the core would give."""
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        check(constant("bad_index"), subject)


def rectangular(values: ArrayLike, name: str) -> Array:
    """The values as an array of any shape and type. Ragged lists are refused."""
    try:
        return np.asarray(values)
    except ValueError:
        raise MicrotessError(f"The rows of {name} must have equal lengths.") from None


def as_array(values: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...], name: str) -> Array:
    """A contiguous array of that type and shape, where -1 stands for any length."""
    array = rectangular(values, name)
    wanted = np.dtype(dtype)
    if array.size == 0 and array.ndim < len(shape):
        array = np.empty([max(size, 0) for size in shape], wanted)
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(b not in (-1, a) for a, b in zip(array.shape, shape, strict=True))
    ):
        expected = " x ".join("N" if size < 0 else str(size) for size in shape)
        raise MicrotessError(f"The shape of {name} must be {expected}, not {array.shape}.")
    flags = array.flags
    if array.dtype == wanted and flags.c_contiguous and flags.aligned and array.ndim:
        return array
    if array.dtype.kind not in ("biuf" if wanted.kind == "f" else "biu"):
        kind = "numbers" if wanted.kind == "f" else "whole numbers"
        raise MicrotessError(f"The values of {name} must be {kind}, not {array.dtype}.")
    with np.errstate(over="ignore"):
        result = np.ascontiguousarray(array, wanted)
    if wanted.kind in "iu" and array.dtype != wanted and not np.array_equal(array, result):
        raise MicrotessError(f"The values of {name} are too large for {wanted}.")
    return result if result.flags.aligned else result.copy()


def optional_array(
    values: ArrayLike | None, dtype: DTypeLike, shape: tuple[int, ...], name: str
) -> Array | None:
    return None if values is None else as_array(values, dtype, shape, name)


def pointer(array: Array | None) -> Any:
    """A contiguous array's address for the core, or null for None. The caller keeps it alive."""
    return ffi.NULL if array is None else ffi.cast(_ADDRESS, ffi.from_buffer(array))


def view_of(address: Any, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """An array over memory that someone else owns."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not size:
        return np.empty(shape, dtype)
    return np.frombuffer(ffi.buffer(ffi.cast("char *", address), size), dtype).reshape(shape)


def lent(address: Any, dtype: DTypeLike, shape: tuple[int, ...], owner: Any) -> Array:
    """A read-only array over memory of the core's, which keeps the handle that owns it alive."""
    if not math.prod(shape):
        return np.empty(shape, dtype)
    held = ffi.gc(ffi.cast("char *", address), lambda _: owner)
    data = memoryview(ffi.buffer(held, math.prod(shape) * np.dtype(dtype).itemsize))
    return np.frombuffer(data.toreadonly(), dtype).reshape(shape)


def require_memory(size: int) -> None:
    """Refuses a size in bytes that would make the host swap or crash, since Blender does not check
    its allocations."""
    if sys.platform != "win32" and size > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise MicrotessError(OUT_OF_MEMORY)
    try:
        np.empty(size, np.uint8)
    except MemoryError:
        raise MicrotessError(OUT_OF_MEMORY) from None
    for gate in memory_gates:
        gate(size)
