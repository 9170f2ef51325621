"""One case of the trial: what `compare` says, held against what was planted."""

from dataclasses import dataclass
from functools import cache
from itertools import cycle

import numpy as np

import opscope
from benchmarks.verdict.cases import Case
from benchmarks.verdict.subjects import FOLDER, SUBJECTS
from opscope_engine.analysis.compare import Comparer, Options
from opscope_engine.analysis.compare.wiring import Wiring

INPUTS = 3
_OPTIONS = Options(threads=1)
_LEAST_CHANGE = 1e-3
_FAINT = 0.01
"""The least RMS that an output's error is held against: a score of 1e-5 that becomes 0 has not changed."""

_BROKEN = 0.3
"""A tool that leaves an output with this share of error has not made a sound pair."""


@dataclass(frozen=True)
class Outcome:
    """`kind` is "sound", "broken" (by the tool), "fault" or "harmless" (a fault that reaches no output)."""

    case: Case
    kind: str
    is_right: bool
    is_misleading: bool
    """Whether a changed result was called ok or mended."""
    text: str


def score(case, folder=FOLDER):
    original, converted = opscope.load(SUBJECTS[case.subject].path()), opscope.load(case.converted(folder))
    return (_with_fault if case.fault else _sound)(case, original, converted, folder)


def _sound(case, original, converted, folder):
    """The two nets take turns as `net`."""
    with Comparer(original, converted, _OPTIONS) as forth, Comparer(converted, original, _OPTIONS) as back:
        turns = zip(range(INPUTS), cycle([(forth, original), (back, converted)]))
        reports = [comparer.compare(_feeds(case.subject, net, seed), weigh=False) for seed, (comparer, net) in turns]
    blamed = [
        f"{each.layer or each.tensor} {each.verdict} {each.own.sqnr if each.own else 0:.0f} dB ×{each.severity:.2g}"
        for report in reports
        for each in report.findings
        if each.verdict in ("suspect", "unsure")
    ]
    blamed += [problem for report in reports for problem in report.problems]
    error = max(_usual_error(case, seed, folder) for seed in range(INPUTS))
    changed = sum(any(result.changed for result in report.results) for report in reports)
    text = f"error {error:.1g}, {changed} of {len(reports)} results changed, {len(blamed)} blamed {blamed[:4]}"
    is_broken = error > _BROKEN
    return Outcome(case, "broken" if is_broken else "sound", not blamed, is_broken and all(reports), text)


def _with_fault(case, original, converted, folder):
    """Odd faults have the converted model as `net`, and even ones the original."""
    faulty, kind, node = case.planted()
    seed, is_reversed = case.fault % INPUTS, case.fault % 2
    usual = _usual_error(Case(case.subject, case.tool), seed, folder)
    change = _error(case.subject, faulty, seed)
    net, against = (converted, original) if is_reversed else (original, converted)
    with Comparer(net, against, _OPTIONS) as comparer:
        report = comparer.compare(_feeds(case.subject, net, seed), weigh=False)
    blamed = [each for each in report.findings if each.verdict == "suspect"]
    stretches = [set(each.partner_stretch if is_reversed else each.stretch) for each in blamed]
    named = set().union(*stretches)
    layers = _layers(original, named)
    text = f"{kind} at {node}, change {change:.1g} beside {usual:.1g}: {layers} layers in {len(blamed)} stretches"
    if change < max(_LEAST_CHANGE, 2 * usual):
        return Outcome(case, "harmless", node in named, False, text)
    is_misleading = report.ok or any(
        _is_mended_wrongly(report, each.tensor, usual) for each in (report.findings[0], *blamed[:1])
    )
    text += "" if node in named else f", not named {sorted(named)[:4]}"
    # A node with several results has a finding for each. All must hold the fault.
    is_one_stretch = bool(stretches) and all(node in stretch for stretch in stretches)
    text += "" if is_one_stretch or node not in named else ", and a stretch beside it"
    return Outcome(case, "fault", is_one_stretch and layers <= 3, is_misleading, text)


def _is_mended_wrongly(report, tensor, usual):
    try:
        mending = report.mend(tensor)
    except opscope.OpscopeError:
        return False
    errors = [10 ** (-result.sqnr / 20) for result in mending.results if result.sqnr is not None]
    is_off = max(errors, default=0) > max(_LEAST_CHANGE, 3 * usual) or any(each.changed for each in mending.results)
    return mending.mended and is_off


def _layers(net, names):
    """A bias, batch norm or activation counts with the layer that it follows, and plumbing does not count."""
    wiring, count = Wiring(net), 0
    for node in wiring.nodes:
        if node.name in names and not wiring.is_plumbing(node) and wiring.families[node.name] != "Movement":
            before = [wiring.producers.get(name) for name in wiring.varying_inputs(node)]
            is_pointwise = wiring.families[node.name] in ("UnaryOp", "BinaryOp") or node.op == "BatchNormalization"
            count += not (is_pointwise and len(before) == 1 and before[0] and before[0].name in names)
    return count


def _feeds(subject, net, seed):
    """As this net takes them."""
    feeds = SUBJECTS[subject].feeds(seed)
    named = feeds if feeds.keys() == net.inputs.keys() else dict(zip(net.inputs, feeds.values(), strict=True))
    for name, info in net.inputs.items():
        if info.quantization and info.dtype.kind in "iu":
            codes = np.rint(named[name] / info.quantization.scale[0]) + info.quantization.zero_point[0]
            named[name] = codes.clip(np.iinfo(info.dtype).min, np.iinfo(info.dtype).max)
    return {name: np.asarray(named[name]).astype(info.dtype) for name, info in net.inputs.items()}


def _outputs(subject, net, seed):
    outputs = []
    for name, array in opscope.Session(net, threads=1).run(_feeds(subject, net, seed)).items():
        stated = net.outputs[name].quantization if array.dtype.kind in "iu" else None
        real = array.astype(np.float64).ravel()
        outputs.append((real - stated.zero_point[0]) * stated.scale[0] if stated else real)
    return outputs


@cache
def _right_outputs(subject, seed):
    return _outputs(subject, opscope.load(SUBJECTS[subject].path()), seed)


@cache
def _usual_error(sound, seed, folder):
    return _error(sound.subject, opscope.load(sound.converted(folder)), seed)


def _error(subject, net, seed):
    """Of the worst output, as a share of its RMS, from plain runs. Converters may put outputs in another order."""
    outputs = _outputs(subject, net, seed)
    return max(
        min(
            (np.linalg.norm(np.nan_to_num(got, nan=1e9) - right) for got in outputs if got.size == right.size),
            default=np.inf,
        )
        / max(np.linalg.norm(right), _FAINT * np.sqrt(right.size))
        for right in _right_outputs(subject, seed)
    )
