"""What `microtess tessellate` does, by Blender's own modifiers. It is the command's peer.

python stock_job.py HEIGHT LEVELS STRENGTH FORMAT OUTPUT_FOLDER INPUT...
"""

import os
import sys
from pathlib import Path
from typing import Any

import bpy
import numpy as np


def read(path: Path) -> None:
    if path.suffix in (".glb", ".gltf"):
        bpy.ops.import_scene.gltf(filepath=str(path), disable_bone_shape=True)
    else:
        getattr(bpy.ops.wm, f"{path.suffix[1:]}_import")(filepath=str(path))


def write(path: Path) -> None:
    if path.suffix == ".glb":
        bpy.ops.export_scene.gltf(filepath=str(path), export_apply=not bpy.data.shape_keys)
    elif path.suffix == ".fbx":
        bpy.ops.export_scene.fbx(filepath=str(path), path_mode="COPY", embed_textures=True)
    else:
        getattr(bpy.ops.wm, f"{path.suffix[1:4]}_export")(filepath=str(path))


def displace(obj: Any, texture: Any, levels: int, strength: float) -> None:
    subdivision = obj.modifiers.new("Subdivision", "SUBSURF")
    subdivision.subdivision_type = "SIMPLE"
    subdivision.levels = subdivision.render_levels = levels
    modifier = obj.modifiers.new("Displace", "DISPLACE")
    modifier.texture, modifier.texture_coords, modifier.strength = texture, "UV", strength


def apply_under_each_key(obj: Any) -> None:
    """Blender applies no modifier to a mesh with shape keys, so add-ons for that do this."""
    old, meshes = obj.data.shape_keys, []
    obj.show_only_shape_key = True
    for index in range(len(old.key_blocks)):
        obj.active_shape_key_index = index
        evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
        meshes.append(bpy.data.meshes.new_from_object(evaluated))
    obj.modifiers.clear()
    obj.data, obj.show_only_shape_key = meshes[0], False
    points = np.empty(3 * len(obj.data.vertices), np.float32)
    for key, mesh in zip(old.key_blocks, meshes, strict=True):
        mesh.vertices.foreach_get("co", points)
        obj.shape_key_add(name=key.name, from_mix=False).points.foreach_set("co", points)


def main() -> None:
    height, levels, strength, suffix, folder, *inputs = sys.argv[1:]
    texture = bpy.data.textures.new("Height", "IMAGE")
    texture.image, texture.use_fake_user = bpy.data.images.load(height), True
    texture.image.colorspace_settings.name = "Non-Color"
    for path in map(Path, inputs):
        bpy.data.batch_remove([*bpy.data.objects, *bpy.data.meshes, *bpy.data.materials])
        read(path)
        for obj in [each for each in bpy.data.objects if each.type == "MESH"]:
            displace(obj, texture, int(levels), float(strength))
            if obj.data.shape_keys:
                apply_under_each_key(obj)
            elif obj.find_armature():
                # The exporter would evaluate them at each frame, which takes minutes.
                with bpy.context.temp_override(object=obj):
                    for name in ("Subdivision", "Displace"):
                        bpy.ops.object.modifier_apply(modifier=name)
        write(Path(folder, f"{path.stem}.{suffix}"))
    # The module can hang in Python's own exit.
    os._exit(0)


if __name__ == "__main__":
    main()
