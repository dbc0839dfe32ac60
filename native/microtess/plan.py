"""Decides how fine the result is, then writes it into the caller's arrays."""

import functools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import core
from .core import Array
from .errors import MicrotessError
from .settings import Settings
from .surface import Surface
from .views import PlacedView

DOMAINS = {"point": "on_points", "edge": "on_edges", "face": "on_faces", "corner": "on_corners"}
OUTCOME = ("capped", "lowered", "crossings")
_UNMOVED = np.eye(4)
Outputs = Mapping[str, tuple[str, type, int]]


@dataclass(frozen=True)
class Attribute:
    """Values on the cage that carry over to the result."""

    domain: str
    values: Array
    carry: str
    """blend_floats, blend_srgb_bytes, copy_nearest or copy_exact."""


class HeightCache:
    """What height maps gave in one fill, for later plans that sample them at the same points."""

    def __init__(self) -> None:
        self._values: Array = np.empty(0, np.float32)
        self.is_filled = False

    def room_for(self, vertices: int) -> Array:
        """The cache's array. A new size empties it."""
        if len(self._values) != vertices:
            self._values = np.empty(vertices, np.float32)
            self.is_filled = False
        return self._values


@functools.cache
def _outputs(domains: tuple[str, ...], normal_domain: str | None) -> Outputs:
    outputs: dict[str, tuple[str, type, int]] = {
        "positions": ("point", np.float32, 3),
        "edge_vertices": ("edge", np.int32, 2),
        "face_offsets": ("face", np.int32, 1),
        "corner_vertices": ("corner", np.int32, 1),
        "corner_edges": ("corner", np.int32, 1),
        "vertex_patches": ("point", np.int32, 1),
        "vertex_patch_uvs": ("point", np.float32, 3),
        "vertex_tangent_offsets": ("point", np.float32, 2),
        "vertex_band_terms": ("point", np.float32, 3),
        "vertex_bases": ("point", np.float32, 3),
        "vertex_base_normals": ("point", np.float32, 3),
        "vertex_spared_shares": ("point", np.float32, 1),
        "face_patches": ("face", np.int32, 1),
        "corner_patch_uvs": ("corner", np.float32, 2),
    }
    if normal_domain:
        outputs["normals"] = (normal_domain, np.float32, 3)
    if normal_domain == "corner":
        outputs["vertex_normals"] = ("point", np.float32, 3)
    return {name: each for name, each in outputs.items() if each[0] in domains}


