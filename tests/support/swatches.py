"""Compares the displacement of many node trees with Cycles' own values, in one small render.

Each tree gets a tilted square of one mesh. Cycles shows the tree through an Emission shader, with
one sample in the middle of each pixel. The same socket then displaces the square, whose inner
vertices lie under those middles.
"""

import math
import zlib
from contextlib import contextmanager

import bpy
import numpy as np
import pytest
from mathutils import Euler, Matrix

from microtess_addon.blender import compat
from microtess_addon.blender.graph import Graph, Value
from microtess_addon.rebuild import shading

from .scenes import camera, change, from_data, points, set_up_render, status

SEGMENTS, PITCH = 7, 8
# Light cannot be negative.
BRIGHTNESS = 16.0
NUDGES = (4e-5, 0), (0, 4e-5)
SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
ODD_PLACE = Matrix.LocRotScale((0.3, -0.2, 0.4), Euler((0.3, -0.2, 0.5)), (1.5, 0.8, 1.2))


@contextmanager
def without_render_materials():
    """For tests of the mesh alone. A modifier has room for only a few render materials."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shading, "recipes_for", lambda *_: [])
        yield


class Swatches:
    def __init__(self, folder, matrix=ODD_PLACE):
        self._folder, self._matrix = folder, matrix
        self._cases = {}
        self._fields = {}

    def begin(self):
        """The graph of a new material."""
        material = compat.new_node_material("Swatch")
        material.cycles.emission_sampling = "NONE"
        material.node_tree.nodes.clear()
        self._material = material
        return Graph(material.node_tree)

    def field(self, graph, name, low=0.0, high=1.0, output="Vector"):
        """An attribute that slopes across each square, between these values."""
        self._fields[full := f"{name} {low} {high}"] = low, high, output == "Fac"
        node = graph.node("ShaderNodeAttribute", attribute_name=full).socket.node
        return Value(graph, node.outputs[2 if output == "Fac" else 1])

    def add(self, name, value):
        """Ends the material that was begun last."""
        graph = value.graph
        lifted = graph.new_node("ShaderNodeVectorMath", {0: value, 1: BRIGHTNESS})
        light = graph.new_node("ShaderNodeEmission", {0: lifted})
        graph.new_node("ShaderNodeOutputMaterial", {0: light})
        assert name not in self._cases
        self._cases[name] = self._material, value.socket

    def _affine(self, name, width):
        """Values at the corners, between 0 and 1, that do not depend on the triangulation."""
        random = np.random.default_rng(zlib.crc32(name.encode()))
        slopes = random.uniform(0.3, 0.5, (len(self._cases), 2, width))
        slopes *= random.choice((-1, 1), slopes.shape)
        return (0.5 + (SQUARE - 0.5) @ slopes).reshape(-1, width)

    def make_object(self):
        count = len(self._cases)
        self._columns = math.ceil(math.sqrt(count))
        cells = np.column_stack(divmod(np.arange(count), self._columns))[:, ::-1]
        flat = (cells[:, None] * PITCH + SQUARE * SEGMENTS + 0.5).reshape(-1, 2) / PITCH
        slopes = np.random.default_rng(0).uniform(-1.6, 1.6, (count, 2, 1))
        world = np.column_stack([flat, ((SQUARE - 0.5) @ slopes).ravel(), np.ones(4 * count)])
        own = (world @ np.array(self._matrix.inverted()).T)[:, :3]
        obj = self.obj = from_data(own.tolist(), np.arange(4 * count).reshape(-1, 4).tolist())
        obj.matrix_world, mesh = self._matrix, obj.data
        for name, size in (("UVMap", 2.7), ("Second", 0.9)):
            mesh.uv_layers.new(name=name).uv.foreach_set(
                "vector", ((self._affine(name, 2) - 0.5) * size + 0.5).ravel()
            )
        for name, (low, high, is_single) in self._fields.items():
            values = low + (high - low) * self._affine(name, 1 if is_single else 3)
            made = mesh.attributes.new(name, "FLOAT" if is_single else "FLOAT_VECTOR", "CORNER")
            made.data.foreach_set("value" if is_single else "vector", values.ravel())
        for material, _ in self._cases.values():
            mesh.materials.append(material)
        mesh.polygons.foreach_set("material_index", np.arange(count))
        return obj

    def _rendered(self, shift=(0, 0)):
        x, y = np.add(self._columns / 2, shift)
        eye = bpy.context.scene.camera = camera((x, y, 5), type="ORTHO", ortho_scale=self._columns)
        eye.rotation_euler = (0, 0, 0)
        scene = set_up_render(size=PITCH * self._columns, samples=1)
        scene.cycles.max_bounces, scene.cycles.filter_width = 0, 0.01
        scene.render.image_settings.file_format = "OPEN_EXR"
        scene.render.image_settings.color_depth = "32"
        scene.render.filepath = str(self._folder / "swatches.exr")
        bpy.ops.render.render(write_still=True)
        picture = bpy.data.images.load(scene.render.filepath)
        return np.reshape(picture.pixels[:], (*picture.size, 4))[..., :3] - BRIGHTNESS

    def _in_world(self):
        matrix = np.array(self._matrix)
        return points(self.obj) @ matrix[:3, :3].T + matrix[:3, 3]

    @without_render_materials()
    def mismatches(self, tolerance=1e-3, outliers=2):
        """The cases that differ by more than a share of their range, with that share. A few points
        of each may lie on a discontinuity."""
        obj = getattr(self, "obj", None) or self.make_object()
        truth = self._rendered()
        # Where a tree is steep, the rounding of a sample's place moves its value.
        doubt = sum(np.abs(self._rendered(each) - truth).max(axis=2) for each in NUDGES)
        bpy.ops.microtess.add(factor=SEGMENTS, filter=0)
        flat = self._in_world()
        for material, socket in self._cases.values():
            tree = material.node_tree
            tree.links.new(socket, tree.get_output_node("ALL").inputs["Displacement"])
        change(obj, from_material=True)
        assert not status(obj).error, status(obj).error
        offsets = self._in_world() - flat
        pixels = np.floor(flat[:, :2] * PITCH).astype(int)
        inner = (pixels % PITCH % SEGMENTS != 0).all(axis=1)
        cases = pixels // PITCH @ (1, self._columns)
        found = {}
        for number, name in enumerate(self._cases):
            chosen = inner & (cases == number)
            assert chosen.sum() == (SEGMENTS - 1) ** 2
            expected = truth[pixels[chosen, 1], pixels[chosen, 0]]
            misses = np.abs(offsets[chosen] - expected).max(axis=1)
            misses = np.sort(misses - doubt[pixels[chosen, 1], pixels[chosen, 0]])
            share = misses[-1 - outliers] / max(np.ptp(expected), 0.2)
            if not share <= tolerance:
                found[name] = round(float(share), 4)
        return found

    def check(self, **limits):
        found = self.mismatches(**limits)
        assert not found, "\n".join(f"{share}: {name}" for name, share in found.items())
