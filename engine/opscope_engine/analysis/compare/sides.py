"""The other side of a comparison: whatever `against` names, made ready to give its tensors for any feeds."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from opscope_engine.analysis.compare.alignment.naming import pair_by_name, pair_inputs
from opscope_engine.analysis.compare.alignment.readings import Given
from opscope_engine.analysis.compare.cache import Cache, Lazy
from opscope_engine.analysis.compare.dumps import holds_dumps, read_dumps
from opscope_engine.analysis.compare.options import Options
from opscope_engine.analysis.compare.pytorch.side import Module, is_module
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.runtimes.deployments import Deployment, Refusal
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES, Peer
from opscope_engine.analysis.compare.values import Values, converted
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.backends import BACKENDS
from opscope_engine.containers import is_container
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.formats import load, with_signature
from opscope_engine.formats.content import Source, local_path
from opscope_engine.graph import Net
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import parts_of
from opscope_engine.runtime import check_feeds
from opscope_engine.tensors import Array, TensorInfo

_EXPECTED = f"one of {', '.join(map(repr, (*BACKENDS, *RUNTIMES)))}, a Net, a model's file, or dumped tensors"
_EXPECTED += "; or a function, a command as a list, or a torch.nn.Module"


class Side(Protocol):
    label: str
    notes: list[str]

    @property
    def wiring(self) -> Wiring | None:
        """Its net. Without one, its tensors are paired as dumps are."""

    @property
    def runner(self) -> Runner | None:
        """What runs any part of that net on any inputs, if something can."""

    @property
    def runs_on(self) -> str | None:
        """The `against` that opens it, if it runs our own net."""

    def tensors(self, feeds: Mapping[str, Array], watch: Watch, cache: Cache) -> tuple[Mapping[str, Given], list[str]]:
        """What it has for our feeds, by its own names, and what went wrong. They must outlast `close`."""

    def close(self) -> None: ...


class Dumps:
    wiring = None
    runner = None
    runs_on = None

    def __init__(self, label: str, ours: Wiring, dumps: dict[str, Given], unread: dict[str, str]) -> None:
        self.label, self._dumps = label, dumps
        # A file that cannot be read is a problem if it is named after a tensor. Otherwise it may be a log.
        named = {pair.partner for pair in pair_by_name(ours, None, unread, {}).values()}
        self._unread = [reason for name, reason in unread.items() if name in named]
        self.notes = [reason for name, reason in unread.items() if name not in named]

    def tensors(self, feeds: Mapping[str, Array], watch: Watch, cache: Cache) -> tuple[Mapping[str, Given], list[str]]:
        return self._dumps, self._unread

    def close(self) -> None:
        pass


class OutputsOnly:
    """The user's function or command. It keeps the latest run, for the search that follows."""

    wiring = None
    runner = None
    runs_on = None

    def __init__(self, ours: Wiring, deployment: Deployment) -> None:
        self.label, self._ours, self._deployment = deployment.label, ours, deployment
        self.notes: list[str] = []
        self.outputs: dict[str, Array] = {}
        self.refusal: Refusal | None = None

    def tensors(self, feeds: Mapping[str, Array], watch: Watch, cache: Cache) -> tuple[Mapping[str, Given], list[str]]:
        watch.tell("the other side", 0, 1)
        try:
            self.outputs, self.refusal = self._deployment.run(self._ours.net, feeds, watch, {}), None
        except Refusal as refusal:
            self.outputs, self.refusal = {}, refusal
        return {name: Given(self._ours.values(name, array)) for name, array in {**feeds, **self.outputs}.items()}, []

    def close(self) -> None:
        self._deployment.close()


