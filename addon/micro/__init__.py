"""Micro-meshes in Blender: baking, storing, showing, painting and exchanging them."""

import importlib


def register() -> None:
    importlib.import_module(".panel", __name__).register()


def unregister() -> None:
    importlib.import_module(".panel", __name__).unregister()
