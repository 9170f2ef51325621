"""How often each output's result was the same, over any number of samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from opscope_engine.analysis.compare import Expect
from opscope_engine.analysis.compare.verdict.results import Result
from opscope_engine.analysis.sweep.statistics import Spread, with_value


@dataclass(frozen=True)
class OutputStatistics:
    """The outputs that make detections together have the same figures."""

    name: str
    kind: str
    """That of the first sample."""
    stated: bool
    samples: int = 0
    changed: int = 0
    random: int = 0
    """The samples on which it was not judged, since it depends on random draws."""
    min_agreement: float | None = None
    sqnr: Spread = field(default_factory=Spread)
    max_error: Spread = field(default_factory=Spread)

    @property
    def agreement(self) -> float:
        """The share of the samples on which its result did not change."""
        return (self.samples - self.changed) / self.samples

    @property
    def ok(self) -> bool:
        return self.agreement >= (1.0 if self.min_agreement is None else self.min_agreement)


def with_result(
    old: OutputStatistics | None, name: str, result: Result, expect: Mapping[str, Expect]
) -> OutputStatistics:
    old = old or OutputStatistics(name, result.kind, result.stated)
    shares = [old.min_agreement, *(expect[each].min_agreement for each in result.outputs if each in expect)]
    return replace(
        old,
        samples=old.samples + 1,
        changed=old.changed + result.changed,
        random=old.random + result.random,
        min_agreement=max((share for share in shares if share is not None), default=None),
        sqnr=with_value(old.sqnr, None if result.random else result.sqnr),
        max_error=with_value(old.max_error, None if result.random else result.max_error),
    )
