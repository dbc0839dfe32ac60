"""Calls Blender's importers and exporters."""

from typing import Any

import bpy

from microtess import MicrotessError


def call(name: str, failure: str, **options: Any) -> None:
    """Runs an importer or exporter. Its error may be a traceback, whose last line is the cause."""
    module, operator = name.split(".")
    function = getattr(getattr(bpy.ops, module), operator)
    try:
        function.get_rna_type()
    except KeyError:
        raise MicrotessError(f"{failure}: this Blender lacks that format; use another.") from None
    try:
        if function(**options) != {"FINISHED"}:
            raise MicrotessError(f"{failure}; check the file and its folder.")
    except RuntimeError as error:
        lines = [
            line for line in str(error).splitlines() if line and not line.startswith("Location")
        ]
        cause = lines[-1].removeprefix("Error: ").rstrip(".") if lines else "no cause given"
        raise MicrotessError(f"{failure} ({cause}); check the file and its folder.") from None
