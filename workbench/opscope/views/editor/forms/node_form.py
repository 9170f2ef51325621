"""The form of a node, which follows from its op's declaration."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from opscope.state.document import Selection
from opscope.views.editor import wiring
from opscope.views.editor.catalogue import catalogue, help_of
from opscope.views.editor.fitting import fit_if_untrained, refit, weight_of
from opscope.views.editor.forms import typed
from opscope.views.editor.forms.form import Field, Form, button, choices
from opscope.views.editor.ports import Port, declaration_of, input_ports, output_ports
from opscope.views.editor.starters import Sizes, sizes_of, takes_starters
from opscope.views.editor.wiring import End
from opscope.views.graph.palette import tint_of
from opscope.views.graph.scene import cause_of, info_of
from opscope_engine.analysis.quantisation.repair.float_layer import is_quantised, kept_in_float
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net, Node
from opscope_engine.graph.editing import current_analysis, restore, snapshot
from opscope_engine.graph.structure import Graph
from opscope_engine.ops import Attribute, Declaration
from opscope_engine.units import counted

MOST_SOURCES = 100
"""A slot's list offers the results of this many nodes on either side. Others are connected on the canvas."""
NEW_CONSTANT, NO_TENSOR, TENSOR = "new", "none", "="
_FLOAT_HELP = "Compute this layer in float32. Its weights stay rounded; the Quantisation tab brings back the original's"

_PARSERS: dict[str, Callable[[str], Any]] = {"int": typed.whole, "float": typed.real, "string": str}
_WORDS = {
    "auto_pad": ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"),
    "Resize/mode": ("nearest", "linear", "cubic"),
    "Pad/mode": ("constant", "reflect", "edge", "wrap"),
    "DepthToSpace/mode": ("DCR", "CRD"),
    "BitShift/direction": ("LEFT", "RIGHT"),
    "direction": ("forward", "reverse", "bidirectional"),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "approximate": ("none", "tanh"),
}
"""The values of some string attributes. ONNX lists them only in prose."""


def node_form(net: Net, node: Node, variable: Callable[[str], Any]) -> Form:
    """`variable` looks a name up in the notebook."""
    analysis = current_analysis(net)
    declaration = declaration_of(analysis, node)
    attributes = dict(declaration.attributes if declaration else {})
    attributes |= {name: Attribute(_kind_of(value)) for name, value in node.attrs.items() if name not in attributes}
    ports, sources = input_ports(analysis, node), {name: _option(name) for name in _sources(net, node)}
    needed = [port.name for port in ports if port.state == "needed"]
    sections = {
        "Node": [
            Field("name", node.name, partial(_rename, net, node)),
            Field("op", node.op, partial(_change_op, net, node), help="Type another op to replace this one"),
        ],
        "Size": _size_fields(net, node),
        "Attributes": [_attribute_field(net, node, name, item, variable) for name, item in attributes.items()],
        "Inputs": [_input_field(net, node, slot, port, sources) for slot, port in enumerate(ports)],
        "Outputs": _output_fields(net, node, declaration),
        "Quantisation": [button("Keep in float", partial(_keep_in_float, net, node), _FLOAT_HELP)]
        * is_quantised(net, node),
    }
    problem = f"Connect {', '.join(needed)}." if needed else cause_of(analysis, node)
    colour = tint_of(analysis.families[node.name]).colour
    return Form(("node", node.name), node.op, sections, colour, problem, help_of(declaration) if declaration else "")


def _keep_in_float(net: Net, node: Node) -> Selection:
    restore(net, snapshot(kept_in_float(net, node.name)))
    return Selection("node", node.name)


def _rename(net: Net, node: Node, name: str) -> Selection:
    net.rename(node.name, name)
    return Selection("node", name)


def _change_op(net: Net, node: Node, text: str) -> None:
    entries = [entry for group in catalogue(net) for entry in group["entries"] if entry["domain"] is not None]
    named = [entry for entry in entries if entry["op"].lower() == text.strip().lower()]
    # Several formats may have an op of this name. The node's own comes first, and then those of the net.
    found = min(named, key=lambda entry: (entry["domain"] != node.domain, entry.get("standing", 0)), default=None)
    if found is None or found.get("unavailable"):
        raise InvalidError(found["summary"] if found else f"there is no op {text!r}; the palette lists them all")
    wiring.change_op(net, node.name, found["op"], found["domain"])


def _size_fields(net: Net, node: Node) -> list[Field]:
    sizes, note = sizes_of(node, weight_of(net, node)), "Changing this makes new, seeded weights"

    def set_width(text: str) -> None:
        if (width := typed.positive(text)) != sizes.width:
            refit(net, node.name, Sizes(width, sizes.kernel))

    def set_kernel(text: str) -> None:
        old, kernel = sizes.kernel or (), typed.listed(text, typed.positive)
        kernel = kernel * len(old) if len(kernel) == 1 else kernel
        if len(kernel) != len(old):
            raise InvalidError(f"expected one size, or {len(old)}, not {text!r}")
        if kernel == old:
            return
        attrs = {"kernel_shape": kernel} if "kernel_shape" in node.attrs else {}
        if node.attrs.get("pads") == _centred(old):
            attrs["pads"] = _centred(kernel)
        if attrs:
            net.set_attrs(node.name, check=False, **attrs)
        refit(net, node.name, Sizes(sizes.width, kernel))

    fields = []
    if sizes.width is not None:
        fields.append(Field("filters" if sizes.kernel else "units", str(sizes.width), set_width, help=note))
    if sizes.kernel:
        fields.append(Field("kernel", typed.list_text(sizes.kernel), set_kernel, help=note))
    if takes_starters(node) and node.name in current_analysis(net).problems and any(node.inputs[:1]):
        fields.append(button("Make weights that fit", partial(refit, net, node.name), "Replaces this node's weights"))
    return fields


