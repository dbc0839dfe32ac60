"""Reads the cage, weights, cameras, images, materials and stored micro-meshes."""
