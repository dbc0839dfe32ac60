"""Changes to the scene that last only while a file is written."""

from contextlib import ExitStack
from typing import Any


def assign(undoing: ExitStack, owner: Any, name: str, value: Any) -> None:
    """Sets a property until `undoing` closes."""
    before = getattr(owner, name)
    if before != value:
        setattr(owner, name, value)
        undoing.callback(setattr, owner, name, before)


def lend_name(undoing: ExitStack, owner: Any, borrower: Any) -> None:
    """Gives one data-block the name of another until `undoing` closes. That of a linked block
    or an override cannot change."""
    name = owner.name
    if not owner.library and not owner.override_library:
        assign(undoing, owner, "name", ".Lent")
        assign(undoing, borrower, "name", name)
