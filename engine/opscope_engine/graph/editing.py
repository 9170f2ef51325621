"""How a net changes: all at once or not at all, on the record, and in sight of whoever watches."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from opscope_engine.errors import InvalidError
from opscope_engine.graph import scales
from opscope_engine.graph.history import History, Origin, file_stamp
from opscope_engine.graph.inference import Analysis, analyse
from opscope_engine.graph.order import in_run_order
from opscope_engine.graph.scope import UNKNOWN_FAMILY
from opscope_engine.graph.structure import Graph, Parts, Place, copied, defined_names, free_names, parts_of
from opscope_engine.ops import FORMAT_DOMAINS
from opscope_engine.tensors import TensorInfo


@dataclass(eq=False)
class _Watch:
    lock: threading.RLock = field(default_factory=threading.RLock)
    observers: list[Callable[[], None]] = field(default_factory=list)
    depth: int = 0
    changed: bool = False
    recording: bool = False


class Editable(Graph):
    """The bookkeeping under `Net`'s edits."""

    _history = History()
    _detached = False
    """A subgraph that a node holds must not change under it. One that is being built, or a copy, may."""

    @cached_property
    def _analysis(self) -> Analysis:
        return analyse(self)

    @cached_property
    def _dangling(self) -> set[str]:
        """Names that something reads or returns, though nothing defines them."""
        return {name for name in free_names(self) if name not in self._analysis.outer}

    @cached_property
    def _watch(self) -> _Watch:
        return _Watch()

    def _adopt(self, parts: Parts, analysis: Analysis | None = None) -> None:
        earlier = self._analysis if self._parts.nested else vars(self).get("_analysis")
        outer = self._analysis.outer if self._parts.nested else None
        self._parts = parts
        vars(self).pop("_dangling", None)
        vars(self).pop("_analysis", None)
        if analysis or earlier:
            self._analysis = analysis or analyse(self, outer=outer, earlier=earlier)
            self._analysis.net = self

    def _commit(
        self, draft: Graph, checked: str | None = None, stated: Collection[str] = (), rewired: bool = False
    ) -> None:
        """Become `draft`, unless the node `checked` cannot work in it.

        A shape that the file stated is dropped where the edit may have outdated it. Those in `stated` are new.
        If the edit has `rewired` nodes, their scales follow what they now read.
        """
        before, parts = self._analysis, parts_of(draft)
        parts.nodes = in_run_order(parts.nodes)
        known = {*defined_names(draft), *parts.outputs}
        declared = {name: info for name, info in parts.declared.items() if name in known}
        unknown_ops = {(node.name, node.op) for node in self.nodes if before.families[node.name] == UNKNOWN_FAMILY}
        trusted = {
            *stated,
            *(name for node in parts.nodes if (node.name, node.op) in unknown_ops for name in node.outputs),
        }
        # Another format's op may go by the dtype that is stated for its output, as a cast does.
        typed = {name for node in parts.nodes if node.domain in FORMAT_DOMAINS for name in node.outputs}
        parts.declared = {
            name: info if name in trusted else _unsized(info, name in typed) for name, info in declared.items()
        }
        after = analyse(draft, outer=before.outer, earlier=before)
        if rewired:
            after = self._with_scales(after, declared)
        if checked in after.problems:
            raise after.problems[checked]
        for name, info in declared.items():
            if after.find(name) is before.find(name) or _inferred(after, name) == _inferred(before, name):
                parts.declared[name] = info
            elif parts.declared[name] == TensorInfo():
                del parts.declared[name]
        places = set(_places(parts))
        parts.positions = {place: point for place, point in parts.positions.items() if place in places}
        self._adopt(parts, after)

    def _with_scales(self, after: Analysis, declared: dict[str, TensorInfo]) -> Analysis:
        """`declared` is brought up to date too. A node that gets a scale may tell the next one its dtype."""
        draft, earlier = after.net, dict(parts_of(after.net).declared)
        for _ in parts_of(draft).nodes:
            if not scales.follow(self, after):
                break
            after = analyse(draft, outer=after.outer, earlier=after)
        declared |= {name: info for name, info in parts_of(draft).declared.items() if info is not earlier.get(name)}
        return after

    def __getstate__(self) -> dict[str, Any]:
        return {
            "_parts": parts_of(copied(self)),
            "_detached": self._detached,
            "_history": History(fits=self._history.fits),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # NumPy's copies are writable, but sessions pack a weight once and trust it to stay.
        for array in self._parts.constants.values():
            array.flags.writeable = False


def _unsized(info: TensorInfo, keeps_dtype: bool) -> TensorInfo:
    return TensorInfo(None, info.dtype if keeps_dtype else None, info.quantization, info.binding_id)


def _inferred(analysis: Analysis, name: str) -> tuple[object, str] | None:
    value = analysis.find(name)
    return (value.shape, str(value.dtype)) if value else None


def _places(parts: Parts) -> Iterator[Place]:
    yield from (("node", node.name) for node in parts.nodes)
    yield from (("input", name) for name in parts.inputs)
    yield from (("output", name) for name in parts.outputs)
    yield from (("constant", name) for name in parts.constants)


@contextmanager
def _changing(net: Editable) -> Iterator[_Watch]:
    watch = net._watch
    if net._parts.nested and not net._detached:
        raise InvalidError(f"subgraph {net.name!r} belongs to a node: edit its .copy(), and set that as the attribute")
    with watch.lock:
        if "_analysis" in vars(net) and net._analysis.is_outdated:
            net._adopt(net._parts)
        watch.depth += 1
        try:
            yield watch
            watch.changed = True
        finally:
            watch.depth -= 1
            notify = watch.changed and not watch.depth
            watch.changed &= not notify
    if notify:
        for observer in list(watch.observers):
            observer()


E = TypeVar("E", bound=Editable)
P = ParamSpec("P")
R = TypeVar("R")


def edit(method: Callable[Concatenate[E, P], R]) -> Callable[Concatenate[E, P], R]:
    """Marks a method that changes the net, or else raises and changes nothing."""

    @wraps(method)
    def recorded(net: E, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        with _changing(net) as watch:
            is_inner, watch.recording = watch.recording, True
            try:
                result = method(net, *arguments, **keywords)
            finally:
                watch.recording = is_inner
            if not is_inner:
                net._history = net._history.after(method.__name__, arguments, keywords)
            return result

    return cast("Callable[Concatenate[E, P], R]", recorded)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A net as it once was. It shares nodes and weights with the net, so it is cheap."""

    graph: Graph
    history: History


def snapshot(net: Editable) -> Snapshot:
    with net._watch.lock:
        return Snapshot(copied(net), net._history)


def frozen(net: E) -> E:
    """A copy that later edits do not reach, for other threads to read. It needs no analysis of its own."""
    with net._watch.lock:
        twin, analysis = copied(net), net._analysis
        tables: dict[str, Any] = {name: value.copy() for name, value in vars(analysis).items() if type(value) is dict}
        twin._analysis, twin._history = replace(analysis, net=twin, **tables), net._history
        return twin


def same_model(a: Graph, b: Graph) -> bool:
    """Whether two states of one net differ in nothing but positions. Unlike `diff`, this reads no weight."""

    def essence(parts: Parts) -> tuple[object, ...]:
        constants = {name: id(array) for name, array in parts.constants.items()}
        return parts.name, [*parts.inputs.items()], parts.outputs, parts.declared, parts.opsets, constants

    return parts_of(a).nodes == parts_of(b).nodes and essence(parts_of(a)) == essence(parts_of(b))


def restore(net: Editable, state: Snapshot) -> None:
    """Make `net` what the snapshot holds, which may be another net's."""
    with _changing(net):
        net._adopt(parts_of(copied(state.graph)))
        net._history = state.history


@contextmanager
def one_change(net: Editable) -> Iterator[None]:
    """Observers hear once of all the edits within. If one of them fails, those before it are undone."""
    with _changing(net) as watch:
        state, changed = snapshot(net), watch.changed
        try:
            yield
        except BaseException:
            restore(net, state)
            watch.changed = changed
            raise


def observe(net: Editable, observer: Callable[[], None], first: bool = False) -> Callable[[], None]:
    """Call `observer` after each change, on the thread that made it. Returns the function that ends this."""
    net._watch.observers.insert(0 if first else len(net._watch.observers), observer)
    return lambda: net._watch.observers.remove(observer)


def place(net: Editable, points: Mapping[Place, tuple[float, float] | None]) -> None:
    """Move things on the canvas; `None` hands one back to the layout. This is no edit of the model."""
    with _changing(net):
        for key, point in points.items():
            if point is None:
                net._parts.positions.pop(key, None)
            else:
                net._parts.positions[key] = (float(point[0]), float(point[1]))


def current_analysis(net: Editable) -> Analysis:
    """The net's own analysis, which costs nothing right after an edit. The next edit may change it in place."""
    return net._analysis


def history_of(net: Editable) -> History:
    return net._history


def note_saved(net: Editable, path: Path) -> None:
    """A save over the net's own file leaves no edits to replay on it."""
    origin = net._history.origin
    if origin and os.path.realpath(origin.path) == os.path.realpath(path):
        note_loaded(net, path)


def note_loaded(net: Editable, path: Path) -> None:
    origin = Origin(path.absolute(), file_stamp(path), dict(net.metadata))
    net._history = History(origin, former_names=net._history.former_names, fits=net._history.fits)
