"""Adds, configures and removes modifiers."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from microtess.settings import SETTINGS, with_implied_mode

from ..inputs import images, materials, reference
from ..modifier import hidden, modifiers
from .defaults import sized_settings
from .settling import settle
from .steps import ObjectError, Steps


def _with_mode(modifier: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with the mode that they imply if the modifier's own has no use for them."""
    mode = modifiers.read_values(modifier)["mode"]
    fits = all(mode in SETTINGS[name].modes for name in values)
    return dict(values) if fits else with_implied_mode(values)


def configure(ours: list[Any], values: Mapping[str, Any], renew: bool = True) -> Steps:
    """Gives the modifiers these settings. After an error or Esc, the earlier ones return. `renew`
    records their reference poses anew."""
    for modifier in ours:
        if values and modifiers.is_frozen(modifier):
            raise ObjectError(modifier.id_data, "The modifier is frozen; unfreeze it first.")
    with ExitStack() as undoing:
        for modifier in ours:
            changes, before = _with_mode(modifier, values), modifiers.read_values(modifier)
            undoing.callback(
                modifiers.write_values, modifier, {name: before[name] for name in changes}
            )
            modifiers.write_values(modifier, changes)
            if renew and not modifiers.is_frozen(modifier):
                reference.expire(hidden.store(modifier))
            if "height" in values:
                images.forget_range(hidden.store(modifier))
        yield from settle(
            ours, record_paths=not values or bool({"view", "camera", "mode"} & set(values))
        )
        undoing.pop_all()


def add(objects: list[Any], values: Mapping[str, Any]) -> Steps:
    """Adds a modifier to each object that has none, and gives all of them these settings."""
    units = values.get("units", SETTINGS["units"].default)
    sized = {obj: sized_settings(obj, units) for obj in objects if not modifiers.main_modifier(obj)}
    for obj in sized:
        if obj.library:
            raise ObjectError(obj, "It is linked; make it local, or make a library override.")
    added: list[Any] = []
    with ExitStack() as undoing:
        undoing.callback(remove, added)
        for obj, defaults in sized.items():
            added.append(modifiers.add(obj))
            modifiers.write_values(added[-1], defaults | with_implied_mode(values))
        yield from configure([modifiers.main_modifier(obj) for obj in objects], values, False)
        undoing.pop_all()


def remove(ours: list[Any]) -> None:
    for modifier in ours:
        if modifier.id_data.library or (
            modifier.id_data.override_library and modifier.is_override_data
        ):
            raise ObjectError(
                modifier.id_data, "It has the modifier from a library; make it local first."
            )
    for modifier in ours:
        modifiers.stop_following_frames(modifier)
        modifier.id_data.modifiers.remove(modifier)
    hidden.collect_garbage()
    materials.remove_unneeded_gates()
