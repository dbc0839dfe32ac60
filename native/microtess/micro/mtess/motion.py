"""Codes the rigs, weights, morphs and clips of a .mtess file. docs/mtess.md is the specification.

Reading raises ValueError for anything that makes no sense.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Array
from ...errors import MicrotessError
from ..animation import ROTATION, SCALE, Animation, Clip, Morph, Rig, Skin, Tracks
from ..base_mesh import BaseMesh, Polygons
from ..micromesh import Micromesh
from .coding import slack_of
from .numbers import Reader, changes, pack, pack_reals, sums, within
from .table import matrix, real, reals, text, typed, whole

MAX_NUMBERS = 1 << 25
# Of bones, morphs, clips, rigs and tracks together.
MAX_ITEMS = 1 << 16
WEIGHT_UNIT = 65535
# What rotations, scales and morphs' values are rounded to, and translations as a share of the size.
FINE = 2.0**-20
FRAME_STEP = 2.0**-8


class _Room:
    """Counts what a file's animation holds, against the limits."""

    def __init__(self, refusal: Exception) -> None:
        self._refusal = refusal
        self._items = self._numbers = 0

    def spend(self, items: int, numbers: int) -> None:
        self._items += items
        self._numbers += numbers
        if self._items > MAX_ITEMS or self._numbers > MAX_NUMBERS:
            raise self._refusal


def _transform_units(size: float) -> Array:
    return np.array([FINE * size] * 3 + [FINE] * 7)


