"""Wavefront OBJ, and its MTL files."""

import os
import re
from pathlib import Path

import numpy as np

from ..core import Array
from .text import (
    NUMBER,
    SPACE,
    Block,
    DecimalMark,
    Origin,
    Unreadable,
    blocks,
    cut_short,
)

SLASH = ord("/")
_INDEX = rb"-?+\d{1,10}+"
_CORNER = rb"%s(?:/(?:%s)?+(?:/(?:%s)?+)?+)?+" % (_INDEX, _INDEX, _INDEX)
_LINES = (
    rb"v(?: ++%s){3,}+" % NUMBER,
    rb"f(?: ++%s)++" % _CORNER,
    rb"vt(?: ++(?:-?1\.#\w++|%s|-?(?i:nan)))++" % NUMBER,
    # Programs spell the normal of a face without area in many ways.
    rb"vn(?: ++[!-~]++){3,}+",
    rb"(?!(?:v|vt|vn|f)[ \n])[A-Za-z_][A-Za-z_\d]*+(?:[ :].*)?+",
    rb"",
)
BAD_LINE = re.compile(rb"\n(?!(?:%s) *+\n|\Z)" % b"|".join(_LINES))
VERTEX = re.compile(rb"\nv +(\S+) +(\S+) +(\S+)")
WHOLE_LAST_LINE = re.compile(rb"(?!v[tn]? |f )\S.*|f +(\S+)(?: +\S+)+ +(\S+) *")
MAP = re.compile(
    rb"\n((?i:map_\w+|bump|refl|disp|norm) +"
    rb"(?:-\w+(?: +(?:%s|on|off|[rgbmlz]|sphere|cube_\w+)(?= ))+ +)*)(.*)" % NUMBER
)


def clean(source: Path, copy: Path) -> tuple[Array, list[str]]:
    """Writes a plain copy, with its materials beside it. Returns the origin that was subtracted,
    and warnings."""
    mark, origin = DecimalMark(rb"v[tn]? "), Origin()
    vertices, libraries, warnings = 0, [], []
    with copy.open("wb") as stream:
        stream.write(b"mtllib materials.mtl")
        for block in blocks(source):
            block = mark.to_points(_plain(block))
            if bad := BAD_LINE.search(block.text):
                raise block.error(bad.start(), "is no vertex, face or other statement of OBJ")
            vertices = _check_faces(block, vertices)
            if block.is_unended:
                warnings += _check_end(block)
            libraries += re.findall(rb"\nmtllib +(.*)", block.text)
            text = re.sub(rb"\nmtllib .*", b"", block.text)
            if not origin.is_known:
                origin.subtracted_from(np.array(VERTEX.findall(text), float).reshape(-1, 3))
            stream.write(_moved(text, -origin.value)[:-1])
        stream.write(b"\n")
    if not vertices:
        raise Unreadable("it has no vertices; check that it is an OBJ model.")
    with copy.with_name("materials.mtl").open("wb") as stream:
        for library in _libraries(source, libraries, warnings):
            stream.write(_materials(library, warnings))
    return origin.value, list(dict.fromkeys(warnings))


def _moved(text: bytes, offset: Array) -> bytes:
    if not offset.any():
        return text
    x, y, z = offset.tolist()
    return VERTEX.sub(
        lambda v: b"\nv %.14g %.14g %.14g" % (float(v[1]) + x, float(v[2]) + y, float(v[3]) + z),
        text,
    )


def _plain(block: Block) -> Block:
    """The block without comments and continued lines, and with keywords in lower case."""
    text = re.sub(rb"\n(?:V[TN]?|F) ", lambda keyword: keyword[0].lower(), block.text)
    if b"#" in text:
        # Names may have a # in them.
        text = re.sub(rb"\n((?:v[tn]?|f) [^\n#]*+(?<= ))?+#.*", rb"\n\1", text)
    text = text[:-1].replace(b"\\\n", b" ") + b"\n"
    return Block(text, block.first_line, block.is_unended)


