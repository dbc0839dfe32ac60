"""Gives objects their results as plain meshes while they are exported. Blender's glTF and FBX
exporters keep shape keys, and share meshes, only for objects without modifiers."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy

from microtess.core import Array
from microtess.keys import key_of

from ..blender import arrays
from ..formats import gltf_proxies, provenance, shown
from ..formats.gltf_proxies import Proxies
from ..formats.lending import assign, lend_name
from ..modifier import modifiers
from ..modifier.hidden import modifier_id
from ..rebuild import runtime
from . import dense
from .steps import ObjectError

# A mesh without modifiers gets a proxy too if it has more corners than this.
LARGE_CORNER_COUNT = 30_000


@contextmanager
def stand_ins(
    objects: list[Any], copies: Mapping[Any, Any], proxies: Proxies | None, turning: bool
) -> Iterator[list[str]]:
    """Yields warnings. Armatures stay in force. Each key of `copies` gets the mesh of its value.
    With `proxies`, most objects get one of those. `turning` normals follow the shape keys."""
    with ExitStack() as undoing:
        with runtime.paused():
            chosen = list(filter(_needs_stand_in, objects))
            by_proxy = _fit_for_proxies(objects, chosen, copies) if proxies else {}

            def stand_in(obj: Any) -> Any:
                if proxies and obj in by_proxy:
                    return _proxy(obj, proxies)
                return dense.in_likeness(at_rest(obj, turning), obj)

            meshes, warnings = _meshes_of(list(dict.fromkeys(chosen) | by_proxy), stand_in, undoing)
            for copy, model in copies.items():
                if model not in meshes:
                    raise ObjectError(copy, f"It cannot share the mesh of '{model.name}'.")
                meshes[copy] = meshes[model]
            for obj, mesh in meshes.items():
                swap_in(obj, mesh, undoing)
        yield warnings


@contextmanager
def snapshots(objects: list[Any], with_normals: bool) -> Iterator[None]:
    """Has objects keep the results that were built for this export. An exporter with a depsgraph of
    its own would otherwise have each built again."""

    def snapshot(obj: Any) -> Any:
        mesh = dense.in_likeness(dense.capture(obj, editable=False), obj)
        mesh.pop(provenance.PROPERTY, None)
        if not with_normals and (normals := mesh.attributes.get("custom_normal")):
            mesh.attributes.remove(normals)
        return mesh

    with ExitStack() as undoing:
        with runtime.paused():
            meshes = _meshes_of(list(filter(_renders_as_shown, objects)), snapshot, undoing)[0]
            for obj, mesh in meshes.items():
                swap_in(obj, mesh, undoing)
        yield


def _renders_as_shown(obj: Any) -> bool:
    """Whether all its modifiers are ours and at full density. Others may differ in a render."""
    ours = modifiers.modifiers_of(obj) if obj.type == "MESH" else []
    if not ours or ours != list(obj.modifiers) or obj.data.shape_keys or not _can_swap(obj):
        return False
    return obj.evaluated_get(runtime.quiet_depsgraph()).is_evaluated and all(
        each.show_viewport and each.show_render and modifier_id(each) in runtime.current().exporting
        for each in ours
    )


def swap_in(obj: Any, mesh: Any, undoing: ExitStack) -> None:
    """Has a plain mesh replace the object's own, and all its modifiers but armatures."""
    assign(undoing, obj, "data", mesh)
    for modifier in obj.modifiers:
        if modifier.type != "ARMATURE":
            assign(undoing, modifier, "show_viewport", False)
            assign(undoing, modifier, "show_render", False)


def stop_posing(obj: Any, undoing: ExitStack) -> None:
    for modifier in obj.modifiers:
        if modifier.type == "ARMATURE":
            assign(undoing, modifier, "show_viewport", False)


def _needs_stand_in(obj: Any) -> bool:
    if obj.type != "MESH" or not obj.evaluated_get(runtime.quiet_depsgraph()).is_evaluated:
        return False
    enabled = [each for each in obj.modifiers if each.show_viewport and each.type != "ARMATURE"]
    ours = [each for each in modifiers.modifiers_of(obj) if each in enabled]
    # A plain mesh would lack the instances that nodes make, and a simulation would lose its cache.
    others = [each for each in enabled if each.type in ("NODES", *modifiers.SIMULATIONS)]
    return bool(enabled and obj.data.shape_keys) or bool(ours and others == ours)


def _reshapes(obj: Any) -> bool:
    return any(each.show_viewport and each.type != "ARMATURE" for each in obj.modifiers)


