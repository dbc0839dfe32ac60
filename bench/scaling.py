"""The core alone, on more and more threads. It needs no Blender: python -m bench.scaling"""

import time
from typing import Any

import numpy as np

from microtess import Settings, core
from microtess.cage import Cage
from microtess.core import Array
from microtess.keys import key_of
from microtess.layers import Layer
from microtess.plan import Attribute, Planning
from microtess.surface import Surface
from microtess.tessellation import height_texture
from microtess.textures import Cache

from . import allocator

RUNS = 15
OUTPUTS = (
    "positions",
    "normals",
    "edge_vertices",
    "face_offsets",
    "corner_vertices",
    "corner_edges",
    "vertex_patches",
    "vertex_patch_uvs",
)


class Torus:
    """Quads with UVs and a 2048 x 2048 map. There are 64 x 32 by default, as the sphere has."""

    def __init__(self, cells: tuple[int, int] = (64, 32), **density: Any) -> None:
        self.settings = Settings(strength=0.02, max_triangles=10**8, **density)
        columns, rows = cells
        j, i = np.divmod(np.arange(columns * rows), columns)
        around, across = 2 * np.pi * i / columns, 2 * np.pi * j / rows
        ring = 2 + np.cos(across)
        vertices = np.column_stack([ring * np.cos(around), ring * np.sin(around), np.sin(across)])
        i, j = (i[:, None] + (0, 1, 1, 0)).ravel(), (j[:, None] + (0, 0, 1, 1)).ravel()
        self.uvs = np.column_stack([i / columns, j / rows]).astype(np.float32)
        self.mesh = (
            vertices.astype(np.float32),
            np.arange(0, len(i) + 1, 4, np.int32),
            (j % rows * columns + i % columns).astype(np.int32),
        )
        noise = np.random.default_rng(0).random((2048, 2048), np.float32)
        self.layer = Layer(height_texture(noise, self.settings), self.uvs, self.settings)
        self.maps: Cache[Any] = Cache(1 << 30)
        self.arrays: dict[str, Array] = {}

    def build(self, job: Any) -> None:
        """Cage, surface, plan and fill, into the arrays of the last run."""
        surface = Surface(Cage(*self.mesh, job=job), layers=[self.layer], maps=self.maps, job=job)
        plan = Planning(surface, self.settings, job=job).result()
        if not self.arrays:
            self.arrays = plan.allocate(OUTPUTS)
            self.carried = np.empty((plan.sizes["corner"], 2), np.float32)
        plan.fill(self.arrays, [(Attribute("corner", self.uvs, "blend_floats"), self.carried)], job)
        self.triangles = plan.triangles

    def measure(self, jobs: list[Any]) -> list[tuple[float, int]]:
        """Each job's median time, and a digest of all that it wrote. They take turns, so that a
        busy moment of the machine hits them alike."""
        digests, seconds = [], np.empty((RUNS, len(jobs)))
        for job in jobs:
            self.build(job)
            digests.append(key_of(*self.arrays.values(), self.carried))
        for run, column in np.ndindex(seconds.shape):
            started = time.perf_counter()
            self.build(jobs[column])
            seconds[run, column] = time.perf_counter() - started
        return list(zip(np.median(seconds, axis=0), digests, strict=True))


def main() -> None:
    cores = core.new_job().threads
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= cores]
    jobs = [core.new_job(count) for count in counts] + [core.new_job(1, baseline=True)]
    scenes = {
        "Fixed": Torus(mode="fixed", factor=32),
        "Fixed, larger": Torus(mode="fixed", factor=100),
        "Edge Length on 360,000 faces": Torus((600, 600), edge_length=0.01),
    }
    results = [scene.measure(jobs) for scene in scenes.values()]
    sizes = " | ".join(
        f"{name}: {scene.triangles:,} triangles | Speed" for name, scene in scenes.items()
    )
    print(f"With {allocator.describe()}\n")
    print(f"| Threads | {sizes} | Same bits |\n" + "|---" * 8 + "|")
    for row, job in enumerate(jobs):
        name = core.ffi.string(core.library().mt_instruction_set(job)).decode().upper()
        cells = [
            f"{1000 * each[row][0]:.0f} ms | {each[0][0] / each[row][0]:.2f}x" for each in results
        ]
        same = all(each[row][1] == each[0][1] for each in results)
        print(f"| {job.threads}, {name} | {' | '.join(cells)} | {'yes' if same else 'NO'} |")


if __name__ == "__main__":
    main()
