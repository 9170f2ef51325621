"""The real runtimes. Each runs in a child process, so that its abort is an error here and not the end."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.errors import FormatError, OpscopeError, UnsupportedError
from opscope_engine.formats import load, save
from opscope_engine.tensors import Array

_POLL_SECONDS = 0.05
_LOG_SHOWN = 400
_SCRIPT = Path(__file__).with_name("peer_process.py")


@dataclass(frozen=True)
class Runtime:
    module: str
    format: str
    tolerance: float | None = None
    """For float32, if the usual one is too tight for it."""


RUNTIMES = {
    "onnxruntime": Runtime("onnxruntime", "onnx"),
    "litert": Runtime("ai_edge_litert", "tflite"),
    # Its Winograd convolutions and its exponential are less exact.
    "mnn": Runtime("MNN", "mnn", 3e-3),
}


class Peer:
    """The process starts at the first run, serves all later ones, and starts again after an abort."""

    def __init__(self, name: str, ours: Wiring) -> None:
        runtime = RUNTIMES[name]
        if find_spec(runtime.module) is None:
            raise UnsupportedError(f'{name} is not installed. Install it with: pip install "opscope[{name}]"')
        self._name = name
        self._folder = Path(tempfile.mkdtemp(prefix="opscope-compare-"))
        self._processes: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(self, _clear_away, self._processes, self._folder)
        self._model = self._folder / f"model.{runtime.format}"
        try:
            save(ours.net, self._model)
        except OpscopeError as error:
            self.close()
            raise FormatError(f"{name} needs the net as .{runtime.format}, but {error}") from None
        self.wiring = ours if runtime.format == "onnx" else Wiring(load(self._model.read_bytes()))
        """As the runtime gets it: saving in another format may change the nodes."""

    def run(self, feeds: Mapping[str, Array], watch: Watch) -> dict[str, Array]:
        requests: list[object] = [dict(feeds)]
        if not self._processes:
            self._start()
            outputs = [list(node.outputs) for node in self.wiring.nodes]
            requests.insert(0, (self._name, str(self._model), list(self.wiring.net.inputs), outputs))
        answers: list[dict[str, Array] | str] = []
        talk = threading.Thread(target=_exchange, args=(self._processes[0], requests, answers), daemon=True)
        talk.start()
        try:
            while talk.is_alive():
                watch.check()
                talk.join(_POLL_SECONDS)
            if not answers:
                raise OpscopeError(self._last_words())
        except BaseException:
            _stop(self._processes)
            raise
        if isinstance(answers[0], str):
            raise OpscopeError(f"{self._name} cannot run the net: {answers[0]}")
        return answers[0]

    def _start(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        try:
            with (self._folder / "log").open("wb") as log:
                # In a session of its own, it does not get the interrupt that is meant for a cell.
                process = subprocess.Popen(
                    [sys.executable, "-P", str(_SCRIPT)],
                    env=environment,
                    cwd=self._folder,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise OpscopeError(f"no process could be started for {self._name}: {error}") from None
        self._processes.append(process)

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._processes[0].wait(5)
        status = self._processes[0].returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        log = (self._folder / "log").read_text(errors="replace").strip()[-_LOG_SHOWN:]
        return f"{self._name}'s process ended while it ran the net ({how})" + (f": {log}" if log else "")


def _exchange(process: subprocess.Popen[bytes], requests: list[object], answers: list[dict[str, Array] | str]) -> None:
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
