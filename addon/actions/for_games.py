"""Gives objects normal maps and levels of detail while they are exported."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from microtess.game.levels import REDUCTION
from microtess.game.options import Options
from microtess.progress import Work, during

from ..formats import shown
from ..formats.lending import assign, lend_name
from ..game import level_meshes, level_objects
from ..game.baking import Baker, NoMap, Result
from ..inputs.cage_reader import CageReader
from ..modifier import modifiers
from ..rebuild import gather, runtime
from . import dense, stand_ins
from .stand_ins import Unfit
from .steps import naming

# These would replace the normals that the map was baked for.
SETTING_NORMALS = ("WEIGHTED_NORMAL", "NORMAL_EDIT")
# A level with no more triangles than this is light enough, whatever it was to have.
FEW_TRIANGLES = 100


@dataclass
class Prepared:
    copies: Mapping[Any, Any]
    """Those that are still to get the mesh of another object."""
    warnings: list[str] = field(default_factory=list)
    triangles: list[int] = field(default_factory=list)
    """Those of each level, in all objects that have levels."""


@dataclass
class _Model:
    """Objects that share a mesh. The first one makes it."""

    objects: list[Any]
    mesh: Any = None
    is_baked: bool = False

    @property
    def has_relief(self) -> bool:
        return bool(_enabled_of(self.objects[0]))


def prepare(
    options: Options, path: Path, selected: bool, copies: Mapping[Any, Any], undoing: ExitStack
) -> Work[Prepared]:
    """Changes the scene until `undoing` closes. The results must be built at full density."""
    prepared, kind = Prepared(dict(copies)), path.suffix.lower()
    share = 0.3 if options.lods > 1 else 1
    with runtime.paused():
        models = _models(options, selected, copies, prepared.warnings)
        baker = Baker(options.normal_map, kind == ".obj", undoing) if options.normal_map else None
        for number, model in enumerate(models):
            start, end = (share * i / len(models) for i in (number, number + 1))
            with naming(model.objects[0]):
                yield from during(start, end, _capture(model, baker, prepared.warnings, undoing))
        if baker:
            # OBJ's maps get the file's name anyway.
            yield from during(share, share, baker.finish("" if kind == ".obj" else f"{path.stem}_"))
        models = [each for each in models if each.mesh]
        own_normals = [each.has_relief and not each.is_baked for each in models]
        done = {obj for model in models for obj in model.objects}
        prepared.copies = {copy: model for copy, model in copies.items() if copy not in done}
        _swap_in(models, undoing)
        for number, model in enumerate(models if options.lods > 1 else ()):
            start, end = (share + (1 - share) * i / len(models) for i in (number, number + 1))
            work = _add_levels(model, options.lods, own_normals[number], kind, prepared, undoing)
            with naming(model.objects[0]):
                yield from during(start, end, work)
    return prepared


def _enabled_of(obj: Any) -> list[Any]:
    return [each for each in modifiers.modifiers_of(obj) if each.show_viewport]


def _models(
    options: Options, selected: bool, copies: Mapping[Any, Any], warnings: list[str]
) -> list[_Model]:
    """The meshes to work on. Those without our modifier get levels too."""
    depsgraph = runtime.quiet_depsgraph()
    drawn = {obj.original for obj, _ in shown.placed_meshes(selected) if obj.data.polygons}
    placed = [
        (each.object.original, each.parent.original)
        for each in depsgraph.object_instances
        if each.is_instance and each.parent.instance_type != "COLLECTION"
    ]
    scattering = {obj for pair in placed for obj in pair}
    groups: dict[Hashable, list[Any]] = defaultdict(list)
    for obj in shown.objects(selected):
        is_wanted = obj.type == "MESH" and (options.lods > 1 or _enabled_of(obj))
        if not is_wanted or obj not in drawn or obj in copies:
            continue
        if obj in scattering or any(each.type in modifiers.SIMULATIONS for each in obj.modifiers):
            warnings.append(_left_alone(obj, "It takes part in a scattering or a simulation."))
        else:
            groups[stand_ins.sharing_key(obj)].append(obj)
    return [
        _Model(objects + [copy for copy, model in copies.items() if model in objects])
        for objects in groups.values()
    ]


def _left_alone(obj: Any, reason: object) -> str:
    return f"'{obj.name}': It gets neither levels of detail nor a normal map. {reason}"


def _plain_mesh(obj: Any, undoing: ExitStack) -> Any:
    """The object's mesh at rest, with the materials that it shows."""
    mesh = dense.in_likeness(stand_ins.at_rest(obj), obj)
    undoing.callback(bpy.data.meshes.remove, mesh)
    for index, slot in enumerate(obj.material_slots[: len(mesh.materials)]):
        if slot.link == "OBJECT":
            mesh.materials[index] = slot.material
    return mesh


