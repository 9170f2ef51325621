"""What a comparison found at one pair of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

from opscope_engine.analysis.compare.verdict.metrics import Difference

OK, SUSPECT, UNSURE, RANDOM = "ok", "suspect", "unsure", "random"


@dataclass(frozen=True)
class Finding:
    node: str
    """The one that writes the tensor. It and `op` are empty for an input."""
    op: str
    tensor: str
    partner: str
    paired_by: str
    """One of "user", "name" and "structure"."""
    layout: str
    """The partner's, if it is not the tensor's."""
    stretch: tuple[str, ...]
    """The nodes that answer for `own`: more than one where the other side lacks the tensors between them."""
    verdict: str
    """One of "ok", "suspect", "random" (the op draws random numbers) and "unsure" (`hints` says why)."""
    severity: float
    """The own error as a multiple of what is allowed."""
    own: Difference | None
    """With the stretch run again on the other side's inputs. `None` if it cannot run on them."""
    inherited: Difference | None
    """Between the two whole runs, with all that came before. `None` if ours did not get this far."""
    hints: tuple[str, ...] = ()
    layer: str = ""
    """The node of the stretch that does its work, as opposed to those that quantise, cast, scale or reshape for it."""
    partner_stretch: tuple[str, ...] = ()
    """The other side's nodes for the same stretch, if it is another net."""
    partner_layer: str = ""
    precision: str = "float32"
    """The arithmetic that it was judged by. With any other, an own error that is "ok" is a loss to rounding."""
    effect: float | None = None
    """For a loss: the SQNR in dB that the outputs would have if it were the only one. `None` if not measured."""
    inner: tuple["Finding", ...] = ()
    """For a suspect with a subgraph or a function's body: the suspects in there, which are named in its place."""
    path: tuple[tuple[str, str], ...] = ()
    """For one of those: the outer node and the name of its body, at each level."""
    iterations: tuple[int, ...] = ()
    """For each level of `path`, the first iteration that shows the fault."""


def failing(findings: Sequence[Finding]) -> list[tuple[int, Finding]]:
    """The suspect and unsure ones, with their rows. One in a body stands for its outer node, once for all outputs."""
    found: dict[object, tuple[int, Finding]] = {}
    for row, finding in enumerate(findings):
        for each in (finding.inner or [finding]) if finding.verdict in (SUSPECT, UNSURE) else ():
            found.setdefault((each.path, each.tensor), (row, each))
    return list(found.values())