class Plan:
    """The exact size of a result, known before any of it is allocated."""

    def __init__(self, surface: Surface, handle: Any, counts: Any, primitive: str) -> None:
        self.surface = surface
        self.handle = handle
        self.triangles: int = counts.triangles
        self.density_scale: float = counts.density_scale
        self.error: float = counts.error
        self.digest: int = counts.digest
        self.outcome: dict[str, int] = {name: getattr(counts, name) for name in OUTCOME}
        """For `outcome_warnings`."""
        self.height_cache: HeightCache | None = None
        self.sizes: dict[str, int] = {
            "point": counts.vertices,
            "edge": counts.edges,
            "face": counts.faces,
            "corner": counts.corners,
        }
        self.has_faces = primitive == "faces"
        self.domains = {"faces": tuple(DOMAINS), "isolines": ("point", "edge")}.get(
            primitive, ("point",)
        )
        """The domains that the result has."""
        self.sizes |= {domain: 0 for domain in DOMAINS if domain not in self.domains}
        self.cost: int = self.triangles or counts.edges
        """What counts against the budget."""
        self.triangles *= self.has_faces

    def levels(self) -> Array:
        """The level chosen for each patch of a micro-mesh."""
        address = core.library().mt_plan_get_levels(self.handle)
        if not address:
            raise MicrotessError("Only the plan of a micro-mesh has levels.")
        return core.view_of(address, np.uint8, (len(self.surface.cage.patch_corners),)).copy()

    def lowered_points(self) -> Array:
        """Points that outline where relief was lowered, in the object's space."""
        list_boxes = core.library().mt_plan_get_lowered
        points = np.empty((2 * list_boxes(self.handle, core.ffi.NULL), 3), np.float32)
        list_boxes(self.handle, core.pointer(points))
        return points

    def outputs(self) -> Outputs:
        """The domain, type and width of each array of mt_output that this plan can fill."""
        return _outputs(self.domains, self.surface.cage.normal_domain if self.has_faces else None)

    def bytes_for(self, names: Sequence[str]) -> int:
        outputs = self.outputs()
        return sum(4 * self.sizes[outputs[name][0]] * outputs[name][2] for name in names)

    def allocate(self, names: Sequence[str]) -> dict[str, Array]:
        """New arrays for those of the named outputs that this plan has."""
        outputs = self.outputs()
        wanted = {name: outputs[name] for name in names if name in outputs}
        core.require_memory(self.bytes_for(list(wanted)))
        return {
            name: np.empty((self.sizes[domain], width), dtype)
            for name, (domain, dtype, width) in wanted.items()
        }

    def fill(
        self,
        arrays: Mapping[str, Array],
        attributes: Sequence[tuple[Attribute, Array]] = (),
        job: Any = None,
    ) -> None:
        """Writes the named outputs, and each attribute into the array beside it. Normals, and
        whatever is per vertex, need the positions."""
        with self._output(arrays, attributes) as output:
            core.check(core.library().mt_fill(self.handle, output, job or core.new_job()), "output")

    @contextmanager
    def filling(
        self, arrays: Mapping[str, Array], attributes: Sequence[tuple[Attribute, Array]] = ()
    ) -> Iterator[None]:
        """Does `fill` on the other cores during the block, which must leave the arrays alone."""
        lib, job, task = core.library(), core.new_job(), core.ffi.new("mt_task **")
        job.caller_is_busy = 1
        with self._output(arrays, attributes) as output:
            try:
                core.check(lib.mt_fill_start(self.handle, output, job, task), "output")
                yield
            except BaseException:
                job.cancel = 1
                raise
            finally:
                status = lib.mt_fill_finish(task[0]) if task[0] else 0
            core.check(status, "output")

    @contextmanager
    def _output(
        self, arrays: Mapping[str, Array], attributes: Sequence[tuple[Attribute, Array]]
    ) -> Iterator[Any]:
        """An mt_output for the block to fill."""
        height_cache = self.height_cache if "positions" in arrays else None
        outputs = self.outputs()
        for name, array in arrays.items():
            domain, dtype, width = outputs[name]
            self._check_target(array, domain, np.dtype(dtype), width)
        sources = []
        fields = []
        for attribute, target in attributes:
            source = np.ascontiguousarray(attribute.values)
            if len(source) != self.surface.cage.element_count(attribute.domain):
                raise MicrotessError(f"An attribute needs one value for each {attribute.domain}.")
            if attribute.domain not in self.domains:
                continue
            width = math.prod(source.shape[1:])
            self._check_target(target, attribute.domain, source.dtype, width)
            sources.append(source)
            fields.append(
                {
                    "element": core.constant(DOMAINS[attribute.domain]),
                    "carry": core.constant(attribute.carry),
                    "size": width * source.itemsize,
                    "source": core.pointer(source),
                    "target": core.pointer(target),
                }
            )
        carried = core.ffi.new("mt_attribute[]", fields)
        yield core.new(
            "mt_output",
            attributes=carried,
            attribute_count=len(fields),
            height_cache=core.pointer(
                height_cache.room_for(self.sizes["point"]) if height_cache else None
            ),
            reuse_height_cache=bool(height_cache and height_cache.is_filled),
            **{name: core.pointer(array) for name, array in arrays.items()},
        )
        if height_cache:
            height_cache.is_filled = True

    def _check_target(self, array: Array, domain: str, dtype: np.dtype[Any], width: int) -> None:
        size = self.sizes[domain] * width
        if array.dtype != dtype or dtype.hasobject or array.size != size or not array.flags.carray:
            raise MicrotessError(f"An output must be a writable block of {size} {dtype} values.")


