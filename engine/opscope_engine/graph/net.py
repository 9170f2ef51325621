"""A net: what can be asked of it, and the surgery that can be done on it. `builder` has the methods that grow it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from types import EllipsisType, MappingProxyType
from typing import Any, Self

from opscope_engine import ops
from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.graph import arguments, drafting, surgery
from opscope_engine.graph.builder import at_node
from opscope_engine.graph.drafting import NodeBuilder
from opscope_engine.graph.editing import edit
from opscope_engine.graph.history import History
from opscope_engine.graph.inference import analyse, compatible, completed
from opscope_engine.graph.mends import Mend, Mendable, current_fits, find_mends
from opscope_engine.graph.signatures import signatures_of
from opscope_engine.graph.sizes import overruling_input
from opscope_engine.graph.structure import Node, Parts, copied, parts_of
from opscope_engine.graph.summary import summary_html
from opscope_engine.tensors import Dim, Quantization, TensorInfo

DEFAULT_OPSET = 21
"""New enough for the ops of today's models, and old enough for the runtimes in the field."""


class Net(Mendable):
    """A model: inputs, constants, nodes and outputs. Tensors and nodes are known by their names.

    `opset` is the version of ONNX's ops, or a version for each op domain. Give `outer` to build a subgraph for `If`,
    `Loop` or `Scan`: it then has the outer net's opsets, and its nodes may read the outer net's tensors.

    An edit works whole or changes nothing. One that makes a node refuses it if it cannot work, unless `check=False`.
    Other nodes that an edit breaks are listed in `problems`.
    """

    def __init__(
        self, name: str = "net", *, opset: int | Mapping[str, int] = DEFAULT_OPSET, outer: "Net | None" = None
    ) -> None:
        opsets = dict(opset) if isinstance(opset, Mapping) else {"": opset}
        for domain, version in opsets.items():
            known = range(1, 2**31) if domain else range(ops.OLDEST_OPSET, ops.NEWEST_OPSET + 1)
            if not isinstance(domain, str) or not isinstance(version, Integral) or version not in known:
                raise UnsupportedError(f"an opset must be from {known[0]} to {known[-1]}, not {version!r}")
        if outer is not None and not isinstance(outer, Net):
            raise InvalidError(f"outer= takes the Net that will hold this subgraph, not {outer!r}")
        parts = Parts(arguments.checked_name(name, "a net"), opsets={key: int(at) for key, at in opsets.items()})
        super().__init__(parts)
        self._detached = True
        if outer is not None:
            parts.opsets, parts.functions, parts.nested = dict(outer.opsets), outer._parts.functions, True
            self._analysis = analyse(self, outer=outer._analysis.visible)
            self._history = History(former_names=outer._history.former_names)

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        """The tensors that a run returns."""
        inferred, declared, unknown = self._analysis.tensors, self._parts.declared, TensorInfo()
        return {
            name: completed(inferred.get(name) or declared.get(name, unknown), declared.get(name, unknown))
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

    @property
    def signatures(self) -> list[str]:
        """The entry points of its TFLite model, for `load(path, signature=)`."""
        return list(signatures_of(self).keys)

    @property
    def signature(self) -> str | None:
        """The one of `signatures` that this net is."""
        return signatures_of(self).opened

    def mends(self) -> list[Mend]:
        """The reshapes, resizes and slices whose hard-coded sizes no longer fit the inputs, each with its remedy."""
        return find_mends(self)

    def copy(self) -> Self:
        """A net that can be edited without changing this one. The weights are shared."""
        twin = copied(self)
        twin._history, twin._detached = self._history, True
        return twin

    def cut(self, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Self:
        """A new net: the part that computes `outputs` from `inputs`. Inputs of this net that it needs stay too."""
        fed = [drafting.existing(self, name) for name in arguments.listed_names(inputs, "inputs=")]
        returned = [drafting.existing(self, name) for name in arguments.listed_names(outputs, "outputs=")]
        if not returned and not self._parts.outputs:
            raise InvalidError("the net has no outputs, so say where the cut ends with outputs=")
        part = self.copy()
        infos = {name: self._analysis.tensors.get(name, TensorInfo()) for name in fed}
        part._commit(surgery.cut(self, infos, returned or self._parts.outputs))
        tensors = {key: names for key, names in (("inputs", fed), ("outputs", returned)) if names}
        part._history = self._history.after("cut", (), tensors)
        return part

    @edit
    def insert(
        self,
        tensor: str,
        op: str,
        /,
        *inputs: Any,
        name: str | None = None,
        domain: str = "",
        readers: Sequence[str] | None = None,
        check: bool = True,
        **attrs: Any,
    ) -> str:
        """Put a new node on a tensor: it reads that and `inputs`, and those who read the tensor get its output.

        `readers` limits that to the nodes named or, if empty, to the net's output of that name. An output keeps its
        name, so the tensor behind it gets another. Returns the name of the new node's first output.
        """
        tensor, name = drafting.existing(self, tensor), drafting.node_name(self, name, op)
        chosen = [surgery.node_named(self, node) for node in arguments.listed_names(readers, "readers=")]
        for node in chosen:
            if tensor not in surgery.reads(node):
                raise InvalidError(f"node {node.name!r} does not read {tensor!r}")
        with at_node(name, op):
            draft = NodeBuilder.new(self, name, op, domain)
            draft.set_attrs(attrs)
            draft.set_inputs([tensor, *inputs])
            draft.set_outputs(None)
            spare = drafting.fresh(self, f"{name}/input", draft.constants)
            names = None if readers is None else [node.name for node in chosen]
            graph, draft.node, position = surgery.opened_for(self, draft.node, names, spare)
            joined = draft.joined(graph, position)
            surgery.refuse_cycle(joined, draft.node)
            self._commit(joined, name if check else None, rewired=True)
        return draft.node.outputs[0]

    @edit
    def replace(
        self,
        node: str,
        op: str,
        /,
        *inputs: Any,
        domain: str = "",
        outputs: int | Sequence[str] | None = None,
        check: bool = True,
        **attrs: Any,
    ) -> None:
        """Give a node another op and attributes. It keeps its name, its outputs and, if none are given, its inputs."""
        old = surgery.node_named(self, node)
        with at_node(old.name, op):
            draft = NodeBuilder.new(self, old.name, op, domain)
            draft.node = replace(draft.node, outputs=old.outputs)
            draft.set_attrs(attrs)
            draft.set_inputs(inputs or old.inputs[: draft.most("inputs")])
            draft.set_outputs(draft.kept_output_count() if outputs is None else outputs)
            self._rework(old, draft, check)

    @edit
    def set_attrs(self, node: str, /, *, check: bool = True, **attrs: Any) -> None:
        """Change some of a node's attributes. `None` takes one away."""
        old = surgery.node_named(self, node)
        with at_node(old.name, old.op):
            draft = NodeBuilder.of(self, old)
            draft.set_attrs(attrs)
            if overruling := overruling_input(self, draft.node, attrs):
                draft.set_inputs([overruling[1] if at == overruling[0] else name for at, name in enumerate(old.inputs)])
            self._rework(old, draft, check)

    @edit
    def connect(self, node: str, slot: int | str, tensor: Any, *, check: bool = True) -> None:
        """Set a node's input, by position or name, to a tensor, to an array as a new constant, or to `None`."""
        old = surgery.node_named(self, node)
        with at_node(old.name, old.op):
            draft = NodeBuilder.of(self, old)
            position = draft.slot(slot)
            inputs = [*old.inputs, *[None] * (position + 1 - len(old.inputs))]
            inputs[position] = drafting.existing(self, tensor) if isinstance(tensor, str) else tensor
            while inputs and (inputs[-1] is None or (isinstance(inputs[-1], str) and not inputs[-1])):
                inputs.pop()
            draft.set_inputs(inputs)
            self._rework(old, draft, check)

    @edit
    def remove(self, node: str) -> None:
        """Remove a node, and weights that only it read. If it has one other input, its readers get that instead."""
        self._commit(surgery.without_node(self, surgery.node_named(self, node)), rewired=True)

    @edit
    def remove_tensor(self, name: str) -> None:
        """Remove an input or a constant. The slots that read it are left unconnected."""
        name = drafting.existing(self, name)
        if name not in self._parts.inputs and name not in self.constants:
            raise InvalidError(f"{name!r} is no input or constant; remove the node that computes it")
        self._commit(surgery.without_tensors(self, [name]))

    @edit
    def remove_output(self, name: str) -> None:
        """Stop returning a tensor. The nodes that compute it stay."""
        if name not in self._parts.outputs:
            raise InvalidError(f"the net has no output {name!r}")
        draft = copied(self, outputs=[other for other in self._parts.outputs if other != name])
        if name in (declared := parts_of(draft).declared):
            declared[name] = replace(declared[name], binding_id=None)
        self._commit(draft)

    @edit
    def rename(self, node: str, name: str) -> None:
        """Give a node another name."""
        old = surgery.node_named(self, node)
        if name != old.name:
            self._adopt(parts_of(surgery.with_node_renamed(self, old, drafting.node_name(self, name, old.op))))
            fits = {name if key == old.name else key: fit for key, fit in self._history.fits.items()}
            self._history = replace(self._history, fits=fits)

    @edit
    def rename_tensor(self, tensor: str, name: str) -> None:
        """Give a tensor another name, wherever it is read."""
        tensor = tensor if tensor in self._parts.outputs else drafting.existing(self, tensor)
        if name != tensor:
            self._rename(tensor, drafting.free(self, name))

    @edit
    def set_constants(self, values: Mapping[str, Any]) -> None:
        """Change weights, by name. Python numbers take the dtype that the weight has."""
        if not isinstance(values, Mapping):
            raise InvalidError(f"set_constants takes a mapping of names to arrays, not a {type(values).__name__}")
        constants = dict(self.constants)
        for name, value in values.items():
            if name not in constants:
                raise InvalidError(f"the net has no constant {name!r}")
            constants[name] = arguments.constant_array(value, constants[name].dtype)
        self._commit(copied(self, constants=constants))

    @edit
    def set_tensor(
        self,
        name: str,
        *,
        shape: Sequence[Dim] | EllipsisType | None = ...,
        dtype: Any = ...,
        quantization: Quantization | EllipsisType | None = ...,
        binding_id: int | EllipsisType | None = ...,
    ) -> None:
        """Change an input's shape or dtype, any tensor's quantisation, or the binding id of an input or output.

        For a computed tensor, `shape` and `dtype` only fill in what cannot be inferred. After a change of shape,
        `mends` lists the nodes that no longer fit.
        """
        parts = parts_of(draft := copied(self))
        name = name if name in parts.outputs else drafting.existing(self, name)
        is_input = name in parts.inputs
        infos = parts.inputs if is_input else parts.declared
        old = infos.get(name, TensorInfo())
        if binding_id not in (..., None) and not is_input and name not in parts.outputs:
            raise InvalidError(f"{name!r} is no input or output, so it cannot have a binding id")
        stated = TensorInfo(
            old.shape if shape is ... else arguments.checked_shape(shape),
            old.dtype if dtype is ... else arguments.checked_dtype(dtype),
        )
        if not is_input:
            given = TensorInfo(None if shape is ... else stated.shape, None if dtype is ... else stated.dtype)
            self._refuse_contradiction(name, given)
        described = self._described(
            name,
            stated if is_input else self._analysis.tensors.get(name, stated),
            parts.inputs if is_input else self._stated_outputs(),
            old.quantization if quantization is ... else quantization,
            old.binding_id if binding_id is ... else binding_id,
        )
        infos[name] = replace(described, shape=stated.shape, dtype=stated.dtype)
        fits = current_fits(self) if is_input and shape is not ... else self._history.fits
        self._commit(draft, stated=[name])
        self._history = replace(self._history, fits=fits)

    def _refuse_contradiction(self, name: str, given: TensorInfo) -> None:
        inferred = self._analysis.tensors.get(name, given)
        is_hearsay = any(name in node.outputs and node.name in self._analysis.problems for node in self.nodes)
        if not is_hearsay and not compatible(given, inferred):
            # Another format's op may give whatever dtype is stated for its output.
            stated = replace(self._parts.declared.get(name, TensorInfo()), dtype=given.dtype)
            trial = copied(self, declared={**self._parts.declared, name: stated})
            if compatible(given, analyse(trial, outer=self._analysis.outer).tensors[name]):
                return
            remedy = "Change it with set_constants" if name in self.constants else "Change what it is computed from"
            raise ShapeError(f"{name!r} is {inferred}, so it cannot be {given}. {remedy}.")

    def _rework(self, old: Node, draft: NodeBuilder, check: bool) -> None:
        graph = surgery.without_tensors(draft.joined(self), {*filter(None, old.outputs)} - {*draft.node.outputs})
        surgery.refuse_cycle(graph, draft.node)
        self._commit(surgery.without_orphans(graph, old), old.name if check else None, rewired=True)

    def _repr_html_(self) -> str:
        return summary_html(self._analysis)

    def __repr__(self) -> str:
        def listed(tensors: Mapping[str, TensorInfo]) -> str:
            return ", ".join(f"{name!r} {info}" for name, info in tensors.items()) or "nothing"

        count, faulty = len(self._parts.nodes), len(self._analysis.problems)
        nodes = f"{count} node{'' if count == 1 else 's'}" + (f" ({faulty} cannot work)" if faulty else "")
        return f"<Net {self.name!r}: {nodes}, from {listed(self.inputs)} to {listed(self.outputs)}>"
