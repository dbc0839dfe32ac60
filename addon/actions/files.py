"""Reads and writes scenes through Blender's own importers and exporters."""

import filecmp
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError
from microtess.writing import confirm_written, draft_folder

from ..modifier import hidden, modifiers
from ..rebuild import exit_status, runtime
from .steps import ObjectError

USD = (".usd", ".usda", ".usdc", ".usdz")
FORMATS = (".blend", ".glb", ".gltf", ".obj", ".ply", ".stl", ".fbx", *USD, ".abc")
ANIMATED = (*USD, ".abc")
MAX_MODEL_GIB = 16


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise MicrotessError(
            f"'{path.name}' has an unknown format; use one of {', '.join(FORMATS)}."
        )
    return path.suffix.lower()


def _call(name: str, failure: str, **options: Any) -> None:
    """Runs an importer or exporter. Its error may be a traceback, whose last line is the cause."""
    module, operator = name.split(".")
    if operator not in dir(getattr(bpy.ops, module)):
        raise MicrotessError(f"{failure}: this Blender lacks that format; use another.")
    try:
        if getattr(getattr(bpy.ops, module), operator)(**options) != {"FINISHED"}:
            raise MicrotessError(f"{failure}; check the file and its folder.")
    except RuntimeError as error:
        lines = [
            line for line in str(error).splitlines() if line and not line.startswith("Location")
        ]
        cause = lines[-1].removeprefix("Error: ").rstrip(".") if lines else "no cause given"
        raise MicrotessError(f"{failure} ({cause}); check the file and its folder.") from None


def empty_scene() -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


def _readable(path: Path) -> tuple[str, str]:
    """Checks a model's file. Returns its format, and how a message on failing to read it begins."""
    kind = format_of(path)
    if not path.is_file():
        raise MicrotessError(f"The file '{path}' does not exist; check its name.")
    if path.stat().st_size > MAX_MODEL_GIB << 30:
        raise MicrotessError(
            f"'{path.name}' is larger than {MAX_MODEL_GIB} GiB; divide it into several files."
        )
    return kind, f"'{path.name}' cannot be read"


def load(path: Path) -> None:
    """Replaces the open scene. Scripts in a .blend file never run."""
    kind, failure = _readable(path)
    if kind == ".blend":
        _call(
            "wm.open_mainfile",
            failure,
            filepath=str(path.absolute()),
            load_ui=False,
            use_scripts=False,
        )
    else:
        empty_scene()
        add(path)


def _append(filepath: str, failure: str) -> None:
    bpy.context.preferences.filepaths.use_scripts_auto_execute = False
    try:
        with bpy.data.libraries.load(filepath) as (offered, taken):
            taken.scenes = offered.scenes[:1]
    except OSError:
        raise MicrotessError(f"{failure}; check the file.") from None
    for scene in taken.scenes:
        for obj in scene.objects:
            bpy.context.scene.collection.objects.link(obj)
        bpy.data.scenes.remove(scene)


def add(path: Path) -> list[Any]:
    """Imports a file into the open scene, and returns the new objects."""
    (kind, failure), filepath = _readable(path), str(path.absolute())
    before = set(bpy.context.scene.objects)
    if kind == ".blend":
        _append(filepath, failure)
    elif kind in (".glb", ".gltf"):
        _call("import_scene.gltf", failure, filepath=filepath, disable_bone_shape=True)
    elif kind == ".fbx":
        _call("import_scene.fbx", failure, filepath=filepath)
    elif kind == ".abc":
        _call("wm.alembic_import", failure, filepath=filepath, as_background_job=False)
    else:
        _call(f"wm.{kind[1:4]}_import", failure, filepath=filepath)
    return [each for each in bpy.context.scene.objects if each not in before]


def _has_loose_parts(kind: str, selected: bool) -> bool:
    """Whether any result is lines or points. Refuses a format that would drop them."""
    objects = bpy.context.selected_objects if selected else bpy.context.scene.objects
    primitives = {
        modifiers.read_values(each)["primitive"] for each in modifiers.all_modifiers(objects)
    } - {"faces"}
    if primitives and (kind == ".stl" or (kind in ANIMATED and "isolines" in primitives)):
        raise MicrotessError(
            f"A {kind} file cannot hold lines or points as a mesh; use .obj, .ply, .glb or .fbx."
        )
    return bool(primitives)


def _require_room_for_a_frame(path: Path, failure: str, selected: bool) -> None:
    """Refuses a disk that is too full, since Blender aborts if it fills while writing Alembic."""
    size = 0
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        obj = instance.object
        wanted = not selected or obj.original.select_get()
        if obj.type == "MESH" and wanted and not instance.is_instance:
            mesh = obj.data
            corner = 16 + 12 * len(mesh.uv_layers) + 20 * len(mesh.color_attributes)
            size += 12 * len(mesh.vertices) + 8 * len(mesh.polygons) + corner * len(mesh.loops)
    if shutil.disk_usage(path.parent).free < size + (1 << 20):
        raise MicrotessError(f"{failure} (its disk has too little space); choose another place.")


