"""Blender's quirks and helpers, with no product logic."""
