"""Reads scenes, and writes them whole or not at all."""

import filecmp
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy

from microtess import MicrotessError, core
from microtess.formats.kinds import GLTF, USD, format_of
from microtess.writing import confirm_written, draft_folder, is_among, write_failure

from ..blender import paths
from ..formats import exporters, far, gltf_export, importers, shown
from ..formats.calls import call
from ..modifier import hidden, modifiers
from ..modifier.swap import FAILURE_MATERIAL
from ..rebuild import exit_status, runtime
from .stand_ins import snapshots, stand_ins
from .steps import ObjectError

# In these, several objects can share a mesh.
SHARING = (*GLTF, ".fbx", ".3mf")
MAX_MODEL_GIB = 16


def empty_scene() -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


def _clear_scene() -> None:
    """Empties the file like `empty_scene`, but keeps our node groups. Starting anew and loading
    those again takes as long as all the work on a small model."""
    data = bpy.data
    runtime.replace()
    scene = data.scenes.new("New")
    for window in bpy.context.window_manager.windows:
        window.scene = scene
    kept = {scene, *data.window_managers, *data.workspaces, *data.screens}
    kept |= {each for each in data.node_groups if each.type == "GEOMETRY"}
    kept.add(data.materials.get(FAILURE_MATERIAL))
    data.batch_remove(data.user_map().keys() - kept)
    scene.name = "Scene"


def _readable(path: Path) -> tuple[str, str]:
    """Checks a model's file. Returns its format, and how a message on failing to read it begins."""
    kind = format_of(path)
    if not path.is_file():
        raise MicrotessError(f"The file '{path}' does not exist; check its name.")
    if path.stat().st_size > MAX_MODEL_GIB << 30:
        raise MicrotessError(
            f"'{path.name}' is larger than {MAX_MODEL_GIB} GiB; divide it into several files."
        )
    core.require_memory(path.stat().st_size * 2)
    return kind, f"'{path.name}' cannot be read"


def load(path: Path, follows_import: bool = False) -> list[str]:
    """Replaces the open scene, and returns warnings. Scripts in a .blend file never run.
    `follows_import` says that the open scene holds no more than an earlier model."""
    kind, failure = _readable(path)
    if kind != ".blend":
        _clear_scene() if follows_import else empty_scene()
        return importers.read(path.absolute(), failure, owns_scene=True)[1]
    call(
        "wm.open_mainfile",
        failure,
        filepath=str(path.absolute()),
        load_ui=False,
        use_scripts=False,
    )
    return far.warnings(bpy.context.scene.objects)


def add(path: Path, warnings: list[str] | None = None) -> list[Any]:
    """Imports a file into the open scene, and returns the new objects. It adds to `warnings`."""
    objects, found = importers.read(path.absolute(), _readable(path)[1], owns_scene=False)
    if warnings is not None:
        warnings += found
    return objects


def refuse_failures(selected: bool) -> None:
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
            if is_among(target, protected):
                if not filecmp.cmp(file, target, shallow=False):
                    raise MicrotessError(
                        f"The output would overwrite '{target}', which the input uses; "
                        "choose another folder or name."
                    )
                del beside[file]
        for file in (main, *beside):
            confirm_written(file)
        # Windows cannot rename a file that is in use, so this fails before anything is replaced.
        for target in filter(Path.exists, (*beside.values(), path)):
            target.replace(target)
        for file, target in {**beside, main: path}.items():
            target.parent.mkdir(exist_ok=True)
            file.replace(target)


def _save_blend(path: Path, failure: str) -> None:
    """Saves a draft beside the final file, so that relative paths hold, and then renames it."""
    with draft_folder(path) as folder:
        draft = Path(f"{folder}-draft.blend")
        call("wm.save_as_mainfile", failure, filepath=str(draft), copy=True, compress=True)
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
    copies: Mapping[Any, Any] | None = None,
) -> list[str]:
    """Writes the scene, whole or not at all, and returns warnings.

    `protected` files and the scene's images are never overwritten. `posed` leaves rigs out.
    `copies` maps objects to those whose mesh they get, in a SHARING format that is not posed.
    If a result fails on the way, what was written is discarded."""
    path, kind, failure = path.absolute(), format_of(path), f"'{path.name}' cannot be written"
    in_use = [paths.of_block(image) for image in bpy.data.images if image.filepath]
    warnings = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == ".blend":
            _save_blend(path, failure)
            return []
        with _appearing_whole(path, [*protected, *in_use]) as draft, ExitStack() as stack:
            runtime.current().output_errors.clear()
            proxies = None
            if kind in SHARING and not posed:
                objects = shown.objects(selected)
                refuse_failures(selected)
                proxies = gltf_export.proxies_for(objects) if kind in GLTF else None
                swapping = stand_ins(objects, copies or {}, proxies, turning=kind in GLTF)
                warnings = stack.enter_context(swapping)
            elif kind in (*USD, ".ply", ".stl") and not (frames or posed):
                refuse_failures(selected)
                # PLY would get the normals' attribute, under a name that no program reads.
                stack.enter_context(snapshots(shown.objects(selected), with_normals=kind in USD))
            exporters.write(draft, failure, selected, frames, posed, proxies)
            refuse_failures(selected)
    except OSError as error:
        raise write_failure(path, error) from None
    return warnings
