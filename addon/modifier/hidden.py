"""The life of the hidden objects that hold a modifier's results.

Each modifier owns two pairs of a result and its binding. The *live* pair is empty: results are
written into each depsgraph's own copy of it, which neither undo nor files hold. The *saved* pair is
filled for as long as a file is being written, and so has the result after loading.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import bpy

from ..blender import compat
from . import modifiers
from .tables import Source

MARK, WATCH = "microtess_hidden", "microtess_watch"
SOCKETS = {
    Source.LIVE: ("live_result", "live_binding"),
    Source.TWIN: ("twin_result", "twin_binding"),
    Source.SAVED: ("saved_result", "saved_binding"),
}
OWN_SOCKETS = (*SOCKETS[Source.LIVE], *SOCKETS[Source.SAVED])

ModifierId = tuple[int, int]


@dataclass(frozen=True)
class Pair:
    result: Any
    binding: Any

    def clear(self) -> None:
        clear(self.binding)
        clear(self.result)

    def evaluated(self, depsgraph: Any) -> "Pair | None":
        """The depsgraph's copies, or None if it has not evaluated these yet."""
        result, binding = (each.evaluated_get(depsgraph) for each in (self.result, self.binding))
        return Pair(result, binding) if result.is_evaluated and binding.is_evaluated else None


def clear(obj: Any) -> None:
    # An empty result may still have the names of vertex groups.
    if obj.data.vertices or obj.vertex_groups:
        obj.data.clear_geometry()
        obj.data.update()


def modifier_id(modifier: Any) -> ModifierId:
    """Its object's session_uid and its own, which last through renaming, reordering and undo."""
    return modifier.id_data.original.session_uid, modifier.persistent_uid


def new_object(name: str, mesh: Any = None) -> Any:
    obj = bpy.data.objects.new(f".{name}", mesh or bpy.data.meshes.new(name))
    obj[MARK] = True
    # Append links these into the scene; without the add-on they must at least not render.
    obj.hide_render = True
    return obj


def pair(modifier: Any, source: Source) -> Pair | None:
    """The original objects, or None if there are none: before `provide`, or without a twin."""
    if not modifiers.is_readable(modifier):
        return None
    result, binding = (modifiers.get_hidden(modifier, name) for name in SOCKETS[source])
    usable = all(each is not None and each.type == "MESH" for each in (result, binding))
    return Pair(result, binding) if usable else None


def set_twin(modifier: Any, twin: Pair | None) -> None:
    """Lets the modifier show another's live pair."""
    if pair(modifier, Source.TWIN) != twin:
        objects = (twin.result, twin.binding) if twin else (None, None)
        modifiers.set_hidden(modifier, dict(zip(SOCKETS[Source.TWIN], objects, strict=True)))


def store(modifier: Any) -> Any:
    """The object whose custom properties keep what a modifier has recorded."""
    return modifiers.get_hidden(modifier, "saved_binding")


def tag_owner(modifier: Any) -> None:
    """Has the modifier evaluated again, by a change to a mesh that it reads. Tagging the live pair
    would empty its copies, and tagging the object would throw away a cloth's cache."""
    store(modifier).data.update()


def _is_taken(
    modifier: Any, claims: dict[int, ModifierId], by_id: Mapping[ModifierId, Any] | None
) -> bool:
    """Whether another modifier has the first claim to this one's hidden objects."""
    own = store(modifier)
    claim = claims.get(own.session_uid, modifier_id(modifier))
    if claim == modifier_id(modifier):
        return False
    other = (by_id or {modifier_id(each): each for each in modifiers.all_modifiers()}).get(claim)
    return other is not None and store(other) == own


def _is_linked(obj: Any) -> bool:
    return bool(obj.library or obj.override_library or obj.data.library)


def _for_a_copy(name: str, old: Any) -> Any:
    """The mesh for a copy of a hidden object, or None for an empty one. A local saved result is
    shared. A binding never is, since `tag_owner` would reach every modifier that has it."""
    if name in SOCKETS[Source.LIVE] or not old.data.vertices:
        return None
    return old.data if name == "saved_result" and not old.data.library else old.data.copy()


def _keep_records_in_store(modifier: Any) -> None:
    """A linked group of format 1 has the two pairs in each other's roles, so a modifier that starts
    or stops using one finds its records, and perhaps a result, in the live pair."""
    live = pair(modifier, Source.LIVE)
    assert live
    for key in set(live.binding.keys()) - {MARK}:
        store(modifier)[key] = live.binding[key]
        del live.binding[key]
    live.clear()


