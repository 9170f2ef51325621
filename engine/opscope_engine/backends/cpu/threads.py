"""One pool of threads for the whole process, which runs kernels that release the GIL.

Numba's own layers will not do: `workqueue` aborts under two Python threads, and OpenMP after a fork.
"""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any


class _Part:
    """A range of tasks. Whichever thread gets to it first runs it, so a busy pool never holds a caller up."""

    __slots__ = ("args", "claimed", "error", "kernel", "running")

    def __init__(self, kernel: Callable[..., Any], args: Sequence[Any]) -> None:
        self.kernel = kernel
        self.args = args
        self.error: Exception | None = None
        self.claimed = threading.Lock()
        self.running = threading.Lock()
        self.running.acquire()

    def run_unless_claimed(self) -> None:
        if not self.claimed.acquire(blocking=False):
            return
        try:
            self.kernel(*self.args)
        except Exception as error:
            self.error = error
        finally:
            # The queue may hold this part for a while yet, and must not keep its tensors alive.
            self.args = ()
            self.running.release()


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.parts: queue.SimpleQueue[_Part] = queue.SimpleQueue()
        self.size = 0
        self._growing = threading.Lock()

    def grow(self, size: int) -> None:
        with self._growing:
            while self.size < size:
                try:
                    threading.Thread(target=self._serve, name="opscope-cpu", daemon=True).start()
                except RuntimeError:
                    return  # The system has no more threads to give; callers run the parts that nobody takes.
                self.size += 1

    def _serve(self) -> None:
        while True:
            self.parts.get().run_unless_claimed()


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    # A child inherits the count of threads, but not the threads.
    os.register_at_fork(after_in_child=_POOL.reset)


def run_split(kernel: Callable[..., Any], tasks: int, ways: int, args: Sequence[Any]) -> None:
    """Call `kernel(start, stop, *args)` on `ways` even ranges that cover `range(tasks)`, and wait for all of them."""
    if _POOL.size < ways - 1:
        _POOL.grow(ways - 1)
    parts = [_Part(kernel, (tasks * way // ways, tasks * (way + 1) // ways, *args)) for way in range(ways)]
    try:
        for part in parts[1 : _POOL.size + 1]:
            _POOL.parts.put(part)
        for part in parts:
            part.run_unless_claimed()
        for part in parts:
            part.running.acquire()
    except BaseException:
        # An interrupt. Parts that have not begun are dropped; the others own their arrays and end unobserved.
        for part in parts:
            part.claimed.acquire(blocking=False)
        raise
    for part in parts:
        if part.error is not None:
            raise part.error
