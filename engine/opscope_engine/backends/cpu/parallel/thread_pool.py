"""One pool of threads for the whole process, which runs kernels that release the GIL.

Numba's own layers will not do: `workqueue` aborts under two Python threads, and OpenMP after a fork.
After any work a worker thread spins for a moment, waiting for compiled jobs (`work_stealing`), and then sleeps.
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
    """The caller is worker 0. Each other worker has a thread, an inbox and a slot."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.awake = 1
        """The workers below this one are spinning on their slots."""
        self._inboxes: list[queue.SimpleQueue[_Part | None]] = []
        self._threads: list[threading.Thread] = []
        self._closed = False
        self._growing = threading.Lock()
        work_stealing.SLOTS.fill(0)

    def wake(self, workers: int) -> None:
        self._grow(workers)
        self.awake = workers
        for inbox in self._inboxes[: workers - 1]:
            if inbox.empty():
                inbox.put(None)

    def hand_out(self, parts: Sequence[_Part]) -> None:
        self._grow(len(parts))
        for worker, (inbox, part) in enumerate(zip(self._inboxes, parts[1:], strict=False), 1):
            inbox.put(part)
            work_stealing.SLOTS[worker, work_stealing.RECALL] = 1

    def close(self) -> None:
        """No thread may be in compiled code while the interpreter takes that apart."""
        self._closed = True
        for inbox in self._inboxes:
            inbox.put(None)
        work_stealing.SLOTS[:, work_stealing.RECALL] = 1
        for thread in self._threads:
            thread.join(1)

    def _grow(self, workers: int) -> None:
        if len(self._threads) >= workers - 1 or self._closed:
            return
        # Here, since a fork would leave the compiler's lock held by a thread that the child does not have.
        work_stealing.compile_spin()
        with self._growing:
            for worker in range(len(self._threads) + 1, workers):
                inbox: queue.SimpleQueue[_Part | None] = queue.SimpleQueue()
                thread = threading.Thread(target=self._serve, args=(worker, inbox), name="opscope-cpu", daemon=True)
                try:
                    thread.start()
                except RuntimeError:
                    return  # The system has no more threads to give; callers run the parts that nobody takes.
                self._inboxes.append(inbox)
                self._threads.append(thread)

    def _serve(self, worker: int, inbox: queue.SimpleQueue[_Part | None]) -> None:
        while not self._closed:
            if part := inbox.get():
                part.run_unless_claimed()
            work_stealing.SLOTS[worker, work_stealing.RECALL] = 0
            if inbox.empty() and not self._closed:
                work_stealing.spin(work_stealing.slot_address(worker), worker, work_stealing.YIELD)
            self.awake = min(self.awake, worker)


POOL = _Pool()
atexit.register(POOL.close)
if hasattr(os, "register_at_fork"):
    # A child inherits the count of threads, but not the threads.
    os.register_at_fork(after_in_child=POOL.reset)


def run_split(kernel: Callable[..., Any], tasks: int, workers: int, args: Sequence[Any]) -> None:
    """Call `kernel(start, stop, *args)` on `workers` even ranges that cover `range(tasks)`, and wait for them all."""
    parts = [
        _Part(kernel, (tasks * worker // workers, tasks * (worker + 1) // workers, *args)) for worker in range(workers)
    ]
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
