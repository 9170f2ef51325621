"""Figures over any number of samples, in a fixed space."""

import math
from dataclasses import dataclass, field, replace

from opscope_engine.analysis.compare.report.conclusion import inner_text
from opscope_engine.analysis.compare.report.layers import Group
from opscope_engine.analysis.compare.verdict.findings import RANDOM, SUSPECT, UNSURE, Finding


@dataclass(frozen=True)
class Spread:
    """Of one figure. The extremes may be infinite; the mean and the deviation are of the `finite` values."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    finite: int = 0


@dataclass(frozen=True)
class NodeStatistics:
    """For one of a node's results. `node` and `op` are empty for an input."""

    node: str
    op: str
    tensor: str
    samples: int = 0
    suspect: int = 0
    unsure: int = 0
    """Like `suspect`, the number of samples with that verdict."""
    nans: int = 0
    """The number of samples in which either side has a NaN here."""
    clipped: int = 0
    """The number of values, in all samples together."""
    worst_sample: str = ""
    """The first with the lowest own SQNR, among those in which the node failed if there are any."""
    hints: tuple[str, ...] = ()
    """Those of the worst sample; or the suspects in its body there, each with its path."""
    severity: Spread = field(default_factory=Spread)
    own_abs: Spread = field(default_factory=Spread)
    own_sqnr: Spread = field(default_factory=Spread)
    own_steps: Spread = field(default_factory=Spread)
    inherited_abs: Spread = field(default_factory=Spread)
    inherited_sqnr: Spread = field(default_factory=Spread)
    effect: Spread = Spread()
    """The SQNR that the outputs would have if this were the only loss."""
    random: int = 0
    """The number of samples in which it drew other random numbers."""
    layer: str = ""
    layer_op: str = ""
    partner_layer: str = ""
    """The other side's name for the layer, if that is another."""


def with_value(spread: Spread, value: float | None) -> Spread:
    """Welford's update, which does not lose a small deviation beside a large mean."""
    if value is None or math.isnan(value):
        return spread
    value = float(value)
    least = value if spread.min is None else min(spread.min, value)
    greatest = value if spread.max is None else max(spread.max, value)
    if math.isinf(value):
        return replace(spread, min=least, max=greatest)
    count, old_mean, old_std = spread.finite + 1, spread.mean or 0.0, spread.std or 0.0
    mean = old_mean + (value - old_mean) / count
    squares = old_std * old_std * spread.finite + (value - old_mean) * (value - mean)
    return Spread(least, greatest, mean, math.sqrt(max(squares, 0.0) / count), count)


def badness(finding: Finding) -> tuple[bool, bool, float, float]:
    """Severity comes last: within the limits it says little, and a stretch that noise clears has exactly 1."""
    sqnr = finding.own.sqnr if finding.own else -math.inf
    return finding.verdict == SUSPECT, finding.verdict == UNSURE, -sqnr, finding.severity


def with_finding(
    old: NodeStatistics | None, finding: Finding, group: Group, sample: str, is_worst: bool
) -> NodeStatistics:
    old = old or NodeStatistics(
        finding.node, finding.op, finding.tensor, layer=group.name, layer_op=group.op, partner_layer=group.theirs
    )
    own, inherited = finding.own, finding.inherited
    return replace(
        old,
        samples=old.samples + 1,
        suspect=old.suspect + (finding.verdict == SUSPECT),
        unsure=old.unsure + (finding.verdict == UNSURE),
        random=old.random + (finding.verdict == RANDOM),
        effect=with_value(old.effect, finding.effect),
        nans=old.nans + any(any(difference.nans) for difference in (own, inherited) if difference),
        clipped=old.clipped + (own.clipped if own else 0),
        worst_sample=sample if is_worst else old.worst_sample,
        hints=(tuple(map(inner_text, finding.inner)) or finding.hints) if is_worst else old.hints,
        severity=with_value(old.severity, finding.severity),
        own_abs=with_value(old.own_abs, own.max_abs if own else None),
        own_sqnr=with_value(old.own_sqnr, own.sqnr if own else None),
        own_steps=with_value(old.own_steps, own.steps if own else None),
        inherited_abs=with_value(old.inherited_abs, inherited.max_abs if inherited else None),
        inherited_sqnr=with_value(old.inherited_sqnr, inherited.sqnr if inherited else None),
    )
