"""A bake keeps its tolerance everywhere and reports its true error, by Blender's own search."""

import bpy
import numpy as np
import pytest

import microtess
from microtess.micro import sources
from microtess.micro.dense import source as dense
from microtess.progress import finish
from microtess_addon.inputs import micromeshes
from microtess_addon.micro import baking
from support import shapes
from support.baking import distances
from support.checker import arrays
from support.micro import bake_square, ball
from support.scenes import change, image, points, primitive, result, unit_square, values_of

ops = bpy.ops.microtess
# No sample of any level falls on a texel of this size, and the surface has a kink at each.
SIZE = 13


def rough():
    values = np.random.default_rng(0).random((SIZE, SIZE)) * 0.3
    values[4, 8] = 1
    return values


def true_points(values, strength):
    """Every texel's centre, and seven points between each two."""
    steps = np.arange(8 * SIZE + 1) / (8 * SIZE)
    u, v = (each.ravel() for each in np.meshgrid(steps, steps))
    return np.column_stack([u, v, strength * shapes.bilinear(values, u, v)])


def through_a_file(baked, folder):
    microtess.save(folder / "baked.mtess", baked.micromesh)
    return microtess.load(folder / "baked.mtess")[0].expand(normals=False)


@pytest.mark.parametrize(("tolerance", "strength"), [(None, 0.004), (5e-4, 0.03)])
def test_the_tolerance_holds_between_samples(tolerance, strength, tmp_path):
    """A grid of many cells is sampled little more finely than the map."""
    baked = bake_square(3, height=rough(), strength=strength, midlevel=0, tolerance=tolerance)
    gaps = distances(through_a_file(baked, tmp_path), true_points(rough(), strength))
    assert not baked.warnings and gaps.max() <= (tolerance or 2**0.5 / 1e4)
    assert baked.max_error == pytest.approx(gaps.max(), rel=0.15)
    assert baked.rms_error == pytest.approx(np.sqrt(np.mean(gaps**2)), rel=0.2)


def test_the_default_tolerance_takes_levels_beyond_those_that_were_sampled():
    """One spike in a fine map, which is sampled once a texel."""
    values = np.zeros((250, 250))
    values[99, 170] = 1
    baked = bake_square(25, height=values, strength=0.004, midlevel=0)
    u, v = (np.array([170.5, 99.5]) + np.mgrid[-2:2:33j, -2:2:33j].reshape(2, -1).T).T / 250
    wanted = np.column_stack([u, v, 0.004 * shapes.bilinear(values, u, v)])
    gaps = distances(baked.micromesh.expand(), wanted)
    assert gaps.max() <= 2**0.5 / 1e4 and baked.max_error == pytest.approx(gaps.max(), rel=0.1)
    assert np.median(baked.micromesh.levels) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"level": 2}, None),
        ({"level": 5}, None),
        ({"max_triangles": 5000}, "raise Max Triangles"),
        ({"tolerance": 1e-4, "height_step": 4e-3}, "height step"),
    ],
)
def test_an_error_beyond_the_tolerance_is_reported_as_it_is(options, cause):
    baked = bake_square(height=rough(), strength=0.03, midlevel=0, **options)
    gaps = distances(baked.micromesh.expand(), true_points(rough(), 0.03))
    assert gaps.max() > 5e-4 and baked.max_error == pytest.approx(gaps.max(), rel=0.05)
    assert cause in baked.warnings[0] if cause else not baked.warnings
    assert baked.micromesh.triangle_count <= options.get("max_triangles", 1e6)


def test_a_curved_cage_with_a_seam_keeps_it(tmp_path):
    """The ramp jumps at the seam, which is bridged and must not count as an error."""
    vertices, faces, uvs = ball()
    shaped = {"uvs": uvs, "height": shapes.ramp(16), "strength": 0.05, "phong": 0.7}
    baked = microtess.bake(vertices, faces, tolerance=1e-3, **shaped)
    truth = microtess.tessellate(vertices, faces, factor=21, filter=0, **shaped).vertices
    off_the_seam = (np.abs(truth[:, 1]) > 0.1) | (truth[:, 0] < -0.1)
    gaps = distances(through_a_file(baked, tmp_path), truth[off_the_seam])
    assert not baked.warnings and 3e-4 < gaps.max() <= baked.max_error * 1.05 <= 1e-3
    assert baked.micromesh.lattice.top <= 7


