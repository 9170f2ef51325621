"""Any set of a net's nodes as a net of its own, fed with the tensors that they had in the whole."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opscope_engine.containers import is_container
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import copied, parts_of
from opscope_engine.graph.surgery import cut, reads
from opscope_engine.ops.runners import VARIABLE_NAMES
from opscope_engine.tensors import Array, TensorInfo


class Part(NamedTuple):
    net: Net
    feeds: dict[str, Array]


class Cutter:
    """`tensors` are those of a run on `feeds`, as far as it got. `steady` ones come from constants alone."""

    def __init__(
        self, net: Net, feeds: Mapping[str, Array], tensors: Mapping[str, Array], steady: Collection[str]
    ) -> None:
        self.net, self.feeds, self._tensors, self._steady = net, feeds, tensors, steady
        self._producers = {name: node for node in net.nodes for name in node.outputs if name}

    def is_steady(self, node: Node) -> bool:
        return bool(node.outputs) and all(name in self._steady for name in node.outputs if name)

    def completed(self, nodes: Iterable[Node], folds: bool) -> frozenset[Node]:
        """With the producers of what cannot be fed and, unless it `folds` them, of their weights."""
        found, waiting = set(), list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                for name in self._producers.keys() & reads(node):
                    if (name in self._steady and not folds) or not self._can_feed(name):
                        waiting.append(self._producers[name])
        return frozenset(found)

    def part(self, nodes: Collection[Node]) -> Part:
        """A tensor that a removed node read is an output, so a runtime may fuse no more than it did in the whole."""
        if len(nodes) == len(self.net.nodes):
            return Part(self.net.copy(), dict(self.feeds))
        kept = [node for node in self.net.nodes if node in nodes]
        read = dict.fromkeys(name for node in kept for name in reads(node))
        wanted = {*parts_of(self.net).outputs}.union(*(reads(node) for node in self.net.nodes if node not in nodes))
        outputs = []
        for node in kept:
            results = [name for name in node.outputs if name]
            is_read = any(name in read for name in results)
            if not (is_read and (self.is_steady(node) or _is_handle(node))):
                outputs += [name for name in results if name in wanted] or results[: not is_read]
        starts = [name for name in read if name in self._producers and self._producers[name] not in nodes]
        infos = {name: self._info(name) for name in starts}
        net = cut(self.net, infos, outputs)
        folded = {name: self._tensors[name] for name in starts if name in self._steady}
        parts = parts_of(net)
        net = copied(
            net,
            inputs={name: info for name, info in parts.inputs.items() if name not in folded},
            constants={**parts.constants, **folded},
            declared={**parts.declared, **{name: infos[name] for name in folded if infos[name].quantization}},
        )
        fed = [*net.inputs, *(name for name in parts.overridable if name in self.feeds)]
        return Part(net, {name: np.array(self._tensors[name], order="C") for name in fed})

    def _can_feed(self, name: str) -> bool:
        array = None if _is_handle(self._producers[name]) else self._tensors.get(name)
        return isinstance(array, np.ndarray) and not is_container(self.net.tensors.get(name, TensorInfo()).dtype)

    def _info(self, name: str) -> TensorInfo:
        array, stated = self._tensors[name], self.net.tensors.get(name, TensorInfo())
        return replace(stated, shape=array.shape, dtype=array.dtype, binding_id=None)


def _is_handle(node: Node) -> bool:
    return (node.domain, node.op) in VARIABLE_NAMES
