"""Reads what one modifier's result depends on into its status, and notices when that changes."""

import dataclasses

from microtess import MicrotessError
from microtess.core import Array
from microtess.keys import checksum
from microtess.settings import MAX_LEVEL
from microtess.solid.sparing import sparing_notes

from ..inputs import reference
from ..inputs.evaluated import Evaluated
from ..inputs.scene import Purpose, SceneInputs, read_scene
from ..inputs.stack import Stack, posed_model
from ..modifier import hidden
from ..modifier.hidden import modifier_id
from . import runtime
from .gather import Reading, gather
from .stages import Gathered
from .status import State, Status


def read_inputs(at: Evaluated, status: Status, purpose: Purpose, edited: bool) -> Gathered:
    """Reads all that the result depends on. In the viewport it also records the reference pose,
    and prepares the image and the materials."""
    sources, previous = runtime.current().sources, status.settings
    status.forget_inputs()
    settings = status.settings = at.settings()
    if edited and settings != previous:
        sources.images.unsaved_may_have_changed()
    status.scene = _scene_now(at, status, purpose)
    if edited:
        status.reader.forget_weights()
    above = None if at.is_temporary else Stack(at)
    is_rigid = bool(above and above.is_rigid)
    snapshot, weights = status.reader.read(
        at, with_generated=status.scene.uses_generated, is_rigid=is_rigid
    )
    if above:
        last_pose, status.pose_identity = status.pose_identity, snapshot.pose.identity
        frame = settings.reference_frame
        if not reference.keep(
            at, above, snapshot, weights.shapes_identity, frame, last_pose, edited
        ):
            status.outdated["reference"] = (
                f"The pose at frame {frame} is not recorded yet; press Update."
            )
        hidden.watch_image(at.modifier, settings.height)
    reading = Reading(at, purpose, status.scene, snapshot, weights, at.in_render)
    inputs = gather(reading, status.cache)
    _note(status, inputs)
    status.inputs = inputs
    built_for = inputs.surface.posed.pose.positions
    status.is_rigid = is_rigid and checksum(built_for) == checksum(snapshot.pose.positions)
    if above and not (is_rigid or status.outdated) and _serves_every_pose(inputs):
        status.posed_model = posed_model(at)
    return inputs


def _serves_every_pose(inputs: Gathered) -> bool:
    """As long as its welds hold. Joints make another snapshot than the one that is read."""
    cage = inputs.surface.posed.cage
    is_as_read = cage.added_corners is None and not inputs.is_unwelded
    return is_as_read and not (inputs.scene.follows_view or inputs.relief.follows_pose)


def is_only_posed(at: Evaluated, status: Status, changed_meshes: set[int]) -> bool:
    """For a new frame. Blender counts an edit of an object's modifiers as one of its mesh."""
    model = status.posed_model
    return bool(
        model
        and status.state is State.CURRENT
        and model[0] not in changed_meshes
        and model == posed_model(at)
        and not scene_changed(at)
    )


def read_pose(at: Evaluated, status: Status) -> Gathered | None:
    """The last inputs in the present pose, or None if they do not hold in it."""
    inputs, snapshot = status.inputs, status.reader.read_pose(at)
    if not (inputs and snapshot):
        return None
    if status.cache.get("cage", inputs.surface.posed.cage).separated(snapshot.pose.positions).any():
        return None
    reference.note_pose(at, snapshot)
    status.pose_identity = snapshot.pose.identity
    posed = dataclasses.replace(inputs.snapshot, pose=snapshot.pose)
    status.inputs = dataclasses.replace(inputs, snapshot=posed)
    return status.inputs


def _note(status: Status, inputs: Gathered) -> None:
    texts = inputs.snapshot.text_attributes
    status.notes = [*inputs.relief.notes]
    status.notes += [f"The text attribute '{name}' is left out." for name in texts]
    if (surface := inputs.surface).layers:
        cage = status.cache.get("cage", surface.posed.cage)
        status.notes += sparing_notes(
            cage, status.cache.get("sparing", surface.sparing), surface.outward
        )
    if inputs.scene.path_outdated:
        status.outdated["path"] = "The camera's path is not recorded as it is now; press Update."


def _scene_now(at: Evaluated, status: Status, purpose: Purpose | None = None) -> SceneInputs:
    state, settings = runtime.current(), status.settings
    assert settings
    if settings.micromesh and settings.uses_view and state.exporting.get(modifier_id(at.modifier)):
        settings = dataclasses.replace(settings, mode="fixed", level=MAX_LEVEL)
    return read_scene(at, settings, purpose or state.purpose(at), state.sources)


def scene_changed(at: Evaluated) -> bool:
    """Whether a camera, image, material or transform differs from what the last update read."""
    status = runtime.current().status_in(at)
    if status.settings is None:
        return status.state in (State.NEW, State.HIDDEN)
    try:
        return _scene_now(at, status) != status.scene
    except MicrotessError:
        return status.scene is not None
    except ReferenceError:
        # An image or camera that the settings named was deleted.
        return True


def view_matrix(at: Evaluated) -> Array | None:
    """From the model to the camera, for a micro-mesh whose result follows one."""
    state = runtime.current()
    status = state.status_in(at)
    follows = status.settings and status.settings.micromesh and status.settings.view != "path"
    if not follows or status.error or modifier_id(at.modifier) in state.previewed:
        return None
    try:
        views = _scene_now(at, status).views.placed()
    except (MicrotessError, ReferenceError):
        return None
    return views[0][0].to_camera if views else None
