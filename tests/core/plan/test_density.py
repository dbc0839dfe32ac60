import numpy as np
import pytest

from microtess import MicrotessError, View, core, tessellate
from microtess.cage import Cage
from microtess.errors import Cancelled
from microtess.plan import Planning
from microtess.settings import Settings
from microtess.surface import Surface
from support import shapes
from support.checker import area_vectors, check_mesh, edge_lengths, open_edges

VERTICES, FACES = shapes.SQUARE


def segments_where(mesh, axis, value):
    return int((mesh.vertices[open_edges(mesh)][..., axis] == value).all(axis=1).sum())


def on_screen(view, points):
    seen = points @ view.to_camera[:3, :3].T + view.to_camera[:3, 3]
    projected = seen[..., :2] / -seen[..., 2:]
    in_frame = (np.abs(projected) < view.frame[1::2]).all(axis=-1)
    return projected * view.focal, (seen[..., 2] < 0) & in_frame


def test_distance_factors_worked_by_hand():
    # The corners are 5, 13, 13.34 and 5.83 away, so their factors are 20, 4, 3.32 and 18.34.
    view = View.look_at((0, 0, 5), (0, 0, 0), up=(0, 1, 0))
    mesh = tessellate(VERTICES * (12, 3, 1), FACES, view=view, factor=20, near=5, far=15)
    sides = [segments_where(mesh, *side) for side in ((1, 0), (0, 12), (1, 3), (0, 0))]
    assert sides == [12, 4, 11, 20]
    assert len(mesh.vertices) == sum(sides) + (12 - 1) * (12 - 1)


@pytest.mark.parametrize(("inside", "rows"), [("minimum", 4), ("average", 10), ("maximum", 16)])
def test_inside_factors_follow_the_edges(inside, rows):
    mesh = tessellate(VERTICES, FACES, factor=16, density=[0.25, 1, 1, 0.25], inside=inside)
    assert len(mesh.vertices) == 10 + 16 + 10 + 4 + (10 - 1) * (rows - 1)


@pytest.mark.parametrize(("length", "columns", "rows"), [(0.1, 20, 5), (0.013, 154, 39), (9, 1, 1)])
def test_edge_length_is_in_world_units(length, columns, rows):
    mesh = tessellate(VERTICES, FACES, edge_length=length, matrix=np.diag([2, -0.5, 7, 1]))
    assert (segments_where(mesh, 1, 0), segments_where(mesh, 0, 0)) == (columns, rows)
    assert len(mesh.faces) == pytest.approx(2 * columns * rows, rel=0.03)


def test_lengths_are_measured_on_the_displaced_surface():
    u, v = shapes.texel_centres(512)
    peak = np.exp(-((u - 0.4) ** 2 + (v - 0.6) ** 2) / 0.01)
    mesh = tessellate(VERTICES, FACES, height=peak, strength=0.6, edge_length=0.01)
    check_mesh(mesh, closed=False)
    assert np.percentile(edge_lengths(mesh), 99.5) < 0.02
    assert np.median(edge_lengths(mesh)) > 0.006


@pytest.mark.parametrize("apex", [(0, 0.04), (0.5, 0.04), (0.9, 0.1)])
def test_a_thin_triangle_is_not_cut_into_slivers(apex):
    mesh = tessellate([(0, 0, 0), (1, 0, 0), (*apex, 0)], [[0, 1, 2]], edge_length=0.01)
    check_mesh(mesh, closed=False)
    assert np.percentile(edge_lengths(mesh), 98) < 0.02 and edge_lengths(mesh).max() < 0.025
    assert len(mesh.faces) < 3.5 * (apex[1] / 2) / 0.01**2 + 400


@pytest.mark.parametrize("fov", [0.3, 0.9, 2.2])
def test_screen_mode_means_true_pixels(fov):
    view = View.look_at(
        (0.5, 0.5, 0.4 / np.tan(fov / 2)),
        (0.5, 0.5, 0),
        up=(0, 1, 0),
        fov=fov,
        resolution=(800, 800),
    )
    mesh = tessellate(VERTICES, FACES, view=view, pixels=10, outside="keep")
    assert len(mesh.faces) == pytest.approx(2 * 100**2, rel=0.15)


def landscape(**settings):
    view = settings.pop("view", None) or View.look_at(
        (500, 100, 32), (500, 1000, 30), resolution=(480, 270)
    )
    common = {"height": shapes.hills(), "strength": 30, "midlevel": 0, "pixels": 4}
    return view, tessellate(VERTICES * 1000, FACES, view=view, **common, **settings)


