"""Writes glTF through Blender's exporter, which looks for `Hooks` in every enabled add-on."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.app.handlers import persistent

from microtess import MicrotessError

from ..blender.animation import curves_of
from ..modifier import modifiers
from ..rebuild import runtime, scheduler
from ..rebuild.status import State
from . import map_files, provenance, shown
from .calls import call
from .gltf_filling import Filler
from .gltf_proxies import MARK, Proxies
from .provenance import Provenance

ADDON = __name__.rsplit(".", 2)[0]
# How the names of our custom properties begin, and those of Blender's glTF add-on.
PRIVATE = ("microtess", "gltf2_")


@dataclass
class _OwnExport:
    """Set while `write` runs."""

    source: Provenance | None = None
    keeps_rigs: bool = False
    scale: float = 1.0
    filler: Filler | None = None
    failure: Exception | None = None
    """Why proxies are left in the file. The exporter would only print what a hook raises."""


def _wants_tangents(objects: list[Any]) -> bool:
    return any(each.has_tangents for each in provenance.of(objects)) or shown.has_normal_map(
        objects
    )


def proxies_for(objects: list[Any]) -> Proxies | None:
    """An empty set of proxies, unless lines and points are written, which those do not hold."""
    has_lines = any(each.has_lines for each in provenance.of(objects))
    has_lines |= bool(shown.loose_primitives(objects))
    return None if has_lines else Proxies(_wants_tangents(objects))


def write(
    path: Path, failure: str, selected: bool, posed: bool, loose: bool, proxies: Proxies | None
) -> None:
    """`posed` leaves rigs and animation out, and `loose` keeps lines and points."""
    objects = shown.objects(selected)
    sources = provenance.of(objects)
    formats = {each.format for each in sources}
    loose = loose or any(each.has_lines for each in sources)
    state = runtime.current().front_end(_OwnExport)
    state.source = next((each for each in sources if each.format == "gltf"), None)
    state.keeps_rigs = not posed
    state.scale = provenance.metres_per_unit(objects) if formats == {"3mf"} else 1.0
    if proxies and proxies.geometries:
        state.filler = Filler(proxies)
        state.failure = MicrotessError(
            f"{failure}, since this Blender's glTF exporter is unknown to Microtess; update the "
            "add-on, or use another format."
        )
    try:
        call(
            "export_scene.gltf",
            failure,
            filepath=str(path),
            export_format="GLB" if path.suffix == ".glb" else "GLTF_SEPARATE",
            export_texture_dir=f"{map_files.prefix_of(path, posed)}_maps",
            export_apply=True,
            use_mesh_edges=loose,
            use_mesh_vertices=loose,
            use_selection=selected,
            export_current_frame=True,
            export_skins=not posed,
            export_animations=not posed,
            export_rest_position_armature=not posed,
            export_force_sampling=formats != {"gltf"} or _needs_sampling(objects),
            export_cameras=True,
            export_lights=True,
            export_attributes=True,
            # In other scenes custom properties are mostly the private data of add-ons.
            export_extras="gltf" in formats,
            export_copyright="; ".join({each.copyright: 0 for each in sources if each.copyright}),
            export_tangents=_wants_tangents(objects),
            export_all_influences=any(each.has_many_weights for each in sources),
            export_gpu_instances=any(each.has_gpu_instances for each in sources),
        )
        if state.failure:
            raise state.failure
    finally:
        state.source, state.keeps_rigs, state.scale = None, False, 1.0
        state.filler = state.failure = None


def _needs_sampling(objects: list[Any]) -> bool:
    """Whether the animation is more than glTF can hold key for key. Keys that are written as they
    are keep their times at any frame rate."""
    for obj in objects:
        if obj.constraints or any(
            bone.constraints for bone in (obj.pose.bones if obj.pose else ())
        ):
            return True
        for curve in (*curves_of(obj), *curves_of(getattr(obj.data, "shape_keys", None))):
            kinds = {key.interpolation for key in curve.keyframe_points}
            is_turn = curve.data_path.endswith(("rotation_euler", "rotation_axis_angle"))
            if curve.driver or curve.modifiers or is_turn or kinds - {"LINEAR", "CONSTANT"}:
                return True
    return False


class Hooks:
    """The exporter makes one of these for each export, be it ours or from Blender's menu."""

    def __init__(self) -> None:
        self._meshes: dict[Hashable, Any] = {}
        self._rig: Any = None
        """The armature of the mesh that is being written."""
        self._normals: Any = None
        self._own = runtime.current().front_end(_OwnExport)

    def pre_export_hook(self, export_settings: Any) -> None:
        if export_settings["gltf_apply"] and runtime.current().layers:
            scheduler.run_now()

    def gather_node_mesh_hook(self, _option: Any, obj: Any, export_settings: Any) -> None:
        """Applies modifiers only where there are any, since applying drops shape keys."""
        stack = getattr(obj, "modifiers", ()) if export_settings["gltf_skins"] else ()
        self._rig = next((each.object for each in stack if each.type == "ARMATURE"), None)
        if self._own.keeps_rigs:
            is_plain = isinstance(obj, bpy.types.Object) and obj.type == "MESH"
            export_settings["gltf_apply"] = not is_plain or any(
                each.show_viewport and each.type != "ARMATURE" for each in obj.modifiers
            )

    def gather_node_hook(self, node: Any, obj: Any, export_settings: Any) -> None:
        if self._own.keeps_rigs:
            export_settings["gltf_apply"] = True
        if self._own.filler:
            try:
                self._own.filler.fill(node, obj, export_settings["gltf_all_vertex_influences"])
            except Exception as failure:
                self._own.filler, self._own.failure = None, failure
        is_object = isinstance(obj, bpy.types.Object)
        ours = list(modifiers.all_modifiers([obj.original])) if is_object else []
        enabled = [each for each in ours if each.show_viewport]
        if not enabled or node.mesh is None:
            return
        if not export_settings["gltf_apply"]:
            export_settings["log"].warning(
                f"'{obj.name}' was written without its Microtess displacement; tick Apply "
                "Modifiers under Data > Mesh.",
                popup=True,
            )
        elif error := runtime.current().peek(enabled[-1]).error:
            export_settings["log"].error(f"Microtess failed on '{obj.name}': {error}", popup=True)
        elif node.skin is None and (key := _mesh_key(enabled[-1])):
            # The exporter shares no mesh that has modifiers, however equal.
            node.mesh = self._meshes.setdefault(key, node.mesh)

    def gather_attribute_change(self, name: str, data: Any, *_: Any) -> None:
        """Where UVs have no area Blender's tangents are zero, which glTF forbids."""
        if name == "NORMAL":
            self._normals = data["data"]
        if name == "TANGENT":
            tangents = data["data"]
            if self._rig and self._own.keeps_rigs:
                _turn_with_rig(tangents[:, :3], self._normals, self._rig)
            tangents[~(np.linalg.norm(tangents[:, :3], axis=1) > 0.5)] = 1, 0, 0, 1

    def gather_scene_hook(self, scene: Any, *_: Any) -> None:
        """glTF measures in metres."""
        for node in scene.nodes if self._own.scale != 1 else ():
            node.scale = [self._own.scale * each for each in node.scale or (1, 1, 1)]
            node.translation = [self._own.scale * each for each in node.translation or (0, 0, 0)]

    def gather_gltf_hook(self, _active: int, _scenes: Any, animations: list[Any], *_: Any) -> None:
        """The exporter animates shape keys that it has dropped, which makes the file invalid."""
        for animation in animations:
            animation.channels = [each for each in animation.channels if _has_target(each.target)]
        _join_levels(animations)
        animations[:] = [each for each in animations if each.channels]

    def gather_gltf_extensions_hook(self, gltf: Any, *_: Any) -> None:
        for each in (*gltf.scenes, *gltf.nodes, *gltf.meshes, *gltf.materials):
            extras = (each.extras or {}).items()
            each.extras = {k: v for k, v in extras if not k.startswith(PRIVATE)} or None
        primitives = (each for mesh in gltf.meshes for each in mesh.primitives)
        if self._own.filler and not any(MARK in each.attributes for each in primitives):
            self._own.failure = None
        if self._own.source:
            gltf.asset.extras, gltf.extras = self._own.source.asset_extras, self._own.source.extras


