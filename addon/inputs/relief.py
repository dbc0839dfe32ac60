"""Works out what displaces which faces: the modifier's own image, or each material's nodes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.layers import Layer, ProgramLayer, choose_uvs
from microtess.program.compiler import compile_layer
from microtess.program.displacement import Displacement
from microtess.program.expressions import ZERO, Expr, rewritten
from microtess.program.functions import within
from microtess.program.leaves import POSITION
from microtess.textures import channels_for

from ..bump.materials import original_of
from . import images, pictures, unknowns
from .evaluated import Evaluated
from .materials import Nodes
from .snapshot import Snapshot
from .sources import Sources
from .weights import Weights

# Relief that is so many times as high as its object is large gets a note.
NEEDLE = 20


@dataclass(frozen=True)
class Part:
    """What displaces some faces: the modifier's own image `source`, or a material's `nodes`."""

    settings: Settings
    stamp: Hashable
    """Differs whenever an image's pixels or tags may."""
    source: images.Source | None = None
    material: Any = None
    nodes: Nodes | None = None
    of_object: dict[Expr, Expr] = field(default_factory=dict)
    """The values of those of the nodes' unknowns that are not the cage's."""
    object_slots: dict[int, Any] = field(default_factory=dict)
    """The materials that the object has in place of the mesh's."""

    @property
    def uses_scale(self) -> bool:
        """Whether any height or tile is measured in world units."""
        if self.nodes:
            return self.nodes.offset.world_height is not ZERO
        return self.settings.units == "world" or self.settings.tile_size > 0

    @property
    def uses_generated(self) -> bool:
        return bool(self.nodes and self.nodes.unknowns(("generated",)))

    @property
    def changes_with_time(self) -> bool:
        if self.nodes:
            return self.nodes.changes_with_time
        return bool(self.source and self.source.number is not None)


def stamp_of(heights: images.Source | Nodes | None, sources: Sources) -> Hashable:
    if isinstance(heights, Nodes):
        used = heights.sources.values()
        return tuple((sources.images.stamp(x), pictures.tags_of(x.image)) for x in used)
    return heights and sources.images.stamp(heights)


def find_parts(at: Evaluated, settings: Settings, sources: Sources) -> Iterator[Part]:
    """Quick: reads neither pixels nor the cage."""
    if not settings.from_material:
        if source := images.height_source(at, settings.height):
            yield Part(settings, stamp_of(source, sources), source)
        return
    # The evaluated slots are those of the last result. They add what modifiers above have set.
    slots = at.obj.original.material_slots
    owned = [
        original_of(slot.material.original)
        for slot in (*slots, *at.obj.material_slots)
        if slot.material
    ]
    found = {
        material: nodes
        for material in filter(None, dict.fromkeys(owned))
        if (nodes := sources.nodes_of(material, at.depsgraph))
    }
    if not found:
        raise MicrotessError(
            "No material has a Displacement node connected; connect one, or turn From Material off."
        )
    for material, nodes in found.items():
        yield Part(
            settings,
            stamp_of(nodes, sources),
            material=material,
            nodes=nodes,
            of_object={
                each: unknowns.of_object(at, each.options)
                for each in nodes.unknowns(unknowns.OF_OBJECT)
            },
            object_slots={
                i: slot.material
                for i, slot in enumerate(slots)
                if slot.link == "OBJECT" and slot.material
            },
        )


@dataclass
class Relief:
    """The parts as the core's layers on one cage."""

    unit_scale: tuple[float, ...] = (1, 1, 1)
    layers: list[Layer | ProgramLayer] = field(default_factory=list)
    face_layers: Array | None = None
    notes: list[str] = field(default_factory=list)
    follows_pose: bool = False
    """Whether each pose has its own displacement, which then cannot just move with the cage."""