def test_one_quad_makes_a_landscape_that_is_fine_only_in_view():
    view, mesh = landscape()
    check_mesh(mesh, closed=False)
    assert area_vectors(mesh)[:, 2].min() > 0
    assert area_vectors(mesh)[:, 2].sum() == pytest.approx(1e6)
    points, seen = on_screen(view, mesh.vertices[mesh.edges])
    lengths = np.linalg.norm(points[:, 0] - points[:, 1], axis=1)[seen.all(axis=1)]
    assert np.percentile(lengths, 99) < 8
    assert 2 < np.median(lengths) < 4
    assert len(mesh.faces) < 0.4 * len(landscape(outside="keep")[1].faces)


def test_deleting_outside_the_view_keeps_all_that_is_seen():
    view, whole = landscape()
    cut = landscape(outside="delete")[1]
    check_mesh(cut, closed=False)
    assert area_vectors(cut)[:, 2].sum() < 0.8e6
    seen = [np.unique(m.vertices[on_screen(view, m.vertices)[1]], axis=0) for m in (whole, cut)]
    assert np.array_equal(*seen)


def test_a_narrow_view_into_the_middle_of_a_face_is_found():
    view = View.look_at(
        (330, 710, 400), (330, 710, 0), up=(0, 1, 0), fov=0.01, resolution=(200, 200)
    )
    mesh = landscape(view=view)[1]
    assert on_screen(view, mesh.vertices)[1].sum() > 0.9 * 50**2


def test_back_faces_can_be_coarser():
    vertices, faces, _ = shapes.sphere(16, 8)
    view = View.look_at((6, 0, 0), (0, 0, 0))
    x = tessellate(vertices, faces, view=view, pixels=8, coarsen_back=True).vertices[:, 0]
    plain = tessellate(vertices, faces, view=view, pixels=8).vertices[:, 0]
    assert (x > 0.4).sum() == pytest.approx((plain > 0.4).sum(), rel=0.01)
    assert (x < -0.6).sum() < 0.15 * (plain < -0.6).sum()


@pytest.mark.parametrize("factor", [1, 2, 5.5, 40])
@pytest.mark.parametrize("partition", ["integer", "fractional_odd", "fractional_even"])
def test_a_density_of_one_changes_nothing(factor, partition):
    """With weights each edge and patch is planned by itself; without, they are copies."""
    vertices, faces, uvs = shapes.sphere(4, 3)
    given = {"uvs": uvs, "height": shapes.hills(), "factor": factor, "partition": partition}
    plain = tessellate(vertices, faces, **given)
    weighted = tessellate(vertices, faces, density=np.ones(len(vertices)), **given)
    check_mesh(plain)
    for name in ("vertices", "faces", "edges", "normals", "uvs"):
        assert np.array_equal(getattr(plain, name), getattr(weighted, name)), name


def test_a_steep_fall_of_density_leaves_no_slivers():
    view = View.look_at((0.5, -0.1, 0.15), (0.5, 0.5, 0), resolution=(200, 200), fov=0.5)
    mesh = tessellate(VERTICES, FACES, factor=200, near=0.15, far=0.9, view=view)
    check_mesh(mesh, closed=False)
    corners = mesh.vertices[mesh.faces]
    sides = corners - np.roll(corners, 1, axis=1)
    doubled_areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    height_over_length = doubled_areas / (sides**2).sum(axis=2).max(axis=1)
    assert height_over_length.min() > 0.1


@pytest.mark.parametrize("tolerance", [0.03, 0.004])
@pytest.mark.parametrize("faces", [FACES, [[0, 1, 2], [0, 2, 3]]])
@pytest.mark.parametrize("uvs", [shapes.SQUARE_UVS, None], ids=["uvs", "projected"])
def test_error_mode_holds_at_every_texel(tolerance, faces, uvs):
    image = shapes.hills(96)
    image[20, 70] += 0.2
    mesh = tessellate(
        VERTICES,
        faces,
        uvs=uvs,
        height=image,
        strength=0.5,
        midlevel=0,
        tolerance=tolerance,
        matrix=np.diag([1, 1, 2, 1]),
    )
    check_mesh(mesh, closed=False)
    worst = np.abs(2 * shapes.heights_at_texels(mesh.vertices, mesh.faces, 96, 96) - image).max()
    assert 0.8 * tolerance < worst <= tolerance
    assert mesh.error == pytest.approx(worst, rel=0.1)


