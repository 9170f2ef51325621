"""What a run with the runtime's own settings adds to a report. Asking it for a tensor would change what it fuses."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.alignment.readings import Given
from opscope_engine.analysis.compare.report.layers import layers_of
from opscope_engine.analysis.compare.report.report import Report
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runtimes.deployments import Deployment, Installed, Settings
from opscope_engine.analysis.compare.runtimes.trials import Trial, Trials
from opscope_engine.analysis.compare.sides import OutputsOnly, Side
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import OK, SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.verdict.hints import hints
from opscope_engine.analysis.compare.verdict.metrics import measure
from opscope_engine.analysis.compare.verdict.results import Result, compare_results
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.graph import Node
from opscope_engine.tensors import Array
from opscope_engine.units import counted

_MOST_FAULTS = 8
_MOST_NAMED = 6
_MOST_FUSED_LAYERS = 2
"""In coarse arithmetic, an error that takes more layers than this to show is rounding that has added up."""

_FIRST_ONLY = "a run with the runtime's own settings cannot be given carried variables, so only the first is judged"
_HALF = "{} gave only float16 values for the suspects. If it computes in float16, say so with precision='float16'"
_EXACT_PRODUCTS = {"x64quantprecision": "1"}
_SATURATES = (
    "on this CPU, onnxruntime's kernels for uint8 × int8 saturate at 16 bits, which is no fault of a node; "
    "its session option 'session.x64quantprecision' = '1' avoids that, and so does quantising with reduce_range"
)


class _Fault(NamedTuple):
    nodes: list[Node]
    trial: Trial


def with_deployed_run(report: Report, evidence: Evidence, side: Side, deployment: Deployment, watch: Watch) -> Report:
    is_alone = isinstance(side, OutputsOnly)
    if evidence.ours.runner.state:
        if is_alone:
            raise InvalidError(f"{deployment.label} starts its variables anew in each run, so they cannot be carried")
        return replace(report, notes=(*report.notes, _FIRST_ONLY))
    trials = Trials(deployment, evidence.ours, evidence.options, watch)
    if not isinstance(side, OutputsOnly):
        first = trials.run(trials.whole)
    elif side.refusal:
        first = Trial(trials.whole, refusal=side.refusal)
        report = replace(report, problems=tuple(evidence.ours.failures.values()), notes=(), unpaired=())
    else:
        first = trials.judged(trials.whole, side.outputs)
    if first.refusal:
        return replace(report, results=(), problems=(*report.problems, _refusal_text(trials, first)))

    failed, notes = first, list(report.notes)
    results = report.results if is_alone else _results(evidence, first.outputs, _manner(deployment))
    is_changed = any(each.changed for each in results)
    if (first.fails or is_changed) and deployment.label == "onnxruntime" and evidence.wiring.rounds:
        exact = trials.run(trials.whole, _EXACT_PRODUCTS)
        if any((exact.outputs[name] != array).any() for name, array in _alike(first.outputs, exact.outputs)):
            failed, trials.changes = exact, _EXACT_PRODUCTS
            notes.append(_SATURATES)
    # Where the plain run has suspects, or ours is cut short, every part that holds those nodes would fail.
    is_searched = not evidence.ours.failures and (is_alone or not report.suspects)
    faults, is_complete = _faults(trials, failed, is_changed) if is_searched else ([], True)
    if not is_complete:
        notes.append(f"the search ended at {counted(len(faults), 'fault')}, and the rest of the net may have more")
    if faults and all(_looks_half(trials, fault.trial) for fault in faults):
        notes.append(_HALF.format(deployment.label))
    if faults or (is_changed and not any(each.changed for each in report.results)):
        report = replace(report, results=results)
    if not is_searched:
        return replace(report, notes=tuple(notes))

    found = [_finding(trials, fault) for fault in faults]
    blamed = {name for finding in found for name in finding.stretch}
    findings = [each for each in report.findings if each.node not in blamed]
    if is_alone:
        findings = [_cleared(each, blamed, is_complete) for each in findings]
        notes = [note for note in notes if not faults or note not in report.notes]
    if faults:
        seen = _evidence(evidence, first, faults)
        evidence.inner |= {((), each.tensor): seen for each in found}
    order = {name: at for at, name in enumerate(evidence.wiring.tensors)}
    findings = sorted([*findings, *found], key=lambda each: order.get(each.tensor, len(order)))
    return replace(
        report,
        findings=tuple(findings),
        suspects=[node.name for node in evidence.wiring.nodes if node.name in blamed],
        notes=tuple(notes),
        layers=layers_of(evidence.wiring, findings),
        unpaired=() if is_alone else tuple(name for name in report.unpaired if all(name != f.tensor for f in found)),
    )


def _alike(first: Mapping[str, Array], second: Mapping[str, Array]) -> list[tuple[str, Array]]:
    return [(name, array) for name, array in first.items() if name in second and second[name].shape == array.shape]


def _looks_half(trials: Trials, trial: Trial) -> bool:
    """Whether float16 holds its wrong values, and not the right ones, so that this is no chance."""

    def fits(array: Array) -> bool:
        with np.errstate(over="ignore"):
            return array.dtype.kind == "f" and np.array_equal(array, array.astype(np.float16), equal_nan=True)

    theirs = trial.outputs[trial.wrong]
    is_fine = trial.precision == "float32" and not fits(trials.ours[trial.wrong])
    return is_fine and fits(theirs) and bool((np.isfinite(theirs) & (theirs != np.trunc(theirs))).any())


def _manner(deployment: Deployment) -> str:
    return f"with {_settings_text(deployment.settings) or 'its default settings'}"


def _settings_text(settings: Settings) -> str:
    return " and ".join(f"{name}={value!r}" for name, value in settings.items())


def _results(evidence: Evidence, outputs: Mapping[str, Array], manner: str) -> tuple[Result, ...]:
    sides = [{name: evidence.wiring.values(name, side[name]) for name in outputs} for side in (evidence.ours, outputs)]
    results = compare_results(sides[0], sides[1], evidence.standard)
    return tuple(replace(each, text=f"{manner}, {each.text}") for each in results)


def _faults(trials: Trials, failed: Trial, is_changed: bool) -> tuple[list[_Fault], bool]:
    """Each is taken out in turn, until the rest passes; and whether it did."""
    wiring, faults, left = trials.wiring, list[_Fault](), list(trials.wiring.nodes)
    if is_changed and not failed.fails and any(map(trials.selects, left)):
        # The outputs behind a selection were not judged, so its inputs are.
        left = [node for node in left if not trials.selects(node)]
        with suppress(FormatError):
            failed = trials.run(trials.cutter.part(trials.cutter.completed(left, False))) if left else failed
    for _ in range(_MOST_FAULTS):
        if not failed.wrong:
            break
        nodes, trial = trials.smallest(left, failed)
        if trial.precision == "float32" or sum(map(wiring.is_weighted, nodes)) <= _MOST_FUSED_LAYERS:
            faults.append(_Fault(nodes, trial))
        rest = trials.cutter.completed([n for n in left if n not in nodes and not trials.cutter.is_steady(n)], False)
        if not rest:
            return faults, True
        if len(rest) == len(left):
            return faults, not faults
        left = [node for node in left if node in rest]
        try:
            failed = trials.run(trials.cutter.part(rest))
        except FormatError:
            return faults, not faults
    return faults, not (faults and failed.fails)


def _remedy_text(trials: Trials, trial: Trial, claim: str) -> list[str]:
    """A setting that helps the part is tried on the whole net too."""
    if not isinstance(trials.deployment, Installed):
        return []
    if (changes := trials.remedy(trial.part)) is None:
        return ["no level or delegate that was tried helps"]
    whole = ", though not in the whole net" if trials.run(trials.whole, changes).fails_like(trial) else ""
    return [f"{claim} with {_settings_text(changes)}{whole}"]


def _finding(trials: Trials, fault: _Fault) -> Finding:
    wiring, name, deployment = trials.wiring, fault.trial.wrong, trials.deployment
    ours, theirs = (wiring.values(name, side[name]) for side in (trials.ours, fault.trial.outputs))
    own, last = measure(ours, theirs), wiring.producers[name]
    nodes = [*(node for node in fault.nodes if node is not last and not trials.cutter.is_steady(node)), last]
    what = f"{' + '.join(node.op for node in nodes)}" if len(nodes) <= _MOST_NAMED else "these nodes"
    manner = f" {_manner(deployment)}" if isinstance(deployment, Installed) else ""
    reasons = [
        f"{deployment.label} gets {what} wrong{manner}" + (", and only together" if len(nodes) > 1 else ""),
        *_remedy_text(trials, fault.trial, "the fault goes"),
        *hints(ours, theirs, own, fault.trial.precision),
    ]
    return Finding(
        node=last.name,
        op=last.op,
        tensor=name,
        partner=name,
        paired_by="name",
        layout="",
        stretch=tuple(node.name for node in nodes),
        verdict=SUSPECT,
        severity=fault.trial.severity,
        own=own,
        inherited=own,
        hints=tuple(reasons),
        layer=wiring.layer(nodes),
        precision=fault.trial.precision,
    )


def _cleared(finding: Finding, blamed: set[str], is_complete: bool) -> Finding:
    """An output's finding holds all nodes before it. The search has told the sound ones from the others."""
    if finding.verdict != SUSPECT and blamed.isdisjoint(finding.stretch):
        return finding
    stretch = tuple(name for name in finding.stretch if name not in blamed)
    verdict, reasons = (OK, ()) if is_complete else (UNSURE, ("the search ended before these nodes were cleared",))
    own = None if blamed else finding.own
    layer = finding.node if finding.layer in blamed else finding.layer
    return replace(finding, stretch=stretch, verdict=verdict, severity=1.0, own=own, hints=reasons, layer=layer)


