"""Finds the curves that animate a data-block, in any version of Blender."""

from collections.abc import Iterator
from typing import Any


def curves_of(block: Any) -> Iterator[Any]:
    """The drivers and keyed curves of a block, with those of its NLA strips."""
    animation = getattr(block, "animation_data", None)
    if animation is None:
        return
    yield from animation.drivers
    for user in (animation, *(strip for track in animation.nla_tracks for strip in track.strips)):
        if user.action and hasattr(user, "action_slot"):
            strips = (strip for layer in user.action.layers for strip in layer.strips)
            for bag in (bag for strip in strips for bag in strip.channelbags):
                yield from bag.fcurves if bag.slot == user.action_slot else ()
        elif user.action:
            yield from user.action.fcurves
