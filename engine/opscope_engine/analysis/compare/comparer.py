"""A comparison from start to end."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from opscope_engine.analysis.compare.alignment.aligning import align
from opscope_engine.analysis.compare.alignment.naming import pair_by_name
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.cache import Cache, budget
from opscope_engine.analysis.compare.expect import Expect, by_output
from opscope_engine.analysis.compare.options import PRECISIONS, Options
from opscope_engine.analysis.compare.pytorch.narrowing import narrowed
from opscope_engine.analysis.compare.pytorch.side import with_source
from opscope_engine.analysis.compare.pytorch.trace import Trace
from opscope_engine.analysis.compare.report.layers import layers_of
from opscope_engine.analysis.compare.report.report import Report
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.runtimes.deployed import with_deployed_run
from opscope_engine.analysis.compare.runtimes.deployments import is_users_own, open_deployment
from opscope_engine.analysis.compare.sides import OutputsOnly, Side, named_after, open_side
from opscope_engine.analysis.compare.verdict.bodies import Entry, entries, is_rounding, pass_error
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import OK, SUSPECT, UNSURE, Finding
from opscope_engine.analysis.compare.verdict.losses import growth, weighed
from opscope_engine.analysis.compare.verdict.mending import judged_with_faults
from opscope_engine.analysis.compare.verdict.results import Result, standard_of
from opscope_engine.analysis.compare.verdict.verdicts import findings_of
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.errors import InvalidError, OpscopeError, RunStopped
from opscope_engine.formats import load
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.runtime import check_feeds
from opscope_engine.tensors import Quantization


def compare(
    net: Net | Source,
    feeds: Mapping[Any, Any],
    against: Any,
    *,
    backend: str = "cpu",
    threads: int | None = None,
    pairs: Mapping[str, str] | None = None,
    tolerance: float | None = None,
    precision: str | None = None,
    layout: str | None = None,
    quantization: Mapping[str, Quantization] | None = None,
    expect: Expect | Mapping[str, Expect] | None = None,
    runtime: Mapping[str, str] | None = None,
) -> Report:
    """Name the nodes of `net` whose own error is too large, and none that only inherit one.

    `against` is a backend; "onnxruntime", "litert" or "mnn"; another Net or a model's file; or dumped tensors, as a
    mapping, an .npz file or a folder. `net` runs on `backend`, and so does another net. It may also be a function
    `(model_path, feeds) -> outputs`, a command as a list, or a `torch.nn.Module`. `runtime` holds a runtime's options,
    such as `{"level": "basic"}`.

    `pairs` maps our tensors' names to the other side's. `precision` ("float16", "bfloat16" or "int8") says how the
    other side computes, where its tensors do not show it. `tolerance` replaces that precision's relative limit.
    `layout` and `quantization`, by name, describe dumps. `expect` states the kind and the budget of all outputs, or
    of some by name.
    """
    options = Options(
        backend, threads, pairs or {}, tolerance, precision, layout, quantization or {}, expect, runtime or {}
    )
    with Comparer(net, against, options) as comparer:
        return comparer.compare(feeds)


class Comparer:
    """Both sides, prepared once for any number of feeds. Closing it ends a real runtime's process."""

    def __init__(self, net: Net | Source, against: Any, options: Options | None = None) -> None:
        self._options = options = options or Options()
        net = net if isinstance(net, Net) else named_after(load(net), net)
        self._runner = Runner(Wiring(net), options.backend, options.threads)
        by_output(options.expect, self._runner.wiring.outputs)
        wiring = self._runner.wiring
        self._deployment = deployment = open_deployment(wiring.net, against, options.runtime)
        if options.runtime and not deployment:
            raise InvalidError("runtime options need a runtime, a function or a command to compare with")
        self._side: Side = (
            OutputsOnly(wiring, deployment)
            if deployment and is_users_own(against)
            else open_side(wiring, against, options)
        )

    @property
    def runner(self) -> Runner:
        return self._runner

    @property
    def side(self) -> Side:
        return self._side

    def compare(
        self,
        feeds: Mapping[Any, Any],
        *,
        against: Any = None,
        cancel: threading.Event | None = None,
        progress: Callable[[str, int, int], None] | None = None,
        weigh: bool = True,
    ) -> Report:
        """`against` gives the dumps of these very feeds. `progress` gets the stage, and nodes done and in all.

        Unless `weigh`, the losses get no `effect`, which saves a run for each. Once `cancel` is set, this raises
        `RunStopped`.
        """
        wiring, watch = self._runner.wiring, Watch(cancel, progress)
        side = self._side if against is None else open_side(wiring, against, self._options)
        try:
            evidence, findings, problems = self._examine(side, feeds, watch)
        finally:
            if side is not self._side:
                side.close()
        if weigh and all(each.verdict != SUSPECT for each in findings):
            findings = weighed(evidence, findings, watch)
        title = f"{wiring.net.name!r} on {self._options.backend}, against {side.label}"
        suspects = [each.tensor for each in findings if each.verdict == SUSPECT]
        results = judged_with_faults(evidence, evidence.ours, suspects, watch)
        report = _report(title, evidence, findings, results, problems, list(side.notes))
        if self._deployment and side is self._side:
            return with_deployed_run(report, evidence, side, self._deployment, watch)
        return report

    def align(self, feeds: Mapping[Any, Any], cancel: threading.Event | None = None) -> Alignment:
        """The pairs alone, with both sides' tensors, and without those that judging them shows to be wrong."""
        return self._examine(self._side, feeds, Watch(cancel))[0].alignment

    def _examine(self, side: Side, feeds: Mapping[Any, Any], watch: Watch) -> tuple[Evidence, list[Finding], list[str]]:
        wiring, options, cache = self._runner.wiring, self._options, Cache(budget())
        ours = Run(self._runner, check_feeds(wiring.net, feeds), cache)
        given, their_failures = side.tensors(ours.feeds, watch, cache)
        named = pair_by_name(wiring, side.wiring, given, options.pairs)
        ours.complete("our run", watch)
        alignment = align(ours, side.wiring, given, named, options.layout, watch)
        evidence = Evidence(alignment, options, standard_of(wiring, side.wiring, options), side.runner, side.runs_on)
        findings = [
            self._looked_into(evidence, each, watch) if each.verdict == SUSPECT else each
            for each in findings_of(evidence, watch)
        ]
        if isinstance(given, Trace):
            findings = [with_source(each, given) for each in narrowed(findings, alignment, given)]
        # The report computes tensors again long after this job.
        alignment.second.watch = Watch()
        return evidence, findings, [*ours.failures.values(), *their_failures]

    def _looked_into(self, evidence: Evidence, outer: Finding, watch: Watch) -> Finding:
        """With the suspects of the first pass through a body that has any."""
        comparers: dict[str, Comparer] = {}
        precision, is_seen, rounding = "float32", True, 0.0
        try:
            for entry in entries(evidence, outer.tensor, watch):
                if entry.body not in comparers:
                    ours, theirs, pairs = entry.nets()
                    options = replace(self._options, pairs=pairs, expect=None, runtime={})
                    comparers[entry.body] = Comparer(ours, evidence.runs_on or theirs, options)
                body = comparers[entry.body]
                inside, findings, problems = body._examine(body._side, entry.feeds, Watch(watch.cancel))
                if suspects := _placed(evidence, inside, findings, entry):
                    return replace(outer, inner=suspects)
                is_seen = is_seen and not problems and all(each.verdict == OK for each in findings)
                precision = max([precision, *(each.precision for each in findings)], key=PRECISIONS.index)
                rounding += pass_error(findings, inside.wiring.outputs)
        except RunStopped:
            raise
        except OpscopeError as error:
            return replace(outer, hints=(*outer.hints, f"its body could not be compared: {error}"))
        finally:
            for body in comparers.values():
                body.close()
        # Rounding inside a body does not show from outside.
        is_loss = is_seen and precision != "float32" and is_rounding(outer, rounding)
        return replace(outer, verdict=OK, severity=1.0, hints=(), precision=precision) if is_loss else outer

    def close(self) -> None:
        self._side.close()
        if self._deployment:
            self._deployment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _placed(outer: Evidence, inside: Evidence, findings: list[Finding], entry: Entry) -> tuple[Finding, ...]:
    """The suspects in a body, as seen from outside it."""
    placed = []
    for finding in findings:
        for each in (finding.inner or [finding]) if finding.verdict == SUSPECT and finding.node else ():
            path, iterations = ((entry.node, entry.body), *each.path), (entry.iteration, *each.iterations)
            placed.append(replace(each, path=path, iterations=iterations))
            outer.inner[path, each.tensor] = inside.inner[each.path, each.tensor] if each.path else inside
    return tuple(placed)


