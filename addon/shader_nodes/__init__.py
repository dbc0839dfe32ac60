"""Reads shader nodes as expressions of microtess.program, with the meaning that Cycles has."""
