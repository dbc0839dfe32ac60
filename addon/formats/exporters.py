"""Writes the scene or the selection in any format but .blend."""

import shutil
from contextlib import nullcontext
from pathlib import Path

import bpy

from microtess import MicrotessError
from microtess.formats import ply, stl
from microtess.formats.kinds import ANIMATED, GLTF, USD
from microtess.writing import confirm_written

from . import far, gltf_export, map_files, obj_export, shown, three_mf
from .calls import call
from .gltf_proxies import Proxies

MOVERS = {".ply": ply.move, ".stl": stl.move}


def write(
    path: Path,
    failure: str,
    selected: bool,
    frames: range | None,
    posed: bool,
    proxies: Proxies | None,
) -> None:
    """`failure` is how an error's message begins. `posed` leaves rigs and animation out."""
    kind, scene = path.suffix, bpy.context.scene
    loose = _has_loose_parts(kind, selected)
    if kind in GLTF:
        gltf_export.write(path, failure, selected, posed, loose, proxies)
    elif kind == ".obj":
        obj_export.write(path, failure, selected, posed)
    elif kind == ".3mf":
        three_mf.write(path, selected)
    elif kind == ".fbx":
        with map_files.for_fbx(path.stem, selected):
            _write_fbx(path, failure, selected, posed, loose)
    elif kind == ".abc":
        _require_room_for_a_frame(path, failure, selected)
        first, last = (frames[0], frames[-1]) if frames else (scene.frame_current,) * 2
        call(
            "wm.alembic_export",
            failure,
            filepath=str(path),
            selected=selected,
            start=first,
            end=last,
            vcolors=True,
            face_sets=True,
            as_background_job=False,
            init_scene_frame_range=False,
        )
    elif kind in USD:
        with map_files.for_usd(path.stem, selected):
            _write_usd(path, failure, selected, frames)
    else:
        _write_plain(path, failure, selected)


def _has_loose_parts(kind: str, selected: bool) -> bool:
    """Whether any result is lines or points. Refuses a format that would drop them."""
    objects = bpy.context.selected_objects if selected else bpy.context.scene.objects
    primitives = shown.loose_primitives(objects)
    if primitives and (kind in (".stl", ".3mf") or (kind in ANIMATED and "isolines" in primitives)):
        raise MicrotessError(
            f"A {kind} file cannot hold lines or points as a mesh; use .obj, .ply, .glb or .fbx."
        )
    return bool(primitives)


def _write_fbx(path: Path, failure: str, selected: bool, posed: bool, loose: bool) -> None:
    call(
        "export_scene.fbx",
        failure,
        filepath=str(path),
        use_selection=selected,
        use_mesh_modifiers_render=False,
        use_mesh_edges=loose,
        use_tspace=shown.has_normal_map(shown.objects(selected)),
        add_leaf_bones=False,
        path_mode="COPY",
        embed_textures=True,
        **({"object_types": {"MESH"}, "bake_anim": False} if posed else {}),
    )


def _require_room_for_a_frame(path: Path, failure: str, selected: bool) -> None:
    """Refuses a disk that is too full, since Blender aborts if it fills while writing Alembic."""
    sizes = {}
    for each, _ in shown.placed_meshes(selected):
        mesh = each.data
        corner = 16 + 12 * len(mesh.uv_layers) + 20 * len(mesh.color_attributes)
        size = 12 * len(mesh.vertices) + 8 * len(mesh.polygons) + corner * len(mesh.loops)
        sizes[each.original] = size
    if shutil.disk_usage(path.parent).free < sum(sizes.values()) + (1 << 20):
        raise MicrotessError(f"{failure} (its disk has too little space); choose another place.")


def _write_usd(path: Path, failure: str, selected: bool, frames: range | None) -> None:
    scene = bpy.context.scene
    span = scene.frame_start, scene.frame_end
    scene.frame_start, scene.frame_end = (frames[0], frames[-1]) if frames else span
    try:
        # Skinning our result a second time would pose it twice.
        call(
            "wm.usd_export",
            failure,
            filepath=str(path),
            selected_objects_only=selected,
            export_animation=bool(frames),
            export_armatures=False,
            export_shapekeys=False,
        )
    finally:
        scene.frame_start, scene.frame_end = span


def _write_plain(path: Path, failure: str, selected: bool) -> None:
    """PLY and STL, which hold world coordinates."""
    kind, origin = path.suffix, far.export_origin(selected)
    is_far = bool(origin.any())
    with far.near_copies(selected, origin) if is_far else nullcontext():
        only = selected or is_far
        call(f"wm.{kind[1:]}_export", failure, filepath=str(path), export_selected_objects=only)
    if is_far:
        # A full disk may have cut the file, and would have room again once that is deleted.
        confirm_written(path)
        near = path.replace(path.with_suffix(".near"))
        MOVERS[kind](near, path, origin)
        near.unlink()
