"""Samples compared on a Dask cluster. Only a sweep that is given a client imports this."""

import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from distributed import Client, Future, KilledWorker, Reschedule, WorkerPlugin, get_worker

from opscope_engine.analysis.compare import Comparer
from opscope_engine.analysis.sweep.examining import ClusterLost, Outcome, Outcomes, Sides, examine
from opscope_engine.analysis.sweep.samples import Sample, reason
from opscope_engine.errors import RunStopped

_KILLER = "each worker that ran it died"

_TASKS_PER_THREAD = 3
_POLL_SECONDS = 0.005
_CENSUS_SECONDS = 1.0
_FETCH_SECONDS = 1.0
_PATIENCE_SECONDS = 180.0
"""How long a cluster that has lost all its workers is given to start another."""


def examine_on(client: Client, sides: Sides, samples: Iterable[Sample], cancel: threading.Event) -> Outcomes:
    name = f"opscope-sweep-{uuid.uuid4().hex}"
    dispatcher = _Dispatcher(client, name, cancel)
    try:
        client.register_plugin(_Preparations(pickle.dumps(sides)), name=name)
        yield from dispatcher.outcomes(samples)
    except (OSError, CancelledError) as error:
        raise ClusterLost(f"the connection to the cluster was lost ({reason(error)})") from error
    finally:
        # A cluster that is gone has nothing left to clear away, and the result must not be lost over it.
        with suppress(Exception):
            dispatcher.withdraw()
            client.unregister_worker_plugin(name)


class _Preparations(WorkerPlugin):
    """Dask gives a copy to each worker, also to one that joins later. Threads that run at once have a comparer each."""

    def __init__(self, pickled_sides: bytes) -> None:
        self._pickled_sides = pickled_sides

    def setup(self, worker: object) -> None:
        self._ended = threading.Event()
        self._lock = threading.Lock()
        self._sides: Sides | None = None
        self._idle: list[Comparer] = []

    def teardown(self, worker: object) -> None:
        self._ended.set()
        self._close_idle()

    def examine(self, sample: Sample) -> Outcome:
        with self._lock:
            self._sides = sides = self._sides or pickle.loads(self._pickled_sides)
        try:
            comparer = self._idle.pop()
        except IndexError:
            comparer = sides.prepare()
        try:
            return examine(comparer, sample, self._ended)
        except RunStopped as stop:
            # A worker that is being shut down must not pass this off as the sample's own failure.
            raise Reschedule from stop
        finally:
            self._idle.append(comparer)
            if self._ended.is_set():
                self._close_idle()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def _examine_on_worker(plugin: str, pickled_sample: bytes) -> Outcome:
    return get_worker().plugins[plugin].examine(pickle.loads(pickled_sample))


@dataclass
class _Task:
    sample: Sample
    future: Future | None = None
    outcome: Outcome | None = None


class _Dispatcher:
    """Keeps a few tasks in flight for each of the cluster's threads."""

    def __init__(self, client: Client, plugin: str, cancel: threading.Event) -> None:
        self._client, self._plugin, self._cancel = client, plugin, cancel
        self._tasks: deque[_Task] = deque()
        self._threads = 0
        self._counted_at = -_CENSUS_SECONDS
        self._staffed_at: float | None = None

    def outcomes(self, samples: Iterable[Sample]) -> Outcomes:
        waiting = iter(samples)
        while True:
            self._watch()
            room = _TASKS_PER_THREAD * max(self._threads, 1) - len(self._tasks)
            for sample in islice(waiting, max(room, 0)):
                self._tasks.append(_Task(sample))
                self._submit(self._tasks[-1])
            if not self._tasks:
                return
            first = self._tasks[0]
            self._wait(first)
            if first.outcome is None:
                self._retry_alone(first)
            self._tasks.popleft()
            yield first.sample, _KILLER if first.outcome is None else first.outcome

    def withdraw(self) -> None:
        self._client.cancel([task.future for task in self._tasks if task.future is not None])

    def _submit(self, task: _Task) -> None:
        if task.sample.error:
            task.outcome = task.sample.error
            return
        try:
            # As bytes, Dask neither searches it for tasks nor sends arrays that a generator has filled anew since.
            pickled = pickle.dumps(task.sample)
        except Exception as error:
            task.outcome = f"it cannot be sent to a worker: {reason(error)}"
            return
        key = f"opscope_sample-{uuid.uuid4().hex}"
        task.future = self._client.submit(_examine_on_worker, self._plugin, pickled, key=key)

    def _wait(self, task: _Task) -> None:
        """Leaves the task without an outcome if Dask gave it up, because workers died that held it."""
        seconds = _FETCH_SECONDS
        while task.future is not None:
            self._watch()
            if not task.future.done():
                self._cancel.wait(_POLL_SECONDS)
                continue
            try:
                task.outcome = task.future.result(timeout=seconds)
            except TimeoutError:
                # Its worker died with the result, so it runs again; or the network is slow.
                seconds *= 2
                continue
            except KilledWorker:
                pass
            except (OSError, CancelledError):
                raise
            except Exception as error:
                raise ClusterLost(f"a worker cannot make the comparison: {reason(error)}") from error
            task.future = None

    def _retry_alone(self, task: _Task) -> None:
        """Dask also blames the tasks that only waited on a worker that died. Alone, a task answers for itself."""
        for other in self._tasks:
            self._wait(other)
        self._submit(task)
        self._wait(task)

    def _watch(self) -> None:
        if self._cancel.is_set():
            raise RunStopped("the sweep was stopped on request")
        now = time.monotonic()
        if now - self._counted_at < _CENSUS_SECONDS:
            return
        if self._client.status != "running":
            raise ClusterLost(f"the Dask client is {self._client.status}")
        self._threads, self._counted_at = sum(self._client.nthreads().values()), now
        if self._threads:
            self._staffed_at = now
        elif self._staffed_at is not None and now - self._staffed_at > _PATIENCE_SECONDS:
            raise ClusterLost("the cluster has lost all its workers, and started no other")
