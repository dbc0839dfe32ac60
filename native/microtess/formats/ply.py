"""PLY, as text and binary."""

import functools
import itertools
import re
import shutil
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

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
)

# The struct module's code for each type, which numpy takes too.
_NAMES = dict(
    zip(
        "bBhHiIfd",
        ("char", "uchar", "short", "ushort", "int", "uint", "float", "double"),
        strict=True,
    )
)
CODES = {
    spelling: code for code, name in _NAMES.items() for spelling in (name, np.dtype(code).name)
}
BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
LONGEST_HEADER = 1 << 20
HEADER_END = re.compile(rb"[\r\n][ \t]*+end_header[ \t]*+(?:\r\n|[\r\n])", re.IGNORECASE)
INDICES = ("vertex_indices", "vertex_index", "vertex_idx", "indices")
FACES = ("face", "tristrips")
AXES = ("x", "y", "z")
ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Property:
    name: str
    code: str
    count_code: str = ""
    """The type of a list's length. A single value has none."""


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    def row_type(self, position_code: str = "") -> np.dtype[Any]:
        """That of the single values in a little-endian row, perhaps with other positions."""
        changed = dict.fromkeys(AXES, position_code) if position_code else {}
        singles = [each for each in self.properties if not each.count_code]
        return np.dtype([(each.name, "<" + changed.get(each.name, each.code)) for each in singles])


@dataclass
class Rows:
    """Some of an element's rows."""

    element: Element
    values: dict[str, Array] = field(default_factory=dict)
    sizes: Array | None = None
    """The length of each row's list of vertices."""
    indices: Array | None = None


def clean(source: Path, copy: Path) -> tuple[Array, list[str]]:
    """Writes a binary copy of the vertices, edges and faces. Returns the origin that was
    subtracted, and warnings."""
    elements, all_rows = _open(source)
    vertex = next((each for each in elements if each.name == "vertex"), None)
    if not vertex or not set(AXES) <= set(vertex.row_type().names or ()):
        raise Unreadable("its header has no vertices with x, y and z; export it again.")
    if any(each.name in FACES and each.count and not _is_kept(each) for each in elements):
        raise Unreadable("its faces have no list named 'vertex_indices'; export it again.")
    origin = Origin()
    with copy.open("wb") as stream, np.errstate(over="ignore", invalid="ignore"):
        stream.write(_header([each for each in elements if _is_kept(each)]))
        for rows in filter(lambda rows: _is_kept(rows.element), all_rows):
            if rows.element is vertex:
                points = origin.subtracted_from(np.column_stack([rows.values[a] for a in AXES]))
                rows.values |= dict(zip(AXES, points.T, strict=True))
            stream.write(_packed(rows, vertex.count))
    return origin.value, []


def move(source: Path, target: Path, origin: Array) -> None:
    """For a binary file of Blender's. Its positions become doubles."""
    with source.open("rb") as stream, target.open("wb") as moved:
        header = _binary_header(stream)
        vertex = _parse_header(header.splitlines())[1][0]
        moved.write(re.sub(rb"float( [xyz]\n)", rb"double\1", header, count=3))
        for start in range(0, vertex.count, ROWS_AT_ONCE):
            rows = np.fromfile(stream, vertex.row_type(), min(vertex.count - start, ROWS_AT_ONCE))
            rows = rows.astype(vertex.row_type("d"))
            for axis, offset in zip(AXES, origin, strict=True):
                rows[axis] += offset
            moved.write(rows.tobytes())
        shutil.copyfileobj(stream, moved)


def _is_kept(element: Element) -> bool:
    if element.name in FACES:
        return any(each.count_code and each.name in INDICES for each in element.properties)
    return element.name in ("vertex", "edge") and bool(element.row_type().names)


def _header(elements: list[Element]) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0"]
    for element in elements:
        lines.append(f"element {element.name} {element.count}")
        if element.name in FACES:
            lines.append("property list int int vertex_indices")
        else:
            row = element.row_type("f")
            lines += [f"property {_NAMES[row[name].char]} {name}" for name in row.names or ()]
    return "\n".join([*lines, "end_header\n"]).encode()


