"""Shares one budget of triangles among all objects of a file."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.plan import budget_warning

from ..formats import shown
from ..modifier import modifiers
from ..rebuild import runtime

# A first build measures what each object wants. It may take this many times its equal share.
HEADROOM = 4


def triangles_of(mesh: Any) -> int:
    return len(mesh.loops) - 2 * len(mesh.polygons)


def for_measuring(objects: list[Any], budget: int) -> int:
    """A budget for each object's first build, which keeps all of them together within memory."""
    if any(each.type != "ARMATURE" for obj in objects for each in obj.modifiers):
        return budget
    # The coarsest pattern of some partitions has six triangles for one.
    coarsest = 6 * max(triangles_of(obj.data) for obj in objects)
    return min(budget, max(HEADROOM * budget // len(objects), coarsest))


def share(ours: list[Any], copies: Mapping[Any, Any], budget: int) -> None:
    """Gives each modifier its part, so that all are lowered alike. Every instance counts, and so do
    the meshes that stay as they are."""
    drawn: Counter[Any] = Counter()
    depsgraph = bpy.context.evaluated_depsgraph_get()
    for obj, _ in shown.placed_meshes(selected=False):
        model = copies.get(obj.original)
        drawn[model or obj.original] += triangles_of(
            (model.evaluated_get(depsgraph) if model else obj).data
        )
    statuses = {each: runtime.current().status(each) for each in ours}
    built = {each: status for each, status in statuses.items() if status.inputs}
    if not built:
        return
    made, wanted, least, weights = np.zeros((4, len(built)))
    for index, (modifier, status) in enumerate(built.items()):
        assert status.inputs
        topology = status.inputs.snapshot.topology
        made[index] = max(status.metadata["triangles"], 1)
        wanted[index] = made[index] / max(status.metadata["density_scale"], 1e-9) ** 2
        least[index] = min(len(topology.corner_vertices) - 2 * topology.face_count, made[index])
        # Instances and the modifiers below multiply a result. Lines have no triangles to draw.
        weights[index] = drawn.pop(modifier.id_data, 0) / made[index] or 1
    room = budget - sum(drawn.values())
    if (needed := round(budget - room + weights @ least)) > budget:
        raise MicrotessError(
            f"The file needs at least {needed:,} triangles, but the budget is {budget:,}; "
            "raise --max-triangles."
        )
    for modifier, part in zip(built, _parts(wanted, least, weights, room), strict=True):
        modifiers.write_values(modifier, {"max_triangles": int(np.clip(part, 1, budget))})


def _parts(wanted: Array, least: Array, weights: Array, room: int) -> Array:
    """The same multiple of what each wants, but no less than it needs, that fills the room."""
    low, high = 0.0, room / float(weights @ wanted)
    for _ in range(60):
        middle = (low + high) / 2
        fits = weights @ np.maximum(least, middle * wanted) <= room
        low, high = (middle, high) if fits else (low, middle)
    return np.asarray(np.maximum(least, np.floor(low * wanted + 1e-6)))


def warnings(ours: list[Any], triangles: int, budget: int) -> list[str]:
    """One sentence for the whole file, if any density was lowered."""
    found = [runtime.current().status(each).metadata for each in ours]
    scales = [each["density_scale"] for each in found if each.get("limited")]
    return [budget_warning(triangles, min(scales), budget)] if scales else []
