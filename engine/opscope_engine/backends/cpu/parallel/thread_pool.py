"""One pool of threads for the whole process, which runs kernels that release the GIL.

Numba's own layers will not do: `workqueue` aborts under two Python threads, and OpenMP after a fork.
After any work a thread watches for compiled jobs for a moment (`sharing`), and then sleeps.
"""

import atexit
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

from opscope_engine.backends.cpu.parallel import work_stealing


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
    """Ways are numbered from the caller's own, 0. Each other way has a thread, an inbox and a board."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.awake = 1
        """The ways below this one are watching their boards."""
        self._inboxes: list[queue.SimpleQueue[_Part | None]] = []
        self._threads: list[threading.Thread] = []
        self._closed = False
        self._growing = threading.Lock()
        work_stealing.BOARDS.fill(0)

    def wake(self, ways: int) -> None:
        self._grow(ways)
        self.awake = ways
        for inbox in self._inboxes[: ways - 1]:
            if inbox.empty():
                inbox.put(None)

    def hand_out(self, parts: Sequence[_Part]) -> None:
        self._grow(len(parts))
        for way, (inbox, part) in enumerate(zip(self._inboxes, parts[1:], strict=False), 1):
            inbox.put(part)
            work_stealing.BOARDS[way, work_stealing.RECALL] = 1

    def close(self) -> None:
        """No thread may be in compiled code while the interpreter takes that apart."""
        self._closed = True
        for inbox in self._inboxes:
            inbox.put(None)
        work_stealing.BOARDS[:, work_stealing.RECALL] = 1
        for thread in self._threads:
            thread.join(1)

    def _grow(self, ways: int) -> None:
        if len(self._threads) >= ways - 1 or self._closed:
            return
        # Here, since a fork would leave the compiler's lock held by a thread that the child does not have.
        work_stealing.compile_watch()
        with self._growing:
            for way in range(len(self._threads) + 1, ways):
                inbox: queue.SimpleQueue[_Part | None] = queue.SimpleQueue()
                thread = threading.Thread(target=self._serve, args=(way, inbox), name="opscope-cpu", daemon=True)
                try:
                    thread.start()
                except RuntimeError:
                    return  # The system has no more threads to give; callers run the parts that nobody takes.
                self._inboxes.append(inbox)
                self._threads.append(thread)

    def _serve(self, way: int, inbox: queue.SimpleQueue[_Part | None]) -> None:
        while not self._closed:
            if part := inbox.get():
                part.run_unless_claimed()
            work_stealing.BOARDS[way, work_stealing.RECALL] = 0
            if inbox.empty() and not self._closed:
                work_stealing.watch(work_stealing.board_address(way), way, work_stealing.YIELD)
            self.awake = min(self.awake, way)


POOL = _Pool()
atexit.register(POOL.close)
if hasattr(os, "register_at_fork"):
    # A child inherits the count of threads, but not the threads.
    os.register_at_fork(after_in_child=POOL.reset)


def run_split(kernel: Callable[..., Any], tasks: int, ways: int, args: Sequence[Any]) -> None:
    """Call `kernel(start, stop, *args)` on `ways` even ranges that cover `range(tasks)`, and wait for all of them."""
    parts = [_Part(kernel, (tasks * way // ways, tasks * (way + 1) // ways, *args)) for way in range(ways)]
    try:
        POOL.hand_out(parts)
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
