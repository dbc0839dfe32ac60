"""Gathers all that one result depends on, and makes that result."""

import dataclasses
import functools
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.cage import Cage
from microtess.core import Array
from microtess.digests import digest
from microtess.plan import Plan, Planning
from microtess.settings import BY_VIEW
from microtess.surface import Surface
from microtess.textures import Cache

from . import binding, cameras, compat, reference, relief, result
from .hidden import Pair
from .nodes.tables import FORMAT
from .snapshot import Pose, Snapshot, cage_mesh
from .weights import Weights, mix, per_vertex

WEIGHT_MODIFIERS = (
    "VERTEX_WEIGHT_EDIT",
    "VERTEX_WEIGHT_MIX",
    "VERTEX_WEIGHT_PROXIMITY",
    "DYNAMIC_PAINT",
    "DATA_TRANSFER",
    "NODES",
)
# Our normals would not turn with the vertices that any other modifier below may move.
KEEPS_SHAPE = (
    *WEIGHT_MODIFIERS[:3],
    "TRIANGULATE",
    "UV_PROJECT",
    "UV_WARP",
    "MASK",
    "PARTICLE_SYSTEM",
    "COLLISION",
)

maps: Cache[Any] = Cache(1 << 30)


@dataclass
class Memory:
    """What is worth keeping from one result to the next."""

    weights: Weights | None = None
    topology: int | None = None
    cages: dict[int, Cage] = field(default_factory=dict)


class Surroundings:
    """What a result depends on besides the cage. Quick to gather, so it can be watched."""

    def __init__(
        self, evaluated: Any, settings: Settings, depsgraph: Any, store: Any, final: bool
    ) -> None:
        self.settings, self.store = settings, store
        self.parts = relief.find_parts(evaluated, settings, depsgraph)
        self.sights: list[cameras.Sight] = []
        self.path_outdated = False
        if settings.mode in BY_VIEW:
            self.sights, self.path_outdated = cameras.sights_for(
                evaluated, settings, depsgraph, store, final
            )
        self.scale, stretch = _metric(tuple(tuple(row[:3]) for row in evaluated.matrix_world[:3]))
        self.stretch = stretch if settings.mode in ("edge_length", "error") else np.eye(4)
        self.density_key = cameras.as_rows(self.sights).tobytes(), self.stretch.tobytes()
        in_world = any(part.settings.units == "world" for part in self.parts)
        self.key: Hashable = (
            self.density_key,
            in_world and self.scale.tobytes(),
            *(part.stamp() for part in self.parts),
        )


@functools.lru_cache(1024)
def _metric(rows: tuple[tuple[float, ...], ...]) -> tuple[Array, Array]:
    """An object's scales, and its matrix without the turn: moving or turning changes no length."""
    linear = np.array(rows)
    if not np.isfinite(linear).all():
        raise MicrotessError("The object's transform is not finite; reset it.")
    upper = np.asarray(np.linalg.qr(linear, "r"))
    stretch = np.eye(4)
    stretch[:3, :3] = _rounded(upper * np.where(np.diag(upper) < 0, -1, 1)[:, None])
    return _rounded(np.linalg.norm(linear, axis=0)), stretch


def _rounded(values: Array) -> Array:
    """Enough to hide the noise that a turn adds."""
    step = 2 ** np.floor(np.log2(max(float(np.abs(values).max()), 1e-30)) + 0.01) / 2**17
    return np.asarray(np.round(values / step) * step + 0.0)


def read_cage(
    evaluated: Any, index: int, depsgraph: Any, memory: Memory, as_rendered: bool = False
) -> tuple[Snapshot, Weights]:
    with cage_mesh(evaluated, index, depsgraph, as_rendered) as mesh:
        snapshot = Snapshot(mesh)
        if (
            memory.weights is None
            or memory.topology != snapshot.topology
            or memory.weights.names != evaluated.vertex_groups.keys()
            or any(each.type in WEIGHT_MODIFIERS for each in evaluated.modifiers[:index])
        ):
            memory.weights, memory.topology = Weights(evaluated.original, mesh), snapshot.topology
    if not np.isfinite(snapshot.pose.positions).all():
        raise MicrotessError(
            "The mesh has coordinates that are not finite; delete or move those vertices."
        )
    return snapshot, memory.weights


def wants_normals(evaluated: Any, index: int, render: bool) -> bool:
    below = [
        each
        for each in evaluated.modifiers[index + 1 :]
        if (each.show_render if render else each.show_viewport)
    ]
    return compat.FREE_NORMALS and all(each.type in KEEPS_SHAPE for each in below)


