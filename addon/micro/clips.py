"""Plays the actions that move some objects as clips, and turns clips back into actions."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError
from microtess.core import Array
from microtess.micro.animation import Clip
from microtess.micro.mtess.motion import FRAME_STEP

from ..actions.steps import keeping_frame
from ..blender import animation, arrays
from ..blender.animation import Use
from .rigs import armature_of, set_for_now

MOST_FRAMES = 100_000
LINEAR = bpy.types.Keyframe.bl_rna.properties["interpolation"].enum_items["LINEAR"].value
Curves = Mapping[tuple[str, int], Array]
"""A value for each frame of a clip, by data path and index."""


@dataclass(frozen=True)
class Take:
    """A clip, and the action that each block plays for it."""

    clip: Clip
    uses: Mapping[Any, Use] | None
    """None for the scene as it plays."""


def _influences(obj: Any) -> Iterator[Any]:
    """What may move an object, its bones or its shape keys directly."""
    yield from (obj.parent, armature_of(obj))
    for owner in (obj, *(obj.pose.bones if obj.pose else ())):
        for constraint in owner.constraints:
            yield from (getattr(constraint, name, None) for name in ("target", "pole_target"))
    for block in (obj, getattr(obj.data, "shape_keys", None)):
        for curve in block.animation_data.drivers if block and block.animation_data else ():
            yield from (target.id for each in curve.driver.variables for target in each.targets)


def movers_of(objects: Sequence[Any]) -> list[Any]:
    """The animated objects and shape keys that may move these objects, however indirectly."""
    found = list(objects)
    for obj in found:
        influences = dict.fromkeys(_influences(obj))
        found += [
            each for each in influences if isinstance(each, bpy.types.Object) and each not in found
        ]
    blocks = [*found, *(getattr(obj.data, "shape_keys", None) for obj in found)]
    return [each for each in dict.fromkeys(blocks) if each and each.animation_data]


def _frames(name: str, spans: list[Any], curves: list[Any]) -> Array:
    """The whole frames within the spans' ends, and the keyed ones between them."""
    first, last = np.min(spans), np.max(spans)
    if last - first > MOST_FRAMES:
        raise MicrotessError(f"The animation '{name}' has over {MOST_FRAMES:,} frames; shorten it.")
    keyed = [arrays.read(each.keyframe_points, "co", np.float32, 2)[:, 0] for each in curves]
    frames = np.concatenate([np.arange(math.ceil(first), last), [first, last], *keyed])
    return np.asarray(np.unique(np.round(frames.clip(first, last) / FRAME_STEP)) * FRAME_STEP)


def _strips(block: Any, only_playing: bool = False) -> list[Any]:
    data = block.animation_data
    return [
        strip
        for track in data.nla_tracks
        for strip in track.strips
        if strip.action and (not only_playing or (data.use_nla and not (track.mute or strip.mute)))
    ]


def _clip_name(block: Any, action: Any) -> str:
    """The action's name. Before actions had slots, the glTF importer added the block's to it, and
    gave the clip's own to an NLA track."""
    for track in () if animation.HAS_SLOTS else block.animation_data.nla_tracks:
        is_own = [strip.action for strip in track.strips] == [action]
        if is_own and action.name.startswith(track.name):
            return str(track.name)
    return str(action.name)


