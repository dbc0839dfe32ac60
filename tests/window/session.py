"""An artist's session in the real window. `python build.py window --blender PATH` runs it.

The script is a generator: at each yield Blender draws and handles events for that many seconds.
"""

import ctypes
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import bpy
import gpu
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import conftest  # noqa: F401  # It names the installed extension microtess_addon.

from microtess_addon import preview
from microtess_addon.blender import compat
from microtess_addon.modifier import hidden, modifiers
from microtess_addon.rebuild import runtime
from microtess_addon.rebuild.status import State
from support import scenes, shapes
from support.scenes import change, faces, points

FRAMES = 300
ops = bpy.ops.microtess


def window():
    return bpy.context.window_manager.windows[0]


def in_viewport():
    """A context in which operators act on the 3D viewport."""
    area = next(each for each in window().screen.areas if each.type == "VIEW_3D")
    region = next(each for each in area.regions if each.type == "WINDOW")
    return bpy.context.temp_override(window=window(), area=area, region=region)


def press(key):
    for value in ("PRESS", "RELEASE"):
        window().event_simulate(key, value, x=400, y=400)


def until(condition, seconds=30, pause=0.1):
    """Lets Blender run until the condition holds, and fails after that many seconds."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        yield pause


def megabytes():
    """Resident memory, less the freed blocks that TBB's allocator keeps if Blender runs on it."""
    if "libtbbmalloc_proxy" in Path("/proc/self/maps").read_text():
        clean_all_buffers = 0
        ctypes.CDLL("libtbbmalloc.so.2").scalable_allocation_command(clean_all_buffers, None)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def clear():
    bpy.data.batch_remove(list(bpy.context.scene.objects))
    yield 0.3


def edit_undo_and_duplicate():
    def cube():
        return bpy.data.objects["Cube"]

    scenes.primitive("cube")
    ops.add("EXEC_DEFAULT", True, factor=2)
    yield 0.2
    ops.set("EXEC_DEFAULT", True, factor=4)
    bpy.ops.object.duplicate("EXEC_DEFAULT", True)
    yield 0.2
    ops.set("EXEC_DEFAULT", True, factor=3)
    for step, expected in (
        (None, [108, 192]),
        ("undo", [192, 192]),
        ("undo", [192]),
        ("undo", [48]),
        ("redo", [192]),
        ("redo", [192, 192]),
    ):
        if step:
            getattr(bpy.ops.ed, step)()
        yield 0.3
        assert sorted(faces(each) for each in bpy.context.scene.objects) == expected
    bpy.ops.object.delete("EXEC_DEFAULT", True)
    yield 0.3
    assert sum(map(hidden.is_hidden, bpy.data.objects)) == 4

    scenes.select(cube())
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.transform.translate(value=(0, 0, 1))
    assert points(cube())[:, 2].max() == 2
    bpy.ops.mesh.subdivide()
    yield from until(lambda: faces(cube()) == 4 * 192)
    bpy.ops.object.mode_set(mode="OBJECT")


def paint():
    obj, height = scenes.unit_square(), bpy.data.images.new("Painted", 64, 64)
    ops.add(factor=8, height=height.name, strength=1, midlevel=0)
    painting = bpy.context.scene.tool_settings.image_paint
    painting.mode, painting.canvas = "IMAGE", height
    bpy.ops.view3d.view_axis(type="TOP")
    bpy.ops.view3d.view_selected()
    bpy.ops.object.mode_set(mode="TEXTURE_PAINT")
    if painting.brush is None:  # Debian's Blender comes without any.
        bpy.data.brushes.new("White", mode="TEXTURE_PAINT").asset_mark()
        yield 1
        bpy.ops.brush.asset_activate(
            asset_library_type="LOCAL", relative_asset_identifier="Brush/White"
        )
    # Since Blender 5.0 each paint mode has its own unified settings.
    owner = painting if bpy.app.version >= (5, 0) else bpy.context.tool_settings
    painting.brush.color = owner.unified_paint_settings.color = (1, 1, 1)
    yield 1.5
    region = bpy.context.region
    x, y = region.x + region.width // 2, region.y + region.height // 2
    for step, (kind, value) in enumerate(
        [
            ("MOUSEMOVE", "NOTHING"),
            ("LEFTMOUSE", "PRESS"),
            *[("MOUSEMOVE", "NOTHING")] * 4,
            ("LEFTMOUSE", "RELEASE"),
        ]
    ):
        window().event_simulate(kind, value, x=x + 10 * step, y=y)
        yield 0.1
    yield from until(lambda: points(obj)[:, 2].max() > 0.05)
    bpy.ops.object.mode_set(mode="OBJECT")


