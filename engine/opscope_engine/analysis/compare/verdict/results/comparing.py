"""Whether the result is the same: each output by the rule of its kind, and by the user's budget."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from opscope_engine.analysis.compare.expect import (
    CLASSES,
    DETECTIONS,
    EMBEDDING,
    MASK,
    TOKENS,
    Expect,
    Expectations,
    by_output,
)
from opscope_engine.analysis.compare.options import PRECISIONS, Options
from opscope_engine.analysis.compare.values import Values, fits_float16
from opscope_engine.analysis.compare.verdict.metrics import Difference, finite_parts, measure
from opscope_engine.analysis.compare.verdict.results import choices, detections, measurements
from opscope_engine.analysis.compare.verdict.results.kinds import Guess, infer_kind
from opscope_engine.analysis.compare.verdict.results.origins import Origin, arithmetic_of, origins_of
from opscope_engine.analysis.compare.verdict.results.result import Judgement, Result
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.tensors import Array, shape_text

_GROSS_DB = 7.0
"""An error of nearly half the values' size, which no kind that is only a guess may hide."""

_CHOICES = {CLASSES: choices.judge_classes, TOKENS: choices.judge_tokens, MASK: choices.judge_mask}


@dataclass(frozen=True)
class Standard:
    """What outputs are held to. It depends on the nets and the options, and not on the feeds."""

    expect: Mapping[str, Expect] = field(default_factory=dict)
    precision: str = "float32"
    """The coarsest arithmetic of either side. It says what a near tie is."""
    tolerance: float | None = None
    origins: Mapping[str, Origin] = field(default_factory=dict)


def standard_of(ours: Wiring, theirs: Wiring | None, options: Options) -> Standard:
    """It refuses an expectation for an output that the net lacks."""
    found = {options.precision or "float32", *arithmetic_of(ours), *(arithmetic_of(theirs) if theirs else ())}
    expect = by_output(options.expect, ours.outputs)
    return Standard(expect, max(found, key=PRECISIONS.index), options.tolerance, origins_of(ours))


def compare_arrays(
    ours: Mapping[str, Array], theirs: Mapping[str, Array], expect: Expectations = None, precision: str = "float32"
) -> tuple[Result, ...]:
    """For two runs' outputs as plain arrays of real values. Only their names, shapes and values tell their kinds."""
    sides = [{name: Values(np.asarray(array)) for name, array in side.items()} for side in (ours, theirs)]
    return compare_results(sides[0], sides[1], Standard(by_output(expect, ours), precision))


def compare_results(
    ours: Mapping[str, Values], theirs: Mapping[str, Values], standard: Standard | None = None
) -> tuple[Result, ...]:
    """For those of our outputs that are in `theirs`. That may hold other tensors too, which show its arithmetic."""
    standard = standard or Standard()
    shown = {standard.precision, *map(_precision_shown, (*ours.values(), *theirs.values()))}
    standard = replace(standard, precision=max(shown, key=PRECISIONS.index))
    pairs = {name: (ours[name], theirs[name]) for name in ours if name in theirs}
    results = list(_detection_results(pairs, standard))
    taken = {name for result in results for name in result.outputs}
    results += [_result(name, *pair, standard, len(ours) == 1) for name, pair in pairs.items() if name not in taken]
    return tuple(results)


def _precision_shown(values: Values) -> str:
    if values.quantization is not None:
        return "int8"
    if values.stored.dtype.name in PRECISIONS[1:-1]:
        return values.stored.dtype.name
    return "float16" if values.is_real and fits_float16(values.stored) else "float32"


def _detection_results(pairs: Mapping[str, tuple[Values, Values]], standard: Standard) -> Iterator[Result]:
    def stated(name: str) -> str | None:
        return standard.expect.get(name, Expect()).kind

    left = {name: pair[1] for name, pair in pairs.items() if stated(name) in (None, DETECTIONS)}
    for name in list(left):
        group = detections.detection_group(name, left) if name in left else []
        is_stated = any(map(stated, group))
        # One row of five logits may look like a box and its score, and so may four beside a probability.
        is_row = len(group) == 1 or all(side.shape == (1, 4) for side in pairs[name])
        is_dense = is_row and standard.origins.get(name, Origin()).layer == "MatMul"
        if not group or (is_dense and not is_stated):
            continue
        ours, theirs = ([pairs[member][side].real() for member in group] for side in (0, 1))
        like = theirs if theirs[0].size else ours
        here, there = (detections.read_detections(side, like) for side in (ours, theirs))
        if here is None or there is None:
            continue
        judgement = detections.judge_detections(here, there, standard.precision)
        followers = detections.followers(group, left)
        is_shared = detections.shared_rows(here, there)
        for member in () if judgement.changed else followers:
            if text := _change_in_rows(*pairs[member], is_shared, standard):
                judgement = judgement._replace(changed=True, text=f"{judgement.text}, but in their {member!r} {text}")
                break
        group += followers
        left = {other: values for other, values in left.items() if other not in group}
        differences = {member: measure(*pairs[member]) for member in group}
        is_broken = any(found.nans[0] != found.nans[1] for found in differences.values())
        if is_broken:
            judgement = Judgement(True, f"one side has NaN where the other has not; {judgement.text}")
        measured = {member: found for member, found in differences.items() if found.max_abs < math.inf}
        yield _concluded(group, DETECTIONS, judgement, measured, standard, is_broken)


