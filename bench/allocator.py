"""Names the allocator in use, on which the time of a large rebuild depends."""

import ctypes
import sys
from pathlib import Path


def describe() -> str:
    """On Linux it names the library whose `malloc` this process calls, whatever was asked for."""
    if sys.platform == "linux":
        address = ctypes.cast(ctypes.CDLL(None).malloc, ctypes.c_void_p).value or 0
        for mapping in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in mapping.split()[0].split("-"))
            if start <= address < end:
                return f"malloc from {Path(mapping.split()[-1]).name}"
    return "the default allocator"
