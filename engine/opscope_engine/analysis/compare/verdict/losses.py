"""What rounding costs: each layer's effect on the outputs, and where the error grows most."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from opscope_engine.analysis.compare.cache import Lazy
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.values import Values, converted, finite, reals
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import OK, Finding
from opscope_engine.analysis.compare.verdict.metrics import Difference, measure
from opscope_engine.graph.surgery import reads
from opscope_engine.tensors import Array

_NOISE_DB = 80
_MOST_WEIGHED = 32
"""Each takes a run, so only those with the largest own errors are weighed."""

_MAGNIFIED_DB = 10


def weighed(evidence: Evidence, findings: Sequence[Finding], watch: Watch) -> list[Finding]:
    """The findings, with an `effect` for the losses."""
    losses = [
        (each.own.sqnr, each.tensor)
        for each in findings
        if each.verdict == OK and each.precision != "float32" and each.node and each.own and each.own.sqnr < _NOISE_DB
        if each.tensor not in evidence.wiring.steady
    ]
    chosen, effects = sorted(losses)[:_MOST_WEIGHED], {}
    for done, (_, tensor) in enumerate(chosen):
        watch.tell("losses", done, len(chosen))
        effects[tensor] = _effect(evidence, tensor, watch)
    return [replace(each, effect=effects[each.tensor]) if each.tensor in effects else each for each in findings]


def growth(evidence: Evidence, findings: Sequence[Finding]) -> tuple[str, str]:
    """The node after which the error's share of the signal has risen most, and a sentence about it."""
    shares = {each.tensor: _share(each.inherited) for each in findings}
    rises = []
    for each in findings:
        if each.node and each.inherited:
            _, starts = evidence.wiring.stretch(each.tensor, evidence.pairs)
            before = max((shares.get(name, 0.0) for name in starts), default=0.0)
            rises.append((min(shares[each.tensor], 1.0) - min(before, 1.0), before, each))
    rise, before, found = max(rises, key=lambda entry: entry[0], default=(0.0, 0.0, None))
    if found is None or rise <= 0:
        return "", ""
    after, name = shares[found.tensor], found.layer or found.node
    is_magnified = before and _share(found.own) < after * 10 ** (-_MAGNIFIED_DB / 20)
    cause = "it magnifies the error that it inherits" if is_magnified else "that is its own rounding"
    span = f"from {_decibels(before)} to {_decibels(after)}"
    return name, f"no node is at fault; the error grows most at {name!r}, {span}: {cause}"


def _effect(evidence: Evidence, tensor: str, watch: Watch) -> float | None:
    """The loss is added to the run of the side that does not round, since further rounding would drown it."""
    case, alignment = evidence.case(tensor, watch), evidence.alignment
    if case is None or case.result.shape != case.theirs.shape or not case.result.is_real:
        return None
    if case.result.container is not None:
        return None
    with np.errstate(all="ignore"):
        error = finite(np.subtract(*reals(case.result, case.theirs)))
    if not evidence.wiring.rounds:
        plain = evidence.wiring.values(tensor, evidence.ours[tensor]) if tensor in evidence.ours else None
        if plain is None or plain.shape != error.shape:
            return None
        lossy = converted(Values(plain.real() - error), plain.stored.dtype, plain.quantization).stored
        return _output_sqnr(evidence.runner, evidence.ours, tensor, lossy, watch)
    put = alignment.as_theirs(tensor, Values(evidence.theirs[tensor].values.real() + error)) if case.other else None
    if case.other is None or put is None:
        return None
    theirs = Lazy(alignment.given, lambda name: alignment.given[name].values.whole)
    return _output_sqnr(case.other.runner, theirs, case.other.tensor, put, watch)


def _output_sqnr(runner: Runner, plain: Mapping[str, Array], name: str, array: Array, watch: Watch) -> float | None:
    """Of the worst output, with one tensor of a run changed."""
    wiring, reached, nodes = runner.wiring, {name}, []
    for node in wiring.nodes:
        if not reached.isdisjoint(reads(node)):
            nodes.append(node)
            reached.update(filter(None, node.outputs))
    inputs = {read: plain[read] for node in nodes for read in reads(node) if read not in reached and read in plain}
    results = runner.stream(nodes, {**inputs, name: array}, watch)
    outputs = {output: result for output, result in chain([(name, array)], results) if output in wiring.outputs}
    sides = [[wiring.values(output, run[output]) for run in (outputs, plain)] for output in outputs if output in plain]
    return min((measure(a, b).sqnr for a, b in sides if a.is_real and a.shape == b.shape), default=None)


def _share(difference: Difference | None) -> float:
    return 10 ** (-max(difference.sqnr, -200) / 20) if difference else 0.0


def _decibels(share: float) -> str:
    return f"{-20 * math.log10(share):z.0f} dB" if share > 10 ** (-_NOISE_DB / 20) else f"over {_NOISE_DB} dB"
