"""What has been read from images, materials, micro-meshes and windows, for all modifiers."""

from typing import Any

import numpy as np

from microtess import View
from microtess.identity import identity
from microtess.textures import Cache

from . import applied, materials, micromeshes
from .evaluated import Evaluated
from .images import ImageCache
from .instances import Instances
from .pictures import Pictures
from .snapshot import Snapshot


class Sources:
    def __init__(self) -> None:
        self.images = ImageCache()
        self.pictures = Pictures(self.images)
        self.resting_viewport: View | None = None
        """The viewport as it was when navigation last paused."""
        self._micromeshes: Cache[micromeshes.Stored] = Cache(1 << 30)
        self._instances: dict[tuple[int, float], Instances] = {}
        self._nodes: dict[tuple[int, float, int], materials.Nodes | None] = {}

    def begin_run(self) -> None:
        """Call this whenever a depsgraph may have been evaluated since the last reading."""
        self._instances, self._nodes = {}, {}

    def nodes_of(self, material: Any, depsgraph: Any) -> materials.Nodes | None:
        """Reads a material once in a run, for the first modifier that asks."""
        known, scene = self._nodes, depsgraph.scene_eval
        key = depsgraph.as_pointer(), scene.frame_float, material.session_uid
        if key not in known:
            known[key] = materials.read(material.evaluated_get(depsgraph), scene)
        return known[key]

    def instances(self, depsgraph: Any) -> Instances:
        """Walks the depsgraph once in a run, for the first modifier that asks."""
        known, key = self._instances, (depsgraph.as_pointer(), depsgraph.scene_eval.frame_float)
        if key not in known:
            known[key] = Instances(depsgraph)
        return known[key]

    def micromesh_on(self, block: Any, at: Evaluated, snapshot: Snapshot) -> micromeshes.Stored:
        """The micro-mesh for the cage as it is now. It fails if they no longer fit."""
        stored = self.micromesh(block)
        linear, flipped = applied.find(stored, at, snapshot)
        if flipped is None and np.array_equal(linear, np.eye(3)):
            return stored
        key = identity(stored.key, linear, flipped is None)

        def convert() -> tuple[micromeshes.Stored, int]:
            return applied.converted(stored, linear, flipped, key), 24 * stored.model.lattice.size

        return self._micromeshes.get(key, convert, version=None)

    def micromesh(self, block: Any) -> micromeshes.Stored:
        """The micro-mesh as it was baked."""

        def decode() -> tuple[micromeshes.Stored, int]:
            stored = micromeshes.load(block)
            return stored, 24 * stored.model.lattice.size

        return self._micromeshes.get(block["key"], decode, version=None)