def _read_by_others(swapped: set[Any]) -> set[Any]:
    """All that modifiers, constraints and parenting to vertices may still read, however indirectly,
    once these objects have their stand-ins."""
    waiting = [
        obj
        for obj in bpy.data.objects
        if obj.constraints
        or (obj.pose and any(bone.constraints for bone in obj.pose.bones))
        or obj.parent_type.startswith("VERTEX")
        or (obj not in swapped and _reshapes(obj))
    ]
    uses, found = defaultdict(list), set()
    for block, users in bpy.data.user_map().items() if waiting else ():
        for user in users if not isinstance(block, bpy.types.Scene) else ():
            uses[user].append(block)
    while waiting:
        used = uses.pop(waiting.pop(), [])
        found.update(used)
        waiting += used
    return found


def _fit_for_proxies(
    objects: list[Any], chosen: list[Any], copies: Mapping[Any, Any]
) -> dict[Any, None]:
    """Those with a stand-in or a large mesh whose geometry only the exporter reads, in order."""
    depsgraph, swapped = runtime.quiet_depsgraph(), {*chosen, *copies}
    large = [
        obj
        for obj in objects
        if obj.type == "MESH" and len(obj.data.loops) > LARGE_CORNER_COUNT
        if obj not in swapped and not _reshapes(obj) and obj.evaluated_get(depsgraph).is_evaluated
        if _can_swap(obj)
    ]
    needed = _read_by_others(swapped)
    needed |= {obj for obj in objects if obj.instance_type != "NONE"}
    needed |= {model for copy, model in copies.items() if copy in needed}
    # Objects that share a mesh may share a stand-in.
    needed_meshes = {obj.data for obj in objects if obj in needed}
    return dict.fromkeys(
        obj
        for obj in (*chosen, *large)
        if obj.data not in needed_meshes and gltf_proxies.can_replace(obj.evaluated_get(depsgraph))
    )


def _proxy(obj: Any, proxies: Proxies) -> Any:
    whole = at_rest(obj, turning=False, note=shown.normals_of)
    try:
        tangents = proxies.with_tangents
        geometry = gltf_proxies.read(obj, whole.mesh, whole.shapes, whole.notes, tangents)
        small = gltf_proxies.make(whole.mesh, geometry, len(proxies.geometries))
    finally:
        bpy.data.meshes.remove(whole.mesh)
    proxies.geometries.append(geometry)
    shapes = [arrays.named(small, "position", "FLOAT_VECTOR").copy()] * len(whole.shapes)
    proxy = dense.in_likeness(dense.Captured(small, shapes), obj)
    gltf_proxies.give_groups(proxy, obj.vertex_groups.keys(), geometry)
    return proxy


def _meshes_of(
    objects: list[Any], stand_in: Callable[[Any], Any], undoing: ExitStack
) -> tuple[dict[Any, Any], list[str]]:
    """The objects' stand-ins, which last until `undoing` closes, and warnings. An object that has
    none is left to the exporter."""
    meshes, warnings, lenders = {}, [], set()
    made: dict[Hashable, Any] = {}
    for obj in objects:
        key = sharing_key(obj)
        if key not in made:
            try:
                made[key] = stand_in(obj)
            except Unfit as error:
                if obj.data.shape_keys:
                    warnings.append(f"'{obj.name}': The shape keys are left out. {error}")
                continue
            undoing.callback(bpy.data.meshes.remove, made[key])
            if obj.data not in lenders:
                lend_name(undoing, obj.data, made[key])
                lenders.add(obj.data)
        meshes[obj] = made[key]
    return meshes, warnings


def sharing_key(obj: Any) -> Hashable:
    """Equal for objects that share a mesh and get the same result from it."""
    if obj.data.users == 1 or list(obj.modifiers) != modifiers.modifiers_of(obj):
        return obj
    mesh = obj.evaluated_get(runtime.quiet_depsgraph()).data
    shape = key_of(
        arrays.named(mesh, "position", "FLOAT_VECTOR"), arrays.named(mesh, ".corner_vert", "INT")
    )
    return obj.data, tuple(slot.material for slot in obj.material_slots), shape


class Unfit(Exception):
    """Why an object can have no stand-in."""


def _can_swap(obj: Any) -> bool:
    return not obj.library and not obj.override_library and obj.mode == "OBJECT"


def at_rest(
    obj: Any, turning: bool = True, note: Callable[[Any], Array] | None = None
) -> dense.Captured:
    """Call it while the handlers are paused. `turning` normals follow the shape keys."""
    if not _can_swap(obj):
        raise Unfit("The object is linked, or not in Object Mode.")
    count = dense.vertex_count(obj)
    with ExitStack() as undoing:
        stop_posing(obj, undoing)
        if dense.vertex_count(obj) != count:
            raise Unfit("The pose changes the number of vertices that the modifiers make.")
        try:
            return dense.capture(obj, turning and bool(obj.data.shape_keys), note)
        except dense.ShapesDiffer as error:
            raise Unfit(str(error)) from None
