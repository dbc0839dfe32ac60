"""One of our modifiers as a depsgraph has evaluated it, and the mesh that enters it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import bpy

from microtess import Settings
from microtess.core import Array

from ..blender import arrays
from ..modifier import group, hidden, modifiers

# For each kind of modifier, its level in the viewport and in renders.
RENDER_LEVELS = {
    "SUBSURF": ("levels", "render_levels"),
    "MULTIRES": ("levels", "render_levels"),
    "SCREW": ("steps", "render_steps"),
    "OCEAN": ("viewport_resolution", "resolution"),
}
SIMPLIFIED = ("SUBSURF", "MULTIRES")


def is_temporary(depsgraph: Any) -> bool:
    """Whether a render or an exporter made it for itself. It may then be on another thread."""
    return bool(depsgraph != depsgraph.view_layer.depsgraph)


class Evaluated:
    """`modifier` is the original. `obj` is its object's evaluated copy, which has the values of
    the depsgraph's own frame."""

    def __init__(self, modifier: Any, depsgraph: Any) -> None:
        self.modifier = modifier
        self.depsgraph = depsgraph
        self.obj = modifier.id_data.evaluated_get(depsgraph)
        self.index: int = self.obj.modifiers.find(modifier.name)
        self.in_render: bool = depsgraph.mode == "RENDER"
        self.is_temporary = is_temporary(depsgraph)

    @property
    def is_shown(self) -> bool:
        """Whether the depsgraph has the object, with the modifier switched on."""
        if not self.obj.is_evaluated or self.index < 0:
            return False
        own = self.obj.modifiers[self.index]
        return bool(own.show_render if self.in_render else own.show_viewport)

    @property
    def store(self) -> Any:
        return hidden.store(self.modifier)

    @property
    def above(self) -> list[Any]:
        return list(self.obj.modifiers[: self.index])

    @property
    def below(self) -> list[Any]:
        return list(self.obj.modifiers[self.index + 1 :])

    @property
    def is_last(self) -> bool:
        return self.index == len(self.obj.modifiers) - 1

    def settings(self) -> Settings:
        return modifiers.read_settings(self.obj.modifiers[self.index])


def subdivision_limits(scene: Any) -> tuple[int, ...]:
    """Simplify's highest level in the viewport and in renders, or nothing if it is off."""
    render = scene.render
    limits = render.simplify_subdivision, render.simplify_subdivision_render
    return limits if render.use_simplify else ()


def _levels(modifier: Any, scene: Any) -> set[int]:
    """The levels that a modifier has in the viewport and in renders."""
    levels = [getattr(modifier, name) for name in RENDER_LEVELS.get(modifier.type, ())]
    limits = subdivision_limits(scene) if modifier.type in SIMPLIFIED else ()
    return set(map(min, levels, limits) if limits else levels)


def _asks_for_viewport(tree: Any) -> bool:
    """Whether a node tree other than ours has an Is Viewport node in use."""
    return (
        tree is not None
        and not group.is_ours(tree)
        and any(
            node.outputs[0].is_linked
            if node.bl_idname == "GeometryNodeIsViewport"
            else _asks_for_viewport(getattr(node, "node_tree", None))
            for node in tree.original.nodes
        )
    )


def differs_in_renders(evaluated: Any, index: int, scene: Any = None) -> bool:
    """Whether the modifiers above `index` give renders another mesh than the viewport. The scene
    is by default the present one."""
    return any(
        each.show_render != each.show_viewport
        or len(_levels(each, scene or bpy.context.scene)) > 1
        or _asks_for_viewport(getattr(each, "node_group", None))
        for each in evaluated.modifiers[:index]
        if each.show_render or each.show_viewport
    )


@contextmanager
def _render_levels(evaluated: Any, index: int, scene: Any) -> Iterator[None]:
    """Gives the modifiers above `index` their render levels for a while, and the evaluated scene
    the limit that Simplify sets to those."""
    above = evaluated.modifiers[:index]
    changed = [(each, *RENDER_LEVELS[each.type]) for each in above if each.type in RENDER_LEVELS]
    if len(set(subdivision_limits(scene))) > 1 and any(each.type in SIMPLIFIED for each in above):
        changed.append((scene.render, "simplify_subdivision", "simplify_subdivision_render"))
    levels = [getattr(each, shown) for each, shown, _ in changed]
    for each, shown, rendered in changed:
        setattr(each, shown, getattr(each, rendered))
    try:
        yield
    finally:
        for (each, shown, _), level in zip(changed, levels, strict=True):
            setattr(each, shown, level)


@contextmanager
def _showing(evaluated: Any, flag: str, wanted: Array) -> Iterator[None]:
    """Switches modifiers on and off for a while. Only the evaluated copy is touched, so no update
    follows."""
    shown = arrays.read(evaluated.modifiers, flag, bool)
    arrays.write_flags(evaluated.modifiers, flag, wanted)
    try:
        yield
    finally:
        arrays.write_flags(evaluated.modifiers, flag, shown)


def without_those_above(at: Evaluated) -> AbstractContextManager[None]:
    """Evaluations of the viewport inside this begin with our modifier."""
    wanted = arrays.read(at.obj.modifiers, "show_viewport", bool)
    wanted[: at.index] = False
    return _showing(at.obj, "show_viewport", wanted)


@contextmanager
def cage_mesh(
    evaluated: Any,
    index: int,
    depsgraph: Any,
    as_rendered: bool = False,
    left_out: Sequence[int] = (),
) -> Iterator[Any]:
    """The mesh above modifier `index`; `as_rendered` gets a render's from the viewport's graph.
    The modifiers whose numbers are `left_out` do not count."""
    flag = "show_render" if depsgraph.mode == "RENDER" else "show_viewport"
    wanted = arrays.read(evaluated.modifiers, "show_render" if as_rendered else flag, bool)
    wanted[[*left_out, *range(index, len(wanted))]] = False
    with (
        _showing(evaluated, flag, wanted),
        _render_levels(evaluated, index if as_rendered else 0, depsgraph.scene_eval),
    ):
        mesh = evaluated.to_mesh(preserve_all_data_layers=True, depsgraph=depsgraph)
    try:
        yield mesh
    finally:
        evaluated.to_mesh_clear()