def _export(path: Path, failure: str, selected: bool, frames: range | None, posed: bool) -> None:
    kind, scene = format_of(path), bpy.context.scene
    options: dict[str, Any] = {"filepath": str(path)}
    loose = _has_loose_parts(kind, selected)
    if kind in (".glb", ".gltf"):
        layout = "GLB" if kind == ".glb" else "GLTF_SEPARATE"
        _call(
            "export_scene.gltf",
            failure,
            **options,
            export_format=layout,
            export_apply=True,
            use_mesh_edges=loose,
            use_mesh_vertices=loose,
            use_selection=selected,
            export_current_frame=True,
            export_skins=not posed,
            export_animations=not posed,
            export_rest_position_armature=not posed,
        )
    elif kind == ".fbx":
        _call(
            "export_scene.fbx",
            failure,
            **options,
            use_selection=selected,
            use_mesh_modifiers_render=False,
            use_mesh_edges=loose,
            path_mode="COPY",
            embed_textures=True,
            **({"object_types": {"MESH"}, "bake_anim": False} if posed else {}),
        )
    elif kind == ".abc":
        _require_room_for_a_frame(path, failure, selected)
        first, last = (frames[0], frames[-1]) if frames else (scene.frame_current,) * 2
        _call(
            "wm.alembic_export",
            failure,
            **options,
            selected=selected,
            start=first,
            end=last,
            vcolors=True,
            face_sets=True,
            as_background_job=False,
            init_scene_frame_range=False,
        )
    elif kind in USD:
        span = scene.frame_start, scene.frame_end
        scene.frame_start, scene.frame_end = (frames[0], frames[-1]) if frames else span
        try:
            # Skinning our result a second time would pose it twice.
            _call(
                "wm.usd_export",
                failure,
                **options,
                selected_objects_only=selected,
                export_animation=bool(frames),
                export_armatures=False,
                export_shapekeys=False,
            )
        finally:
            scene.frame_start, scene.frame_end = span
    else:
        if kind == ".obj":
            options |= {"path_mode": "ABSOLUTE", "export_colors": True}
        _call(f"wm.{kind[1:]}_export", failure, **options, export_selected_objects=selected)


def _refuse_failures(selected: bool) -> None:
    """Raises the error of any exported result that failed, in whichever depsgraph."""
    state = runtime.current()
    for modifier in modifiers.all_modifiers(bpy.context.selected_objects if selected else None):
        key = hidden.modifier_id(modifier)
        if error := state.output_errors.get(key) or state.peek(modifier).error:
            exit_status.heed(key, ("output", key))
            raise ObjectError(modifier.id_data, error)


@contextmanager
def _appearing_whole(path: Path, protected: Collection[Path]) -> Iterator[Path]:
    """Yields a place to write. All files then move in, the main one last."""
    with draft_folder(path) as folder:
        # Exporters add an extension unless they find their own in lower case.
        main = folder / (path.stem + path.suffix.lower())
        yield main
        if not main.is_file():
            raise MicrotessError(
                f"'{path.name}' was not written; check the free space of its disk."
            )
        beside = {
            file: path.parent / file.relative_to(folder)
            for file in folder.rglob("*")
            if file.is_file() and file != main
        }
        for file, target in list(beside.items()):
            if target.exists() and any(
                each.exists() and target.samefile(each) for each in protected
            ):
                if not filecmp.cmp(file, target, shallow=False):
                    raise MicrotessError(
                        f"The output would overwrite '{target}', which the input uses; "
                        "choose another folder or name."
                    )
                del beside[file]
        for file in (main, *beside):
            confirm_written(file)
        for file, target in {**beside, main: path}.items():
            target.parent.mkdir(exist_ok=True)
            file.replace(target)


def _save_blend(path: Path, failure: str) -> None:
    """Saves a draft beside the final file, so that relative paths hold, and then renames it."""
    with draft_folder(path) as folder:
        draft = Path(f"{folder}-draft.blend")
        _call("wm.save_as_mainfile", failure, filepath=str(draft), copy=True, compress=True)
        confirm_written(draft)
        draft.replace(path)


def side_files(path: Path) -> list[Path]:
    """Files beside a model that an export of the same name would also write."""
    return {".obj": [path.with_suffix(".mtl")], ".gltf": [path.with_suffix(".bin")]}.get(
        path.suffix.lower(), []
    )


def save(
    path: Path,
    protected: Collection[Path] = (),
    *,
    selected: bool = False,
    frames: range | None = None,
    posed: bool = False,
) -> None:
    """Writes the scene, whole or not at all.

    `protected` files and the scene's images are never overwritten. `posed` leaves rigs out.
    If a result fails on the way, what was written is discarded."""
    path, failure = path.absolute(), f"'{path.name}' cannot be written"
    in_use = [Path(bpy.path.abspath(image.filepath)) for image in bpy.data.images if image.filepath]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if format_of(path) == ".blend":
            _save_blend(path, failure)
            return
        with _appearing_whole(path, [*protected, *in_use]) as draft:
            runtime.current().output_errors.clear()
            _export(draft, failure, selected, frames, posed)
            _refuse_failures(selected)
    except OSError as error:
        raise MicrotessError(f"{failure} ({error.strerror}); choose another place.") from None