def _check_faces(block: Block, vertices_before: int) -> int:
    """Refuses a face whose vertices are not all above it, which Blender would leave out. Returns
    the number of vertices up to the block's end."""
    raw, starts = np.frombuffer(block.text + b"\n", np.uint8), block.line_starts
    keyword = np.where(raw[starts[:-1] + 2] == SPACE, raw[starts[:-1] + 1], 0)
    vertices = vertices_before + np.cumsum(keyword == ord("v"))
    is_face, lengths = keyword == ord("f"), np.diff(starts)
    faces = raw[: starts[-1]][np.repeat(is_face, lengths)]
    in_number = (faces > SPACE) & (faces != SLASH) & (faces != ord("f"))
    before = np.flatnonzero(~in_number[:-1] & in_number[1:])
    is_vertex = faces[before] != SLASH
    numbers = np.where(in_number, faces, np.uint8(SPACE)).tobytes()
    indices = Block(b"\n%s\n" % numbers, 0, False).rows(b"")[0][is_vertex]
    face_of = np.searchsorted(np.cumsum(lengths[is_face]), before[is_vertex], side="right")
    lines = np.flatnonzero(is_face)[face_of]
    wrong = lines[(indices == 0) | (np.abs(indices) > vertices[lines])]
    if len(wrong):
        raise block.error(starts[wrong[0]], "names a vertex that is not defined above it")
    return int(vertices[-1])


def _check_end(block: Block) -> list[str]:
    """OBJ does not mark its end. A last line without a line end is the only sign of a cut."""
    line = block.text[:-1].rpartition(b"\n")[2]
    if not line:
        return []
    whole = WHOLE_LAST_LINE.fullmatch(line)
    if not whole or (whole[1] and whole[1].count(b"/") != whole[2].count(b"/")):
        raise cut_short(f"it ends with {line[:60].decode(errors='replace')!r}")
    return ["The file has no line end after its last line; check that it was not cut short."]


def _find(folder: Path, name: bytes) -> Path | None:
    """The file that a model names, be it with Windows' slashes and disregard of case, or by a path
    on its author's machine."""
    written = Path(name.decode(errors="replace").strip(' "').replace("\\", "/"))
    # A model from elsewhere must not make Windows log in to a server that it names.
    places = [] if written.as_posix().startswith("//") else [folder / written]
    for path in (*places, folder / written.name):
        # Exporters write underscores for spaces.
        spellings = {path.name.lower(), path.name.lower().replace("_", " ")}
        try:
            alike = [each for each in path.parent.iterdir() if each.name.lower() in spellings]
        except (OSError, ValueError):
            continue
        if found := [each for each in (path, *sorted(alike)) if each in alike and each.is_file()]:
            return found[0]
    return None


def _libraries(source: Path, lines: list[bytes], warnings: list[str]) -> list[Path]:
    """The MTL files. A line names one, perhaps with spaces in its name, or else several."""
    found: list[Path | None] = []
    for line in dict.fromkeys(lines):
        whole = _find(source.parent, line)
        found += [whole] if whole else [_find(source.parent, name) for name in line.split()]
    # A renamed model often still names its old library.
    found.append(_find(source.parent, os.fsencode(source.stem) + b".mtl"))
    if lines and not any(found):
        name = lines[0].decode(errors="replace").strip()
        warnings.append(f"The materials in '{name}' are missing; put that file beside the model.")
    return list(dict.fromkeys(filter(None, found)))


def _materials(library: Path, warnings: list[str]) -> bytes:
    """An MTL file as plain text, with the absolute paths of its maps."""

    def located(statement: re.Match[bytes]) -> bytes:
        path = _find(library.parent, statement[2])
        if path:
            return b"\n" + statement[1] + os.fsencode(path.absolute())
        name = statement[2].decode(errors="replace").strip()
        # Blender would look for tiles by itself.
        if "<UDIM>" in name:
            return b"\n" + statement[1] + os.fsencode(library.parent.absolute() / name)
        warnings.append(f"The map '{name}' is missing; put it beside the model.")
        return b""

    mark = DecimalMark(rb"(?:K[adse]|N[si]|T[rf]|P[rmsc]|d) ")
    try:
        return b"".join(MAP.sub(located, mark.to_points(each).text) for each in blocks(library))
    except Unreadable as error:
        raise Unreadable(f"in '{library.name}', {error}") from None
