"""Reads a modifier's cage again and again, repeating only the work that has to be."""

import dataclasses
from contextlib import nullcontext
from typing import Any

import numpy as np

from microtess import MicrotessError
from microtess.keys import key_of

from ..modifier.tables import HANDED_BACK
from . import generated, stack
from . import snapshot as snapshots
from .evaluated import Evaluated, cage_mesh, subdivision_limits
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
        self._of_model: CageReader | None = None
        self._made_from: int | None = None
        """The key of all that the last cage was made from, if that is known."""

    def forget_weights(self) -> None:
        """Call this when the mesh was edited. Its shape keys are too large to read each time."""
        self._is_edited = True

    def read(
        self,
        at: Evaluated,
        as_rendered: bool = False,
        skipped: int = 0,
        with_generated: bool = False,
        is_rigid: bool = False,
    ) -> tuple[Snapshot, Weights]:
        """`as_rendered` gets a render's cage from the viewport's depsgraph. The last `skipped`
        modifiers above ours are left out. A caller that knows the Stack to be rigid says so, which
        spares running it."""
        index = at.index - skipped
        made_from = self._key_of_sources(at) if is_rigid and index else None
        is_at_hand = is_rigid and at.is_last and HANDED_BACK in at.obj.data.attributes
        if is_at_hand or made_from is None or made_from != self._made_from:
            self._made_from = None
            with (
                nullcontext(at.obj.data)
                if is_at_hand
                else cage_mesh(at.obj, index, at.depsgraph, as_rendered)
            ) as mesh:
                self._take(at, index, mesh)
            self._made_from = made_from
        snapshot, weights = self._snapshot, self._weights
        assert snapshot and weights
        if with_generated:
            coordinates = generated.read(at, index, as_rendered, snapshot.pose.positions)
            snapshot = dataclasses.replace(snapshot, generated=coordinates)
        return snapshot, weights

    def read_pose(self, at: Evaluated) -> Snapshot | None:
        """The last snapshot in the present pose, unless that has other counts or is not finite."""
        last = self._snapshot
        assert last
        with cage_mesh(at.obj, at.index, at.depsgraph) as mesh:
            counts = last.topology.vertex_count, len(last.topology.corner_vertices)
            if (len(mesh.vertices), len(mesh.loops)) != counts:
                return None
            pose = snapshots.take_pose(mesh, last.topology, last.pose)
        return dataclasses.replace(last, pose=pose) if np.isfinite(pose.positions).all() else None

    def _take(self, at: Evaluated, index: int, mesh: Any) -> None:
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

    def _key_of_sources(self, at: Evaluated) -> int | None:
        """Of the object's own mesh and the modifiers above, where those have one."""
        settings = stack.plain_settings(at.above)
        if settings is None:
            return None
        self._of_model = self._of_model or CageReader()
        self._of_model.forget_weights()
        model, weights = self._of_model.read(at, skipped=at.index)
        # Slots count by name in a key, and another material may take a name over.
        slots = [each and each.session_uid for each in model.materials]
        return key_of(model, weights, slots, settings, subdivision_limits(at.depsgraph.scene_eval))
