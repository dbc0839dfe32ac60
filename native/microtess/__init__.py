"""Tessellation, Phong smoothing and displacement of meshes held in numpy arrays."""

from .errors import MicrotessError
from .patterns import Pattern, pattern, process_factors
from .settings import Settings
from .tessellation import Mesh, tessellate
from .views import View

__version__ = "0.1.0"
__all__ = [
    "Mesh",
    "MicrotessError",
    "Pattern",
    "Settings",
    "View",
    "pattern",
    "process_factors",
    "tessellate",
]
