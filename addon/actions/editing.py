"""Adds, configures and removes modifiers."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import bpy

from microtess.settings import SETTINGS, SUBDIVIDE, with_implied_mode

from ..inputs import images, reference
from ..inputs.evaluated import Evaluated
from ..modifier import hidden, modifiers
from ..rebuild import runtime, scheduler, shading
from . import fitting, placing
from .defaults import sized_settings
from .settling import settle
from .steps import ObjectError, Steps, naming


def _with_mode(modifier: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with the mode that they imply if the modifier's own has no use for them."""
    mode = modifiers.read_value(modifier, "mode")
    fits = all(mode in SETTINGS[name].modes for name in values)
    return dict(values) if fits else with_implied_mode(values)


def _subdivide(modifier: Any, levels: int) -> None:
    with naming(modifier.id_data):
        placing.subdivide(modifier, (levels, levels))
    # With this much Phong, the subdivided cage lies on the limit surface.
    if levels and not modifiers.read_value(modifier, "phong"):
        modifiers.write_values(modifier, {"phong": 0.5})


def _expire_records(modifier: Any, values: Mapping[str, Any]) -> None:
    """Update, which has no values, records the reference pose anew. New values do so only at the
    reference frame, since going there would discard an unkeyed pose."""
    frame = modifiers.read_value(modifier, "reference_frame")
    renews = not values or frame == bpy.context.scene.frame_current
    if renews and not modifiers.is_frozen(modifier):
        reference.expire(hidden.store(modifier))
    if "height" in values:
        images.forget_range(hidden.store(modifier))


def configure(
    ours: list[Any], values: Mapping[str, Any], then: Callable[[], None] | None = None
) -> Steps:
    """Gives the modifiers these settings, calls `then`, and rebuilds them. After an error
    or Esc, the earlier settings return."""
    for modifier in ours:
        if values and modifiers.is_frozen(modifier):
            raise ObjectError(modifier.id_data, "The modifier is frozen; unfreeze it first.")
    own = {name: value for name, value in values.items() if name != SUBDIVIDE.name}
    touched = SETTINGS if then else {*own, "mode", "phong"}
    with all_or_none([modifier.id_data for modifier in ours], touched):
        for modifier in ours:
            if SUBDIVIDE.name in values:
                _subdivide(modifier, SUBDIVIDE.checked(values[SUBDIVIDE.name]))
            modifiers.write_values(modifier, _with_mode(modifier, own))
            _expire_records(modifier, values)
        if then:
            then()
        yield from settle(
            ours, record_paths=not values or bool({"view", "camera", "mode"} & set(values))
        )


def add(
    objects: list[Any], values: Mapping[str, Any], another: bool = False, refit: bool = False
) -> Steps:
    """Adds a modifier to each object that has none, or with `another` to all, and gives all of
    them these settings. A new modifier gets a density and a strength that suit its maps. With
    `refit` every modifier's density is chosen anew, and Edge Length may give way to Screen."""
    units = values.get("units", SETTINGS["units"].default)
    sized = {
        obj: sized_settings(obj, units)
        for obj in objects
        if another or not modifiers.main_modifier(obj)
    }
    for obj in sized:
        if obj.library:
            raise ObjectError(obj, "It is linked; make it local, or make a library override.")
    with all_or_none(list(sized)):
        for obj, defaults in sized.items():
            unpinned, modifier = placing.make_room(obj), modifiers.add(obj)
            given = {name: value for name, value in values.items() if name in SETTINGS}
            modifiers.write_values(modifier, defaults | with_implied_mode(given))
            with runtime.paused():
                scheduler.provide(modifier)
            placing.note_unpinned(modifier, unpinned)
        ours = [modifiers.main_modifier(obj) for obj in objects]

        def fit() -> None:
            # All are read before any is changed, so the scene is evaluated once.
            depsgraph = runtime.quiet_depsgraph()
            runtime.current().sources.begin_run()
            found = [
                _fitted(Evaluated(each, depsgraph), sized.get(each.id_data), values, refit)
                for each in ours
            ]
            for modifier, own in zip(ours, found, strict=True):
                modifiers.write_values(modifier, own)

        yield from configure(ours, values, fit)


def _fitted(
    at: Evaluated, sized: dict[str, Any] | None, given: Mapping[str, Any], refit: bool
) -> dict[str, Any]:
    """Those settings that go by the maps and were not given. `sized` has a new modifier's first."""
    now = modifiers.read_values(
        at.modifier, ("height", "from_material", "micromesh", "mode", "units")
    )
    is_displaced = at.is_shown and (now["height"] or now["from_material"]) and not now["micromesh"]
    wants_density = now["mode"] == "edge_length" and "edge_length" not in given
    wants_strength = sized is not None and not now["from_material"] and "strength" not in given
    if not (is_displaced and (wants_strength or (wants_density and (sized or refit)))):
        return {}
    first = sized or sized_settings(at.modifier.id_data, now["units"], at.modifier)
    values = fitting.fitted(at, first, may_follow_camera=refit and wants_density)
    kept = {*given, *(() if wants_strength else ("strength", "midlevel"))} - {"mode"}
    return {name: each for name, each in values.items() if name not in kept}


@contextmanager
def all_or_none(objects: list[Any], names: Collection[str] = SETTINGS) -> Iterator[None]:
    """After an error or Esc inside this, the objects have the modifiers and the named settings of
    before."""
    before = {each: modifiers.read_values(each, names) for each in modifiers.all_modifiers(objects)}
    levels = {each: placing.subdivision_levels(each) for each in before}
    try:
        yield
    except BaseException:
        for modifier, values in before.items():
            placing.subdivide(modifier, levels[modifier])
            now = modifiers.read_values(modifier)
            changed = {name: value for name, value in values.items() if now[name] != value}
            modifiers.write_values(modifier, changed)
        if added := [each for each in modifiers.all_modifiers(objects) if each not in before]:
            remove(added)
        raise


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
        placing.leave(modifier)
    hidden.collect_garbage()
    shading.collect_garbage()
