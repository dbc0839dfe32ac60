"""Turns what was read from Blender into the inputs of the stages."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.cage import Cage
from microtess.core import Array
from microtess.keys import Keyed
from microtess.layers import Layer
from microtess.maps.projection import Projection
from microtess.settings import MAX_LEVEL

from ..blender import compat, window
from ..inputs import recipes, reference, relief
from ..inputs.cage_reader import WEIGHT_MODIFIERS, CageReader
from ..inputs.evaluated import Evaluated
from ..inputs.scene import Purpose, SceneInputs, read_scene
from ..inputs.snapshot import Pose, Snapshot
from ..inputs.weights import Weights, masks, mix, per_vertex
from ..modifier import modifiers, tables
from . import colours, runtime, shading
from .joining import joined
from .stages import (
    CageInputs,
    Carried,
    FillInputs,
    Gathered,
    PlanInputs,
    PosedCage,
    SparingInputs,
    StageCache,
    SurfaceInputs,
    at_unit_strength,
)

# Any other modifier below may move vertices, and plain custom normals would not turn with them.
KEEPS_SHAPE = (
    *WEIGHT_MODIFIERS[:3],
    "TRIANGULATE",
    "UV_PROJECT",
    "UV_WARP",
    "MASK",
    "PARTICLE_SYSTEM",
    "COLLISION",
)
SPARES_NOTHING = Settings()


@dataclass(frozen=True)
class Reading:
    """One modifier as Blender has it now, for one purpose."""

    at: Evaluated
    purpose: Purpose
    scene: SceneInputs
    snapshot: Snapshot
    weights: Weights
    as_rendered: bool
    is_kept: bool = False
    """Whether it is for Freeze or a bake."""


@dataclass(frozen=True, eq=False)
class _MappingInputs(Keyed):
    """What decides how the Height lies on the cage."""

    layer: Layer
    reference: Pose
    reading: tuple[object, ...]
    """How the image was read, which a texture's key leaves out."""

    @staticmethod
    def of(layer: Layer, reference: Pose) -> "_MappingInputs":
        planes = (each for tile in layer.texture.tiles.values() for each in tile)
        reading = (*layer.texture.notes, *(each.is_as_rendered for each in planes))
        return _MappingInputs(at_unit_strength(layer), reference, reading)

    def build(self, cache: StageCache) -> tuple[Projection | None, str]:
        projection = self.layer.projection(self.reference.positions)
        return projection, recipes.height_mapping(self.layer, projection)


def for_keeping(
    modifier: Any,
    reader: CageReader,
    cache: StageCache,
    *,
    as_rendered: bool = False,
    skipped: int = 0,
    cuts: Array | None = None,
    smooth: bool = False,
    **changes: Any,
) -> Gathered:
    """The inputs at the present frame for Freeze or a bake, with `changes` to the settings. It
    leaves the modifier's status and result alone. CageReader and `gather` have the options."""
    at, sources = Evaluated(modifier, runtime.quiet_depsgraph()), runtime.current().sources
    sources.begin_run()
    if not at.obj.is_evaluated:
        raise MicrotessError("The object is disabled in viewports; enable it first.")
    scene = read_scene(at, dataclasses.replace(at.settings(), **changes), Purpose.EXPORT, sources)
    snapshot, weights = reader.read(at, as_rendered, skipped, scene.uses_generated)
    reading = Reading(at, Purpose.EXPORT, scene, snapshot, weights, as_rendered, is_kept=True)
    return gather(reading, cache, cuts, smooth)


