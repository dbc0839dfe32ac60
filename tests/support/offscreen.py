"""Drawing through Blender's `gpu` module without a window."""

import functools
import time

import bpy
import gpu
import numpy as np
import pytest
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from microtess import View
from microtess_addon.preview import session
from microtess_addon.preview.meshes import Viewport

from .checker import read
from .scenes import result

SIZE, NEAR, FAR = 160, 0.1, 20


@functools.cache
def _why_not():
    try:
        if hasattr(gpu, "init"):
            gpu.init()
        else:
            # Before 5.2 only a render starts the GPU.
            render = bpy.context.scene.render
            render.engine, render.resolution_x, render.resolution_y = "BLENDER_WORKBENCH", 4, 4
            camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
            bpy.context.scene.camera = camera
            bpy.ops.render.render()
            bpy.data.objects.remove(camera)
        gpu.types.GPUOffScreen(4, 4).free()
    except (SystemError, RuntimeError) as error:
        return f"Blender cannot draw here: {error}"


def require_gpu():
    if reason := _why_not():
        pytest.skip(reason)


def viewport(eye, target=(0, 0, 0), up=(0, 0, 1), follows=False):
    view = View.look_at(eye, target, up=up, resolution=(SIZE, SIZE))
    projection = np.diag([1 / view.frame[1]] * 2 + [(NEAR + FAR) / (NEAR - FAR), 0])
    projection[2, 3], projection[3, 2] = 2 * NEAR * FAR / (NEAR - FAR), -1
    return Viewport("test", view.to_camera, projection, view, follows, np.inf)


def as_array(buffer, *shape):
    buffer.dimensions = int(np.prod(shape))
    return np.array(buffer, np.float32).reshape(shape)


def capture(draw):
    """Linear colours, and distances along the view; those of the background are infinite."""
    depth = gpu.types.GPUTexture((SIZE, SIZE), format="DEPTH_COMPONENT32F")
    colour = gpu.types.GPUTexture((SIZE, SIZE), format="RGBA32F")
    target = gpu.types.GPUFrameBuffer(depth_slot=depth, color_slots=colour)
    with target.bind():
        gpu.state.depth_mask_set(True)
        target.clear(color=(0, 0, 0, 0), depth=1)
        draw()
    stored = as_array(depth.read(), SIZE, SIZE).astype(float)
    distances = np.where(stored < 1, NEAR * FAR / (FAR - stored * (FAR - NEAR)), np.inf)
    return as_array(colour.read(), SIZE, SIZE, 4), distances


def preview(seen_from, wire=False, density=False):
    depsgraph, renderer = bpy.context.evaluated_depsgraph_get(), session.current().renderer
    # After a change, one frame may find no plan due, and the next starts it.
    for _ in range(3):
        while planning := [mesh for mesh in renderer.meshes() if mesh.is_planning]:
            planning[0].take_news()
            time.sleep(0.001)
        picture = capture(lambda: renderer.draw(depsgraph, seen_from, wire, density))
    assert not any(entry.failure for entry in renderer.entries.values()), renderer.entries
    return picture


def real_depth(obj, seen_from):
    """Of the modifier's mesh, through one of Blender's own shaders."""
    mesh, shader = result(obj), gpu.shader.from_builtin("UNIFORM_COLOR")
    batch = batch_for_shader(
        shader,
        "TRIS",
        {"pos": read(mesh.vertices, "co", 3).astype(np.float32)},
        indices=read(mesh.loop_triangles, "vertices", 3, np.int32),
    )

    def draw():
        with gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
            gpu.matrix.load_matrix(Matrix(seen_from.to_eye) @ obj.matrix_world)
            gpu.matrix.load_projection_matrix(Matrix(seen_from.projection))
            gpu.state.depth_test_set("LESS_EQUAL")
            batch.draw(shader)

    return capture(draw)[1]
