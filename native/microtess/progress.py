"""Long work that goes in steps."""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import TypeVar

Name = TypeVar("Name")
Value = TypeVar("Value")
Work = Generator[float, None, Value]
"""Yields its progress, so that a window can draw and cancel, and returns its result."""
Turns = Generator[None, float, Value]
"""Yields to let other work have a turn, and is sent the seconds for which it has waited."""


def during(start: float, end: float, work: Work[Value]) -> Work[Value]:
    """Its progress, as a part of a larger whole."""
    try:
        while True:
            yield start + (end - start) * next(work)
    except StopIteration as finished:
        return finished.value
    finally:
        work.close()


def finish(work: Work[Value]) -> Value:
    try:
        while True:
            next(work)
    except StopIteration as finished:
        return finished.value


def in_turns(works: Mapping[Name, Turns[Value]]) -> Iterator[tuple[Name, Value]]:
    """Gives each a turn, round after round. Yields their results as they end."""
    paused_at: dict[Name, float] = dict.fromkeys(works, 0)
    with ExitStack() as stack:
        for work in works.values():
            stack.enter_context(closing(work))
        while paused_at:
            for name, since in list(paused_at.items()):
                try:
                    if since:
                        works[name].send(time.perf_counter() - since)
                    else:
                        next(works[name])
                    paused_at[name] = time.perf_counter()
                except StopIteration as finished:
                    del paused_at[name]
                    yield name, finished.value
