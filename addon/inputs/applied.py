"""Fits a micro-mesh to a mesh whose scale or rotation was applied after the bake.

Blender tells nobody of that, so the map is found from the vertices.
"""

import dataclasses
from typing import Any

import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.micro import fitting, transforming

from . import reference, stack
from .evaluated import Evaluated
from .micromeshes import CHANGED, Fit, Stored, faces_identity
from .snapshot import Snapshot, Topology

PROPERTY = "microtess_applied"


def watch(at: Evaluated) -> None:
    """Adds up the transforms that the viewport sees being applied. A flat mesh needs them, since
    its vertices do not show the scale along its normal."""
    store, now = at.store, np.array(at.obj.matrix_basis)[:3, :3]
    if at.is_temporary or store is None or store.library:
        return
    record = store.get(PROPERTY, {"matrix": now, "linear": np.eye(3)})
    last, linear = (np.reshape(record[name], (3, 3)) for name in ("matrix", "linear"))
    if PROPERTY in store and np.array_equal(last, now):
        return
    scales, before = np.linalg.norm(now, axis=0), np.linalg.norm(last, axis=0)
    is_reset = np.linalg.det(now) and (np.allclose(scales, 1) or np.allclose(scales, before))
    mesh = at.obj.original.data
    if is_reset and any(each.id.original == mesh for each in at.depsgraph.updates):
        linear = np.linalg.inv(now) @ last @ linear
    store[PROPERTY] = {"matrix": now.ravel().tolist(), "linear": linear.ravel().tolist()}


def forget(store: Any) -> None:
    """Call this after a bake."""
    if store is not None and PROPERTY in store:
        store[PROPERTY]["linear"] = np.eye(3).ravel().tolist()


def _reversal(topology: Topology) -> Array:
    """Each corner's place once all faces are flipped. The first of each face stays."""
    sizes = np.diff(topology.face_offsets)
    starts = np.repeat(topology.face_offsets[:-1], sizes)
    return np.asarray(starts + (starts - np.arange(len(starts))) % np.repeat(sizes, sizes))


def _flips(fit: Fit, topology: Topology) -> Array | None:
    """The corners' new places if all faces were flipped, as applying a negative scale may do."""
    offsets, corners = topology.face_offsets, topology.corner_vertices
    if faces_identity(offsets, corners) == fit.faces_identity:
        return None
    reversal = _reversal(topology)
    if faces_identity(offsets, corners[reversal]) != fit.faces_identity:
        raise MicrotessError(CHANGED)
    return reversal


def _then_and_now(
    stored: Stored, at: Evaluated, snapshot: Snapshot, corners: Array
) -> tuple[Array, Array, Array]:
    """Vertices at the bake, the same ones now, and pairs of neighbours among them."""
    own, own_corners = stack.own_vertices(at.obj), stack.own_corners(at.obj)
    old, cage_corners = stored.fit.vertices, snapshot.topology.corner_vertices
    if old is not None and own_corners.max(initial=0) < len(old):
        count = min(len(old), len(own))
        return old[:count], own[:count], np.column_stack([own_corners[:-1], own_corners[1:]])
    # Imports and older bakes have only the cage, in the pose of the bake.
    base = stored.model.base_mesh
    vertices = np.zeros(len(base.positions), np.int32)
    vertices[base.triangles] = cage_corners[corners]
    choices = [(reference.load(at.store, snapshot) or snapshot.pose).positions[vertices]]
    if np.array_equal(own_corners, cage_corners):
        choices.insert(bool(at.obj.original.data.shape_keys), own[vertices])
    unmoved = (each for each in choices if fitting.explains(np.eye(3), base.positions, each))
    return base.positions, next(unmoved, choices[0]), base.triangles[:, :2]


def _linear(old: Array, new: Array, pairs: Array, store: Any) -> Array:
    linear, axes = fitting.fit(old, new), fitting.axes_of(old)
    if linear is None or len(axes) < 2:
        return fitting.rough_fit(old, new, pairs)
    if len(axes) == 3:
        return linear
    if store and PROPERTY in store:
        watched = np.reshape(store[PROPERTY]["linear"], (3, 3))
        if np.abs((watched - linear) @ axes.T).max() <= 1e-3 * np.abs(linear @ axes.T).max():
            return watched
    if np.array_equal(linear, np.eye(3)):
        return linear
    if (whole := fitting.with_normal(linear, axes)) is None:
        raise MicrotessError(
            "The flat mesh was stretched unevenly since the bake, which leaves the micro-mesh's "
            "height unknown; undo that and scale the object instead, or bake again."
        )
    return whole


def find(stored: Stored, at: Evaluated, snapshot: Snapshot) -> tuple[Array, Fit | None]:
    """The linear map since the bake, and the fit on the faces if those were flipped."""
    fit, flips = stored.fit, _flips(stored.fit, snapshot.topology)
    corners = fit.corners if flips is None else flips[fit.corners]
    linear = _linear(*_then_and_now(stored, at, snapshot, corners), at.store)
    # Rounding hides which vertices took part, so that an edit of a few changes no other.
    step = 2.0 ** (np.floor(np.log2(max(np.abs(linear).max(), 1e-30)) + 0.01) - 15)
    linear = np.round(linear / step) * step + 0.0
    if flips is None:
        return linear, None
    corners, cuts = (
        flips[each][:, transforming.REVERSED_CORNERS].astype(np.int32)
        for each in (fit.corners, fit.cuts)
    )
    return linear, dataclasses.replace(fit, corners=corners, cuts=cuts)


def converted(stored: Stored, linear: Array, flipped: Fit | None, key: str) -> Stored:
    model, unit_scale = transforming.transformed(stored.model, linear)
    if flipped:
        model = transforming.flipped(model)
    return Stored(model, flipped or stored.fit, key, unit_scale, linear, flipped is not None)
