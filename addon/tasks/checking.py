"""Measures a print: what a slicer will find in it, and where its relief was lowered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from numpy.typing import ArrayLike

from microtess import Measures, measure
from microtess.core import Array
from microtess.origins import local_origin
from microtess.solid.places import boxes_around

from ..blender import arrays
from ..formats import provenance, shown
from ..modifier import modifiers
from ..rebuild import runtime

# These formats have no unit, and slicers take their numbers for millimetres.
WITHOUT_UNITS = (".stl", ".obj", ".ply")
# Lowered spots within this share of the print's diagonal are one place.
SAME_PLACE = 1 / 40
MOST_NAMED_PLACES = 4


@dataclass(frozen=True)
class Check:
    """In millimetres, along the scene's axes."""

    measures: Measures
    lowered: Array
    """N x 2 x 3: the low and high corner of each place, the largest first."""

    def as_json(self) -> dict[str, Any]:
        found = self.measures
        return {
            "size": list(found.size),
            "volume": found.volume,
            "open_edges": found.open_edges,
            "crossings": found.crossings,
            "lowered": [{"low": a, "high": b} for a, b in self.lowered.tolist()],
        }

    def lines(self) -> list[str]:
        found = self.measures
        # A model that is yet to be scaled up needs more decimals.
        decimals = 1 + sum(max(found.size) < limit for limit in (10, 1, 0.1))
        volume = "no volume" if found.open_edges else f"{found.volume / 1000:,.4g} cm3"
        lines = [
            f"{_extent(found.size, decimals + 1)}, {volume}",
            f"{found.open_edges:,} open edges, {found.crossings:,} crossing triangles",
        ]
        for low, high in self.lowered[:MOST_NAMED_PLACES]:
            middle = ", ".join(_numbers((low + high) / 2, decimals))
            lines.append(f"Lowered within {_extent(high - low, decimals)} around ({middle})")
        if (more := len(self.lowered) - MOST_NAMED_PLACES) > 0:
            lines.append(f"Lowered in {more:,} smaller place{'s' * (more > 1)} too")
        return lines

    def warnings(self) -> list[str]:
        """What would keep a slicer from printing it as it is."""
        if count := self.measures.open_edges:
            return [f"The print has {count:,} open edges; close the holes in the model."]
        return ["The print is inside out; flip the model's faces."] * (self.measures.volume < 0)


def _numbers(values: ArrayLike, decimals: int) -> list[str]:
    return [f"{each:.10g}" for each in np.asarray(values, float).round(decimals) + 0.0]


def _extent(size: ArrayLike, decimals: int) -> str:
    return " x ".join(_numbers(size, decimals)) + " mm"


def is_for_print(ours: list[Any]) -> bool:
    return any(modifiers.read_values(each)["avoid_collisions"] for each in ours)


def check(selected: bool, kind: str = "", copies: Mapping[Any, Any] | None = None) -> Check:
    """Measures the scene or the selection as it is evaluated now, and as a file of this format will
    have it. `copies` maps objects to those whose result they will get."""
    unit = provenance.metres_per_unit(shown.objects(selected)) / provenance.MILLIMETRE
    scale = 1 if kind in WITHOUT_UNITS else unit
    depsgraph = bpy.context.evaluated_depsgraph_get()
    vertices, triangles, cells = [np.empty((0, 3))], [np.empty((0, 3), np.int32)], []
    for obj, matrix in shown.placed_meshes(selected):
        model = (copies or {}).get(obj.original)
        mesh = (model.evaluated_get(depsgraph) if model else obj).data
        # Exporters turn the faces of a mirrored object back.
        step = -1 if np.linalg.det(matrix[:3, :3]) < 0 else 1
        triangles.append(arrays.triangles(mesh)[:, ::step] + sum(map(len, vertices)))
        vertices.append(_placed(arrays.named(mesh, "position", "FLOAT_VECTOR"), scale * matrix))
        for modifier in modifiers.modifiers_of(model or obj.original):
            cells.append(_placed(_lowered_points(modifier), scale * matrix))
    # Each list is replaced at once, so that a large print is in memory as few times as can be.
    vertices = [_near_origin(np.concatenate(vertices))]
    triangles = [np.concatenate(triangles)]
    found = _measured(vertices[0], triangles[0])
    reach = SAME_PLACE * float(np.linalg.norm(found.size))
    return Check(found, boxes_around(np.concatenate([np.empty((0, 3)), *cells]), reach))


def _placed(points: Array, matrix: Array) -> Array:
    placed: Array = np.einsum("ij,kj->ik", points, matrix[:3, :3])
    placed += matrix[:3, 3]
    return placed


def _near_origin(vertices: Array) -> Array:
    """As 32-bit floats. It moves the vertices that it is given."""
    vertices -= local_origin(vertices)
    return vertices.astype(np.float32)


def _measured(vertices: Array, triangles: Array) -> Measures:
    found = measure(vertices, triangles)
    if not found.open_edges:
        return found
    # A slicer joins the vertices that coincide.
    vertices, numbers = np.unique(vertices, axis=0, return_inverse=True)
    return measure(vertices, numbers.ravel()[triangles])


def _lowered_points(modifier: Any) -> Array:
    status = runtime.current().peek(modifier)
    if not (status.metadata.get("lowered") and status.inputs):
        return np.empty((0, 3))
    stage, budget = status.inputs.fill.plan, status.metadata["budget"]
    # A result that was loaded with the file, or is another object's, came without its plan.
    plan = status.cache.plan_for(stage, budget) or stage.start(status.cache, budget).result()
    return plan.lowered_points()
