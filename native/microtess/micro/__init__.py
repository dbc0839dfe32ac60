"""Micro-meshes: a coarse cage whose generated vertices carry a height and a palette index."""
