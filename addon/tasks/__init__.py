"""Whole tasks that the panel and the command share: presets, reliefs and the check of a print."""
