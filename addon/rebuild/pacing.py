"""In playback, decides which micro-meshes get new levels and view-filtered colours. In between,
the last ones move with their cages."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from microtess.core import Array

Model = tuple[int, int]
# Frames between two refreshes of a model, and the time that each frame adds to the credit.
INTERVAL = 16
SECONDS_PER_FRAME = 0.010
# In radians. A cut to another camera cannot wait, and a still model must not wait for ever.
URGENT_TURN, TURN_PER_FRAME_WAITED = math.radians(45), math.radians(0.1)


def turn_between(before: Array, now: Array) -> float:
    """How far a model has turned or moved in view, given two matrices from it to the camera."""
    eyes = [np.linalg.pinv(each)[:3, 3] for each in (before, now)]
    gazes = [each[2, :3] for each in (before, now)]
    return max(math.atan2(np.linalg.norm(np.cross(*pair)), np.dot(*pair)) for pair in (eyes, gazes))


@dataclass
class Pacer:
    """Shares a few milliseconds of each frame among the micro-meshes."""

    frames: int = 0
    credit: float = SECONDS_PER_FRAME
    """Time that refreshes may still take. A long one is paid off over the frames after it."""
    refreshed: dict[Model, tuple[int, Array]] = field(default_factory=dict)
    postponed: set[int] = field(default_factory=set)
    """Objects that need an update once playback stops."""

    def next_frame(self, matrices: Mapping[Model, Array]) -> Iterator[Model]:
        """Yields models while there is credit; the caller refreshes each and calls `spend`."""
        self.frames += 1
        self.credit = min(self.credit + SECONDS_PER_FRAME, INTERVAL * SECONDS_PER_FRAME)
        urgency = {}
        for model, matrix in matrices.items():
            frame, before = self.refreshed.setdefault(model, (self.frames - 1, matrix))
            turn, waited = turn_between(before, matrix), self.frames - frame
            if waited >= INTERVAL or turn > URGENT_TURN:
                urgency[model] = turn + TURN_PER_FRAME_WAITED * waited
        for model in sorted(urgency, key=urgency.__getitem__, reverse=True):
            if self.credit <= 0:
                return
            self.refreshed[model] = self.frames, matrices[model]
            yield model

    def spend(self, seconds: float) -> None:
        self.credit -= seconds
