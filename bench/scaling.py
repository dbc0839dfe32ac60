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
    """64 x 32 quads with UVs and a 2048 x 2048 map, as the sphere has."""

    def __init__(self, factor: int) -> None:
        self.settings = Settings(mode="fixed", factor=factor, strength=0.02, max_triangles=10**8)
        j, i = np.divmod(np.arange(64 * 32), 64)
        around, across = 2 * np.pi * i / 64, 2 * np.pi * j / 32
        ring = 2 + np.cos(across)
        vertices = np.column_stack([ring * np.cos(around), ring * np.sin(around), np.sin(across)])
        i, j = (i[:, None] + (0, 1, 1, 0)).ravel(), (j[:, None] + (0, 0, 1, 1)).ravel()
        self.uvs = np.column_stack([i / 64, j / 32]).astype(np.float32)
        self.cage = Cage(vertices, np.arange(0, len(i) + 1, 4), j % 32 * 64 + i % 64)
        noise = np.random.default_rng(0).random((2048, 2048), np.float32)
        self.layer = Layer(height_texture(noise, self.settings), self.uvs, self.settings)
        self.maps: Cache[Any] = Cache(1 << 30)
        self.arrays: dict[str, Array] = {}

    def build(self, job: Any) -> None:
        """Surface, plan and fill, into the arrays of the last run."""
        surface = Surface(self.cage, layers=[self.layer], maps=self.maps, job=job)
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
    scenes = Torus(32), Torus(100)
    results = [scene.measure(jobs) for scene in scenes]
    sizes = " | ".join(f"{scene.triangles:,} triangles | Speed" for scene in scenes)
    print(f"With {allocator.describe()}\n")
    print(f"| Threads | {sizes} | Same bits |\n" + "|---" * 6 + "|")
    for row, job in enumerate(jobs):
        name = core.ffi.string(core.library().mt_instruction_set(job)).decode().upper()
        cells = [
            f"{1000 * each[row][0]:.0f} ms | {each[0][0] / each[row][0]:.2f}x" for each in results
        ]
        same = all(each[row][1] == each[0][1] for each in results)
        print(f"| {job.threads}, {name} | {' | '.join(cells)} | {'yes' if same else 'NO'} |")


if __name__ == "__main__":
    main()
