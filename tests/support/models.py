"""Generated models with the traits of real ones, for tests that must run without ../shared.

Each goes through a file and Blender's importer, which splits vertices at seams and sets custom
normals as it does for a user's model.
"""

import bmesh
import bpy
import numpy as np

from microtess_addon.blender import compat

from . import shapes
from .checker import arrays
from .scenes import animate, from_data, image, load_model, primitive, select

# The animated models rest at frame 1, and reach their pose at this frame.
POSED_FRAME = 20
WORM_BEND = 0.6
SWELLING = 0.5


def seamed_ball(segments=24, rings=12):
    """A smooth, closed unit sphere with a UV seam, like a scanned head."""
    return primitive("uv_sphere", smooth=True, segments=segments, ring_count=rings)


def worm_weights(points):
    """The share of the bone "Front" in each point of the resting worm; "Back" has the rest."""
    return (points[:, 0] + 0.5).clip(0, 1)


def bend_like_the_worm(points):
    """Where linear blend skinning takes points of the resting worm at POSED_FRAME."""
    x, y, z = points.T
    cos, sin = np.cos(WORM_BEND), np.sin(WORM_BEND)
    turned = np.column_stack([cos * x - sin * y, sin * x + cos * y, z])
    return points + worm_weights(points)[:, None] * (turned - points)


def rigged_worm():
    """A closed, textured tube from x = -2 to 2, whose front half bends about the z axis.

    It is shaded flat, so that a glTF file shares few vertices between its faces.
    """
    obj = primitive("cylinder", vertices=8, radius=0.4, depth=4, rotation=(0, np.pi / 2, 0))
    bpy.ops.object.transform_apply()
    mesh = bmesh.new()
    mesh.from_mesh(obj.data)
    for x in np.arange(-1.5, 2, 0.5):
        everything = [*mesh.verts, *mesh.edges, *mesh.faces]
        bmesh.ops.bisect_plane(mesh, geom=everything, plane_co=(x, 0, 0), plane_no=(1, 0, 0))
    mesh.to_mesh(obj.data)
    mesh.free()

    u, v = shapes.texel_centres(64)
    skin = compat.new_node_material("Skin")
    texture = skin.node_tree.nodes.new("ShaderNodeTexImage")
    texture.image = image(np.dstack([u, v, shapes.hills(64)]))
    colour = skin.node_tree.nodes["Principled BSDF"].inputs["Base Color"]
    skin.node_tree.links.new(texture.outputs["Color"], colour)
    obj.data.materials.append(skin)

    rig = bpy.data.objects.new("Rig", bpy.data.armatures.new("Rig"))
    bpy.context.scene.collection.objects.link(rig)
    bpy.context.view_layer.update()
    select(rig)
    bpy.ops.object.mode_set(mode="EDIT")
    for name, start in (("Back", -2), ("Front", 0)):
        bone = rig.data.edit_bones.new(name)
        bone.head, bone.tail = (start, 0, 0), (start + 2, 0, 0)
    bone.parent = rig.data.edit_bones["Back"]
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.pose.bones["Front"].rotation_mode = "XYZ"
    turns = {1: (0, 0, 0), POSED_FRAME: (0, 0, WORM_BEND)}
    animate(rig.pose.bones["Front"], "rotation_euler", turns)

    obj.parent = obj.modifiers.new("Armature", "ARMATURE").object = rig
    front = worm_weights(arrays(obj.data).vertices)
    for name, weights in (("Back", 1 - front), ("Front", front)):
        group = obj.vertex_groups.new(name=name)
        for index, weight in enumerate(weights):
            group.add([index], weight, "REPLACE")


def _swell(obj):
    """Adds a shape key that has scaled the mesh by 1 + SWELLING at POSED_FRAME."""
    obj.shape_key_add()
    key = obj.shape_key_add()
    key.data.foreach_set("co", (1 + SWELLING) * arrays(obj.data).vertices.ravel())
    animate(key, "value", {1: 0, POSED_FRAME: 1})


