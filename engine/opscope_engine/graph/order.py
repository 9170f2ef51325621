"""Names and run order for the nodes that a file lists."""

import heapq
from collections.abc import Sequence
from dataclasses import replace

from opscope_engine.graph.structure import Node, tensors_read, unused_name


def with_unique_names(nodes: Sequence[Node]) -> list[Node]:
    """A nameless node, or one whose name an earlier node has, is named after its first output."""
    taken = {node.name for node in nodes}
    seen = {""}
    named = []
    for position, node in enumerate(nodes):
        if node.name in seen:
            wish = next(filter(None, node.outputs), node.op or "node")
            node = replace(node, name=unused_name(wish, taken, start=position))
            taken.add(node.name)
        seen.add(node.name)
        named.append(node)
    return named


def in_run_order(nodes: Sequence[Node]) -> list[Node]:
    """The given order, except that no node comes before one that it reads. Nodes caught in a cycle go last."""
    if _is_in_order(nodes):
        return list(nodes)
    producers = {name: position for position, node in enumerate(nodes) for name in node.outputs if name}
    readers: list[list[int]] = [[] for _ in nodes]
    waiting = []
    for position, node in enumerate(nodes):
        sources = {producers[name] for name in tensors_read(node) if name in producers}
        for source in sources:
            readers[source].append(position)
        waiting.append(len(sources))

    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        position = heapq.heappop(ready)
        order.append(nodes[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    return order + [node for node, count in zip(nodes, waiting, strict=True) if count]


def _is_in_order(nodes: Sequence[Node]) -> bool:
    read: set[str] = set()
    for node in nodes:
        read.update(tensors_read(node))
        if not read.isdisjoint(node.outputs):
            return False
    return True
