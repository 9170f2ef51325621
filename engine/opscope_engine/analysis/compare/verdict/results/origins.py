"""What a net's ops say about each of its outputs, and about its arithmetic."""

from dataclasses import dataclass

from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.graph.surgery import reads

SOFTMAX, SIGMOID, ARGMAX, NORM = "softmax", "sigmoid", "argmax", "norm"

_ENDINGS = {
    SOFTMAX: ("softmax",),
    SIGMOID: ("sigmoid", "logistic"),
    ARGMAX: ("argmax", "argmin", "topk"),
    NORM: ("layernorm", "rmsnorm", "lpnorm", "l2norm"),
}
_PLUMBING = ("Shape", "Movement", "Quantization")
_QUANTISED_OPS = ("dynamicquant", "qlinear", "integer", "nbits", "int8")


@dataclass(frozen=True)
class Origin:
    ending: str = ""
    """What the last op that computes does, if that is one of `_ENDINGS`."""
    layer: str = ""
    """The family of the last op that mixes elements. It is empty if the net is not known."""
    reads_tokens: bool = False
    """Whether it comes from an input of integer ids."""
    is_random: bool = False


def origins_of(wiring: Wiring) -> dict[str, Origin]:
    inputs = wiring.net.inputs
    of_tokens = {
        name
        for name, info in inputs.items()
        if info.dtype is not None and info.dtype.kind == "i" and info.dtype.itemsize >= 4 and info.shape != ()
    }
    drawn: set[str] = set()
    for node in wiring.nodes:
        if not of_tokens.isdisjoint(reads(node)):
            of_tokens.update(node.outputs)
        if wiring.draws(node) or (not drawn.isdisjoint(reads(node)) and _plain(node.op) not in ("shape", "size")):
            drawn.update(node.outputs)
    return {name: Origin(*_head(wiring, name), name in of_tokens, name in drawn) for name in wiring.outputs}


def arithmetic_of(wiring: Wiring) -> set[str]:
    """The precisions that a net computes in, or that its weights were rounded to."""
    is_quantised = any(word in _plain(node.op) for node in wiring.nodes for word in _QUANTISED_OPS)
    weights = [precision for precision, _ in wiring.weight_precisions.most_common(1)]
    return {"int8" if is_quantised else wiring.precision(wiring.nodes), *weights}


def _head(wiring: Wiring, tensor: str) -> tuple[str, str]:
    """The ending and the layer, found by walking up past the ops that keep each element to itself."""
    ending, is_last = "", True
    while node := wiring.producers.get(tensor):
        family, op, read = wiring.families[node.name], _plain(node.op), wiring.varying_inputs(node)
        found = next((name for name, words in _ENDINGS.items() if any(word in op for word in words)), "")
        is_plumbing = family in _PLUMBING or op in ("cast", "identity", "dropout")
        if not (found or is_plumbing or family in ("UnaryOp", "BinaryOp")):
            return ending, family
        ending = ending or (found if is_last else "")
        is_last = is_last and is_plumbing
        if not read:
            break
        tensor = read[0]
    return ending, "Source"


def _plain(op: str) -> str:
    """One spelling for all formats."""
    return op.lower().replace("_", "")
