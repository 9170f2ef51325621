"""A repaired net while it is put together. It keeps the file's inputs, outputs and passthrough fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.analysis.quantisation.lifting.qdq import live
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.errors import UnsupportedError
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import copied, names_in_use, parts_of, reading, unused_name
from opscope_engine.graph.surgery import reads
from opscope_engine.tensors import Array, frozen_copy


class Assembly:
    def __init__(self, model: Model) -> None:
        self._file = model.file
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.declared = dict(parts_of(model.file).declared)
        self.taken = names_in_use(model.net) | {*model.file.inputs}
        self._node_names = set(model.nodes)

    def fresh(self, wish: str) -> str:
        self.taken.add(name := unused_name(wish, self.taken))
        return name

    def constant(self, wish: str, array: Array) -> str:
        self.constants[name := self.fresh(wish)] = array
        return name

    def add(
        self,
        op: str,
        inputs: Sequence[str],
        result: str,
        attrs: Mapping[str, Any] | None = None,
        domain: str = "",
        name: str = "",
    ) -> str:
        self._node_names.add(name := unused_name(name or f"{result}/{op}", self._node_names))
        self.nodes.append(Node(name, op, tuple(inputs), (result,), attrs or {}, domain))
        return result

    def finished(self, aliases: Mapping[str, str]) -> Net:
        """`aliases` gives, for a tensor that no node writes, the one that is to take its name."""
        parts, nodes, renames = parts_of(self._file), self.nodes, dict[str, str]()
        for name, source in aliases.items():
            if source in renames or source in parts.inputs or source in parts.outputs:
                self.add("Identity", [source], name)
            else:
                renames[source] = name
        nodes = [
            replace(reading(node, renames), outputs=tuple(renames.get(n, n) for n in node.outputs)) for node in nodes
        ]
        nodes = live(nodes, parts.outputs)
        used = {*parts.outputs, *(name for node in nodes for name in (*reads(node), *node.outputs))}
        constants = {name: _frozen(each) for name, each in self.constants.items() if name in used}
        node_names = {node.name for node in nodes}
        net = copied(
            self._file,
            nodes=nodes,
            constants=constants,
            declared={name: info for name, info in self.declared.items() if name in used},
            overridable=[name for name in parts.overridable if name in constants],
            opsets={**{node.domain: 1 for node in nodes if node.domain}, **parts.opsets},
            positions={
                (kind, name): at
                for (kind, name), at in parts.positions.items()
                if name in (node_names if kind == "node" else used)
            },
        )
        for name, problem in net.problems.items():
            raise UnsupportedError(f"this change cannot be written, since node {name!r} would not work: {problem}")
        return net


def _frozen(array: Array) -> Array:
    """NumPy turns an array of no dimensions into a scalar at every chance, and a kernel cannot take one."""
    return array if isinstance(array, np.ndarray) and not array.flags.writeable else frozen_copy(np.asarray(array))
