"""Making things in Blender, and reading them back."""

import struct
import subprocess
import sys
import zlib
from contextlib import contextmanager

import bpy
import numpy as np
import pytest

import microtess_addon
from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph
from microtess_addon.modifier import modifiers
from microtess_addon.rebuild import runtime

from .checker import arrays, read
from .data import asset

needs_free_normals = pytest.mark.skipif(not compat.FREE_NORMALS, reason="needs Blender 4.5")


def need_format(name):
    """Skips a test of Alembic or USD in a Blender that was built without it."""
    option = "alembic" if "abc" in name else "usd" if "usd" in name else ""
    if option and not getattr(bpy.app.build_options, option):
        pytest.skip("this Blender lacks the format")


def select(*objects):
    for each in bpy.context.view_layer.objects:
        if each:
            each.select_set(each in objects)
    bpy.context.view_layer.objects.active = objects[0]


def primitive(kind, smooth=False, **options):
    getattr(bpy.ops.mesh, f"primitive_{kind}_add")(**options)
    if smooth:
        bpy.ops.object.shade_smooth()
    return bpy.context.object


def unit_square():
    """Its x and y are its u and v."""
    obj = primitive("plane", size=1, location=(0.5, 0.5, 0))
    bpy.ops.object.transform_apply()
    return obj


def from_data(vertices, faces, edges=()):
    mesh = bpy.data.meshes.new("Made")
    mesh.from_pydata(vertices, edges, faces)
    obj = bpy.data.objects.new("Made", mesh)
    bpy.context.scene.collection.objects.link(obj)
    bpy.context.view_layer.update()
    select(obj)
    return obj


def load_model(name):
    path = asset(name)
    if path.suffix == ".obj":
        bpy.ops.wm.obj_import(filepath=str(path))
    else:
        bpy.ops.import_scene.gltf(filepath=str(path), disable_bone_shape=True)
    meshes = [each for each in bpy.context.scene.objects if each.type == "MESH"]
    select(*meshes)
    return meshes


def image(values, is_data=False):
    """A generated float image from rows of values or of colours."""
    values = np.asarray(values)
    pixels = np.ones((*values.shape[:2], 4), np.float32)
    pixels[..., :3] = values if values.ndim == 3 else values[..., None]
    made = bpy.data.images.new(
        "Height", values.shape[1], values.shape[0], float_buffer=True, is_data=is_data
    )
    made.pixels.foreach_set(pixels.ravel())
    return made


def write_png(path, values, depth=16):
    """Grey, and without Blender's help."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = np.round(values[::-1] * (2**depth - 1)).astype(f">u{depth // 8}")
    header = struct.pack(">2I5B", rows.shape[1], rows.shape[0], depth, 0, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )
    return path


def camera(location, target=(0, 0, 0), **lens):
    from mathutils import Vector

    rotation = (Vector(target) - Vector(location)).to_track_quat("-Z", "Y").to_euler()
    obj = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    obj.location, obj.rotation_euler = location, rotation
    for name, value in lens.items():
        setattr(obj.data, name, value)
    bpy.context.scene.collection.objects.link(obj)
    bpy.context.scene.camera = bpy.context.scene.camera or obj
    return obj


def animate(owner, path, values):
    """`values` by frame."""
    for frame, value in values.items():
        setattr(owner, path, value)
        owner.keyframe_insert(path, frame=frame)


def animate_setting(obj, name, values):
    ours = modifiers.main_modifier(obj)
    owner, path = compat.input_owner(ours, modifiers.identifier(ours, name))
    for frame, value in values.items():
        modifiers.write_values(ours, {name: value})
        owner.keyframe_insert(path, frame=frame)


def change(obj, **values):
    """As the panel does: no operator runs."""
    modifiers.write_values(modifiers.main_modifier(obj), values)


def status(obj):
    bpy.context.view_layer.update()
    return runtime.current().status(modifiers.main_modifier(obj))


def result(obj):
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data


def points(obj):
    return arrays(result(obj)).vertices


def faces(obj):
    return len(result(obj).polygons)


def corner_normals(mesh):
    return read(mesh.corner_normals, "vector", 3)


def values_of(mesh, name):
    attribute = mesh.attributes[name]
    key, width, dtype = {
        "FLOAT": ("value", 1, np.float32),
        "INT": ("value", 1, np.int32),
        "BOOLEAN": ("value", 1, bool),
        "FLOAT2": ("vector", 2, np.float32),
        "FLOAT_VECTOR": ("vector", 3, np.float32),
    }.get(attribute.data_type, ("color", 4, np.float32))
    return read(attribute.data, key, width, dtype)


def baked_copy(obj):
    """A plain object with the mesh that this one has now."""
    depsgraph = bpy.context.evaluated_depsgraph_get()
    mesh = bpy.data.meshes.new_from_object(
        obj.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
    )
    copy = bpy.data.objects.new("Copy", mesh)
    copy.matrix_world = obj.matrix_world
    bpy.context.scene.collection.objects.link(copy)
    return copy


def reopen(folder):
    path = str(folder / "saved.blend")
    bpy.ops.wm.save_as_mainfile(filepath=path)
    bpy.ops.wm.open_mainfile(filepath=path)
    return path


@contextmanager
def without_addon():
    microtess_addon.unregister()
    try:
        yield
    finally:
        microtess_addon.register()


def set_up_render(engine="CYCLES", size=64, samples=4):
    scene = bpy.context.scene
    engines = (
        ("BLENDER_EEVEE_NEXT" if bpy.app.version < (5, 0) else "BLENDER_EEVEE")
        if engine == "EEVEE"
        else engine
    )
    scene.render.engine, scene.render.film_transparent = engines, True
    scene.render.resolution_x = scene.render.resolution_y = size
    scene.cycles.samples, scene.cycles.use_denoising, scene.eevee.taa_render_samples = (
        samples,
        False,
        1,
    )
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    return scene


def pixels_of(path):
    picture = bpy.data.images.load(str(path))
    pixels = np.reshape(picture.pixels[:], (picture.size[1], picture.size[0], 4))
    bpy.data.images.remove(picture)
    return pixels


def render(folder):
    bpy.context.scene.render.filepath = str(folder / "still.png")
    bpy.ops.render.render(write_still=True)
    return pixels_of(folder / "still.png")


def render_frames(folder, first, last):
    scene = bpy.context.scene
    scene.frame_start, scene.frame_end, scene.render.filepath = (
        first,
        last,
        str(folder / "frame####"),
    )
    bpy.ops.render.render(animation=True)
    return [pixels_of(folder / f"frame{frame:04}.png") for frame in range(first, last + 1)]


def run_command(*arguments, start=None):
    """In a process of its own, by the way that this installation offers."""
    blender = bpy.app.binary_path
    start = start or (
        [blender, "--command", "microtess"]
        if blender
        else [sys.executable, "-m", "microtess.command.launch"]
    )
    return subprocess.run(
        [*start, *map(str, arguments)], capture_output=True, text=True, timeout=100
    )


def displacing(obj, height, scale=0.5, midlevel=0.0):
    """`height` makes the node that feeds a new material's Displacement node."""
    material = compat.new_node_material("Rough")
    material.displacement_method = "BOTH"
    graph = Graph(material.node_tree)
    offset = graph.node("ShaderNodeDisplacement", height(graph), midlevel, scale)
    graph.connect(material.node_tree.nodes["Material Output"], {"Displacement": offset})
    obj.data.materials.append(material)
    return offset.socket.node
