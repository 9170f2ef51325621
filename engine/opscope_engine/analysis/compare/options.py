"""What a user may say about a comparison."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from opscope_engine.analysis.compare.alignment.readings import LAYOUTS
from opscope_engine.analysis.compare.expect import Expectations, check_expectations
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Quantization

PRECISIONS = ("float32", "float16", "bfloat16", "int8")
"""From fine to coarse."""


@dataclass(frozen=True)
class Options:
    """See `compare` for their meanings."""

    backend: str = "cpu"
    threads: int | None = None
    pairs: Mapping[str, str] = field(default_factory=dict)
    tolerance: float | None = None
    precision: str | None = None
    layout: str | None = None
    quantization: Mapping[str, Quantization] = field(default_factory=dict)
    expect: Expectations = None
    runtime: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_expectations(self.expect)
        for name, value, choices in (("precision", self.precision, PRECISIONS), ("layout", self.layout, LAYOUTS)):
            if value is not None and value not in choices:
                raise InvalidError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < math.inf):
            raise InvalidError(f"tolerance must be a number from 0 up, not {self.tolerance!r}")
        if not _maps_names_to(self.pairs, str):
            raise InvalidError(f"pairs must map the net's tensor names to the other side's, not be {self.pairs!r}")
        if not _maps_names_to(self.runtime, str):
            raise InvalidError(f"runtime must map options to strings, as in {{'level': 'basic'}}, not {self.runtime!r}")
        if not _maps_names_to(self.quantization, Quantization):
            raise InvalidError("quantization must map names of dumps to opscope.Quantization(scale, zero_point)")


def _maps_names_to(mapping: object, kind: type) -> bool:
    return isinstance(mapping, Mapping) and all(
        isinstance(name, str) and isinstance(value, kind) for name, value in mapping.items()
    )
