"""Bakes, paints, imports and exports micro-meshes."""
