"""A Python process for work that may abort, hang or take all memory, so that the kernel survives it."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opscope_engine.errors import OpscopeError

_POLL_SECONDS = 0.05
_LOG_SHOWN = 400


class ChildProcess:
    """It reads pickles on its standard input, and answers with one on its standard output. It can start again."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._processes: list[subprocess.Popen[bytes]] = []
        self.folder = Path(tempfile.mkdtemp(prefix="opscope-"))
        """For the files that it needs. `close` removes it."""
        self.close = weakref.finalize(self, _clear_away, self._processes, self.folder)

    @property
    def is_started(self) -> bool:
        return bool(self._processes)

    def start(self, *arguments: str, cwd: Path | None = None) -> None:
        """`arguments` are Python's."""
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        try:
            with (self.folder / "log").open("wb") as log:
                # In a session of its own, it does not get the interrupt that is meant for a cell.
                process = subprocess.Popen(
                    [sys.executable, "-P", *arguments],
                    env=environment,
                    cwd=cwd,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise OpscopeError(f"no process could be started for {self._name}: {error}") from None
        self._processes.append(process)

    def ask(self, requests: Sequence[object], check: Callable[[], None]) -> Any:
        """The answer to `requests`. `check` is called while waiting, and ends the process by raising."""
        answers: list[Any] = []
        talk = threading.Thread(target=_exchange, args=(self._processes[0], requests, answers), daemon=True)
        talk.start()
        try:
            while talk.is_alive():
                check()
                talk.join(_POLL_SECONDS)
            if not answers:
                raise OpscopeError(self._last_words())
        except BaseException:
            _stop(self._processes)
            raise
        return answers[0]

    def _last_words(self) -> str:
        # When Python exits, it is closed under the thread that waits.
        if not self.close.alive:
            return f"{self._name}'s process was closed"
        with suppress(subprocess.TimeoutExpired):
            self._processes[0].wait(5)
        status = self._processes[0].returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        if status < 0 and -status == signal.SIGKILL:
            how = f"{how}; it may have run out of memory"
        log = (self.folder / "log").read_text(errors="replace").strip()[-_LOG_SHOWN:]
        return f"{self._name}'s process ended while it ran the net ({how})" + (f": {log}" if log else "")


def _exchange(process: subprocess.Popen[bytes], requests: Sequence[object], answers: list[Any]) -> None:
    assert process.stdin is not None
    assert process.stdout is not None
    with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
        for request in requests:
            pickle.dump(request, process.stdin)
        process.stdin.flush()
        answers.append(pickle.load(process.stdout))


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    while processes:
        process = processes.pop()
        process.kill()
        # Leaving the block closes the pipes and waits.
        with suppress(OSError), process:
            pass


def _clear_away(processes: list[subprocess.Popen[bytes]], folder: Path) -> None:
    _stop(processes)
    shutil.rmtree(folder, ignore_errors=True)
