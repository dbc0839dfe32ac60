"""The life of the hidden objects that hold a modifier's results.

The viewport and renders have a pair each, since they may be written at the same time.
"""

from dataclasses import dataclass
from typing import Any

import bpy

from . import group, modifiers

MARK, WATCH = "microtess_hidden", "microtess_watch"
VIEWPORT_SOCKETS = ("viewport_result", "viewport_binding")
RENDER_SOCKETS = ("render_result", "render_binding")
SOCKETS = (*VIEWPORT_SOCKETS, *RENDER_SOCKETS)

ModifierId = tuple[int, int]


@dataclass(frozen=True)
class Pair:
    result: Any
    binding: Any

    def clear(self) -> None:
        clear(self.binding)
        clear(self.result)


def clear(obj: Any) -> None:
    # An empty result may still have the names of vertex groups.
    if obj.data.vertices or obj.vertex_groups:
        obj.data.clear_geometry()
        obj.data.update()


def modifier_id(modifier: Any) -> ModifierId:
    """Its object's session_uid and its own, which last through renaming, reordering and undo."""
    return modifier.id_data.original.session_uid, modifier.persistent_uid


def new_object(name: str) -> Any:
    obj = bpy.data.objects.new(f".{name}", bpy.data.meshes.new(name))
    obj[MARK] = True
    # Append links these into the scene; without the add-on they must at least not render.
    obj.hide_render = True
    return obj


def pair(modifier: Any, render: bool) -> Pair | None:
    """The viewport's or the renders' hidden objects, or None until `provide` has run."""
    sockets = RENDER_SOCKETS if render else VIEWPORT_SOCKETS
    result, binding = (modifiers.get_hidden(modifier, name) for name in sockets)
    usable = all(each is not None and each.type == "MESH" for each in (result, binding))
    return Pair(result, binding) if usable else None


def store(modifier: Any) -> Any:
    """The object whose custom properties keep what a modifier has recorded."""
    return modifiers.get_hidden(modifier, "viewport_binding")


def _is_taken(modifier: Any, binding: Any, claims: dict[int, ModifierId]) -> bool:
    claim = claims.get(binding.session_uid, modifier_id(modifier))
    return claim != modifier_id(modifier) and any(
        modifier_id(other) == claim and store(other) == binding
        for other in modifiers.all_modifiers()
    )


def provide(modifier: Any, claims: dict[int, ModifierId]) -> bool:
    """Makes sure that a modifier has writable objects of its own. Says whether it lacked any.

    `claims` says which modifier each binding serves, by its session_uid. A copy shares its arrays
    with the original until either is rebuilt.
    """
    objects = {name: modifiers.get_hidden(modifier, name) for name in SOCKETS}
    taken = store(modifier) is not None and _is_taken(modifier, store(modifier), claims)
    fresh = {}
    for name, old in objects.items():
        if old is None or old.type != "MESH":
            fresh[name] = new_object(
                modifier.id_data.data.name if "result" in name else "Microtess binding"
            )
        elif taken or old.library or old.override_library or old.data.library:
            fresh[name] = new_object(old.name.lstrip("."))
            empty, fresh[name].data = fresh[name].data, old.data.copy()
            bpy.data.meshes.remove(empty)
            for key, value in old.items():
                fresh[name][key] = value
    if fresh:
        modifiers.set_hidden(modifier, fresh)
    claims[store(modifier).session_uid] = modifier_id(modifier)
    return bool(fresh)


def watch_image(modifier: Any, image: Any) -> None:
    """Puts the image in a hidden node tree. Reloading it causes an update only if it is in one."""
    tree = store(modifier).get(WATCH)
    if image == (tree and tree.nodes[0].image):
        return
    if image is None:
        del store(modifier)[WATCH]
    else:
        tree = store(modifier)[WATCH] = bpy.data.node_groups.new(
            ".Microtess image", "ShaderNodeTree"
        )
        tree[MARK] = True
        tree.nodes.new("ShaderNodeTexImage").image = image
    _remove_unused_watches()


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
    """Removes hidden data that no modifier uses. Blender's user counts cannot be trusted for this,
    so the sockets are searched."""
    used = set()
    for modifier in modifiers.all_modifiers():
        used |= {modifiers.get_hidden(modifier, name) for name in SOCKETS}
        if frozen := modifiers.get_hidden(modifier, "frozen"):
            used |= {frozen, *frozen.objects}
    if not used:
        group.remove_beacon()
    blocks = (*bpy.data.objects, *bpy.data.collections)
    unused = [each for each in blocks if is_hidden(each) and each not in used and not each.library]
    meshes = [each.data for each in unused if getattr(each, "data", None) and each.data.users == 1]
    if unused:
        bpy.data.batch_remove([*unused, *meshes])
        _remove_unused_watches()
