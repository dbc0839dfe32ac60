"""The one rule for which results feed which, in the viewport and in renders.

A result feeds the modifiers below it, and those of any object that refers to its object, however
indirectly, provided that something stands above them to bring it into their cage.
"""

import functools
from collections.abc import Iterable
from typing import Any

import bpy

from . import hidden
from .tables import Source


def _position(modifier: Any) -> int:
    return int(modifier.id_data.modifiers.find(modifier.name))


class Dependencies:
    """Holds for one run of the scheduler."""

    def __init__(self, ours: Iterable[Any]) -> None:
        self._can_be_fed: dict[Any, list[Any]] = {}
        self._borrowers: dict[Any, list[Any]] = {}
        for modifier in ours:
            if twin := hidden.pair(modifier, Source.TWIN):
                self._borrowers.setdefault(twin, []).append(modifier)
            if modifier != modifier.id_data.modifiers[0]:
                self._can_be_fed.setdefault(modifier.id_data, []).append(modifier)

    @functools.cached_property
    def _users(self) -> dict[Any, set[Any]]:
        return dict(bpy.data.user_map())

    def _users_of(self, obj: Any) -> set[Any]:
        """Through collections, node groups, constraints and drivers, but not through scenes."""
        found: set[Any] = set()
        waiting = [obj]
        while waiting:
            for user in self._users.get(waiting.pop(), set()) - found:
                found.add(user)
                if not isinstance(user, bpy.types.Scene):
                    waiting.append(user)
        return found - {obj}

    def fed_by(self, sources: Iterable[Any]) -> set[Any]:
        """The modifiers whose cage may hold the result of any of these."""
        fed = set()
        for source in sources:
            obj = source.id_data
            own = self._can_be_fed.get(obj, [])
            fed |= {each for each in own if _position(each) > _position(source)}
            if len(self._can_be_fed) > bool(own):
                for user in self._users_of(obj):
                    fed.update(self._can_be_fed.get(user, ()))
        return fed

    def placed_by(self, sources: list[Any], by_view: Iterable[Any]) -> set[Any]:
        """Those of the modifiers `by_view` whose instances may be scattered on any of these
        results: by an object that refers to both, or as a child of the result's object."""
        owners = {each.id_data for each in sources}
        others = [each for each in by_view if owners - {each.id_data}] if sources else []
        if not others:
            return set()
        related = owners.union(*map(self._users_of, owners))
        scatterers = {each for each in related if isinstance(each, bpy.types.Object)}
        return {
            each
            for each in others
            if self._users_of(each.id_data) & scatterers
            or (each.id_data.parent in owners and each.id_data.parent.instance_type != "NONE")
        }

    def borrowing_from(self, sources: Iterable[Any]) -> set[Any]:
        """The modifiers that may be showing the very result of any of these."""
        pairs = (hidden.pair(each, Source.LIVE) for each in sources if self._borrowers)
        return {each for pair in pairs for each in self._borrowers.get(pair, ())}
