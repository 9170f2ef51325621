"""The real runtimes. Each runs in a child process, so that its abort is an error here and not the end."""

import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opscope_engine.analysis.compare.cache import Lazy, budget
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.child_process import ChildProcess
from opscope_engine.containers import NOTHING, as_given, is_container, sequence
from opscope_engine.errors import FormatError, OpscopeError, UnsupportedError
from opscope_engine.formats import load, save
from opscope_engine.formats.tflite import as_first_subgraph
from opscope_engine.optional import missing
from opscope_engine.runtime import Executor
from opscope_engine.tensors import Array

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
        if absence := missing(runtime.module):
            raise UnsupportedError(absence)
        self._name = name
        self._child = ChildProcess(name)
        self.close = self._child.close
        self._model = self._child.folder / f"model.{runtime.format}"
        try:
            save(as_first_subgraph(ours.net) if runtime.format == "tflite" else ours.net, self._model)
        except OpscopeError as error:
            self.close()
            raise FormatError(f"{name} needs the net as .{runtime.format}, but {error}") from None
        self.wiring = ours if runtime.format == "onnx" else Wiring(load(self._model.read_bytes()))
        """As the runtime gets it: saving in another format may change the nodes."""
        self.carries = False
        """Whether its variables keep their values from one run to the next."""
        carry = Executor(self.wiring.net, "reference", carry={}).carry if runtime.format == "tflite" else None
        self._has_variables = bool(carry and carry.variables)

    def run(self, feeds: Mapping[str, Array], watch: Watch) -> Mapping[str, Array]:
        """A runtime cannot compute a part again, so tensors beyond the budget wait in a file."""
        overflow = _Overflow()
        given = {name: as_given(array) for name, array in feeds.items()}
        anew = self._has_variables and not self.carries
        requests: list[object] = [(given, budget() // 2, str(overflow.path), anew)]
        if not self._child.is_started:
            self._child.start(str(_SCRIPT), cwd=self._child.folder)
            # Asking MNN for a tensor array fails the run.
            held = {name for name, info in self.wiring.net.tensors.items() if is_container(info.dtype)}
            held -= set(self.wiring.outputs)
            outputs = [["" if name in held else name for name in node.outputs] for node in self.wiring.nodes]
            requests.insert(0, (self._name, str(self._model), list(self.wiring.net.inputs), outputs))
        answer = self._child.ask(requests, watch.check)
        if isinstance(answer, str):
            raise OpscopeError(f"{self._name} cannot run the net: {answer}")
        answer = {name: _as_held(value) for name, value in answer.items()}
        if not any(isinstance(each, int) for each in answer.values()):
            return answer
        return Lazy(answer, lambda name: overflow.read(answer[name]) if isinstance(answer[name], int) else answer[name])


class _Overflow:
    """The file lasts as long as the tensors are wanted, which is longer than the process."""

    def __init__(self) -> None:
        descriptor, name = tempfile.mkstemp(prefix="opscope-")
        os.close(descriptor)
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def read(self, offset: int) -> Array:
        with self.path.open("rb") as file:
            file.seek(offset)
            return np.load(file)


def _as_held(value: Any) -> Any:
    """ONNX Runtime gives a sequence as a list, and an empty optional as `None`."""
    if isinstance(value, list):
        return sequence(value, value[0].dtype if value else np.dtype(np.float32))
    return NOTHING if value is None else value
