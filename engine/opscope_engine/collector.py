"""Keeps Python's cycle collector out of work that makes many lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Opening, planning or drawing a large net makes many objects and no garbage, and scanning them is slow."""
    # Only who will switch it on again may switch it off, or two threads could leave it off for good.
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
