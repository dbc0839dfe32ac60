"""A modifier's place in the stack, and the Subdivision above it that sculpt maps need."""

from typing import Any

from microtess import MicrotessError

from ..modifier import hidden, modifiers

SUBDIVISION = "Microtess Subdivision"
UNPINNED = "microtess_unpinned"
"""A property of the store: the persistent_uid of each modifier that Add has unpinned."""
SHADING_MODIFIERS = ("WEIGHTED_NORMAL", "NORMAL_EDIT", "EDGE_SPLIT")


def _sets_shading(tree: Any) -> bool:
    return tree is not None and any(
        node.bl_idname == "GeometryNodeSetShadeSmooth"
        or _sets_shading(getattr(node, "node_tree", None))
        for node in tree.nodes
    )


def _is_for_shading(modifier: Any) -> bool:
    return modifier.type in SHADING_MODIFIERS or _sets_shading(
        getattr(modifier, "node_group", None)
    )


def make_room(obj: Any) -> list[Any]:
    """Unpins Smooth by Angle and its like, so that a new modifier comes below them: they say where
    the cage has its creases. Other pinned modifiers stay last. Returns those that it unpinned."""
    pinned = [each for each in obj.modifiers if each.use_pin_to_last]
    while pinned and not _is_for_shading(pinned[-1]):
        pinned.pop()
    for each in pinned:
        each.use_pin_to_last = False
    return pinned


def note_unpinned(modifier: Any, unpinned: list[Any]) -> None:
    if unpinned:
        hidden.store(modifier)[UNPINNED] = [each.persistent_uid for each in unpinned]


def leave(modifier: Any) -> None:
    """Takes a modifier out of the stack, and undoes what Add did to the others."""
    store, stack, above = (
        hidden.store(modifier),
        modifier.id_data.modifiers,
        modifiers.above(modifier),
    )
    unpinned = list(store.get(UNPINNED, ())) if store else []
    stack.remove(modifier)
    if above and above[-1].name.startswith(SUBDIVISION):
        stack.remove(above.pop())
    # Pinning moves a modifier to the end, so it is only done where that changes nothing.
    for each in reversed(list(stack)):
        if each.persistent_uid in unpinned:
            each.use_pin_to_last = True
        elif not each.use_pin_to_last:
            break


def _subdivision(modifier: Any) -> Any:
    """The nearest Catmull-Clark subdivision above, be it the user's."""
    smoothing = (
        each
        for each in reversed(modifiers.above(modifier))
        if each.type == "SUBSURF" and each.subdivision_type == "CATMULL_CLARK"
    )
    return next(smoothing, None)


def subdivision_levels(modifier: Any) -> tuple[int, int] | None:
    """In the viewport and in renders, or None if there is no Subdivision."""
    found = _subdivision(modifier)
    return found and (found.levels, found.render_levels)


def subdivide(modifier: Any, levels: tuple[int, int] | None) -> None:
    """Puts the Catmull-Clark surface under the relief, or takes it away."""
    found, stack = _subdivision(modifier), modifier.id_data.modifiers
    if not (levels and any(levels)) and found and found.name.startswith(SUBDIVISION):
        stack.remove(found)
    elif levels and (found or any(levels)):
        if found is None:
            if modifier.id_data.library:
                raise MicrotessError("A linked object cannot be subdivided; make it local.")
            found = stack.new(SUBDIVISION, "SUBSURF")
            # Sculpting programs bake with UVs that are smooth inside their islands.
            found.uv_smooth = "PRESERVE_BOUNDARIES"
            found.use_pin_to_last = modifier.use_pin_to_last
            stack.move(stack.find(found.name), stack.find(modifier.name))
            modifier.is_active = True
        found.levels, found.render_levels = levels
