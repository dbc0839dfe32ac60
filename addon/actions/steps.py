"""What all actions share. Long ones are generators of progress, so that the window can draw and
cancel between steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from microtess import MicrotessError
from microtess.progress import Work

Steps = Work[None]


class ObjectError(MicrotessError):
    """An error whose message names its object already."""

    def __init__(self, obj: Any, cause: object) -> None:
        super().__init__(f"'{obj.name}': {cause}")


@contextmanager
def naming(obj: Any) -> Iterator[None]:
    """Makes errors say which object they are about."""
    try:
        yield
    except ObjectError:
        raise
    except MicrotessError as error:
        raise ObjectError(obj, error) from None


@contextmanager
def keeping_frame(scene: Any) -> Iterator[None]:
    frame, subframe = scene.frame_current, scene.frame_subframe
    try:
        yield
    finally:
        scene.frame_set(frame, subframe=subframe)
