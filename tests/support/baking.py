"""What the tests of micro-meshes in Blender share."""

import json

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from microtess_addon.blender import compat
from microtess_addon.micro.material import shader_of

from .checker import arrays
from .scenes import run_command


def material(obj, **inputs):
    """Each input is a value, an image, or a function of the node tree that gives a socket."""
    made = compat.new_node_material("Paint")
    obj.data.materials.append(made)
    for name, value in inputs.items():
        socket, tree = shader_of(made).inputs[name.replace("_", " ")], made.node_tree
        if isinstance(value, bpy.types.Image):
            node = tree.nodes.new("ShaderNodeTexImage")
            node.image = value
            tree.links.new(node.outputs[0], socket)
        elif callable(value):
            tree.links.new(value(tree), socket)
        else:
            socket.default_value = value
    return made


def command(*arguments, status=0):
    done = run_command(*arguments, "--json")
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout.splitlines()[-1]) if status < 2 else done.stderr


def distances(mesh, places):
    """From each place to the mesh, by Blender's own search."""
    data = arrays(mesh)
    # That search takes small triangles for flat ones, so it works on an enlarged copy.
    scale = 1000 / np.ptp(data.vertices, axis=0).max()
    tree = BVHTree.FromPolygons((data.vertices * scale).tolist(), data.triangles.tolist())
    return np.array([tree.find_nearest(each)[3] for each in (places * scale).tolist()]) / scale
