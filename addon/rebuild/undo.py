"""Keeps undo from leaving dangling pointers in what the handlers have changed.

Blender records an undo step before it calls the handlers. On undo it keeps each data-block as it is
in memory if the two steps have it alike, and frees the blocks that the target step lacks. A pointer
that a handler set may then lead to freed memory. So those are cut before an undo, and mended after
it where their target is still there.
"""

from typing import Any

import bpy

from ..blender import compat
from ..modifier import hidden, modifiers
from ..modifier.engines import MATERIAL_SOCKETS
from ..modifier.hidden import modifier_id
from ..modifier.tables import Source
from . import runtime, shading

CUT_SLOTS = "microtess_cut_slots"
"""On a mesh: the session_uid of each slot's material. A mesh that undo reads anew lacks it."""


def _hidden_meshes() -> set[Any]:
    objects = (each for each in bpy.data.objects if hidden.is_hidden(each) and each.type == "MESH")
    return {each.data for each in objects if not each.data.library}


def cut() -> None:
    state = runtime.current()
    for mesh in _hidden_meshes():
        # Cutting costs a refill, and a material that is older than the mesh is in all its steps.
        age = max(mesh.session_uid, state.newest_loaded)
        if any(each and each.session_uid > age for each in mesh.materials):
            mesh[CUT_SLOTS] = [each.session_uid if each else 0 for each in mesh.materials]
            # Clearing the slots would also reset each face's.
            for slot in range(len(mesh.materials)):
                mesh.materials[slot] = None
    for modifier in filter(modifiers.is_readable, modifiers.all_modifiers()):
        _cut_modifier(modifier)
    shading.cut()


def _cut_modifier(modifier: Any) -> None:
    state, key = runtime.current(), modifier_id(modifier)
    if (store := hidden.store(modifier)) and not store.library:
        store.pop(hidden.WATCH, None)
    names = [*hidden.SOCKETS[Source.TWIN], *MATERIAL_SOCKETS]
    # Undo never reads a linked object anew.
    names += hidden.OWN_SOCKETS if modifier.id_data.library else ()
    for name in names:
        if (target := modifiers.get_hidden(modifier, name)) and not target.library:
            state.cut_inputs.append((key, name, target.session_uid))
            compat.set_input(modifier, modifiers.hidden_identifier(modifier, name), None)
    if shared := state.unshared.pop(key, None):
        collection = next((c for c in bpy.data.collections if c.session_uid == shared), None)
        if collection and modifiers.is_frozen(modifier):
            modifiers.set_hidden(modifier, {"frozen": collection})


def mend() -> None:
    state = runtime.current()
    blocks = {each.session_uid: each for each in (*bpy.data.materials, *bpy.data.objects)}
    for mesh in _hidden_meshes():
        for slot, uid in enumerate(list(mesh.get(CUT_SLOTS, ()))):
            mesh.materials[slot] = blocks.get(uid)
        mesh.pop(CUT_SLOTS, None)
    ours = {modifier_id(each): each for each in modifiers.all_modifiers()}
    for key, name, uid in state.cut_inputs:
        if key in ours and modifiers.get_hidden(ours[key], name) is None:
            if uid in blocks:
                compat.set_input(
                    ours[key], modifiers.hidden_identifier(ours[key], name), blocks[uid]
                )
            else:
                modifiers.set_hidden(ours[key], {name: None})
    state.cut_inputs.clear()
    # The next update puts back the watched images and the render materials' nodes.
    state.renew_statuses()
    state.sources.images.unsaved_may_have_changed()
