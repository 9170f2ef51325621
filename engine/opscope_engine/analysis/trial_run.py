"""A run in a process of its own, for a net that might never end or take all memory, as one with a changed byte may."""

import faulthandler
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.formats import load
from opscope_engine.runtime import Session
from opscope_engine.tensors import Array

_POLL_SECONDS = 0.05
_SHARE_OF_MEMORY = 1 / 3


def trial_run(model: bytes, feeds: Mapping[str, Array], seconds: float, cancel: threading.Event) -> dict[str, Array]:
    """The outputs of a model's bytes on the `cpu` backend. However the run fails, the error is an `OpscopeError`."""
    with tempfile.TemporaryDirectory(prefix="opscope-trial-") as name:
        folder = Path(name)
        try:
            (folder / "model").write_bytes(model)
            (folder / "feeds").write_bytes(pickle.dumps(dict(feeds)))
            status = _wait_for(_start(folder, seconds), seconds, cancel)
        except OSError as error:
            raise OpscopeError(f"no process could be started for the run: {error}") from None
        if status:
            raise OpscopeError(f"the run's process ended with status {status}; it may have run out of memory")
        answer = pickle.loads((folder / "answer").read_bytes())
    if isinstance(answer, str):
        raise OpscopeError(answer)
    return answer


def _start(folder: Path, seconds: float) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", __name__, str(folder), str(seconds)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    nothing = subprocess.DEVNULL
    # In a session of its own, it does not get the interrupt that is meant for a cell.
    return subprocess.Popen(
        command, env=environment, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True
    )


def _wait_for(process: subprocess.Popen[bytes], seconds: float, cancel: threading.Event) -> int:
    deadline = time.monotonic() + seconds
    try:
        while (status := process.poll()) is None:
            if cancel.wait(_POLL_SECONDS):
                raise RunStopped("the run was stopped on request")
            if time.monotonic() > deadline:
                raise RunStopped(f"it was stopped after {seconds:.0f} seconds, and might never have ended")
        return status
    finally:
        process.kill()
        process.wait()


def _limit_memory() -> None:
    """Where the system allows it. A container may have less than the machine: then this process is the one to go."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(ImportError, OSError, ValueError):
        import resource

        limit = int(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * _SHARE_OF_MEMORY)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _serve(folder: Path, seconds: float) -> None:
    # This ends the process even if its parent is gone.
    faulthandler.dump_traceback_later(seconds + 5, exit=True)
    _limit_memory()
    answer: dict[str, Array] | str
    try:
        answer = dict(Session(load(folder / "model")).run(pickle.loads((folder / "feeds").read_bytes())))
    except OpscopeError as error:
        answer = str(error)
    except MemoryError:
        answer = "it needs more than a third of this machine's memory"
    except Exception as error:
        answer = f"unexpected {type(error).__name__}: {error}"
    (folder / "answer").write_bytes(pickle.dumps(answer))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), float(sys.argv[2]))
