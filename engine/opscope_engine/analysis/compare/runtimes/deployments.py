"""A runtime as users run it: it gets a model file and inputs, and gives the outputs alone."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.analysis.compare.pytorch.side import is_module
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.child_process import ChildProcess
from opscope_engine.containers import as_given, is_container
from opscope_engine.data.tensors.numpy_files import read_tensors, write_tensors
from opscope_engine.errors import FormatError, InvalidError, OpscopeError, RunStopped, UnsupportedError
from opscope_engine.formats import load, save
from opscope_engine.formats.descriptor import on_first_use
from opscope_engine.formats.table import written_names
from opscope_engine.graph import Net
from opscope_engine.ops import native_format
from opscope_engine.optional import missing
from opscope_engine.tensors import Array

Settings = Mapping[str, str]

RUNS_PARTS = "It gets parts of the net too, so it must run the model file that it is given"
_SCRIPT = Path(__file__).with_name("peer_process.py")
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "onnxruntime": {"level": ("all", "extended", "basic", "none"), "provider": (), "x64quantprecision": ("0", "1")},
    "litert": {"delegate": (), "kernels": ("optimised", "reference")},
    "mnn": {"precision": ("normal", "high", "low")},
}
"""Each runtime's options. One without choices takes any text."""

_REMEDIES: dict[str, list[Settings]] = {
    "onnxruntime": [{"level": "extended"}, {"level": "basic"}, {"level": "none"}, {"provider": "CPUExecutionProvider"}],
    "litert": [{"delegate": "none"}, {"delegate": "none", "kernels": "reference"}],
    "mnn": [{"precision": "high"}],
}
"""The mildest first."""

_LOG_SHOWN = 400
_USUAL_TIMEOUT = "600"
_as_first_subgraph = on_first_use("opscope_engine.formats.tflite.signatures", "as_first_subgraph")


class Refusal(OpscopeError):
    """The runtime gave no outputs: it refused the model, or it crashed."""

    def is_like(self, other: "Refusal") -> bool:
        """A part of a net may be refused for a new reason. Paths, names and numbers differ for the same one."""
        ours, theirs = (re.sub(r"\S*/\S*|'[^']*'|\d+", "", str(each)).split() for each in (self, other))
        return SequenceMatcher(None, ours, theirs).ratio() >= 0.75


class Saved(NamedTuple):
    net: Net
    path: Path
    inputs: list[str]
    outputs: list[str]
    """As the file names them, in the net's order."""


class Deployment:
    """`label` is its name in a sentence."""

    remedies: Sequence[Settings] = ()
    tolerance: float | None = None

    def __init__(self, label: str, format: str, settings: Settings) -> None:
        self.label, self.format, self.settings = label, format, settings
        self._child = ChildProcess(label)
        self.close = self._child.close
        self._saved: Saved | None = None
        self._count = 0
        self._file_order: tuple[list[str], list[str]] = ([], [])

    def run(self, net: Net, feeds: Mapping[str, Array], watch: Watch, changes: Settings) -> dict[str, Array]:
        """By the net's names. A `FormatError` is ours, and a `Refusal` is the runtime's."""
        watch.check()
        saved = self._save(net)
        names = dict(zip(net.inputs, saved.inputs, strict=True))
        answer = self._call(saved, {names.get(name, name): array for name, array in feeds.items()}, watch, changes)
        if isinstance(answer, Mapping) and all(name in answer for name in saved.outputs):
            arrays = [answer[name] for name in saved.outputs]
        elif isinstance(answer, Mapping) and list(answer) == [f"arr_{at}" for at in range(len(answer))]:
            arrays = list(answer.values())
        else:
            arrays = [answer] if isinstance(answer, np.ndarray) else answer
        if not isinstance(arrays, list | tuple) or len(arrays) != len(saved.outputs):
            found = f"{len(arrays)} in all" if isinstance(arrays, list | tuple) else f"a {type(answer).__name__}"
            raise InvalidError(
                f"{self.label} must give the outputs {saved.outputs} by name or in order, "
                f"not {list(answer) if isinstance(answer, Mapping) else found}. {RUNS_PARTS}"
            )
        return {
            name: np.array(array)
            for (name, info), array in zip(net.outputs.items(), arrays, strict=True)
            if array is not None and not is_container(info.dtype)
        }

    def _call(self, saved: Saved, feeds: dict[str, Array], watch: Watch, changes: Settings) -> Any:
        raise NotImplementedError

    def _save(self, net: Net) -> Saved:
        if self._saved is not None and self._saved.net is net:
            return self._saved
        # With whatever a runtime has compiled beside the last one.
        shutil.rmtree(folder := self._child.folder / "models", ignore_errors=True)
        folder.mkdir(exist_ok=True)
        # A runtime may cache a model by its path.
        self._saved, self._count = None, self._count + 1
        path = folder / f"model{self._count}.{self.format}"
        save(_as_first_subgraph(net) if self.format == "tflite" else net, path)
        written = net if self.format == "onnx" else load(path.read_bytes())
        ends = [
            (list(ours), list(theirs))
            for ours, theirs in ((net.inputs, written.inputs), (net.outputs, written.outputs))
        ]
        if any(len(ours) != len(theirs) for ours, theirs in ends):
            raise FormatError(f"as .{self.format}, the net has other inputs or outputs")
        self._saved = Saved(net, path, *(ours if set(ours) == set(theirs) else theirs for ours, theirs in ends))
        self._file_order = list(written.inputs), list(written.outputs)
        return self._saved


