"""The builder calls that make a net from nothing."""

import builtins
import keyword
import re
from collections import ChainMap
from typing import Any

import numpy as np

from opscope_engine import ops
from opscope_engine.containers import is_container
from opscope_engine.formats.python.literals import Code, Literals, Unwritable
from opscope_engine.graph import Analysis, Net, Node
from opscope_engine.graph.arguments import checked_binding_id
from opscope_engine.graph.diff import float_text
from opscope_engine.graph.drafting import domain_argument
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.nesting import inner_names
from opscope_engine.graph.net import DEFAULT_OPSET
from opscope_engine.graph.structure import captures, defined_names, free_names, parts_of, unused_name
from opscope_engine.tensors import TensorInfo

_OWN_KEYWORDS = ("name", "domain", "outputs", "check")


def rebuilding(net: Net, literals: Literals) -> list[str]:
    parts = parts_of(net)
    if parts.functions:
        raise Unwritable("local functions")
    if parts.nested and free_names(net):
        raise Unwritable("a subgraph without the net around it")
    if (
        not ops.OLDEST_OPSET <= parts.opsets.get("", DEFAULT_OPSET) <= ops.NEWEST_OPSET
        or min(parts.opsets.values(), default=1) < 1
    ):
        raise Unwritable("this opset")
    infos = (*net.inputs.values(), *net.outputs.values())
    if parts.extras and any(info.dtype is None or is_container(info.dtype) for info in infos):
        raise Unwritable("an input or output that may be a sequence, map or optional")
    opset = parts.opsets[""] if parts.opsets.keys() == {""} else parts.opsets
    script = _Script(literals, inner_names(current_analysis(net)))
    script.graph(net, "net", {} if opset == DEFAULT_OPSET else {"opset": opset}, ChainMap(), current_analysis(net))
    return script.lines


