"""Micro-meshes in Blender: baking, storing, showing, painting and exchanging them."""
