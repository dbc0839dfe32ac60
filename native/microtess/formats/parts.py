"""What a 3MF file holds: things to print, each of one or more placed meshes, in millimetres."""

from dataclasses import dataclass, replace

import numpy as np

from ..core import Array

CORE = "http://schemas.microsoft.com/3dmanufacturing/core/2015/02"
MODEL_RELATION = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"


@dataclass(frozen=True)
class Material:
    name: str
    colour: str
    """#RRGGBB or #RRGGBBAA, in sRGB."""


@dataclass(frozen=True, eq=False)
class Shape:
    """A mesh, which several parts may share."""

    vertices: Array
    triangles: Array
    materials: tuple[Material | None, ...] = ()
    triangle_materials: Array | None = None


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    shape: Shape
    matrix: Array
    """4 x 4, from the shape to the build plate."""

    def rigid(self) -> "Part":
        """The same part, with any scale, shear or mirroring worked into its shape, so that lengths
        on the shape are true and its faces point outward."""
        linear, shape = self.matrix[:3, :3], self.shape
        is_mirrored = np.linalg.det(linear) < 0
        if not is_mirrored and np.allclose(linear.T @ linear, np.eye(3), atol=1e-5):
            return self
        triangles = shape.triangles[:, ::-1] if is_mirrored else shape.triangles
        shape = replace(shape, vertices=shape.vertices @ linear.T, triangles=triangles)
        matrix = np.eye(4)
        matrix[:, 3] = self.matrix[:, 3]
        return Part(self.name, shape, matrix)


@dataclass(frozen=True, eq=False)
class Item:
    """Parts that a slicer keeps together."""

    name: str
    parts: list[Part]
