"""Tessellation, Phong smoothing and displacement of meshes held in numpy arrays."""

from .errors import MicrotessError
from .micro.from_arrays import bake
from .micro.micromesh import Micromesh
from .micro.mtess.file import load, load_palettes, save
from .micro.palette import Palette
from .patterns import Pattern, pattern, process_factors
from .settings import Settings
from .solid.measures import Measures, measure
from .tessellation import Mesh, tessellate
from .views import View

__version__ = "0.3.0"
__all__ = [
    "Measures",
    "Mesh",
    "Micromesh",
    "MicrotessError",
    "Palette",
    "Pattern",
    "Settings",
    "View",
    "bake",
    "load",
    "load_palettes",
    "measure",
    "pattern",
    "process_factors",
    "save",
    "tessellate",
]
