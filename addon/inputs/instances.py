"""Where a depsgraph shows each object: in its own place, and as instances."""

from collections import defaultdict
from typing import Any

import numpy as np

from microtess.core import Array

from ..modifier import modifiers
from .evaluated import Evaluated


def _looks_like(mesh: Any, other: Any) -> bool:
    """Blender does not say which object's mesh a node tree has copied."""
    return (
        len(mesh.vertices) == len(other.vertices) > 0
        and len(mesh.loops) == len(other.loops)
        and all(mesh.vertices[end].co == other.vertices[end].co for end in (0, -1))
    )


class Instances:
    """The outcome of one walk over a depsgraph. Objects are known by their session_uid."""

    def __init__(self, depsgraph: Any) -> None:
        owners = {each.id_data for each in modifiers.all_modifiers()}
        evaluated = [each.evaluated_get(depsgraph) for each in owners]
        meshes = {each.original.session_uid: each.data for each in evaluated if each.is_evaluated}
        copied: dict[int, list[int]] = {}
        self._shown: set[int] = set()
        self._matrices: defaultdict[int, list[Any]] = defaultdict(list)
        for instance in depsgraph.object_instances:
            obj = instance.object
            uid = obj.original.session_uid
            if not instance.is_instance:
                self._shown.update([uid] if instance.show_self else [])
                continue
            sources = [uid] if uid in meshes else []
            # Geometry Nodes' instances of a mesh go by the name of their instancer.
            if obj.type == "MESH" and obj.original == instance.parent.original:
                mesh = obj.data
                if mesh.as_pointer() not in copied:
                    copied[mesh.as_pointer()] = [
                        each for each, other in meshes.items() if _looks_like(mesh, other)
                    ]
                sources = copied[mesh.as_pointer()]
            for source in sources:
                self._matrices[source] += map(tuple, instance.matrix_world)

    def places(self, at: Evaluated, for_renders: bool) -> tuple[Array, bool]:
        """The matrices of an object's instances, after its own if it is shown itself, and whether
        there are any instances. `for_renders` counts an object that only the viewport hides."""
        obj, own = at.obj.original, np.array([at.obj.matrix_world], float)
        matrices = np.array(self._matrices.get(obj.session_uid, ()), float).reshape(-1, 4, 4)
        matrices = matrices[np.isfinite(matrices).all(axis=(1, 2))]
        if not len(matrices):
            return own, False
        is_shown = obj.session_uid in self._shown
        if for_renders and not at.in_render and not obj.hide_render:
            is_shown |= obj in at.depsgraph.view_layer.objects.values()
        return (np.concatenate([own, matrices]) if is_shown else matrices), True