def provide(
    modifier: Any, claims: dict[int, ModifierId], by_id: Mapping[ModifierId, Any] | None = None
) -> bool:
    """Makes sure that a modifier has writable objects of its own. Says whether it lacked any.

    `claims` says which modifier each store serves, by its session_uid. `by_id` has all modifiers,
    if the caller knows them.
    """
    if not modifiers.is_readable(modifier):
        return False
    if modifier_id(modifier) not in claims.values():
        modifiers.make_current(modifier)
    taken = store(modifier) is not None and _is_taken(modifier, claims, by_id)
    fresh = {}
    for name in OWN_SOCKETS:
        old = modifiers.get_hidden(modifier, name)
        label = modifier.id_data.data.name if "result" in name else "Microtess binding"
        is_missing = old is None or old.type != "MESH"
        if is_missing or taken or _is_linked(old):
            fresh[name] = new_object(label, None if is_missing else _for_a_copy(name, old))
            for key, value in old.items() if old else ():
                fresh[name][key] = value
    if fresh:
        modifiers.set_hidden(modifier, fresh)
    _keep_records_in_store(modifier)
    claims[store(modifier).session_uid] = modifier_id(modifier)
    return bool(fresh)


def vouch_for(store: Any, holds: bool, only_frame: int | None = None) -> None:
    """Tells the node tree where a render may use the saved result unasked. It takes that from the
    store's location: x is the number of frames from the only one for which the result holds, and y
    is 1 if it holds for none."""
    if only_frame is None and not store.animation_data and store.location.y == (not holds):
        return
    store.animation_data_clear()
    store.location = 0, not holds, 0
    if only_frame is not None:
        store.driver_add("location", 0).driver.expression = f"floor(frame + 0.5) - ({only_frame})"


def empty_saved(modifier: Any) -> None:
    """Frees the result that came from the file. Copies may share it, and the last one frees it."""
    saved = pair(modifier, Source.SAVED)
    if saved is None or not saved.binding.data.vertices:
        return
    clear(saved.binding)
    mesh = saved.result.data
    others = (pair(each, Source.SAVED) for each in modifiers.all_modifiers() if mesh.users > 1)
    if not any(each and each.result.data == mesh and each.binding.data.vertices for each in others):
        clear(saved.result)
        mesh.materials.clear()


def watch_image(modifier: Any, image: Any) -> None:
    """Puts the image in a hidden node tree. Reloading it causes an update only if it is in one."""
    tree = store(modifier).get(WATCH)
    if image == (tree and tree.nodes[0].image):
        return
    if image is None:
        del store(modifier)[WATCH]
    else:
        store(modifier)[WATCH] = _watch_of(image)
        # Blender 4.2 takes the tree into the depsgraph only when it next builds the relations.
        compat.inputs_changed(modifier, relations=True)
    if tree:
        _remove_unused_watches()


def _watch_of(image: Any) -> Any:
    """All modifiers with one image share it."""
    for tree in filter(is_hidden, bpy.data.node_groups):
        if tree.nodes[0].image == image and not tree.library:
            return tree
    tree = bpy.data.node_groups.new(".Microtess image", "ShaderNodeTree")
    tree[MARK] = True
    tree.nodes.new("ShaderNodeTexImage").image = image
    return tree


def _remove_unused_watches() -> None:
    for tree in [each for each in bpy.data.node_groups if is_hidden(each) and not each.users]:
        bpy.data.node_groups.remove(tree)


def is_hidden(block: Any) -> bool:
    return MARK in block


def unlink_from_scenes() -> None:
    for collection in (*bpy.data.collections, *(scene.collection for scene in bpy.data.scenes)):
        if is_hidden(collection) or collection.library:
            continue
        for members in (collection.objects, collection.children):
            for member in [each for each in members if is_hidden(each)]:
                members.unlink(member)


def collect_garbage() -> None:
    """Removes hidden data that no modifier owns. Blender's user counts cannot be trusted for this,
    so the sockets are searched."""
    used = set()
    for modifier in modifiers.all_modifiers():
        if not modifiers.is_readable(modifier):
            return
        used |= {modifiers.get_hidden(modifier, name) for name in OWN_SOCKETS}
        # Format 1 kept baked maps of materials, which are now evaluated instead.
        if (records := store(modifier)) and not records.library:
            records.pop("microtess_bakes", None)
        if frozen := modifiers.get_hidden(modifier, "frozen"):
            used |= {frozen, *frozen.objects}
    blocks = (*bpy.data.objects, *bpy.data.collections)
    unused = [each for each in blocks if is_hidden(each) and each not in used and not each.library]
    uses = Counter(each.data for each in unused if getattr(each, "data", None))
    if unused:
        bpy.data.batch_remove([*unused, *(mesh for mesh in uses if mesh.users == uses[mesh])])
        _remove_unused_watches()
