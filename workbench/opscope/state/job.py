"""Long work that a view starts: it runs on a thread of its own, and can be cancelled."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

from opscope_engine import progress

Result = TypeVar("Result")

ENDING_SECONDS = 10
"""A kernel that hangs, or is being compiled, cannot be stopped. Its thread then outlives the wait for it."""


class Job(Generic[Result]):
    """`work` gets the event that asks it to stop. `on_progress` hears of kernels that it compiles.

    It begins once the job `after` has ended.
    """

    def __init__(
        self, work: Callable[[threading.Event], Result], on_progress: progress.Listener, after: "Job[Any] | None" = None
    ) -> None:
        self._earlier = [] if after is None else [after.future]
        self.cancelled = threading.Event()
        self.future: Future[Result] = Future()
        self.thread = threading.Thread(target=self._do, args=(work, on_progress), name="opscope-job", daemon=True)
        self.thread.start()

    def wait(self) -> Result:
        """Interrupting the kernel cancels the work."""
        try:
            return self.future.result()
        except KeyboardInterrupt:
            self.cancelled.set()
            raise

    def _do(self, work: Callable[[threading.Event], Result], on_progress: progress.Listener) -> None:
        wait(self._earlier)
        self._earlier = []  # Its result may be large.
        try:
            with progress.listening(on_progress):
                self.future.set_result(work(self.cancelled))
        except BaseException as error:  # Even after sys.exit() in a user's kernel, nobody may wait for ever.
            self.future.set_exception(error)


def end_jobs(*jobs: Job[Any] | None) -> None:
    """Cancel them, and wait for them."""
    started = [job for job in jobs if job is not None]
    for job in started:
        job.cancelled.set()
    wait([job.future for job in started], ENDING_SECONDS)
    # A thread holds its tensors for a moment after its result is out.
    for job in started:
        if job.future.done() and job.thread is not threading.current_thread():
            job.thread.join(ENDING_SECONDS)
