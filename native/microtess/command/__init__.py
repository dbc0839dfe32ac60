"""The parts of the `microtess` command that need no Blender."""
