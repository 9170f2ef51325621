"""Finds nodes and tensors anywhere in a net, subgraphs included."""

from collections.abc import Iterator

from opscope.state.document import GraphPath, Selection
from opscope_engine.graph import Analysis


def search(analysis: Analysis, query: str) -> list[Selection]:
    """What holds `query` in its name or op type, in any case. Whole matches come first, and then run order decides."""
    wanted = query.strip().casefold()
    if not wanted:
        return []
    found = [match for path, graph in analysis.everywhere() for match in _matches(graph, path, wanted)]
    return [selection for _, selection in sorted(found, key=lambda match: not match[0])]


def _matches(graph: Analysis, path: GraphPath, wanted: str) -> Iterator[tuple[bool, Selection]]:
    unseen = dict.fromkeys(name for name in graph.tensors if wanted in name.casefold())
    inputs = graph.net.inputs
    for node in graph.net.nodes:
        texts = (node.name.casefold(), node.op.casefold())
        node_matches = any(wanted in text for text in texts)
        if node_matches:
            yield wanted in texts, Selection("node", node.name, path)
        for name in (*node.inputs, *node.outputs):
            if name not in unseen:
                continue
            del unseen[name]
            whole = name.casefold() == wanted and wanted not in texts
            # Outputs and weights are mostly named after their node, and one stop at it is enough.
            if whole or not node_matches or name in inputs:
                yield whole, Selection("tensor", name, path)
    for name in unseen:
        yield name.casefold() == wanted, Selection("tensor", name, path)
