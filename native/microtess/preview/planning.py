"""Plans for a moving view while the last plan is drawn."""

import time
from collections.abc import Callable, Hashable

from ..plan import Plan, Planning

INTERVAL = 1 / 60
"""The least time between the starts of two plans, in seconds. Each new plan costs a frame its
upload and its compute pass, and few screens would show more."""


class Replanner:
    """Keeps the latest plan for a view, while the next is being made. No frame waits for that, so
    the core and the GPU work at the same time. A plan covers the whole surface, so only the density
    lags."""

    def __init__(self) -> None:
        self._plan: Plan | None = None
        self._planning: Planning | None = None
        self._key: Hashable = None
        self._is_behind = False
        self._due = 0.0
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

    def latest(self, key: Hashable, start: Callable[[], Planning], patience: float) -> Plan | None:
        """The latest finished plan, or None. It starts another if the key is new and one is due.
        Only while there is no plan at all does it wait, for up to `patience` seconds."""
        self._collect(patience)
        if self._planning is None:
            self._announced = False
            if key != self._key and time.perf_counter() >= self._due:
                self._due = time.perf_counter() + INTERVAL
                self._planning = start()
                self._key = key
                self._collect(patience)
        self._is_behind = key != self._key
        return self._plan

    def _collect(self, patience: float) -> None:
        if self._planning is not None and self._planning.wait(0 if self._plan else patience):
            planning = self._planning
            self._planning = None
            self._plan = planning.result()
