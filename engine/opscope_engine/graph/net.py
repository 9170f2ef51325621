"""A net, and the builder that grows one."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from opscope_engine import ops
from opscope_engine.errors import InvalidError, OpscopeError, UnsupportedError
from opscope_engine.graph import arguments
from opscope_engine.graph.functions import constant_of
from opscope_engine.graph.inference import Analysis, analyse, completed, value_of
from opscope_engine.graph.scope import missing_tensor
from opscope_engine.graph.structure import Graph, Node, Parts, copied, parts_of, renamed, unused_name
from opscope_engine.tensors import Array, Dim, TensorInfo

DEFAULT_OPSET = 21
"""New enough for the ops of today's models, and old enough for the runtimes in the field."""


class Net(Graph):
    """A model: inputs, constants, nodes and outputs. A tensor is known by its name.

    `opset` is the version of ONNX's ops. Give `outer` to build a subgraph for `If`, `Loop` or `Scan`: it then has the
    outer net's opset, and its nodes may read the outer net's tensors.
    """

    def __init__(self, name: str = "net", *, opset: int = DEFAULT_OPSET, outer: "Net | None" = None) -> None:
        if not isinstance(opset, int) or not ops.OLDEST_OPSET <= opset <= ops.NEWEST_OPSET:
            raise UnsupportedError(f"opset must be from {ops.OLDEST_OPSET} to {ops.NEWEST_OPSET}, not {opset!r}")
        parts = Parts(arguments.checked_name(name, "a net"), opsets={"": opset})
        super().__init__(parts)
        if outer is not None:
            parts.opsets, parts.functions, parts.nested = dict(outer.opsets), outer._parts.functions, True
            self._analysis = analyse(self, outer=outer._analysis.visible)

    @cached_property
    def _analysis(self) -> Analysis:
        return analyse(self)

    @cached_property
    def _former_names(self) -> dict[str, str]:
        """`output` may rename a tensor; the name that `add` returned for it goes on working."""
        return {}

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        """The tensors that a run returns."""
        unknown, inferred = TensorInfo(), self._analysis.tensors
        return {
            name: completed(inferred.get(name, unknown), self._parts.declared.get(name, unknown))
            for name in self._parts.outputs
        }

    @property
    def tensors(self) -> Mapping[str, TensorInfo]:
        """The shape and dtype of every tensor, as far as they can be known before a run."""
        return MappingProxyType(self._analysis.tensors)

    @property
    def problems(self) -> dict[str, str]:
        """The reason, by node name, for each node that cannot work. A run goes as far as the first of them."""
        return {name: str(error) for name, error in self._analysis.problems.items()}

    def input(self, name: str, shape: Sequence[Dim] | None, dtype: Any = "float32") -> str:
        """Add an input. A size is a number, a name such as `"batch"`, or `None` for any."""
        info = TensorInfo(arguments.checked_shape(shape), arguments.checked_dtype(dtype))
        self._parts.inputs[self._free_tensor_name(name)] = info
        self._analysis.define(name, value_of(info))
        return name

    def constant(self, name: str, value: Any) -> str:
        """Add a copy of `value` as a constant."""
        self._add_constants({self._free_tensor_name(name): arguments.constant_array(value)})
        return name

    def add(
        self,
        op: str,
        /,
        *inputs: Any,
        name: str | None = None,
        domain: str = "",
        outputs: int | Sequence[str] | None = None,
        **attrs: Any,
    ) -> Any:
        """Add a node, and return the name of its output, or a tuple of names if it has several.

        An input is a tensor's name, `None` to leave it out, or an array or number, which becomes a constant.
        `outputs` gives their number or their names. A node that cannot work is refused, and the net stays as it was.
        """
        arguments.checked_name(op, "an op")
        taken = self._analysis.families
        if name is None:
            name = unused_name(op.lower(), taken, start=len(taken))
        elif arguments.checked_name(name, "a node") in taken:
            raise InvalidError(f"the net already has a node named {name!r}")
        try:
            node, constants = self._make_node(Node(name, op, (), (), attrs, domain), inputs, outputs)
            self._add_node(node, constants)
        except OpscopeError as error:
            raise error.at(name, op) from None
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    def output(self, tensor: str, name: str | None = None) -> str:
        """Make a tensor an output, under `name` if that is given."""
        tensor = self._current_name(arguments.checked_name(tensor, "a tensor"))
        if self._analysis.find(tensor) is None:
            raise InvalidError(f"the net has no tensor {tensor!r} to make an output of")
        parts = self._parts
        if name is not None and name != tensor:
            self._free_tensor_name(name)
            if tensor in parts.inputs or tensor in parts.outputs or tensor not in self._analysis.values:
                # The old name is part of the net's interface, or the outer net's to give.
                self.add("Identity", tensor, outputs=[name])
            else:
                self._rename(tensor, name)
            tensor = name
        if parts.nested or tensor not in parts.outputs:
            parts.outputs.append(tensor)
        return tensor

    def __repr__(self) -> str:
        def listed(ends: Mapping[str, TensorInfo]) -> str:
            return ", ".join(f"{name!r} {info}" for name, info in ends.items()) or "nothing"

        count, faulty = len(self._parts.nodes), len(self._analysis.problems)
        nodes = f"{count} node{'' if count == 1 else 's'}" + (f" ({faulty} cannot work)" if faulty else "")
        return f"<Net {self.name!r}: {nodes}, from {listed(self.inputs)} to {listed(self.outputs)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"_parts": self._parts}

    def _current_name(self, tensor: str) -> str:
        return tensor if self._analysis.find(tensor) else self._former_names.get(tensor, tensor)

    def _free_tensor_name(self, name: str) -> str:
        if self._analysis.find(arguments.checked_name(name, "a tensor")):
            raise InvalidError(f"the net already has a tensor named {name!r}")
        return name

    def _new_tensor_name(self, wish: str) -> str:
        return unused_name(wish, ChainMap[str, Any](self._analysis.visible, self._former_names))

    def _make_node(
        self, draft: Node, inputs: Sequence[Any], outputs: int | Sequence[str] | None
    ) -> tuple[Node, dict[str, Array]]:
        """The node as the user's arguments describe it, and the new constants that it reads."""
        scope = self._analysis.scope
        if draft.domain == "ai.onnx":
            draft = Node(draft.name, draft.op, (), (), draft.attrs)
        declaration = None if scope.is_call(draft) else scope.declaration(draft)
        attrs = {
            key: copied(value, nested=True) if isinstance(value, Graph) else value
            for key, value in draft.attrs.items()
            if value is not None
        }
        attrs = declaration.coerce(attrs) if declaration else attrs
        names, constants = self._input_names(draft.name, declaration, inputs)

        if outputs is None and declaration is None:
            outputs = len(parts_of(scope.functions[draft.domain, draft.op, ""].body).outputs)
        elif outputs is None and declaration:
            values = [
                ops.Value(constants[name].shape) if name in constants else self._analysis.find(name) for name in names
            ]
            outputs = arguments.usual_output_count(draft.op, declaration, attrs, values)
        return Node(
            draft.name, draft.op, names, self._output_names(draft.name, outputs), attrs, draft.domain
        ), constants

    def _input_names(
        self, node: str, declaration: ops.Declaration | None, inputs: Sequence[Any]
    ) -> tuple[tuple[str, ...], dict[str, Array]]:
        names = [self._current_name(given) if isinstance(given, str) else "" for given in inputs]
        for name in filter(None, names):
            if self._analysis.find(name) is None:
                raise missing_tensor(name)
        known = [self._analysis.find(name) for name in names]
        constants = {}
        for position, given in enumerate(inputs):
            if given is None or isinstance(given, str):
                continue
            slots = declaration.inputs if declaration else ()
            named = position < len(slots) and not slots[position].variadic
            names[position] = self._new_tensor_name(f"{node}/{slots[position].name if named else position}")
            dtype = arguments.literal_dtype(declaration, position, known) if declaration else None
            constants[names[position]] = arguments.constant_array(given, dtype)
        return tuple(names), constants

    def _output_names(self, node: str, outputs: int | Sequence[str] | None) -> tuple[str, ...]:
        if isinstance(outputs, int) and outputs > 0:
            wishes = [node] if outputs == 1 else [f"{node}:{position}" for position in range(outputs)]
            return tuple(map(self._new_tensor_name, wishes))
        names = [outputs] if isinstance(outputs, str) else outputs
        if not isinstance(names, Sequence) or not any(names):
            raise InvalidError(f"outputs= takes their number or their names, not {outputs!r}")
        connected = [self._free_tensor_name(name) for name in names if name]
        if len(set(connected)) < len(connected):
            raise InvalidError(f"two of its outputs have the same name: {connected}")
        return tuple(name or "" for name in names)

    def _add_node(self, node: Node, constants: dict[str, Array]) -> None:
        if (array := constant_of(node)) is not None:
            self._add_constants({node.outputs[0]: arguments.constant_array(array)})
            return
        analysis = self._analysis
        self._add_constants(constants)
        try:
            analysis.record(node, analysis.infer(node))
        except BaseException:
            analysis.forget(node)
            for name in constants:
                del self._parts.constants[name], analysis.values[name], analysis.tensors[name]
            raise
        self._parts.nodes.append(node)

    def _add_constants(self, constants: Mapping[str, Array]) -> None:
        for name, array in constants.items():
            self._parts.constants[name] = array
            self._analysis.define_constant(name, array)

    def _rename(self, old: str, new: str) -> None:
        analysis = self._analysis
        vars(self._parts).update(vars(parts_of(renamed(self, {old: new}))))
        self._former_names[old] = new
        if any(old in read for read in analysis.captures.values()):
            self._analysis = analyse(self, outer=analysis.outer)
        else:
            analysis.values[new], analysis.tensors[new] = analysis.values.pop(old), analysis.tensors.pop(old)
