"""The stages of a rebuild: cage, surface, plan and fill.

Each stage has frozen inputs that hold those of the stage before, and reads nothing else. Its key
is derived from them, so no input can be left out of it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from microtess import Settings
from microtess.cage import Cage
from microtess.core import Array
from microtess.keys import Keyed, key_of
from microtess.layers import Layer, ProgramLayer
from microtess.micro.base_mesh import in_band_pose
from microtess.plan import HeightCache, Plan, Planning
from microtess.solid.sparing import Sparing, spare
from microtess.surface import Surface
from microtess.textures import Cache
from microtess.views import PlacedView

from ..blender import compat
from ..inputs.cameras import Views
from ..inputs.micromeshes import Stored
from ..inputs.relief import Relief
from ..inputs.scene import Rows, SceneInputs
from ..inputs.snapshot import Materials, MeshAttribute, Pose, Roles, Snapshot, Topology
from ..inputs.weights import Weights

Product = TypeVar("Product", covariant=True)
Shape = TypeVar("Shape", bound="Layer | ProgramLayer | SurfaceInputs")


class Inputs(Protocol[Product]):
    @property
    def key(self) -> int: ...

    def build(self, cache: StageCache) -> Product: ...


class StageCache:
    """What one modifier's stages last made. `maps` is shared by all modifiers."""

    def __init__(self, maps: Cache[Any]) -> None:
        self.maps = maps
        self._products: dict[str, tuple[int, Any]] = {}

    def get(self, use: str, inputs: Inputs[Product]) -> Product:
        """What the inputs make. One product is kept for each `use`, and equal ones are shared."""
        key = inputs.key
        kept = [product for its_key, product in self._products.values() if its_key == key]
        product = kept[-1] if kept else inputs.build(self)
        self._products[use] = key, product
        return product

    def plan_for(self, inputs: PlanInputs, budget: int) -> Plan | None:
        """The last plan, if it was made from these. It makes a lost result quick to fill again."""
        key, plan = self._products.get("plan", (None, None))
        if key != key_of(inputs, budget):
            self.drop("plan")
            return None
        return plan

    def keep_plan(self, inputs: PlanInputs, budget: int, plan: Plan) -> Plan:
        self._products["plan"] = key_of(inputs, budget), plan
        return plan

    def copy(self) -> StageCache:
        """Another cache that starts with the same products."""
        other = StageCache(self.maps)
        other._products = dict(self._products)
        return other

    def drop(self, use: str) -> None:
        self._products.pop(use, None)


@dataclass(frozen=True, eq=False)
class CageInputs(Keyed):
    """What decides the patches, welds and creases, which are the same in every pose."""

    topology: Topology
    reference: Pose
    flat_faces: Array | None
    sharp_edges: Array | None
    weld_classes: Array | None
    round_flat: bool
    cuts: Array | None
    """The triangles of all larger faces, for a micro-mesh. Its cage stays as the file format
    has it: without joints, and rounded all over."""
    added_corners: Array | None = None

    def build(self, cache: StageCache) -> Cage:
        topology, sharp = self.topology, self.sharp_edges
        return Cage(
            self.reference.positions,
            topology.face_offsets,
            topology.corner_vertices,
            ngon_triangles=self.reference.ngon_triangles if self.cuts is None else self.cuts,
            split_quads=self.cuts is not None,
            loose_edges=topology.edge_vertices[topology.loose_edges],
            corner_normals=self.reference.normals,
            flat_faces=self.flat_faces,
            sharp_corners=None if sharp is None else sharp[topology.corner_edges],
            weld_classes=self.weld_classes,
            round_flat=self.round_flat,
            keep_creases=self.cuts is None,
            find_joints=self.cuts is None and self.added_corners is None,
            added_corners=self.added_corners,
        )


@dataclass(frozen=True, eq=False)
class SparingInputs(Keyed):
    """What decides which faces stay as they are. Like the cage, that is the same in every pose."""

    cage: CageInputs
    settings: Settings
    placement: Rows
    face_mask: Array | None

    def build(self, cache: StageCache) -> Sparing:
        cage = cache.get("cage", self.cage)
        return spare(cage, self.settings, np.array(self.placement), self.face_mask)


