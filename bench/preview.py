"""The GPU preview on the fly-over, beside the GPU's own tessellation stage.

It needs no Blender: `python -m bench.preview`, with moderngl and Pillow installed.
"""

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import moderngl
import numpy as np
from PIL import Image

from microtess import Settings, View, core
from microtess.cage import Cage
from microtess.core import Array
from microtess.layers import Layer
from microtess.plan import Plan, Planning
from microtess.preview import drawing, tables
from microtess.preview.meshes import GpuMesh, GpuSurface, Sight, Tessellator
from microtess.preview.planning import Replanner
from microtess.surface import Surface
from microtess.textures import Texture, extract_plane

from . import allocator
from .preview_gl import GlDevice
from .preview_peer import HardwareStage

MAP = Path(__file__).resolve().parents[2] / "shared/assets/height/st_helens_f32.tif"
SIZE, RESOLUTION, LENS, CLIP = (317 * 30, 460 * 30), (1920, 1080), 35, (1, 30_000)
SETTINGS = Settings(mode="screen", pixels=4, strength=1, midlevel=0)
METRES_PER_FRAME, DEGREES_PER_FRAME, WARM_UP = 2, 0.25, 5
UNMOVED = (np.eye(4),)
Started = tuple[int, View, Sequence[Array]]
"""The frame in which a plan started, its view and the object's moves."""
FOV = 2 * math.atan(18 / LENS)


def _landscape(heights: Array) -> Surface:
    uvs = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    cage = Cage(np.column_stack([(uvs - 0.5) * SIZE, np.zeros(4)]), [0, 4], [0, 1, 2, 3])
    texture = Texture("St. Helens", {0: (extract_plane("St. Helens", heights, "red", False),)})
    return Surface(cage, layers=[Layer(texture, uvs, SETTINGS)])


def _flight(heights: Array, frames: int) -> Iterator[View]:
    """Level and northward, 20 m above the ground, from 1 km inside the south edge."""
    for north in 1000 + METRES_PER_FRAME * np.arange(-WARM_UP, frames):
        ground = np.interp(north / 30 - 0.5, np.arange(460), heights[:, 158])
        eye = np.array([0, north - SIZE[1] / 2, ground + 20])
        yield View.look_at(eye, np.add(eye, (0, 1, 0)), fov=FOV, resolution=RESOLUTION)


def _circle(heights: Array, frames: int) -> Iterator[View]:
    """Round the summit at its own height and 4 km away, looking at it."""
    row, column = np.unravel_index(heights.argmax(), heights.shape)
    summit = np.array([30 * column - SIZE[0] / 2, 30 * row - SIZE[1] / 2, heights.max()])
    for angle in np.radians(DEGREES_PER_FRAME * np.arange(-WARM_UP, frames)):
        eye = summit + 4000 * np.array([np.cos(angle), np.sin(angle), 0])
        yield View.look_at(eye, summit, fov=FOV, resolution=RESOLUTION)


def _projection(view: View) -> Array:
    near, far = CLIP
    matrix = np.diag([1 / view.frame[1], 1 / view.frame[3], (near + far) / (near - far), 0])
    matrix[2, 3], matrix[3, 2] = 2 * near * far / (near - far), -1
    return matrix


