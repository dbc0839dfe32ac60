"""Dense meshes: simplifying them, making their cages, and baking from them."""
