"""Makes the meshes, UVs and materials that a game export needs, on copies."""
