"""The print preset on random machined parts."""

import os

import numpy as np
import pytest

from microtess import Settings, tessellate
from microtess.plan import Plan, Planning
from microtess.presets import PRESETS
from support import errors, shapes, solids
from support.checker import check_mesh, volume

SOLIDS = int(os.environ.get("MICROTESS_SOLIDS", "20"))


def random_map(random):
    u, v = shapes.texel_centres(16)
    studs = np.hypot(u - 0.5, v - 0.5) < 0.3
    return (np.ones((2, 2)), shapes.hills(16, random.integers(99)), studs * 1.0)[random.integers(3)]


def noting(plans, fill):
    return lambda plan, *arguments: plans.append(plan) or fill(plan, *arguments)


# The last two have had a fold that was a few steps of a float wide.
@pytest.mark.parametrize("seed", sorted({*range(SOLIDS), 364, 1143}))
def test_a_print_is_closed_and_uncrossed_and_its_spared_faces_stay(seed, monkeypatch):
    plans = []
    monkeypatch.setattr(Plan, "fill", noting(plans, Plan.fill))
    random = np.random.default_rng(seed)
    vertices, faces = solids.random_solid(random, solids.KINDS[seed % len(solids.KINDS)])
    rising = solids.unit_normals(vertices, faces)[:, 2]
    settings = {
        **PRESETS["print"].values,
        "height": random_map(random),
        "strength": random.uniform(0.2, 1.2),
        "uv_scale": random.uniform(1, 2.5),
        "tolerance": 0.1,
        "filter": 0,
        "skip_top": random.choice([0, 5]),
        "fade": random.choice([0, 0, 1]),
    }
    masked = random.random(len(faces)) < random.choice([0, 0, 0.1])
    mesh = tessellate(vertices, faces, flat=True, face_mask=~masked, **settings)

    check_mesh(mesh)
    assert mesh.error <= settings["tolerance"]
    assert not len(solids.crossing_triangles(mesh.vertices, mesh.faces))
    assert not any("still cross" in warning for warning in mesh.warnings)
    spared = masked | (rising < -0.999) | ((rising > 0.999) & (settings["skip_top"] > 0))
    solids.assert_in_place(mesh, vertices, faces, spared)
    assert mesh.vertices[:, 2].min() > -1e-5
    # Studs may all miss a narrow part, but the other maps must have left relief.
    growth = volume(mesh) / volume(tessellate(vertices, faces, factor=1))
    assert growth > (1.005 if settings["height"][0, 0] else 0.9999)

    # Only its own plan knows how a surface was lowered.
    plan = plans[0]
    if plan.outcome["lowered"]:
        plan = Planning(plan.surface, Settings(mode="error", tolerance=0.1)).result()
    factor = min(int((60_000 / len(faces)) ** 0.5), 63)
    assert errors.true_error(plan, factor, 0.1, most_on_walls=0.1) <= 0.1
