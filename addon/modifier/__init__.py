"""The node group, its inputs, the hidden objects and the binding."""