class Model:
    """A net, and what runs it. `runs_on` names the backend or runtime, if the net is our own."""

    def __init__(self, label: str, ours: Wiring, engine: Runner | Peer, options: Options, runs_on: str | None) -> None:
        self.label, self.runs_on = label, runs_on
        self.notes: list[str] = []
        self.wiring = engine.wiring
        self.runner = engine if isinstance(engine, Runner) else None
        self._ours, self.engine = ours, engine
        self.inputs = pair_inputs(ours, self.wiring, options.pairs)
        self.state: Mapping[str, Array] = {}
        """What it carries itself, by its own names, in place of our feeds."""

    def tensors(self, feeds: Mapping[str, Array], watch: Watch, cache: Cache) -> tuple[Mapping[str, Given], list[str]]:
        """All that it computes from our feeds, and the errors of its nodes that failed."""
        fed = self.translated(feeds)
        arrays: Mapping[str, Array]
        if isinstance(self.engine, Runner):
            arrays = run = Run(self.engine, fed, cache)
            run.complete("the other side", watch)
            failures = list(run.failures.values())
        else:
            watch.tell("the other side", 0, 1)
            results = self.engine.run(fed, watch)
            arrays, failures = Lazy({*fed, *results}, lambda name: (fed if name in fed else results)[name]), []
        names = dict.fromkeys(name for name in self.wiring.tensors if name in arrays)
        given = Lazy(names, lambda name: Given(self.wiring.values(name, arrays[name])))
        return given, [f"on the other side, {failure}" for failure in failures]

    def close(self) -> None:
        if isinstance(self.engine, Peer):
            self.engine.close()

    def translated(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        net = self.wiring.net
        fed = {name: feeds[name] for name in parts_of(net).overridable if name in feeds}
        for ours, theirs in self.inputs.items():
            fed[theirs] = _as_input(self._ours.values(ours, feeds[ours]), net.inputs[theirs], self._is_foreign)
        try:
            return check_feeds(net, {**fed, **self.state})
        except FeedError as error:
            raise FeedError(f"the other net cannot take these feeds: {error}") from None

    @property
    def _is_foreign(self) -> bool:
        return self._ours.domains != self.wiring.domains


def named_after(net: Net, source: Net | Source) -> Net:
    """A copy with its file's name, if it has one. Exporters give all nets one name, such as "main_graph"."""
    net = net.copy()
    if isinstance(source, str | os.PathLike):
        parts_of(net).name = local_path(source).name or net.name
    return net


def open_side(ours: Wiring, against: Any, options: Options) -> Side:
    if isinstance(against, str) and against in BACKENDS:
        return Model(against, ours, Runner(ours, against, options.threads), options, against)
    if isinstance(against, str) and against in RUNTIMES:
        return Model(against, ours, Peer(against, ours), options, against)
    if is_module(against):
        return Module(ours, against)
    if isinstance(against, Mapping):
        return Dumps("dumped tensors", ours, *read_dumps(against, options.quantization))
    label = None
    if isinstance(against, str | os.PathLike):
        path = local_path(against)
        if not os.fspath(against) or not os.path.exists(path):
            raise InvalidError(f"there is no file or folder {os.fspath(against)!r}; compare with {_EXPECTED}")
        label = repr(path.name or str(path))
        if holds_dumps(path):
            return Dumps(f"the dumps in {label}", ours, *read_dumps(path, options.quantization))
    elif not isinstance(against, Net | bytes | bytearray | memoryview):
        raise InvalidError(f"cannot compare with a {type(against).__name__}; expected {_EXPECTED}")
    net = against if isinstance(against, Net) else load(against)
    if not isinstance(against, Net) and ours.net.signature is not None and ours.net.signature in net.signatures:
        net = with_signature(net, ours.net.signature)
    runner = Runner(Wiring(net), options.backend, options.threads)
    return Model(label or f"the net {net.name!r}", ours, runner, options, None)


def _as_input(feed: Values, info: TensorInfo, is_foreign: bool) -> Array:
    """Our feed with the other net's dtype, quantisation and layout."""
    if feed.container is not None or is_container(info.dtype):
        return feed.whole
    array = feed.stored if info.dtype is None else converted(feed, info.dtype, info.quantization).stored
    forms = [array, np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1)] if array.ndim >= 3 else [array]
    sizes = [size for size in info.shape or () if isinstance(size, int)]
    if is_foreign and len(sizes) == len(info.shape or ()) and np.prod(sizes) == array.size:
        forms.append(array.reshape(sizes))
    return next((form for form in forms if compatible(TensorInfo(form.shape), TensorInfo(info.shape))), array)
