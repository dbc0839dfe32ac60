"""Microtess for Blender. With the `bpy` module, call `register()` first."""

from . import restart

if restart.is_needed():
    from .restart import register, unregister
else:
    from .registration import register, unregister

__all__ = ["register", "unregister"]
