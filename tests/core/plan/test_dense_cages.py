"""Cages of many small faces, which are planned and filled in bundles, and on several threads."""

import numpy as np
import pytest

from microtess import Settings, core, tessellate
from microtess.cage import Cage
from microtess.layers import ProgramLayer
from microtess.plan import Planning
from microtess.program.compiler import compile_layer
from microtess.program.displacement import Displacement
from microtess.program.leaves import POSITION, Attribute, column_of
from microtess.surface import Surface
from microtess.tessellation import height_layers
from support import shapes
from support.checker import area_vectors, check_mesh, edge_lengths, open_edges


def grid(side, cut_share=0.0):
    """The unit square in quads, of which a share is cut into triangles."""
    j, i = np.divmod(np.arange((side + 1) ** 2), side + 1)
    first = np.flatnonzero((i < side) & (j < side))
    faces = []
    for quad, share in zip(
        (first[:, None] + (0, 1, side + 2, side + 1)).tolist(),
        np.random.default_rng(0).uniform(size=side**2),
        strict=True,
    ):
        faces += [[*quad[:3], -1], [quad[0], *quad[2:], -1]] if share < cut_share else [quad]
    return np.column_stack([i / side, j / side, 0 * i]), np.array(faces)


@pytest.mark.parametrize("cut_share", [0, 0.3, 1])
def test_small_patches_lie_on_the_map_and_keep_the_length(cut_share):
    vertices, faces = grid(40, cut_share)
    hills = shapes.hills(32)
    given = {"strength": 0.5, "midlevel": 0, "filter": 0, "extension": "extend"}
    mesh = tessellate(
        vertices, faces, uvs=vertices[:, :2], height=hills, edge_length=0.014, **given
    )
    check_mesh(mesh, closed=False)
    x, y, z = mesh.vertices.T
    assert z == pytest.approx(0.5 * shapes.bilinear(hills, x, y), abs=1e-5)
    assert mesh.uvs == pytest.approx(mesh.vertices[mesh.faces][..., :2], abs=1e-6)
    assert np.isin(mesh.vertices[open_edges(mesh)][..., :2], (0, 1)).any(axis=-1).all()
    # A diagonal of a sloping cell is the longest edge.
    assert np.percentile(edge_lengths(mesh), 99) < 2 * 0.014
    geometric = np.zeros_like(mesh.normals)
    np.add.at(geometric, mesh.faces, area_vectors(mesh)[:, None])
    geometric /= np.linalg.norm(geometric, axis=1, keepdims=True)
    assert np.percentile(np.sum(geometric * mesh.normals, axis=1), 1) > np.cos(np.radians(5))


def test_a_bump_within_a_small_patch_makes_it_finer():
    vertices, faces = grid(8)
    bump = np.zeros((256, 256))
    bump[106:118, 138:150] = 1
    given = {"strength": 0.1, "midlevel": 0, "filter": 0, "edge_length": 1 / 24}
    mesh = tessellate(vertices, faces, uvs=vertices[:, :2], height=bump, **given)
    counts = np.bincount(mesh.source_faces)
    assert np.flatnonzero(counts != 18).tolist() == [3 * 8 + 4] and counts.max() > 18


@pytest.mark.parametrize("settings", [{"edge_length": 0.003}, {"factor": 2, "flat": True}])
def test_waves_and_long_runs_give_the_same_bits_on_any_threads(settings):
    vertices, faces = grid(200, 0.1)
    vertices[:, 2] = 0.1 * np.sin(9 * vertices[:, 0])
    given = {"uvs": vertices[:, :2], "height": shapes.hills(), "strength": 0.1, "phong": 0.5}
    one, many = (tessellate(vertices, faces, threads=n, **given, **settings) for n in (1, 5))
    for name in ("vertices", "faces", "edges", "uvs", "normals"):
        assert np.array_equal(getattr(one, name), getattr(many, name)), name
    assert len(one.vertices) - len(one.edges) + len(one.faces) == 1


@pytest.mark.parametrize("factor", [1, 2, 3, 5])
def test_a_program_gives_each_patch_of_a_bundle_its_own_inputs(factor):
    vertices, faces = grid(12, 0.3)
    used = faces >= 0
    cage = Cage(vertices, np.concatenate([[0], np.cumsum(used.sum(axis=1))]), faces[used])
    across = column_of(Attribute("corner", vertices[faces[used]].astype(np.float32)), 0)
    layer = compile_layer(Displacement(across * across * POSITION[1]), None, Settings())
    assert isinstance(layer, ProgramLayer)
    plan = Planning(Surface(cage, layers=[layer]), Settings(mode="fixed", factor=factor)).result()
    filled = plan.allocate(["positions"])
    plan.fill(filled)
    x, y, z = filled["positions"].T
    assert z == pytest.approx(x * x * y, abs=1e-6)


def test_a_small_cage_whose_relief_asks_for_much_is_planned_in_full():
    # The flat square asks for 20,000 triangles, so it is first tried at once, on a low budget.
    vertices, faces = shapes.SQUARE
    u, v = shapes.texel_centres(512)
    waves = np.sin(4 * np.pi * u) + np.sin(4 * np.pi * v)
    layers = height_layers(waves, shapes.SQUARE_UVS, Settings(strength=1))
    surface = Surface(Cage(vertices, [0, 4], faces[0]), layers=layers)
    plan = Planning(surface, Settings(edge_length=0.01), job=core.new_job(2)).result()
    assert plan.density_scale == 1 and plan.triangles > 500_000
