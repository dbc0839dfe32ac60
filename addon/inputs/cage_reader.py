"""Reads a modifier's cage again and again, repeating only the work that has to be."""

import dataclasses

import numpy as np

from microtess import MicrotessError

from . import generated
from . import snapshot as snapshots
from .evaluated import Evaluated, cage_mesh
from .snapshot import Snapshot
from .weights import Weights

WEIGHT_MODIFIERS = (
    "VERTEX_WEIGHT_EDIT",
    "VERTEX_WEIGHT_MIX",
    "VERTEX_WEIGHT_PROXIMITY",
    "DYNAMIC_PAINT",
    "DATA_TRANSFER",
    "NODES",
)


class CageReader:
    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._weights: Weights | None = None
        self._is_edited = False

    def forget_weights(self) -> None:
        """Call this when the mesh was edited. Its shape keys are too large to read each time."""
        self._is_edited = True

    def read(
        self,
        at: Evaluated,
        as_rendered: bool = False,
        skipped: int = 0,
        with_generated: bool = False,
    ) -> tuple[Snapshot, Weights]:
        """`as_rendered` gets a render's cage from the viewport's depsgraph. The last `skipped`
        modifiers above ours are left out."""
        index = at.index - skipped
        with cage_mesh(at.obj, index, at.depsgraph, as_rendered) as mesh:
            snapshot = snapshots.take(mesh, self._snapshot)
            if (
                self._weights is None
                or self._snapshot is None
                or self._is_edited
                or self._snapshot.topology.key != snapshot.topology.key
                or self._weights.names != at.obj.vertex_groups.keys()
                or any(each.type in WEIGHT_MODIFIERS for each in at.above[:index])
            ):
                self._weights = Weights(at.obj.original, mesh, self._weights)
            self._snapshot, self._is_edited = snapshot, False
        if not np.isfinite(snapshot.pose.positions).all():
            raise MicrotessError(
                "The mesh has coordinates that are not finite; delete or move those vertices."
            )
        if with_generated:
            coordinates = generated.read(at, index, as_rendered, snapshot.pose.positions)
            snapshot = dataclasses.replace(snapshot, generated=coordinates)
        return snapshot, self._weights
