"""Finds, adds and configures Microtess modifiers."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import bpy

from microtess import MicrotessError, Settings
from microtess.settings import SETTINGS

from ..blender import animation, compat
from . import group
from .engines import MATERIAL_SOCKETS
from .swap import FAILURE_MATERIAL
from .tables import FORMAT

SIMULATIONS = ("CLOTH", "SOFT_BODY", "PARTICLE_SYSTEM", "DYNAMIC_PAINT")
# Each menu's choices, by number and by label, since Blender's versions give one or the other.
_CHOICES: dict[str, dict[int | str, str]] = {
    name: {
        key: choice
        for number, choice in enumerate(setting.choices)
        for key in (number, group.label(choice))
    }
    for name, setting in SETTINGS.items()
}


def is_ours(modifier: Any) -> bool:
    return modifier.type == "NODES" and group.is_ours(modifier.node_group)


def modifiers_of(obj: Any) -> list[Any]:
    return [each for each in obj.modifiers if is_ours(each)]


def all_modifiers(objects: Iterable[Any] | None = None) -> Iterator[Any]:
    """Ours on these objects, or by default on all in the file: instanced ones are in no scene."""
    for obj in bpy.data.objects if objects is None else objects:
        if obj.type == "MESH":
            yield from modifiers_of(obj)


def main_modifier(obj: Any) -> Any:
    """The active one if it is ours, else our first, else None."""
    ours = list(all_modifiers([obj])) if obj else []
    return next((each for each in ours if each.is_active), ours[0] if ours else None)


def above(modifier: Any) -> list[Any]:
    """The modifiers of any kind that come before this one in its stack."""
    stack = modifier.id_data.modifiers
    return list(stack[: stack.find(modifier.name)])


def below(modifier: Any) -> list[Any]:
    """The modifiers of any kind that come after this one in its stack."""
    stack = modifier.id_data.modifiers
    return list(stack[stack.find(modifier.name) + 1 :])


def refresh_group(tree: Any) -> None:
    """Brings the group up to date, and gives its modifiers values for the new settings. Blender
    adds a new input to them before the input has its default."""
    added = group.refresh(tree)
    for modifier in all_modifiers() if added else ():
        if modifier.node_group == tree:
            write_values(modifier, {name: SETTINGS[name].if_missing for name in added})


def add(obj: Any) -> Any:
    tree = group.shared_group()
    refresh_group(tree)
    modifier = obj.modifiers.new("Microtess", "NODES")
    modifier.node_group = tree
    compat.hide_internals(modifier)
    return modifier


def identifier(modifier: Any, name: str) -> str:
    if not has_input(modifier, name):
        raise MicrotessError(
            f"The modifier is linked from a file that lacks the setting '{name}'; "
            "open that file and save it again."
        )
    return str(modifier.node_group[group.SOCKETS_KEY][name])


def has_input(modifier: Any, name: str) -> bool:
    return name in modifier.node_group[group.SOCKETS_KEY]


def hidden_identifier(modifier: Any, name: str) -> str:
    sockets = modifier.node_group[group.SOCKETS_KEY]
    return sockets.get(name) or sockets.get(group.IN_LINKED_FORMAT_1.get(name, name), "")


def get_hidden(modifier: Any, name: str) -> Any:
    """None for an input that the modifier's group is too old to have."""
    socket = hidden_identifier(modifier, name)
    return compat.get_input(modifier, socket) if socket else None


def feeds_simulation(modifier: Any) -> bool:
    """Whether a simulation below starts over when it is given a mesh of another size."""
    return any(each.type in SIMULATIONS for each in below(modifier))


def is_frozen(modifier: Any) -> bool:
    return get_hidden(modifier, "frozen") is not None


