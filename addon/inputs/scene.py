"""What a result depends on besides the cage: cameras, images, materials and placing."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from microtess import MicrotessError, Settings
from microtess.core import Array
from microtess.settings import MAX_LEVEL
from microtess.views import PlacedView

from ..modifier import modifiers
from ..rebuild.runtime import activity
from . import cameras, micromeshes, relief


class Surroundings:
    """Quick to gather, so it can be watched."""

    def __init__(
        self, evaluated: Any, settings: Settings, depsgraph: Any, store: Any, final: bool
    ) -> None:
        self.settings, self.store = settings, store
        self.block: Any = micromeshes.required_block(evaluated) if settings.micromesh else None
        if self.block and settings.makes_lines:
            raise MicrotessError("A micro-mesh has no isolines; choose Faces or Points.")
        self.parts = [] if self.block else relief.find_parts(evaluated, settings, depsgraph)
        self.views: list[PlacedView] = []
        self.path_outdated = False
        if settings.uses_view:
            try:
                self.views, self.path_outdated = cameras.views_for(
                    evaluated, settings, depsgraph, store, final
                )
            except cameras.NoCamera:
                if not self.block:
                    raise
                self.settings = settings = dataclasses.replace(
                    settings, mode="fixed", level=MAX_LEVEL
                )
        # Colours that suit one view are for pictures, not for meshes that are kept.
        for_a_picture = not final or (depsgraph.mode == "RENDER" and activity.rendering)
        filters = (
            self.block
            and settings.view_filter
            and settings.mode == "screen"
            and settings.view != "path"
        )
        self.filter_view = self.views[0] if filters and for_a_picture else None
        self.follows_view = settings.uses_view and settings.view != "path"
        last = evaluated.modifiers[-1] if self.block else None
        self.is_fleeting = bool(
            last
            and not final
            and self.follows_view
            and cameras.is_playing()
            and modifiers.modifiers_of(evaluated) == [last]
        )
        self.scale, stretch = _metric(tuple(tuple(row[:3]) for row in evaluated.matrix_world[:3]))
        self.stretch = stretch if settings.mode in ("edge_length", "error") else np.eye(4)
        self.density_key = cameras.as_rows(self.views).tobytes(), self.stretch.tobytes()
        in_world = any(part.settings.units == "world" for part in self.parts)
        self.key: Hashable = (
            self.density_key,
            in_world and self.scale.tobytes(),
            self.block and self.block["key"],
            self.filter_view is not None,
            *(part.stamp() for part in self.parts),
        )


@functools.lru_cache(1024)
def _metric(rows: tuple[tuple[float, ...], ...]) -> tuple[Array, Array]:
    """An object's scales, and its matrix without the turn: moving or turning changes no length."""
    linear = np.array(rows)
    if not np.isfinite(linear).all():
        raise MicrotessError("The object's transform is not finite; reset it.")
    upper = np.asarray(np.linalg.qr(linear, "r"))
    stretch = np.eye(4)
    stretch[:3, :3] = _rounded(upper * np.where(np.diag(upper) < 0, -1, 1)[:, None])
    return _rounded(np.linalg.norm(linear, axis=0)), stretch


def _rounded(values: Array) -> Array:
    """Enough to hide the noise that a turn adds."""
    step = 2 ** np.floor(np.log2(max(float(np.abs(values).max()), 1e-30)) + 0.01) / 2**17
    return np.asarray(np.round(values / step) * step + 0.0)
