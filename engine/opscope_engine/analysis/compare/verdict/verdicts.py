"""From the evidence to a finding for each pair of tensors."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from opscope_engine.analysis.compare.cache import Lazy
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.values import Values
from opscope_engine.analysis.compare.verdict.cases import Case
from opscope_engine.analysis.compare.verdict.confirming import drop_if_wrong, drop_misplaced_start
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.feeds import other_feed
from opscope_engine.analysis.compare.verdict.findings import OK, RANDOM, SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.verdict.hints import hints
from opscope_engine.analysis.compare.verdict.judging import severity
from opscope_engine.analysis.compare.verdict.limits import excess, is_within
from opscope_engine.analysis.compare.verdict.metrics import Difference, measure
from opscope_engine.analysis.compare.wiring import Wiring, only_changes_layout
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Node
from opscope_engine.graph.scope import Scope


def findings_of(evidence: Evidence, watch: Watch) -> list[Finding]:
    """In run order. Pairs that turn out to be wrong are dropped on the way."""
    _share_draws(evidence, watch)
    _infer_feeds(evidence, watch)
    found: dict[str, Finding] = {}
    tensors = evidence.wiring.tensors
    for done, tensor in enumerate(tensors):
        watch.tell("verdicts", done, len(tensors))
        if tensor not in evidence.pairs:
            continue
        case = evidence.case(tensor, watch)
        level = severity(case, watch) if case else math.inf
        if level > 1 and case and (start := drop_misplaced_start(evidence, tensor, found)):
            del found[start]
            case = evidence.case(tensor, watch)
            level = severity(case, watch) if case else math.inf
        if level <= 1 or case is None or not drop_if_wrong(evidence, tensor, watch):
            found[tensor] = _finding(evidence, tensor, case, level, watch)
    return list(found.values())


def _share_draws(evidence: Evidence, watch: Watch) -> None:
    """Our whole run goes on from the other side's random numbers, so that the results can be compared."""
    wiring, put = evidence.wiring, evidence.second.put
    if not any(map(wiring.draws, wiring.nodes)):
        return
    drawn = {name for name in put if any(map(wiring.draws, wiring.stretch(name, put)[0]))} - set(wiring.outputs)
    if drawn:
        evidence.ours = Run(evidence.runner, evidence.feeds, evidence.ours.cache, Lazy(drawn, put.__getitem__))
        evidence.ours.complete("our run", watch)


def _infer_feeds(evidence: Evidence, watch: Watch) -> None:
    """Dumps that lack an input and the first layers may come from another feed. That is then taken as dumped."""
    wiring = evidence.wiring
    for name in wiring.net.inputs if evidence.other is None else ():
        first = [] if name in evidence.pairs else evidence.second.following(name)
        tensor = min(first, key=lambda each: wiring.positions[wiring.producers[each]], default="")
        case = evidence.case(tensor, watch) if tensor else None
        if case is None or sum(map(wiring.is_weighted, case.ours.nodes)) < 2 or severity(case, watch) <= 1:
            continue
        if feed := other_feed(case, name, watch):
            evidence.alignment.assume(name, feed.array)
            evidence.causes[name] = f"the other side is right if {feed.cause}"


def _finding(evidence: Evidence, tensor: str, case: Case | None, level: float, watch: Watch) -> Finding:
    wiring, pair, reading = evidence.wiring, evidence.pairs[tensor], evidence.theirs[tensor]
    nodes, starts = wiring.stretch(tensor, evidence.pairs)
    paired = [name for name in starts if name in evidence.pairs]
    taken = evidence.alignment.taken if level <= 1 else _their_cut(evidence, tensor, paired)
    their_nodes, _ = evidence.their_stretch(tensor, paired, taken)
    own = inherited = None
    if (array := evidence.ours.computed(tensor)) is not None:
        inherited = measure(wiring.values(tensor, array), reading.values)
    if case is None:
        failures = [evidence.second.failures[node.name] for node in nodes if node.name in evidence.second.failures]
        verdict, reasons = UNSURE, tuple(failures[:1]) or ("an input could not be computed",)
    else:
        own = measure(case.result, case.theirs)
        verdict, reasons = (OK, _approximated(case)) if level <= 1 else _explained(evidence, case, own, watch)
        if tensor in evidence.causes:
            verdict, level, reasons = SUSPECT, max(level, 2.0), (evidence.causes[tensor],)
        if tensor in evidence.rescaled and nodes:
            scales = [_scale_text(side) for side in (case.result, reading.values)]
            verdict, level = SUSPECT, max(level, 2.0)
            reasons = (f"it is quantised with {scales[0]} here, and with {scales[1]} there", *reasons)
        if case.result.shape == case.theirs.shape:
            carriers = wiring.carriers(tensor, evidence.pairs)
            nodes = [node for node in nodes if node in carriers]
            if evidence.other and their_nodes:
                carriers = evidence.other.carriers(pair.partner, taken)
                their_nodes = [node for node in their_nodes if node in carriers]
    finding = Finding(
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
        layer=wiring.layer(nodes) if nodes else "",
        precision=case.rule.precision if case else "float32",
    )
    if evidence.other is None or evidence.other is wiring or not their_nodes:
        return finding
    names = tuple(node.name for node in their_nodes if not only_changes_layout(node))
    return replace(finding, partner_stretch=names, partner_layer=evidence.other.layer(their_nodes))


