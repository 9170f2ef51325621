"""Whether a deployed runtime gets a part of the net wrong, by more than its rounding."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from opscope_engine.analysis.compare.options import PRECISIONS, Options
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.runtimes.deployments import RUNS_PARTS, Deployment, Installed, Refusal, Settings
from opscope_engine.analysis.compare.values import Values
from opscope_engine.analysis.compare.verdict import cases
from opscope_engine.analysis.compare.verdict.judging import severity
from opscope_engine.analysis.compare.verdict.limits import TOLERANCES, Rule, is_rounded
from opscope_engine.analysis.reduction.parts import Cutter, Part
from opscope_engine.analysis.reduction.search import Search
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.graph import Node
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class Trial:
    part: Part
    outputs: Mapping[str, Array] = field(default_factory=dict)
    refusal: Refusal | None = None
    wrong: str = ""
    """The first output that is."""
    severity: float = 0.0
    precision: str = "float32"

    @property
    def fails(self) -> bool:
        return bool(self.refusal or self.wrong)

    def fails_like(self, other: "Trial") -> bool:
        if self.refusal and other.refusal:
            return self.refusal.is_like(other.refusal)
        return bool(self.wrong and other.wrong)


class Trials:
    """A part is fed our run's tensors, so that run has its right outputs too."""

    def __init__(self, deployment: Deployment, ours: Run, options: Options, watch: Watch) -> None:
        self.deployment, self.ours, self.wiring = deployment, ours, ours.wiring
        self.cutter = Cutter(self.wiring.net, ours.feeds, ours, self.wiring.steady)
        self.whole = Part(self.wiring.net, dict(ours.feeds))
        self.changes: Settings = {}
        """To the user's settings, in every trial."""
        self._options, self._watch = options, watch

    def run(self, part: Part, changes: Settings | None = None) -> Trial:
        try:
            outputs = self.deployment.run(*part, self._watch, {**self.changes, **(changes or {})})
        except Refusal as refusal:
            return Trial(part, refusal=refusal)
        return self.judged(part, outputs)

    def judged(self, part: Part, outputs: Mapping[str, Array]) -> Trial:
        outputs = {name: self._as_ours(name, array) for name, array in outputs.items() if name in self.ours}
        for name, array in outputs.items():
            if (case := self._case(part, name, array)) and (level := severity(case, self._watch)) > 1:
                return Trial(part, outputs, None, name, level, case.rule.precision)
        return Trial(part, outputs)

    def smallest(self, nodes: Sequence[Node], failed: Trial) -> tuple[list[Node], Trial]:
        """The fewest of these nodes that fail as all of them did."""
        best, count = failed, 0

        def fails(part: Part) -> bool:
            nonlocal best, count
            count += 1
            self._watch.tell("cutting the net down", count, max(count, round(2 * math.log2(len(nodes)))) + 1)
            try:
                trial = self.run(part)
            except FormatError:
                return False
            if self._is_stale(trial, failed):
                raise InvalidError(f"{self.deployment.label} gave the same output for another model. {RUNS_PARTS}")
            best = trial if trial.fails_like(failed) else best
            return best is trial

        search = Search(self.cutter, nodes, fails)
        search.shrink()
        return search.best, best

    def remedy(self, part: Part) -> Settings | None:
        """The mildest change of settings with which it passes."""
        return next((changes for changes in self.deployment.remedies if not self.run(part, changes).fails), None)

    def selects(self, node: Node) -> bool:
        is_ranking = node.op.lower().replace("_", "").startswith(("topk", "argmax", "argmin"))
        return is_ranking or self.wiring.families[node.name] == "Detection"

    def _is_stale(self, trial: Trial, earlier: Trial) -> bool:
        """Whether an earlier output came again for a tensor of another shape. That would blame the first node."""
        return bool(trial.wrong) and any(
            array.shape == self.ours[name].shape != self.ours[trial.wrong].shape
            and np.array_equal(array.ravel(), trial.outputs[trial.wrong].ravel())
            and not np.array_equal(self.ours[name].ravel(), self.ours[trial.wrong].ravel())
            for name, array in earlier.outputs.items()
        )

    def _as_ours(self, name: str, array: Array) -> Array:
        """Formats differ in their scalars, and in the width of their indices and flags. A device may give buffers."""
        like = self.ours[name]
        is_flat = array.shape == (like.size,) and not isinstance(self.deployment, Installed)
        array = array.reshape(like.shape) if is_flat or np.squeeze(array).shape == np.squeeze(like).shape else array
        is_index = like.dtype.kind in "biu" and array.dtype.kind in "biu" and name not in self.wiring.quantizations
        return array.astype(like.dtype) if is_index and like.dtype.itemsize >= array.dtype.itemsize else array

    def _case(self, part: Part, name: str, array: Array) -> cases.Case | None:
        wiring, options = self.wiring, self._options
        nodes, starts = wiring.stretch(name, part.feeds) if name not in part.feeds else ([], [])
        if not nodes or any(map(wiring.draws, nodes)) or not isinstance(self.ours[name], np.ndarray):
            return None
        inputs = {**part.feeds, **{start: self.ours[start] for start in starts}}
        result, theirs = wiring.values(name, self.ours[name]), wiring.values(name, array)
        if result.quantization and not theirs.quantization:
            theirs = Values(array)
        # A kernel for int8 weights may quantise its float input, where ours unpacks the weights.
        weights = wiring.weight_precisions.keys() & {"int8"} if any(map(wiring.has_weights, nodes)) else ()
        found = [options.precision or "float32", wiring.precision(nodes), *(weights if wiring.rounds else ())]
        precision = max(found, key=PRECISIONS.index)
        if precision != "float32" and any(map(wiring.is_weighted, nodes)) and any(map(self.selects, nodes)):
            # Coarse rounding before a selection changes what is selected. Only the result's own rule can judge that.
            return None
        usual = max(TOLERANCES[precision], self.deployment.tolerance or 0.0)
        families = frozenset(wiring.families[node.name] for node in nodes)
        tolerance = usual if options.tolerance is None else options.tolerance
        rule = Rule(precision, tolerance, families, is_rounded(result, families), is_hidden=True)
        ours = cases.Part(self.ours.runner, nodes, inputs, name, partial(wiring.values, name))
        return cases.Case(ours, None, result, theirs, {}, rule)
