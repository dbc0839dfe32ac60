"""The formats of model files, which go by the endings of their names."""

from pathlib import Path

from ..errors import MicrotessError

GLTF = (".glb", ".gltf")
USD = (".usd", ".usda", ".usdc", ".usdz")
ANIMATED = (*USD, ".abc")
FORMATS = (".blend", *GLTF, ".obj", ".ply", ".stl", ".3mf", ".fbx", *USD, ".abc")


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise MicrotessError(
            f"'{path.name}' has an unknown format; use one of {', '.join(FORMATS)}."
        )
    return path.suffix.lower()
