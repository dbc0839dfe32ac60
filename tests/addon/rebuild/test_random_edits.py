"""After any sequence of edits, the viewport, a render and an export have what a fresh Add gives.

MICROTESS_SEQUENCES sets how many sequences are run.
"""

import os
import random
from contextlib import contextmanager

import bpy
import numpy as np
import pytest

from microtess.progress import finish
from microtess_addon.actions import settling
from microtess_addon.modifier import hidden, modifiers
from microtess_addon.rebuild import exit_status, runtime, scheduler
from support.consumers import dragging, exported, rendered, shown
from support.scenes import (
    animate,
    animate_setting,
    camera,
    change,
    primitive,
    reopen,
    select,
    status,
    write_png,
)

ops = bpy.ops.microtess
SEQUENCES, STEPS, FRAMES = int(os.environ.get("MICROTESS_SEQUENCES", "25")), 8, 3
SETTINGS = {
    "mode": ["fixed", "edge_length", "screen", "error"],
    "factor": [1, 2, 3.5],
    "edge_length": [0.7, 1.1],
    "strength": [0.1, 0.3, -0.2],
    "midlevel": [0, 0.5],
    "phong": [0, 0.6],
    "partition": ["integer", "fractional_odd"],
    "uv_offset": [(0, 0), (0.3, 0.1)],
    "projection": ["auto", "triplanar", "planar", "cylinder"],
    "tile_size": [0, 0.7],
    "units": ["object", "world"],
    "quads": [False, True],
    "save_result": [False, True],
    "viewport_triangles": [400, 100_000],
}
KEYED = ["strength", "factor"]
# Marks an object whose inputs have changed since it was frozen.
TOUCHED = "touched"


def ours(obj):
    return obj.modifiers["Microtess"]


def meshes():
    return sorted((o for o in bpy.context.scene.objects if o.type == "MESH"), key=lambda o: o.name)


def touch(objects):
    for obj in objects:
        obj[TOUCHED] = True


class Edits:
    def __init__(self, rng, folder):
        self.rng, self.folder, self.undo_steps = rng, folder, 0

    def write_map(self):
        values = np.random.default_rng(self.rng.randrange(99)).random((4, 4))
        path = write_png(self.folder / "map.png", values)
        # As an edit some time later would.
        os.utime(path, (0, self.rng.randrange(10**9)))
        return path

    def setting(self, obj):
        name = self.rng.choice(list(SETTINGS))
        change(obj, **{name: self.rng.choice(SETTINGS[name])})
        if obj.animation_data and name in KEYED:
            # Only the viewport would keep a value that overrides its keyframes.
            bpy.context.scene.frame_set(bpy.context.scene.frame_current)
        touch([obj])

    def drag(self, obj):
        with dragging():
            self.setting(obj)
            bpy.context.view_layer.update()
        obj.update_tag()

    def keyframes(self, obj):
        name = self.rng.choice(KEYED)
        animate_setting(obj, name, {each: self.rng.choice(SETTINGS[name]) for each in (1, FRAMES)})
        self.frame(obj)
        touch([obj])

    def move_vertex(self, obj):
        index = self.rng.randrange(len(obj.data.vertices))
        shapes = obj.data.shape_keys.key_blocks if obj.data.shape_keys else ()
        for points in (obj.data.vertices, *(each.data for each in shapes)):
            points[index].co.z += 0.2
        obj.data.update()
        touch(meshes())

    def topology(self, obj):
        select(obj)
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.mesh.select_all(action="SELECT")
        self.rng.choice([bpy.ops.mesh.quads_convert_to_tris, bpy.ops.mesh.flip_normals])()
        bpy.ops.object.mode_set(mode="OBJECT")
        touch(meshes())

    def shape_key(self, obj):
        if not obj.data.shape_keys:
            obj.shape_key_add()
            key = obj.shape_key_add()
            key.data[0].co.x -= 0.8
            animate(key, "value", {1: 0, FRAMES: 1})
            self.frame(obj)
            touch(meshes())

    def shading(self, obj):
        self.rng.choice([obj.data.shade_smooth, obj.data.shade_flat])()
        touch(meshes())

    def material(self, obj):
        obj.data.materials.append(bpy.data.materials.new("Paint"))
        self.rng.choice(obj.data.polygons).material_index = len(obj.data.materials) - 1

    def stack(self, obj):
        others = [each for each in obj.modifiers if each != ours(obj)]
        if others and self.rng.random() < 0.5:
            index = obj.modifiers.find(self.rng.choice(others).name)
            obj.modifiers.move(index, self.rng.randrange(len(obj.modifiers)))
        elif others:
            obj.modifiers.remove(self.rng.choice(others))
        else:
            added = obj.modifiers.new("Other", self.rng.choice(["SUBSURF", "CAST", "ARRAY"]))
            obj.modifiers.move(1, self.rng.randrange(2))
            earlier = [each for each in meshes() if each.name < obj.name]
            if added.type == "ARRAY" and earlier:
                added.count, added.end_cap = 1, earlier[0]
        touch(meshes())

    def transform(self, obj):
        name = self.rng.choice(["location", "rotation_euler", "scale"])
        setattr(obj, name, [self.rng.uniform(0.6, 1.4) for _ in range(3)])
        touch(meshes())

    def image(self, obj):
        self.write_map()
        bpy.data.images["map.png"].reload()
        touch(meshes())

    def frame(self, obj):
        bpy.context.scene.frame_set(self.rng.randint(1, FRAMES))

    def duplicate(self, obj):
        if len(meshes()) < 3:
            select(obj)
            bpy.ops.object.duplicate(linked=self.rng.random() < 0.5)

    def delete(self, obj):
        if len(meshes()) > 1:
            bpy.data.objects.remove(obj)
            touch(meshes())

    def freeze(self, obj):
        select(obj)
        if modifiers.is_frozen(ours(obj)):
            ops.unfreeze()
            touch(each for each in meshes() if each != obj)
        else:
            ops.freeze(frame_range=True)
            obj[TOUCHED] = False

    def undo(self, obj):
        if self.undo_steps > 1:
            bpy.ops.ed.undo()
            self.undo_steps -= 2
            if self.rng.random() < 0.3:
                bpy.ops.ed.redo()
                self.undo_steps += 1
            # The map's file does not go back.
            touch(meshes())

    def reopen(self, obj):
        reopen(self.folder)
        self.undo_steps = 0

    def any(self):
        kinds = [
            name for name in vars(Edits) if name not in ("any", "write_map") and name[0] != "_"
        ]
        name = self.rng.choice([*kinds, "setting", "setting", "frame", "duplicate", "undo"])
        getattr(self, name)(self.rng.choice(meshes()))
        # In the window the step is recorded before the handlers run.
        if self.rng.random() < 0.5:
            with runtime.paused():
                bpy.ops.ed.undo_push()
            scheduler.run_now()
        else:
            bpy.ops.ed.undo_push()
        self.undo_steps += 1
        return name