def follow_the_viewport():
    obj, view = scenes.primitive("plane", size=100), bpy.context.region_data
    view.view_perspective, view.view_distance = "PERSP", 5
    view.view_rotation = (1, 0, 0, 0)
    ops.add(pixels=8, view="VIEWPORT")
    for x in (20, -30):
        view.view_location = (x, 10, 0)
        yield from until(
            lambda x=x: np.allclose(np.median(points(obj), axis=0), (x, 10, 0), atol=1)
        )


def cancel_long_work():
    obj = scenes.unit_square()
    noise = scenes.image(np.random.default_rng(0).uniform(size=(3000, 3000)))
    ops.add(factor=2, height=noise.name)
    change(obj, mode="error", tolerance=0.001)
    # No script may ask for the result meanwhile, or it would be waited for.
    yield from until(lambda: any("progress" in each.bl_idname for each in window().modal_operators))
    press("ESC")
    yield from until(lambda: "cancelled" in scenes.status(obj).error, 5)
    assert faces(obj) == 8

    change(obj, max_triangles=30_000_000)
    yield 0.1
    assert ops.apply("INVOKE_DEFAULT") == {"RUNNING_MODAL"}
    yield 0.5
    press("ESC")
    yield from until(
        lambda: not any("apply" in each.bl_idname for each in window().modal_operators), 5
    )
    assert (len(obj.data.polygons), len(obj.modifiers)) == (1, 1)
    change(obj, mode="fixed", factor=3)
    yield from until(lambda: faces(obj) == 18 and not scenes.status(obj).error)


def displace_by_nodes_in_one_click():
    from addon.inputs.test_materials import along_x

    obj = scenes.unit_square()
    scenes.displacing(obj, along_x, scale=1)
    ops.add(factor=16)
    change(obj, from_material=True)
    yield from until(lambda: points(obj)[:, 2].max() > 0.95, 90)


def switch_to_material_preview():
    from support import consumers

    def shaded():
        return bool(consumers.shown(bpy.data.objects["Plane"]).render_materials)

    obj = scenes.unit_square()
    scenes.displacing(obj, lambda graph: graph.node("ShaderNodeUVMap").xyz()[0])
    ops.add("EXEC_DEFAULT", True, factor=4, from_material=True)
    assert not shaded()
    bpy.context.space_data.shading.type = "MATERIAL"
    yield from until(shaded, 120)
    ops.set("EXEC_DEFAULT", True, factor=2)
    bpy.ops.ed.undo()
    yield from until(lambda: faces(bpy.data.objects["Plane"]) == 32 and shaded(), 120)
    bpy.context.space_data.shading.type = "SOLID"
    yield from until(lambda: not shaded(), 120)


def drag_a_slider():
    obj = scenes.primitive("uv_sphere", smooth=True)
    obj.display_type = "BOUNDS"
    ops.add(edge_length=0.003, height=scenes.image(shapes.hills()).name)
    status, full = scenes.status(obj), faces(obj)
    assert full > 2_000_000
    memory, drafts = [], 0
    for step in range(50):
        # The event loop evaluates this, as it does after a slider has moved.
        change(obj, strength=0.05 + step / 1000)
        # On a busy machine even a draft is planned behind the window.
        old = status.metadata["key"]
        yield from until(lambda old=old: status.metadata["key"] != old, pause=0.02)
        drafts += status.metadata["triangles"] <= 1_200_000
        bpy.ops.ed.undo_push()
        if step % 10 == 9:
            yield from until(lambda: status.state is State.CURRENT and faces(obj) >= full * 0.9)
            memory.append(megabytes())
    print(f"50 changes at {faces(obj):,} triangles: {drafts} drafts, {memory} MB at every tenth")
    # A leak grows in every stretch. The allocator may also keep one freed draft, at any time.
    growth = sorted(np.diff(memory))
    assert drafts > 40 and sum(growth[:-1]) < 30 and growth[-1] < 150
    bpy.ops.ed.undo()
    yield from until(lambda: faces(bpy.context.object) >= full * 0.9)


def switch_view_layers():
    obj, first = scenes.primitive("plane"), window().view_layer
    ops.add(factor=2)
    window().view_layer = second = bpy.context.scene.view_layers.new("Second")
    yield 0.5
    assert len(obj.evaluated_get(second.depsgraph).data.polygons) == 8
    change(obj, factor=3)
    yield 0.3
    window().view_layer = first
    yield 0.5
    assert len(obj.evaluated_get(first.depsgraph).data.polygons) == 18
    bpy.context.scene.view_layers.remove(second)


