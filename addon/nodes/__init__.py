"""The Geometry Nodes group behind the modifier."""
