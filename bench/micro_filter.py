"""How well a micro-mesh's colours stand in for supersampling."""

import time

import numpy as np

import microtess
from microtess import View
from microtess.core import Array

from . import scenes
from .scenes import Rows

WIDTH, HEIGHT, CELLS, TEXELS, QUADS = 640, 360, 128, 2048, 8


def _checker(x: Array, y: Array) -> Array:
    return np.asarray((np.floor(x * CELLS) + np.floor(y * CELLS)) % 2)


def _reference(view: View) -> Array:
    """From 8 x 8 rays for each pixel, with no mesh; NaN unless the square fills it."""
    left, right, bottom, top = view.frame
    x, y = np.meshgrid(
        *(
            low + (high - low) * (np.arange(8 * size) + 0.5) / (8 * size)
            for low, high, size in ((left, right, WIDTH), (bottom, top, HEIGHT))
        )
    )
    to_world = np.linalg.inv(view.to_camera)
    rays, eye = np.dstack([x, y, -np.ones_like(x)]) @ to_world[:3, :3].T, to_world[:3, 3]
    x, y = np.moveaxis(eye[:2] - rays[..., :2] * (eye[2] / rays[..., 2:]), 2, 0)
    inside = (rays[..., 2] < 0) & (np.maximum(np.abs(x - 0.5), np.abs(y - 0.5)) < 0.5)
    return np.asarray(
        np.where(inside, _checker(x, y), np.nan).reshape(HEIGHT, 8, WIDTH, 8).mean(axis=(1, 3))
    )


def _drawn(view: View, mesh: microtess.Mesh, values: Array) -> Array:
    """With one sample at each pixel's centre."""
    seen = mesh.vertices @ view.to_camera[:3, :3].T + view.to_camera[:3, 3]
    pixels = (seen[:, :2] / -seen[:, 2:] - view.frame[::2]) * view.focal - 0.5
    picture, faces = (
        np.full(WIDTH * HEIGHT, np.nan),
        mesh.faces[(seen[mesh.faces, 2] < 0).all(axis=1)],
    )
    for at, _, value in scenes.fragments(np.column_stack([pixels, values])[faces], WIDTH, HEIGHT):
        picture[at] = value
    return picture.reshape(HEIGHT, WIDTH)


def micro_checker() -> Rows:
    """A checker of 128 x 128 cells, seen at 8 degrees in a picture of 640 x 360."""
    y, x = np.divmod(np.arange((QUADS + 1) ** 2), QUADS + 1)
    first = np.flatnonzero((x < QUADS) & (y < QUADS))[:, None]
    faces = (first + np.array([0, 1, QUADS + 2, 0, QUADS + 2, QUADS + 1])).reshape(-1, 3)
    vertices, centres = np.column_stack([x, y, 0 * x]) / QUADS, (np.arange(TEXELS) + 0.5) / TEXELS
    texture = np.repeat(_checker(*np.meshgrid(centres, centres))[..., None], 3, axis=2)
    model = microtess.bake(vertices, faces, uvs=vertices[:, :2], color=texture).micromesh
    view = View.look_at((0.75, -0.6, 0.16), (0.5, 0.5, 0), resolution=(WIDTH, HEIGHT))
    truth, averaged = _reference(view), model.expand(view=view, view_filter=False)
    started = time.perf_counter()
    filtered = model.expand(view=view)
    seconds = time.perf_counter() - started
    colours = {
        "Unfiltered: the checker at each vertex": _checker(*(averaged.vertices[:, :2] + 1e-6).T),
        "Level averages": averaged.channels["color"][:, 0],
        f"View-filtered, in {1000 * seconds:.0f} ms": filtered.channels["color"][:, 0],
    }
    errors = {
        name: np.sqrt(np.nanmean((_drawn(view, averaged, each) - truth) ** 2))
        for name, each in colours.items()
    }
    yield f"{len(filtered.faces):,} triangles", "RMS error", "Against unfiltered"
    for name, error in errors.items():
        yield name, f"{error:.3f}", f"**{error / next(iter(errors.values())):.2f}x**"
