"""The sidebar, the operators and the overlays."""
