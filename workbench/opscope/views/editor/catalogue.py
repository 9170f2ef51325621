"""The palette: every op that a net can use, with its help."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from opscope.views.graph.palette import TINTS, tint_of
from opscope.views.graph.scene import Json
from opscope_engine import ops
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Net
from opscope_engine.graph.structure import parts_of
from opscope_engine.ops.registry import DOMAINS, RUNTIME_DOMAIN

TENSOR_ENTRIES = {
    "Input": "A tensor that a run is fed. Set its shape and dtype in the panel.",
    "Output": "A tensor that a run returns. Connect any result to it.",
    "Constant": "Fixed values: from an initialiser, typed in, from an .npy file or from a notebook variable.",
}
"""The entries that add no node. Their domain is `None`."""

_COMMON = (
    *("Conv", "Gemm", "MatMul", "Relu", "Sigmoid", "Add", "Mul", "MaxPool", "AveragePool", "GlobalAveragePool"),
    *("Softmax", "BatchNormalization", "LayerNormalization", "Reshape", "Flatten", "Concat", "Transpose"),
)
"""These head their groups."""

_FOREIGN = (*ops.FORMAT_DOMAINS, RUNTIME_DOMAIN)

_USED, _LISTED, _ON_SEARCH = range(3)
"""An entry's `standing`: the net has ops of its format; it suits any net; or it is of a format foreign to the net."""


def catalogue(net: Net) -> list[Json]:
    """Groups of entries, in the colours of the legend."""
    tensors = [{"op": name, "domain": None, "summary": text} for name, text in TENSOR_ENTRIES.items()]
    used = frozenset(node.domain for node in net.nodes).intersection(_FOREIGN)
    domains = tuple((name, DOMAINS[name], opset) for name, opset in _opsets(net).items())
    groups = [{"label": "Tensors", "colour": None, "entries": tensors}, *_op_groups(domains, used)]
    functions = [
        {"op": op, "domain": domain, "summary": "A function that this model defines."}
        for domain, op, overload in parts_of(net).functions
        if not overload
    ]
    return groups + [{"label": "Functions", "colour": tint_of("Control").colour, "entries": functions}] * bool(
        functions
    )


def declared(net: Net, op: str, domain: str) -> ops.Declaration | None:
    with suppress(OpscopeError):
        return ops.declaration(domain, op, _opsets(net).get(domain, 1))
    return None


def help_of(declaration: ops.Declaration) -> str:
    """The signature, and then the op's own text."""

    def listed(slots: tuple[ops.Slot, ...]) -> str:
        return ", ".join(slot.name + ("…" if slot.variadic else "?" if slot.optional else "") for slot in slots)

    return f"{listed(declaration.inputs) or 'nothing'} → {listed(declaration.outputs)}\n\n{_plain(declaration.help)}"


def _opsets(net: Net) -> Mapping[str, int]:
    return {domain: net.opsets.get(domain, 1 if domain else ops.NEWEST_OPSET) for domain in DOMAINS}


@lru_cache(maxsize=8)
def _op_groups(domains: tuple[tuple[str, ops.Domain, int], ...], used: frozenset[str]) -> list[Json]:
    """A domain is another object once an op is registered in it, so the cache follows."""
    entries: dict[str, list[Json]] = {tint.label: [] for tint in TINTS}
    for domain, known, opset in sorted(domains, key=lambda each: each[0] not in used):
        standing = _USED if domain in used else _ON_SEARCH if domain in _FOREIGN else _LISTED
        for op in sorted(known.names(), key=lambda op: ([*_COMMON, op].index(op), op.lower())):
            if not domain and op in TENSOR_ENTRIES:
                continue
            entry = {"op": op, "domain": domain, "format": known.label, "standing": standing}
            try:
                declaration = ops.declaration(domain, op, opset)
            except OpscopeError as error:
                entries[TINTS[-1].label].append(entry | {"summary": f"{error}.", "unavailable": True})
            else:
                summary = _first_sentence(declaration.help)
                entries[tint_of(declaration.family).label].append(entry | {"summary": summary})
    return [{"label": t.label, "colour": t.colour, "entries": entries[t.label]} for t in TINTS if entries[t.label]]


def _plain(markdown: str) -> str:
    """Without link targets, emphasis and the line breaks within a sentence."""
    text = re.sub(r"\[([^\]]+)\]\([^)]*\.md[^)]*\)", r"\1", markdown).replace("**", "").replace("`", "")
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<=[\w,.)]) ?\n(?=[A-Za-z(])", " ", text)).strip()


def _first_sentence(markdown: str) -> str:
    sentence = re.split(r"(?<=\.)\s", " ".join(_plain(markdown).split()), maxsplit=1)[0]
    return sentence if len(sentence) <= 160 else f"{sentence[:159]}…"
