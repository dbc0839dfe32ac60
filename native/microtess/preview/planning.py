"""Plans for a moving view while the last plan is drawn."""

import math
import time
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ..core import Array
from ..plan import Plan, Planning
from .meshes import Sight

INTERVAL = 1 / 60
"""The least time between the starts of two plans, in seconds. Each new plan costs a frame its
upload and its compute pass, and few screens would show more."""
LONGEST_KEPT = 0.25
"""How long after its start a plan is kept for views that resemble its own. So a view that has come
to rest gets its exact plan."""
LEAD = 1 / 20
"""The time between plans for a view that moves fast and steadily."""
AHEAD = (0.5 * LEAD, 0.8 * LEAD)
"""Such a plan is for where the view will be after these times, and so for while it is drawn."""
STEADINESS = 0.5
"""The share by which a steady view's velocity may change."""

Start = Callable[[Sequence[Array]], Planning]
"""Begins to plan for the view, with the object moved in its own space by each of some matrices."""

_UNMOVED = np.eye(4)


class _Course:
    """Where a view was when a plan started, and how it had come there."""

    def __init__(self, sight: Sight, now: float, last: "_Course | None") -> None:
        self.sight = sight
        self._time = now
        try:
            self._from_clip = np.linalg.inv(sight.to_clip)
        except np.linalg.LinAlgError:
            # An object that is scaled flat counts as standing still.
            self._from_clip = 0 * _UNMOVED
        self._velocity: Array | None = last._velocity_to(sight, now) if last else None
        self.leads: bool = last is not None and last.goes_on(sight, now)
        """Whether its plan is for views to come."""

    def _velocity_to(self, sight: Sight, now: float) -> Array | None:
        """Of the object before the view, in its own space. It is None if more than that has
        changed, or if so much time has passed that it says little about what comes next."""
        if sight.setup != self.sight.setup or now - self._time > 1.5 * LEAD:
            return None
        return np.asarray(
            self._from_clip @ (sight.to_clip - self.sight.to_clip) / (now - self._time)
        )

    def goes_on(self, sight: Sight, now: float) -> bool:
        """Whether the view has come to this sight at much the same velocity."""
        if (before := self._velocity) is None or (after := self._velocity_to(sight, now)) is None:
            return False
        change = after - before
        return bool(np.vdot(change, change) < STEADINESS**2 * np.vdot(before, before))

    def moves(self) -> list[Array]:
        if self._velocity is None or not self.leads:
            return [_UNMOVED]
        return [_UNMOVED + seconds * self._velocity for seconds in AHEAD]


class Replanner:
    """Keeps the latest plan for a view, while the next is being made. No frame waits for that, so
    the core and the GPU work at the same time. A plan covers the whole surface, so only the density
    lags."""

    def __init__(self) -> None:
        self._plan: Plan | None = None
        self._planning: Planning | None = None
        self._key: Hashable = None
        self._course: _Course | None = None
        self._is_behind = False
        self._started = self._due = -math.inf
        self._announced = False

    @property
    def is_busy(self) -> bool:
        return (self._planning is not None or self._is_behind) and not self._announced

    def take_news(self) -> bool:
        """Says once that `latest` has a new plan to give, or one to start."""
        if self._planning is None:
            ready = self._is_behind and time.perf_counter() >= self._due
        else:
            ready = self._planning.wait(0)
        news = ready and not self._announced
        self._announced = ready
        return news

    def latest(
        self, key: Hashable, start: Start, patience: float, sight: Sight | None = None
    ) -> Plan | None:
        """The latest finished plan, or None. It starts another if the key is new and one is due.
        Only while there is no plan at all does it wait, for up to `patience` seconds. With a sight,
        fewer plans are due."""
        self._collect(patience)
        if self._planning is None:
            self._announced = False
            if key != self._key:
                now = time.perf_counter()
                self._due = self._started + self._lifetime(sight, now)
                if now >= self._due:
                    self._start(key, start, sight, now)
                    self._collect(patience)
        self._is_behind = key != self._key
        return self._plan

    def _lifetime(self, sight: Sight | None, now: float) -> float:
        """How long after its start the latest plan serves, if the view is as it is now."""
        course, age = self._course, now - self._started
        if not (sight and course and self._plan and INTERVAL <= age < LONGEST_KEPT):
            return INTERVAL
        if course.leads:
            return LEAD if course.goes_on(sight, now) else INTERVAL
        return LONGEST_KEPT if sight.resembles(course.sight, self._plan) else INTERVAL

    def _start(self, key: Hashable, start: Start, sight: Sight | None, now: float) -> None:
        course = _Course(sight, now, self._course) if sight else None
        self._started = now
        self._due = now + INTERVAL
        self._planning = start(course.moves() if course else [_UNMOVED])
        self._course = course
        # A plan that leads is not the one for this key, should the view stop here.
        self._key = object() if course and course.leads else key

    def _collect(self, patience: float) -> None:
        if self._planning is not None and self._planning.wait(0 if self._plan else patience):
            planning = self._planning
            self._planning = None
            self._plan = planning.result()
