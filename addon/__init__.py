"""Microtess for Blender. With the `bpy` module, call `register()` first."""

from . import restart

if restart.is_needed():
    from .restart import register, unregister
else:
    from .actions.gltf import Hooks as glTF2ExportUserExtension
    from .registration import register, unregister

__all__ = ["glTF2ExportUserExtension", "register", "unregister"]