@dataclass(frozen=True, eq=False)
class PosedCage(Keyed):
    """The part of a surface's inputs that the binding's tables are made from."""

    cage: CageInputs
    pose: Pose
    mask: Array | None
    custom_normals: bool = compat.FREE_NORMALS
    """Before 4.5 the node tree cannot read them, and the core must agree with it."""


def _reference(cache: StageCache, inputs: Inputs[Surface], cage: Cage) -> Surface:
    """The surface that others of this cage stick to. One kept for an equal cage will not do."""
    kept = cache.get("reference surface", inputs)
    return kept if kept.cage is cage else inputs.build(cache)


@dataclass(frozen=True, eq=False)
class _BandPoseInputs(Keyed):
    """A micro-mesh's bands stick to the pose of its bake."""

    cage: CageInputs
    micro: Stored

    def build(self, cache: StageCache) -> Surface:
        cage = cache.get("cage", self.cage)
        return in_band_pose(cage, self.micro.heights_on(cage), self.micro.unit_scale)


@dataclass(frozen=True, eq=False)
class SurfaceInputs(Keyed):
    """One pose of the cage, and what smooths and displaces it."""

    posed: PosedCage
    settings: Settings
    layers: tuple[Layer | ProgramLayer, ...]
    face_layers: Array | None
    unit_scale: tuple[float, ...]
    micro: Stored | None
    sparing: SparingInputs
    outward: bool
    """Whether relief grows out of a part that is inside out. A material's follows Cycles."""
    follows_pose: bool
    """Whether the relief is made anew for each pose. Its bands and borders then are too."""

    def in_pose(self, pose: Pose) -> SurfaceInputs:
        return dataclasses.replace(self, posed=dataclasses.replace(self.posed, pose=pose))

    def build(self, cache: StageCache) -> Surface:
        posed = self.posed
        cage = cache.get("cage", posed.cage)

        def surface(pose: Pose, **more: Any) -> Surface:
            return Surface(
                cage,
                positions=pose.positions,
                corner_normals=pose.normals if posed.custom_normals else None,
                unit_scale=self.unit_scale,
                **more,
            )

        # Projected maps, bands and borders stick to the reference pose.
        sparing, reference = cache.get("sparing", self.sparing), None
        is_projected = any(isinstance(layer, Layer) and layer.uvs is None for layer in self.layers)
        has_moved = posed.pose.key != posed.cage.reference.key
        has_strips = self.layers and (cage.normal_domain != "point" or sparing.faces is not None)
        if self.micro and self.micro.model.base_mesh.bands:
            reference = _reference(cache, _BandPoseInputs(posed.cage, self.micro), cage)
        elif has_moved and has_strips and not self.follows_pose:
            reference = _reference(cache, self.in_pose(posed.cage.reference), cage)
        elif has_moved and is_projected:
            reference = surface(posed.cage.reference)
        return surface(
            posed.pose,
            phong=self.settings.phong,
            mask=posed.mask,
            layers=self.layers,
            face_layers=self.face_layers,
            reference=reference,
            micro=self.micro.heights_on(cage) if self.micro else None,
            sparing=sparing,
            outward=self.outward,
            maps=cache.maps,
        )


@dataclass(frozen=True, eq=False)
class PlanInputs(Keyed):
    """A surface, and what says how finely it is sampled."""

    surface: SurfaceInputs
    settings: Settings
    stretch: Rows
    views: Views
    density: Array | None
    finest_level: int
    """Of a micro-mesh."""

    def start(self, cache: StageCache, budget: int) -> Planning:
        """Begins to plan on the core's own threads."""
        surface = cache.get("surface", self.surface)
        settings = self.settings.for_plan(max_triangles=budget)
        levels = None
        if surface.micro:
            levels = self.micro_levels()[0][surface.micro.patch_triangles]
            if settings.mode in ("fixed", "error"):
                factor = 1 << int(levels.max(initial=0))
                settings = settings.for_plan(mode="fixed", factor=factor, max_triangles=budget)
        return Planning(
            surface,
            settings,
            to_world=self.stretch,
            views=self.views.for_plan(surface, settings),
            density=self.density,
            levels=levels,
        )

    def micro_levels(self) -> tuple[Array, float]:
        """The finest level that each triangle of a micro-mesh may have, and in Error mode how far
        those levels are from the finest."""
        assert self.surface.micro
        model = self.surface.micro.model
        if self.settings.mode != "error":
            return np.minimum(model.levels, self.finest_level), 0
        stretch = max(float(np.linalg.norm(np.array(self.stretch)[:3, :3], 2)), 1e-12)
        levels, error = model.levels_within(self.settings.tolerance / stretch)
        return levels, error * stretch


