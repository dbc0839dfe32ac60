"""Reads 3MF: the core specification, plain colours, and objects in several files as slicers write
them. The consortium's lib3mf has no wheel for Windows on Arm."""

import array
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import numpy as np

from .. import core
from ..core import Array
from .parts import CORE, MODEL_RELATION, Item, Material, Part, Shape
from .text import Unreadable

PRODUCTION = "http://schemas.microsoft.com/3dmanufacturing/production/2015/06"
MATERIALS = "http://schemas.microsoft.com/3dmanufacturing/material/2015/02"
MILLIMETRES = {
    "micron": 0.001,
    "millimeter": 1,
    "centimeter": 10,
    "inch": 25.4,
    "foot": 304.8,
    "meter": 1000,
}
MOST_BYTES, MOST_PARTS, MOST_DEPTH, MOST_COLOURS = 16 << 30, 100_000, 32, 256
# Real models shrink to about a fifth. Small files may be as regular as they like.
MOST_SHRINKAGE, SMALL = 100, 1 << 22
# How PrusaSlicer's and Bambu Studio's settings mark a mesh that is not to be printed.
HELPER_VOLUME = re.compile(
    rb'"(?:NegativeVolume|ParameterModifier|Support(?:Blocker|Enforcer)'
    rb'|(?:negative|modifier)_part|support_(?:blocker|enforcer))"'
)
VERTEX, TRIANGLE = f"{CORE} vertex", f"{CORE} triangle"
Attributes = dict[str, str]


@dataclass(frozen=True)
class Reference:
    """A build item or a component."""

    member: str
    object_id: str
    matrix: Array


@dataclass
class Object:
    attributes: Attributes
    coordinates: "array.array[float]" = field(default_factory=lambda: array.array("d"))
    corners: "array.array[int]" = field(default_factory=lambda: array.array("i"))
    painted: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """The triangles that have a colour of their own, by its group and its number in that."""
    components: list[Reference] = field(default_factory=list)
    shape: Shape | None = None