def gather(
    reading: Reading,
    cache: StageCache,
    cuts: Array | None = None,
    smooth: bool = False,
) -> Gathered:
    """Welds the cage and decodes the images on the way. For baking, `cuts` divides all larger faces
    into triangles, and `smooth` ignores the cage's shading. A micro-mesh brings both along."""
    scene, snapshot, weights = reading.scene, reading.snapshot, reading.weights
    settings, sources = scene.settings, runtime.current().sources
    micro = sources.micromesh_on(scene.micromesh, reading.at, snapshot) if scene.micromesh else None
    if micro:
        cuts = micro.fit.cuts
        smooth = micro.model.base_mesh.own_normals
        settings = dataclasses.replace(settings, phong=micro.model.base_mesh.phong, mask="")

    at_rest = reference.load(reading.at.store, snapshot) or snapshot.pose
    mask, face_mask = masks(settings.mask, weights, snapshot)
    density = per_vertex(settings.density, weights, snapshot, np.maximum)
    cage = CageInputs(
        topology=snapshot.topology,
        reference=at_rest.without_normals() if smooth else at_rest,
        flat_faces=None if smooth else snapshot.values("sharp_face"),
        sharp_edges=None if smooth else snapshot.values("sharp_edge"),
        weld_classes=weights.weld_classes((scene.settings.mask, settings.density)),
        round_flat=settings.phong > 0 or smooth,
        cuts=cuts,
    )
    cage, snapshot = joined(cage, snapshot, cache)
    pose, at_rest = snapshot.pose.without_normals() if smooth else snapshot.pose, cage.reference
    displacement = relief.read(scene.parts, scene.scale, snapshot, weights, sources)
    attributes = dict(snapshot.attributes)
    if micro:
        attributes = colours.cage_attributes(snapshot, scene.micromesh.get("material"), smooth)
    welded, cage = cage, _unwelded(cage, pose, cache)
    made: Cage = cache.get("cage", cage)

    is_posed = scene.follows_view or displacement.follows_pose
    surface = SurfaceInputs(
        posed=PosedCage(
            cage, pose if is_posed else at_rest, mask, compat.FREE_NORMALS and not smooth
        ),
        settings=settings.for_surface(),
        layers=tuple(displacement.layers),
        face_layers=displacement.face_layers,
        unit_scale=micro.unit_scale if micro else displacement.unit_scale,
        micro=micro,
        sparing=SparingInputs(
            cage, SPARES_NOTHING if micro else settings.for_sparing(), scene.placement, face_mask
        ),
        outward=not settings.from_material,
        follows_pose=displacement.follows_pose,
    )
    plan = PlanInputs(
        surface=surface,
        settings=settings.for_plan(),
        stretch=scene.stretch,
        views=scene.views,
        density=density,
        finest_level=settings.level if settings.mode == "fixed" else MAX_LEVEL,
    )
    is_shaded = settings.primitive == "faces" and made.normal_domain is not None and not smooth
    turns = _is_reshaped_below(reading)
    has_custom_normals = (
        is_shaded and compat.FREE_NORMALS and (not turns or _is_worth_turning(surface))
    )
    own = None if settings.from_material else next(iter(displacement.layers), None)
    projection = None
    if isinstance(own, Layer):
        projection, mapping = cache.get("mapping", _MappingInputs.of(own, at_rest))
        if settings.bump and not reading.at.is_temporary:
            recipes.note_height(reading.at.store, mapping)
    marks, needs = shading.prepare(reading.at, scene.settings, snapshot)
    if reading.is_kept and needs:
        # A frozen result must also serve what the material may read later.
        needs |= {tables.REST_POSITION, tables.GENERATED}
    is_whole = mask is None and not made.inverted_faces.any()
    if is_whole and cache.get("sparing", surface.sparing).faces is None:
        needs.discard(tables.SPARED)
    attributes |= marks | shading.cage_attributes(
        needs, reading.at, snapshot, at_rest, reading.as_rendered, projection
    )
    carried = Carried(
        attributes=attributes,
        materials=snapshot.materials,
        roles=snapshot.roles,
        weights=None if _is_fleeting(reading) else weights,
        normals=has_custom_normals,
        turned_normals=has_custom_normals and turns,
        smooths_flat=_smooths_flat(settings, displacement, made),
        for_shading=tuple(sorted(needs)),
        micromesh=micro,
    )
    fill = FillInputs(plan, carried, scene.filters_colour)
    return Gathered(fill, scene, snapshot, displacement, is_unwelded=cage is not welded)


def _unwelded(inputs: CageInputs, pose: Pose, cache: StageCache) -> CageInputs:
    """The same inputs, less the welds whose vertices have moved apart in this pose."""
    cage: Cage = cache.get("welded cage", inputs)
    if pose.key == inputs.reference.key or not (apart := cage.separated(pose.positions)).any():
        return inputs
    # Those vertices get a class for each point that they went to.
    hashes: Array = cage.welded.astype(np.uint64)
    gaps = (pose.positions - pose.positions[cage.welded]) / cage.unweld_distance
    for axis in (np.round(gaps) * apart[:, None]).T:
        hashes = mix(mix(hashes, np.ones(len(hashes))), axis.clip(-1e18, 1e18))
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    return dataclasses.replace(inputs, weld_classes=firsts[groups].astype(np.uint64))


def _is_reshaped_below(reading: Reading) -> bool:
    flag = "show_render" if reading.as_rendered else "show_viewport"
    return any(getattr(each, flag) and each.type not in KEEPS_SHAPE for each in reading.at.below)


def _is_worth_turning(surface: SurfaceInputs) -> bool:
    """Normals that turn are slow to make. The mesh's own serve as well, unless the cage has custom
    ones or its facets would show."""
    pose = surface.posed.pose
    offsets = pose.positions - pose.positions[:1]
    is_curved = np.linalg.matrix_rank(np.einsum("ij,ik->jk", offsets, offsets)) == 3
    return pose.normals is not None or bool(is_curved and not surface.settings.phong)


def _smooths_flat(settings: Settings, displacement: relief.Relief, cage: Cage) -> bool:
    """Error mode's long triangles would smear the shading of a hard surface."""
    is_hard = settings.mode == "error" and cage.folded_edges.any()
    return bool(displacement.layers and (cage.looks_flat or cage.flat_faces.any()) and not is_hard)


def _is_fleeting(reading: Reading) -> bool:
    """Whether this is a micro-mesh in playback whose weights nothing could show. Writing them
    would be most of its refresh."""
    scene, obj = reading.scene, reading.at.obj
    return bool(
        scene.micromesh
        and scene.follows_view
        and reading.purpose is Purpose.DRAFT
        and window.is_playing()
        and modifiers.modifiers_of(obj) == [obj.modifiers[-1]]
    )