def set_hidden(modifier: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        compat.set_input(modifier, hidden_identifier(modifier, name), value)
    compat.inputs_changed(modifier, relations=True)


def render_materials(modifier: Any) -> list[Any]:
    count = get_hidden(modifier, "render_material_count") or 0
    return [get_hidden(modifier, name) for name in MATERIAL_SOCKETS[:count]]


def set_render_materials(modifier: Any, materials: list[Any]) -> None:
    count = max(len(materials), len(render_materials(modifier)))
    values = dict(itertools.zip_longest(MATERIAL_SOCKETS[:count], materials))
    set_hidden(modifier, values | {"render_material_count": len(materials)})


def _labels(name: str) -> list[str]:
    return [group.label(choice) for choice in SETTINGS[name].choices]


def is_readable(modifier: Any) -> bool:
    return bool(modifier.node_group.original[group.FORMAT_KEY] <= FORMAT)


def require_readable(modifier: Any) -> None:
    if not is_readable(modifier):
        raise MicrotessError("This modifier was saved by a newer Microtess; update the add-on.")


def is_current(modifier: Any) -> bool:
    return bool(modifier.node_group.original[group.FORMAT_KEY] == FORMAT)


def make_current(modifier: Any) -> None:
    """Migrates the modifier's group, and suits the paths of its keyframes to this Blender. A linked
    group of an older format cannot be changed, so a local object gets the file's own instead."""
    obj = modifier.id_data
    # An override would lose its values with another group, in Blender 5.2.
    is_local = not (obj.library or obj.override_library)
    if modifier.node_group.library and is_local and not is_current(modifier):
        lacking = [name for name in SETTINGS if not has_input(modifier, name)]
        refresh_group(tree := group.shared_group())
        modifier.node_group = tree
        write_values(modifier, {name: SETTINGS[name].if_missing for name in lacking})
    refresh_group(modifier.node_group)
    for curve in animation.curves_of(modifier.id_data):
        path = compat.own_input_path(curve.data_path)
        if path != curve.data_path and path.startswith(modifier.path_from_id()):
            curve.data_path = path
            curve.is_valid = True
            if curve.driver:
                curve.driver.is_valid = True


def show_message(evaluated: Any, text: str) -> bool:
    """Has an evaluated modifier show a text, but not its original. Says whether it is new."""
    if get_hidden(evaluated, "message") in (text, None):
        return False
    compat.set_input(evaluated, identifier(evaluated, "message"), text)
    return True


def shows_failure(evaluated: Any) -> bool:
    """Whether the object's mesh is what the node tree puts in place of a failed result."""
    return any(each and each.name == FAILURE_MATERIAL for each in evaluated.data.materials)


def read_values(modifier: Any, names: Iterable[str] = SETTINGS) -> dict[str, Any]:
    """All settings or the named ones, unchecked. An evaluated modifier has the values of its own
    frame."""
    require_readable(modifier)
    sockets, values = modifier.node_group[group.SOCKETS_KEY], {}
    sockets = sockets.to_dict() if names is SETTINGS else sockets
    read = compat.input_reader(modifier)
    for name in names:
        setting = SETTINGS[name]
        if name not in sockets:
            # A linked group cannot be given the inputs that were added after it was saved.
            values[name] = setting.if_missing
            continue
        kind, value = setting.kind, read(sockets[name])
        if kind == "choice":
            value = _CHOICES[name][value]
        elif kind in ("float", "length", "int") and not setting.low <= value <= setting.high:
            # Drivers, keyframes and typed values can overshoot a socket's range.
            value = min(max(value, setting.low), setting.high)
        elif kind == "pair":
            value = tuple(value[:2])
        elif kind in ("image", "object") and value is not None:
            value = value.original
        values[name] = value
    return values


def read_value(modifier: Any, name: str) -> Any:
    return read_values(modifier, (name,))[name]


def read_settings(modifier: Any) -> Settings:
    return Settings(**read_values(modifier))


def write_values(modifier: Any, values: Mapping[str, Any]) -> None:
    relations = False
    for name, unchecked in values.items():
        setting, socket = SETTINGS[name], identifier(modifier, name)
        value = setting.checked(unchecked)
        if setting.kind == "choice":
            compat.set_menu(modifier, socket, _labels(name), list(setting.choices).index(value))
        else:
            compat.set_input(modifier, socket, (*value, 0.0) if setting.kind == "pair" else value)
        relations |= setting.kind in ("image", "object")
    compat.inputs_changed(modifier, relations)


def input_path(modifier: Any, socket: str) -> str:
    """The data path of an input, from the object."""
    owner, name = compat.input_owner(modifier, identifier(modifier, socket))
    return str(owner.path_from_id() + (name if name.startswith("[") else f".{name}"))


def follow_frames(modifier: Any, first_frame: int) -> None:
    """Drives the frozen frame, by an expression so simple that it works where scripts may not."""
    driver = modifier.id_data.driver_add(input_path(modifier, "frozen_frame")).driver
    driver.expression = f"floor(frame + 0.5) - ({first_frame})"


def stop_following_frames(modifier: Any) -> None:
    modifier.id_data.driver_remove(input_path(modifier, "frozen_frame"))


def find_block(kind: str, name: str) -> Any:
    """The image or object that a script or a flag names; none for an empty name."""
    blocks = bpy.data.images if kind == "image" else bpy.data.objects
    if name and name not in blocks:
        raise MicrotessError(f"There is no {kind} named '{name}'; load or add it first.")
    return blocks[name] if name else None
