"""The verdict on a stretch of nodes: is its result as near to the other side's as sound arithmetic would leave it?

Fixed limits cannot know that a sum cancels, that a value sits on an edge, or what a layer's quantised weights cost.
So a stretch that fails them is probed, and cleared if rounding otherwise moves its result about as much.
"""

import math

import numpy as np

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, differing, finite, peak, reals, rms
from opscope_engine.analysis.compare.verdict.cases import Case
from opscope_engine.analysis.compare.verdict.limits import GROSS, Excess, excess, is_within, quantisation_loss
from opscope_engine.analysis.compare.verdict.metrics import finite_parts, is_identical
from opscope_engine.analysis.compare.verdict.probes import probe
from opscope_engine.tensors import Array

_PROBES = 6
_MARGIN = Excess(worst=3.0, bulk=2.0)
_LOSS_MARGIN = Excess(worst=4.0, bulk=2.5)
_FEW_VALUES = 256


def severity(case: Case, watch: Watch) -> float:
    """The error as a multiple of what is allowed, so that more than 1 is a fault."""
    if is_identical(case.result, case.theirs):
        return 0.0
    if case.rule.precision == "int8" and (case.result.is_real or case.rule.rounds):
        level = _of_quantisation(case, watch)
        if level is not None:
            return level
    found = excess(case.result, case.theirs, case.rule)
    return found.worst if is_within(found, case.rule) else _of_noise(case, found, watch)


def _of_quantisation(case: Case, watch: Watch) -> float | None:
    """Each side that can run shows what its own roundings cost."""
    loss = quantisation_loss(case.result, case.theirs, case.rule)
    if loss is None:
        return None
    noises = [Excess(0.0, 0.0), Excess(0.0, 0.0)]
    # An outlier in a layer's input coarsens the scale for all of its sums. Only noise in the same places excuses that.
    small_error, small_noises = 0.0, [0.0, 0.0]
    if loss.drowned is not None:
        small_error = rms(_change(case.result, case.theirs)[loss.drowned])

    def level() -> float:
        spread = map(math.hypot, *noises)
        terms = zip(loss.error, loss.limit, _LOSS_MARGIN, spread, strict=True)
        small = small_error and small_error / max(_LOSS_MARGIN.bulk * math.hypot(*small_noises), small_error / 100)
        return max(loss.gross, small, *(error / (limit + margin * noise) for error, limit, margin, noise in terms))

    # The error of a few values is a matter of luck, so it takes more draws to see how large it can be.
    for number in range(0, 16 if case.result.stored.size < _FEW_VALUES else 4, 2):
        if level() <= 1 or loss.gross > 1:
            break
        for side, (part, plain) in enumerate(((case.ours, case.result), (case.other, case.theirs))):
            moved = probe(case, part, number, watch) if part else None
            if moved is not None and moved.shape == plain.shape:
                change = _change(moved, plain)
                noises[side] = Excess(*map(max, noises[side], (peak(change), rms(change))))
                if loss.drowned is not None:
                    small_noises[side] = max(small_noises[side], rms(change[loss.drowned]))
    return level()


def _change(a: Values, b: Values) -> Array:
    with np.errstate(all="ignore"):
        return finite(np.subtract(*reals(a, b)))


def _of_noise(case: Case, found: Excess, watch: Watch) -> float:
    spread = Excess(0.0, 0.0)
    worst = max(found) if found.worst <= 1 else found.worst
    is_discrete = not (case.result.is_real or case.rule.rounds) and case.result.shape == case.theirs.shape
    unexplained = differing(case.result, case.theirs) if is_discrete else np.True_
    is_gross = case.rule.precision != "float32" and not is_discrete and _is_gross(case)
    for number in range(_PROBES if case.ours.nodes else 0):
        if (noisy := probe(case, case.ours, number, watch)) is None:
            continue
        if is_within(excess(noisy, case.theirs, case.rule), case.rule):
            return 1.0
        moved = excess(noisy, case.result, case.rule)
        if is_discrete and noisy.shape == case.theirs.shape:
            unexplained = unexplained & differing(noisy, case.theirs)
            if not unexplained.any():
                return 1.0
            if moved.bulk < 1:
                # A tie or two excuse the indices that they lead to, and no others.
                continue
        if np.isfinite(moved).all() and not is_gross:
            spread = Excess(*map(max, spread, moved))
        elif math.isinf(found.worst) and case.rule.precision != "float32" and _is_unsteady(noisy, case):
            return 1.0
        ratios = [error / (1 + margin * noise) for error, margin, noise in zip(found, _MARGIN, spread, strict=True)]
        worst = min(worst, max(ratios))
        if worst <= 1:
            break
    return float(worst)


def _is_gross(case: Case) -> bool:
    parts = finite_parts(*reals(case.result, case.theirs))
    return parts is not None and rms(parts[0] - parts[1]) > GROSS * max(map(rms, parts))


def _is_unsteady(noisy: Values, case: Case) -> bool:
    """Whether noise changes what the other side has changed too: how many boxes are kept, or what overflows."""
    return all(finite_parts(side.real(), case.result.real()) is None for side in (noisy, case.theirs))
