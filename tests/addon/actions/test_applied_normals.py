"""An applied mesh shades as its result did, and its normals turn with it."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from microtess_addon.actions import dense
from microtess_addon.blender import arrays, compat
from support import shapes
from support.models import import_model
from support.scenes import corner_normals, image, primitive, result

pytestmark = pytest.mark.skipif(not compat.FREE_NORMALS, reason="needs Blender 4.5")


def degrees(a, b):
    return np.degrees(np.linalg.norm(a - b, axis=1))


@pytest.mark.parametrize("name", ["seamed_ball.glb", "hard_surface.glb"])
def test_apply_keeps_the_shading(name, tmp_path):
    obj, *_ = import_model(name, tmp_path)
    bpy.ops.microtess.add(factor=4, height=image(shapes.hills()).name, strength=0.1, quads=True)
    before = corner_normals(result(obj))
    bpy.ops.microtess.apply()
    turn = Matrix.Rotation(1, 3, "X")
    points = arrays.read(obj.data.vertices, "co", np.float32, 3)
    obj.data.vertices.foreach_set("co", (points @ np.array(turn).T).ravel())
    obj.data.update()
    assert degrees(corner_normals(obj.data), before @ np.array(turn).T).max() < 1


@pytest.mark.parametrize("domain", ["POINT", "FACE", "CORNER"])
def test_any_fan_takes_any_normal(domain):
    """The monkey has open edges and triangles. It gets sharp edges, flat faces, and a vertex at
    which two closed fans meet."""
    rng, mesh = np.random.default_rng(0), primitive("monkey", smooth=True).data
    vertices = arrays.named(mesh, ".corner_vert", "INT")
    vertices[vertices == 300] = 100
    mesh.update(calc_edges=True)
    mesh.edges.foreach_set("use_edge_sharp", rng.random(len(mesh.edges)) < 0.1)
    mesh.polygons.foreach_set("use_smooth", rng.random(len(mesh.polygons)) < 0.95)
    normals = arrays.new_attribute(mesh, "custom_normal", "FLOAT_VECTOR", domain)
    values = rng.normal(size=normals.shape)
    normals[:] = values / np.linalg.norm(values, axis=1)[:, None]
    mesh.update()
    before = corner_normals(mesh)
    dense._turn_normals(mesh)
    assert mesh.attributes["custom_normal"].data_type == "INT16_2D"
    # Blender's form cannot tell directions apart that are within 0.8 degrees of a fan's first edge.
    errors = degrees(corner_normals(mesh), before)
    assert errors.max() < 1 and np.median(errors) < 0.05
