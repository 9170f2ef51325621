"""From the evidence to a finding for each pair of tensors."""

import math

import numpy as np

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, distance
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import OK, RANDOM, SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.verdict.hints import hints, input_variants
from opscope_engine.analysis.compare.verdict.judging import Case, severity
from opscope_engine.analysis.compare.verdict.limits import excess, is_within
from opscope_engine.analysis.compare.verdict.metrics import Difference, measure
from opscope_engine.analysis.compare.wiring import only_changes_layout

_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")


def finding(evidence: Evidence, tensor: str, watch: Watch) -> Finding:
    wiring, pair, reading = evidence.runner.wiring, evidence.pairs[tensor], evidence.theirs[tensor]
    nodes, _ = wiring.stretch(tensor, evidence.theirs)
    own = inherited = None
    if tensor in evidence.ours:
        inherited = measure(wiring.values(tensor, evidence.ours[tensor]), reading.values)
    if tensor in evidence.own:
        case = evidence.case(tensor, evidence.own[tensor], evidence.handed, evidence.theirs)
        own = measure(case.result, case.theirs)
        level = severity(case, evidence.runner, watch) if own.max_abs or not case.result.is_real else 0.0
        verdict, reasons = (OK, ()) if level <= 1 else _explained(evidence, case, own, watch)
        if tensor in evidence.rescaled and nodes:
            scales = [_scale_text(side) for side in (case.result, case.theirs)]
            verdict, level = SUSPECT, max(level, 2.0)
            reasons = (f"it is quantised with {scales[0]} here, and with {scales[1]} there", *reasons)
        if case.result.shape == case.theirs.shape:
            carriers = wiring.carriers(tensor, evidence.theirs)
            nodes = [node for node in nodes if node in carriers]
    else:
        failures = [evidence.failures[node.name] for node in nodes if node.name in evidence.failures]
        verdict, level, reasons = UNSURE, math.inf, tuple(failures[:1]) or ("an input could not be computed",)
    return Finding(
        node=nodes[-1].name if nodes else "",
        op=nodes[-1].op if nodes else "",
        tensor=tensor,
        partner=pair.partner,
        paired_by=pair.by,
        layout=reading.layout,
        stretch=tuple(node.name for node in nodes if node is nodes[-1] or not only_changes_layout(node)),
        verdict=verdict,
        severity=level,
        own=own,
        inherited=inherited,
        hints=reasons,
    )


def _scale_text(values: Values) -> str:
    assert values.quantization is not None
    return f"scale {values.step:.6g} and zero point {values.quantization.zero_point[0]}"


def _explained(evidence: Evidence, case: Case, own: Difference, watch: Watch) -> tuple[str, tuple[str, ...]]:
    """The verdict on an error that is too large, and its hints."""
    if any(node.op.startswith(_RANDOM_OPS) for node in case.nodes):
        return RANDOM, ()
    _, starts = evidence.runner.wiring.stretch(case.tensor, evidence.theirs)
    for name in starts:
        if name in evidence.theirs and (doubt := _doubt(evidence, name, case)):
            return UNSURE, (f"the other side's input {name!r} {doubt}",)
    fed = [name for name in starts if name in evidence.feeds and name not in evidence.theirs]
    causes = [cause for name in fed for cause in _fed_otherwise(evidence, case, name, watch)]
    return SUSPECT, (*causes[:1], *hints(case.result, case.theirs, own), *_set_otherwise(evidence, case))


def _set_otherwise(evidence: Evidence, case: Case) -> list[str]:
    """The attributes that differ, where the other side is a net that has the same op at this place."""
    ours = evidence.runner.wiring.producers.get(case.tensor)
    theirs = evidence.other.producers.get(evidence.pairs[case.tensor].partner) if evidence.other else None
    if ours is None or theirs is None or (ours.domain, ours.op) != (theirs.domain, theirs.op):
        return []
    texts = {
        name: [_attribute_text(node.attrs.get(name)) for node in (ours, theirs)]
        for name in {**ours.attrs, **theirs.attrs}
    }
    return [f"{name} is {here} here and {there} there" for name, (here, there) in texts.items() if here != there]


def _attribute_text(value: object) -> str:
    """Arrays and subgraphs are too large for a hint, and all read alike."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute_text, value))}]"
    if isinstance(value, float):
        return f"{value:.7g}"
    return "unset" if value is None else repr(value) if isinstance(value, int | str) else "set"


def _doubt(evidence: Evidence, name: str, case: Case) -> str:
    """Why the stretch cannot be blamed for what it made of this input, if there is a reason."""
    theirs, handed = evidence.theirs[name].values, evidence.runner.wiring.values(name, evidence.handed[name])
    if handed.shape != theirs.shape:
        return "does not fit ours"
    if np.isnan(theirs.real()).any():
        return "has NaN, which runtimes treat differently"
    if name in case.blurs and not is_within(excess(handed, theirs, case.rule), case.rule):
        return "does not survive our quantisation"
    return ""


def _fed_otherwise(evidence: Evidence, case: Case, name: str, watch: Watch) -> list[str]:
    causes = []
    for cause, variant in input_variants(name, case.inputs[name]) if case.result.shape == case.theirs.shape else ():
        result = evidence.runner.run(case.nodes, {**case.inputs, name: variant}, watch).get(case.tensor)
        if result is not None and result.shape == case.theirs.shape:
            remaining = distance(evidence.runner.wiring.values(case.tensor, result), case.theirs)
            if remaining < distance(case.result, case.theirs) / 10:
                causes.append(f"the other side is right if {cause}")
    return causes
