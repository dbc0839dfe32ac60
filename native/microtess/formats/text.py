"""What the text formats share: lines, numbers, and errors that name a line."""

import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import core
from ..core import Array
from ..errors import MicrotessError
from ..origins import local_origin

BLOCK_SIZE = 1 << 20
LONGEST_LINE = 1 << 24
NUMBER = rb"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+"
NEWLINE, SPACE = b"\n "
Text = bytes | memoryview


class Unreadable(MicrotessError):
    """Its message is the cause and the remedy alone; callers add the file's name."""


def cut_short(how: str) -> Unreadable:
    return Unreadable(f"it is cut short ({how}); copy or export it again.")


def encoding_of(path: Path) -> str:
    """UTF-8, or the kind of Unicode that a byte-order mark names."""
    with path.open("rb") as stream:
        return json.detect_encoding(stream.read(4))


def head_of(path: Path) -> str:
    with path.open(encoding=encoding_of(path), errors="replace") as stream:
        return stream.read(1024)


@dataclass(frozen=True)
class Block:
    """Whole lines in UTF-8, without tabs or indents. `text` begins and ends with a line feed, so
    that patterns can begin with one, which is far quicker than an anchor."""

    text: bytes
    first_line: int
    is_unended: bool
    """The file ends here, in the middle of a line or without a line end."""

    def error(self, offset: int, fault: str) -> Unreadable:
        """For the line that follows the line feed at `offset`."""
        end = self.text.index(b"\n", offset + 1)
        line = self.text[offset + 1 : end][:60].decode(errors="replace").strip()
        number = self.first_line + self.text.count(b"\n", 0, offset)
        if self.is_unended and end == len(self.text) - 1:
            return cut_short(f"it ends within line {number:,}, {line!r}")
        return Unreadable(f"line {number:,}, {line!r}, {fault}; correct it or export it again.")

    @functools.cached_property
    def line_starts(self) -> Array:
        """The offset of the line feed before each line, and of the last."""
        return np.flatnonzero(np.frombuffer(self.text, np.uint8) == NEWLINE)

    def rows(self, keyword: bytes) -> tuple[Array, Array]:
        """The numbers of the lines that begin with a keyword, and how many each line has, or else
        MT_OTHER_LINE or MT_BAD_LINE."""
        values, counts = (
            np.empty(len(self.text) // 2),
            np.empty(len(self.line_starts) - 1, np.int32),
        )
        text = core.ffi.from_buffer(self.text) + 1, len(self.text) - 1
        total = core.library().mt_read_rows(
            *text, keyword, core.pointer(values), core.pointer(counts)
        )
        return values[:total], counts


def _tidied(data: bytes) -> tuple[bytes, int]:
    """The text of a block, and its number of lines."""
    text = bytearray().join([b"\n", data, b"" if data.endswith(b"\n") else b"\n"])
    length = core.ffi.new("int32_t *", len(text))
    feeds = core.library().mt_tidy_lines(core.ffi.from_buffer(text), length)
    return bytes(memoryview(text)[: length[0]]), feeds - 1


def blocks(path: Path) -> Iterator[Block]:
    """The file's lines, with any kind of line end. Bytes that are no UTF-8 pass through."""
    line = 1
    with path.open(encoding=encoding_of(path), errors="surrogateescape") as stream:
        try:
            while text := stream.read(BLOCK_SIZE):
                text += stream.readline(LONGEST_LINE)
                # OBJ continues a line after a backslash.
                while text.endswith("\\\n") and len(text) < LONGEST_LINE:
                    text += stream.readline(LONGEST_LINE) or "\n"
                if len(text) >= LONGEST_LINE:
                    raise Unreadable("it has a line of over 16 MiB; check that it is a model.")
                # DOS ends a file with Ctrl+Z.
                data = text.rstrip("\x1a").encode(errors="surrogateescape")
                is_unended = bool(data[data.rfind(b"\n") + 1 :].strip())
                data, count = _tidied(data)
                yield Block(data, line, is_unended)
                line += count
        except UnicodeError:
            raise cut_short("its UTF-16 text breaks off") from None


class DecimalMark:
    """Programs that follow a European locale write decimal commas. The first mark in a file decides
    which it has. One with both is refused, since 1,250 could then be a thousand times as much."""

    def __init__(self, numeric_line: bytes) -> None:
        """`numeric_line` is a pattern for how the lines of numbers begin."""
        self._start = rb"\n" + numeric_line
        self._mark = b""

    def to_points(self, block: Block) -> Block:
        if not self._mark and (first := re.search(self._start + rb"[^\n.,]*+([.,])", block.text)):
            self._mark = first[1]
        if self._mark != b",":
            return block
        if point := re.search(self._start + rb"[^\n.]*+\.", block.text):
            raise block.error(point.start(), "has a decimal point, but the file has commas too")
        text = re.sub(self._start + rb".*", lambda line: line[0].replace(b",", b"."), block.text)
        return Block(text, block.first_line, block.is_unended)


class Origin:
    """The local origin of a file that is read in blocks, which its first points decide."""

    def __init__(self) -> None:
        self.value: Array = np.zeros(3)
        self.is_known = False

    def subtracted_from(self, points: Array) -> Array:
        if len(points) and not self.is_known:
            self.value = local_origin(points)
            self.is_known = True
        return np.asarray(points - self.value)


def decimals_for(size: float, digits: int) -> int:
    """The places after the point that give a number of this size so many digits."""
    return min(max(digits - math.ceil(math.log10(size)), 0), 18) if 0 < size < math.inf else digits


def formatted(row: str, values: Array, decimals: int | Sequence[int] = 0) -> Iterator[Text]:
    """The rows of an array as text, in blocks. Each % of `row` stands for a column, which has at
    most so many `decimals`. A block is valid until the next."""
    lib, text, width = core.library(), row.encode(), row.count("%")
    places = np.full(width, decimals, np.int32)
    room, length = len(text) + core.constant("number_bytes") * width, core.ffi.new("int64_t *")
    step = (8 << 20) // room + 1
    buffer = np.empty(min(step, len(values)) * room, np.uint8)
    for start in range(0, len(values), step):
        part = core.as_array(values[start : start + step], float, (-1, width), "the rows")
        given = text, core.pointer(part), core.pointer(places), len(part), core.new_job()
        core.check(lib.mt_format_rows(*given, core.pointer(buffer), length), "text")
        yield buffer[: length[0]].data