def _capture(
    model: _Model, baker: Baker | None, warnings: list[str], undoing: ExitStack
) -> Work[None]:
    obj = model.objects[0]
    yield 0
    try:
        if baker and model.has_relief:
            try:
                model.mesh, notes = yield from _baked_mesh(_enabled_of(obj)[-1], baker, undoing)
                model.is_baked = True
            except NoMap as reason:
                notes = [f"It gets no normal map. {reason}"]
            warnings += [f"'{obj.name}': {note}" for note in notes]
        model.mesh = model.mesh or _plain_mesh(obj, undoing)
    except Unfit as reason:
        warnings.append(_left_alone(obj, reason))


def _baked_mesh(modifier: Any, baker: Baker, undoing: ExitStack) -> Work[tuple[Any, list[str]]]:
    """Bakes the result itself, whose faces are the plan's, and then applies the modifiers below."""
    obj = modifier.id_data
    below = [each for each in modifiers.below(modifier) if each.show_viewport]
    below = [each for each in below if each.type != "ARMATURE"]
    with ExitStack() as resting:
        for each in below:
            assign(resting, each, "show_viewport", False)
        result = _result_of(modifier, _plain_mesh(obj, undoing))
    is_rigged = any(each.type == "ARMATURE" for each in obj.modifiers)
    notes = yield from baker.bake(result, turning=bool(below or is_rigged or obj.data.shape_keys))
    if not below:
        return result.mesh, notes
    names = {each.name for each in below if each.type not in SETTING_NORMALS}
    copy = obj.copy()
    try:
        copy.data = result.mesh
        for each in [each for each in copy.modifiers if each.name not in names]:
            copy.modifiers.remove(each)
        for slot in copy.material_slots:
            slot.link = "DATA"
        bpy.context.scene.collection.objects.link(copy)
        return _plain_mesh(copy, undoing), notes
    finally:
        bpy.data.objects.remove(copy)


def _result_of(modifier: Any, mesh: Any) -> Result:
    """`mesh` is the modifier's result at rest."""
    obj, status = modifier.id_data, runtime.current().status(modifier)
    if status.inputs is None:
        raise NoMap("Its modifier is frozen; unfreeze it.")
    stage, budget, cache = status.inputs.fill.plan, status.metadata["budget"], status.cache.copy()
    plan = cache.plan_for(stage, budget) or stage.start(cache, budget).result()
    if plan.sizes["corner"] != len(mesh.loops):
        raise NoMap("Its result changes when it is at rest.")
    with ExitStack() as resting:
        stand_ins.stop_posing(obj, resting)
        if obj.data.shape_keys:
            assign(resting, obj, "show_only_shape_key", True)
            assign(resting, obj, "active_shape_key_index", 0)
        at_rest = gather.for_keeping(modifier, CageReader(), cache)
    inputs = at_rest.posed_surface
    displaced = np.full(at_rest.snapshot.topology.face_count, bool(inputs.layers or inputs.micro))
    if inputs.face_layers is not None:
        displaced &= inputs.face_layers >= 0
    return Result(obj, mesh, plan, cache.get("surface", inputs), at_rest.snapshot, displaced)


def _swap_in(models: list[_Model], undoing: ExitStack) -> None:
    """All at once, since one result may depend on another."""
    lenders = set()
    for model in models:
        if (original := model.objects[0].data) not in lenders:
            lend_name(undoing, original, model.mesh)
            lenders.add(original)
        for obj in model.objects:
            for slot in obj.material_slots:
                assign(undoing, slot, "link", "DATA")
            stand_ins.swap_in(obj, model.mesh, undoing)


def _add_levels(
    model: _Model, count: int, own_normals: bool, kind: str, prepared: Prepared, undoing: ExitStack
) -> Work[None]:
    objects = [each for each in model.objects if not level_objects.is_level(each)]
    prepared.warnings += [
        f"'{each.name}': It is named as a level of detail already, so it gets no others."
        for each in model.objects
        if each not in objects
    ]
    if not objects:
        return
    lower = yield from level_meshes.make(objects[0], count - 1, own_normals, undoing)
    levels = [model.mesh, *lower]
    triangles = [len(each.loops) - 2 * len(each.polygons) for each in levels]
    for number, made in enumerate(triangles):
        if made > max(1.25 * triangles[0] / REDUCTION**number, FEW_TRIANGLES):
            prepared.warnings.append(
                f"'{objects[0].name}': LOD{number} keeps {made:,} triangles, since fewer would "
                "lose its shape or its parts."
            )
            break
    totals = prepared.triangles or [0] * count
    prepared.triangles = [a + len(objects) * b for a, b in zip(totals, triangles, strict=True)]
    level_objects.name_meshes(levels, objects[0].name, undoing)
    for obj in objects:
        level_objects.add(obj, lower, kind, undoing)
