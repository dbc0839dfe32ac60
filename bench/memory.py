"""The memory of this process, as Linux reports it."""

import ctypes
import re
from pathlib import Path


def resident(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def forget_peak() -> None:
    """Also returns freed memory to the system, or the next result would seem to need none."""
    ctypes.CDLL(None).malloc_trim(0)
    if "libtbbmalloc_proxy" in Path("/proc/self/maps").read_text():
        clean_all_buffers = 0
        ctypes.CDLL("libtbbmalloc.so.2").scalable_allocation_command(clean_all_buffers, None)
    Path("/proc/self/clear_refs").write_text("5")
