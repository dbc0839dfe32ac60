"""Writes 3MF by its core specification, in millimetres."""

import html
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..core import Array
from .parts import CORE, MODEL_RELATION, Item, Material, Shape
from .text import Text, decimals_for, formatted

XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
MODEL = "3D/3dmodel.model"
CONTENT_TYPES = (
    f'{XML}<Types xmlns="{PACKAGE}/content-types">'
    '<Default Extension="rels" '
    'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="model" '
    'ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/></Types>'
)
RELATIONS = (
    f'{XML}<Relationships xmlns="{PACKAGE}/relationships">'
    f'<Relationship Id="model" Target="/{MODEL}" Type="{MODEL_RELATION}"/></Relationships>'
)
# A mesh has materials on all of its triangles or on none.
PLAIN = Material("Plain", "#CCCCCC")
MATERIALS_ID = 1
NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
MOST_BYTES_A_ROW = 90


def write(path: Path, items: list[Item]) -> None:
    items = [Item(item.name, [part.rigid() for part in item.parts]) for item in items]
    shapes = {part.shape: part.name for item in items for part in item.parts}
    rows = sum(len(shape.vertices) + len(shape.triangles) for shape in shapes)
    # Older slicers cannot read Zip64, so it is used only where it may be needed.
    is_huge = rows * MOST_BYTES_A_ROW > zipfile.ZIP64_LIMIT
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("[Content_Types].xml", CONTENT_TYPES)
        archive.writestr("_rels/.rels", RELATIONS)
        with archive.open(MODEL, "w", force_zip64=is_huge) as stream:
            for piece in _model(items, shapes):
                stream.write(piece.encode() if isinstance(piece, str) else piece)


def _name(text: str) -> str:
    return f'name="{html.escape(NOT_IN_XML.sub(" ", text))}"'


def _placed(tag: str, object_id: int, matrix: Array) -> str:
    numbers = " ".join(f"{value:.12g}" for value in matrix[:3].T.ravel())
    return f'<{tag} objectid="{object_id}" transform="{numbers}"/>\n'


def _model(items: list[Item], shapes: dict[Shape, str]) -> Iterator[str | Text]:
    yield f'{XML}<model unit="millimeter" xmlns="{CORE}">\n'
    yield '<metadata name="Application">Microtess</metadata>\n<resources>\n'
    materials = list(dict.fromkeys(each or PLAIN for shape in shapes for each in shape.materials))
    if materials:
        yield f'<basematerials id="{MATERIALS_ID}">\n'
        yield from (
            f'<base {_name(each.name)} displaycolor="{each.colour}"/>\n' for each in materials
        )
        yield "</basematerials>\n"
    ids = {shape: number for number, shape in enumerate(shapes, MATERIALS_ID + 1)}
    for shape, name in shapes.items():
        yield f'<object id="{ids[shape]}" type="model" {_name(name)}'
        yield from _mesh(shape, materials)
        yield "</object>\n"
    build = []
    for number, item in enumerate(items, MATERIALS_ID + 1 + len(ids)):
        if len(item.parts) == 1:
            build.append(_placed("item", ids[item.parts[0].shape], item.parts[0].matrix))
            continue
        yield f'<object id="{number}" type="model" {_name(item.name)}>\n<components>\n'
        yield from (_placed("component", ids[part.shape], part.matrix) for part in item.parts)
        yield "</components>\n</object>\n"
        build.append(_placed("item", number, np.eye(4)))
    yield f"</resources>\n<build>\n{''.join(build)}</build>\n</model>\n"


def _mesh(shape: Shape, materials: list[Material]) -> Iterator[str | Text]:
    """The rest of an object's opening tag, and its mesh."""
    row, table = '<triangle v1="%" v2="%" v3="%"/>\n', shape.triangles
    if shape.materials:
        assert shape.triangle_materials is not None
        own = np.array([materials.index(each or PLAIN) for each in shape.materials])
        numbers = own[shape.triangle_materials]
        yield f' pid="{MATERIALS_ID}" pindex="{numbers[0]}"'
        if (numbers != numbers[0]).any():
            row = row.replace("/>", f' pid="{MATERIALS_ID}" p1="%"/>')
            table = np.column_stack([table, numbers])
    yield ">\n<mesh>\n<vertices>\n"
    decimals = decimals_for(np.abs(shape.vertices).max(initial=0), 9)
    yield from formatted('<vertex x="%" y="%" z="%"/>\n', shape.vertices, decimals)
    yield "</vertices>\n<triangles>\n"
    yield from formatted(row, table)
    yield "</triangles>\n</mesh>\n"