class Flyover:
    def __init__(self, heights: Array, threads: int | None) -> None:
        self.device, self.job = GlDevice(), core.new_job(threads)
        self.context = context = self.device.context
        self.target = context.framebuffer(
            context.texture(RESOLUTION, 4), context.depth_texture(RESOLUTION)
        )
        self.target.use()
        context.enable(moderngl.DEPTH_TEST)
        self.pose = GpuSurface(self.device, _landscape(heights))
        self.tessellator, self.replanner = Tessellator(core.new_job(threads)), Replanner()
        self.hardware = HardwareStage(self.device, heights, SIZE)
        self.samples: dict[str, list[float]] = defaultdict(list)
        self._frames = 0
        self._started_at: list[Started] = []
        self.drawn_with: list[tuple[int, View, Started]] = []
        self._drawn: Plan | None = None

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        """By the wall clock, until the GPU has finished."""
        started = time.perf_counter()
        yield
        self.context.finish()
        self.samples[name].append(1000 * (time.perf_counter() - started))

    def _start_planning(self, view: View, moves: Sequence[Array] = UNMOVED) -> Planning:
        views = [(view, move) for move in moves]
        job = core.new_job(self.job.threads)
        return Planning(self.pose.surface, SETTINGS, views=views, job=job)

    def _sight(self, view: View) -> Sight:
        return Sight(self.pose, _projection(view) @ view.to_camera, job=self.job)

    def _draw(self, view: View, mesh: GpuMesh) -> None:
        self.target.clear()
        drawing.draw(self.device, mesh, view.to_camera, _projection(view))

    def frame(self, view: View) -> int:
        """As in Blender, the latest plan is drawn while the next is made. Returns its triangles."""

        def start(moves: Sequence[Array]) -> Planning:
            self._started_at.append((self._frames, view, moves))
            return self._start_planning(view, moves)

        sight = self._sight(view)
        plan = self.replanner.latest(id(view), start, math.inf, sight)
        assert plan
        mesh = self.tessellator.mesh(plan, sight)
        self._draw(view, mesh)
        if plan is not self._drawn:
            self._drawn, self._planned_at = plan, self._started_at.pop(0)
        self.drawn_with.append((self._frames, view, self._planned_at))
        self._frames += 1
        return mesh.triangles

    def fly(self, name: str, frames: Iterable[Callable[[], int]], in_flight: int) -> None:
        """Times frames, which return their triangles. The GPU may lag by `in_flight` of them."""
        self.replanner, self._started_at = Replanner(), []
        queries = [self.context.query(time=True) for _ in range(in_flight + 1)]
        self.context.finish()
        for number, frame in enumerate(frames):
            started = time.perf_counter()
            with queries[number % len(queries)]:
                self.samples[f"{name} triangles"].append(frame())
            if not in_flight:
                self.context.finish()
            elif number >= in_flight:
                # Reading a query waits for the GPU to finish that frame.
                _ = queries[(number - in_flight) % len(queries)].elapsed
            self.samples[name].append(1000 * (time.perf_counter() - started))

    def measure_lags(self) -> None:
        """How old each frame's plan was, and how far the eye was from those that it was for."""
        for frame, view, (started, planned, moves) in self.drawn_with:
            matrices = [view.to_camera, *(planned.to_camera @ each for each in moves)]
            eye, *eyes = np.linalg.inv(matrices)[:, :3, 3]
            self.samples["age"].append(frame - started)
            self.samples["lag"].append(min(math.dist(eye, each) for each in eyes))

    def steps(self, view: View) -> Plan:
        """The same work with nothing overlapped."""
        with self._timed("plan"):
            plan = self._start_planning(view).result()
        with self._timed("tessellate"):
            mesh = self.tessellator.mesh(plan, self._sight(view))
        with self._timed("draw"):
            self._draw(view, mesh)
        with self._timed("gpu"):
            self.device.repeat_compute()
            self._draw(view, mesh)
        self.samples["triangles"].append(mesh.triangles)
        return plan

    def peer(self, view: View, plan: Plan) -> Callable[[], int]:
        """Times the hardware's frame, and returns what draws it again."""
        patches = self.hardware.patches(tables.subpatches(plan, self._sight(view).of(plan), None))
        with self.context.query(primitives=True) as query:
            self.hardware.draw(patches)
        triangles, given = int(query.primitives), self.device.given
        self.samples["hardware triangles"].append(triangles)

        def frame() -> int:
            given.bind_to_uniform_block(0)
            self.target.clear()
            self.hardware.draw(patches)
            return triangles

        with self._timed("hardware"):
            frame()
        return frame

    def picture(self) -> Array:
        return np.frombuffer(self.target.read(), np.uint8).reshape(*RESOLUTION[::-1], 3)[::-1]