def _their_cut(evidence: Evidence, tensor: str, starts: Sequence[str]) -> Container[str]:
    """Where the other net's stretch starts. A fused op of ours may repeat a node whose own result has a pair too."""
    taken, other = evidence.alignment.taken, evidence.other
    partners = {evidence.pairs[name].partner for name in starts}
    _, theirs = evidence.their_stretch(tensor, starts, taken)
    if other is None or not (missed := partners.difference(theirs)):
        return taken
    repeated = [name for name in theirs if name not in partners and missed.intersection(other.stretch(name, taken)[1])]
    return taken.keys() - repeated if repeated else taken


def _approximated(case: Case) -> tuple[str, ...]:
    """For a stretch that passes only because its formula may be another."""
    strict = replace(case.rule, slack=0.0)
    if (
        not case.rule.slack
        or strict.precision != "float32"
        or is_within(excess(case.result, case.theirs, strict), strict)
    ):
        return ()
    return ("it is as far off as a GELU by tanh is from one by erf, and converters take one for the other",)


def _scale_text(values: Values) -> str:
    assert values.quantization is not None
    return f"scale {values.step:.6g} and zero point {values.quantization.zero_point[0]}"


def _explained(evidence: Evidence, case: Case, own: Difference, watch: Watch) -> tuple[str, tuple[str, ...]]:
    """The verdict on an error that is too large, and its hints."""
    if any(map(evidence.wiring.draws, case.ours.nodes)):
        return RANDOM, ()
    for name in case.ours.inputs:
        if name in evidence.pairs and (doubt := _doubt(evidence, name, case)):
            return UNSURE, (f"the other side's input {name!r} {doubt}",)
    return SUSPECT, (
        *_fed_otherwise(evidence, case, watch),
        *hints(case.result, case.theirs, own, case.rule.precision),
        *_set_otherwise(evidence, case),
    )


def _fed_otherwise(evidence: Evidence, case: Case, watch: Watch) -> list[str]:
    """For a first layer. Another net gets our feeds, but may prepare them in nodes that ours lacks, or the reverse."""
    wiring, nodes = evidence.wiring, case.ours.nodes
    if evidence.other is None:
        is_open, claim = sum(map(wiring.is_weighted, nodes)) < 2, "the other side is right"
        names = [name for name in wiring.net.inputs if name not in evidence.pairs]
    else:
        is_open = case.other is not None and [node.op for node in case.other.nodes] != [node.op for node in nodes]
        claim, names = "ours would agree", list(wiring.net.inputs)
    feeds = (other_feed(case, name, watch) for name in names if is_open and name in case.ours.inputs)
    return [f"{claim} if {feed.cause}" for feed in islice(filter(None, feeds), 1)]


def _set_otherwise(evidence: Evidence, case: Case) -> list[str]:
    """The attributes that differ, where the other side is a net that has the same op at this place."""
    ours = evidence.wiring.producers.get(case.ours.tensor)
    theirs = evidence.other.producers.get(evidence.pairs[case.ours.tensor].partner) if evidence.other else None
    if ours is None or theirs is None or (ours.domain, ours.op) != (theirs.domain, theirs.op):
        return []
    assert evidence.other is not None
    sides = [_attributes(evidence.wiring, ours), _attributes(evidence.other, theirs)]
    texts = {name: [_attribute_text(side.get(name)) for side in sides] for name in {**ours.attrs, **theirs.attrs}}
    return [f"{name} is {here} here and {there} there" for name, (here, there) in texts.items() if here != there]


def _attributes(wiring: Wiring, node: Node) -> Mapping[str, object]:
    """With the defaults, which some converters write out and others leave."""
    try:
        return Scope.of(wiring.net).declaration(node).complete(node.attrs)
    except OpscopeError:
        return node.attrs


def _attribute_text(value: object) -> str:
    """Arrays and subgraphs are too large for a hint, and all read alike."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute_text, value))}]"
    if isinstance(value, float):
        return f"{value:.7g}"
    return "unset" if value is None else repr(value) if isinstance(value, int | str) else "set"


def _doubt(evidence: Evidence, name: str, case: Case) -> str:
    """Why the stretch cannot be blamed for what it made of this input, if there is a reason."""
    theirs, handed = evidence.theirs[name].values, evidence.wiring.values(name, case.ours.inputs[name])
    if handed.shape != theirs.shape:
        return "does not fit ours"
    if np.isnan(theirs.real()).any():
        return "has NaN, which runtimes treat differently"
    if name in case.blurs and not is_within(excess(handed, theirs, case.rule), case.rule):
        return "does not survive our quantisation"
    return ""
