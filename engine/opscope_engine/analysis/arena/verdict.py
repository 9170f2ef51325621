"""Whether a kernel's outputs are the baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.tensors import Array, TensorInfo


@dataclass(frozen=True)
class Verdict:
    """`fault` is empty for a pass. `error` is the largest absolute difference; a stray NaN counts as infinite."""

    fault: str
    error: float = 0.0


def judged(got: Sequence[Array], right: Sequence[Array], tolerance: float) -> Verdict:
    if len(got) != len(right):
        return Verdict(f"the op has {len(got)} outputs, but the baseline gives {len(right)}", np.inf)
    verdicts = [_judged(ours, theirs, tolerance) for ours, theirs in zip(got, right, strict=True)]
    faults = [f"output {at}: " * (len(got) > 1) + verdict.fault for at, verdict in enumerate(verdicts) if verdict.fault]
    return Verdict("; ".join(faults), max(verdict.error for verdict in verdicts))


def _judged(got: Array, right: Array, tolerance: float) -> Verdict:
    if (got.shape, got.dtype) != (right.shape, right.dtype):
        ours, theirs = (TensorInfo(array.shape, array.dtype) for array in (got, right))
        return Verdict(f"the kernel gives {ours}, and the baseline {theirs}", np.inf)
    errors = differences(got, right)
    largest, wrong = float(errors.max(initial=0)), np.count_nonzero(errors > tolerance)
    if not wrong:
        return Verdict("", largest)
    worst = np.unravel_index(errors.argmax(), errors.shape)
    count = f"{wrong:,} of {got.size:,} element{'s' * (got.size > 1)} {'is' if wrong == 1 else 'are'} wrong"
    return Verdict(f"{count}; at {list(map(int, worst))} it is {got[worst]!s}, and should be {right[worst]!s}", largest)


def differences(got: Array, right: Array) -> Array:
    """Absolute, as float64. Equal infinities, and a NaN that the baseline has too, differ by nothing."""
    if got.dtype.kind in "iu":
        # Unsigned arithmetic keeps the difference of two 64-bit integers exact.
        high, low = np.maximum(got, right).astype(np.uint64), np.minimum(got, right).astype(np.uint64)
        return np.asarray(np.subtract(high, low), np.float64)
    if got.dtype.kind in "bO":
        return np.asarray(got != right, np.float64)
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    ours, theirs = got.astype(wide), right.astype(wide)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf)
    return np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0.0, errors)