def takes_of(blocks: list[Any]) -> list[Take]:
    """What the scene plays, and then each other action on the blocks' NLA tracks."""
    scene = bpy.context.scene
    rate = scene.render.fps / scene.render.fps_base
    active = [
        animation.use_of(each.animation_data) for each in blocks if each.animation_data.action
    ]
    strips = [strip for block in blocks for strip in _strips(block, only_playing=True)]
    curves = [curve for use in active for curve in animation.curves_in(use)]
    spans = [tuple(use.action.frame_range) for use in active]
    spans += [(each.frame_start, each.frame_end) for each in strips]
    is_endless = any(each.modifiers or each.extrapolation != "CONSTANT" for each in curves)
    if is_endless or (not spans and any(each.animation_data.drivers for each in blocks)):
        spans.append((scene.frame_start, scene.frame_end))
    takes = []
    if spans:
        first = next((each for each in blocks if each.animation_data.action), None)
        name = _clip_name(first, first.animation_data.action) if first else scene.name
        clip = Clip(name, rate, _frames(name, spans, curves), scene.frame_current_final)
        takes.append(Take(clip, None))
    others: dict[str, dict[Any, Use]] = {}
    for block in blocks:
        for strip in _strips(block):
            if strip.action != block.animation_data.action:
                others.setdefault(_clip_name(block, strip.action), {})[block] = animation.use_of(
                    strip
                )
    for name, uses in others.items():
        curves = [curve for use in uses.values() for curve in animation.curves_in(use)]
        frames = _frames(name, [tuple(use.action.frame_range) for use in uses.values()], curves)
        takes.append(Take(Clip(name, rate, frames), uses))
    return takes


def _keep_values(stack: ExitStack, block: Any) -> None:
    """Has each animated property get its value back when the stack closes."""
    for path in {curve.data_path for curve in animation.curves_of(block)}:
        # A curve may lead nowhere, or to what cannot be set.
        with suppress(ValueError):
            value = block.path_resolve(path)
            value = value if isinstance(value, str) or not hasattr(value, "__len__") else value[:]
            stack.callback(_set_value, block, path, value)


def _set_value(block: Any, path: str, value: Any) -> None:
    parts = re.fullmatch(r'(.*?)(?:\["((?:[^"\\]|\\.)*)"\]|\.?(\w+))', path)
    assert parts
    owner = block.path_resolve(parts[1]) if parts[1] else block
    if parts[3]:
        setattr(owner, parts[3], value)
    else:
        owner[bpy.utils.unescape_identifier(parts[2])] = value


@contextmanager
def playing(take: Take, blocks: list[Any]) -> Iterator[None]:
    """Lets the frames show a take. Afterwards the blocks have their actions, the frame and even an
    unkeyed pose back."""
    with ExitStack() as stack:
        for block in blocks:
            _keep_values(stack, block)
        stack.enter_context(keeping_frame(bpy.context.scene))
        for block in blocks if take.uses is not None else ():
            data = block.animation_data
            for name, value in (
                ("use_tweak_mode", False),
                ("use_nla", False),
                ("action_influence", 1),
                ("action_blend_type", "REPLACE"),
            ):
                set_for_now(stack, data, name, value)
            stack.callback(animation.assign, data, animation.use_of(data))
            animation.assign(data, (take.uses or {}).get(block, Use(None, None)))
        yield


def go_to(frame: float) -> None:
    bpy.context.scene.frame_set(math.floor(frame), subframe=frame % 1)


def add_actions(clips: Mapping[Clip, Mapping[Any, Curves]]) -> None:
    """Keys each clip's curves on their blocks, at the scene's frame rate. Each action gets a muted
    NLA track, and those of the clip that was playing become the active ones."""
    render = bpy.context.scene.render
    active = {}
    for clip, of_blocks in clips.items():
        frames = clip.frames * (render.fps / render.fps_base / clip.rate)
        action = None
        for block, curves in of_blocks.items():
            data = block.animation_data_create()
            action = animation.action_for(block, clip.name, action)
            for (path, index), values in curves.items():
                count = len(frames) if np.ptp(values) else 1
                curve = animation.new_curve(block, path, index)
                curve.keyframe_points.add(count)
                points = np.column_stack([frames, values])[:count].astype(np.float32)
                curve.keyframe_points.foreach_set("co", points.ravel())
                curve.keyframe_points.foreach_set("interpolation", [LINEAR] * count)
                curve.update()
            track = data.nla_tracks.new()
            track.name, track.mute = clip.name, True
            animation.assign(
                track.strips.new(clip.name, int(frames[0]), action), animation.use_of(data)
            )
            if clip.current is not None:
                active[data] = animation.use_of(data)
            data.action = None
    for data, use in active.items():
        animation.assign(data, use)