def _report(samples: dict[str, Array]) -> None:
    def row(
        label: str, milliseconds: Array, triangles: Array | None = None, peer: str = "hardware"
    ) -> None:
        rates = " | "
        if triangles is not None:
            rate = triangles.sum() / milliseconds.sum()
            peak = samples[f"{peer} triangles"].sum() / samples[peer].sum()
            rates = f"{rate / 1000:,.0f}M | {rate / peak:.2f}x"
        median, slow = np.percentile(milliseconds, (50, 99))
        print(f"| {label} | {median:.1f} ms | {slow:.1f} ms | {rates} |")

    ours, theirs = samples["triangles"], samples["hardware triangles"]
    print("| | Median | 99th percentile | Triangles a second | Against hardware |")
    print("|---" * 5 + "|")
    drawn = samples["tessellate"] + samples["draw"]
    row("Preview, whole frame", samples["frame"], samples["frame triangles"])
    row("The same with nothing overlapped", samples["plan"] + drawn, ours)
    row("- planning, on the CPU", samples["plan"])
    row("- culling, upload and the compute shader", samples["tessellate"])
    row("- drawing", samples["draw"])
    row("Preview, given its plan", drawn, ours)
    row("Preview, given its tables on the GPU", samples["gpu"], ours)
    row("Hardware stage, given its factors", samples["hardware"], theirs)
    for label, name in ("Preview, whole frame", "queued"), ("Hardware stage", "queued hardware"):
        timing = samples[name], samples[f"{name} triangles"]
        row(f"{label}, with one in flight", *timing, peer="queued hardware")
    print(
        f"\n{1000 / samples['frame'].mean():.0f} frames a second, with {ours.mean():,.0f} "
        f"triangles in view ({theirs.mean():,.0f} from the hardware). The plan that is "
        f"drawn is {samples['age'].mean():.1f} frames old, and is for an eye "
        f"{samples['lag'].mean():.1f} m away, and at most {samples['lag'].max():.0f} m."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.preview", description=__doc__)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--circle", action="store_true", help="fly round the summit, not north")
    parser.add_argument("--threads", type=int, help="for the core; by default all")
    parser.add_argument("--map", type=Path, default=MAP, help="where st_helens_f32.tif is")
    parser.add_argument("--picture", type=Path, help="save both last frames, the preview's on top")
    options = parser.parse_args()
    if options.frames < 1 or not options.map.is_file():
        parser.error(f"it needs at least one frame, and the file {options.map}")
    heights = np.ascontiguousarray(np.array(Image.open(options.map), np.float32)[::-1])
    flyover = Flyover(heights, options.threads)
    renderer = flyover.context.info["GL_RENDERER"]
    print(f"{renderer}, {flyover.job.threads} threads, {allocator.describe()}\n")

    views = list((_circle if options.circle else _flight)(heights, options.frames))
    for name, in_flight in ("frame", 0), ("queued", 1):
        flyover.fly(name, [partial(flyover.frame, view) for view in views], in_flight)
    flyover.measure_lags()
    repeats = []
    for view in views:
        plan = flyover.steps(view)
        ours = flyover.picture() if view is views[-1] else None
        repeats.append(flyover.peer(view, plan))
    flyover.fly("queued hardware", repeats, 1)
    _report({name: np.array(each[WARM_UP:]) for name, each in flyover.samples.items()})
    assert ours is not None
    both = np.concatenate([ours, flyover.picture()])
    differing = (np.abs(np.subtract(*np.split(both.astype(int), 2))).max(axis=2) > 16).mean()
    print(f"The last two pictures differ clearly in {differing:.2%} of their pixels.")
    if options.picture:
        Image.fromarray(both).save(options.picture)


if __name__ == "__main__":
    main()
