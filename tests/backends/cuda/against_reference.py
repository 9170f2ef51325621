"""From a case to the arena."""

import numpy as np

import opscope
from tests.backends.cuda.cases import Fed, Given


def _values(spec, random):
    if isinstance(spec, Fed):
        draw = random.uniform if spec.dtype.startswith("float") else random.integers
        return np.asarray(draw(spec.low, spec.high, spec.shape)).astype(spec.dtype)
    return spec.values if isinstance(spec, Given) else None if spec is None else np.asarray(spec)


def assert_matches_reference(case, tolerance=2e-5):
    """The tolerance is absolute. A fallback is a failure."""
    random = np.random.default_rng(0)
    opscope.Arena(
        case.op,
        [[_values(spec, random) for spec in case.inputs]],
        attrs={name: [value] for name, value in case.attrs.items()},
        constants=[position for position, spec in enumerate(case.inputs) if type(spec) not in (Fed, Given)],
        outputs=case.outputs,
        opset=case.opset,
        backend="cuda",
        tolerance=tolerance,
    ).check()
