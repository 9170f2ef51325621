"""Feeds for a user who has none: seeded values, at sizes that pass the net's shape checks."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from opscope_engine.containers import SEQUENCE, element_of, sequence, when_present
from opscope_engine.errors import FeedError
from opscope_engine.graph import Analysis, analyse
from opscope_engine.graph.structure import Graph
from opscope_engine.memory import check_fits, check_room
from opscope_engine.runtime.feeds import check_feeds
from opscope_engine.tensors import Array, TensorInfo

_PICTURE_SIZES = (224, 256, 320, 128, 64, 512, 640, 32, 384, 416)
_OTHER_SIZES = (16, 64, 128, 256, 512, 1024, 4096, 16000)
_SMALL_SIZES = (1, 2, 3, 4, 8)
_NO_BATCH = re.compile("seq|len|time|frame|height|width|^[hw]$", re.IGNORECASE)
_STATE = re.compile(r"(?<!hidden_)state|^[hc][nx]?_?(\d*|in)$", re.IGNORECASE)
_NODE_BUDGET = 200_000
"""How many nodes the search for sizes may check in all: a few seconds' worth."""

_Symbols = dict[str, tuple[int | str, ...]]
"""Each input's shape, with a symbol for every open size."""

_Analyser = Callable[[Mapping[str, TensorInfo]], Analysis]


def seeded_feeds(
    net: Graph, seed: int = 0, given: Mapping[str, Any] | None = None, analysis_at: _Analyser | None = None
) -> tuple[dict[str, Array], str]:
    """Feeds for every input, and a sentence on those that were made up. It is empty if `given` has them all.

    A caller that needs the analysis at the chosen sizes too gives its executor's `analysis_at`, which keeps it.
    """
    feeds = check_feeds(net, {} if given is None else given, partial=True)
    wanted = {name: info for name, info in net.inputs.items() if name not in feeds}
    if not wanted:
        return feeds, ""
    for name, info in wanted.items():
        if info.dtype is None:
            raise FeedError(f"input {name!r} has no stated dtype, so no values can be made up for it; give a feed")

    shapes = {name: _with_symbols(name, info) for name, info in wanted.items()}
    search = _Search(net, shapes, feeds, analysis_at or partial(analyse, net))
    sizes, passes = search.best_sizes()
    generator = np.random.default_rng(seed)
    for name, info in search.inputs(sizes).items():
        if name in wanted:
            check_room(check_fits(name, info.shape, info.dtype))
            feeds[name] = _values(net, name, info, generator)

    note = f"No feed was given for {', '.join(map(repr, wanted))}: using seeded random values (seed {seed})"
    if sizes:
        note += " with " + ", ".join(f"{symbol} = {size}" for symbol, size in sizes.items())
    return feeds, note + ("." if passes else ". No sizes were found that pass every shape check.")


def _with_symbols(name: str, info: TensorInfo) -> tuple[int | str, ...]:
    shape = (None,) if info.shape is None else info.shape
    return tuple(f"{name}[{axis}]" if dim is None else dim for axis, dim in enumerate(shape))


class _Search:
    """Tries usual sizes for all symbols together, then one symbol at a time, for as long as the net gets further."""

    def __init__(self, net: Graph, shapes: _Symbols, feeds: Mapping[str, Array], analysis_at: _Analyser) -> None:
        self._net, self._shapes, self._feeds, self._analysis_at = net, shapes, feeds, analysis_at
        self._given_sizes = {
            dim: size
            for name, info in net.inputs.items()
            if name in feeds
            for dim, size in zip(info.shape or (), feeds[name].shape, strict=False)
            if isinstance(dim, str)
        }
        self._budget = _NODE_BUDGET

    def inputs(self, sizes: Mapping[str, int]) -> dict[str, TensorInfo]:
        sizes, declared = {**self._given_sizes, **sizes}, self._net.inputs
        made_up = {
            name: TensorInfo(tuple(sizes[dim] if isinstance(dim, str) else dim for dim in shape), declared[name].dtype)
            for name, shape in self._shapes.items()
        }
        return made_up | {name: TensorInfo(array.shape, array.dtype) for name, array in self._feeds.items()}

    def best_sizes(self) -> tuple[dict[str, int], bool]:
        usual = self._usual_sizes()
        if not usual:
            return {}, True
        flawless = (len(self._net.nodes), 0)
        best = {symbol: sizes[0] for symbol, sizes in usual.items()}
        score, hints = self._judge(best)
        trials = [
            {symbol: sizes[turn % len(sizes)] for symbol, sizes in usual.items()}
            for turn in range(1, max(map(len, usual.values())))
        ]
        improved = True
        while improved:
            improved = False
            for sizes in trials + _variations(best, usual, hints):
                if score == flawless or self._budget < 0:
                    return best, score[0] == flawless[0]
                trial_score, trial_hints = self._judge(sizes)
                if trial_score > score:
                    best, score, hints, improved = sizes, trial_score, trial_hints, True
            trials = []
        return best, score[0] == flawless[0]

    def _usual_sizes(self) -> dict[str, tuple[int, ...]]:
        usual: dict[str, tuple[int, ...]] = {}
        caches = _caches(self._net)
        for name, shape in self._shapes.items():
            for axis, dim in enumerate(shape):
                if not isinstance(dim, str) or dim in self._given_sizes or dim in usual:
                    continue
                if _is_batch(name, shape, axis):
                    usual[dim] = self._given_batches() or (1,)
                elif name in caches and axis == 2:
                    # Without a past, the mask is as long as the tokens, which no shape check may be able to tell.
                    usual[dim] = (0, *_OTHER_SIZES)
                elif len(shape) == 4 or (len(shape) == 3 and 3 in shape):
                    usual[dim] = (*self._given_alike(shape, axis), *_PICTURE_SIZES)
                else:
                    usual[dim] = (*self._given_alike(shape, axis), *_OTHER_SIZES)
        return usual

    @cached_property
    def _given_shapes(self) -> list[tuple[str, tuple[int | str, ...], tuple[int, ...]]]:
        """Each given input's name, its declared shape and its real one."""
        inputs = self._net.inputs
        fed = [name for name in self._feeds if name in inputs and inputs[name].shape is not None]
        return [(name, _with_symbols(name, inputs[name]), self._feeds[name].shape) for name in fed]

    def _given_batches(self) -> tuple[int, ...]:
        return tuple(
            real[axis]
            for name, shape, real in self._given_shapes
            for axis in range(len(shape))
            if _is_batch(name, shape, axis)
        )

    def _given_alike(self, shape: tuple[int | str, ...], axis: int) -> list[int]:
        """This axis in the given inputs that leave it open too, as tokens do for their mask."""
        return [
            real[axis]
            for _, declared, real in self._given_shapes
            if len(declared) == len(shape) and isinstance(declared[axis], str)
        ]

    @cached_property
    def _hopeless(self) -> set[Any]:
        """A node that fails at any size, such as an unknown op, says nothing about sizes."""
        return {(path, name) for path, graph in analyse(self._net).everywhere() for name in graph.problems}

    def _judge(self, sizes: Mapping[str, int]) -> tuple[tuple[int, int], list[int]]:
        """How far the net gets, then how few faults its subgraphs have; and the numbers that the first fault names."""
        analysis = self._analysis_at(self.inputs(sizes))
        faults = []
        for path, graph in analysis.everywhere():
            self._budget -= 100 + len(graph.families)
            faults += [(path, name, error) for name, error in graph.problems.items()]
        faults = [fault for fault in faults if fault[:2] not in self._hopeless]
        outermost = [name for path, name, _ in faults if not path]
        reach = list(analysis.families).index(outermost[0]) if outermost else len(analysis.families)
        numbers = re.findall(r"\b\d{1,7}\b", str(faults[0][2])) if faults else []
        return (reach, -len(faults)), [number for number in map(int, numbers) if number]


