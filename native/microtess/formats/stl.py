"""STL, as text and binary."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import core
from ..core import Array
from .text import (
    Block,
    DecimalMark,
    Origin,
    Unreadable,
    blocks,
    cut_short,
    decimals_for,
    formatted,
    head_of,
)

HEADER_SIZE = 84
RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
FACET = "facet normal % % %\nouter loop\n" + 3 * "vertex % % %\n" + "endloop\nendfacet\n"


def clean(source: Path, copy: Path) -> tuple[Array, list[str]]:
    """Writes a binary copy. Returns the origin that was subtracted, and warnings."""
    origin, count = Origin(), 0
    with copy.open("wb") as stream, np.errstate(over="ignore", invalid="ignore"):
        stream.write(bytes(HEADER_SIZE))
        for corners in _triangles(source):
            records = np.zeros(len(corners) // 3, RECORD)
            records["corners"] = origin.subtracted_from(corners).reshape(-1, 3, 3)
            stream.write(records.tobytes())
            count += len(records)
        stream.seek(HEADER_SIZE - 4)
        stream.write(count.to_bytes(4, "little"))
    if not count:
        raise Unreadable("it has no triangles; check that it is an STL model.")
    return origin.value, []


def move(source: Path, target: Path, origin: Array) -> None:
    """Writes text, since binary STL has only 32-bit floats."""
    decimals = [7] * 3 + [decimals_for(np.abs(origin).max(), 14)] * 9
    with target.open("wb") as stream:
        stream.write(b"solid model\n")
        for records in _records(source, _stated_count(source)):
            corners = (records["corners"] + origin).reshape(-1, 9)
            stream.writelines(formatted(FACET, np.hstack([records["normal"], corners]), decimals))
        stream.write(b"endsolid model\n")


def _stated_count(path: Path) -> int:
    with path.open("rb") as stream:
        return int.from_bytes(stream.read(HEADER_SIZE)[-4:], "little")


def _triangles(path: Path) -> Iterator[Array]:
    """Blocks of corners, three rows for each triangle."""
    size, stated, head = path.stat().st_size, _stated_count(path), head_of(path).lower()
    held = (size - HEADER_SIZE) // RECORD.itemsize
    # Binary files may begin with "solid" too.
    is_text = "\0" not in head and ("solid" in head or "facet" in head)
    if is_text and size != HEADER_SIZE + stated * RECORD.itemsize:
        return _from_text(path)
    if size < HEADER_SIZE:
        raise cut_short(f"it has only {size} bytes")
    if held < stated:
        raise cut_short(f"it has {held:,} of {stated:,} triangles, or is no STL file")
    # Programs that stream leave the count at 0, and others pad the file with zeros.
    if stated and any(each["corners"].any() for each in _records(path, held, stated)):
        raise Unreadable(
            f"it has {held:,} triangles, but its header says {stated:,}; export it again."
        )
    return (each["corners"].reshape(-1, 3) for each in _records(path, stated or held))


def _records(path: Path, end: int, first: int = 0) -> Iterator[Array]:
    with path.open("rb") as stream:
        stream.seek(HEADER_SIZE + first * RECORD.itemsize)
        for start in range(first, end, 1 << 16):
            yield np.fromfile(stream, RECORD, min(end - start, 1 << 16))


def _from_text(path: Path) -> Iterator[Array]:
    mark, waiting, last = DecimalMark(rb"vertex "), np.empty((0, 3)), b""
    for block in blocks(path):
        block = mark.to_points(Block(block.text.lower(), block.first_line, block.is_unended))
        corners, is_vertex = _vertices(block)
        _check_facets(block, len(waiting) + np.cumsum(is_vertex))
        corners = np.concatenate([waiting, corners])
        whole = len(corners) // 3 * 3
        waiting = corners[whole:]
        tail = block.text[max(block.text.rfind(b"\nvertex"), 0) :]
        last = b"".join(re.findall(rb"\n(vertex|facet|end *solid)", tail)[-1:]) or last
        yield corners[:whole]
    if len(waiting) or not last.endswith(b"solid"):
        raise cut_short("it does not end with 'endsolid'")


def _vertices(block: Block) -> tuple[Array, Array]:
    """The block's vertices, and whether each of its lines is one."""
    values, counts = block.rows(b"vertex")
    is_vertex = counts != core.constant("other_line")
    wrong = counts[is_vertex] != 3
    if not wrong.any() and not np.isfinite(values).all():
        wrong = ~np.isfinite(values).reshape(-1, 3).all(axis=1)
    if wrong.any():
        start = block.line_starts[:-1][is_vertex][wrong.argmax()]
        raise block.error(start, "is not a vertex of three numbers")
    return values.reshape(-1, 3), is_vertex


def _check_facets(block: Block, vertices: Array) -> None:
    """Refuses a facet that has more or fewer than three vertices. `vertices` has their number up
    to each line."""
    text, starts = block.text + bytes(4), block.line_starts
    # Four letters from each offset on, as one number.
    letters: Array = np.ndarray(len(block.text), "<u4", text, 1, 1)
    ends = np.flatnonzero(letters[starts[:-1]] == int.from_bytes(b"endl", "little"))
    wrong = vertices[ends] % 3 != 0
    wrong[1:] |= np.diff(vertices[ends]) != 3
    if wrong.any():
        raise block.error(starts[ends[wrong][0]], "ends a facet that has not three vertices")
