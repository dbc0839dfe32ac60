"""Microtess for Blender. With the `bpy` module, call `register()` first."""

from . import restart

if restart.is_needed():
    from .restart import register, unregister
else:
    from .formats.gltf_export import Hooks as glTF2ExportUserExtension
    from .formats.gltf_import import Hooks as glTF2ImportUserExtension
    from .registration import register, unregister

__all__ = ["glTF2ExportUserExtension", "glTF2ImportUserExtension", "register", "unregister"]
