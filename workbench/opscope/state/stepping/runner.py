"""The one thread that owns a run. Everything else sends it commands."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from opscope.state.stepping.run import Run
from opscope.state.stepping.standing import Standing
from opscope_engine import progress
from opscope_engine.errors import InvalidError

Result = TypeVar("Result")

PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class _Job:
    work: Callable[[], Any]
    future: Future[Any]
    moves: bool
    stops_before: int


class Runner:
    """Does jobs in order, and calls `publish(standing, busy)` on its thread around and during each move."""

    def __init__(self, run: Run, publish: Callable[[Standing, bool], None], on_compile: progress.Listener) -> None:
        self._run = run
        self._publish, self._on_compile = publish, on_compile
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._stops = 0
        self._closed = False
        self._published_at = 0.0
        self.is_awaited = False
        """Whether a caller, such as a cell, waits for a move."""
        run.on_progress = self._show_progress
        self._thread = threading.Thread(target=self._serve, name="opscope-runner", daemon=True)
        self._thread.start()

    @property
    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, work: Callable[[], Result], *, moves: bool = True) -> Future[Result]:
        """Queue a job. One that only reads says `moves=False`: nothing is published, and `stop` does not drop it."""
        future: Future[Result] = Future()
        with self._lock:
            if self._closed:
                raise InvalidError("this stepper is closed. Make a new one to run the net again.")
            self._jobs.put(_Job(work, future, moves, self._stops))
        return future

    def call(self, work: Callable[[], Result], *, moves: bool = True) -> Result:
        """Do a job and wait for it. Interrupting the kernel stops the run."""
        if self.is_own_thread:
            if moves:
                raise InvalidError("a callback cannot move its own run. Return False to skip the op or to stop.")
            return work()
        self.is_awaited |= moves
        try:
            return self.submit(work, moves=moves).result()
        except KeyboardInterrupt:
            self.stop()
            raise
        finally:
            self.is_awaited &= not moves

    def stop(self) -> None:
        """Interrupt the move under way, and drop those that wait."""
        with self._lock:
            self._stops += 1
            self._run.cancel.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._jobs.put(None)
        self.stop()
        if not self.is_own_thread:
            # A callback that never returns must not hang the notebook; the thread ends when it does return.
            self._thread.join(timeout=5)

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            with self._lock:
                dropped = job.moves and job.stops_before != self._stops
                if not self._closed:
                    self._run.cancel.clear()
            try:
                with progress.listening(self._on_compile):
                    job.future.set_result(None if dropped else self._do(job))
            except BaseException as error:  # Even sys.exit() in a user's kernel must leave this thread alive.
                job.future.set_exception(error)
            del job  # Its future may hold a tensor.
        self._run.close()

    def _do(self, job: _Job) -> Any:
        if not job.moves:
            return job.work()
        self._show(busy=True)
        try:
            return job.work()
        finally:
            self._show(busy=False)

    def _show_progress(self) -> None:
        if time.monotonic() - self._published_at >= PROGRESS_SECONDS:
            self._show(busy=True)

    def _show(self, busy: bool) -> None:
        if not self._closed:
            self._publish(self._run.standing(), busy)
        self._published_at = time.monotonic()