@dataclass(frozen=True, eq=False)
class Carried(Keyed):
    """What the result takes over from the cage, besides its shape."""

    attributes: Mapping[str, MeshAttribute]
    materials: Materials
    roles: Roles
    weights: Weights | None
    normals: bool
    """Whether it gets custom normals."""
    turned_normals: bool
    """Whether those must follow the modifiers below."""
    smooths_flat: bool
    """Whether the relief on flat faces shades smooth."""
    for_shading: tuple[str, ...]
    """The attributes that its render materials read."""
    micromesh: Stored | None
    """The one whose colours it gets."""


@dataclass(frozen=True)
class Extent:
    """How much of a result is made. That is no part of its key, since more may serve for less."""

    budget: int
    is_bound: bool = True
    """Whether it can follow its cage, which takes up to a third of its time and memory."""


@dataclass(frozen=True, eq=False)
class FillInputs(Keyed):
    """All that a result depends on, but for its Extent."""

    plan: PlanInputs
    carried: Carried
    filters_colour: bool

    @property
    def filter_view(self) -> PlacedView | None:
        return self.plan.views.placed()[0] if self.filters_colour else None

    def layout_key(self, plan: Plan, is_bound: bool) -> int:
        """Equal for results that differ only in positions, normals and a micro-mesh's colours.
        The plan's digest stands for all that moved or displaced the surface."""
        cage = self.plan.surface.posed.cage
        outputs = plan.surface.following_outputs, plan.surface.spared_faces
        return key_of(cage, self.plan.settings, self.carried, plan.digest, outputs, is_bound)

    def height_cache(self, cache: StageCache, plan: Plan) -> HeightCache | None:
        """Lets a new strength or midlevel skip the maps. There is none where the filter's widths,
        and so the maps' values, can depend on the strength."""
        inputs = self.plan
        if (
            inputs.settings.mode != "fixed"
            or inputs.density is not None
            or not inputs.surface.layers
        ):
            cache.drop("heights")
            return None
        surface = dataclasses.replace(
            at_unit_strength(inputs.surface),
            layers=tuple(map(at_unit_strength, inputs.surface.layers)),
        )
        sampling = dataclasses.replace(inputs, surface=surface)
        return cache.get("heights", _HeightInputs(sampling, plan.digest, plan.density_scale))


def at_unit_strength(shape: Shape) -> Shape:
    """The same, but for its strength and midlevel."""
    settings = shape.settings.for_surface(strength=1.0, midlevel=0.0)
    return dataclasses.replace(shape, settings=settings)


@dataclass(frozen=True, eq=False)
class _HeightInputs(Keyed):
    sampling: PlanInputs
    digest: int
    density_scale: float

    def build(self, cache: StageCache) -> HeightCache:
        return HeightCache()


@dataclass(frozen=True)
class Gathered:
    """The stages' inputs, and what they were made from."""

    fill: FillInputs
    scene: SceneInputs
    snapshot: Snapshot
    relief: Relief
    is_unwelded: bool
    """Whether this pose has pulled any welds apart."""

    @property
    def surface(self) -> SurfaceInputs:
        return self.fill.plan.surface

    @property
    def posed_surface(self) -> SurfaceInputs:
        """The surface in the cage's present pose, whichever pose the plan is made for."""
        pose = self.snapshot.pose
        return self.surface.in_pose(
            pose if self.surface.posed.custom_normals else pose.without_normals()
        )
