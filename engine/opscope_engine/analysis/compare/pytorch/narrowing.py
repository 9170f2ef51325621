"""Takes out of a suspect's stretch the nodes that only prepare an argument of the call, such as an attention mask.

Flags, indices and constants find no partners, so the nodes that make them lie in the stretch of every reader.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opscope_engine.analysis.compare.alignment.matching import EQUAL, is_telling
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.pytorch.trace import Trace
from opscope_engine.analysis.compare.values import Values, differing, reals
from opscope_engine.analysis.compare.verdict.findings import OK, SUSPECT, Finding
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.graph import Node

_CLEARLY_SOUND = 0.1
"""The severity up to which a layer is a witness. One that only just passes may have the same fault."""

_SELECTING = ("slice", "gather", "split")


def narrowed(findings: Sequence[Finding], alignment: Alignment, trace: Trace) -> list[Finding]:
    sound = {name for each in findings if _is_witness(each) for name in each.stretch}
    return [_narrowed(each, sound, alignment, trace) if each.verdict == SUSPECT else each for each in findings]


def _is_witness(finding: Finding) -> bool:
    return finding.verdict == OK and finding.severity <= _CLEARLY_SOUND


def _narrowed(finding: Finding, sound: set[str], alignment: Alignment, trace: Trace) -> Finding:
    wiring = alignment.wiring
    nodes = [node for node in wiring.stretch(finding.tensor, alignment.pairs)[0] if node.name in finding.stretch]
    if len(nodes) < 2:
        return finding
    arguments, own = list(_arguments(finding.partner, alignment, trace)), {node.name for node in nodes} - sound
    right = {
        name
        for node in nodes[:-1]
        for name in wiring.results(node)
        if _is_shared(name, own, sound, wiring) or _is_received(name, node, arguments, alignment)
    }
    left = set(wiring.stretch(finding.tensor, right.union(alignment.pairs))[0])
    nodes = [node for node in nodes if node in left]
    return replace(finding, stretch=tuple(node.name for node in nodes), layer=wiring.layer(nodes))


def _is_shared(name: str, own: set[str], sound: set[str], wiring: Wiring) -> bool:
    """Whether a sound layer reads all of a tensor, and by the same ops as the suspect."""
    ours, theirs = ({node.op.lower() for node in wiring.readers[name] if node.name in side} for side in (own, sound))
    return bool(ours) and ours <= theirs and not any(word in op for op in ours for word in _SELECTING)


def _arguments(call: str, alignment: Alignment, trace: Trace) -> Iterator[Values]:
    """Those without a partner, of a call and of the steps before it that have none either."""
    waiting, seen = [call] if call in trace.calls else [], set()
    while waiting:
        step = trace.calls[waiting.pop()]
        yield from (given.values for given in step.constants)
        for read in step.reads:
            if read in trace.calls and read not in alignment.taken and read not in seen:
                seen.add(read)
                yield trace[read].values
                # A wrong mask may well equal one of the steps towards the right one.
                waiting += [read] if is_telling(trace[read].values) else []


def _is_received(name: str, node: Node, arguments: Sequence[Values], alignment: Alignment) -> bool:
    def has(tensor: str, argument: Values) -> bool:
        array = alignment.second.get(tensor)
        return array is not None and _is_same(alignment.wiring.values(tensor, array), argument)

    # A factor that should not be 1 leaves the argument as it was, and is still at fault.
    return any(
        has(name, each) and not (each.is_real and any(has(read, each) for read in node.inputs if read))
        for each in arguments
    )


def _is_same(ours: Values, theirs: Values) -> bool:
    """Exporters leave out an `expand` where the reader broadcasts."""
    if ours.is_real != theirs.is_real or len(ours.shape) != len(theirs.shape) or ours.stored.size < 2:
        return False
    if any(size not in (1, whole) for size, whole in zip(ours.shape, theirs.shape, strict=True)):
        return False
    ours = replace(ours, stored=np.broadcast_to(ours.stored, theirs.shape))
    return np.allclose(*reals(ours, theirs), rtol=EQUAL, atol=0) if ours.is_real else not differing(ours, theirs).any()