def _report(
    title: str,
    evidence: Evidence,
    findings: list[Finding],
    results: tuple[Result, ...],
    problems: list[str],
    notes: list[str],
) -> Report:
    wiring = evidence.wiring
    blamed = [each for each in findings if each.verdict == SUSPECT]
    order = {node.name: position for node, position in wiring.positions.items()}
    places = {
        name: order[each.path[0][0] if each.path else name]
        for finding in blamed
        for each in finding.inner or [finding]
        for name in each.stretch
    }
    grows_most = ""
    if all(each.verdict not in (SUSPECT, UNSURE) for each in findings) and any(result.changed for result in results):
        grows_most, sentence = growth(evidence, findings)
        notes += [sentence] if sentence else []
    if evidence.ours.put:
        notes.append("our run took the other side's random numbers")
    taken = {each.partner for each in findings}
    missed = [name for name in wiring.outputs if name not in evidence.theirs and name in wiring.producers]
    if not any(each.node and each.tensor not in wiring.steady for each in findings):
        problems.append("no computed tensor found a partner; name some with pairs=")
    elif missed and evidence.other is not None and any(name not in taken for name in evidence.other.outputs):
        problems.append(f"the outputs {missed} found no partner; name them with pairs=")
    elif missed:
        notes.append(f"the other side lacks the outputs {missed}, so the last nodes are not compared")
    expected = evidence.standard.expect
    if unchecked := [name for name in missed if name in expected]:
        problems.append(f"what is expected of {unchecked} cannot be checked without a partner")
    if unchecked := [name for result in results if result.random for name in result.outputs if name in expected]:
        problems.append(f"what is expected of {unchecked} cannot be checked, since the sides' random draws differ")
    if fitted := sum(map(evidence.alignment.is_fitted, evidence.pairs)):
        notes.append(f"no scale is stated for {fitted:,} of the tensors, so it was fitted; that hides a wrong factor")
    return Report(
        title=title,
        findings=tuple(findings),
        suspects=sorted(places, key=places.__getitem__),
        results=results,
        unpaired=tuple(name for name in wiring.tensors if name not in evidence.theirs and name in wiring.producers),
        unpaired_other=tuple(name for name in evidence.alignment.given if name not in taken),
        problems=tuple(problems),
        notes=tuple(notes),
        outputs=wiring.outputs,
        layers=layers_of(wiring, findings),
        grows_most=grows_most,
        _evidence=evidence,
    )
