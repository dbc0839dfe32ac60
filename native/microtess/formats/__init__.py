"""Model files, as far as Blender's own importers and exporters fall short.

Those take a damaged OBJ, PLY or STL file for a smaller model, and round coordinates to 32 bits. So
`clean` in each module checks a file and writes a plain copy near the origin for Blender to read,
and `move` adds an origin to what Blender wrote. Blender lacks 3MF altogether.
"""
