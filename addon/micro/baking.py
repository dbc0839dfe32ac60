"""Bakes objects into micro-meshes. An error or Esc leaves the scene as it was."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.micro.appearance import Appearance
from microtess.micro.baking import Baked, Draft, Options, OutOfProportion, draft, with_palettes
from microtess.micro.base_mesh import BaseMesh
from microtess.micro.dense.decimation import Decimation, suitable_count
from microtess.micro.dense.source import Dense
from microtess.micro.sources import Relief
from microtess.progress import Work, during, finish
from microtess.settings import BY_VIEW

from ..actions import editing, settling
from ..actions.steps import ObjectError, naming
from ..blender import arrays, meshes
from ..inputs import materials, micromeshes, snapshot, stack
from ..inputs.evaluated import cage_mesh, differs_in_renders
from ..inputs.weights import Weights
from ..modifier import modifiers
from ..rebuild import runtime, scheduler
from ..rebuild.stages import StageCache
from . import decimating, material_channels, showing

SUBDIVIDING = ("SUBSURF", "MULTIRES")
# A mesh with no height map counts as dense above the first, or the second if it has no images.
DENSE_TRIANGLES, DENSE_UNTEXTURED_TRIANGLES = 30_000, 1500
# Heights follow the edges of coarse facets only with tiny triangles. Beyond so many for each facet,
# the facets themselves make the smaller file, and are exact.
MOST_PER_FACET = 128
COARSE_FACETS = (
    "It stays its own cage, since a coarser one would need over "
    f"{MOST_PER_FACET} triangles for each of its own to follow their edges; raise the tolerance, "
    "or set Cage Triangles to get one anyway."
)

Fitting = Callable[[], Any]
"""Gives the cage its final faces, once the bake is done, and returns its `Fit`."""


@dataclass(frozen=True, kw_only=True)
class Request:
    options: Options = field(default_factory=Options)
    """With lengths in world units."""
    high: Sequence[Any] = ()
    colour: Any = None
    cage_triangles: int = 0
    """Nonzero makes a new cage with about so many."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    shows_levels: bool = True
    """If not, only the cages are shown, which is enough to write a .mtess file."""


@dataclass(frozen=True)
class Outcome:
    obj: Any
    baked: Baked
    """With errors in world units."""
    warnings: list[str]


@dataclass
class _Job:
    cage: Any
    high: list[Any]
    subdivisions: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shader: Any = None
    new_triangles: int = 0
    """About how many a new cage is to have. That is empty until the bake is done."""
    may_stay: bool = False
    """The dense mesh could be its own cage instead, if the new one is not worth it."""

    @property
    def scale(self) -> float:
        return max(float(np.linalg.norm(np.array(self.cage.matrix_world)[:3, :3], 2)), 1e-12)


def _read_shape(
    obj: Any, index: int, as_rendered: bool = False, with_weights: bool = False
) -> material_channels.Shape:
    depsgraph = runtime.quiet_depsgraph()
    if not obj.evaluated_get(depsgraph).is_evaluated:
        raise ObjectError(obj, "It is disabled in viewports; enable it first.")
    with cage_mesh(obj.evaluated_get(depsgraph), index, depsgraph, as_rendered) as mesh:
        used = [*mesh.materials, *(slot.material for slot in obj.material_slots)]
        is_mapped = any(map(material_channels.maps_normals, used))
        return material_channels.Shape(
            obj,
            snapshot.take(mesh),
            arrays.read(mesh.loop_triangles, "loops", np.int32, 3),
            arrays.read(mesh.corner_normals, "vector", np.float32, 3) if is_mapped else None,
            Weights(obj, mesh) if with_weights and obj.vertex_groups else None,
        )