def _packed(rows: Rows, vertex_count: int) -> bytes:
    """The rows as `_header` declares them."""
    element = rows.element
    ends = [rows.values[name] for name in ("vertex1", "vertex2") if name in rows.values]
    for indices in ends if rows.indices is None else [rows.indices]:
        lowest = -1 if element.name == "tristrips" else 0
        if len(wrong := indices[~((indices >= lowest) & (indices < vertex_count))]):
            raise Unreadable(
                f"a {element.name} names vertex {wrong[0]:.0f}, but there are {vertex_count:,}, "
                "counted from 0; export it again."
            )
    if element.name in FACES:
        assert rows.sizes is not None and rows.indices is not None
        starts = np.cumsum(rows.sizes) - rows.sizes
        return np.insert(rows.indices, starts, rows.sizes).astype("<i4").tobytes()
    packed = np.empty(len(next(iter(rows.values.values()))), element.row_type("f"))
    for name, values in rows.values.items():
        packed[name] = values
    return packed.tobytes()


def _binary_header(stream: BinaryIO) -> bytes:
    """Reads the header, if it is in single bytes."""
    head = stream.read(LONGEST_HEADER)
    end = HEADER_END.search(head)
    # Where lines end in a carriage return alone, a line feed after the last is data.
    size = end.end() - (end[0].startswith(b"\r") and end[0].endswith(b"\r\n")) if end else 0
    stream.seek(size)
    return head[:size]


def _parse_header(lines: list[bytes]) -> tuple[str, list[Element]]:
    """The byte order, which text lacks, and the elements."""
    order, elements = None, list[Element]()
    for line in lines[1:-1]:
        words = line.decode(errors="replace").split()
        match [word.lower() for word in words]:
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", kind, _] if kind in BYTE_ORDERS:
                order = BYTE_ORDERS[kind]
            case ["element", name, count] if re.fullmatch("[0-9]{1,9}", count):
                elements.append(Element(name, int(count)))
            case ["property", kind, name] if elements and kind in CODES:
                name = name if name in AXES else words[-1]
                elements[-1].properties.append(Property(name, CODES[kind]))
            case ["property", "list", size, kind, name] if (
                elements and CODES.get(size, "f") not in "fd" and kind in CODES
            ):
                elements[-1].properties.append(Property(name, CODES[kind], CODES[size]))
            case _:
                raise Unreadable(
                    f"its header has the unknown line {' '.join(words)[:60]!r}; correct it or "
                    "export it again."
                )
    if order is None:
        raise Unreadable("its header names no format; check that it is a PLY model.")
    names = [(each.name, "") for each in elements]
    names += [(each.name, own.name) for each in elements for own in each.properties]
    if len(set(names)) < len(names):
        raise Unreadable("its header has one name twice; export it again.")
    return order, [each for each in elements if each.properties]


def _open(path: Path) -> tuple[list[Element], Iterator[Rows]]:
    with path.open("rb") as stream:
        header = _binary_header(stream)
    if re.search(rb"(?i)[\r\n]\s*+format\s++binary", header):
        order, elements = _parse_header(header.splitlines())
        if order:
            return elements, _binary_rows(path, len(header), order, elements)
    rest = blocks(path)
    first = next(rest, Block(b"\n", 1, False))
    if first.text.lstrip()[:3].lower() != b"ply":
        raise Unreadable("it does not begin with 'ply'; check that it is a PLY model.")
    if not (end := HEADER_END.search(first.text)):
        raise cut_short("its header has no end")
    lines = first.text[: end.end()].splitlines()
    elements = _parse_header(list(filter(None, lines)))[1]
    body = Block(first.text[end.end() - 1 :], len(lines), first.is_unended)
    return elements, _text_rows(itertools.chain([body], rest), elements)


