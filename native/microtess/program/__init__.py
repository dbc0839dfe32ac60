"""Displacement as arithmetic: expressions, Cycles' nodes in terms of them, and their compiler."""
