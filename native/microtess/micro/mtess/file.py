"""Reads and writes .mtess files. docs/mtess.md is the specification."""

import dataclasses
import io
import json
import lzma
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...core import Array
from ...errors import MicrotessError
from ...settings import MAX_LEVEL, SETTINGS, STORED_TRIANGLES
from ...writing import Location, write_whole
from ..lattice import Lattice
from ..micromesh import Micromesh
from ..palette import DEFAULTS, MAX_ENTRIES, Palette, in_order, width_of
from . import coding
from .motion import MotionReader, MotionWriter
from .numbers import Reader
from .table import matrix, real, reals, text, typed, whole

MAGIC = b"MTESS\r\n\x1a"
VERSION = 2
HEADER = struct.Struct("<8sIII")
MAX_BYTES = 1 << 30
MAX_TABLE_BYTES = 1 << 24
MAX_CAGE_TRIANGLES = 4_000_000
MAX_PARTS = 4096
MAX_TOTAL_ENTRIES = 1 << 22
MAX_AXES = width_of(list(DEFAULTS)) + 1
# What format 1 has no keys for.
FORMAT_1_TABLE: dict[str, Any] = {"clips": [], "rigs": []}
FORMAT_1_MODEL = {
    "normal_unit": 2047,
    "unit_scale": [1, 1, 1],
    "bands": None,
    "tolerance": 0,
    "tilts": False,
    "animation": None,
}


class Refusal(MicrotessError):
    """A reason for not loading a file, other than damage. Its text follows the file's name."""


class _Coded(NamedTuple):
    """A model, with what `coding.encode_model` has made of it."""

    model: Micromesh
    metadata: dict[str, Any]
    blocks: list[bytes]
    corners: Array


def _assemble(palettes: Sequence[Palette], models: list[_Coded], inline: bool) -> bytes:
    blocks: list[bytes] = []

    def add_block(block: bytes) -> int:
        blocks.append(block)
        return len(blocks) - 1

    motion = MotionWriter(add_block)
    table = {
        "palettes": [
            {
                "name": each.name,
                "channels": each.channels,
                "entries": len(each),
                "axes": each.keys.shape[1],
                "block": add_block(coding.encode_palette(each)) if inline else None,
            }
            for each in palettes
        ],
        "models": [
            each.metadata
            | {
                "animation": motion.add(each.model, each.corners),
                "blocks": list(map(add_block, each.blocks)),
            }
            for each in models
        ],
        "rigs": motion.rigs,
        "clips": motion.clips,
        "blocks": [(len(block), zlib.crc32(block)) for block in blocks],
    }
    encoded = json.dumps(table, separators=(",", ":")).encode()
    size = HEADER.size + len(encoded) + sum(map(len, blocks))
    if (
        size > MAX_BYTES
        or len(encoded) > MAX_TABLE_BYTES
        or max(len(models), len(palettes)) > MAX_PARTS
    ):
        raise MicrotessError(
            f"A .mtess file holds up to 1 GiB and {MAX_PARTS} models; use several."
        )
    return b"".join(
        [HEADER.pack(MAGIC, VERSION, len(encoded), zlib.crc32(encoded)), encoded, *blocks]
    )


def encode(models: Sequence[Micromesh], inline: bool = True) -> tuple[bytes, list[Array]]:
    """The file, and for each model its own corner for each of the file's. Without `inline` the
    palettes are only listed, for a host that keeps them elsewhere."""
    own = [each.colouring.palettes if each.colouring else () for each in models]
    distinct: dict[Any, Palette] = {}
    for palette in (palette for each in own for palette in each):
        distinct.setdefault(palette.content, palette)
    if (
        sum(len(each.levels) for each in models) > MAX_CAGE_TRIANGLES
        or sum(map(len, distinct.values())) > MAX_TOTAL_ENTRIES
    ):
        raise MicrotessError(
            f"A .mtess file holds up to {MAX_CAGE_TRIANGLES:,} cage triangles and "
            f"{MAX_TOTAL_ENTRIES:,} palette entries; use coarser cages or several files."
        )
    numbers = {content: number for number, content in enumerate(distinct)}
    coded = []
    for model, palettes in zip(models, own, strict=True):
        metadata, blocks, corners = coding.encode_model(model)
        metadata["palettes"] = [numbers[each.content] for each in palettes]
        coded.append(_Coded(model, metadata, blocks, corners))
    return _assemble(list(distinct.values()), coded, inline), [each.corners for each in coded]


