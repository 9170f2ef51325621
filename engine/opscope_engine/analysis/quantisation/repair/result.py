"""A repaired net, and how it fares on the samples that were held back."""

from collections.abc import Sequence
from dataclasses import dataclass

from opscope_engine.analysis.compare.report.names import short_names
from opscope_engine.analysis.quantisation.evaluator import Evaluator, judged
from opscope_engine.analysis.quantisation.lifting.originals import plain_name
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.quantisation.repair.budget import Budget
from opscope_engine.analysis.quantisation.repair.moves import Change, Move, changes_of, plan_of
from opscope_engine.analysis.quantisation.repair.search import Search
from opscope_engine.analysis.quantisation.repair.widening import integer_share
from opscope_engine.analysis.quantisation.repair.writing import caveat, file_of, net_of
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
    _verdict: str
    _remarks: tuple[str, ...]

    def _page(self) -> Page:
        short = short_names(each.layer for each in self.changes)
        rows = [(short(each.layer), each.text) for each in self.changes[:_ROWS]]
        table = Table(("layer", "change"), rows, len(self.changes) - len(rows))
        headline = f"The budget is {self._verdict}: {self.sqnr:.1f} dB, from {self.sqnr_before:.1f}"
        return Page(headline, table, self._remarks)

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()


def repaired(evaluator: Evaluator, original: Net, search: Search, budget: Budget) -> tuple[Repair, list[Move]]:
    """The net is final before the held-back samples are run, so that its figures are those of unseen data."""
    model = evaluator.model
    moves, net, fits = _verified(evaluator, search, budget)
    before, after = (evaluator.real(each, evaluator.held) for each in (model.file, net))
    plan, reached = plan_of(model, moves), budget.shortfall(after, evaluator.held) <= 0
    size, share = len(file_of(model, net)[1]), integer_share(evaluator, plan)
    remarks = [
        f"The file takes {bytes_text(size)}, and {int(100 * share)}% of the multiply-adds with weights are integer.",
        f"Fitted on {counted(len(evaluator.fitted), 'sample')}, and judged on {len(evaluator.held)} more.",
    ]
    if not reached:
        remarks.append(
            "It holds on the fitted samples. Give more samples, or ask for a little more."
            if fits
            else "This is the best that was found."
        )
    repair = Repair(
        net=net,
        reached=reached,
        changes=changes_of(moves),
        nodes_to_exclude=_original_names(model, original, [name for name in model.nodes if name in plan.floats]),
        sqnr=judged(after, evaluator.held).sqnr,
        sqnr_before=judged(before, evaluator.held).sqnr,
        size=size,
        integer_share=share,
        _verdict="reached" if reached else "missed on the held-back samples" if fits else "out of reach",
        _remarks=tuple(filter(None, [*remarks, caveat(model, plan)])),
    )
    return repair, moves


def _verified(evaluator: Evaluator, search: Search, budget: Budget) -> tuple[list[Move], Net, bool]:
    """The moves, their net, and whether that meets the budget on the fitted samples.

    The search only simulates. Where the written net does worse on its own kernels, the search aims higher.
    """
    margin, tried = _MARGIN, list[tuple[float, list[Move], Net]]()
    while len(tried) < _ATTEMPTS and (moves := search.cheapest(margin)) not in [each[1] for each in tried]:
        net = net_of(evaluator.model, plan_of(evaluator.model, moves))
        shortfall = budget.shortfall(evaluator.real(net, evaluator.fitted), evaluator.fitted)
        tried.append((shortfall, moves, net))
        if shortfall <= 0:
            break
        margin = max(margin, -search.shortfall(moves)) + shortfall + _MARGIN
    shortfall, moves, net = min(tried, key=lambda each: each[0])
    return moves, net, shortfall <= 0


def _original_names(model: Model, original: Net, layers: Sequence[str]) -> list[str]:
    """By name, or else by the weights that a node reads."""
    names, found = {node.name for node in original.nodes}, list[str]()
    for layer in layers:
        named = [name for name in (layer, layer.removesuffix("_quant"), plain_name(layer)) if name in names]
        sources = [model.weights[name].source for name in model.weights_of(model.nodes[layer])][:1]
        found += named[:1] or [
            node.name for node in original.nodes if any(each and each in node.inputs for each in sources)
        ]
    return list(dict.fromkeys(found))
