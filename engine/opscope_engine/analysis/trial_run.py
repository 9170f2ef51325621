"""A run in a process of its own, for a net that might never end or take all memory, as one with a changed byte may."""

import faulthandler
import pickle
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

from opscope_engine.child_process import ChildProcess
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.formats import load
from opscope_engine.runtime import Session
from opscope_engine.tensors import Array

_SHARE_OF_MEMORY = 1 / 3


def trial_run(model: bytes, feeds: Mapping[str, Array], seconds: float, cancel: threading.Event) -> dict[str, Array]:
    """The outputs of a model's bytes on the `cpu` backend. However the run fails, the error is an `OpscopeError`."""
    deadline = time.monotonic() + seconds

    def check() -> None:
        if cancel.is_set():
            raise RunStopped("the run was stopped on request")
        if time.monotonic() > deadline:
            raise RunStopped(f"it was stopped after {seconds:.0f} seconds, and might never have ended")

    try:
        with closing(ChildProcess("the run")) as child:
            (child.folder / "model").write_bytes(model)
            child.start("-m", __name__, str(child.folder / "model"), str(seconds))
            answer = child.ask([dict(feeds)], check)
    except OSError as error:
        raise OpscopeError(f"no process could be started for the run: {error}") from None
    if isinstance(answer, str):
        raise OpscopeError(answer)
    return answer


def _limit_memory() -> None:
    """Where the system allows it. A container may have less than the machine: then this process is the one to go."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(ImportError, OSError, ValueError):
        import resource

        import psutil

        limit = int(psutil.virtual_memory().total * _SHARE_OF_MEMORY)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _answer(model: Path, seconds: float) -> dict[str, Array] | str:
    # This ends the process even if its parent is gone.
    faulthandler.dump_traceback_later(seconds + 5, exit=True)
    _limit_memory()
    try:
        # First, or a refused model would leave the parent writing to a closed pipe.
        feeds = pickle.load(sys.stdin.buffer)
        return dict(Session(load(model)).run(feeds))
    except OpscopeError as error:
        return str(error)
    except MemoryError:
        return "it needs more than a third of this machine's memory"
    except Exception as error:
        return f"unexpected {type(error).__name__}: {error}"


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        outcome = _answer(Path(sys.argv[1]), float(sys.argv[2]))
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.flush()