def _gather(
    element: Element,
    starts: Array,
    ends: Array,
    read: Callable[[Array, str], Array],
    size_of: Callable[[str], int],
) -> Rows | int:
    """Takes rows apart that lie between `starts` and `ends`, in bytes or in words. `read` gives the
    values of a type at some offsets. Returns the number of a row that does not fit, if any."""
    rows, at = Rows(element), starts
    for each in element.properties:
        first = each.count_code or each.code
        if (short := at + size_of(first) > ends).any():
            return int(short.argmax())
        values, at = read(at, first), at + size_of(first)
        if not each.count_code:
            rows.values[each.name] = values
            continue
        if (wrong := ~((values >= 0) & (values <= (ends - at) // size_of(each.code)))).any():
            return int(wrong.argmax())
        sizes = values.astype(np.int64)
        if each.name in INDICES:
            within = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            rows.sizes = sizes
            rows.indices = read(np.repeat(at, sizes) + within * size_of(each.code), each.code)
            rows.indices = rows.indices.astype(float)
        at = at + sizes * size_of(each.code)
    return int((at != ends).argmax()) if (at != ends).any() else rows


def _too_few(element: Element, found: int) -> Unreadable:
    return cut_short(f"'{element.name}' has {found:,} of {element.count:,} rows")


def _words_at(words: Array, at: Array, _code: str) -> Array:
    return np.asarray(words[at])


def _text_rows(body: Iterator[Block], elements: list[Element]) -> Iterator[Rows]:
    mark, waiting, done = DecimalMark(b""), [each for each in elements if each.count], 0
    for block in map(mark.to_points, body):
        (words, counts), lines = block.rows(b""), block.line_starts
        if (bad := counts == core.constant("bad_line")).any():
            raise block.error(lines[bad.argmax()], "is not a row of numbers")
        bounds, filled = np.append(0, np.cumsum(counts)), np.flatnonzero(counts)
        while len(filled):
            if not waiting:
                raise block.error(lines[filled[0]], "is one more row than the header names")
            element = waiting[0]
            own, filled = np.split(filled, [element.count - done])
            read = functools.partial(_words_at, words)
            rows = _gather(element, bounds[own], bounds[own + 1], read, lambda _: 1)
            if isinstance(rows, int):
                raise block.error(lines[own[rows]], f"is no {element.name} as the header has it")
            yield rows
            done += len(own)
            if done == element.count:
                waiting, done = waiting[1:], 0
    if waiting:
        raise _too_few(waiting[0], done)


def _binary_rows(path: Path, offset: int, order: str, elements: list[Element]) -> Iterator[Rows]:
    data = np.memmap(path, np.uint8, "r").view(np.ndarray)

    def read(at: Array, code: str) -> Array:
        return data[at[:, None] + np.arange(struct.calcsize(code))].view(order + code)[:, 0]

    for element in elements:
        for done in range(0, element.count, ROWS_AT_ONCE):
            count = min(element.count - done, ROWS_AT_ONCE)
            bounds = _row_bounds(data, offset, count, order, element)
            bounds = bounds[bounds <= len(data)]
            if len(bounds) <= count:
                raise _too_few(element, done + len(bounds) - 1)
            rows = _gather(element, bounds[:-1], bounds[1:], read, struct.calcsize)
            if isinstance(rows, int):
                raise Unreadable(f"a {element.name} has a negative length; export it again.")
            yield rows
            offset = int(bounds[-1])


def _alike_rows(data: Array, offset: int, count: int, order: str, element: Element) -> Array | None:
    """The bounds of rows whose one list is equally long in all, as in a file of triangles."""
    sizes = [struct.calcsize(each.count_code or each.code) for each in element.properties]
    place, own = next((i, each) for i, each in enumerate(element.properties) if each.count_code)
    start, dtype = offset + sum(sizes[:place]), np.dtype(order + own.count_code.upper())
    if start + dtype.itemsize > len(data):
        return None
    length = int(np.frombuffer(data, dtype, 1, start)[0])
    step = sum(sizes) + length * struct.calcsize(own.code)
    if offset + count * step > len(data):
        return None
    lengths: Array = np.ndarray(count, dtype, data, start, step)
    return (
        offset + step * np.arange(count + 1, dtype=np.int64) if (lengths == length).all() else None
    )


def _row_bounds(data: Array, offset: int, count: int, order: str, element: Element) -> Array:
    """Where up to `count` rows begin, and where the last ends."""
    lists, tail = [], 0
    for each in element.properties:
        if each.count_code:
            # Read as unsigned, so that the offset never goes back.
            length = struct.Struct(f"{order}{tail}x{each.count_code.upper()}")
            lists.append((length.unpack_from, length.size, struct.calcsize(each.code)))
            tail = 0
        else:
            tail += struct.calcsize(each.code)
    if not lists:
        return offset + tail * np.arange(count + 1, dtype=np.int64)
    if len(lists) == 1 and (alike := _alike_rows(data, offset, count, order, element)) is not None:
        return alike
    bounds, view = [offset], data.data
    try:
        for _ in range(count):
            for unpack, size, item_size in lists:
                offset += size + item_size * unpack(view, offset)[0]
            offset += tail
            bounds.append(offset)
    except struct.error:
        pass
    return np.array(bounds, np.int64)
