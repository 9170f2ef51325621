"""The methods that grow a net. Adding to a sound net costs the same however large it is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from opscope_engine.errors import InvalidError, OpscopeError, placed
from opscope_engine.graph import arguments, drafting, nesting, surgery
from opscope_engine.graph.drafting import NodeBuilder
from opscope_engine.graph.editing import Editable, edit, one_change
from opscope_engine.graph.functions import constant_of
from opscope_engine.graph.inference import value_of
from opscope_engine.graph.structure import copied, names_in_use, parts_of, renamed
from opscope_engine.tensors import Array, Dim, Quantization, TensorInfo


@contextmanager
def at_node(name: str, op: str) -> Iterator[None]:
    try:
        yield
    except OpscopeError as error:
        raise error if error.node == name else placed(error, name, op) from None


class Growing(Editable):
    @edit
    def input(
        self,
        name: str,
        shape: Sequence[Dim] | None,
        dtype: Any = "float32",
        *,
        quantization: Quantization | None = None,
        binding_id: int | None = None,
    ) -> str:
        """Add an input. A size is a number, a name such as `"batch"`, or `None` for any."""
        info = TensorInfo(arguments.checked_shape(shape), arguments.checked_dtype(dtype))
        info = self._described(drafting.free(self, name), info, self._parts.inputs, quantization, binding_id)
        self._take_from_subgraphs(name)
        if name in self._dangling:
            declared = {other: stated for other, stated in self._parts.declared.items() if other != name}
            self._commit(copied(self, inputs={**self.inputs, name: info}, declared=declared))
        else:
            self._parts.inputs[name] = info
            self._analysis.define(name, value_of(info))
        return name

    @edit
    def constant(self, name: str, value: Any) -> str:
        """Add a copy of `value` as a constant."""
        constants = {drafting.free(self, name): arguments.constant_array(value)}
        self._take_from_subgraphs(name)
        if name in self._dangling:
            self._commit(copied(self, constants={**self.constants, **constants}))
        else:
            self._add_constants(constants)
        return name

    @edit
    def add(
        self,
        op: str,
        /,
        *inputs: Any,
        name: str | None = None,
        domain: str = "",
        outputs: int | Sequence[str] | None = None,
        check: bool = True,
        **attrs: Any,
    ) -> Any:
        """Add a node, and return the name of its output, or a tuple of names if it has several.

        An input is a tensor's name, `None` to leave it out, or an array or number, which becomes a constant.
        `outputs` gives their number or their names. A node that cannot work is refused, and the net stays as it
        was; with `check=False` it is added, and listed in `problems`.
        """
        name = drafting.node_name(self, name, op)
        with at_node(name, op):
            draft = NodeBuilder.new(self, name, op, domain)
            draft.set_attrs(attrs)
            draft.set_inputs(inputs)
            draft.set_outputs(outputs)
            node = draft.node
            if (array := constant_of(node)) is not None:
                self.constant(node.outputs[0], array)
            elif check and not draft.opsets and self._dangling.isdisjoint(node.outputs):
                self._append(draft)
            else:
                graph = draft.joined(self)
                surgery.refuse_cycle(graph, node)
                self._commit(graph, name if check else None)
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    @edit
    def output(
        self,
        tensor: str | None,
        name: str | None = None,
        *,
        quantization: Quantization | None = None,
        binding_id: int | None = None,
    ) -> str:
        """Make a tensor an output, under `name` if that is given.

        With `None` for the tensor, the output awaits one. If a node computes it now, that node's result is renamed.
        """
        if name is not None:
            arguments.checked_name(name, "an output")
        with one_change(self):
            if tensor is None and name in self._parts.outputs and any(name in node.outputs for node in self.nodes):
                producer = next(node for node in self.nodes if name in node.outputs)
                self._commit(surgery.detached_output(self, name, drafting.fresh(self, producer.name)))
            elif tensor is None:
                self._dangling.add(name := drafting.free(self, arguments.checked_name(name, "an output")))
            else:
                name = self._under_name(drafting.existing(self, tensor), name)
            parts = self._parts
            if name not in parts.outputs or (parts.nested and tensor is not None):
                parts.outputs.append(name)
            if quantization is not None or binding_id is not None:
                if name in parts.inputs:
                    raise InvalidError(f"{name!r} is an input too; give the output a name of its own to describe it")
                self._describe_output(name, quantization, binding_id)
        return name

    def _take_from_subgraphs(self, name: str) -> None:
        """Every subgraph sees an input or constant, so a result inside one must give up that name."""
        if name in nesting.inner_names(self._analysis):
            self._commit(copied(self, nodes=[nesting.with_bodies_apart(node, [name]) for node in self.nodes]))

    def _describe_output(self, name: str, quantization: Quantization | None, binding_id: int | None) -> None:
        parts, analysis = self._parts, self._analysis
        stated = parts.declared.get(name, TensorInfo())
        info = self._described(
            name,
            analysis.tensors.get(name, stated),
            self._stated_outputs(),
            stated.quantization if quantization is None else quantization,
            stated.binding_id if binding_id is None else binding_id,
        )
        parts.declared[name] = replace(info, shape=stated.shape, dtype=stated.dtype)
        if name in analysis.values:
            analysis.define(name, analysis.values[name])

    def _stated_outputs(self) -> dict[str, TensorInfo]:
        stated = self._parts.declared | self._parts.inputs
        return {name: stated[name] for name in self._parts.outputs if name in stated}

    @staticmethod
    def _described(
        name: str, info: TensorInfo, peers: Mapping[str, TensorInfo], quantization: Any, binding_id: Any
    ) -> TensorInfo:
        """`info` with a checked quantisation, and a binding id that none of its peers has."""
        binding_id = arguments.checked_binding_id(binding_id)
        for other, peer in peers.items():
            if binding_id is not None and peer.binding_id == binding_id and other != name:
                raise InvalidError(f"{name!r} cannot have the binding id {binding_id}: {other!r} has it")
        quantization = arguments.checked_quantization(quantization, info.shape)
        return replace(info, quantization=quantization, binding_id=binding_id)

    def _under_name(self, tensor: str, name: str | None) -> str:
        if name is None and tensor not in self._analysis.values:
            # ONNX lets no subgraph return an outer tensor as it is.
            return str(self.add("Identity", tensor, check=False))
        if name is None or name == tensor:
            return tensor
        drafting.free(self, name)
        parts, analysis = self._parts, self._analysis
        if tensor in parts.inputs or tensor in parts.outputs or tensor not in analysis.values:
            # The old name is part of the net's interface, or the outer net's to give.
            self.add("Identity", tensor, outputs=[name], check=False)
        else:
            self._rename(tensor, name)
            self._history = replace(self._history, former_names={**self._history.former_names, tensor: name})
        return name

    def _rename(self, old: str, new: str) -> None:
        analysis, awaited = self._analysis, self._parts.declared.get(new)
        is_awaited = new in self._dangling
        if not is_awaited and new in names_in_use(self):
            raise InvalidError(f"a subgraph already has a tensor named {new!r}")
        if is_awaited and new in surgery.needed_for(self, [old])[1]:
            raise InvalidError(f"{old!r} is computed from {new!r}, so it cannot take that name")
        draft = renamed(self, {old: new})
        if is_awaited:
            parts_of(draft).outputs = list(dict.fromkeys(parts_of(draft).outputs))
            parts_of(draft).declared |= (
                {new: surgery.taken_over(awaited, self._parts.declared.get(old))} if awaited else {}
            )
            self._commit(draft, rewired=True)
        elif analysis.problems or analysis.bodies or old not in analysis.values:
            self._adopt(parts_of(draft))
        else:
            analysis.values[new], analysis.tensors[new] = analysis.values.pop(old), analysis.tensors.pop(old)
            self._adopt(parts_of(draft), analysis)

    def _append(self, draft: NodeBuilder) -> None:
        analysis, node = self._analysis, draft.node
        self._add_constants(draft.constants)
        try:
            analysis.record(node, analysis.infer(node))
        except BaseException:
            analysis.forget(node)
            for name in draft.constants:
                del self._parts.constants[name], analysis.values[name], analysis.tensors[name]
            raise
        self._parts.nodes.append(node)

    def _add_constants(self, constants: Mapping[str, Array]) -> None:
        for name, array in constants.items():
            self._parts.constants[name] = array
            self._analysis.define_constant(name, array)