class MotionWriter:
    """Adds animations' blocks to a file, and lists the rigs and clips that they use."""

    def __init__(self, add_block: Callable[[bytes], int]) -> None:
        self.rigs: list[dict[str, Any]] = []
        self.clips: list[dict[str, Any]] = []
        self._add_block = add_block
        self._indices: dict[Rig | Clip, int] = {}
        self._room = _Room(
            MicrotessError(
                f"A .mtess file holds up to {MAX_NUMBERS:,} numbers of animation, and "
                f"{MAX_ITEMS:,} bones, morphs and tracks; use fewer clips or several files."
            )
        )

    def _clip(self, clip: Clip) -> int:
        if clip not in self._indices:
            self._room.spend(1, len(clip.frames))
            self._indices[clip] = len(self.clips)
            steps = np.round(np.asarray(clip.frames, float) / FRAME_STEP)
            if not len(steps) or not (np.diff(steps) > 0).all() or np.abs(steps).max() >= 1 << 30:
                raise MicrotessError(
                    f"The frames of '{clip.name}' must rise by at least 1/256, within 4 million."
                )
            self.clips.append(
                {
                    "name": clip.name,
                    "rate": float(clip.rate),
                    "frames": len(steps),
                    "current": None if clip.current is None else float(clip.current),
                    "block": self._add_block(pack(changes(steps.astype(np.int32)))),
                }
            )
        return self._indices[clip]

    def _tracks(self, tracks: Tracks, units: Array) -> list[tuple[int, int]]:
        listed = []
        for clip, track in tracks.items():
            self._room.spend(1, track.size)
            block = pack_reals(track.reshape(len(clip.frames), len(units)), units)
            listed.append((self._clip(clip), self._add_block(block)))
        return listed

    def _rig(self, rig: Rig) -> int:
        if rig not in self._indices:
            table = np.column_stack([rig.lengths, rig.rest[:, : SCALE.start], rig.pose])
            self._room.spend(1 + len(rig.bones), table.size)
            self._indices[rig] = len(self.rigs)
            size = float(np.ptp(rig.rest[:, :3], axis=0).max() + rig.lengths.max())
            units = _transform_units(size)
            block = pack(rig.parents) + pack_reals(table, [units[0], *units[: SCALE.start], *units])
            self.rigs.append(
                {
                    "name": rig.name,
                    "matrix": np.ravel(rig.matrix).tolist(),
                    "bones": rig.bones,
                    "block": self._add_block(block),
                    "poses": self._tracks(rig.poses, np.tile(units, len(rig.bones))),
                    "places": self._tracks(rig.places, _transform_units(size * _scale(rig.matrix))),
                }
            )
        return self._indices[rig]

    def add(self, model: Micromesh, corners: Array) -> dict[str, Any] | None:
        """The model's entry for its animation. `corners` has its corner for each of the file's."""
        animation, base_mesh = model.animation, model.base_mesh
        skin, morphs = animation.skin, animation.morphs
        if not (skin or morphs or animation.places):
            return None
        # The file numbers vertices in the order in which its corners first name them.
        named = base_mesh.triangles.ravel()[corners.ravel()]
        order = named[np.sort(np.unique(named, return_index=True)[1])]
        self._room.spend(len(morphs), 3 * len(order) * len(morphs))
        parts = [pack_reals(each.offsets[order], 2 * slack_of(model)) for each in morphs]
        if polygons := animation.polygons:
            # Each triangle says how far back the first one of its face is.
            numbers = polygons.numbers[corners[:, 0] // 3]
            _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
            parts.append(pack(np.arange(len(numbers)) - firsts[inverse]))
        placed = model.matrix
        if skin:
            parts.insert(0, self._skin(skin, order, len(base_mesh.positions)))
            placed = np.linalg.pinv(skin.rig.matrix) @ placed
        return {
            "rig": self._rig(skin.rig) if skin else None,
            "morphs": [
                {
                    "name": each.name,
                    "value": float(each.value),
                    "limits": [*map(float, each.limits)],
                }
                for each in morphs
            ],
            "polygons": polygons is not None,
            "custom_normals": polygons.has_custom_normals
            if polygons
            else base_mesh.normals is not None,
            "block": self._add_block(b"".join(parts)),
            "values": self._tracks(animation.values, np.full(len(morphs), FINE)),
            "places": self._tracks(
                animation.places, _transform_units(base_mesh.diagonal * _scale(placed))
            ),
        }

    def _skin(self, skin: Skin, order: Array, vertex_count: int) -> bytes:
        numbers = np.full(vertex_count, -1)
        numbers[order] = np.arange(len(order))
        vertices = numbers[skin.vertices]
        steps = np.round(skin.weights.clip(0, 1) * WEIGHT_UNIT).astype(np.int32)
        kept = np.flatnonzero((vertices >= 0) & (steps > 0))
        kept = kept[np.lexsort((skin.bones[kept], vertices[kept]))]
        self._room.spend(0, len(order) + 2 * len(kept))
        counts = np.bincount(vertices[kept], minlength=len(order))
        return b"".join(map(pack, (counts, skin.bones[kept], steps[kept])))


def _scale(placed: Array) -> float:
    return float(np.linalg.norm(placed[:3, :3], 2))


def _turning(transforms: Array) -> Array:
    """Refuses transforms whose quaternions are far from a length of 1."""
    if np.abs(np.linalg.norm(transforms[..., ROTATION], axis=-1) - 1).max() > 0.01:
        raise ValueError("a rotation is none")
    return transforms


class MotionReader:
    """Reads a file's rigs and clips, and then each model's animation."""

    def __init__(self, table: dict[str, Any], block: Callable[[Any], bytes]) -> None:
        self._block = block
        self._room = _Room(ValueError("it claims more animation than a file may have"))
        self._clips = [self._clip(each) for each in typed(table["clips"], list)]
        self._rigs = [self._rig(each) for each in typed(table["rigs"], list)]
        if sum(each.current is not None for each in self._clips) > 1:
            raise ValueError("several clips play at once")

    def _clip(self, metadata: dict[str, Any]) -> Clip:
        self._room.spend(1, whole(metadata["frames"], 1, MAX_NUMBERS))
        reader = Reader(self._block(metadata["block"]))
        frames = sums(reader.take(metadata["frames"])) * FRAME_STEP
        reader.end()
        if not (np.diff(frames) > 0).all():
            raise ValueError("a clip's frames do not rise")
        current = None if metadata["current"] is None else real(metadata["current"], -1e7, 1e7)
        return Clip(text(metadata["name"]), real(metadata["rate"], 1e-3, 1e6), frames, current)

    def _tracks(self, listed: Any, *shape: int) -> Tracks:
        tracks = {}
        for number, block in typed(listed, list):
            clip = self._clips[whole(number, 0, len(self._clips) - 1)]
            rows, columns = len(clip.frames), whole(math.prod(shape), 1, MAX_NUMBERS)
            self._room.spend(1, rows * columns)
            reader = Reader(self._block(block))
            tracks[clip] = reader.take_reals(rows, columns).reshape(rows, *shape)
            reader.end()
        return tracks

    def _transform_tracks(self, listed: Any, *shape: int) -> Tracks:
        return {clip: _turning(each) for clip, each in self._tracks(listed, *shape, 10).items()}

    def _rig(self, metadata: dict[str, Any]) -> Rig:
        count = whole(len(typed(metadata["bones"], list)), 1, MAX_ITEMS)
        self._room.spend(1 + count, 18 * count)
        reader = Reader(self._block(metadata["block"]))
        parents = within(reader.take(count), count, -1)
        lengths, rest, pose = np.split(reader.take_reals(count, 18), [1, 8], axis=1)
        reader.end()
        if (parents >= np.arange(count)).any() or lengths.min() < 0:
            raise ValueError("a bone has no length, or comes before its parent")
        return Rig(
            text(metadata["name"]),
            matrix(metadata["matrix"]),
            tuple(map(text, metadata["bones"])),
            parents,
            lengths.ravel(),
            _turning(np.column_stack([rest, np.ones((count, 3))])),
            _turning(pose),
            self._transform_tracks(metadata["poses"], count),
            self._transform_tracks(metadata["places"]),
        )

    def _skin(self, reader: Reader, rig: Rig, vertex_count: int) -> Skin:
        counts = within(reader.take(vertex_count), len(rig.bones))
        total = int(counts.sum(dtype=np.int64))
        self._room.spend(0, vertex_count + 2 * total)
        bones = within(reader.take(total), len(rig.bones) - 1)
        weights = within(reader.take(total), WEIGHT_UNIT) / WEIGHT_UNIT
        return Skin(rig, np.repeat(np.arange(vertex_count), counts), bones, weights)

    def animation(self, metadata: dict[str, Any] | None, base_mesh: BaseMesh) -> Animation:
        if metadata is None:
            return Animation()
        reader, vertex_count = Reader(self._block(metadata["block"])), len(base_mesh.positions)
        skin = polygons = None
        if metadata["rig"] is not None:
            rig = self._rigs[whole(metadata["rig"], 0, len(self._rigs) - 1)]
            skin = self._skin(reader, rig, vertex_count)
        listed = typed(metadata["morphs"], list)
        self._room.spend(len(listed), 3 * vertex_count * len(listed))
        morphs = []
        for each in listed:
            low, high = reals(each["limits"], 2, -1e9, 1e9)
            offsets = reader.take_reals(vertex_count, 3).astype(np.float32)
            value = real(each["value"], -1e9, 1e9)
            morphs.append(Morph(text(each["name"]), offsets, value, (low, high)))
        has_custom_normals = typed(metadata["custom_normals"], bool)
        if typed(metadata["polygons"], bool):
            count = len(base_mesh.triangles)
            firsts = np.arange(count) - within(reader.take(count), count)
            polygons = Polygons(within(firsts, count), has_custom_normals)
        reader.end()
        values = self._tracks(metadata["values"], len(morphs))
        places = self._transform_tracks(metadata["places"])
        return Animation(skin, tuple(morphs), values, places, polygons)
