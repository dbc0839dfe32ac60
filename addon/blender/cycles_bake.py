"""Has Cycles bake one material into an image, in a scene of its own."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import bpy
import numpy as np

from microtess.core import Array

from . import arrays, compat
from .image_files import read_pixels


def render(
    obj: Any,
    mesh: Any,
    material: Any,
    prepare: Callable[[Any], None],
    faces: Array,
    uvs: Array,
    size: int,
    kind: str = "EMIT",
    margin: int = 0,
) -> Array:
    """The pixels of a bake over `uvs`. `mesh` stands where the object does, and is spoilt.
    `prepare` may rewire a copy of the
    material, which the chosen `faces` get."""
    with ExitStack() as stack:

        def temporary(blocks: Any, block: Any) -> Any:
            stack.callback(blocks.remove, block)
            return block

        mesh.materials.clear()
        images = [
            temporary(
                bpy.data.images,
                bpy.data.images.new(
                    "Bake", side, side, alpha=True, float_buffer=True, is_data=True
                ),
            )
            for side in (1, size)
        ]
        images[1].generated_color = (0, 0, 0, 0)
        for image, made in zip(
            images, (compat.new_node_material("Rest"), material.copy()), strict=True
        ):
            mesh.materials.append(temporary(bpy.data.materials, made))
            nodes = made.node_tree.nodes
            nodes.active = nodes.new("ShaderNodeTexImage")
            nodes.active.image = image
        prepare(mesh.materials[1])
        arrays.set_material_indices(mesh, faces.astype(np.int32))
        layer = mesh.uv_layers.new(name="Microtess Bake").name
        arrays.named(mesh, layer, "FLOAT2")[:] = uvs

        scene = temporary(bpy.data.scenes, bpy.data.scenes.new("Bake"))
        scene.render.engine, scene.cycles.samples = "CYCLES", 1
        scene.frame_current = bpy.context.scene.frame_current
        stand_in = temporary(bpy.data.objects, bpy.data.objects.new("Bake", mesh))
        stand_in.matrix_world = obj.matrix_world
        scene.collection.objects.link(stand_in)
        chosen = {
            "object": stand_in,
            "active_object": stand_in,
            "selected_objects": [stand_in],
            "selected_editable_objects": [stand_in],
        }
        with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0], **chosen):
            stand_in.select_set(True)
            bpy.ops.object.bake(
                type=kind,
                margin=margin,
                margin_type="EXTEND",
                use_clear=False,
                uv_layer=layer,
                **({"pass_filter": {"COLOR"}} if kind == "DIFFUSE" else {}),
            )
        return read_pixels(images[1], material.name)