def test_the_edges_of_a_dense_mesh_are_kept_both_ways():
    high = primitive("ico_sphere", subdivisions=2, rotation=(0.3, 0.2, 0.1))
    bpy.ops.object.transform_apply()
    cage = primitive("uv_sphere", segments=8, ring_count=6)
    ops.bake(high=high.name, tolerance=0.003)
    change(cage, mode="fixed")
    ours, theirs = arrays(result(cage)), arrays(high.data)
    shares = np.linspace(0, 1, 41)[:, None, None]
    on_edges = shares * theirs.vertices[theirs.edges[:, 0]]
    on_edges += (1 - shares) * theirs.vertices[theirs.edges[:, 1]]
    inward = distances(ours, on_edges.reshape(-1, 3))
    outward = distances(theirs, ours.vertices[ours.edges[::5]].mean(axis=1))
    largest = max(inward.max(), outward.max())
    assert largest <= 0.003
    assert micromeshes.block_of(cage)["report"]["max_error"] == pytest.approx(largest, rel=0.1)


def hooked_ball():
    """With hooks that curl over, a fin that is thinner than its faces, and a mushroom."""
    obj = primitive("ico_sphere", True, subdivisions=5)
    places = points(obj).astype(float)
    for axis in np.random.default_rng(0).normal(size=(6, 3)):
        axis /= np.linalg.norm(axis)
        rise = np.exp(-np.square(places - axis).sum(axis=1, keepdims=True) / 0.008)
        places += 0.25 * rise * axis + 0.3 * rise**3 * np.cross(axis, (0, 0, 1))
    places[(np.abs(places[:, 1]) < 1e-3) & (places[:, 2] > 0.7), 2] += 0.2
    cap = places[:, 2] < -0.98
    places[cap] = places[cap] * (2.5, 2.5, 1.05)
    obj.data.vertices.foreach_set("co", places.ravel())
    obj.data.update()
    return obj


def crumpled_sheet():
    """Its faces pass through one another, and some are turned over or have no area."""
    obj = primitive("grid", True, x_subdivisions=30, y_subdivisions=30)
    bpy.ops.object.modifier_apply(modifier=obj.modifiers.new("Triangulate", "TRIANGULATE").name)
    places = points(obj).astype(float)
    near = np.linalg.norm(places, axis=1) < 0.3
    places[near] += np.random.default_rng(1).normal(size=(near.sum(), 3)) * 0.06
    places[[40, 41, 42]] = places[40]
    obj.data.vertices.foreach_set("co", places.ravel())
    obj.data.update()
    return obj


@pytest.mark.parametrize("make", [hooked_ball, crumpled_sheet])
def test_a_new_cage_is_refined_where_heights_cannot_follow(make, tmp_path, monkeypatch):
    monkeypatch.setattr(dense, "LEAST_TRIANGLES", 5000)
    obj, tolerance = make(), 0.003
    theirs = arrays(obj.data)
    colours = np.column_stack([np.abs(theirs.vertices) / 2, np.ones(len(theirs.vertices))])
    obj.data.color_attributes.new("Col", "FLOAT_COLOR", "POINT").data.foreach_set(
        "color", colours.ravel()
    )
    ops.bake(tolerance=tolerance, cage_triangles=150)
    cage = bpy.context.object
    assert 150 < len(cage.data.polygons) < len(theirs.triangles) / 2
    change(cage, mode="fixed")
    assert values_of(result(cage), "Color")[:, :3].max() == pytest.approx(colours[:, :3].max(), 0.1)
    ops.export_mtess(filepath=str(tmp_path / "baked.mtess"))
    random = np.random.default_rng(2)

    def scattered(mesh):
        corners = mesh.vertices[random.choice(mesh.triangles, 15_000)]
        return np.einsum("nk,nkj->nj", random.dirichlet((0.4, 0.4, 0.4), len(corners)), corners)

    for ours in (
        arrays(result(cage)),
        arrays(microtess.load(tmp_path / "baked.mtess")[0].expand()),
    ):
        assert distances(ours, np.vstack([theirs.vertices, scattered(theirs)])).max() <= tolerance
        assert distances(theirs, scattered(ours)).max() <= tolerance
    assert micromeshes.block_of(cage)["report"]["max_error"] <= tolerance