def _paint_in_stripes(obj):
    """Gives the faces two materials in turn."""
    for name in ("Even", "Odd"):
        obj.data.materials.append(compat.new_node_material(name))
    obj.data.polygons.foreach_set("material_index", np.arange(len(obj.data.polygons)) % 2)


def morphing_ball():
    """Closed and flat-shaded, with an animated shape key and no UV map."""
    _swell(primitive("ico_sphere", subdivisions=2, calc_uvs=False))


def morphing_sheet():
    """Open, with an animated shape key, two UV maps and two materials."""
    obj = primitive("grid", x_subdivisions=5, y_subdivisions=5)
    obj.data.uv_layers.new(name="Second")
    _paint_in_stripes(obj)
    _swell(obj)


def mixed_faces():
    """Closed and smooth, of triangles, quads and n-gons, with UV seams."""
    obj = seamed_ball(10, 8)
    mesh = bmesh.new()
    mesh.from_mesh(obj.data)
    bmesh.ops.dissolve_verts(mesh, verts=[max(mesh.verts, key=lambda vertex: vertex.co.z)])
    mesh.to_mesh(obj.data)
    mesh.free()


def hard_surface():
    """Two objects with sharp edges, large flat faces and borders between materials."""
    _paint_in_stripes(primitive("cylinder", vertices=12))
    bpy.ops.object.shade_smooth_by_angle(angle=0.8)
    _paint_in_stripes(primitive("cube", location=(4, 0, 0), rotation=(0.3, 0.2, 0)))


def dense_scan():
    """20,480 small triangles on a closed, bumpy surface without a UV map."""
    obj = primitive("ico_sphere", smooth=True, subdivisions=6, calc_uvs=False)
    vertices = arrays(obj.data).vertices
    bumps = 1 + 0.1 * np.sin(7 * vertices).prod(axis=1, keepdims=True)
    obj.data.vertices.foreach_set("co", (vertices * bumps).ravel())


def messy_soup():
    """Separate triangles that, once welded, are non-manifold and clash in winding.

    Some have no area: a needle along an edge, and a triangle with two corners in one place.
    """
    corners, quads = shapes.CUBE
    cube = corners[np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])]
    flipped = cube + np.array([5, 0, 0])
    flipped[::5] = flipped[::5, ::-1].copy()
    a, b = corners[:2]
    extras = [[a, b, (-2, -2, 0)], [a, (a + b) / 2, b], [a, a, b]]
    # The second cube touches the first along one edge.
    triangles = np.concatenate([cube, cube + np.array([2, 2, 0]), flipped, extras])
    from_data(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3).tolist())


GENERATED = {
    "seamed_ball.glb": seamed_ball,
    "rigged_worm.glb": rigged_worm,
    "morphing_ball.glb": morphing_ball,
    "morphing_sheet.glb": morphing_sheet,
    "mixed_faces.obj": mixed_faces,
    "hard_surface.glb": hard_surface,
    "dense_scan.obj": dense_scan,
    "messy_soup.glb": messy_soup,
}


def write_model(name, folder, **options):
    """Writes one of GENERATED into `folder` and returns its path. It empties the scene."""
    GENERATED[name](**options)
    bpy.context.scene.frame_set(1)
    path = folder / name
    if path.suffix == ".obj":
        bpy.ops.wm.obj_export(filepath=str(path), export_materials=False)
    else:
        bpy.ops.export_scene.gltf(filepath=str(path))
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.meshes, *bpy.data.actions])
    return path


def import_model(name, folder, **options):
    """Imports and selects the meshes of a generated model, or of a real one from ../shared."""
    if name not in GENERATED:
        return load_model(name)
    path = write_model(name, folder, **options)
    if path.suffix == ".obj":
        bpy.ops.wm.obj_import(filepath=str(path))
    else:
        bpy.ops.import_scene.gltf(filepath=str(path), disable_bone_shape=True)
    bpy.context.scene.frame_set(1)
    meshes = [each for each in bpy.context.scene.objects if each.type == "MESH"]
    select(*meshes)
    return meshes
