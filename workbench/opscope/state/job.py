"""Long work that a view starts: it runs on a thread of its own, and can be cancelled."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from opscope_engine import progress

Result = TypeVar("Result")


class Job(Generic[Result]):
    """`work` gets the event that asks it to stop. `on_progress` hears of kernels that it compiles."""

    def __init__(self, work: Callable[[threading.Event], Result], on_progress: progress.Listener) -> None:
        self.cancelled = threading.Event()
        self.future: Future[Result] = Future()
        threading.Thread(target=self._do, args=(work, on_progress), name="opscope-job", daemon=True).start()

    def wait(self) -> Result:
        """Interrupting the kernel cancels the work."""
        try:
            return self.future.result()
        except KeyboardInterrupt:
            self.cancelled.set()
            raise

    def _do(self, work: Callable[[threading.Event], Result], on_progress: progress.Listener) -> None:
        try:
            with progress.listening(on_progress):
                self.future.set_result(work(self.cancelled))
        except Exception as error:
            self.future.set_exception(error)
