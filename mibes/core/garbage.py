"""Importing torch makes a million lasting objects, which Python's collector would sweep again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS = 20_000  # between sweeps


def sweep_seldom() -> None:
    """For a process of our own."""
    gc.set_threshold(ALLOCATIONS)


@contextmanager
def seldom_swept() -> Iterator[None]:
    """For a call from someone else's program, which gets its own setting back."""
    before = gc.get_threshold()
    sweep_seldom()
    try:
        yield
    finally:
        gc.set_threshold(*before)