@pytest.mark.parametrize("kind", ["creases", "vectors", "uneven scale"])
def test_it_holds_where_the_source_moves_along_other_directions(kind):
    hills = shapes.hills(8)
    if kind == "vectors":
        obj = unit_square()
        u, v = shapes.texel_centres(8)
        bulge = (np.minimum(u, v) > 0.1) * (np.maximum(u, v) < 0.9)
        values = image(np.dstack([0.5 * bulge, 0 * u, hills]), True)
        shaped = {"height": values.name, "displacement": "OBJECT", "midlevel": 0}
    else:
        obj = (
            primitive("cube")
            if kind == "creases"
            else primitive("ico_sphere", True, subdivisions=1)
        )
        obj.scale = (1, 1, 1 if kind == "creases" else 0.5)
        shaped = {"height": image(hills, True).name, "units": "WORLD", "projection": "TRIPLANAR"}
    ops.add(**shaped, strength=0.08, factor=19, filter=0)
    wanted = points(obj)
    ops.bake(tolerance=0.002)
    change(obj, mode="fixed")
    gaps = distances(result(obj), wanted)
    assert gaps.max() <= micromeshes.block_of(obj)["report"]["max_error"] * 1.05 <= 0.002


@pytest.mark.parametrize("kind", ["default", "inside out", "spared"])
def test_a_flat_shaded_cube_keeps_it_without_rays(kind, monkeypatch):
    monkeypatch.delattr(sources.Relief, "_trace")
    obj = primitive("cube")
    if kind == "inside out":
        obj.data.flip_normals()
    shaped = {"skip_bottom": 10, "fade": 0.5} if kind == "spared" else {}
    # The sides agree, since each mesh bridges a jump over its own spacing.
    values = image(np.pad(shapes.hills(4), 1, constant_values=0.8), True)
    shaped |= {"projection": "TRIPLANAR", "strength": 0.01 if kind == "default" else 0.04}
    ops.add(height=values.name, midlevel=0.2, factor=47, filter=0, **shaped)
    wanted = points(obj)
    ops.bake(**({} if kind == "default" else {"tolerance": 1e-3}))
    change(obj, mode="fixed")
    report = micromeshes.block_of(obj)["report"]
    tolerance = 12**0.5 / 1e4 if kind == "default" else 1e-3
    assert distances(result(obj), wanted).max() <= report["max_error"] * 1.05 <= tolerance
    assert report["triangles"] < 3e5


def test_coarse_facets_stay_their_own_cage_unless_one_is_asked_for(monkeypatch):
    """Heights would follow the edges of this crumpled ball only with millions of triangles."""
    monkeypatch.setattr(dense, "LEAST_TRIANGLES", 50_000)
    obj = primitive("uv_sphere", segments=40, ring_count=21)
    places = points(obj) * np.random.default_rng(0).uniform(0.99, 1.01, (len(obj.data.vertices), 1))
    obj.data.vertices.foreach_set("co", places.ravel())
    fine = primitive("ico_sphere", True, subdivisions=6, location=(3, 0, 0))
    outcomes = finish(baking.bake([obj, fine], baking.Request()))
    assert set(bpy.context.scene.objects.keys()) == {obj.name, fine.name, f"{fine.name} Micro"}
    assert outcomes[0].obj == obj and not obj.hide_render and fine.hide_render
    assert "Cage Triangles" in outcomes[0].warnings[0] and not outcomes[1].warnings
    assert outcomes[0].baked.micromesh.triangle_count == 1600
    assert points(obj) == pytest.approx(places, abs=1e-6)

    monkeypatch.setattr(baking, "MOST_PER_FACET", 1)
    change(obj, micromesh=False)
    request = baking.Request(cage_triangles=200, options=baking.Options(tolerance=0.01))
    assert len(finish(baking.bake([obj], request))[0].obj.data.polygons) < 400
