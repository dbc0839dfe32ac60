import numpy as np
import pytest

from microtess import MicrotessError, View, pattern, tessellate
from support import shapes
from support.checker import area_vectors, check_mesh, open_edges, volume

PARTITIONS = ["integer", "pow2", "fractional_odd", "fractional_even"]


@pytest.mark.parametrize("factor", [1, 2, 3, 7, 64, 65, 200, 500])
def test_a_quad_becomes_a_grid_at_any_factor(factor):
    mesh = tessellate(*shapes.SQUARE, factor=factor)
    check_mesh(mesh, closed=False)
    assert len(mesh.faces) == 2 * factor**2
    assert len(open_edges(mesh)) == 4 * factor
    assert np.abs(mesh.vertices * factor - np.round(mesh.vertices * factor)).max() < 0.02


@pytest.mark.parametrize("factor", [1, 2, 5, 64, 500])
def test_a_triangle_gets_the_hardware_count(factor):
    mesh = tessellate(*shapes.TRIANGLE, factor=factor)
    check_mesh(mesh, closed=False)
    assert len(open_edges(mesh)) == 3 * factor
    assert len(mesh.faces) == pytest.approx(3 * factor**2 // 2, rel=0.02 * (factor > 64))


@pytest.mark.parametrize("partition", ["integer", "fractional_odd", "fractional_even"])
def test_a_patch_has_the_hardware_points(partition):
    mesh = tessellate(*shapes.SQUARE, factor=5.3, partition=partition)
    expected = pattern("quad", [5.3] * 6, partition).points
    assert np.allclose(
        np.unique(mesh.vertices[:, :2], axis=0), np.unique(expected, axis=0), atol=2e-5
    )


@pytest.mark.parametrize(("factor", "segments"), [(5, 8), (8, 8), (300, 512)])
def test_pow2_rounds_up(factor, segments):
    assert len(tessellate(*shapes.SQUARE, factor=factor, partition="pow2").faces) == 2 * segments**2


@pytest.mark.parametrize("factor", [1, 2, 5, 6, 130])
def test_quad_output_pairs_the_whole_grid(factor):
    mesh = tessellate(*shapes.SQUARE, factor=factor, quads=True)
    check_mesh(mesh, closed=False)
    assert len(mesh.faces) == factor**2
    assert (mesh.faces >= 0).all()


@pytest.mark.parametrize("quads", [False, True])
@pytest.mark.parametrize("partition", PARTITIONS)
def test_random_factors_keep_a_closed_cage_closed(partition, quads):
    random = np.random.default_rng(PARTITIONS.index(partition))
    vertices, faces, uvs = shapes.sphere(5, 4)
    for factor in (1.5, 2, 3, 6, 12, 30, 100):
        mesh = tessellate(
            vertices,
            faces,
            uvs=uvs,
            height=shapes.hills(),
            phong=random.uniform(),
            density=random.uniform(size=len(vertices)) ** 2,
            factor=factor,
            partition=partition,
            inside=random.choice(["average", "minimum", "maximum"]),
            quads=quads,
        )
        check_mesh(mesh)
        assert len(mesh.vertices) - len(mesh.edges) + len(mesh.faces) == 2


@pytest.mark.parametrize("partition", PARTITIONS)
def test_random_cameras_and_lengths_keep_it_closed(partition):
    random = np.random.default_rng(5)
    vertices, faces, uvs = shapes.sphere(4, 3)
    for _ in range(4):
        stretched = vertices * 2 ** random.uniform(-3, 1, 3)
        view = View.look_at(
            stretched[4] + random.normal(0, 0.2, 3), (0, 0, 0), resolution=(160, 90)
        )
        common = {"uvs": uvs, "height": shapes.hills(), "partition": partition, "view": view}
        for settings in ({"pixels": 4}, {"edge_length": 0.03}, {"factor": 90, "far": 1, "near": 0}):
            mesh = tessellate(stretched, faces, **common, **settings)
            check_mesh(mesh)
            assert len(mesh.vertices) - len(mesh.edges) + len(mesh.faces) == 2


@pytest.mark.parametrize("shape", [shapes.TRIANGLE, shapes.SQUARE])
@pytest.mark.parametrize("partition", ["fractional_odd", "fractional_even"])
def test_factors_just_past_a_whole_row_leave_no_flat_or_flipped_triangle(shape, partition):
    random = np.random.default_rng(2)
    for whole in (1, 2, 3, 6, 30, 33):
        for excess in (1e-5, 1e-4, 0.006, 0.0165, 0.04):
            for density in (None, random.choice([0, 1], len(shape[0])) * 2.0):
                mesh = tessellate(
                    *shape,
                    factor=whole + excess,
                    partition=partition,
                    density=density,
                    inside="minimum",
                )
                assert area_vectors(mesh)[:, 2].min() > 1e-8


@pytest.mark.parametrize("settings", [{"factor": 1}, {"factor": 4}, {"tolerance": 0.01}])
def test_split_vertices_are_welded(settings):
    vertices, faces, uvs = shapes.sphere()
    common = {"uvs": uvs, "height": shapes.hills(), "phong": 1, **settings}
    check_mesh(tessellate(*shapes.soup(vertices, faces), **common))


@pytest.mark.parametrize("width", [1e-3, 1e-5, 1e-6, 1e-9, 0])
def test_error_mode_ends_on_a_sliver_that_lies_on_another(width):
    """Game levels have these. The two may share no inner edge, so each of those gets a vertex."""
    vertices = [(0, 0, 0), (1, 0, 0), (0.37, width, 0), (0.5, -1, 0)]
    mesh = tessellate(
        vertices,
        [(0, 1, 2), (0, 1, 2), (1, 0, 3)],
        height=shapes.hills(100),
        tolerance=0.0005,
        max_triangles=100_000,
    )
    assert mesh.warnings == () and mesh.error <= 0.0005


def test_slivers_that_lie_on_each_other_leave_their_neighbour_level():
    vertices = [(0, 0, 0), (1, 0, 0), (0.37, 0, 0), (0.5, -1, 0)]
    mesh = tessellate(
        vertices, [(0, 1, 2), (0, 1, 2), (1, 0, 3)], height=np.ones((8, 8)), strength=0.1, factor=37
    )
    assert mesh.vertices[mesh.vertices[:, 1] < -1e-4, 2] == pytest.approx(0.05)


def test_closed_parts_that_touch_stay_apart():
    vertices, faces = shapes.CUBE
    mesh = tessellate(
        np.vstack([vertices, np.add(vertices, (2, 0, 0))]), np.vstack([faces, faces + 8]), factor=1
    )
    check_mesh(mesh)
    assert len(mesh.vertices) == 16


@pytest.mark.parametrize("corner", range(4))
@pytest.mark.parametrize("dent", [0.2, 0.5])
@pytest.mark.parametrize("factor", [1, 6])
def test_a_concave_quad_does_not_fold(corner, dent, factor):
    vertices = np.roll([[0, 0, 0], [1, 0, 0], [dent, dent, 0], [0, 1, 0]], corner, axis=0)
    areas = area_vectors(tessellate(vertices, [[0, 1, 2, 3]], factor=factor))[:, 2]
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(dent)


@pytest.mark.parametrize("settings", [{"factor": 1}, {"factor": 3}, {"tolerance": 0.003}])
@pytest.mark.parametrize("faces", [[[0, 1, 2], [2, 1, 0]], [[0, 1, 2, 3], [3, 2, 1, 0]]])
def test_back_to_back_faces_repeat_no_edge_or_face(faces, settings):
    mesh = tessellate(shapes.SQUARE[0][: len(faces[0])], faces, height=shapes.hills(), **settings)
    check_mesh(mesh)
    assert len(np.unique(np.sort(mesh.faces, axis=1), axis=0)) == len(mesh.faces)


def test_a_pole_of_high_valence():
    vertices, faces, uvs = shapes.sphere(3000, 2)
    mesh = tessellate(vertices, faces, uvs=uvs, height=shapes.hills(), phong=1, factor=2)
    check_mesh(mesh)
    assert volume(mesh) > 0


def test_random_garbage_gives_a_valid_mesh():
    random = np.random.default_rng(3)
    for trial in range(60):
        vertices = random.integers(0, 3, (12, 3)).astype(float)
        faces = random.integers(0, 12, (14, 4))
        faces[random.uniform(size=14) < 0.5, 3] = -1
        settings = [{"factor": 1}, {"factor": 3}, {"edge_length": 0.1}, {"tolerance": 0.05}][
            trial % 4
        ]
        mesh = tessellate(
            vertices,
            faces,
            height=shapes.hills(16),
            phong=trial % 3 / 2,
            flat=trial % 5 == 0,
            **settings,
        )
        check_mesh(mesh, closed=False, oriented=False, solid=False, loose=True)
        assert mesh.normals is None or np.allclose(
            np.linalg.norm(mesh.normals, axis=-1), 1, atol=1e-4
        )


def test_an_empty_mesh_stays_empty():
    mesh = tessellate([], [], factor=4)
    assert (len(mesh.vertices), len(mesh.faces)) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"vertices": [[0, 0, np.nan], [1, 0, 0], [1, 1, 0], [0, 1, 0]]}, "not finite"),
        ({"vertices": np.zeros((4, 2))}, "N x 3"),
        ({"vertices": [["a"] * 3] * 4}, "vertices must be numbers"),
        ({"faces": [[0, 1, 2, 4]]}, "out of range"),
        ({"faces": [[0, -1, 2, 3]]}, "out of range"),
        ({"faces": [[0, 1, 2, 2**32]]}, "too large"),
        ({"faces": [[0.0, 1.0, 2.0]]}, "whole numbers"),
        ({"faces": [[0, 1, 2, 3, 0]]}, "3 or 4 corners"),
        ({"uvs": np.zeros((3, 2))}, "UVs must be 4 x 2"),
        ({"mask": [1, 2]}, "mask must be 4"),
        ({"height": np.full((4, 4), np.inf)}, "not finite"),
        ({"height": np.zeros((0, 4))}, "1 to 32768"),
        ({"height": np.zeros((4, 4)), "projection": "uv"}, "no UV map"),
        ({"vertices": np.multiply(shapes.SQUARE[0], 3e38), "tolerance": 1}, "too far for Error"),
        ({"mode": "screen"}, "needs a camera"),
        ({"factor": -1}, "at least 1"),
        ({"factor": float("nan")}, "finite number"),
        ({"near": 5, "far": 2}, "greater than near"),
        ({"colour": 1}, "no setting 'colour'"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(MicrotessError, match=cause):
        tessellate(**{"vertices": shapes.SQUARE[0], "faces": shapes.SQUARE[1], **arguments})


@pytest.mark.parametrize("settings", [{"factor": 7}, {"factor": 100}, {"edge_length": 0.013}])
def test_neighbours_get_the_same_uvs_to_the_bit(settings):
    vertices, faces, _ = shapes.sphere(5, 4)
    uvs = np.random.default_rng(0).uniform(size=(len(vertices), 2))
    mesh = tessellate(vertices, faces, uvs=uvs, height=shapes.hills(), strength=0.03, **settings)
    of_vertices = np.empty((len(mesh.vertices), 2), np.float32)
    of_vertices[mesh.faces] = mesh.uvs
    assert np.array_equal(of_vertices[mesh.faces], mesh.uvs)


@pytest.mark.parametrize("partition", ["integer", "fractional_odd", "fractional_even"])
def test_quads_are_convex_on_a_flat_cage(partition):
    random = np.random.default_rng(1)
    for trial in range(120):
        vertices, faces = shapes.SQUARE if trial % 2 else shapes.TRIANGLE
        vertices = (vertices + random.uniform(-0.15, 0.15, vertices.shape)) * (1, 1, 0)
        density = {
            "factor": {
                "factor": random.uniform(1, 9),
                "density": random.uniform(0.3, 2, len(vertices)),
            },
            "length": {"edge_length": random.uniform(0.05, 0.8)},
        }["factor" if trial % 4 < 2 else "length"]
        mesh = tessellate(vertices, faces, quads=True, partition=partition, **density)
        quads = mesh.vertices[mesh.faces[mesh.faces[:, 3] >= 0]].astype(float)
        sides = np.roll(quads, -1, axis=1) - quads
        assert (np.cross(np.roll(sides, 1, axis=1), sides)[..., 2] > 0).all(), (trial, density)


def test_a_cap_on_segments_is_said():
    needle = np.array([(0, 0, 0), (1, 0, 0), (1, 3e-6, 0), (0, 3e-6, 0)])
    mesh = tessellate(needle, [range(4)], edge_length=3.5e-6)
    assert len(mesh.warnings) == 1 and "capped at 262,144 segments" in mesh.warnings[0]
