"""Reads micro-meshes together with all that moves them, and sets that up again on new objects."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from microtess import Micromesh
from microtess.core import Array
from microtess.micro.animation import Animation, Clip, Rig, Tracks, track_of
from microtess.progress import Work

from ..actions.steps import naming
from ..modifier import modifiers
from ..rebuild import runtime
from . import clips, rigs, showing

# As a share of the cage's diagonal: how far the file's cage may be from Blender's, unremarked.
FAITHFUL = 1e-3


class _Recorder:
    """Follows one thing through the frames of each clip. It keeps a track only where the thing
    leaves the state that it has now."""

    def __init__(
        self, read: Callable[[], Array], finish: Callable[[Array], Array] = track_of
    ) -> None:
        self.tracks: dict[Clip, Array] = {}
        self._read, self._finish = read, finish
        self._now = read()
        self._rows: list[Array] = []

    def note(self) -> None:
        self._rows.append(self._read())

    def end(self, clip: Clip) -> None:
        rows, self._rows = np.array(self._rows), []
        if not np.allclose(rows, self._now, rtol=1e-6, atol=1e-6):
            self.tracks[clip] = self._finish(rows)


class _Character:
    """One object's micro-mesh at rest. Its recorders fill in its tracks."""

    def __init__(self, obj: Any, known_rigs: dict[Any, Rig], recorders: list[_Recorder]) -> None:
        def record(
            read: Callable[[], Array], finish: Callable[[Array], Array] = track_of
        ) -> Tracks:
            recorders.append(_Recorder(read, finish))
            return recorders[-1].tracks

        self._obj = obj
        armature = rigs.armature_of(obj)
        if armature and armature not in known_rigs:
            known_rigs[armature] = dataclasses.replace(
                rigs.read_rig(armature),
                poses=record(lambda: rigs.read_pose(armature)),
                places=record(lambda: rigs.world_matrix(armature)),
            )
        with rigs.at_rest(obj):
            model, self._vertices, self._linear, polygons = showing.on_cage(obj)
            self._count = len(rigs.cage_positions(obj))
            morphs = rigs.read_morphs(obj, self._vertices, np.linalg.inv(self._linear))
            skin = armature and rigs.read_skin(obj, armature, known_rigs[armature], self._vertices)

        def place() -> Array:
            matrix = rigs.world_matrix(obj)
            matrix[:3, :3] = matrix[:3, :3] @ self._linear
            return np.linalg.pinv(rigs.world_matrix(armature)) @ matrix if armature else matrix

        values = record(lambda: rigs.key_values(obj), np.asarray) if morphs else {}
        animation = Animation(skin, morphs, values, record(place), polygons)
        self.model = dataclasses.replace(model, animation=animation)
        self._witnessed: list[tuple[Clip | None, float, Array]] = []

    def witness(self, clip: Clip | None, frame: float) -> None:
        """Notes where Blender has the cage now, for `deviation`."""
        positions, matrix = rigs.cage_positions(self._obj), rigs.world_matrix(self._obj)
        if len(positions) == self._count:
            placed = positions[self._vertices] @ matrix[:3, :3].T + matrix[:3, 3]
            self._witnessed.append((clip, frame, placed))

    def deviation(self) -> float:
        """How far the model is from what was witnessed, as a share of its size."""
        model, gaps = self.model, [0.0]
        for clip, frame, wanted in self._witnessed:
            found, matrix = model.animation.pose(
                model.base_mesh.positions, model.matrix, clip, frame
            )
            gaps.append(np.abs(found @ matrix[:3, :3].T + matrix[:3, 3] - wanted).max())
        size = model.base_mesh.diagonal * float(np.linalg.norm(model.matrix[:3, :3], 2))
        return float(max(gaps) / max(size, 1e-30))


def read(
    objects: Sequence[Any], with_clips: bool = True
) -> Work[tuple[list[Micromesh], list[str]]]:
    """The objects' micro-meshes with their animation, and warnings. It steps through the frames of
    each clip, and leaves the scene as it was."""
    characters, warnings = [], []
    known_rigs: dict[Any, Rig] = {}
    recorders: list[_Recorder] = []
    blocks = clips.movers_of(objects)
    takes = clips.takes_of(blocks) if with_clips else []
    if not takes and not any(rigs.armature_of(obj) or rigs.keys_of(obj) for obj in objects):
        return [showing.current(obj) for obj in objects], []
    with runtime.paused(), ExitStack() as stack:
        # Only the cages are wanted, and the results would follow them at each frame.
        for modifier in modifiers.all_modifiers(objects):
            rigs.set_for_now(stack, modifier, "show_viewport", False)
        for obj in objects:
            with naming(obj):
                characters.append(_Character(obj, known_rigs, recorders))
            characters[-1].witness(None, 0)
        for armature in known_rigs:
            rigs.set_for_now(stack, armature.data, "pose_position", "POSE")
        for done, take in enumerate(takes):
            frames = take.clip.frames.tolist()
            with clips.playing(take, blocks):
                for index, frame in enumerate(frames):
                    clips.go_to(frame)
                    for recorder in recorders:
                        recorder.note()
                    for character in characters if index % (len(frames) // 4 + 1) == 0 else ():
                        character.witness(take.clip, frame)
                    yield (done + index / len(frames)) / len(takes)
            for recorder in recorders:
                recorder.end(take.clip)
    for obj, character in zip(objects, characters, strict=True):
        if (share := character.deviation()) > FAITHFUL:
            warnings.append(
                f"'{obj.name}': It moves by more than plain bones and shape keys, such as Preserve "
                "Volume, bendy bones or another modifier, so the file's animation is off by "
                f"{share:.1%} of its size; a .blend file keeps it all."
            )
    return [each.model for each in characters], warnings


def _transform_curves(owner: Any, track: Array) -> dict[tuple[str, int], Array]:
    """The curves for a track of an object or a pose bone."""
    owner.rotation_mode = "QUATERNION"
    return {
        (owner.path_from_id(name), index): values
        for name, part in rigs.TRANSFORM_PATHS.items()
        for index, values in enumerate(track[:, part].T)
    }


def set_up(objects: Sequence[Any], models: Sequence[Micromesh]) -> None:
    """Gives new cage objects their models' armatures, weights, shape keys and actions."""
    curves: dict[Clip, dict[Any, dict[tuple[str, int], Array]]]
    curves = defaultdict(lambda: defaultdict(dict))
    armatures: dict[Rig, tuple[Any, list[str]]] = {}
    for obj, model in zip(objects, models, strict=True):
        animation, skin = model.animation, model.animation.skin
        if skin and skin.rig not in armatures:
            armature, names = armatures[skin.rig] = rigs.make_armature(skin.rig)
            for clip, track in skin.rig.poses.items():
                for index, name in enumerate(names):
                    bone = armature.pose.bones[name]
                    curves[clip][armature] |= _transform_curves(bone, track[:, index])
            for clip, track in skin.rig.places.items():
                curves[clip][armature] |= _transform_curves(armature, track)
        if skin:
            rigs.bind(obj, skin, *armatures[skin.rig])
        if animation.morphs:
            rigs.add_shape_keys(obj, animation.morphs)
        for clip, track in animation.values.items():
            for key, values in zip(rigs.keys_of(obj), track.T, strict=True):
                curves[clip][obj.data.shape_keys][key.path_from_id("value"), 0] = values
        for clip, track in animation.places.items():
            curves[clip][obj] |= _transform_curves(obj, track)
    clips.add_actions(curves)
