"""When the preview starts a plan, and what it draws meanwhile."""

from types import SimpleNamespace
from weakref import WeakSet

import numpy as np
import pytest

from microtess import Settings, View
from microtess.cage import Cage
from microtess.plan import Planning
from microtess.preview import planning, tables
from microtess.preview.meshes import GpuSurface, Sight
from microtess.surface import Surface

PIXELS, FRAME = 12, 1 / 100
UNMOVED = (np.eye(4),)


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
    assert replanner.latest(1, lambda _: first, 5) is None and first.waited == 5
    first.is_done = True
    clock[0] += 1
    for _ in range(2):
        assert replanner.latest(2, lambda _: second, 5) == "first" and second.waited == 0
    second.is_done = True
    assert replanner.take_news() and not replanner.take_news()
    assert replanner.latest(2, pytest.fail, 5) == "second" and not replanner.is_busy


def test_a_view_that_came_too_soon_is_planned_once_it_is_due(clock):
    replanner, first, second = planning.Replanner(), SlowPlanning("first"), SlowPlanning("second")
    first.is_done = second.is_done = True
    assert replanner.latest(1, lambda _: first, 0) == "first"
    assert replanner.latest(2, pytest.fail, 0) == "first"
    assert replanner.is_busy and not replanner.take_news()
    clock[0] += 2 * planning.INTERVAL
    assert replanner.take_news()
    assert replanner.latest(2, lambda _: second, 0) == "second" and not replanner.is_busy


class Flight:
    """A camera over flat ground, at 100 frames a second. Plans take no time."""

    def __init__(self, clock):
        corners = 200 * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)
        device = SimpleNamespace(surfaces=WeakSet(), table=lambda values: values)
        self.pose = GpuSurface(device, Surface(Cage(corners, [0, 4], [0, 1, 2, 3])))
        self.clock, self.replanner, self.starts = clock, planning.Replanner(), 0

    def look(self, north, heading=0.0, setup=None):
        eye = np.array([0, north, 5])
        target = np.add(eye, (np.sin(heading), np.cos(heading), -0.7))
        self.view = View.look_at(eye, target, resolution=(320, 240))
        projection = np.diag([1 / self.view.frame[1], 1 / self.view.frame[3], -1.0, 0])
        projection[2, 3], projection[3, 2] = -0.02, -1
        return Sight(self.pose, projection @ self.view.to_camera, setup)

    def plan(self, moves=UNMOVED):
        views = [(self.view, each) for each in moves]
        started = Planning(self.pose.surface, Settings(mode="screen", pixels=PIXELS), views=views)
        started.wait(np.inf)
        return started

    def frame(self, *where):
        def start(moves):
            self.starts += 1
            return self.plan(moves)

        self.clock[0] += FRAME
        return self.replanner.latest(where, start, np.inf, self.look(*where))

    def longest_edges(self, plan):
        """The length in pixels that only a twentieth of the edges in view exceed."""
        mesh = plan.allocate(["positions", "edge_vertices"])
        plan.fill(mesh)
        matrix = self.view.to_camera
        ends = (mesh["positions"] @ matrix[:3, :3].T + matrix[:3, 3])[mesh["edge_vertices"]]
        x, y, z = ends.mean(axis=1).T
        seen = (np.abs(x) < -z * self.view.frame[1]) & (np.abs(y) < -z * self.view.frame[3])
        lengths = np.linalg.norm(ends[seen, 0] - ends[seen, 1], axis=1)
        return np.percentile(lengths * self.view.focal / -z[seen], 95)

    def coarseness(self, plan):
        """Against a plan for just the present view."""
        return self.longest_edges(plan) / self.longest_edges(self.plan().result())

    def come_to_rest(self, *where):
        """Draws only when told to, as the window does."""
        for _ in range(100):
            self.clock[0] += FRAME
            if self.replanner.take_news():
                plan = self.frame(*where)
        assert not self.replanner.is_busy
        assert plan.digest == self.plan().result().digest


@pytest.mark.parametrize(("speed", "turn"), [(0.25, 0), (0, 0.02), (-0.2, -0.01)])
def test_a_steady_view_is_planned_ahead_and_less_often(clock, speed, turn):
    flight = Flight(clock)
    for frame in range(50):
        plan = flight.frame(speed * frame, turn * frame)
        assert frame < 10 or flight.coarseness(plan) < 1.15
    assert flight.starts <= 13
    flight.come_to_rest(speed * frame, turn * frame)


def test_a_plan_is_kept_while_the_view_barely_moves(clock):
    flight = Flight(clock)
    for frame in range(20):
        flight.frame(0.0001 * frame)
    assert flight.starts == 1
    flight.come_to_rest(0.0001 * frame)


@pytest.mark.parametrize("speed", [0, 0.25])
@pytest.mark.parametrize("change", [(20, 0, None), (0, 2, None), (0, 0, "other settings")])
def test_a_sudden_change_is_planned_at_once_and_exactly(clock, speed, change):
    flight = Flight(clock)
    for frame in range(-20, 0):
        flight.frame(speed * frame)
    starts = flight.starts
    for _ in range(2):
        plan = flight.frame(*change)
    assert flight.starts == starts + 1 and plan.digest == flight.plan().result().digest


def test_strips_go_from_near_to_far(clock):
    flight = Flight(clock)
    sight, plan = flight.look(0, 0.3), flight.plan().result()
    found = tables.subpatches(plan, sight.of(plan), None)
    patch_uvs = found.table.reshape(-1, 4)[: 7 * found.count].reshape(-1, 14, 2)[:, :3]
    places = (400 * patch_uvs - 200) @ flight.view.to_camera[2, :2] + flight.view.to_camera[2, 3]
    depths = -places.mean(axis=1)
    assert found.count > 5 and np.corrcoef(depths, np.arange(found.count))[0, 1] > 0.8


def test_culling_from_the_last_frame_finds_what_culling_anew_does(clock):
    flight, seen, counts = Flight(clock), None, set()
    flight.look(0)
    plan = flight.plan().result()
    steps = np.random.default_rng(3).normal((0.1, 0.004), (0.3, 0.004), (400, 2))
    for north, heading in np.cumsum(steps, axis=0):
        seen = flight.look(north, heading).of(plan, seen)
        anew = flight.look(north, heading).of(plan)
        assert (seen.marks == anew.marks).all() and seen.triangles == anew.triangles
        counts.add(seen.triangles)
    assert len(counts) > 10
