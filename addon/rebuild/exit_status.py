"""Ends a background run with the status 1 if a mesh failed and no caller was told.

This concerns the process, so it outlives the file and the add-on's runtime.
"""

import sys
from collections.abc import Hashable

import bpy

from microtess import core

_unheeded: set[Hashable] = set()


def note(key: Hashable, obj_name: str, cause: str) -> None:
    """Names a failure on stderr. It counts until `heed` is called with the same key."""
    print(f"Microtess: error: '{obj_name}': {cause}", file=sys.stderr, flush=True)
    if bpy.app.background:
        _unheeded.add(key)
        core.fail_at_exit(True)


def heed(*keys: Hashable) -> None:
    """For failures that have been mended, or raised as an error."""
    if _unheeded:
        _unheeded.difference_update(keys)
        core.fail_at_exit(bool(_unheeded))


def heed_all() -> None:
    heed(*_unheeded)
