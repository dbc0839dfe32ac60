"""Adds a model file of any format to the open scene."""

import tempfile
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError
from microtess.formats import obj, ply, stl
from microtess.formats.kinds import GLTF, USD
from microtess.formats.text import Unreadable, encoding_of, head_of

from . import far, gltf_import, three_mf
from .calls import call
from .provenance import MILLIMETRE, Provenance

CLEANERS = {".obj": obj.clean, ".ply": ply.clean, ".stl": stl.clean}


def read(path: Path, failure: str, owns_scene: bool) -> tuple[list[Any], list[str]]:
    """Returns the new objects, and warnings. With `owns_scene`, the scene takes the file's unit and
    frame rate. `failure` is how an error's message begins."""
    before = set(bpy.context.scene.objects)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            warnings = _import(path, Path(scratch), failure, owns_scene)
    except Unreadable as error:
        raise MicrotessError(f"{failure}: {error}") from None
    except OSError as error:
        raise MicrotessError(f"{failure} ({error.strerror}); check the file.") from None
    objects = _added_since(before)
    if path.suffix.lower() != ".blend":
        far.recentre(objects)
    if path.suffix.lower() in (".fbx", *USD):
        for mesh in {each.data for each in objects if each.type == "MESH"}:
            Provenance(path.suffix.lower()[1:4]).store(mesh)
    return objects, warnings + far.warnings(objects)


def _added_since(before: set[Any]) -> list[Any]:
    return [each for each in bpy.context.scene.objects if each not in before]


def _import(path: Path, scratch: Path, failure: str, owns_scene: bool) -> list[str]:
    kind = path.suffix.lower()
    if kind in CLEANERS:
        before, copy = set(bpy.context.scene.objects), scratch / path.name
        origin, warnings = CLEANERS[kind](path, copy)
        call(f"wm.{kind[1:]}_import", failure, filepath=str(copy))
        far.put_back(_added_since(before), origin)
        return warnings
    if kind in GLTF:
        return gltf_import.read(path, scratch, failure, owns_scene)
    if kind == ".3mf":
        if owns_scene:
            units = bpy.context.scene.unit_settings
            units.scale_length, units.length_unit = MILLIMETRE, "MILLIMETERS"
        return three_mf.read(path)
    if kind == ".blend":
        _append(path)
    elif kind == ".fbx":
        call("import_scene.fbx", failure, filepath=str(path))
    elif kind == ".abc":
        call("wm.alembic_import", failure, filepath=str(path), as_background_job=False)
    else:
        _check_usd_text(path)
        call("wm.usd_import", failure, filepath=str(path))
    return []


def _append(path: Path) -> None:
    bpy.context.preferences.filepaths.use_scripts_auto_execute = False
    try:
        with bpy.data.libraries.load(str(path)) as (offered, taken):
            taken.scenes = offered.scenes[:1]
    except OSError:
        raise Unreadable("it is no whole .blend file; check it.") from None
    for scene in taken.scenes:
        for each in scene.objects:
            bpy.context.scene.collection.objects.link(each)
        bpy.data.scenes.remove(scene)


def _check_usd_text(path: Path) -> None:
    """Names what USD's own reader refuses without a cause. A plain copy would lose the layers and
    maps that the file finds beside itself."""
    head = head_of(path)
    if "#usda" in head[:100]:
        if encoding_of(path) != "utf-8":
            raise Unreadable("USD must be UTF-8 without a byte-order mark; save it so.")
        if not head.startswith("#usda"):
            raise Unreadable("USD must begin with '#usda'; delete what comes before that.")
        with path.open("rb") as stream:
            if b"\r" in stream.readline(1024).rstrip():
                raise Unreadable("USD cannot have CR alone as its line end; save it with LF.")