def read(path: Path) -> tuple[list[Item], list[str]]:
    """The file's build items, and warnings."""
    try:
        with zipfile.ZipFile(path) as archive, np.errstate(all="ignore"):
            package = _Package(archive)
            return package.items(), list(dict.fromkeys(package.warnings))
    except Unreadable:
        raise
    except KeyError as error:
        raise Unreadable(f"it lacks {error}, which 3MF requires; export it again.") from None
    except (expat.ExpatError, ValueError, OverflowError, LookupError) as error:
        raise Unreadable(f"its model is damaged ({str(error)[:80]}); export it again.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Unreadable(f"it is no whole zip archive ({error}); copy it again.") from None


def _refuse_doctype(*_: object) -> None:
    raise Unreadable("its XML has a document type, which 3MF forbids; export it again.")


class _Document:
    """Collects what one XML file declares, in that file's units."""

    def __init__(self, member: str) -> None:
        self.member = member
        self.millimetres = 1.0
        self.objects: dict[str, Object] = {}
        self.build: list[Reference] = []
        self.colours: dict[str, list[Material]] = {}
        self.start_part = ""
        self._namespaces: dict[str, str] = {}
        self._object = Object({})
        self._group: list[Material] = []
        self._depth = 0

    def parse(self, data: Iterator[bytes]) -> None:
        parser, fed = expat.ParserCreate(namespace_separator=" "), 0
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartNamespaceDeclHandler = self._namespaces.__setitem__
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        for block in data:
            parser.Parse(block)
            fed += len(block)
            # Expat starts an unfinished tag over with each block.
            if fed - max(parser.CurrentByteIndex, 0) > 4 * SMALL:
                raise ValueError("a tag is longer than 16 MiB")
        parser.Parse(b"", True)

    def _end(self, _tag: str) -> None:
        self._depth -= 1

    def _start(self, tag: str, values: Attributes) -> None:
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise ValueError("its tags are nested too deeply")
        made = self._object
        if tag == TRIANGLE:
            if "p1" in values:
                group = values.get("pid") or made.attributes.get("pid", "")
                made.painted.setdefault((group, values["p1"]), []).append(len(made.corners) // 3)
            made.corners.extend((int(values["v1"]), int(values["v2"]), int(values["v3"])))
        elif tag == VERTEX:
            made.coordinates.extend((float(values["x"]), float(values["y"]), float(values["z"])))
        else:
            self._start_other(tag.removeprefix(f"{CORE} ").removeprefix(f"{MATERIALS} "), values)

    def _start_other(self, tag: str, values: Attributes) -> None:
        if tag == "model":
            if (unit := values.get("unit", "millimeter")) not in MILLIMETRES:
                raise ValueError(f"its unit is {unit!r}")
            self.millimetres = MILLIMETRES[unit]
            for prefix in values.get("requiredextensions", "").split():
                if (name := self._namespaces.get(prefix, prefix)) not in (PRODUCTION, MATERIALS):
                    raise Unreadable(f"it needs the extension {name}; export it as plain meshes.")
        elif tag == "object":
            if values["id"] in self.objects:
                raise ValueError(f"two objects have the id {values['id']}")
            self._object = self.objects[values["id"]] = Object(values)
        elif tag in ("component", "item"):
            references = self.build if tag == "item" else self._object.components
            references.append(self._reference(values))
        elif tag in ("basematerials", "colorgroup"):
            self._group = self.colours[values["id"]] = []
        elif tag in ("base", "color"):
            colour = values.get("displaycolor") or values.get("color", "")
            if not re.fullmatch(r"#[0-9a-fA-F]{6}([0-9a-fA-F]{2})?", colour):
                colour = "#CCCCCC"
            self._group.append(Material(values.get("name", colour), colour))
        elif tag.endswith(" Relationship") and values.get("Type") == MODEL_RELATION:
            self.start_part = values["Target"]
        if max(len(self.objects), len(self.build), len(self._object.components)) > MOST_PARTS:
            raise _too_many_parts()

    def _reference(self, values: Attributes) -> Reference:
        matrix = np.eye(4)
        if text := values.get("transform"):
            matrix[:3] = np.array(text.split(), float).reshape(4, 3).T
            matrix[:3, 3] *= self.millimetres
        return Reference(values.get(f"{PRODUCTION} path", self.member), values["objectid"], matrix)


def _too_many_parts() -> Unreadable:
    return Unreadable(f"it has over {MOST_PARTS:,} parts; divide it into several files.")


class _Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.warnings: list[str] = []
        self._archive = archive
        if any(each.header_offset < 0 for each in archive.infolist()):
            raise zipfile.BadZipFile("its start is missing")
        self._members = {each.filename.lower().lstrip("/"): each for each in archive.infolist()}
        self._documents: dict[str, _Document] = {}
        self._placed = 0
        self._placed_bytes = 0
        size = sum(each.file_size for each in self._members.values())
        packed = Path(archive.filename or "").stat().st_size
        if size > min(MOST_BYTES, max(SMALL, MOST_SHRINKAGE * packed)):
            raise Unreadable(
                f"it unpacks to {size >> 20:,} MiB, which is over 16 GiB or {MOST_SHRINKAGE} times "
                "its size; export it again, or in several files."
            )

    def items(self) -> list[Item]:
        self._check_slicer_settings()
        items = []
        for reference in self._document(self._document("_rels/.rels").start_part).build:
            name = self._object(reference).attributes.get("name", "")
            if parts := list(self._parts(reference, np.eye(4), name, 0)):
                items.append(Item(name, parts))
        if not items:
            raise Unreadable("it has no mesh to build; if it is sliced, export the model itself.")
        return items

    def _blocks(self, name: str) -> Iterator[bytes]:
        member = self._members[name]
        # Python would unpack any other kind without a bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("3MF allows only Deflate")
        core.require_memory(member.file_size)
        with self._archive.open(member) as stream:
            while block := stream.read(1 << 20):
                yield block

    def _check_slicer_settings(self) -> None:
        for name in filter(re.compile(r"metadata/.*\.config").fullmatch, self._members):
            self.warnings.append("The slicer's settings and painting are left out.")
            if HELPER_VOLUME.search(b"".join(self._blocks(name))):
                raise Unreadable(
                    "it has a slicer's modifier or negative volume, which would become solid; "
                    "remove that in the slicer, and add it again afterwards."
                )

    def _document(self, name: str) -> _Document:
        name = name.lower().lstrip("/") or "3d/3dmodel.model"
        if name not in self._documents:
            self._documents[name] = _Document(name)
            self._documents[name].parse(self._blocks(name))
        return self._documents[name]

    def _object(self, reference: Reference) -> Object:
        objects = self._document(reference.member).objects
        if reference.object_id not in objects:
            raise ValueError(f"object {reference.object_id} is used but not defined")
        return objects[reference.object_id]

    def _parts(self, reference: Reference, above: Array, name: str, depth: int) -> Iterator[Part]:
        self._placed += 1
        if self._placed > MOST_PARTS:
            raise _too_many_parts()
        if depth > MOST_DEPTH:
            raise ValueError("an object is part of itself")
        made, matrix = self._object(reference), above @ reference.matrix
        name = made.attributes.get("name") or name
        if not (np.abs(matrix) < 1e30).all():
            raise ValueError("a transform is not finite")
        if made.attributes.get("type") in ("other", "support", "solidsupport"):
            self.warnings.append(f"'{name or reference.object_id}' is no model, and is left out.")
            return
        if made.corners:
            made.shape = made.shape or self._shape(made, self._document(reference.member))
            part = Part(name, made.shape, matrix).rigid()
            if part.shape is not made.shape:
                # A small file can place one large mesh at very many scales.
                self._placed_bytes += 4 * (made.shape.vertices.nbytes + made.shape.triangles.nbytes)
                core.require_memory(self._placed_bytes)
            yield part
        for component in made.components:
            yield from self._parts(component, matrix, name, depth + 1)

    def _shape(self, made: Object, document: _Document) -> Shape:
        vertices = np.array(made.coordinates).reshape(-1, 3) * document.millimetres
        triangles = np.array(made.corners, np.int32).reshape(-1, 3)
        if triangles.min() < 0 or triangles.max() >= len(vertices):
            raise ValueError("a triangle names a vertex that is not there")
        if not (np.abs(vertices) < 1e30).all():
            raise ValueError("a vertex is not finite")
        default = made.attributes.get("pid", ""), made.attributes.get("pindex", "0")
        keys = [default, *made.painted]
        if len(keys) > MOST_COLOURS or any(key[0] not in ("", *document.colours) for key in keys):
            self.warnings.append("Textures and gradients of colour are left out.")
            return Shape(vertices, triangles)
        found = [document.colours[group][int(index)] if group else None for group, index in keys]
        materials = tuple(dict.fromkeys(found))
        slots = np.zeros(len(triangles), np.int32)
        for material, painted in zip(found[1:], made.painted.values(), strict=True):
            slots[painted] = materials.index(material)
        return Shape(vertices, triangles, materials if any(materials) else (), slots)