@pytest.mark.parametrize("projected", [False, True])
def test_error_mode_finds_one_texel_among_slivers(projected):
    """CAD programs write such slivers."""
    count = 2000
    size = 1024
    rim = np.column_stack([np.ones(count + 1), np.linspace(0, 1, count + 1)])
    points = np.vstack([(0, 0), rim, rim[-2::-1, ::-1]])
    faces = [(0, i, i + 1) for i in range(1, 2 * count + 1)]
    image = np.zeros((size, size))
    image[700, 300] = 1
    mesh = tessellate(
        np.column_stack([points, np.zeros(len(points))]),
        faces,
        uvs=None if projected else points,
        height=image,
        strength=0.01,
        midlevel=0,
        tolerance=0.001,
    )
    peak = mesh.vertices[mesh.vertices[:, 2].argmax()]
    assert peak == pytest.approx((300.5 / size, 700.5 / size, 0.01), abs=0.001)


def test_error_mode_leaves_a_slope_undivided_and_follows_phong():
    assert len(tessellate(VERTICES, FACES, height=shapes.ramp(), tolerance=0.001).faces) == 2
    vertices, faces, _ = shapes.sphere(24, 12)
    true = tessellate(vertices, faces, phong=0.5, factor=24)
    mesh = tessellate(vertices, faces, phong=0.5, tolerance=0.001)
    check_mesh(mesh)
    centres = np.linalg.norm(mesh.vertices[mesh.faces].mean(axis=1), axis=1)
    assert centres.min() > np.linalg.norm(true.vertices, axis=1).min() - 0.001


@pytest.mark.parametrize(
    "settings",
    [
        {"factor": 200_000},
        {"edge_length": 1e-9},
        {"pixels": 0.05},
        {"tolerance": 1e-5},
        {"factor": 21},
    ],
)
def test_the_budget_lowers_the_density_and_says_so(settings):
    view = View.look_at((4, 0, 1), (0, 0, 0))
    mesh = tessellate(
        *shapes.CUBE, height=shapes.hills(64), view=view, max_triangles=5000, **settings
    )
    check_mesh(mesh)
    assert 3500 < len(mesh.faces) <= 5000
    assert "budget of 5,000" in mesh.warnings[0]


@pytest.mark.parametrize("units", ["world", "object"])
def test_a_plane_that_is_scaled_along_itself_is_filtered_as_one_of_that_size(units):
    given = {"uvs": shapes.SQUARE_UVS, "height": shapes.hills(), "strength": 50, "edge_length": 20}
    built = tessellate(VERTICES * 1000, FACES, **given)
    scaled = tessellate(VERTICES, FACES, matrix=np.diag([1000, 1000, 1, 1]), units=units, **given)
    assert len(scaled.faces) == pytest.approx(len(built.faces), rel=0.02)
    assert np.std(scaled.vertices[:, 2]) == pytest.approx(np.std(built.vertices[:, 2]), rel=0.01)


def test_a_budget_that_is_just_enough_changes_nothing():
    mesh = tessellate(*shapes.CUBE, factor=10, max_triangles=1200)
    assert (len(mesh.faces), mesh.warnings) == (1200, ())


def test_a_budget_below_the_cage_is_refused():
    with pytest.raises(MicrotessError, match="at least 12 triangles"):
        tessellate(*shapes.CUBE, factor=10, max_triangles=11)


def test_planning_can_be_cancelled():
    surface = Surface(Cage(VERTICES, [0, 4], FACES[0]))
    job = core.new_job()
    job.cancel = 1
    with pytest.raises(Cancelled):
        Planning(surface, Settings(edge_length=0.001), job=job).result()


@pytest.mark.parametrize("settings", [{"factor": 20.5}, {"pixels": 9}, {"tolerance": 0.004}])
def test_threads_and_instruction_sets_give_the_same_bits(settings, monkeypatch):
    vertices, faces, uvs = shapes.sphere(24, 12)
    view = View.look_at((3, 1, 1), (0, 0, 0))
    common = {"uvs": uvs, "height": shapes.hills(), "phong": 0.6, "view": view, **settings}
    meshes = [tessellate(vertices, faces, threads=threads, **common) for threads in (1, 7)]
    new_job = core.new_job
    monkeypatch.setattr(core, "new_job", lambda threads=None: new_job(threads, baseline=True))
    meshes.append(tessellate(vertices, faces, **common))
    for name in ("vertices", "faces", "edges", "uvs", "normals"):
        assert len({getattr(mesh, name).tobytes() for mesh in meshes}) == 1


def test_a_tiny_face_with_wildly_stretched_uvs_does_not_swallow_the_budget():
    vertices = shapes.TRIANGLE[0] / 10
    uvs = [(0, 0), (21.3, 0), (0, 0)]
    mesh = tessellate(
        vertices, [[0, 1, 2]], uvs=uvs, height=shapes.hills(), strength=2, edge_length=0.4
    )
    assert len(mesh.faces) < 50
