"""Add, set, apply, freeze, import and export, as plain functions."""
