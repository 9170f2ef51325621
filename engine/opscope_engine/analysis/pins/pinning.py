"""`opscope.pin`: when pins are written, when they are checked, and what a failure says."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opscope_engine.analysis.compare import Options
from opscope_engine.analysis.compare.report.names import listed
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.analysis.pins.checking import Checker
from opscope_engine.analysis.pins.pin_file import read_pins, write_pins
from opscope_engine.analysis.pins.sketches import Sketch, sketch
from opscope_engine.containers import joined
from opscope_engine.errors import FormatError, InvalidError, OpscopeError
from opscope_engine.files import as_path
from opscope_engine.formats import load
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.graph.arguments import listed_names
from opscope_engine.runtime import check_feeds
from opscope_engine.tensors import Array
from opscope_engine.units import counted

UPDATE_VARIABLE = "OPSCOPE_UPDATE_PINS"

_OUTPUT_ROOM = 16384
_INNER_ROOM = 512


class PinError(OpscopeError, AssertionError):
    """A tensor has moved, or there are no pins to check it against."""


@dataclass(frozen=True, repr=False)
class Pins:
    path: Path
    tensors: tuple[str, ...]
    written: bool

    def __repr__(self) -> str:
        """The same whether they were written or checked, since nbval compares a later run with the first."""
        return f"{counted(len(self.tensors), 'tensor')} pinned in {self.path.name!r}"


def pin(
    net: Net | Source,
    feeds: Mapping[Any, Any],
    path: str | os.PathLike[str],
    *,
    tensors: Iterable[str] | None = None,
    tolerance: float | None = None,
    update: bool = False,
    backend: str = "cpu",
    threads: int | None = None,
) -> Pins:
    """Check a run against the pins in an .npz file, and raise an error that names the first node that moved.

    The inputs and outputs are pinned, and the intermediates in `tensors`, or all. `tolerance` is relative, and 1e-4
    for float32; what rounding on another CPU would do is allowed besides, unless it is 0.

    The first run writes the file, and `update=True` writes it anew. Under pytest and in CI a missing file is an error,
    and one that exists is checked even with `update=True`. There, only OPSCOPE_UPDATE_PINS=1 replaces it.
    """
    options = Options(backend, threads, tolerance=tolerance)
    file = as_path(path, "the path of an .npz file for the pins")
    if file.suffix.lower() != ".npz":
        raise FormatError(f"pins are kept in an .npz file, such as 'model.pins.npz', not in {str(file)!r}")
    # Read before an update too, so that a file with something else in it is never replaced.
    pins = read_pins(file) if os.path.lexists(file) else None
    must_write = _must_write(file, pins is not None, update)

    wiring = Wiring(net if isinstance(net, Net) else load(net))
    runner, names = Runner(wiring, options.backend, options.threads), _chosen(wiring, tensors)
    run = _run(runner, feeds)
    if must_write or pins is None:
        rooms = dict.fromkeys(wiring.outputs, _OUTPUT_ROOM)
        values = {name: wiring.values(name, joined(run[name])) for name in names}
        pins = {name: sketch(values[name], rooms.get(name, _INNER_ROOM)) for name in names}
        write_pins(file, pins)
    else:
        # A node that was added since has no pin, and needs none unless it was asked for.
        needed = names if tensors is not None else wiring.outputs
        pins = pins if tensors is None else {name: pins[name] for name in names if name in pins}
        _check(runner, run, pins, [name for name in needed if name not in pins], tolerance, file)
    return Pins(file, tuple(pins), must_write)


def _is_under_test() -> bool:
    """nbval's kernel inherits pytest's variable."""
    return "PYTEST_CURRENT_TEST" in os.environ or os.environ.get("CI", "").lower() not in ("", "0", "false")


def _must_write(file: Path, exists: bool, update: bool) -> bool:
    if os.environ.get(UPDATE_VARIABLE) == "1":
        return True
    if not _is_under_test():
        return bool(update) or not exists
    if not exists and not update:
        raise PinError(
            f"there are no pins {str(file)!r}, and a test does not write them. "
            f"Run this once outside the test, or with {UPDATE_VARIABLE}=1, and commit the file."
        )
    # An `update=True` that was left in a notebook must not turn its test off.
    return not exists


def _chosen(wiring: Wiring, tensors: Iterable[str] | None) -> list[str]:
    wanted = wiring.tensors if tensors is None else listed_names(tensors, "tensors")
    for name in wanted:
        if not isinstance(name, str) or not (name in wiring.producers or name in wiring.net.inputs):
            raise InvalidError(f"tensors names {name!r}, but the net computes no such tensor")
    if not wiring.outputs:
        raise InvalidError("the net has no output to pin")
    return list(dict.fromkeys([*wiring.net.inputs, *wanted, *wiring.outputs]))


def _run(runner: Runner, feeds: Mapping[Any, Any]) -> dict[str, Array]:
    net = runner.wiring.net
    run, failures = runner.run_all(check_feeds(net, feeds), Watch(), "the run")
    if failures:
        raise PinError(f"the net does not run to its end: {failures[0]}")
    return {name: net.constants[name] for name in runner.wiring.outputs if name in net.constants} | run


def _check(
    runner: Runner,
    run: Mapping[str, Array],
    pins: Mapping[str, Sketch],
    unpinned: list[str],
    tolerance: float | None,
    file: Path,
) -> None:
    checker, wiring = Checker(runner, run, pins, tolerance), runner.wiring
    moved = {name: how for name in run if name in pins and (how := checker.movement(name))}
    first = next(iter(moved), "")
    node = wiring.producers.get(first)
    sentences = []
    if moved:
        subject = f"node {node.name!r} ({node.op}) is the first that moved: its result" if node else "the given tensor"
        outputs = [name for name in wiring.outputs if name in moved]
        ends = f"Of the outputs, {listed(outputs)} moved" if outputs else "The outputs hold"
        sentences += [f"{subject} {first!r} {moved[first]}", ends]
    if gone := [name for name in pins if name not in run]:
        sentences.append(f"The net no longer computes {listed(gone)}")
    if unpinned:
        sentences.append(f"There is no pin for {listed(unpinned)}")
    if sentences:
        how = f"run with {UPDATE_VARIABLE}=1" if _is_under_test() else "run once with update=True"
        error = PinError(f"{'. '.join(sentences)}. If that is intended, {how} to renew {file.name!r}.")
        error.node = node.name if node else None
        raise error
