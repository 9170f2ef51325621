"""The user's own standard for an output: its kind, and a budget for its error."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

from opscope_engine.analysis.compare.report.names import listed
from opscope_engine.errors import InvalidError

KINDS = ("classes", "tokens", "detections", "mask", "embedding", "signal", "values")
CLASSES, TOKENS, DETECTIONS, MASK, EMBEDDING, SIGNAL, VALUES = KINDS


@dataclass(frozen=True)
class Expect:
    """What an output is, and how far it may be from the other side's.

    `kind` is "classes", "tokens", "detections", "mask", "embedding", "signal" or "values"; without it, it is inferred.
    `min_sqnr` is in dB, and `max_error` is the largest absolute error of an element. In a sweep, `min_agreement` is the
    least share of the samples, from 0 to 1, on which the result must be the same.
    """

    kind: str | None = None
    min_sqnr: float | None = None
    max_error: float | None = None
    min_agreement: float | None = None

    def __post_init__(self) -> None:
        if self.kind is not None and not (isinstance(self.kind, str) and self.kind in KINDS):
            raise InvalidError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {self.kind!r}")
        for name, least, most, wanted in (
            ("min_sqnr", -math.inf, math.inf, "a finite number of dB"),
            ("max_error", 0, math.inf, "a finite number from 0 up"),
            ("min_agreement", 0, 1, "a share from 0 to 1, such as 0.99"),
        ):
            value = getattr(self, name)
            if value is None:
                continue
            is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
            if not (is_number and least <= value <= most):
                raise InvalidError(f"{name} must be {wanted}, not {value!r}")
            object.__setattr__(self, name, float(value))


Expectations: TypeAlias = Expect | Mapping[str, Expect] | None
"""One for all outputs, or one for each output that is named."""


def check_expectations(expect: object) -> None:
    is_by_name = isinstance(expect, Mapping) and all(
        isinstance(name, str) and isinstance(each, Expect) for name, each in expect.items()
    )
    if not (expect is None or isinstance(expect, Expect) or is_by_name):
        raise InvalidError(f"expect must be an opscope.Expect, or map output names to one each, not {expect!r}")


def by_output(expect: Expectations, outputs: Collection[str]) -> dict[str, Expect]:
    check_expectations(expect)
    if expect is None or isinstance(expect, Expect):
        return dict.fromkeys(outputs, expect) if expect else {}
    if unknown := [name for name in expect if name not in outputs]:
        raise InvalidError(f"expect names {listed(unknown)}, but the net's outputs are {listed(list(outputs))}")
    return dict(expect)
