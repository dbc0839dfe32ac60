"""Long work that goes in steps."""

from collections.abc import Generator
from typing import TypeVar

Value = TypeVar("Value")
Work = Generator[float, None, Value]
"""Yields its progress, so that a window can draw and cancel, and returns its result."""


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