def _is_batch(name: str, shape: tuple[int | str, ...], axis: int) -> bool:
    """A recurrent state is `[layers, batch, size]`. Other inputs begin with the batch."""
    dim = shape[axis]
    if not isinstance(dim, str):
        return False
    is_state = len(shape) == 3 and isinstance(shape[0], int) and _STATE.search(name)
    return "batch" in dim.lower() or (axis == bool(is_state) and len(shape) > 1 and not _NO_BATCH.search(dim))


def _caches(net: Graph) -> set[str]:
    """The inputs that look like a decoder's keys and values, `[batch, heads, past, size]`: it appends to them."""
    grown = {name for name in net.inputs if "past" in name.lower() and "encoder" not in name.lower()}
    for node in net.nodes:
        if node.op == "Concat" and node.attrs.get("axis") in (2, -2):
            grown.update(node.inputs)
        elif node.op == "Attention":
            grown.update(node.inputs[4:6])
    shapes = {name: info.shape or () for name, info in net.inputs.items() if name in grown}
    return {name for name, shape in shapes.items() if len(shape) == 4 and isinstance(shape[3], int)}


def _variations(sizes: dict[str, int], usual: Mapping[str, tuple[int, ...]], hints: list[int]) -> list[dict[str, int]]:
    """One symbol changed at a time, then all but the batch. A size that an error names is often the one expected."""
    singly = [
        {**sizes, symbol: size}
        for symbol in sizes
        for size in dict.fromkeys((*hints, *_SMALL_SIZES, *usual[symbol]))
        if size != sizes[symbol]
    ]
    spatial = [symbol for symbol in sizes if len(usual[symbol]) > 1 and sizes[symbol] > max(_SMALL_SIZES)]
    return singly + [sizes | dict.fromkeys(spatial, size) for size in (*_PICTURE_SIZES, 28, 48, 96, 112, 227, 299, 300)]


def _values(net: Graph, name: str, info: TensorInfo, generator: np.random.Generator) -> Array:
    """Values that are safe for most models: floats in 0..1, bytes over their range, and integers that index."""
    shape: Any = info.shape
    dtype: Any = when_present(info.dtype)
    if (element := element_of(SEQUENCE, dtype)) is not None:
        return sequence(
            (_values(net, name, TensorInfo(shape[1:], element), generator) for _ in range(shape[0])), element
        )
    if dtype.kind == "O":
        return np.full(shape, "text", object)
    if dtype.kind not in "biu":
        return np.asarray(generator.random(shape, np.float32)).astype(dtype)
    if dtype.kind != "b" and dtype.itemsize == 1:
        return np.asarray(generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    rows = _table_rows(net, name)
    if rows is None and ("mask" in name.lower() or np.prod(shape) <= 8):
        # A mask, a length or a size: zero would switch the model off.
        return np.ones(shape, dtype)
    return np.asarray(generator.integers(0, rows or 2, shape)).astype(dtype)


def _table_rows(net: Graph, name: str) -> int | None:
    """If the input looks rows up in constant tables, as token ids do, the length of the shortest."""
    tables = [
        net.constants[node.inputs[0]]
        for node in net.nodes
        if node.op == "Gather" and node.inputs[1:] == (name,) and node.inputs[0] in net.constants
        if not node.attrs.get("axis")
    ]
    return min((len(table) for table in tables if table.ndim), default=None)
