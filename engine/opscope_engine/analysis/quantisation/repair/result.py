"""A repaired net, and how it fares on the samples that were held back."""

from collections.abc import Sequence
from dataclasses import dataclass

from opscope_engine.analysis.compare.report.names import short_names
from opscope_engine.analysis.quantisation.bench import Bench, judged
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.quantisation.repair.budget import Budget
from opscope_engine.analysis.quantisation.repair.moves import Change, Move, changes_of, plan_of
from opscope_engine.analysis.quantisation.repair.search import Search
from opscope_engine.analysis.quantisation.repair.widening import integer_share
from opscope_engine.analysis.quantisation.repair.writing import file_of, net_of
from opscope_engine.analysis.quantisation.text import Page
from opscope_engine.graph import Net
from opscope_engine.render import Table
from opscope_engine.units import bytes_text, counted

_MARGIN = 0.5
"""In dB. The remedies were chosen on the fitted samples, and so do a little better there."""

_ATTEMPTS, _ROWS = 3, 12


@dataclass(frozen=True, repr=False)
class Repair:
    net: Net
    reached: bool
    """Whether `net` meets the budget on the held-back samples."""
    changes: tuple[Change, ...]
    nodes_to_exclude: list[str]
    """The original's names of the layers that are kept in float."""
    sqnr: float
    """In dB, of the worst output, on the held-back samples."""
    sqnr_before: float
    size: int
    """Of its file, in bytes."""
    integer_share: float
    """Of the multiply-adds with weights, from 0 to 1."""
    _remarks: tuple[str, ...] = ()

    def _page(self) -> Page:
        verdict = (
            "The budget is reached" if self.reached else "The budget is out of reach; this is the best that was found"
        )
        short = short_names(each.layer for each in self.changes)
        rows = [(short(each.layer), each.text) for each in self.changes[:_ROWS]]
        table = Table(("layer", "change"), rows, len(self.changes) - len(rows))
        return Page(f"{verdict}: {self.sqnr:.1f} dB, from {self.sqnr_before:.1f}", table, self._remarks)

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()


def repaired(bench: Bench, original: Net, search: Search, budget: Budget) -> tuple[Repair, list[Move]]:
    """The held-back samples choose nothing. If they show a miss, the search only aims higher."""
    model, margin, tried = bench.model, _MARGIN, list[list[Move]]()
    before = bench.real(model.file, bench.held)
    while len(tried) < _ATTEMPTS and (moves := search.cheapest(margin)) not in tried:
        tried.append(moves)
        net = net_of(model, plan_of(model, moves))
        outputs = bench.real(net, bench.held)
        if (shortfall := budget.shortfall(outputs, bench.held)) <= 0:
            break
        margin = max(margin, -search.shortfall(moves)) + shortfall + _MARGIN
    plan = plan_of(model, tried[-1])
    size, share = len(file_of(model, net)[1]), integer_share(bench, plan)
    remarks = [
        f"The file takes {bytes_text(size)}, and {share:.0%} of the multiply-adds with weights are integer.",
        f"Fitted on {counted(len(bench.fitted), 'sample')}, and judged on {len(bench.held)} more"
        + (f", which made the search aim higher {counted(len(tried) - 1, 'time')}." if len(tried) > 1 else "."),
    ]
    sqnrs = [judged(each, bench.held).sqnr for each in (outputs, before)]
    excluded = _original_names(model, original, [name for name in model.nodes if name in plan.floats])
    return Repair(
        net, shortfall <= 0, changes_of(tried[-1]), excluded, sqnrs[0], sqnrs[1], size, share, tuple(remarks)
    ), tried[-1]


def _original_names(model: Model, original: Net, layers: Sequence[str]) -> list[str]:
    """By name, or else by the weights that a node reads."""
    names, found = {node.name for node in original.nodes}, list[str]()
    for layer in layers:
        named = [name for name in (layer, layer.removesuffix("_quant"), layer.removesuffix("_Q4")) if name in names]
        sources = [model.weights[name].source for name in model.weights_of(model.nodes[layer])][:1]
        found += named[:1] or [
            node.name for node in original.nodes if any(each and each in node.inputs for each in sources)
        ]
    return list(dict.fromkeys(found))
