"""Model files: Blender's importers and exporters, what they would lose, and 3MF."""
