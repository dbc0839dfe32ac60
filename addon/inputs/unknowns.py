"""The values that a material takes from the object and its cage, as Cycles finds them."""

import contextlib
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.program.expressions import ONE, ZERO, Expr, constant, make
from microtess.program.intervals import UNIT
from microtess.program.leaves import Attribute, column_of
from microtess.program.vectors import by_axis, mean
from microtess.srgb import to_linear

from ..shader_nodes.sources import FACTOR
from .evaluated import Evaluated
from .snapshot import Snapshot
from .weights import Weights

OF_OBJECT = ("matrix", "property", "random")


def _as_colour(value: Any) -> list[float] | None:
    if isinstance(value, numbers.Real):
        return [float(value)] * 3 + [1]
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, str) and 0 < len(values := [float(x) for x in value]) <= 4:
            return values + [0, 0, 0, 1][len(values) :]
    return None


def _property(at: Evaluated, kind: str, name: str) -> list[float]:
    """The first custom property or data path of that name, as a colour with alpha."""
    scene = at.depsgraph.scene_eval
    owners = [at.obj, at.obj.original.data.evaluated_get(at.depsgraph)]
    if kind == "VIEW_LAYER":
        owners = [at.depsgraph.view_layer_eval, scene, scene.world]
    for owner in filter(None, owners):
        with contextlib.suppress(ValueError):
            if found := _as_colour(owner[name] if name in owner else owner.path_resolve(name)):
                return found
    return [0] * 4


def _random(name: str) -> Expr:
    hashed = 0
    for byte in name.encode(errors="replace"):
        hashed = (hashed * 37 + byte) % 2**32
    return make("word_hash", *divmod(hashed, 2**16), span=UNIT)


def of_object(at: Evaluated, name: tuple[Any, ...]) -> Expr:
    """The value of an unknown whose kind is one of OF_OBJECT."""
    match name:
        case "matrix", which, row, column:
            matrix = at.obj.matrix_world
            return constant(
                (matrix if which == "to_world" else matrix.inverted_safe())[row][column]
            )
        case "property", kind, path, component:
            return constant(_property(at, kind, path)[component])
    return _random(at.obj.name)


class CageValues:
    """Gives the other unknowns. `notes` takes what the user should know."""

    def __init__(self, snapshot: Snapshot, weights: Weights, notes: list[str]) -> None:
        self._snapshot = snapshot
        self._weights = weights
        self._notes = notes
        self._columns: dict[Hashable, list[Expr]] = {}

    def _floats(self, name: str) -> Attribute | None:
        snapshot = self._snapshot
        if name in self._weights.names:
            return Attribute("point", self._weights.of_group(name)[:, None])
        found = snapshot.attributes.get(name)
        if found is None or found.domain == "edge" or found.data_type == "FLOAT4X4":
            return None
        values: Array = np.asarray(found.values, np.float32)
        if found.data_type == "BYTE_COLOR":
            values = np.column_stack([to_linear(values[:, :3] / 255), values[:, 3] / 255])
        return Attribute(found.domain, values[:, None] if values.ndim == 1 else values)

    def _columns_of(self, name: str) -> list[Expr]:
        """One to four, or none if there is no such attribute."""
        if name not in self._columns:
            attribute = self._floats(name)
            width = attribute.values.shape[1] if attribute else 0
            self._columns[name] = [column_of(attribute, k) for k in range(width) if attribute]
        return self._columns[name]

    def _uv(self, name: str) -> list[Expr]:
        chosen = name or self._snapshot.roles.render_uv
        if chosen not in self._snapshot.uv_names():
            raise MicrotessError(
                f"It uses the UV map '{name}', which the mesh lacks; choose another."
                if name
                else "It needs a UV map; unwrap the mesh, or give its images other coordinates."
            )
        return self._columns_of(chosen)

    def _attribute(self, name: str, component: int) -> Expr:
        columns = self._columns_of(name)
        if not columns:
            note = f"The mesh has no attribute '{name}', so its material reads 0."
            note = note if name else "The mesh has no colours, so its material reads black."
            self._notes += [] if note in self._notes else [note]
            return ZERO
        colour = by_axis(lambda k: columns[0] if len(columns) == 1 else [*columns, ZERO][k])
        factor = columns[0] if len(columns) <= 2 else mean(colour)
        return factor if component == FACTOR else [*colour, *columns[3:], ONE][component]

    def value(self, name: tuple[Any, ...]) -> Expr:
        match name:
            case "uv", chosen, component:
                return self._uv(chosen)[component]
            case "colour", chosen, component:
                return self._attribute(chosen or self._snapshot.roles.render_color, component)
            case "attribute", chosen, component:
                return self._attribute(chosen, component)
        if name not in self._columns:
            assert self._snapshot.generated is not None
            self._columns[name] = [column_of(Attribute("point", self._snapshot.generated), name[1])]
        return self._columns[name][0]