class _Script:
    def __init__(self, literals: Literals, inner: set[str]) -> None:
        """`inner` has the names used in subgraphs, which the builder gives to a tensor only on request."""
        self.lines: list[str] = []
        self._inner = inner
        self._literals = literals
        self._taken = {"net", "np", "opscope", "b64decode", *keyword.kwlist, *dir(builtins)}

    def graph(
        self, net: Net, variable: str, options: dict[str, Any], outer: ChainMap[str, Code], analysis: Analysis | None
    ) -> None:
        parts, variables = parts_of(net), outer.new_child()
        if not parts.name or parts.overridable or not defined_names(net).isdisjoint(outer):
            raise Unwritable("a nameless graph, a constant that can be fed, or a subgraph that reuses an outer name")
        if any(node.domain not in parts.opsets for node in parts.nodes) and not parts.nested:
            raise Unwritable("a node of a domain that the net does not import")
        if not outer.keys().isdisjoint(parts.outputs) or (not parts.nested and len(net.outputs) < len(parts.outputs)):
            raise Unwritable("an output that is listed twice, or that a subgraph takes straight from outside")
        described = {name for name, info in parts.declared.items() if info.quantization}
        if described - defined_names(net) - {*parts.outputs}:
            raise Unwritable("the quantisation of a tensor that nothing computes")
        self._emit(variable, "opscope.Net", [parts.name] * (parts.name != "net"), options)
        for key, value in parts.metadata.items():
            self.lines.append(f"{variable}.metadata[{self._literals.of(key)}] = {self._literals.of(value)}")
        for name, info in parts.inputs.items():
            arguments = [name, info.shape, info.dtype]
            self._emit(self._bind([name], variables), f"{variable}.input", arguments, _described(info))

        def add_constants(names: Any) -> None:
            for name in names:
                if name in parts.constants and name not in variables:
                    self._emit(self._bind([name], variables), f"{variable}.constant", [name, parts.constants[name]], {})
                    self._state(net, name, variable, variables)

        for node in parts.nodes:
            add_constants((*node.inputs, *captures(node)))
            self._node(node, variable, variables, analysis)
            for name in filter(None, node.outputs):
                self._state(net, name, variable, variables, node)
        add_constants(parts.constants)
        self._outputs(net, variable, variables, analysis)

    def _node(self, node: Node, net: str, variables: ChainMap[str, Code], analysis: Analysis | None) -> None:
        if node._overload or not node.op or not any(node.outputs) or not node.attrs.keys().isdisjoint(_OWN_KEYWORDS):
            raise Unwritable("a node without an op or outputs, or with an attribute named as one of its own keywords")
        keywords: dict[str, Any] = {"name": node.name}
        keywords |= {"domain": domain} if (domain := domain_argument(node)) else {}
        for attribute, value in node.attrs.items():
            if isinstance(value, Net):
                if not set(free_names(value)) <= variables.keys():
                    analysis = None
                keywords[attribute] = body = Code(self._variable(attribute))
                inner = analysis.bodies.get((node.name, attribute)) if analysis else None
                self.graph(value, body, {"outer": Code(net)}, variables, inner)
            else:
                keywords[attribute] = _attribute(value)
        is_sound = analysis is not None and node.name not in analysis.problems
        declaration = analysis.scope.declaration(node) if analysis and is_sound else None
        is_single = declaration and [slot.optional or slot.variadic for slot in declaration.outputs].count(False) == 1
        if not (is_single and node.outputs == (node.name,)) or node.name in self._inner:
            keywords["outputs"] = list(node.outputs)
        # Another format's op may need what is stated of its outputs, and that can only follow it.
        if declaration is None or declaration.expand:
            keywords["check"] = False
        inputs = [variables.get(name, name or None) for name in node.inputs]
        self._emit(self._bind(node.outputs, variables), f"{net}.add", [node.op, *inputs], keywords)

    def _state(
        self, net: Net, name: str, variable: str, variables: ChainMap[str, Code], maker: Node | None = None
    ) -> None:
        """A tensor's quantisation, and a dtype that another format's op may go by, before anything reads it."""
        info, keywords = parts_of(net).declared.get(name, TensorInfo()), dict[str, Any]()
        analysis = current_analysis(net)
        if maker and maker.name not in analysis.problems and maker.name in analysis.calls and info.dtype is not None:
            first = analysis.calls[maker.name].input(0)
            is_new = first is None or first.dtype != info.dtype
            if is_new and analysis.scope.declaration(maker).expand and info.dtype == analysis.tensors[name].dtype:
                keywords["dtype"] = info.dtype
        if info.quantization:
            keywords["quantization"] = info.quantization
        if keywords:
            self._emit("", f"{variable}.set_tensor", [variables[name]], keywords)

    def _outputs(self, net: Net, variable: str, variables: ChainMap[str, Code], analysis: Analysis | None) -> None:
        parts = parts_of(net)
        for name in parts.outputs:
            arguments = [variables[name]] if name in variables else [None, name]
            described = {} if name in parts.inputs else _described(parts.declared.get(name, TensorInfo()))
            self._emit("", f"{variable}.output", arguments, described)
        faulty = {
            name for node in parts.nodes if not analysis or node.name in analysis.problems for name in node.outputs
        }
        inferred, outputs = current_analysis(net).tensors, net.outputs
        for name, info in parts.declared.items():
            if name in parts.inputs or (name not in variables.maps[0] and name not in outputs):
                continue
            says_more = name in faulty or (name in outputs and str(outputs[name]) != str(inferred.get(name)))
            if says_more and (info.shape is not None or info.dtype is not None):
                keywords = {"shape": info.shape, "dtype": info.dtype}
                self._emit("", f"{variable}.set_tensor", [variables.get(name, name)], keywords)

    def _emit(self, target: str, function: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self.lines.append(self._literals.call(f"{target} = {function}" if target else function, arguments, keywords))

    def _bind(self, tensors: Any, variables: ChainMap[str, Code]) -> str:
        variables.update({name: Code(self._variable(name)) for name in tensors if name})
        return ", ".join(variables[name] if name else "_" for name in tensors)

    def _variable(self, name: str) -> str:
        wish = re.sub(r"[^a-z0-9]+", "_", name.lower())[-32:].strip("_") or "t"
        variable = unused_name(f"t{wish}" if wish[0].isdigit() else wish, self._taken, start=len(self.lines))
        self._taken.add(variable)
        return variable


def _described(info: TensorInfo) -> dict[str, Any]:
    # A file may hold an id that the builder would refuse.
    checked_binding_id(info.binding_id)
    return {key: value for key in ("quantization", "binding_id") if (value := getattr(info, key)) is not None}


def _attribute(value: Any) -> Any:
    """The builder rounds a float attribute to float32, so few digits do."""
    if isinstance(value, tuple):
        return tuple(map(_attribute, value))
    if not isinstance(value, float):
        return value
    short = float(float_text(value))
    with np.errstate(over="ignore"):
        if np.float64(np.float32(short)).tobytes() != np.float64(value).tobytes():
            raise Unwritable("an attribute that is no float32")
    return short
