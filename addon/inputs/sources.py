"""What has been read from a file's images, micro-meshes and windows, for all modifiers to share."""

from typing import Any

from microtess import View
from microtess.textures import Cache

from . import micromeshes
from .images import ImageCache


class Sources:
    def __init__(self) -> None:
        self.images = ImageCache()
        self.resting_viewport: View | None = None
        """The viewport as it was when navigation last paused."""
        self._micromeshes: Cache[micromeshes.Stored] = Cache(1 << 30)

    def micromesh(self, block: Any) -> micromeshes.Stored:
        def decode() -> tuple[micromeshes.Stored, int]:
            stored = micromeshes.load(block)
            return stored, 24 * stored.model.lattice.size

        return self._micromeshes.get(block["key"], decode, version=None)