def _change_in_rows(ours: Values, theirs: Values, is_shared: Array, standard: Standard) -> str:
    """For what goes with each box, such as landmarks. It means something only where both sides have that box."""
    size = theirs.stored.size
    if not is_shared.any() or ours.shape != theirs.shape or size % len(is_shared) or size <= len(is_shared):
        return ""
    a, b = (Values(side.real().reshape(len(is_shared), -1)[is_shared], resolution=side.step) for side in (ours, theirs))
    if not theirs.is_real or finite_parts(a.stored, b.stored) is None:
        return ""
    judgement = measurements.judge_values(a, b, standard.precision, _least_sqnr(standard))
    return judgement.text if judgement.changed else ""


def _least_sqnr(standard: Standard) -> float:
    """A user who allows each op a tolerance allows the outputs ten times as much."""
    allowed = max(-20 * math.log10(10 * standard.tolerance), 0) if standard.tolerance else math.inf
    return min(measurements.LEAST_SQNR[standard.precision], allowed)


def _result(name: str, ours: Values, theirs: Values, standard: Standard, is_alone: bool) -> Result:
    expect, origin = standard.expect.get(name, Expect()), standard.origins.get(name, Origin())
    guess = Guess(expect.kind) if expect.kind else infer_kind(name, ours, theirs, origin, is_alone)
    if ours.shape != theirs.shape:
        text = f"the shape is {shape_text(ours.shape)} here and {shape_text(theirs.shape)} there"
        return _concluded([name], guess.kind, Judgement(True, text), {}, standard)
    difference = measure(ours, theirs)
    if difference.max_abs == math.inf:
        judgement = Judgement(True, "one side has NaN or infinity where the other has not")
        return _concluded([name], guess.kind, judgement, {}, standard, is_broken=True)
    judgement = _judged(guess, ours, theirs, difference, expect, standard)
    return _concluded([name], guess.kind, judgement, {name: difference}, standard)


def _judged(
    guess: Guess, ours: Values, theirs: Values, difference: Difference, expect: Expect, standard: Standard
) -> Judgement:
    kind, precision = guess.kind, standard.precision
    has_budget = expect.min_sqnr is not None or expect.max_error is not None
    least_sqnr = _least_sqnr(standard)
    if not theirs.stored.size:
        return Judgement(False, "both are empty")
    if kind in _CHOICES:
        judgement = _CHOICES[kind](ours, theirs, precision)
    elif kind == EMBEDDING:
        judgement = measurements.judge_embedding(ours, theirs, least_sqnr)
    else:
        judgement = measurements.judge_values(ours, theirs, precision, least_sqnr)
    # Where the numbers are the result, the user's budget takes the place of ours.
    if has_budget and kind not in _CHOICES:
        judgement = Judgement(False, judgement.text if kind == EMBEDDING else "", judgement.figures)
    if kind == DETECTIONS:
        text = "no boxes with scores are recognised in it, so it is judged as values"
        return judgement._replace(text=f"{text}: {judgement.text}" if judgement.text else text)
    if not (guess.is_firm or has_budget or judgement.changed) and difference.sqnr < _GROSS_DB:
        return judgement._replace(changed=True, text=f"the SQNR is under {_GROSS_DB:g} dB, though {judgement.text}")
    return judgement


def _concluded(
    outputs: Sequence[str],
    kind: str,
    judgement: Judgement,
    differences: Mapping[str, Difference],
    standard: Standard,
    is_broken: bool = False,
) -> Result:
    """`differences` lacks the outputs that cannot be measured. Random draws never excuse what `is_broken`."""
    expects = {name: standard.expect[name] for name in outputs if name in standard.expect}
    checks = [
        (holds, f"in {name!r}, {text}" if len(outputs) > 1 else text)
        for name, expect in expects.items()
        for holds, text in _budget_checks(expect, differences.get(name))
    ]
    missed = [text for holds, text in checks if not holds]
    parts = [*missed, judgement.text] if missed else [judgement.text, *(text for _, text in checks)]
    differs, text = judgement.changed or bool(missed), "; ".join(filter(None, parts))
    is_random = differs and not is_broken and any(standard.origins.get(name, Origin()).is_random for name in outputs)
    return Result(
        outputs=tuple(outputs),
        kind=kind,
        changed=differs and not is_random,
        text="it depends on random draws, so two runs need not agree" if is_random else text,
        sqnr=min((found.sqnr for found in differences.values()), default=None),
        max_error=max((found.max_abs for found in differences.values()), default=None),
        figures=tuple((name, float(value)) for name, value in judgement.figures.items()),
        stated=any(expect.kind for expect in expects.values()),
        random=is_random,
    )


def _budget_checks(expect: Expect, found: Difference | None) -> Iterator[tuple[bool, str]]:
    if found is None:
        if expect.min_sqnr is not None or expect.max_error is not None:
            yield False, "the error cannot be measured against the budget"
        return
    if expect.min_sqnr is not None:
        holds = found.sqnr >= expect.min_sqnr
        yield holds, f"the SQNR {'meets' if holds else 'is under'} the budget of {expect.min_sqnr:g} dB"
    if expect.max_error is not None:
        holds = found.max_abs <= expect.max_error
        yield holds, f"the largest error is {'within' if holds else 'over'} the budget of {expect.max_error:g}"
