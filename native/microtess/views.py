"""Cameras, as the view-dependent modes need them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import core
from .core import Array
from .errors import MicrotessError


@dataclass(frozen=True)
class View:
    """A camera and the size of its picture."""

    to_camera: Array
    """4 x 4, from the world to a camera that looks down -z with y up."""
    projection: str = "perspective"
    """perspective, orthographic or panoramic."""
    frame: tuple[float, float, float, float] = (-1, 1, -1, 1)
    """Left, right, bottom and top; at depth 1 in perspective."""
    focal: float = 1.0
    """Pixels per unit of the frame, or per radian if panoramic."""
    clip_start: float = 0.01

    @classmethod
    def look_at(
        cls,
        eye: ArrayLike,
        target: ArrayLike,
        *,
        up: ArrayLike = (0, 0, 1),
        fov: float = math.radians(50),
        resolution: tuple[int, int] = (1920, 1080),
    ) -> "View":
        """A perspective camera; `fov` is its horizontal angle in radians."""
        position = np.asarray(eye, float)
        back = position - np.asarray(target, float)
        right = np.cross(np.asarray(up, float), back)
        if not right.any():
            raise MicrotessError("The camera looks along its own up direction; give another `up`.")
        axes = np.array([right, np.cross(back, right), back])
        matrix = np.eye(4)
        matrix[:3, :3] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        matrix[:3, 3] = -matrix[:3, :3] @ position
        x = math.tan(fov / 2)
        y = x * resolution[1] / resolution[0]
        return cls(matrix, "perspective", (-x, x, -y, y), resolution[0] / (2 * x))

    def fields(self, to_world: Array) -> dict[str, Any]:
        """The fields of mt_view, for an object with that matrix."""
        if self.projection not in ("perspective", "orthographic", "panoramic"):
            raise MicrotessError(f"A view cannot have the projection {self.projection!r}.")
        to_camera = core.as_array(self.to_camera, np.float64, (4, 4), "the view's matrix")
        return {
            "projection": core.constant(self.projection),
            "to_camera": (to_camera @ to_world)[:3].ravel().tolist(),
            **dict(zip(("left", "right", "bottom", "top"), self.frame, strict=True)),
            "focal": self.focal,
            "clip_start": self.clip_start,
        }


PlacedView = tuple[View, Array]
"""A view, and the object's matrix at that moment."""