def _turn_with_rig(tangents: Any, normals: Any, rig: Any) -> None:
    """The exporter turns a skinned mesh's normals by its armature's rotation, but not its tangents.
    One that did would leave them at right angles, which this then keeps."""
    y_up = shown.Y_UP[:, :3]
    turn = y_up @ np.array(rig.matrix_world.to_quaternion().to_matrix()) @ y_up.T
    turned = tangents @ turn.T
    before, after = (np.abs((each * normals).sum(axis=1)).mean() for each in (tangents, turned))
    if after < before + 1e-3:
        tangents[:] = turned


def _join_levels(animations: list[Any]) -> None:
    """Blender 4.2 makes a clip for each object that has an action, but levels must play as one."""
    firsts: dict[Hashable, Any] = {}
    for clip in animations:
        nodes = {
            re.sub(r"_LOD\d$", "", each.target.node.name)
            for each in clip.channels
            if each.target.node
        }
        first = firsts.setdefault((clip.name, frozenset(nodes)), clip)
        if first is not clip and nodes:
            for channel in clip.channels:
                channel.sampler += len(first.samplers)
            first.channels += clip.channels
            first.samplers += clip.samplers
            clip.channels = []


def _has_target(target: Any) -> bool:
    if target.path != "weights":
        return True
    return bool(target.node.mesh and any(each.targets for each in target.node.mesh.primitives))


def _mesh_key(modifier: Any) -> Hashable:
    """Equal for objects with the same final mesh and materials, or None if that is not known."""
    obj, status = modifier.id_data, runtime.current().peek(modifier)
    others = [each for each in obj.modifiers if each.type in ("ARMATURE", "NODES")]
    if obj.modifiers[-1] != modifier or others != [modifier] or obj.data.shape_keys:
        return None
    if status.state is not State.CURRENT or status.inputs is None:
        return None
    slots = tuple(slot.material for slot in obj.material_slots)
    return (
        status.metadata["key"],
        status.metadata["triangles"],
        status.inputs.snapshot.pose.key,
        slots,
    )


@persistent
def _list_as_enabled(*_: Any) -> None:
    """An add-on from pip is registered by a script, which does not list it in the preferences."""
    addons = bpy.context.preferences.addons
    if not ADDON.startswith("bl_ext.") and ADDON not in addons:
        addons.new().module = ADDON


def register() -> None:
    _list_as_enabled()
    bpy.app.handlers.load_post.append(_list_as_enabled)


def unregister() -> None:
    if _list_as_enabled in bpy.app.handlers.load_post:
        bpy.app.handlers.load_post.remove(_list_as_enabled)
    addons = bpy.context.preferences.addons
    if not ADDON.startswith("bl_ext.") and ADDON in addons:
        addons.remove(addons[ADDON])
