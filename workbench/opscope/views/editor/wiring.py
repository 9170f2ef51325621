"""Adding, connecting and deleting what the canvas shows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope.views.editor.catalogue import declared
from opscope.views.editor.fitting import constants_for, fit_if_untrained, source_of
from opscope.views.editor.ports import input_ports, output_ports
from opscope.views.editor.starters import Sizes, keeping_shape, starting_attributes
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net, Node, drafting
from opscope_engine.graph.editing import current_analysis, place
from opscope_engine.graph.scales import first_scales
from opscope_engine.graph.structure import Place, names_in_use, parts_of, unused_name
from opscope_engine.graph.surgery import node_named
from opscope_engine.tensors import TensorInfo

NEW_INPUT_SHAPE = (1, 3, 32, 32)


@dataclass(frozen=True)
class End:
    """One end of a wire: a box, and the position of a slot on it."""

    place: Place
    slot: int = 0


def add_tensor(net: Net, kind: str, after: str | None = None) -> Place:
    """A new "input", "output" or "constant". An output may return the tensor `after` from the start."""
    name = drafting.fresh(net, kind)
    if kind == "input":
        net.input(name, NEW_INPUT_SHAPE)
    elif kind == "constant":
        net.constant(name, np.zeros(1, np.float32))
    else:
        net.output(after, name)
    return kind, name


def add_node(net: Net, op: str, domain: str, after: str | None = None) -> Place:
    name, source = _node_name(net, op), net.tensors[after] if after else TensorInfo()
    weights, attrs = _starters(net, name, op, domain, source, Sizes())
    declaration = declared(net, op, domain)
    inputs = [after, *weights] if after and (declaration is None or declaration.inputs) else []
    if declaration and any(slot.variadic for slot in declaration.outputs):
        attrs["outputs"] = 2 if op == "Split" else 1
    net.add(op, *inputs, name=name, domain=domain, check=False, **attrs)
    for tensor, quantization in first_scales(current_analysis(net), node_named(net, name)).items():
        if quantization:
            net.set_tensor(tensor, quantization=quantization)
    return "node", name


def insert_node(net: Net, op: str, domain: str, tensor: str, into: End | None) -> Place:
    """Put a node on one wire of a tensor, or on them all."""
    declaration = declared(net, op, domain)
    if declaration and not declaration.inputs:
        raise InvalidError(f"{op} has no input, so it cannot go on a wire")
    reader = node_named(net, into.place[1]) if into and into.place[0] == "node" else None
    is_open_ended = declaration and any(slot.variadic for slot in declaration.outputs)
    if into and (is_open_ended or (reader and reader.inputs.count(tensor) > 1)):
        added = add_node(net, op, domain, tensor)
        connect(net, node_named(net, added[1]).outputs[0], into)
        return added
    name, source = _node_name(net, op), net.tensors[tensor]
    weights, attrs = _starters(net, name, op, domain, source, keeping_shape(op, source))
    readers = None if into is None else [reader.name] if reader else []
    net.insert(tensor, op, *weights, name=name, domain=domain, readers=readers, check=False, **attrs)
    return "node", name


def change_op(net: Net, name: str, op: str, domain: str) -> None:
    """The node keeps the attributes that the new op has too, and its weights if they still serve."""
    node, declaration = node_named(net, name), declared(net, op, domain)
    attrs = starting_attributes(declaration, source_of(net, node)) if declaration else {}
    attrs |= {key: value for key, value in node.attrs.items() if declaration and key in declaration.attributes}
    with _keeping_boxes(net):
        net.replace(name, op, domain=domain, check=False, **attrs)
    fit_if_untrained(net, name)


def set_output_count(net: Net, node: Node, count: int) -> None:
    attrs = {**node.attrs, "num_outputs": count} if "num_outputs" in node.attrs else node.attrs
    net.replace(node.name, node.op, domain=node.domain, outputs=count, check=False, **attrs)


def tensor_at(net: Net, source: End) -> str:
    """The tensor that leaves a port. An optional output comes into being when it is first asked for."""
    kind, name = source.place
    if kind != "node":
        return name
    node = node_named(net, name)
    ports = output_ports(current_analysis(net), node)
    if not 0 <= source.slot < len(ports):
        raise InvalidError(f"node {name!r} has no output {source.slot + 1}")
    if ports[source.slot].tensor:
        return ports[source.slot].tensor
    outputs = [*node.outputs, *[""] * (source.slot + 1 - len(node.outputs))]
    outputs[source.slot] = drafting.fresh(net, f"{name}/{ports[source.slot].name}")
    net.replace(name, node.op, domain=node.domain, outputs=outputs, check=False, **node.attrs)
    return outputs[source.slot]


def tensor_into(net: Net, target: End) -> str:
    """The tensor that arrives at a port."""
    kind, name = target.place
    inputs = node_named(net, name).inputs if kind == "node" else (name,)
    if not 0 <= target.slot < len(inputs) or inputs[target.slot] not in net.tensors:
        raise InvalidError(f"no wire arrives at that slot of {name!r}")
    return inputs[target.slot]


def open_slot(net: Net, target: Place) -> int:
    """Where a wire goes if the user names no slot: the first that needs one, or a variadic one, or else the first."""
    ports = input_ports(current_analysis(net), node_named(net, target[1])) if target[0] == "node" else []
    needed = [slot for slot, port in enumerate(ports) if port.state == "needed"]
    return (needed or [slot for slot, port in enumerate(ports) if port.variadic and not port.tensor] or [0])[0]


def connect(net: Net, tensor: str, target: End) -> None:
    kind, name = target.place
    if kind == "node":
        with _keeping_boxes(net):
            net.connect(name, target.slot, tensor, check=False)
    elif kind != "output":
        raise InvalidError(f"{kind} {name!r} reads nothing; connect to a node or an output")
    elif tensor != name:
        if name in net.tensors:
            name = _unplug_output(net, name)
        net.output(tensor, name)


def disconnect(net: Net, target: End) -> None:
    kind, name = target.place
    if kind == "output":
        if name in net.tensors:
            _unplug_output(net, name)
        return
    node = node_named(net, name)
    ports = input_ports(current_analysis(net), node)
    # The later tensors of a variadic slot close the gap.
    later = node.inputs[target.slot + 1 :] if target.slot < len(ports) and ports[target.slot].variadic else ()
    with _keeping_boxes(net):
        for slot, tensor in enumerate([*later, ""], target.slot):
            if slot < len(node_named(net, name).inputs):
                net.connect(name, slot, tensor or None, check=False)


def delete(net: Net, places: Collection[Place]) -> None:
    """Outputs go first, so that no tensor is renamed to keep one alive."""
    for kind, name in places:
        if kind == "output":
            net.remove_output(name)
    with _keeping_boxes(net):
        for node in reversed(net.nodes):
            if ("node", node.name) in places:
                net.remove(node.name)
    for kind, name in places:
        if kind in ("input", "constant") and (name in net.inputs or name in net.constants):
            net.remove_tensor(name)


def _unplug_output(net: Net, name: str) -> str:
    """Returns the output's name, which changes only if it was also that of an input or a constant."""
    if name not in net.inputs and name not in net.constants:
        return net.output(None, name)
    point = parts_of(net).positions.get(("output", name))
    net.remove_output(name)
    name = net.output(None, drafting.fresh(net, "output"))
    place(net, {("output", name): point})
    return name


@contextmanager
def _keeping_boxes(net: Net) -> Iterator[None]:
    """A weight goes with its last reader, but a constant that has a box of its own stays on the canvas."""
    positions = parts_of(net).positions
    boxed = {name: (net.constants[name], point) for (kind, name), point in positions.items() if kind == "constant"}
    yield
    for name, (array, point) in boxed.items():
        if name not in net.tensors:
            net.constant(name, array)
            place(net, {("constant", name): point})


def _node_name(net: Net, op: str) -> str:
    return unused_name(op.lower(), {*current_analysis(net).families, *names_in_use(net)})


def _starters(
    net: Net, name: str, op: str, domain: str, source: TensorInfo, sizes: Sizes
) -> tuple[list[Any], dict[str, Any]]:
    """The inputs after the first, and the attributes."""
    declaration = None if (domain, op, "") in parts_of(net).functions else declared(net, op, domain)
    if declaration is None:
        return [], {}
    attrs = starting_attributes(declaration, source)
    constants = constants_for(declaration, name, attrs, source, sizes)
    return [constants.get(slot) for slot in range(1, max(constants, default=0) + 1)], attrs
