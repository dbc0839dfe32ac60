"""Plans for a moving view while the last plan is drawn."""

from collections.abc import Callable, Hashable

from ..plan import Plan, Planning


class Replanner:
    """Keeps the latest plan for a view, while the next is being made. A plan is at least one frame
    old, so that the core and the GPU work at the same time. It covers the whole surface, so only
    the density lags."""

    def __init__(self) -> None:
        self._plan: Plan | None = None
        self._planning: Planning | None = None
        self._key: Hashable = None
        self._announced = False

    @property
    def is_busy(self) -> bool:
        return self._planning is not None and not self._announced

    def take_news(self) -> bool:
        """Says once that a plan has been finished since `latest` was called."""
        done = self._planning is not None and self._planning.wait(0)
        news = done and not self._announced
        self._announced = done
        return news

    def latest(self, key: Hashable, start: Callable[[], Planning], patience: float) -> Plan | None:
        """The latest finished plan, or None. It starts another if the key is new, and waits up to
        `patience` seconds for the one under way."""
        self._collect(patience)
        if self._planning is None and key != self._key:
            self._planning = start()
            self._key = key
            self._announced = False
            if self._plan is None:
                self._collect(patience)
        return self._plan

    def _collect(self, patience: float) -> None:
        if self._planning is not None and self._planning.wait(patience):
            planning = self._planning
            self._planning = None
            self._plan = planning.result()