def render_an_animation():
    obj, scene = (
        scenes.primitive("uv_sphere", smooth=True),
        scenes.set_up_render("BLENDER_WORKBENCH", 96),
    )
    cam = scenes.camera((0, -8, 0))
    frames = np.arange(1, FRAMES + 1)
    distances, radii = 8 + 2 * np.sin(frames / 20), 1 + frames % 7 / 10
    ops.add(
        pixels=0.5,
        phong=0.5,
        height=scenes.image(np.ones((2, 2))).name,
        midlevel=0,
        viewport_triangles=5000,
    )
    scenes.animate(
        cam, "location", {int(f): (0, -d, 0) for f, d in zip(frames, distances, strict=True)}
    )
    scenes.animate_setting(
        obj, "strength", {int(f): float(r - 1) for f, r in zip(frames, radii, strict=True)}
    )
    bpy.context.space_data.show_region_ui = True
    memory = []
    bpy.app.handlers.render_post.append(lambda *_: memory.append(megabytes()))
    with tempfile.TemporaryDirectory() as folder:
        scene.frame_end, scene.render.filepath = FRAMES, f"{folder}/####"
        bpy.ops.render.render("INVOKE_DEFAULT", animation=True)
        deadline = time.monotonic() + 600
        while len(memory) < FRAMES or bpy.app.is_job_running("RENDER"):
            assert time.monotonic() < deadline
            bpy.context.area.tag_redraw()
            yield 0.1
        covered = np.array(
            [scenes.pixels_of(f"{folder}/{frame:04}.png")[..., 3].mean() for frame in frames]
        )
    bpy.app.handlers.render_post.pop()
    slopes = np.sqrt(covered / np.pi) * 36 / 50
    wrong = np.abs(distances * slopes / np.hypot(1, slopes) - radii) > 0.03
    growth = np.median(memory[-30:]) - np.median(memory[30:60])
    print(f"{FRAMES} frames: {wrong.sum()} wrong, memory {growth:+.0f} MB from frame 45 on")
    assert not wrong.any() and growth < 100


def render_the_viewport():
    obj, scene = scenes.primitive("uv_sphere"), scenes.set_up_render("BLENDER_WORKBENCH", 96)
    scene.camera = scenes.camera((0, -8, 0), type="ORTHO", ortho_scale=5)
    ops.add(factor=2, height=scenes.image(np.ones((2, 2))).name, midlevel=0)
    scenes.animate_setting(obj, "strength", {1: 0.1, 2: 0.6, 3: 0.3})
    with tempfile.TemporaryDirectory() as folder:
        scene.frame_end, scene.render.filepath = 3, f"{folder}/####"
        bpy.ops.render.opengl("INVOKE_DEFAULT", animation=True, view_context=False)
        yield from until(lambda: Path(folder, "0003.png").exists())
        yield 1
        covered = np.array(
            [scenes.pixels_of(f"{folder}/{frame:04}.png")[..., 3].mean() for frame in (1, 2, 3)]
        )
    assert np.allclose(np.sqrt(covered * 25 / np.pi), (1.1, 1.6, 1.3), atol=0.03)


