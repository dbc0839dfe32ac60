"""A micro-mesh has the bands of the surface that it was baked from, and files keep them."""

import dataclasses

import numpy as np
import pytest

import microtess
from microtess.micro import transforming
from microtess.micro.mtess import file
from support import mtess_reader, shapes
from support.checker import check_mesh
from support.data import ROOT
from support.micro import grown_cube


def places_and_offsets(model):
    """Each vertex's place on the cage, and how far it has moved from there."""
    bare = dataclasses.replace(model, heights=0 * model.heights).expand().vertices
    return bare, model.expand().vertices - bare


def test_a_cube_of_format_1_keeps_its_blended_directions():
    (model,) = microtess.load(ROOT / "tests/files/format_1_cube.mtess")
    for each in (model, microtess.load(file.encode([model])[0])[0]):
        places, offsets = places_and_offsets(each)
        assert offsets == pytest.approx(places / 2, abs=1e-3)


@pytest.mark.parametrize("kept", [True, False], ids=["as stored", "as written now"])
def test_a_cube_of_format_2_is_upright_but_for_its_bands(kept):
    path = ROOT / "tests/files/format_2_cube.mtess"
    data = path.read_bytes() if kept else file.encode([grown_cube()])[0]
    (model,) = microtess.load(data)
    check_mesh(model.expand())
    places, offsets = places_and_offsets(model)
    assert np.abs(places + offsets).max(axis=1) == pytest.approx(1.5, abs=1e-3)
    # Away from the corners, a band half a unit wide pushes by as much as a point lies within it.
    away = np.abs(places).min(axis=1) <= 0.5
    wanted = np.sign(places) * (np.abs(places) - 0.5).clip(0)
    assert offsets[away] == pytest.approx(wanted[away], abs=1e-3)

    corners, _, heights, _ = mtess_reader.read(data)
    relief, sides, spared, _ = mtess_reader.bands(data)
    corners = np.reshape(corners, (-1, 3, 3))
    is_crease = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).ravel() < 2.1
    assert (relief, sides, any(spared)) == ([0, 0.5], is_crease.astype(int).tolist(), False)
    assert heights == pytest.approx([0.5] * len(heights), abs=1e-3)


def test_the_bands_go_along_with_a_mirror_a_scale_and_a_flip():
    """Negative heights need wider bands than positive ones, so a lost sign would show."""
    model = grown_cube(shapes.hills(16) - 0.2)

    def points(each):
        found = each.points[each.lattice.finest]
        return found[np.argsort(found @ (1, np.pi**2, np.e**5))]

    mirror = np.diag([-2.0, 2, 2])
    mirrored = transforming.transformed(model, mirror)[0]
    assert mirrored.expand().vertices == pytest.approx(model.expand().vertices @ mirror, abs=1e-5)
    assert points(transforming.flipped(model)) == pytest.approx(points(model), abs=1e-5)


def test_a_file_of_another_pose_keeps_the_pose_of_the_bands():
    """The bands of a cube that has grown threefold are three times as wide, and push as far."""
    model = grown_cube()
    data = file.encode([model.posed(3 * model.base_mesh.positions)])[0]
    assert 3 * mtess_reader.bands(data)[3] == pytest.approx(mtess_reader.read(data)[0], abs=1e-3)
    places, offsets = places_and_offsets(microtess.load(data)[0])
    away = np.abs(places).min(axis=1) <= 1.5
    wanted = np.sign(places) * (np.abs(places) / 3 - 0.5).clip(0)
    assert offsets[away] == pytest.approx(wanted[away], abs=1e-3)