def encode_palettes(palettes: Sequence[Palette]) -> bytes:
    return _assemble(palettes, [], True)


class _File:
    """An open .mtess file, of which only the blocks that are asked for are read."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        head = stream.read(HEADER.size)
        if head[:5] == MAGIC[:5] and not MAGIC.startswith(head[:8]):
            raise Refusal("was copied as text, which changed its bytes; copy it again as binary")
        if not head or not MAGIC.startswith(head[:8]):
            raise Refusal("is not a .mtess file; check that it is the right one")
        if size > MAX_BYTES:
            raise Refusal("is larger than the 1 GiB that a .mtess file may have; check it")
        _, version, length, checksum = HEADER.unpack(head.ljust(HEADER.size, b"\xff"))
        if version > VERSION and len(head) == HEADER.size:
            raise Refusal(f"has format {version}, from a newer Microtess; update Microtess")
        self._require(HEADER.size + length, size)
        whole(version, 1, VERSION)
        self.table = json.loads(
            self._checked(HEADER.size, whole(length, 2, MAX_TABLE_BYTES), checksum)
        )
        if version == 1:
            models = [typed(each, dict) | FORMAT_1_MODEL for each in self.table["models"]]
            self.table |= FORMAT_1_TABLE | {"models": models}
        self._blocks = typed(self.table["blocks"], list)
        sizes = [whole(length, 0, MAX_BYTES) for length, _ in self._blocks]
        self._starts = np.cumsum([HEADER.size + length, *sizes], dtype=np.int64).tolist()
        self._require(self._starts[-1], size)
        if self._starts[-1] != size:
            raise ValueError("it goes on past its end")
        self._used: set[int] = set()

    @staticmethod
    def _require(end: int, size: int) -> None:
        if end > size:
            raise Refusal("is cut short; copy or download it again")

    def _checked(self, start: int, length: int, checksum: int) -> bytes:
        self._stream.seek(start)
        block = self._stream.read(length)
        if zlib.crc32(block) != checksum:
            raise ValueError("a checksum is wrong")
        return block

    def block(self, number: Any) -> bytes:
        if whole(number, 0, len(self._blocks) - 1) in self._used:
            raise ValueError("a block is used twice")
        self._used.add(number)
        return self._checked(self._starts[number], *self._blocks[number])

    def parts(self, kind: str, size: str, most: int) -> list[Any]:
        parts = typed(self.table[kind], list)
        whole(len(parts), 0, MAX_PARTS)
        whole(sum(whole(each[size], 1, most) for each in parts), 0, most)
        return list(parts)

    def palettes(self, outside: Sequence[Palette]) -> list[Palette]:
        found = []
        for number, metadata in enumerate(self.parts("palettes", "entries", MAX_TOTAL_ENTRIES)):
            channels = tuple(metadata["channels"])
            if not channels or channels != in_order(channels):
                raise ValueError("a palette's channels are out of order")
            sizes = (
                whole(metadata["entries"], 1, MAX_ENTRIES),
                whole(metadata["axes"], 0, MAX_AXES),
            )
            found.append(
                outside[number]
                if metadata["block"] is None
                else coding.decode_palette(
                    self.block(metadata["block"]), text(metadata["name"]), channels, *sizes
                )
            )
        return found

    def model(
        self, metadata: dict[str, Any], shared: list[Palette], level: int, room: int, budget: int
    ) -> Micromesh:
        """Decodes one model up to `level`. `room` is what the models before it have left of the
        budget."""
        count = metadata["triangles"]
        blocks = metadata["blocks"]
        for name, least, most in (("vertices", 3, 3), ("steps", count, 6), ("references", 0, 3)):
            whole(metadata[name], least, most * count)
        metadata = metadata | {
            "origin": reals(metadata["origin"], 3),
            "grid": real(metadata["grid"], 0),
            "phong": real(metadata["phong"], 0, 1),
            "unit_scale": reals(metadata["unit_scale"], 3, 1e-6, 2e6),
            "normal_unit": whole(metadata["normal_unit"], 1, coding.FINEST_NORMALS),
            "own_normals": typed(metadata["own_normals"], bool),
        }
        palettes = tuple(shared[whole(each, 0, len(shared) - 1)] for each in metadata["palettes"])
        whole(sum(map(len, palettes)), 0, MAX_TOTAL_ENTRIES)
        base_mesh, levels, numbers, splits = coding.decode_cage(
            metadata, self.block(blocks[0]), len(palettes)
        )
        needed = int((4 ** np.minimum(levels, level).astype(np.int64)).sum())
        if needed <= room:
            lattice = Lattice(base_mesh.triangles, levels, most=level)
            needed = lattice.triangle_count
        if needed > room:
            raise Refusal(
                f"has at least {budget - room + needed:,} triangles, but the budget is "
                f"{budget:,}; load a lower level, or raise Max Triangles"
            )
        counts = [whole(each, 0, MAX_BYTES) for each in metadata["heights"]]
        if not len(counts) == len(blocks) - 1 == levels.max() + 1:
            raise ValueError("a level is missing")
        readers = [Reader(self.block(each)) for each in blocks[1 : lattice.top + 2]]
        heights = coding.decode_heights(lattice, counts, readers)
        colouring = None
        if palettes:
            split = Lattice(base_mesh.triangles, levels, splits, most=level)
            whole(split.size, 0, 16 * needed)
            colouring = coding.decode_colouring(split, palettes, numbers, readers)
            if typed(metadata["tilts"], bool):
                tilts = coding.decode_tilts(split, readers)
                colouring = dataclasses.replace(colouring, tilts=tilts)
        for reader in readers:
            reader.end()
        return Micromesh(
            text(metadata["name"]),
            base_mesh,
            lattice,
            heights,
            real(metadata["height_step"], 1e-30),
            colouring,
            matrix(metadata["matrix"]),
            real(metadata["tolerance"], 0),
        )


@contextmanager
def _opened(source: Location | bytes) -> Iterator[_File]:
    name = "The micro-mesh" if isinstance(source, bytes) else f"'{Path(source).name}'"
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream:
            yield _File(stream)
    except Refusal as refusal:
        raise MicrotessError(f"{name} {refusal}.") from None
    except OSError as error:
        raise MicrotessError(f"{name} cannot be read ({error.strerror}); check its name.") from None
    except MemoryError:
        raise MicrotessError(
            f"{name} needs more memory than there is; load a lower level."
        ) from None
    except (ValueError, LookupError, TypeError, RecursionError, lzma.LZMAError) as error:
        cause = f" ({error})" if type(error) is ValueError else ""
        raise MicrotessError(f"{name} is damaged{cause}; copy it or export it again.") from None


def load(
    source: Location | bytes,
    level: int = MAX_LEVEL,
    *,
    max_triangles: int = STORED_TRIANGLES,
    palettes: Sequence[Palette] = (),
) -> list[Micromesh]:
    """Loads the models from a path or a file's bytes, up to that level. `palettes` stand in for
    those that the file only lists."""
    level = SETTINGS["level"].checked(level)
    budget = SETTINGS["max_triangles"].checked(max_triangles)
    with _opened(source) as file:
        shared = file.palettes(palettes)
        motion = MotionReader(file.table, file.block)
        models = []
        room = budget
        for metadata in file.parts("models", "triangles", MAX_CAGE_TRIANGLES):
            model = file.model(metadata, shared, level, room, budget)
            animation = motion.animation(metadata["animation"], model.base_mesh)
            models.append(dataclasses.replace(model, animation=animation))
            room -= models[-1].triangle_count
        return models


def load_palettes(source: Location | bytes) -> list[Palette]:
    with _opened(source) as file:
        return file.palettes(())


def save(path: Location, models: Micromesh | Sequence[Micromesh]) -> int:
    """Writes a .mtess file, and returns its size. Equal palettes are stored once."""
    data = encode([models] if isinstance(models, Micromesh) else models)[0]
    write_whole(path, data)
    return len(data)