def _displaces(obj: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that bring relief, if there is any."""
    modifier = modifiers.main_modifier(obj)
    values = (modifiers.read_values(modifier) if modifier else {}) | dict(given)
    if any(values.get(name) for name in ("height", "from_material")):
        return {"from_material": values.get("from_material", False)}
    has_node = any(materials.displacement_output(slot.material) for slot in obj.material_slots)
    if has_node and "from_material" not in given:
        return {"from_material": True}
    return {"phong": values["phong"]} if values.get("phong") else {}


def _subdivisions(obj: Any) -> list[Any]:
    """The subdividing modifiers right above ours, whose work the micro-mesh takes over."""
    modifier, found = modifiers.main_modifier(obj), []
    for each in reversed(obj.modifiers[: obj.modifiers.find(modifier.name) if modifier else None]):
        if each.type not in SUBDIVIDING:
            break
        found.append(each)
    return found


def _cage_count(obj: Any, request: Request) -> int:
    """How many triangles a new cage should have, or 0 if the object is a cage as it is."""
    if request.high:
        return 0
    if request.cage_triangles:
        return request.cage_triangles
    if _displaces(obj, request.settings) or _subdivisions(obj) or obj.data.shape_keys:
        return 0
    shape = _read_shape(obj, len(obj.modifiers))
    shaders = filter(None, map(material_channels.surface_shader, shape.used_materials()))
    textured = request.colour or any(
        node.type.startswith("TEX_") for each in shaders for node in materials.upstream(each)
    )
    dense = len(shape.corners) > (DENSE_TRIANGLES if textured else DENSE_UNTEXTURED_TRIANGLES)
    return suitable_count(len(shape.corners)) if dense else 0


def _check(obj: Any, request: Request) -> None:
    modifier = modifiers.main_modifier(obj)
    if obj.mode != "OBJECT" or obj.library or obj.data.library or obj.data.override_library:
        raise MicrotessError(
            "Only a local mesh in Object Mode can be baked; switch modes or make it local."
        )
    if obj in request.high:
        raise MicrotessError("The dense mesh is the cage itself; choose another, or none.")
    if modifier and modifiers.read_values(modifier)["micromesh"] and not request.high:
        raise MicrotessError("It shows a micro-mesh already; turn Micro-Mesh off to bake anew.")


def _set_up(obj: Any, values: Mapping[str, Any], undoing: ExitStack) -> Work[None]:
    if modifier := modifiers.main_modifier(obj):
        undoing.callback(modifiers.write_values, modifier, modifiers.read_values(modifier))
    yield from editing.add([obj], values)
    if modifier is None:
        undoing.callback(editing.remove, [modifiers.main_modifier(obj)])


def _for_all_views(obj: Any) -> dict[str, Any]:
    modifier = modifiers.main_modifier(obj)
    by_view = modifier and modifiers.read_values(modifier)["mode"] in BY_VIEW
    return {"mode": "edge_length"} if by_view else {}


def _prepare(
    obj: Any, request: Request, undoing: ExitStack, passing: ExitStack, stays: bool
) -> Work[_Job]:
    """`stays` makes the object its own cage, however dense it is."""
    job, relief = _Job(obj, list(request.high)), _displaces(obj, request.settings)
    if count := 0 if stays else _cage_count(obj, request):
        may_stay = not (request.cage_triangles or differs_in_renders(obj, len(obj.modifiers)))
        for armature in [
            each for each in obj.modifiers if each.type == "ARMATURE" and each.show_viewport
        ]:
            armature.show_viewport = False
            passing.callback(setattr, armature, "show_viewport", True)
        if relief:
            yield from _set_up(obj, {**request.settings, **relief, **_for_all_views(obj)}, undoing)
        elif _for_all_views(obj):
            # An earlier bake has left its mode, which would only divide flat faces.
            yield from _set_up(obj, {"mode": "fixed", "factor": 1}, undoing)
        yield 0
        job = _Job(decimating.empty_cage(obj), [obj], new_triangles=count, may_stay=may_stay)
        undoing.callback(lambda cage: bpy.data.batch_remove([cage, cage.data]), job.cage)
        for armature in job.cage.modifiers:
            passing.callback(setattr, armature, "show_viewport", armature.show_render)
        job.notes += ["The new cage has no shape keys."] * bool(obj.data.shape_keys)
    job.notes += [COARSE_FACETS] * stays
    job.subdivisions = _subdivisions(job.cage)
    # The result is only needed where it is itself the dense mesh.
    values = {"factor": 1} if job.high or not relief else relief | _for_all_views(obj)
    yield from _set_up(
        job.cage, {**request.settings, "micromesh": False, "primitive": "faces", **values}, undoing
    )
    return job


def _dense_shapes(
    objects: Sequence[Any], with_weights: bool = False
) -> Work[list[material_channels.Shape]]:
    ours, shapes = list(modifiers.all_modifiers(objects)), []
    with scheduler.full_density(ours):
        yield from settling.settle(ours)
        for obj in objects:
            # Our own result fits only the cage that the viewport has.
            shapes.append(
                _read_shape(obj, len(obj.modifiers), not modifiers.modifiers_of(obj), with_weights)
            )
    return shapes


def _in_space_of(cage: Any, shapes: Sequence[material_channels.Shape]) -> tuple[Array, Array]:
    positions: list[Array] = []
    triangles = []
    for shape in shapes:
        matrix = np.array(cage.matrix_world.inverted_safe() @ shape.obj.matrix_world)
        triangles.append(
            shape.snapshot.topology.corner_vertices[shape.corners] + sum(map(len, positions))
        )
        points = shape.snapshot.pose.positions
        positions.append(points if shape.obj == cage else points @ matrix[:3, :3].T + matrix[:3, 3])
    return np.concatenate(positions), np.concatenate(triangles)


def _appearance(
    job: _Job, shapes: Sequence[material_channels.Shape], request: Request, settings: Settings
) -> Work[Appearance | None]:
    appearance = yield from material_channels.read(
        shapes, job.cage, request.colour, settings, job.notes
    )
    shaders = {
        material_channels.surface_shader(material)
        for each in shapes
        for material in each.used_materials()
    }
    if len(shaders) == 1 and (shader := shaders.pop()) and shader.type == "BSDF_PRINCIPLED":
        job.shader = shader
    return appearance


def _decimated_source(job: _Job, request: Request) -> Work[tuple[Dense, Fitting]]:
    shapes = yield from _dense_shapes(job.high, with_weights=True)
    settings = modifiers.read_settings(modifiers.main_modifier(job.cage))
    appearance = yield from _appearance(job, shapes, request, settings)
    (shape,) = shapes
    positions = shape.snapshot.pose.positions
    triangles = shape.snapshot.topology.corner_vertices[shape.corners]
    if not len(triangles):
        raise MicrotessError("The mesh has no faces; choose another.")
    first = yield from Decimation.of(positions, triangles, job.new_triangles)
    # One level all over has no tolerance to refine for.
    is_final = request.options.level is not None
    source = Dense(
        first.base_mesh(on_grid=is_final),
        positions,
        triangles,
        appearance,
        job.cage.name,
        None if is_final else first,
        MOST_PER_FACET * len(triangles) if job.may_stay else math.inf,
    )
    return source, lambda: decimating.fill_cage(
        job.cage, source.base_mesh, shape.weights, (source.decimation or first).vertices
    )


def _source(job: _Job, request: Request) -> Work[tuple[Relief | Dense, Fitting]]:
    if job.new_triangles:
        return (yield from _decimated_source(job, request))
    obj, modifier = job.cage, modifiers.main_modifier(job.cage)
    index, skipped = obj.modifiers.find(modifier.name), len(job.subdivisions)
    if differs_in_renders(obj, index - skipped):
        raise MicrotessError(
            "A modifier above gives renders another cage; apply it, or match its settings."
        )
    shape = _read_shape(obj, index - skipped)
    cuts = shape.corners[np.diff(shape.snapshot.topology.face_offsets)[shape.faces] > 3]
    cache = StageCache(runtime.current().maps)
    inputs = showing.surface_inputs(modifier, cache, cuts=cuts, skipped=skipped)
    relief, settings = inputs.relief, inputs.scene.settings
    surface = inputs.surface.build(cache)
    subdivided = any(each.show_viewport or each.show_render for each in job.subdivisions)
    # A micro-mesh's own Phong would round a machined part all over.
    traced = subdivided or surface.cage.has_machined_creases
    if job.high or traced:
        surface = showing.surface_inputs(
            modifier, cache, cuts=cuts, skipped=skipped, smooth=True, phong=0.0
        ).posed_surface.build(cache)
    corners = surface.cage.patch_corners[:, :3]
    if job.high:
        shapes = yield from _dense_shapes(job.high)
    elif traced and (relief.layers or settings.phong):
        with scheduler.full_density([modifier]):
            yield from settling.settle([modifier])
            shapes = [_read_shape(obj, index + 1)]
    else:
        shapes = [
            _read_shape(obj, index, True) if traced else dataclasses.replace(shape, corners=corners)
        ]

    appearance = yield from _appearance(job, shapes, request, settings)
    fit = micromeshes.Fit(
        micromeshes.faces_identity(
            shape.snapshot.topology.face_offsets, shape.snapshot.topology.corner_vertices
        ),
        corners,
        cuts,
        stack.own_vertices(obj),
    )
    if job.high or traced:
        yield 0
        return Dense(
            BaseMesh.of(surface, own_normals=True), *_in_space_of(obj, shapes), appearance, obj.name
        ), lambda: fit
    job.notes += relief.notes
    unfiltered = None
    if request.options.level is None and relief.layers:
        sharp = showing.surface_inputs(modifier, cache, cuts=cuts, skipped=skipped, filter=0.0)
        unfiltered = sharp.surface.build(cache)
    return Relief(surface, relief.layers, relief.face_layers, appearance, unfiltered), lambda: fit


def _finish(job: _Job, baked: Baked, packed: micromeshes.Packed) -> Outcome:
    baked = dataclasses.replace(
        baked, rms_error=baked.rms_error * job.scale, max_error=baked.max_error * job.scale
    )
    report = {
        name: getattr(baked, name) for name in ("rms_error", "max_error", "rays", "missed_rays")
    }
    for each in job.subdivisions:
        each.show_viewport = each.show_render = False
    if not job.new_triangles and not job.cage.data.materials and baked.micromesh.colouring:
        # An empty slot for the faces, so that they look as before when Micro-Mesh is turned off.
        job.cage.data.materials.append(None)
    showing.install(job.cage, packed, report, job.shader)
    for dense in job.high:
        dense.hide_render = True
        if dense.name in bpy.context.view_layer.objects:
            dense.hide_set(True)
    return Outcome(job.cage, baked, [*job.notes, *baked.warnings])


def _local(options: Options, scale: float) -> Options:
    tolerance, step = (each and each / scale for each in (options.tolerance, options.height_step))
    return dataclasses.replace(options, tolerance=tolerance, height_step=step)


class _Attempt:
    """An object that is set up for its bake, which can be undone by itself."""

    def __init__(self, obj: Any, request: Request, undoing: ExitStack, passing: ExitStack) -> None:
        self._obj, self._request = obj, request
        self._undoing, self._passing = (
            each.enter_context(ExitStack()) for each in (undoing, passing)
        )

    def set_up(self, stays: bool = False) -> Work[None]:
        with naming(self._obj):
            self.job = yield from _prepare(
                self._obj, self._request, self._undoing, self._passing, stays
            )
            self._source, self.fit = yield from _source(self.job, self._request)

    def draft(self) -> Work[Draft]:
        options = _local(self._request.options, self.job.scale)
        try:
            return (yield from draft(self.job.cage.name, self._source, options))
        except OutOfProportion:
            self._passing.close()
            self._undoing.close()
        finally:
            del self._source
        yield from self.set_up(stays=True)
        return (yield from self.draft())


def _packed(
    objects: Sequence[Any], request: Request
) -> Work[list[tuple[_Job, Baked, micromeshes.Packed]]]:
    """All of the objects' bakes that can fail or be cancelled."""
    done: list[tuple[_Job, Baked, micromeshes.Packed]] = []
    with ExitStack() as undoing, ExitStack() as passing:
        attempts, drafts = [_Attempt(obj, request, undoing, passing) for obj in objects], []
        for number, attempt in enumerate(attempts):
            progress = 0.1 * number / len(objects)
            yield from during(progress, progress, attempt.set_up())
        for number, attempt in enumerate(attempts):
            start, end = (0.1 + 0.7 * part / len(objects) for part in (number, number + 1))
            drafts.append((yield from during(start, end, attempt.draft())))
        yield 0.8
        results = with_palettes(drafts, request.options)
        # Their colours are several times as large as all that is left.
        drafts.clear()
        for baked, attempt in zip(results, attempts, strict=True):
            yield 0.9 + 0.1 * len(done) / len(objects)
            done.append((attempt.job, baked, micromeshes.Packed.of(baked.micromesh, attempt.fit())))
        undoing.pop_all()
    return done


def bake(objects: Sequence[Any], request: Request) -> Work[list[Outcome]]:
    """Bakes and shows the objects' micro-meshes. Objects that share a mesh are baked once."""
    for obj in objects:
        with naming(obj):
            _check(obj, request)
    firsts = list({obj.data: obj for obj in reversed(objects)}.values())[::-1]
    done = yield from _packed(firsts, request)
    jobs = [job for job, _, _ in done]
    outcomes = [_finish(*each) for each in done]
    cages = {first.data: job.cage for first, job in zip(firsts, jobs, strict=True)}
    twins = [_share(obj, cages[obj.data]) for obj in objects if obj not in firsts]
    shown = [job.cage for job in jobs] + twins
    for each in () if request.shows_levels else shown:
        modifiers.write_values(modifiers.main_modifier(each), {"mode": "fixed", "level": 0})
    meshes.select_only(shown)
    # Past this point there is nothing left to cancel.
    finish(settling.settle([modifiers.main_modifier(each) for each in shown]))
    return outcomes


def _share(obj: Any, cage: Any) -> Any:
    """Shows the cage's micro-mesh on, or in place of, another user of the baked mesh."""
    if obj.data != cage.data:
        original, obj = obj, decimating.stand_in_for(obj, cage.data)
        original.hide_render = True
        original.hide_set(True)
    for each in _subdivisions(obj):
        each.show_viewport = each.show_render = False
    showing.show(obj)
    return obj