def read(
    parts: tuple[Part, ...],
    scale: tuple[float, ...],
    snapshot: Snapshot,
    weights: Weights,
    sources: Sources,
) -> Relief:
    """`scale` is the object's."""
    if any(part.nodes for part in parts):
        return _of_materials(parts, scale, snapshot, weights, sources)
    relief = Relief(scale if any(x.settings.units == "world" for x in parts) else (1, 1, 1))
    for part in parts:
        assert part.source
        settings, uvs = part.settings, _uvs_of(part.settings, snapshot)
        if uvs is None and settings.projection == "auto":
            relief.notes.append(
                "The mesh has no UV map, so the image is projected from three sides."
            )
        channels = channels_for(settings.displacement, settings.channel)
        source = images.for_uvs(part.source, settings, uvs)
        texture = sources.images.texture(source, channels, settings.srgb)
        relief.notes += texture.notes
        uvs = choose_uvs(settings, uvs, "The mesh")
        if uvs is not None and settings.tile_size and settings.projection == "auto":
            relief.notes.append("Tile Size has no effect on a UV map; choose a Projection.")
        layer = Layer(texture, uvs, settings.for_surface(), object_scale=scale)
        relief.layers.append(layer)
        if settings.units == "world" and _is_needle(layer, snapshot.pose.positions, scale):
            relief.notes.append(
                f"The relief reaches {layer.largest_displacement():,.4g} units, far beyond the "
                "object's size; scale the object to the size of the land, or lower Strength."
            )
    return relief


def _is_needle(layer: Layer, positions: Array, scale: tuple[float, ...]) -> bool:
    """As when a map in metres does not state its land's size, and lies on a small plane."""
    size = float(np.ptp(positions)) * max(scale) if len(positions) else 0
    return 0 < NEEDLE * size < layer.largest_displacement()


def _uvs_of(settings: Settings, snapshot: Snapshot) -> Array | None:
    chosen = settings.uv_map
    if chosen and settings.reads_uvs and chosen not in snapshot.uv_names():
        raise MicrotessError(f"There is no UV map '{chosen}'; choose another.")
    return snapshot.values(chosen or snapshot.roles.render_uv)


def _faces_of(part: Part, snapshot: Snapshot) -> Array:
    """Marks those that have its material. As in renders, the last slot serves any index past it."""
    slots = [
        part.object_slots.get(i) or original_of(each) for i, each in enumerate(snapshot.materials)
    ]
    has_it = np.array([each == part.material for each in slots or [None]])
    return has_it.take(snapshot.material_indices(), mode="clip")


def _of_materials(
    parts: tuple[Part, ...],
    scale: tuple[float, ...],
    snapshot: Snapshot,
    weights: Weights,
    sources: Sources,
) -> Relief:
    used = [(part, faces) for part in parts if (faces := _faces_of(part, snapshot)).any()]
    in_world = all(part.nodes and part.nodes.offset.is_world_height for part, _ in used)
    face_layers = np.full(snapshot.topology.face_count, -1, np.int32)
    relief = Relief(scale if in_world else (1, 1, 1), face_layers=face_layers)
    cage = unknowns.CageValues(snapshot, weights, relief.notes)
    uvs = snapshot.values(snapshot.roles.render_uv)
    for number, (part, faces) in enumerate(used):
        face_layers[faces] = number
        try:
            offset = _filled_in(part, cage, snapshot, sources, relief.notes)
            offset = offset.in_units_of((1, 1, 1) if in_world else scale)
            layer = compile_layer(offset, uvs, part.settings)
        except MicrotessError as error:
            raise MicrotessError(f"The material '{part.material.name}' fails. {error}") from None
        relief.layers.append(layer)
        relief.follows_pose |= layer.settings.displacement == "object"
        relief.follows_pose |= isinstance(layer, ProgramLayer) and layer.reads_pose
    return relief


def _filled_in(
    part: Part, cage: unknowns.CageValues, snapshot: Snapshot, sources: Sources, notes: list[str]
) -> Displacement:
    """A material's displacement on this cage, with only the compiler's placeholders left."""
    nodes = part.nodes
    assert nodes

    def replace(old: Expr, arguments: tuple[Expr, ...]) -> Expr | None:
        if old.operation == "refused":
            raise MicrotessError(f"In its displacement, {old.options[0]}; disconnect it.")
        if old.operation == "unknown":
            return part.of_object.get(old) or cage.value(old.options)
        if old.operation == "picture":
            picture, channel = old.options
            source = nodes.sources[picture.image]
            note = channel != "alpha" and pictures.note_on_tag(source.image)
            notes.extend([note] if note and note not in notes else [])
            return sources.pictures.value(source, picture, channel, arguments)
        if old in set(POSITION):
            return within(old, *_reach(snapshot, old.options[0]))
        return None

    return Displacement(*rewritten(nodes.offset.parts, replace))


def _reach(snapshot: Snapshot, axis: int) -> tuple[float, float]:
    """Bounds of the smoothed surface along one axis. Phong bulges by less than the cage's size."""
    positions = snapshot.pose.positions
    size = float(positions.max()) - float(positions.min())
    return float(positions[:, axis].min()) - size, float(positions[:, axis].max()) + size
