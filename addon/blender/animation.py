"""Finds and makes the curves that animate a data-block, in any version of Blender."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import bpy

# From 4.4 an action can animate several blocks, each through a slot of its own.
HAS_SLOTS = "action_slot" in bpy.types.AnimData.bl_rna.properties


class Use(NamedTuple):
    """An action, and the slot of it that one block uses. Either may be None."""

    action: Any
    slot: Any


def use_of(user: Any) -> Use:
    """What a block's animation data, or an NLA strip, plays."""
    return Use(user.action, user.action_slot if HAS_SLOTS else None)


def assign(user: Any, use: Use) -> None:
    """Has a block's animation data, or an NLA strip, play this."""
    user.action = use.action
    if use.action and HAS_SLOTS:
        user.action_slot = use.slot


def curves_in(use: Use) -> Iterator[Any]:
    if use.action and HAS_SLOTS:
        strips = (strip for layer in use.action.layers for strip in layer.strips)
        for bag in (bag for strip in strips for bag in strip.channelbags):
            yield from bag.fcurves if bag.slot == use.slot else ()
    elif use.action:
        yield from use.action.fcurves


def curves_of(block: Any) -> Iterator[Any]:
    """The drivers and keyed curves of a block, with those of its NLA strips."""
    animation = getattr(block, "animation_data", None)
    if animation is None:
        return
    yield from animation.drivers
    for user in (animation, *(strip for track in animation.nla_tracks for strip in track.strips)):
        yield from curves_in(use_of(user))


def action_for(block: Any, name: str, shared: Any) -> Any:
    """Gives a block an action without curves for it, and returns that. It is `shared` if that is
    given and can take another block, and otherwise a new one of this name."""
    action = shared if shared and HAS_SLOTS else bpy.data.actions.new(name)
    slot = action.slots.new(block.id_type, block.name) if HAS_SLOTS else None
    assign(block.animation_data, Use(action, slot))
    return action


def new_curve(block: Any, path: str, index: int) -> Any:
    """A curve without keys, in the block's active action."""
    action = block.animation_data.action
    if HAS_SLOTS:
        return action.fcurve_ensure_for_datablock(block, path, index=index)
    return action.fcurves.new(path, index=index)
