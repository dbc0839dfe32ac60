"""What a game export is asked for."""

from dataclasses import dataclass

from ..errors import MicrotessError
from ..formats.kinds import GLTF, USD

MOST_LODS = 8
MAP_SIZES = range(16, 16385)
WITH_MAPS = (*GLTF, ".fbx", ".obj", *USD)
WITH_LEVELS = (*WITH_MAPS, ".abc")


@dataclass(frozen=True)
class Options:
    lods: int = 1
    """The number of levels of each mesh."""
    normal_map: int = 0
    """The side of the maps, or 0 for none."""

    def __bool__(self) -> bool:
        return self != Options()

    def check(self, kind: str | None, has_frames: bool) -> None:
        """Refuses what cannot be written, in this format if it is known."""
        if not 1 <= self.lods <= MOST_LODS:
            raise MicrotessError(f"There can be 1 to {MOST_LODS} levels, not {self.lods}.")
        if self.normal_map and self.normal_map not in MAP_SIZES:
            raise MicrotessError(
                f"A normal map has {MAP_SIZES[0]} to {MAP_SIZES[-1]} pixels a side, not "
                f"{self.normal_map}."
            )
        if self and has_frames:
            raise MicrotessError(
                "Levels of detail and normal maps are made for one frame; leave out the frames, "
                "and use .glb or .fbx to keep the animation."
            )
        for is_wanted, kinds, what in (
            (self.lods > 1, WITH_LEVELS, "levels of detail"),
            (self.normal_map, WITH_MAPS, "normal maps"),
        ):
            if is_wanted and kind and kind not in kinds:
                raise MicrotessError(f"A {kind} file gets no {what}; use .glb, .fbx, .obj or .usd.")
