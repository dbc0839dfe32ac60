"""Keeps what Blender says has changed, to tell which modifiers a run need not look at."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import bpy

from ..inputs import relief
from ..inputs.sources import Sources
from ..modifier import modifiers
from ..modifier.hidden import ModifierId
from .status import State, Status

# Like one to a mesh, a change to these reaches a self-contained result only through its own object.
OF_OBJECTS = (
    bpy.types.Key,
    bpy.types.Armature,
    bpy.types.Action,
    bpy.types.Camera,
    bpy.types.Light,
    bpy.types.Curve,
)
# One of these may also have shown, hidden, added or deleted objects.
OF_SCENES = (bpy.types.Scene, bpy.types.Collection)


@dataclass
class Changes:
    """Those in one view layer since its last run."""

    objects: set[int] = field(default_factory=set)
    """By session_uid: all that changed in any way, be it only their place."""
    meshes: set[int] = field(default_factory=set)
    of_modifiers: bool = False
    """Whether there may be other modifiers of ours now, or other ones are shown."""
    of_anything: bool = False

    def note(self, block: Any) -> None:
        if isinstance(block, bpy.types.Object):
            self.objects.add(block.session_uid)
            self.of_modifiers = self.of_modifiers or any(modifiers.all_modifiers([block]))
        elif isinstance(block, bpy.types.Mesh):
            self.meshes.add(block.session_uid)
        elif isinstance(block, OF_SCENES):
            self.of_modifiers = True
        elif not isinstance(block, OF_OBJECTS):
            self.of_anything = self.of_modifiers = True

    def untouched(self, statuses: dict[ModifierId, Status], sources: Sources) -> set[ModifierId]:
        """The modifiers that read the same scene inputs as last time, without reading them."""
        stamps: dict[Any, Hashable] = {}

        def has_same_images(part: relief.Part) -> bool:
            owner = part.material or part.source
            if owner not in stamps:
                stamps[owner] = relief.stamp_of(part.nodes or part.source, sources)
            return stamps[owner] == part.stamp

        def is_untouched(status: Status) -> bool:
            if status.state in (State.HIDDEN, State.FROZEN):
                return True
            if status.state is not State.CURRENT or not status.scene:
                return False
            return status.scene.is_self_contained and all(map(has_same_images, status.scene.parts))

        try:
            return {
                key
                for key, status in statuses.items()
                if not self.of_anything and key[0] not in self.objects and is_untouched(status)
            }
        except ReferenceError:
            # An image was deleted.
            return set()
