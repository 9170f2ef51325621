"""A net or a scope, written to bytes and read back, and the verdict on what came back."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from opscope.views.round_trip.ledger import Line, array_lines, net_lines
from opscope_engine.analysis.trial_run import trial_run
from opscope_engine.containers import spread
from opscope_engine.errors import OpscopeError
from opscope_engine.formats import load, serialize
from opscope_engine.formats.scope import Scope
from opscope_engine.formats.table import writer_named, written_names
from opscope_engine.graph import Net
from opscope_engine.graph.diff import Change, diff
from opscope_engine.runtime import Executor, Session, check_feeds, seeded_feeds
from opscope_engine.tensors import Array
from opscope_engine.units import counted

SPARE_SECONDS, SLOWDOWN = 30, 10
"""A changed net may run for `SPARE_SECONDS + SLOWDOWN ×` the time that the original took."""

ROUNDING = 1e-4
"""The share of an output's largest magnitude by which a format's own ops may differ from the ONNX ops for them."""


@dataclass(frozen=True)
class Verdict:
    title: str
    state: Literal["same", "converted", "close", "different", "unknown", "running"]
    text: str


@dataclass(frozen=True, eq=False)
class Outcome:
    """`refusal` says why nothing came back. `after` is the net that did, and `changes` how it differs."""

    verdicts: Sequence[Verdict]
    lines: Sequence[Line]
    refusal: str | None = None
    after: Net | None = None
    changes: Sequence[Change] = ()
    intact: bool = True
    """Whether it is the net that was written, or that net in the format's own ops."""


class NetTrip:
    """It holds the net as it was at the start, and runs it once."""

    def __init__(self, net: Net, feeds: Mapping[Any, Any] | None) -> None:
        self.net = net.copy()
        self.title = f"net {net.name!r}"
        self.formats = written_names()
        self.note = ""
        self._results: dict[str, Array] = {}
        self._failure: str | None = None
        self._converted: Net | None = None
        self._feeds = check_feeds(net, {} if feeds is None else feeds, partial=True)
        started = time.monotonic()
        try:
            self._feeds, self.note = seeded_feeds(self.net, given=self._feeds)
            self._results = spread(Session(self.net).run(self._feeds))
        except OpscopeError as error:
            self._failure = f"The net cannot run: {error}"
        self._patience = SPARE_SECONDS + SLOWDOWN * (time.monotonic() - started)

    def write(self, format: str) -> bytes:
        data = serialize(self.net, format)
        converts = writer_named(format).lowers and any(not node.domain for node in self.net.nodes)
        self._converted = self._loaded(data) if converts else None
        return data

    def _loaded(self, data: bytes) -> Net:
        net, key = load(data), self.net.signature
        return load(data, key) if key in net.signatures and key != net.signature else net

    def refused(self, reason: str) -> Outcome:
        lines = [*array_lines("result", self._results, None), *net_lines(self.net, None, ())]
        return Outcome(_unjudged("Structure", "Weights", "Outputs"), lines, reason)

    def read(self, data: bytes) -> Outcome:
        """If the last verdict is "running", `finished` gives it."""
        after = self._loaded(data)
        changes = diff(self.net, after)
        if self._converted is None:
            faults = changes
        else:
            faults, changes = diff(self._converted, after), [one for one in changes if one.subject != "opset"]
        lines = net_lines(self.net, after, changes)
        if self._converted is None or faults:
            verdicts = _judged(faults, lines)
        else:
            ops = f"{counted(len(self.net.nodes), 'node')} became {len(after.nodes):,} of the format's own"
            weights = f"{counted(len(after.constants), 'tensor')}, laid out as those ops take them"
            verdicts = [Verdict("Structure", "converted", ops), Verdict("Weights", "converted", weights)]
        outputs = Verdict("Outputs", "unknown", self._failure) if self._failure else Verdict("Outputs", "running", "")
        lines = [*array_lines("result", self._results, None), *lines]
        return Outcome([*verdicts, outputs], lines, None, after, changes, intact=not faults)

    def finished(self, outcome: Outcome, data: bytes, cancel: threading.Event) -> Outcome:
        """An intact net runs as the original did. Any other might never end, so it runs in a process of its own."""
        assert outcome.after is not None
        try:
            if not outcome.intact:
                results = trial_run(data, self._feeds, self._patience, cancel)
            else:
                results = Executor(outcome.after).run(self._feeds, cancel=cancel)
        except OpscopeError as error:
            verdict = Verdict("Outputs", "different", f"The net that came back does not run: {error}")
            return replace(outcome, verdicts=[*outcome.verdicts[:-1], verdict])
        results = spread(results)
        lines = array_lines("result", self._results, results)
        verdict = _verdict("Outputs", _differences(lines), _bit_for_bit(len(lines), "output"))
        if verdict.state == "different" and self._converted and outcome.intact and _are_close(self._results, results):
            verdict = replace(verdict, state="close")
        lines += [line for line in outcome.lines if line.role != "result"]
        return replace(outcome, verdicts=[*outcome.verdicts[:-1], verdict], lines=lines)

    def drop_tensors(self) -> None:
        self._feeds, self._results = {}, {}