@contextmanager
def elsewhere():
    """Another scene at the same frame, for an add-on that remembers nothing."""
    here, there = bpy.context.scene, bpy.data.scenes.new("Fresh")
    there.frame_current, there.camera = here.frame_current, here.camera
    there.render.resolution_x = there.render.resolution_y = here.render.resolution_x
    there.collection.objects.link(here.camera)
    with (
        pytest.MonkeyPatch.context() as patch,
        bpy.context.temp_override(scene=there, view_layer=there.view_layers[0]),
    ):
        patch.setattr(runtime, "_current", runtime.Runtime())
        yield there
    objects = [each for each in there.objects if each.type == "MESH"]
    bpy.data.batch_remove([there, *objects, *(each.data for each in objects)])


def fresh(objects, as_rendered):
    """What a new modifier with the same settings gives on a copy of each."""
    with elsewhere() as scene:
        copies = {}
        for obj in objects:
            copy = copies[obj] = obj.copy()
            copy.data = obj.data.copy()
            modifiers.stop_following_frames(ours(copy))
            modifiers.set_hidden(
                ours(copy), dict.fromkeys([*sum(hidden.SOCKETS.values(), ()), "frozen"])
            )
            scene.collection.objects.link(copy)
        for copy in copies.values():
            for each in copy.modifiers:
                if each.type == "ARRAY" and each.end_cap:
                    each.end_cap = copies[each.end_cap]
                if each.type == "SUBSURF" and as_rendered:
                    each.levels = each.render_levels
        finish(settling.settle([ours(each) for each in copies.values()]))
        return [shown(each) for each in copies.values()]


def assert_same(found, expected):
    assert not found.failed
    assert np.array_equal(found.mesh.corners, expected.mesh.corners)
    assert np.allclose(found.mesh.vertices, expected.mesh.vertices, rtol=0, atol=1e-4)
    assert np.allclose(found.uvs, expected.uvs, rtol=0, atol=1e-5)
    assert found.materials == expected.materials


def is_pinned(obj):
    """Whether a freeze holds the object, or what feeds it, to an earlier state."""
    caps = (getattr(each, "end_cap", None) for each in obj.modifiers)
    own = modifiers.is_frozen(ours(obj)) and obj[TOUCHED]
    return own or any(cap and is_pinned(cap) for cap in caps)


def check(folder):
    objects = meshes()
    if waiting := [each for each in objects if status(each).outdated and not is_pinned(each)]:
        select(*waiting)
        ops.set()
    in_viewport, in_render = [shown(each) for each in objects], rendered(*objects)
    in_file = exported(folder, export_eval_mode="DAG_EVAL_RENDER")
    expected = for_render = fresh(objects, as_rendered=False)
    if any(each.type == "SUBSURF" for obj in objects for each in obj.modifiers):
        for_render = fresh(objects, as_rendered=True)
    for number, obj in enumerate(objects):
        if is_pinned(obj):
            if modifiers.is_frozen(ours(obj)) and status(obj).error:
                assert in_viewport[number].failed
            continue
        assert not status(obj).error
        assert_same(in_viewport[number], expected[number])
        assert_same(in_render[number], for_render[number])
        strengths = in_render[number].bump_strengths
        assert len(strengths) == len(set(in_render[number].materials))
        assert strengths == pytest.approx(
            [modifiers.read_values(ours(obj))["strength"]] * len(strengths)
        )
        matrix = np.array(obj.matrix_world)
        placed = for_render[number].mesh.vertices @ matrix[:3, :3].T + matrix[:3, 3]
        assert np.allclose(in_file[obj.name], placed, rtol=0, atol=1e-3)
    exit_status.heed_all()


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_any_edits_give_what_a_fresh_add_gives(seed, tmp_path):
    edits = Edits(random.Random(seed), tmp_path)
    scene = bpy.context.scene
    scene.frame_end, scene.render.resolution_x, scene.render.resolution_y = FRAMES, 32, 32
    animate(camera((1, -9, 3)), "location", {1: (1, -9, 3), FRAMES: (0, -6, 2)})
    scene.frame_set(1)
    primitive(*edits.rng.choice([("cube",), ("plane",), ("cube", True)]))[TOUCHED] = False
    height = bpy.data.images.load(str(edits.write_map())).name
    ops.add(mode="FIXED", factor=2, edge_length=0.9, tolerance=0.05, height=height)
    for _ in range(STEPS):
        print("After:", edits.any())
        check(tmp_path)
