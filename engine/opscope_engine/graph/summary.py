"""A net in a few tables, for the end of a notebook's cell."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Literal

from opscope_engine.graph.inference import Analysis
from opscope_engine.graph.signatures import labels, signatures_of
from opscope_engine.graph.structure import Node, parts_of
from opscope_engine.render import LEFT, Cell, Table, html_block, markup, table_html
from opscope_engine.units import bytes_text

_MOST_ROWS = 12
_MOST_OPS = 24
_LONGEST_CELL = 200


def summary_html(analysis: Analysis) -> str:
    """Its size does not grow with the net's."""
    net, outputs = analysis.net, parts_of(analysis.net).outputs
    graphs = [inner.net for _, inner in analysis.everywhere()]
    ops = Counter(node.op for graph in graphs for node in graph.nodes)
    weights = {id(array): array for graph in graphs for array in graph.constants.values()}.values()
    inside = ops.total() - len(net.nodes)
    figures = [
        f"{len(net.nodes):,} node{'s' * (len(net.nodes) != 1)}" + (f" and {inside:,} inside them" if inside else ""),
        f"{sum(array.size for array in weights):,} weights in {bytes_text(sum(array.nbytes for array in weights))}",
    ]
    counts = [f"{markup(_cut(op))}&nbsp;×{count:,}" for op, count in ops.most_common(_MOST_OPS)]
    counts += ["…"] if len(ops) > _MOST_OPS else []

    def described(names: Iterable[str]) -> Mapping[str, str]:
        return {name: str(analysis.tensors.get(name, "")) for name in names}

    def named(side: Literal["inputs", "outputs"], names: Iterable[str]) -> Mapping[str, str]:
        known_as = labels(net, side)
        return {
            name: f"{text}, {known_as[name]}" if name in known_as else text for name, text in described(names).items()
        }

    def result(node: Node) -> str:
        return f"{node.op} → {', '.join(described(filter(None, node.outputs)).values())}"

    found = signatures_of(net)
    choices = {key: "this net" if key == found.opened else "" for key in found.keys} if len(found.keys) > 1 else {}
    rows = [
        *_rows("Signatures", choices, len(choices)),
        *_rows("Inputs", named("inputs", net.inputs), len(net.inputs)),
        *_rows("Nodes", {node.name: result(node) for node in net.nodes[:_MOST_ROWS]}, len(net.nodes)),
        *_rows("Outputs", named("outputs", outputs), len(set(outputs))),
        *_rows("Cannot work", analysis.problems, len(analysis.problems)),
    ]
    head = f"<b>{markup(_cut(net.name))}</b>: {', '.join(figures)}<br>{', '.join(counts)}"
    return html_block(f"<p>{head}</p>{table_html(Table((), rows, styles=[f'{LEFT};padding:2px 10px']))}")


def _rows(title: str, entries: Mapping[str, object], count: int) -> list[list[str | Cell]]:
    """`entries` are the first of `count`."""
    shown = [(name, str(said)) for name, said in islice(entries.items(), _MOST_ROWS)]
    if count > len(shown):
        shown.append(("…", f"and {count - len(shown):,} more"))
    return [[Cell("" if index else title, tag="th"), *map(_cut, cells)] for index, cells in enumerate(shown)]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
