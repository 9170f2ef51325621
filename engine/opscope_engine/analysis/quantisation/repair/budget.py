"""What a repair has to reach."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.compare.expect import Expect, Expectations, by_output
from opscope_engine.analysis.compare.verdict.results import compare_arrays
from opscope_engine.analysis.quantisation.evaluator import judged
from opscope_engine.analysis.quantisation.quality import Outputs, decibels
from opscope_engine.analysis.quantisation.samples import Sample
from opscope_engine.errors import InvalidError

_STANDARD_ERRORS = 2.0
"""So many are added to the mean noise, since other samples will give another mean.

They are added in dB: where a few samples make most of the noise, the mean is unsure by a factor.
"""


@dataclass(frozen=True)
class Budget:
    expect: Mapping[str, Expect]

    def shortfall(self, outputs: Outputs, samples: Sequence[Sample], upper_bound: bool = False) -> float:
        """In dB, of the figure that misses by most. At 0 or less, all hold."""
        quality, misses = judged(outputs, samples), [-math.inf]
        for name, expect in self.expect.items():
            if expect.min_sqnr is not None and name in quality.noises:
                noises, mean = quality.noises[name], float(quality.noises[name].mean())
                doubt = noises.std() / mean / math.sqrt(noises.size) if upper_bound and mean else 0
                misses.append(expect.min_sqnr - decibels(mean * math.exp(_STANDARD_ERRORS * doubt)))
            if expect.max_error is not None and name in quality.noises:
                misses.append(20 * math.log10(max(quality.max_errors[name], 1e-30) / max(expect.max_error, 1e-30)))
            if expect.min_agreement is not None and self._agreement(name, outputs, samples) < expect.min_agreement:
                misses.append(1.0)
        return max(misses)

    @property
    def least_noise(self) -> float:
        """That which the strictest SQNR allows, or 0 if there is none."""
        return min(
            (
                10 ** (-min(each.min_sqnr, 300) / 10)
                for each in self.expect.values()
                if each.min_sqnr and each.min_sqnr > 0
            ),
            default=0,
        )

    def _agreement(self, name: str, outputs: Outputs, samples: Sequence[Sample]) -> float:
        kinds = {each: Expect(kind=expect.kind) for each, expect in self.expect.items()}
        results = (
            compare_arrays(ours, sample.expected, kinds, "int8") for ours, sample in zip(outputs, samples, strict=True)
        )
        return float(
            np.mean([not any(result.changed and name in result.outputs for result in each) for each in results])
        )


def budget_of(min_sqnr: float | None, expect: Expectations, sample: Sample) -> Budget:
    if (min_sqnr is None) == (expect is None):
        raise InvalidError("a repair needs one budget: min_sqnr= in dB, or expect=")
    found = by_output(Expect(min_sqnr=min_sqnr) if expect is None else expect, sample.expected)
    measurable = judged([sample.expected], [sample]).noises
    if not any(
        each.min_agreement is not None or (name in measurable and (each.min_sqnr, each.max_error) != (None, None))
        for name, each in found.items()
    ):
        raise InvalidError("expect must set min_agreement, or min_sqnr or max_error for an output of real numbers")
    return Budget(found)