def _evidence(plain: Evidence, whole: Trial, faults: Sequence[_Fault]) -> Evidence:
    """For the report's methods: what each faulty part was fed and gave, and the whole run's outputs."""
    arrays = dict(whole.outputs)
    for fault in faults:
        arrays |= fault.trial.part.feeds
    arrays |= {fault.trial.wrong: fault.trial.outputs[fault.trial.wrong] for fault in faults}
    given = {name: Given(plain.wiring.values(name, array)) for name, array in arrays.items()}
    alignment = Alignment(plain.ours, None, given, None)
    for name in plain.wiring.tensors:
        if name in given:
            alignment.add(name, Pair(name, "name"), ())
    return Evidence(alignment, plain.options, plain.standard, None, plain.runs_on)


def _refusal_text(trials: Trials, first: Trial) -> str:
    deployment = trials.deployment
    nodes, trial = trials.smallest(trials.wiring.nodes, first)
    ops = {node.op for node in nodes}
    other = [node for node in trials.wiring.nodes if node.op not in ops and not trials.cutter.is_steady(node)][-1:]
    names = ", ".join(f"{node.name!r} ({node.op})" for node in nodes[:_MOST_NAMED])
    where = f"the smallest part that it cannot run is {names}" + " and more" * (len(nodes) > _MOST_NAMED)
    with suppress(FormatError):
        if other and trials.run(trials.cutter.part(trials.cutter.completed(other, False))).fails_like(first):
            where = "it cannot run unrelated nodes either, so the cause may not be in the net"
    manner = f" {_manner(deployment)}" if isinstance(deployment, Installed) else ""
    parts = [f"{deployment.label} cannot run the net{manner} ({first.refusal})", where]
    return "; ".join([*parts, *_remedy_text(trials, trial, "that part runs")])
