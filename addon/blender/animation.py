"""Finds the curves that animate a data-block, in any version of Blender."""

from collections.abc import Iterator
from typing import Any


def _curves_of_action(action: Any) -> Iterator[Any]:
    """Those of all its slots. Before Blender 4.4 an action has no layers."""
    if not getattr(action, "layers", None):
        yield from getattr(action, "fcurves", ())
        return
    for layer in action.layers:
        for strip in layer.strips:
            for bag in strip.channelbags:
                yield from bag.fcurves


def curves_of(block: Any) -> Iterator[Any]:
    """Its drivers, and the keyframes of its action and of its NLA strips."""
    data = block.animation_data if block else None
    if data is None:
        return
    yield from data.drivers
    strips = (strip for track in data.nla_tracks for strip in track.strips)
    for action in {data.action, *(strip.action for strip in strips)} - {None}:
        yield from _curves_of_action(action)
