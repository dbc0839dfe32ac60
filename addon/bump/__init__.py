"""Makes the materials through which render engines show the relief that a mesh cannot hold."""
