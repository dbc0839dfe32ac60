"""Gathers all that one result depends on, and makes that result."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from microtess import MicrotessError
from microtess.cage import Cage
from microtess.core import Array
from microtess.digests import digest
from microtess.micro import shading
from microtess.plan import HeightCache, Plan, Planning
from microtess.settings import MAX_LEVEL
from microtess.surface import Surface
from microtess.textures import Cache
from microtess.views import PlacedView

from ..blender import compat
from ..inputs import micromeshes, reference, relief
from ..inputs.scene import Surroundings
from ..inputs.snapshot import Column, Pose, Snapshot, cage_mesh
from ..inputs.weights import Weights, mix, per_vertex
from ..modifier import binding
from ..modifier.hidden import Pair
from ..modifier.tables import FORMAT
from . import colours, result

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
    snapshot: Snapshot | None = None
    surface: tuple[int, Surface] | None = None
    height_cache: tuple[int, HeightCache] | None = None
    cages: dict[int, Cage] = field(default_factory=dict)


def read_cage(
    evaluated: Any, index: int, depsgraph: Any, memory: Memory, as_rendered: bool = False
) -> tuple[Snapshot, Weights]:
    with cage_mesh(evaluated, index, depsgraph, as_rendered) as mesh:
        snapshot = Snapshot(mesh, memory.snapshot)
        if (
            memory.weights is None
            or memory.snapshot is None
            or memory.snapshot.topology != snapshot.topology
            or memory.weights.names != evaluated.vertex_groups.keys()
            or any(each.type in WEIGHT_MODIFIERS for each in evaluated.modifiers[:index])
        ):
            memory.weights = Weights(evaluated.original, mesh)
        memory.snapshot = snapshot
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
        cuts: Array | None = None,
        smooth: bool = False,
    ) -> None:
        """For baking, `cuts` divides all larger faces into triangles, and `smooth` ignores the
        cage's shading. A micro-mesh brings both along."""
        self.around, self.snapshot, self.weights, self._memory = around, snapshot, weights, memory
        self.settings = settings = around.settings
        self.micro = micromeshes.load(around.block) if around.block else None
        self.phong, self._cuts, self._smooth = settings.phong, cuts, smooth
        self._columns: dict[str, Column | None] = {}
        if self.micro:
            self.micro.check(snapshot)
            base_mesh = self.micro.model.base_mesh
            self.phong, self._cuts, self._smooth = (
                base_mesh.phong,
                self.micro.fit.cuts,
                base_mesh.own_normals,
            )
            self._columns = colours.cage_columns(
                snapshot, around.block.get("material"), self._smooth
            )
        self.reference = reference.load(around.store, snapshot) or snapshot.pose
        self.pose = snapshot.pose if around.follows_view else self.reference
        self.relief = relief.Relief(around.parts, snapshot, around.store, around.scale)
        self.mask = None if self.micro else per_vertex(settings.mask, weights, snapshot, np.minimum)
        self.density = per_vertex(settings.density, weights, snapshot, np.maximum)
        self.cage, cage_key = self._cage(memory)
        shaded = settings.primitive == "faces" and not self._smooth
        self.normals = normals and shaded and self.cage.normal_domain is not None
        # Writing weights is most of a rigged micro-mesh's refresh, and playback cannot show them.
        self._carried_weights = None if around.is_fleeting else weights
        self._tables = digest(cage_key, self.pose.key, self.mask, self._smooth, compat.FREE_NORMALS)
        self._layout = digest(
            FORMAT,
            cage_key,
            snapshot.carried_key,
            self._carried_weights and weights.key,
            self.normals,
            self.relief.face_layers,
            (settings.primitive, settings.line_direction),
            around.block and (around.block["key"], list(self._columns)),
        )
        self.key = digest(
            self._layout,
            self.pose.key,
            relief.settings_key(settings),
            self.relief.key(),
            around.density_key,
            around.filter_view is not None,
        )

    def _cage(self, memory: Memory) -> tuple[Cage, int]:
        snapshot, pose, kept = self.snapshot, self.reference, memory.cages
        flat, sharp = (
            None if self._smooth else snapshot.values(name) for name in ("sharp_face", "sharp_edge")
        )
        rounds, cuts = self.phong > 0 or self._smooth, self._cuts
        memory.cages = {}

        def joined_by(classes: Array | None) -> tuple[Cage, int]:
            key = digest(
                snapshot.topology, pose.key, flat, sharp, classes, rounds, cuts, self._smooth
            )
            memory.cages[key] = kept.get(key) or Cage(
                pose.positions,
                snapshot.face_offsets,
                snapshot.corner_vertices,
                ngon_triangles=pose.ngon_triangles if cuts is None else cuts,
                split_quads=cuts is not None,
                loose_edges=snapshot.edge_vertices[snapshot.loose_edges],
                corner_normals=None if self._smooth else pose.normals,
                flat_faces=flat,
                sharp_corners=None if sharp is None else sharp[snapshot.corner_edges],
                weld_classes=classes,
                round_flat=rounds,
            )
            return memory.cages[key], key

        classes = self.weights.weld_classes((self.settings.mask, self.settings.density))
        cage, key = joined_by(classes)
        if snapshot.pose.key == pose.key or not cage.separated(snapshot.pose.positions).any():
            return cage, key
        # Vertices that have parted get a class for each place that they went to.
        places: Array = cage.welded.astype(np.uint64)
        gaps = (
            snapshot.pose.positions - snapshot.pose.positions[cage.welded]
        ) / cage.unweld_distance
        for axis in (np.round(gaps) * cage.separated(snapshot.pose.positions)[:, None]).T:
            places = mix(mix(places, np.ones(len(places))), axis.clip(-1e18, 1e18))
        _, firsts, groups = np.unique(places, return_index=True, return_inverse=True)
        return joined_by(firsts[groups].astype(np.uint64))

    def _surface(self, pose: Pose, **more: Any) -> Surface:
        # Before 4.5 the node tree cannot read custom normals, and must agree with the core.
        normals = pose.normals if compat.FREE_NORMALS and not self._smooth else None
        return Surface(
            self.cage,
            positions=pose.positions,
            corner_normals=normals,
            unit_scale=self.relief.unit_scale,
            **more,
        )

    def surface(self, pose: Pose) -> Surface:
        projected = pose is not self.reference and any(
            each.uvs is None for each in self.relief.layers
        )
        return self._surface(
            pose,
            phong=self.phong,
            mask=self.mask,
            layers=self.relief.layers,
            face_layers=self.relief.face_layers,
            reference=self._surface(self.reference) if projected else None,
            micro=self.micro and self.micro.heights_on(self.cage),
            maps=maps,
        )

    def _micro_levels(self) -> tuple[Array, float]:
        """The finest that each triangle may have, and in Error mode how near that is."""
        assert self.micro
        settings, model = self.settings, self.micro.model
        if settings.mode == "error":
            stretch = max(float(np.linalg.norm(self.around.stretch[:3, :3], 2)), 1e-12)
            levels, error = model.levels_within(settings.tolerance / stretch)
            return levels, error * stretch
        return np.minimum(
            model.levels, settings.level if settings.mode == "fixed" else MAX_LEVEL
        ), 0

    def start_planning(self, budget: int, views: list[PlacedView] | None = None) -> Planning:
        # A change of density leaves the surface as it is.
        key = digest(
            self._tables,
            self.reference.key,
            self.phong,
            self.relief.shape_key(),
            self.around.block and self.around.block["key"],
        )
        kept, self._memory.surface = self._memory.surface, None
        surface, levels = kept[1] if kept and kept[0] == key else self.surface(self.pose), None
        self._memory.surface = key, surface
        settings = dataclasses.replace(self.settings, max_triangles=budget)
        if surface.micro:
            levels = self._micro_levels()[0][surface.micro.patch_triangles]
            if settings.mode in ("fixed", "error"):
                settings = dataclasses.replace(
                    settings, mode="fixed", factor=1 << int(levels.max(initial=0))
                )
        return Planning(
            surface,
            settings,
            to_world=self.around.stretch,
            views=views or self.around.views,
            density=self.density,
            levels=levels,
        )

    @property
    def colour_names(self) -> tuple[str, str]:
        """Of the result's active colours, and of those that render."""
        if self.micro and self.micro.model.colouring:
            return colours.ATTRIBUTES["color"], colours.ATTRIBUTES["color"]
        return self.snapshot.active_color, self.snapshot.render_color

    def _readings(self, layout: int, plan: Plan) -> HeightCache | None:
        """Only where the filter's widths cannot depend on the strength."""
        kept, self._memory.height_cache = self._memory.height_cache, None
        if self.settings.mode == "fixed" and self.density is None and self.relief.layers:
            sampling = self.settings.factor, self.settings.partition, plan.density_scale
            key = digest(
                layout,
                self._tables,
                sampling,
                self.relief.shape_key(without=("strength", "midlevel")),
            )
            self._memory.height_cache = kept if kept and kept[0] == key else (key, HeightCache())
        return self._memory.height_cache[1] if self._memory.height_cache else None

    def is_met_by(self, facts: dict[str, Any], budget: int) -> bool:
        if facts.get("key") != self.key:
            return False
        return bool(facts["budget"] == budget if facts["limited"] else facts["triangles"] <= budget)

    def write(
        self,
        pair: Pair,
        plan: Plan,
        budget: int,
        started: float,
        release: Callable[[], None] = lambda: None,
    ) -> None:
        layout = digest(self._layout, plan.digest, plan.surface.has_vectors)
        plan.height_cache = self._readings(layout, plan)
        same_layout = binding.read_facts(pair.binding.data).get("layout_key") == layout
        colouring = self.micro.model.colouring if self.micro else None
        placed_view = self.around.filter_view
        passing = plan.allocate(shading.needs(colouring, placed_view))
        try:
            if same_layout and len(pair.result.data.vertices) == plan.sizes["point"]:
                filled = result.write_surface(pair, plan, self.normals, passing, release)
            else:
                filled = result.write_all(
                    pair,
                    plan,
                    self.normals,
                    self.snapshot,
                    self._carried_weights,
                    self.relief.columns | self._columns,
                    passing,
                    release,
                )
        except BaseException:
            if not binding.read_facts(pair.binding.data):
                pair.clear()
            raise
        if colouring:
            colours.write(pair.result.data, colouring, plan, filled, placed_view)
        facts = {
            "point_normals": self.normals and self.cage.normal_domain == "point",
            "corner_normals": self.normals and self.cage.normal_domain == "corner",
            "limited": plan.density_scale < 1,
            "triangles": plan.cost,
            "budget": budget,
            "density_scale": plan.density_scale,
            "error": self._micro_levels()[1] if self.micro else plan.error,
            "seconds": time.perf_counter() - started,
            "key": self.key,
            "layout_key": layout,
        }
        binding.write(pair.binding.data, plan.surface, self._tables, facts)
