"""The parts that a bake measures with, against the fill and against brute force."""

import dataclasses

import numpy as np
import pytest

from microtess.cage import Cage
from microtess.micro.base_mesh import plan_levels, sampled
from microtess.micro.lattice import Lattice
from microtess.micro.measuring import Faces, Gauge
from microtess.micro.mtess import numbers
from microtess.micro.tracer import Tracer
from microtess.progress import finish
from microtess.settings import Settings
from microtess.surface import Surface
from microtess.tessellation import height_layers
from support import shapes
from support.micro import ball, grown_cube, varied


def described(corners):
    """Each face's centre and area vector, which do not depend on its first corner."""
    return np.hstack([corners.mean(axis=1), np.cross(*np.diff(corners, axis=1).swapaxes(0, 1))])


@pytest.mark.parametrize("make", [varied, lambda: grown_cube(shapes.hills(16))])
def test_samples_and_their_faces_are_the_mesh_that_the_fill_makes(make):
    model = make()
    levels = np.random.default_rng(0).integers(0, 5, len(model.levels))
    lattice = Lattice(model.base_mesh.triangles, levels)
    heights = model.lattice.refined(model.heights, lattice)[0]
    model = dataclasses.replace(model, lattice=lattice, heights=heights, colouring=None)
    mesh, faces = model.expand(), Faces.of(lattice, model.positions(), with_uvs=True)
    assert len(np.unique(faces.triangles)) == len(mesh.vertices) == model.vertex_count
    ours = described(faces.positions[faces.triangles].astype(float))
    theirs = described(mesh.vertices[mesh.faces].astype(float))
    twins = (np.square(theirs).sum(axis=1) - 2 * ours @ theirs.T).argmin(axis=1)
    assert len(set(twins)) == len(ours) == len(theirs)
    assert np.abs(ours - theirs[twins]).max() < 1e-5
    located = lattice.locate(faces.patches.repeat(3), faces.patch_uvs.reshape(-1, 2))
    assert np.array_equal(located, faces.triangles.ravel())


def test_values_are_known_only_at_the_same_points():
    triangles = ball(4, 3)[1]
    random = np.random.default_rng(0)
    old, new = (Lattice(triangles, random.integers(0, 5, len(triangles))) for _ in range(2))
    corners = random.random((triangles.max() + 1, 1))

    def linear(lattice):
        owners, (u, v) = lattice.patch_uvs[0], lattice.patch_uvs[1].T
        a, b, c = corners[triangles[owners], 0].T
        return np.round(a + u * (b - a) + v * (c - a), 12)

    found = old.known_on(new, linear(old))
    is_known = np.isin(linear(new), linear(old))
    assert 0.1 < is_known.mean() < 0.9 and np.array_equal(np.isfinite(found), is_known)
    assert found[is_known] == pytest.approx(linear(new)[is_known])


@pytest.mark.parametrize("tolerance", [2e-3, 1e-2, 1])
def test_the_sieve_changes_no_verdict(tolerance):
    """The ball has a seam, uneven levels, and detail that is finer than most of them."""
    vertices, faces, uvs = ball()
    cage = Cage(vertices, np.arange(0, faces.size + 1, 3), faces.ravel())
    settings = Settings(strength=0.03, filter=0)
    noise = np.random.default_rng(0).random((24, 24))
    surface = Surface(cage, layers=height_layers(noise, uvs.reshape(-1, 2), settings))
    triangles = cage.welded[cage.corner_vertices[cage.patch_corners[:, :3]]]
    lattice = Lattice(triangles, np.random.default_rng(1).integers(0, 6, len(triangles)))
    plan = plan_levels(surface, lattice.levels)
    (positions,) = sampled(surface, lattice, ("positions",), plan=plan)
    count = len(triangles)
    gauges = [
        Gauge(positions, tolerance, surface=surface, levels=np.full(count, 4, np.uint8))
        for _ in range(2)
    ]

    def searched(gauge, some):
        return finish(gauge.measure(some))[0].by_owner(some.patches, count)

    wanted = searched(gauges[0], Faces.of(lattice, positions, with_uvs=True))
    ((plain, doubtful, _),) = gauges[1].sieved(lattice, positions, np.ones(count, bool))
    found = plain.joined(searched(gauges[1], doubtful))
    is_clear = np.abs(wanted.largest / tolerance - 1) > 0.02
    assert len(doubtful.triangles) < lattice.triangle_count / 2
    assert np.array_equal(*((each.largest > tolerance)[is_clear] for each in (found, wanted)))
    assert found.largest.max() == pytest.approx(wanted.largest.max(), rel=0.02)
    assert found.areas.sum() == pytest.approx(wanted.areas.sum(), rel=1e-3)
    assert found.rms == pytest.approx(wanted.rms, rel=0.02)


def brute_distances(points, corners):
    offsets, sides = points[:, None, None] - corners, np.roll(corners, -1, axis=1) - corners
    shares = (offsets * sides).sum(axis=3) / np.maximum(np.square(sides).sum(axis=2), 1e-300)
    to_sides = np.linalg.norm(offsets - sides * shares.clip(0, 1)[..., None], axis=3).min(axis=2)
    normals = np.cross(sides[:, 0], sides[:, 1])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    is_over = ((np.cross(sides, offsets) * normals[:, None]).sum(axis=3) > 0).all(axis=2)
    return np.where(is_over, np.abs((offsets[:, :, 0] * normals).sum(axis=2)), to_sides).min(axis=1)


@pytest.mark.parametrize("count", [1, 5, 9000])
def test_the_tracer_finds_what_trying_every_triangle_does(count):
    """Some triangles are strips, and some are loose, slivers, points or all in one place."""
    random = np.random.default_rng(count)
    positions = np.cumsum(random.normal(size=(count + 2, 3)) * 0.2, axis=0).astype(np.float32) % 4
    positions[9::9] = (positions[8:-1:9] + positions[7:-2:9]) / 2 + 1e-5
    positions[100:400] = positions[99:100] if count > 400 else 0
    triangles = np.arange(count)[:, None] + np.arange(3)
    random.shuffle(triangles[count // 2 :])
    tracer, points = Tracer(positions, triangles), random.random((60, 3)) * 4
    wanted = brute_distances(points, positions[triangles].astype(float))
    assert tracer.nearest(points).distances == pytest.approx(wanted, abs=1e-5)
    limit = np.median(wanted)
    assert np.array_equal(tracer.nearest(points, np.full(60, limit)).triangles < 0, wanted > limit)

    a, b, c = positions[triangles].astype(float).swapaxes(0, 1)
    directions = (a + b + c)[0] / 3 - points
    normals = np.cross(b - a, c - a)
    with np.errstate(all="ignore"):
        along = ((a - points[:, None]) * normals).sum(axis=2) / (directions @ normals.T)
    met = points[:, None] + along[..., None] * directions[:, None]
    inside = [
        (np.cross(y - x, met - x) * normals).sum(axis=2) > 0 for x, y in [(a, b), (b, c), (c, a)]
    ]
    wanted = np.where(np.all(inside, axis=0), np.abs(along), np.inf).min(axis=1)
    found = tracer.cast(points, directions, np.full(60, 9))
    assert np.abs(found.distances) == pytest.approx(wanted, abs=1e-4)


def test_a_list_that_comes_in_parts_is_coded_as_one():
    values = (np.random.default_rng(0).standard_cauchy(4321) * 3).astype(np.int32)
    reader = numbers.Reader(numbers.pack_parts(np.array_split(values, 7), 1 << 30))
    assert np.array_equal(reader.take(len(values)), values)
    reader.end()
