"""A comparison from start to end."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Self

from opscope_engine.analysis.compare.alignment.matching import Matcher
from opscope_engine.analysis.compare.alignment.naming import pair_by_name
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS, Given
from opscope_engine.analysis.compare.expect import Expect, by_output
from opscope_engine.analysis.compare.options import Options
from opscope_engine.analysis.compare.report.layers import layers_of
from opscope_engine.analysis.compare.report.report import Report
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.sides import open_side
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.findings import SUSPECT, Finding
from opscope_engine.analysis.compare.verdict.mending import results_of
from opscope_engine.analysis.compare.verdict.verdicts import finding
from opscope_engine.analysis.compare.wiring import Wiring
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
) -> Report:
    """Name the nodes of `net` whose own error is too large, and none that only inherit one.

    `against` is a backend; "onnxruntime", "litert" or "mnn"; another Net or a model's file; or dumped tensors, as a
    mapping, an .npz file or a folder. `net` runs on `backend`, and so does another net.

    `pairs` maps our tensors' names to the other side's. `precision` ("float16", "bfloat16" or "int8") says how the
    other side computes, where its tensors do not show it. `tolerance` replaces that precision's relative limit.
    `layout` and `quantization`, by name, describe dumps. `expect` states the kind and the budget of all outputs, or
    of some by name.
    """
    options = Options(backend, threads, pairs or {}, tolerance, precision, layout, quantization or {}, expect)
    with Comparer(net, against, options) as comparer:
        return comparer.compare(feeds)


class Comparer:
    """Both sides, prepared once for any number of feeds. Closing it ends a real runtime's process."""

    def __init__(self, net: Net | Source, against: Any, options: Options | None = None) -> None:
        self._options = options = options or Options()
        self._runner = Runner(Wiring(net if isinstance(net, Net) else load(net)), options.backend, options.threads)
        by_output(options.expect, self._runner.wiring.outputs)
        self._side = open_side(self._runner.wiring, against, options)

    def compare(
        self,
        feeds: Mapping[Any, Any],
        *,
        against: Any = None,
        cancel: threading.Event | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> Report:
        """`against` gives the dumps of these very feeds. `progress` gets the stage, and nodes done and in all.

        Once `cancel` is set, this raises `RunStopped`.
        """
        wiring, watch, options = self._runner.wiring, Watch(cancel, progress), self._options
        checked = check_feeds(wiring.net, feeds)
        side = self._side if against is None else open_side(wiring, against, options)
        try:
            given, their_failures = side.tensors(checked, watch)
        finally:
            if side is not self._side:
                side.close()
        named = pair_by_name(wiring, side.wiring, given, options.pairs)
        ours, failures = self._runner.run_all(checked, watch, "our run")

        def second_run(layout: str | None) -> Evidence:
            matcher = Matcher(self._runner, side.wiring, given, dict(named), ours, layout, watch)
            found = Evidence(self._runner, options, side.wiring, side.runs_on, checked, ours, matcher.pairs)
            found.collect(matcher, watch)
            return found

        evidence = second_run(options.layout)
        # A wrong guess at one tensor's layout leaves those after it unrecognisable too.
        for layout in () if options.layout else LAYOUTS:
            if evidence.guesses > 1:
                evidence = min(evidence, second_run(layout), key=lambda found: found.guesses)
        findings = []
        for done, tensor in enumerate(evidence.theirs):
            watch.tell("verdicts", done, len(evidence.theirs))
            findings.append(finding(evidence, tensor, watch))
        title = f"{wiring.net.name!r} on {options.backend}, against {side.label}"
        return _report(title, evidence, findings, given, [*failures, *their_failures], list(side.notes))

    def close(self) -> None:
        self._side.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _report(
    title: str,
    evidence: Evidence,
    findings: list[Finding],
    given: Mapping[str, Given],
    problems: list[str],
    notes: list[str],
) -> Report:
    wiring = evidence.runner.wiring
    blamed = {name for each in findings if each.verdict == SUSPECT for name in each.stretch}
    taken = {each.partner for each in findings}
    missed = [name for name in wiring.outputs if name not in evidence.theirs and name in wiring.producers]
    if not any(each.node and each.tensor not in wiring.steady for each in findings):
        problems.append("no computed tensor found a partner; name some with pairs=")
    elif missed and evidence.other is not None and any(name not in taken for name in evidence.other.outputs):
        problems.append(f"the outputs {missed} found no partner; name them with pairs=")
    elif missed:
        notes.append(f"the other side lacks the outputs {missed}, so the last nodes are not compared")
    if unchecked := [name for name in by_output(evidence.options.expect, wiring.outputs) if name in missed]:
        problems.append(f"what is expected of {unchecked} cannot be checked without a partner")
    if fitted := sum(reading.is_fitted for reading in evidence.theirs.values()):
        notes.append(f"no scale is stated for {fitted:,} of the tensors, so it was fitted; that hides a wrong factor")
    return Report(
        title=title,
        findings=tuple(findings),
        suspects=[node.name for node in wiring.nodes if node.name in blamed],
        results=results_of(evidence, dict(evidence.ours)),
        unpaired=tuple(name for name in wiring.tensors if name not in evidence.theirs and name in wiring.producers),
        unpaired_other=tuple(name for name in given if name not in taken),
        problems=tuple(problems),
        notes=tuple(notes),
        outputs=wiring.outputs,
        layers=layers_of(wiring, findings),
        _evidence=evidence,
    )