class Planning:
    """A plan in the making, on the core's own threads."""

    def __init__(
        self,
        surface: Surface,
        settings: Settings,
        *,
        to_world: ArrayLike | None = None,
        views: Sequence[PlacedView] = (),
        density: ArrayLike | None = None,
        levels: ArrayLike | None = None,
        job: Any = None,
    ) -> None:
        """Each view comes with the object's matrix at that moment. With `levels`, each patch is
        divided 1-to-4, up to that many times."""
        self._task = None
        if settings.uses_view and not views:
            raise MicrotessError(f"The {settings.mode} mode needs a camera; give it a view.")
        matrix = core.as_array(
            _UNMOVED if to_world is None else to_world, np.float64, (4, 4), "the matrix"
        )
        vertices = surface.cage.element_count("point")
        self._surface = surface
        self._budget = settings.max_triangles
        self._job = job or core.new_job()
        self._density = core.optional_array(density, np.float32, (vertices,), "the density")
        patches = surface.cage.element_count("patch")
        self._levels = core.optional_array(levels, np.uint8, (patches,), "the levels")
        self._primitive = settings.primitive
        self._views = core.ffi.new("mt_view[]", [view.fields(placed) for view, placed in views])
        self._description = core.new(
            "mt_plan_desc",
            mode=core.constant(settings.mode),
            partition=core.constant(settings.partition),
            inside=core.constant(settings.inside),
            factor=settings.factor,
            near_distance=settings.near,
            far_distance=settings.far,
            edge_length=settings.edge_length,
            pixels=settings.pixels,
            tolerance=settings.tolerance,
            to_world=matrix[:3].ravel().tolist(),
            views=self._views,
            view_count=len(views),
            outside=core.constant(settings.outside),
            coarsen_back=settings.coarsen_back,
            density=core.pointer(self._density),
            quads=settings.quads,
            max_triangles=settings.max_triangles,
            levels=core.pointer(self._levels),
            line_density=settings.line_density * settings.makes_lines,
            line_detail=settings.line_detail,
            upright_lines=settings.line_direction == "upright",
            avoid_collisions=settings.avoid_collisions and settings.primitive == "faces",
        )
        task = core.ffi.new("mt_task **")
        status = core.library().mt_plan_start(surface.handle, self._description, self._job, task)
        core.check(status, "plan")
        self._task = task[0]

    @property
    def progress(self) -> float:
        return float(self._job.progress / core.constant("progress_end"))

    def wait(self, seconds: float) -> bool:
        """Waits up to that long, and says whether the result is ready."""
        start = time.perf_counter()
        while self._task is not None and not core.library().mt_task_is_done(self._task):
            waited = time.perf_counter() - start
            if waited >= seconds:
                return False
            time.sleep(min(waited / 64, 0.02))
        return True

    def result(self) -> Plan:
        """Waits for the plan and returns it, or raises what went wrong."""
        # Sleeping, unlike joining the thread, lets Ctrl+C through.
        self.wait(float("inf"))
        if self._task is None:
            core.check(core.constant("cancelled"), "plan")
        status, handle, counts = self._finish()
        if status == core.constant("over_budget"):
            raise MicrotessError(
                f"The mesh needs at least {counts.triangles:,} triangles, but the budget is "
                f"{self._budget:,}; raise Max Triangles."
            )
        core.check(status, "plan")
        plan = Plan(self._surface, handle, counts, self._primitive)
        # A plan over the budget says so already.
        tolerance = self._description.tolerance
        plan.outcome["missed"] = int(plan.density_scale == 1 and plan.error > tolerance)
        return plan

    def cancel(self) -> None:
        if self._task is not None:
            self._job.cancel = 1
            self._finish()

    def _finish(self) -> tuple[int, Any, Any]:
        lib = core.library()
        handle = core.ffi.new("mt_plan **")
        counts = core.new("mt_counts")
        task = self._task
        self._task = None
        status = lib.mt_plan_finish(task, handle, counts)
        return status, core.ffi.gc(handle[0], lib.mt_plan_free), counts

    def __del__(self) -> None:
        # Stop the thread first, since it reads arrays that are freed with this object.
        self.cancel()


def outcome_warnings(outcome: Mapping[str, int]) -> list[str]:
    """Where a result is not as it was asked for, by the `outcome` of its Plan."""
    sentences = {
        "capped": (
            f"The density is capped at {core.constant('max_segments'):,} segments along an edge "
            "of the cage; subdivide the cage for more."
        ),
        "missed": (
            "The error is beyond the tolerance in places, where the relief is too fine for 32-bit "
            "positions or faces would cross; raise the tolerance."
        ),
        "lowered": "The relief was lowered where it would collide.",
        "crossings": (
            f"{outcome.get('crossings', 0):,} triangles still cross others, because the model "
            "crosses itself there; join or repair its parts."
        ),
    }
    return [sentence for name, sentence in sentences.items() if outcome.get(name)]


def budget_warning(triangles: int, density_scale: float, budget: int) -> str:
    return (
        f"The density was lowered to {100 * density_scale:.3g}% to fit the budget of {budget:,} "
        f"triangles ({triangles:,} made)."
    )