class Recipe:
    def __init__(
        self,
        around: Surroundings,
        snapshot: Snapshot,
        weights: Weights,
        memory: Memory,
        normals: bool,
    ) -> None:
        self.around, self.snapshot, self.weights = around, snapshot, weights
        self.settings = settings = around.settings
        self.reference = reference.load(around.store, snapshot) or snapshot.pose
        follows_view = settings.mode in BY_VIEW and settings.view != "path"
        self.pose = snapshot.pose if follows_view else self.reference
        self.relief = relief.Relief(around.parts, snapshot, around.store, around.scale)
        self.mask = per_vertex(settings.mask, weights, snapshot, np.minimum)
        self.density = per_vertex(settings.density, weights, snapshot, np.maximum)
        self.cage, cage_key = self._cage(memory)
        self.normals = normals and self.cage.normal_domain is not None
        self._layout = digest(
            FORMAT,
            cage_key,
            snapshot.carried_key,
            weights.key,
            self.normals,
            self.relief.face_layers,
        )
        self.key = digest(
            self._layout,
            self.pose.key,
            relief.settings_key(settings),
            self.relief.key(),
            around.density_key,
        )

    def _cage(self, memory: Memory) -> tuple[Cage, int]:
        snapshot, pose, kept = self.snapshot, self.reference, memory.cages
        flat, sharp, rounds = (
            snapshot.values("sharp_face"),
            snapshot.values("sharp_edge"),
            self.settings.phong > 0,
        )
        memory.cages = {}

        def joined_by(classes: Array | None) -> tuple[Cage, int]:
            key = digest(snapshot.topology, pose.key, flat, sharp, classes, rounds)
            memory.cages[key] = kept.get(key) or Cage(
                pose.positions,
                snapshot.face_offsets,
                snapshot.corner_vertices,
                ngon_triangles=pose.ngon_triangles,
                loose_edges=snapshot.edge_vertices[snapshot.loose_edges],
                corner_normals=pose.normals,
                flat_faces=flat,
                sharp_corners=None if sharp is None else sharp[snapshot.corner_edges],
                join_classes=classes,
                round_flat=rounds,
            )
            return memory.cages[key], key

        classes = self.weights.join_classes((self.settings.mask, self.settings.density))
        cage, key = joined_by(classes)
        if snapshot.pose.key == pose.key or not cage.separated(snapshot.pose.positions).any():
            return cage, key
        # Vertices that have parted get a class for each place that they went to.
        places: Array = cage.joined.astype(np.uint64)
        gaps = (
            snapshot.pose.positions - snapshot.pose.positions[cage.joined]
        ) / cage.parting_distance
        for axis in (np.round(gaps) * cage.separated(snapshot.pose.positions)[:, None]).T:
            places = mix(mix(places, np.ones(len(places))), axis.clip(-1e18, 1e18))
        _, firsts, groups = np.unique(places, return_index=True, return_inverse=True)
        return joined_by(firsts[groups].astype(np.uint64))

    def _surface(self, pose: Pose, **more: Any) -> Surface:
        # Before 4.5 the node tree cannot read custom normals, and must agree with the core.
        normals = pose.normals if compat.FREE_NORMALS else None
        return Surface(
            self.cage,
            positions=pose.positions,
            corner_normals=normals,
            unit_scale=self.relief.unit_scale,
            **more,
        )

    def start_planning(self, budget: int) -> Planning:
        projected = self.pose is not self.reference and any(
            each.uvs is None for each in self.relief.layers
        )
        surface = self._surface(
            self.pose,
            phong=self.settings.phong,
            mask=self.mask,
            layers=self.relief.layers,
            face_layers=self.relief.face_layers,
            reference=self._surface(self.reference) if projected else None,
            maps=maps,
        )
        settings = dataclasses.replace(self.settings, max_triangles=budget)
        return Planning(
            surface,
            settings,
            to_world=self.around.stretch,
            views=self.around.sights,
            density=self.density,
        )

    def is_met_by(self, facts: dict[str, Any], budget: int) -> bool:
        if facts.get("key") != self.key:
            return False
        return bool(facts["budget"] == budget if facts["limited"] else facts["triangles"] <= budget)

    def write(self, pair: Pair, plan: Plan, budget: int, started: float) -> None:
        layout = digest(self._layout, plan.digest, plan.surface.has_vectors)
        same_layout = binding.read_facts(pair.binding.data).get("layout_key") == layout
        if same_layout and len(pair.result.data.loops) == plan.sizes["corner"]:
            result.write_surface(pair.result, plan, self.normals)
        else:
            try:
                result.write_all(
                    pair, plan, self.normals, self.snapshot, self.weights, self.relief.columns
                )
            except BaseException:
                if not pair.binding.data.vertices:
                    pair.clear()
                raise
        facts = {
            "point_normals": self.normals and self.cage.normal_domain == "point",
            "corner_normals": self.normals and self.cage.normal_domain == "corner",
            "limited": plan.density_scale < 1,
            "triangles": plan.triangles,
            "budget": budget,
            "density_scale": plan.density_scale,
            "error": plan.error,
            "seconds": time.perf_counter() - started,
            "key": self.key,
            "layout_key": layout,
        }
        binding.write(pair.binding.data, plan.surface, facts)
