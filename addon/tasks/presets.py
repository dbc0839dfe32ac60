"""Sets objects up by a preset."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from microtess.cage import Cage
from microtess.core import Array
from microtess.presets import PRESETS, print_lengths
from microtess.progress import Work
from microtess.settings import KEYWORDS, SETTINGS, SHAPING, with_implied_mode
from microtess.solid.winding import clashing_faces

from ..actions import editing, terrain
from ..actions.defaults import sized_settings
from ..actions.steps import naming
from ..formats import provenance
from ..inputs import micromeshes, snapshot
from ..micro import baking
from ..modifier import modifiers
from ..rebuild import runtime


@dataclass
class Outcome:
    objects: list[Any]
    """Those that have the modifier. A bake puts a new cage in place of a dense mesh."""
    baked: bool = False
    warnings: list[str] = field(default_factory=list)


def values_of(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings over the preset's. One that its mode has no use for brings its own."""
    preset = dict(PRESETS[name].values)
    mode = preset.get("mode")
    fits = not mode or all(mode in KEYWORDS[each].modes for each in given)
    return preset | (dict(given) if fits else with_implied_mode(given))


def frames_to_freeze(name: str | None) -> range | None:
    """A preset that freezes leaves that to its caller, who may have more to set first."""
    scene = bpy.context.scene
    return range(scene.frame_start, scene.frame_end + 1) if name == "farm" else None


def set_up(name: str, objects: list[Any], given: Mapping[str, Any]) -> Work[Outcome]:
    """Gives the objects the preset, what it derives for each, and over those the given settings.
    An error or Esc leaves them as they were."""
    unbaked = [each for each in objects if name == "micromesh" and not micromeshes.block_of(each)]
    outcome = Outcome([each for each in objects if each not in unbaked])
    values, alike = values_of(name, given), defaultdict(list)
    size = _print_size(objects) if name == "print" else None
    with editing.all_or_none(objects), ExitStack() as undoing:
        for obj in outcome.objects:
            with naming(obj):
                own = _kept_depth(obj) if "units" in values and "units" not in given else {}
                if name == "terrain":
                    own |= undoing.enter_context(_as_land(obj, values))
                if size:
                    if turned := undoing.enter_context(_right_way_out(obj)):
                        note = f"{turned:,} faces that pointed inward were turned."
                        outcome.warnings.append(f"'{obj.name}': {note}")
                    own |= _for_print(obj, size, given)
            alike[tuple(own.items())].append(obj)
        for derived, group in alike.items():
            settings = values | {key: each for key, each in derived if key not in given}
            yield from editing.add(group, settings, refit=PRESETS[name].refits)
        if unbaked:
            yield from _bake(unbaked, given, outcome)
    return outcome


def _bake(objects: list[Any], given: Mapping[str, Any], outcome: Outcome) -> Work[None]:
    shaping = {name: each for name, each in given.items() if name in SHAPING}
    for each in (yield from baking.bake(objects, baking.Request(settings=shaping))):
        outcome.warnings += [f"'{each.obj.name}': {warning}" for warning in each.warnings]
    cages = [each for each in bpy.context.selected_objects if micromeshes.block_of(each)]
    outcome.objects += cages
    outcome.baked = True
    if rest := {name: each for name, each in given.items() if name not in shaping}:
        yield from editing.add(cages, rest)


def _present(obj: Any) -> dict[str, Any]:
    """The settings of the object's modifier, or the defaults if it has none."""
    modifier = modifiers.main_modifier(obj)
    if modifier is None:
        return {name: each.default for name, each in SETTINGS.items()}
    return modifiers.read_values(modifier)


def _kept_depth(obj: Any) -> dict[str, Any]:
    """What keeps a scaled object's relief as deep once it is measured in world units."""
    values, scale = _present(obj), abs(obj.matrix_world.determinant()) ** (1 / 3)
    converts = values["units"] == "object" and not math.isclose(scale, 1, rel_tol=1e-5)
    return (
        {"strength": values["strength"] * scale}
        if converts and modifiers.main_modifier(obj)
        else {}
    )


@contextmanager
def _as_land(obj: Any, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Scales the object to its map's land, and yields the settings that go with that."""
    before, modifier = _present(obj), modifiers.main_modifier(obj)
    land = terrain.land_of(before | dict(values))
    with terrain.at_true_size(obj, land):
        own = terrain.true_heights(land)
        if modifier and land.size and values["mode"] == "error" != before["mode"]:
            first = sized_settings(obj, "world", modifier)
            own["tolerance"] = first.get("tolerance", before["tolerance"])
        yield own


def _print_size(objects: list[Any]) -> tuple[float, float]:
    """The largest object's diagonal, and a millimetre, in world units. All go by that one, so that
    the parts of a print are alike."""
    runtime.quiet_depsgraph()
    diagonal = max((each.dimensions.length for each in objects), default=0)
    return diagonal, provenance.MILLIMETRE / provenance.metres_per_unit(objects)


def _for_print(obj: Any, size: tuple[float, float], given: Mapping[str, Any]) -> dict[str, Any]:
    """A first strength and tolerance, in place of any that the user has not seen in use yet."""
    if not 0 < size[0] < math.inf:
        return {}
    before, chosen = _present(obj), {}
    if before["height"] and not before["from_material"]:
        chosen = {"strength": before["strength"]} | _kept_depth(obj)
    lengths = print_lengths(*size, (chosen | dict(given)).get("strength"))
    if before["mode"] == "error":
        del lengths["tolerance"]
    return lengths


@contextmanager
def _right_way_out(obj: Any) -> Iterator[int]:
    """Turns the faces of the object's own mesh that point inward, and yields their number. They
    turn back after an error or Esc."""
    mesh = obj.data
    turned = np.zeros(len(mesh.polygons), bool)
    is_free = not (mesh.is_editmode or mesh.library or mesh.override_library)
    try:
        if is_free and len(turned) and not micromeshes.block_of(obj):
            cage = _cage_of(mesh)
            # Only a part that winds one way has an inside.
            if (clashing := clashing_faces(cage)).any():
                turned ^= _turn(mesh, clashing)
                cage = _cage_of(mesh)
            turned ^= _turn(mesh, cage.inverted_faces)
        yield int(turned.sum())
    except BaseException:
        _turn(mesh, turned)
        raise


def _cage_of(mesh: Any) -> Cage:
    taken = snapshot.take(mesh)
    return Cage(
        taken.pose.positions,
        taken.topology.face_offsets,
        taken.topology.corner_vertices,
        ngon_triangles=taken.pose.ngon_triangles,
    )


def _turn(mesh: Any, chosen: Array) -> Array:
    """Flips the chosen faces, and returns them."""
    if not chosen.any():
        return chosen
    if chosen.all():
        mesh.flip_normals()
    else:
        for face in np.flatnonzero(chosen):
            mesh.polygons[face].flip()
    mesh.update()
    return chosen