def _centred(kernel: tuple[int, ...]) -> tuple[int, ...]:
    """The padding that keeps a picture's size."""
    return (*((size - 1) // 2 for size in kernel), *(size // 2 for size in kernel))


def _kind_of(value: Any) -> str:
    if isinstance(value, tuple):
        return f"{_kind_of(value[0]) if value else 'int'}s"
    kinds = {int: "int", float: "float", str: "string", np.ndarray: "tensor", Graph: "graph"}
    return next((kind for known, kind in kinds.items() if isinstance(value, known)), "opaque")


def _attribute_field(net: Net, node: Node, name: str, attribute: Attribute, variable: Callable[[str], Any]) -> Field:
    kind, value = attribute.kind, node.attrs.get(name)

    def apply(text: str) -> None:
        if name == "check":
            raise InvalidError("an attribute named 'check' cannot be set")
        net.set_attrs(node.name, check=False, **{name: _parsed(attribute, text, value, variable) if text else None})
        fit_if_untrained(net, node.name)

    hint = "required" if attribute.required else typed.list_text(attribute.default) if kind != "tensor" else ""
    words = _WORDS.get(f"{node.op}/{name}") or _WORDS.get(name) if kind == "string" and not node.domain else None
    words = attribute.choices or words
    shown = typed.array_as_typed(value) if isinstance(value, np.ndarray) else typed.list_text(value)
    if attribute.names_dtype:
        words, shown, hint = typed.DTYPES, _dtype_name(value), _dtype_name(attribute.default) or hint
    if words:
        options = [("", f"({hint or 'not set'})"), *(choice for choice in choices(words, shown) if choice[0])]
        return Field(name, shown, apply, "choice", options, help=attribute.help)
    if kind == "graph":
        note = counted(len(value.nodes), "node") if isinstance(value, Graph) else ""
        return Field(name, "", apply, hint="variable with a Net", help=attribute.help, note=note)
    return Field(name, shown, apply, hint=hint or kind, help=attribute.help)


def _dtype_name(number: Any) -> str:
    try:
        return "" if not number else helper.tensor_dtype_to_np_dtype(number).name
    except (KeyError, TypeError):
        return str(number)


def _parsed(attribute: Attribute, text: str, old: Any, variable: Callable[[str], Any]) -> Any:
    kind = attribute.kind
    if attribute.names_dtype:
        return text
    if kind == "tensor":
        return typed.array_from(text, old.dtype if isinstance(old, np.ndarray) else None)
    if kind == "graph":
        if not isinstance(body := variable(text.strip()), Net):
            raise InvalidError(f"{text} holds no Net; build one with opscope.Net(outer=...)")
        return body
    if kind.removesuffix("s") not in _PARSERS:
        raise InvalidError("this attribute can only be cleared here; set it with net.set_attrs")
    return typed.listed(text, _PARSERS[kind[:-1]]) if kind.endswith("s") else _PARSERS[kind](text)


def _sources(net: Net, node: Node) -> list[str]:
    """Tensors that the node could read, the nearest first."""
    nodes = net.nodes
    at = nodes.index(node)
    later, downstream = [], set(node.outputs)
    for other in nodes[at + 1 : at + MOST_SOURCES]:
        if downstream.isdisjoint(filter(None, other.inputs)):
            later.append(other)
        else:
            downstream.update(other.outputs)
    results = [name for other in (*reversed(nodes[max(at - MOST_SOURCES, 0) : at]), *later) for name in other.outputs]
    read = {name for other in nodes for name in other.inputs}
    return [*filter(None, results), *net.inputs, *[name for name in net.constants if name not in read][:MOST_SOURCES]]


def _option(tensor: str) -> tuple[str, str]:
    return TENSOR + tensor, _one_line(tensor)


def _input_field(net: Net, node: Node, slot: int, port: Port, sources: Mapping[str, tuple[str, str]]) -> Field:
    end = End(("node", node.name), slot)

    def apply(choice: str) -> Selection | None:
        if choice == NEW_CONSTANT:
            net.connect(node.name, slot, [0], check=False)
            return Selection("tensor", wiring.tensor_into(net, end))
        if choice == NO_TENSOR:
            wiring.disconnect(net, end)
        else:
            wiring.connect(net, choice.removeprefix(TENSOR), end)
        return None

    is_gap = port.variadic and not port.tensor and slot < len(node.inputs)
    options = [("", "(not connected)")] * is_gap + [(NO_TENSOR, "(remove this slot)" if is_gap else "(not connected)")]
    options += {**({port.tensor: _option(port.tensor)} if port.tensor else {}), **sources}.values()
    options.append((NEW_CONSTANT, "New constant…"))
    value = TENSOR + port.tensor if port.tensor else "" if is_gap else NO_TENSOR
    note = str(info_of(current_analysis(net), port.tensor)) if port.tensor else ""
    return Field(port.name, value, apply, "choice", options, note=note, link=port.tensor or None)


def _output_fields(net: Net, node: Node, declaration: Declaration | None) -> list[Field]:
    analysis = current_analysis(net)
    fields = [
        Field(port.name, port.tensor, partial(net.rename_tensor, port.tensor), note=str(info), link=port.tensor)
        for port in output_ports(analysis, node)
        if port.tensor and (info := info_of(analysis, port.tensor))
    ]
    if declaration and any(slot.variadic or slot.optional for slot in declaration.outputs):
        count = str(len(node.outputs))
        fields.append(Field("how many", count, lambda text: wiring.set_output_count(net, node, typed.positive(text))))
    return fields


def _one_line(name: str) -> str:
    return re.sub(r"\s", " ", name)
