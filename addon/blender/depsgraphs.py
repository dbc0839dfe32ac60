"""Evaluates a depsgraph from inside a handler."""

from typing import Any

import bpy


def evaluate(depsgraph: Any) -> None:
    """Evaluating clears the record of what has changed, which an engine with Persistent Data has
    yet to read. Tagging the evaluated copies restores that record, and causes no more work."""
    if not (depsgraph.mode == "RENDER" and depsgraph.scene.render.use_persistent_data):
        depsgraph.update()
        return
    changed = {each.id.original for each in depsgraph.updates}

    def note(_scene: Any, evaluated: Any) -> None:
        if evaluated == depsgraph:
            changed.update(each.id.original for each in evaluated.updates)

    bpy.app.handlers.depsgraph_update_post.append(note)
    try:
        depsgraph.update()
    finally:
        bpy.app.handlers.depsgraph_update_post.remove(note)
    for block in changed:
        if (copy := block.evaluated_get(depsgraph)).is_evaluated:
            copy.update_tag()
