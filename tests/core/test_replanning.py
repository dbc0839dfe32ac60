"""When the preview starts a plan, and what it draws meanwhile."""

import pytest

from microtess.preview import planning


class SlowPlanning:
    """Stands for a plan that is finished when the test says so."""

    def __init__(self, name):
        self.name, self.is_done, self.waited = name, False, 0

    def wait(self, seconds):
        self.waited += seconds
        return self.is_done

    def result(self):
        return self.name


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(planning.time, "perf_counter", lambda: now[0])
    return now


def test_only_the_first_plan_is_waited_for(clock):
    replanner, first, second = planning.Replanner(), SlowPlanning("first"), SlowPlanning("second")
    assert replanner.latest(1, lambda: first, 5) is None and first.waited == 5
    first.is_done = True
    clock[0] += 1
    for _ in range(2):
        assert replanner.latest(2, lambda: second, 5) == "first" and second.waited == 0
    second.is_done = True
    assert replanner.take_news() and not replanner.take_news()
    assert replanner.latest(2, pytest.fail, 5) == "second" and not replanner.is_busy


def test_a_view_that_came_too_soon_is_planned_once_it_is_due(clock):
    replanner, first, second = planning.Replanner(), SlowPlanning("first"), SlowPlanning("second")
    first.is_done = second.is_done = True
    assert replanner.latest(1, lambda: first, 0) == "first"
    assert replanner.latest(2, pytest.fail, 0) == "first"
    assert replanner.is_busy and not replanner.take_news()
    clock[0] += 2 * planning.INTERVAL
    assert replanner.take_news()
    assert replanner.latest(2, lambda: second, 0) == "second" and not replanner.is_busy