class Installed(Deployment):
    """One child process runs model after model."""

    def __init__(self, name: str, settings: Settings) -> None:
        runtime = RUNTIMES[name]
        if absence := missing(runtime.module):
            raise UnsupportedError(absence)
        _check(name, settings, _CHOICES[name])
        super().__init__(name, runtime.format, settings)
        self.remedies, self.tolerance = _REMEDIES[name], runtime.tolerance

    def _call(self, saved: Saved, feeds: dict[str, Array], watch: Watch, changes: Settings) -> Any:
        if not self._child.is_started:
            self._child.start(str(_SCRIPT), "deployed", cwd=self._child.folder)
        settings = {**self.settings, **changes}
        if settings.get("delegate", "none") not in ("none", "xnnpack") and os.path.exists(settings["delegate"]):
            settings["delegate"] = os.path.abspath(settings["delegate"])
        given = {name: as_given(array) for name, array in feeds.items()}
        try:
            answer = self._child.ask([(self.label, str(saved.path), *self._file_order, settings, given)], watch.check)
        except RunStopped:
            raise
        except OpscopeError as error:
            raise Refusal(str(error)) from None
        if isinstance(answer, tuple):
            is_bad_option, text = answer
            raise (InvalidError if is_bad_option else Refusal)(text)
        return answer


class Function(Deployment):
    def __init__(self, function: Callable[..., Any], format: str) -> None:
        super().__init__(label_of(function), format, {})
        self._function = function

    def _call(self, saved: Saved, feeds: dict[str, Array], watch: Watch, changes: Settings) -> Any:
        given = {name: as_given(array, partial(np.array, order="C")) for name, array in feeds.items()}
        try:
            return self._function(str(saved.path), given)
        except RunStopped:
            raise
        except Exception as error:
            raise Refusal(f"{type(error).__name__}: {error}") from None


class Command(Deployment):
    def __init__(self, arguments: Sequence[Any], format: str, timeout: float) -> None:
        if not arguments or not all(isinstance(each, str | os.PathLike) for each in arguments):
            raise InvalidError("a command is a list of a program and its arguments, each a string or a path")
        super().__init__(label_of(arguments), format, {})
        self._arguments, self._timeout = list(map(os.fspath, arguments)), timeout

    def _call(self, saved: Saved, feeds: dict[str, Array], watch: Watch, changes: Settings) -> Any:
        inputs, outputs = self._child.folder / "inputs.npz", self._child.folder / "outputs.npz"
        write_tensors(inputs, feeds)
        outputs.unlink(missing_ok=True)
        files = {"model": saved.path, "inputs": inputs, "outputs": outputs}
        status, log = run_command(self._arguments, files, watch, self._timeout)
        if status is None:
            raise Refusal(f"it hung, and was stopped at its timeout of {self._timeout:g} s")
        if status or not outputs.exists():
            how = signal.strsignal(-status) if status < 0 else f"status {status}" if status else "no outputs"
            raise Refusal(f"it ended with {how}" + (f": {log}" if log else ""))
        return read_tensors(outputs)


def run_command(
    arguments: Sequence[str], files: Mapping[str, Path], watch: Watch, timeout: float
) -> tuple[int | None, str]:
    """Its status, or `None` if its time ran out, and the last that it printed.

    The files go where `{NAME}` stands, or else at the end.
    """
    places = re.compile("|".join(rf"\{{{name}\}}" for name in files))
    filled = [places.sub(lambda found: str(files[found[0][1:-1]]), each) for each in arguments]
    filled += [] if filled != list(arguments) else map(str, files.values())
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(filled, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        except (OSError, ValueError) as error:
            raise InvalidError(f"the command {filled[0]!r} cannot be started: {error}") from None
        deadline = time.monotonic() + timeout
        try:
            while (status := process.poll()) is None and time.monotonic() < deadline:
                watch.check()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
        finally:
            if process.returncode is None:
                # A script's own children, such as `adb`, must end with it.
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
                process.wait()
        log.seek(max(log.seek(0, os.SEEK_END) - _LOG_SHOWN, 0))
        return status, log.read().decode(errors="replace").strip()


def timeout_of(settings: Settings) -> float:
    text = settings.get("timeout", _USUAL_TIMEOUT)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InvalidError(f"timeout must be a number of seconds above 0, not {text!r}")


def is_users_own(against: Any) -> bool:
    """Whether it is a function or a command."""
    return (callable(against) and not is_module(against)) or isinstance(against, list | tuple)


def label_of(against: Any) -> str:
    if callable(against):
        return f"the function {getattr(against, '__name__', type(against).__name__)!r}"
    return f"the command {' '.join(os.path.basename(str(each)) for each in against[:2] if '{' not in str(each))!r}"


def own_format(net: Net) -> str:
    formats = [native_format(node.domain) for node in net.nodes if node.domain]
    return next((name for name in formats if name not in ("opsn", "onnx")), "onnx")


def open_deployment(net: Net, against: Any, settings: Settings) -> Deployment | None:
    """`None` for a side that runs no model file."""
    if isinstance(against, str) and against in RUNTIMES:
        return Installed(against, settings)
    if not is_users_own(against):
        return None
    choices = {"format": tuple(written_names())}
    _check(label_of(against), settings, choices if callable(against) else {**choices, "timeout": ()})
    format = settings.get("format") or own_format(net)
    return Function(against, format) if callable(against) else Command(against, format, timeout_of(settings))


def _check(label: str, settings: Settings, choices: Mapping[str, tuple[str, ...]]) -> None:
    for name, value in settings.items():
        if name not in choices:
            raise InvalidError(f"{label} has no option {name!r}; it has {', '.join(map(repr, choices))}")
        if choices[name] and value not in choices[name]:
            raise InvalidError(f"{name} must be one of {', '.join(map(repr, choices[name]))}, not {value!r}")