class ScopeTrip:
    """It holds copies of the arrays, and restores them both ways: as copies, and as views of the buffer."""

    def __init__(self, scope: Scope) -> None:
        self._scope = Scope({name: array.astype(array.dtype.newbyteorder("=")) for name, array in scope.items()})
        self.title = f"a Scope of {counted(len(scope), 'array')}"
        self.formats = ["scope"]
        self.note = ""

    def write(self, format: str) -> bytes:
        return self._scope.to_bytes()

    def refused(self, reason: str) -> Outcome:
        return Outcome(_unjudged("Structure", "Weights", "Memory"), array_lines("array", self._scope, None), reason)

    def read(self, data: bytes) -> Outcome:
        copies, views = Scope.from_bytes(data), Scope.from_bytes(data, copy=False)
        buffer = np.frombuffer(data, np.uint8)
        lines = [
            replace(line, memory=tuple(_whereabouts(way[line.name], buffer) for way in (copies, views)))
            if line.name in views
            else line
            for line in array_lines("array", self._scope, views)
        ]
        forms = [{name: (a.shape, a.dtype) for name, a in scope.items()} for scope in (self._scope, views)]
        reshaped = [line for line in lines if forms[0].get(line.name) != forms[1].get(line.name)]
        moved = _differences(lines) + ([] if copies == views else ["the copies differ from the views"])
        in_copies, in_views = (sum(np.shares_memory(a, buffer) for a in way.values()) for way in (copies, views))
        memory = f"{in_views:,} of {len(views):,} zero-copy arrays share the buffer, and {in_copies:,} of the copies"
        as_promised = not in_copies and in_views == sum(array.size > 0 for array in views.values())
        verdicts = [
            _verdict("Structure", _differences(reshaped), "All names, shapes and dtypes"),
            _verdict("Weights", moved, _bit_for_bit(len(lines), "array")),
            Verdict("Memory", "same" if as_promised else "different", memory),
        ]
        return Outcome(verdicts, lines)


def _judged(changes: Sequence[Change], lines: Sequence[Line]) -> list[Verdict]:
    moved = [change for change in changes if change.subject == "constant"]
    others = [change for change in changes if change.subject != "constant"]
    nodes, weights = (sum(line.role == role for line in lines) for role in ("node", "weight"))
    return [
        _verdict("Structure", list(map(str, others)), f"{counted(nodes, 'node')}, no change"),
        _verdict("Weights", list(map(str, moved)), _bit_for_bit(weights, "tensor")),
    ]


def _are_close(ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> bool:
    def is_close(a: Array, b: Array) -> bool:
        if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind != "f":
            return a.dtype == b.dtype and np.array_equal(a, b)
        bound = ROUNDING * np.abs(a[np.isfinite(a)]).max(initial=0)
        return np.allclose(a, b, rtol=0, atol=bound, equal_nan=True)

    return ours.keys() == theirs.keys() and all(is_close(array, theirs[name]) for name, array in ours.items())


def _whereabouts(array: Array, buffer: Array) -> str:
    if not np.shares_memory(array, buffer):
        return "own memory" if array.size else "no bytes"
    start = array.ctypes.data - buffer.ctypes.data
    return f"shares {start:,}–{start + array.nbytes - 1:,}"


def _bit_for_bit(count: int, noun: str) -> str:
    return f"{counted(count, noun)}, bit for bit" if count else "There are none"


def _differences(lines: Sequence[Line]) -> list[str]:
    return [f"{line.name!r}: {line.change}" for line in lines if line.change]


def _verdict(title: str, differences: Sequence[str], otherwise: str) -> Verdict:
    if not differences:
        return Verdict(title, "same", otherwise)
    more = f" (and {len(differences) - 1:,} more)" if len(differences) > 1 else ""
    return Verdict(title, "different", differences[0] + more)


def _unjudged(*titles: str) -> list[Verdict]:
    return [Verdict(title, "unknown", "Nothing came back") for title in titles]