def centre_of_overlay(stage):
    """The stored colour in the middle of the viewport, once that stage has been drawn."""
    seen, region = [], bpy.context.region

    def look():
        target = gpu.state.active_framebuffer_get()
        seen.append(target.read_color(region.width // 2, region.height // 2, 1, 1, 4, 0, "UBYTE"))

    handler = bpy.types.SpaceView3D.draw_handler_add(look, (), "WINDOW", stage)
    region.tag_redraw()
    yield from until(lambda: seen)
    bpy.types.SpaceView3D.draw_handler_remove(handler, "WINDOW")
    return np.array(seen[-1].to_list()).ravel()[:3]


def fly_with_the_preview():
    def plane():
        return bpy.data.objects["Plane"]

    def drawn():
        return sum(each.triangles for each in preview.session.current().renderer.entries.values())

    options, view = bpy.context.window_manager, bpy.context.region_data
    view.view_perspective, view.view_distance, view.view_location = "PERSP", 5, (1.5, 1.5, 0)
    view.view_rotation, bpy.context.space_data.show_region_ui = (1, 0, 0, 0), True
    bpy.ops.object.light_add(type="SUN", location=(9, 9, 9))
    scenes.camera((0, -900, 900))
    paint = compat.new_node_material("Paint")
    inputs = paint.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value, inputs["Roughness"].default_value = (0.5, 0.2, 0.05, 1), 1
    scenes.primitive("plane", size=100, location=(0, 0, 0.1)).data.materials.append(paint)
    ops.add("EXEC_DEFAULT", True, pixels=16)
    options.microtess_preview, real = True, faces(plane())
    in_frame = 2 * bpy.context.region.width * bpy.context.region.height / 16**2
    for x in (1.5, -30.5):
        view.view_location.x = x
        yield 0.5
        yield from until(lambda: in_frame < drawn() < 3 * in_frame)
    # In full light, which adds a little gloss, the screen shows the material's colour in sRGB.
    assert np.allclose((yield from centre_of_overlay("POST_VIEW")), (188, 124, 63), atol=20)

    ops.set("EXEC_DEFAULT", True, pixels=8)
    yield from until(lambda: drawn() > 4 * in_frame)
    bpy.ops.ed.undo()
    yield from until(lambda: 0 < drawn() < 3 * in_frame)
    change(plane(), pixels=4)
    yield 0.02
    evaluated = plane().evaluated_get(bpy.context.view_layer.depsgraph)
    assert (evaluated.display_type, plane().display_type) == ("BOUNDS", "TEXTURED")
    # The real mesh follows at the pause, for exporters to find.
    yield from until(lambda: faces(plane()) > 4 * real)
    assert plane().evaluated_get(bpy.context.view_layer.depsgraph).display_type == "BOUNDS"
    bpy.context.window_manager.microtess_preview = False


def render_beside_the_preview():
    bpy.context.window_manager.microtess_preview = True
    yield from render_the_viewport()
    bpy.context.window_manager.microtess_preview = False


def explore_patterns():
    options = bpy.context.window_manager.microtess_explorer
    options.shown, options.domain, options.partition = True, "quad", "integer"
    options.quad = [1] * 6
    for output, is_blue in (("cw", True), ("ccw", False)):
        options.output = output
        red, _, blue = yield from centre_of_overlay("POST_PIXEL")
        assert (blue > red) == is_blue and max(red, blue) > 240
    options.shown = False
    assert (yield from centre_of_overlay("POST_PIXEL")).max() < 200


def bake_and_play_a_micro_mesh():
    obj, scene = scenes.primitive("ico_sphere", True, subdivisions=3), bpy.context.scene
    height = scenes.image(shapes.hills(1024), is_data=True).name
    ops.bake("INVOKE_DEFAULT", height=height, color=height, level=7)
    assert window().modal_operators
    press("ESC")
    yield from until(lambda: not window().modal_operators)
    assert not obj.modifiers and not obj.data.keys()

    ops.bake("INVOKE_DEFAULT", height=height, color=height, level=2)
    yield from until(lambda: not window().modal_operators)
    scenes.animate(obj, "rotation_euler", {1: (0, 0, 0), 250: (0, 0, 1)})
    scene.frame_start, scene.frame_end = 1, 250
    scene.frame_set(1)

    def key():
        return runtime.current().status(modifiers.main_modifier(obj)).metadata["key"]

    keys = {}
    bpy.ops.screen.animation_play()
    while scene.frame_current < 40:
        keys[scene.frame_current] = key()
        yield 0
    bpy.ops.screen.animation_cancel(restore_frame=False)
    assert 2 <= len(set(keys.values())) <= 4 < len(keys)
    yield from until(lambda: key() not in keys.values())


def session():
    chosen = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    # The script ends by os._exit, which would lose buffered output.
    sys.stdout.reconfigure(line_buffering=True)
    press("ESC")
    bpy.context.preferences.view.render_display_type = "NONE"
    for part in (
        edit_undo_and_duplicate,
        switch_view_layers,
        paint,
        follow_the_viewport,
        cancel_long_work,
        displace_by_nodes_in_one_click,
        switch_to_material_preview,
        render_an_animation,
        render_the_viewport,
        fly_with_the_preview,
        render_beside_the_preview,
        explore_patterns,
        bake_and_play_a_micro_mesh,
        drag_a_slider,
    ):
        if not chosen or part.__name__ in chosen:
            yield from clear()
            yield from part()
            print(f"{part.__name__}: passed")


def step(steps=session()):  # noqa: B008
    """The timer: runs the session up to its next yield, and ends Blender with its status."""
    try:
        with in_viewport():
            return next(steps)
    except StopIteration:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


bpy.app.timers.register(step, first_interval=1, persistent=True)
