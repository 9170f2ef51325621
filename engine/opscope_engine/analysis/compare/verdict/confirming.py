"""A suspect is confirmed by intervention: with the other side's tensor put in, the error after it falls.

A mismatch that vanishes further down with nothing put in was a wrong pair, so the stretch is widened.
"""

from collections import ChainMap
from collections.abc import Mapping

from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import distance
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import Finding
from opscope_engine.analysis.compare.verdict.judging import severity

_FALL = 2.0
_NOISE = 1e-5
_EXACT_DB = 80
_MOST_WRONG = 6
"""An op that has moved leaves wrong names on all those that it has passed."""


def drop_if_wrong(evidence: Evidence, tensor: str, watch: Watch) -> bool:
    """Whether a failing pair has been dropped, with those after it that were as wrong."""
    alignment, wiring = evidence.alignment, evidence.wiring
    if evidence.pairs[tensor].is_firm:
        return False
    dropped: dict[str, Pair] = {}
    doubted, is_wrong = [tensor], True
    while doubted and is_wrong:
        name = doubted.pop()
        if name in dropped:
            continue
        following = evidence.second.following(name)
        before = {later: _error(evidence, later, watch) for later in following}
        dropped[name] = alignment.remove(name)
        evidence.second.forget(name)
        is_wrong = bool(following) and len(dropped) <= _MOST_WRONG
        for later in following if is_wrong else ():
            case = evidence.case(later, watch)
            fell = _error(evidence, later, watch) > max(_FALL * before[later], _NOISE)
            if case is not None and not fell and severity(case, watch) <= 1:
                continue
            since, _ = wiring.stretch(later, ChainMap(evidence.pairs, dropped))
            if case is None or evidence.pairs[later].is_firm or any(map(wiring.is_weighted, since)):
                is_wrong = False
                break
            doubted.append(later)
    for name, pair in () if is_wrong else dropped.items():
        alignment.restore(name, pair)
        evidence.second.forget(name)
    return is_wrong


def drop_misplaced_start(evidence: Evidence, tensor: str, found: Mapping[str, Finding]) -> str:
    """For a failing stretch in which only one side does any work: its start, if that has been dropped.

    A small bias leaves a tensor near enough to pair before it on one side, and after it on the other.
    """
    wiring, other = evidence.wiring, evidence.other
    nodes, starts = wiring.stretch(tensor, evidence.pairs)
    starts = [name for name in starts if name in found and name not in wiring.steady]
    if other is None or len(starts) != 1 or evidence.pairs[starts[0]].is_firm:
        return ""
    [start], (their_nodes, _) = starts, evidence.their_stretch(tensor, starts, evidence.alignment.taken)
    is_one_sided = all(map(wiring.is_plumbing, nodes)) != all(map(other.is_plumbing, their_nodes))
    is_inexact = (own := found[start].own) is not None and own.sqnr < _EXACT_DB
    if not (is_one_sided and is_inexact) or evidence.second.following(start) != [tensor]:
        return ""
    evidence.alignment.remove(start)
    evidence.second.forget(start)
    return start


def _error(evidence: Evidence, tensor: str, watch: Watch) -> float:
    case = evidence.case(tensor, watch)
    return distance(case.result, case.theirs) if case and case.result.shape == case.theirs.shape else 2.0
