"""What renders, exporters and the modifier's panel get to see."""

from contextlib import contextmanager
from dataclasses import dataclass

import bpy
import numpy as np
import pytest

from microtess_addon.blender import window
from microtess_addon.bump.materials import is_ours, original_of

from .checker import Arrays, arrays, read

FAILURE = ".Microtess failed"


@dataclass
class Seen:
    mesh: Arrays
    materials: list
    """The name of each face's, or of the one that its render material stands for."""
    uvs: np.ndarray
    render_materials: list
    """The names of those in use."""
    bump_strengths: list

    @property
    def failed(self):
        return FAILURE in self.materials

    @property
    def faces(self):
        return len(self.mesh.sizes)


def seen(evaluated):
    mesh = evaluated.data
    originals = [each and original_of(each.original) for each in mesh.materials] or [None]
    names = [each and each.name for each in originals]
    indices = read(mesh.polygons, "material_index", dtype=np.int32).clip(0, len(names) - 1)
    uvs = read(mesh.uv_layers[0].uv, "vector", 2) if mesh.uv_layers else np.empty((0, 2))
    used = [mesh.materials[index] for index in np.unique(indices).tolist() if mesh.materials]
    ours = [each for each in used if each and is_ours(each)]
    numbers = filter(None, (each.node_tree.nodes.get("Microtess strength") for each in ours))
    return Seen(
        arrays(mesh),
        [names[index] for index in indices],
        uvs,
        [each.name for each in ours],
        [each.inputs[0].default_value for each in numbers],
    )


def shown(obj):
    return seen(obj.evaluated_get(bpy.context.evaluated_depsgraph_get()))


def rendered(*objects):
    """The meshes that a render engine is given at the present frame."""
    found = []

    class Probe(bpy.types.RenderEngine):
        bl_idname = bl_label = "PROBE"

        def render(self, depsgraph):
            found.extend(seen(each.evaluated_get(depsgraph)) for each in objects)

    scene = bpy.context.scene
    engine, camera = scene.render.engine, scene.camera
    scene.camera = camera or bpy.data.objects.new("Probe", bpy.data.cameras.new("Probe"))
    bpy.utils.register_class(Probe)
    try:
        scene.render.engine = "PROBE"
        bpy.ops.render.render()
    finally:
        scene.render.engine = engine
        bpy.utils.unregister_class(Probe)
        if camera is None:
            bpy.data.batch_remove([scene.camera.data, scene.camera])
    return found


def exported(folder, **options):
    """Each object's vertices in the world, by its name, through Blender's own OBJ exporter."""
    path = folder / "exported.obj"
    bpy.ops.wm.obj_export(
        filepath=str(path), forward_axis="Y", up_axis="Z", export_materials=False, **options
    )
    objects = {}
    for line in path.read_text().splitlines():
        if line.startswith("o "):
            vertices = objects[line[2:]] = []
        elif line.startswith("v "):
            vertices.append(line.split()[1:4])
    return {name: np.array(each, float).reshape(-1, 3) for name, each in objects.items()}


def messages(obj):
    """What the modifier's own panel says. Blender 4.2 cannot show any."""
    bpy.context.view_layer.update()
    return [each.message for each in getattr(obj.modifiers["Microtess"], "node_warnings", [])]


@contextmanager
def dragging():
    """Changes count as made in the window, with more to come."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(window, "exists", lambda: True)
        patch.setattr(window, "script_is_waiting", lambda: False)
        yield
