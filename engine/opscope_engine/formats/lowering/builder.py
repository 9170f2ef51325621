"""What a rule reads its ONNX node from, and adds the format's ops to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.decompositions import simpler_form
from opscope_engine.graph import Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.structure import copied, names_in_use, parts_of, unused_name
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.expansion import Expand, Expansion
from opscope_engine.ops.registry import declaration
from opscope_engine.ops.rules.operands import listed, numbers
from opscope_engine.tensors import Array, DType, Shape, as_array, frozen_copy, shape_text

Rule: TypeAlias = Callable[[Any], str | Sequence[str]]
_Rule = TypeVar("_Rule", bound=Rule)

FLOATS, ANY = ("float32",), ()


class Rules:
    """A format's rules by ONNX op. `dtypes` are those of the first input that its runtime has kernels for."""

    def __init__(self, dtypes: Sequence[str] = FLOATS) -> None:
        self.by_op: dict[str, tuple[Rule, Sequence[str]]] = {}
        self._usual_dtypes = dtypes

    def __call__(self, *ops: str, dtypes: Sequence[str] | None = None) -> Callable[[_Rule], _Rule]:
        def register(rule: _Rule) -> _Rule:
            self.by_op |= dict.fromkeys(ops, (rule, self._usual_dtypes if dtypes is None else dtypes))
            return rule

        return register

    def direct(
        self,
        op: str,
        counterpart: str,
        inputs: Callable[[Any], Iterable[Any]] = lambda b: [b.first_input()],
        *,
        dtypes: Sequence[str] | None = None,
        expect: Mapping[str, Any] | None = None,
        **attrs: Any,
    ) -> None:
        """A rule that adds one op. An attribute is a value, or a function of the builder."""

        @self(op, dtypes=dtypes)
        def rule(b: "Builder") -> str:
            b.expect(**expect or {})
            values = {name: value(b) if callable(value) else value for name, value in attrs.items()}
            return b.add(counterpart, *inputs(b), **values)

    def decompose(self, dtypes: Sequence[str] | None = None, **decompositions: Expand) -> None:
        for op, decomposition in decompositions.items():
            self(op, dtypes=dtypes)(lambda b, expand=decomposition: b.decomposed(expand))


class Builder:
    """Builds a net of one format's ops from a net of ONNX's, a node at a time. Tensors go by their names.

    A format declares its ops in `ops/`, subclasses this, and writes one rule for each ONNX op:

        rule = Rules()

        class AcmeBuilder(Builder):
            runtime, domain, rules = "Acme", "acme", rule

        @rule("Neg", dtypes=("float32", "int32"))
        def negative(b: Builder) -> str:
            return b.add("MUL", b.x, b.scalar(-1))

        rule.direct("LeakyRelu", "RELU", slope=attribute("alpha"))
        rule.decompose(Softplus=decompositions.softplus)

    Its writer then saves `lower(AcmeBuilder(net, opsets={"acme": 1}))`; the keywords replace parts of the net.

    A rule reads its node through `op`, `attrs`, `inputs`, `x` (the first input), `y` (the first output), `fixed` and
    `setting`; `operands.py` and `resizing.py` read what several opsets spell differently. `shape` and `dtype` know
    the node's own tensors and constants, but not what `add` returns. The rule returns the tensors that stand for the
    node's outputs, which may be one of its inputs. For a case that is easier said in other ONNX ops it returns
    `b.decomposed(...)`. It refuses with `require`, `expect` or a `FormatError`.

    A rule never meets what `decompositions.simpler_form` rewrites. Nor does it name anything: `lower` gives the
    results and one op the node's names, puts the node's name in a refusal, and checks the shapes and dtypes.

    A subclass may override the methods from `check` on, and add its own, such as for a layout that it tracks.
    """

    runtime: ClassVar[str]
    """The format's name in a refusal."""
    domain: ClassVar[str]
    rules: ClassVar[Rules]

    def __init__(self, net: Net, **changes: Any) -> None:
        self.net, self.analysis = net, current_analysis(net)
        self.parts = parts_of(copied(net, nodes=[], **changes))
        self.values = dict(self.analysis.values)
        self.conversions: set[str] = set()
        """The ops that only change a layout. They do not get a node's name."""
        self._taken = names_in_use(net) | {node.name for node in net.nodes}

    def begin(self, node: Node) -> None:
        self.node = node
        self.made: list[Node] = []
        self._enter(self.analysis.calls[node.name], node.outputs)

    def _enter(self, call: Call, outputs: Sequence[str]) -> None:
        self.call, self.op, self.attrs, self.inputs = call, call.op, call.attrs, call.input_names
        self.outputs, self.x, self.y = outputs, self.input(0), outputs[0]

    def apply(self, call: Call, outputs: Sequence[str]) -> Sequence[str]:
        """The results of the rule for a call: the node's own, or one within its decomposition."""
        outer = self.call, self.outputs
        self._enter(call, outputs)
        if expand := simpler_form(call):
            results: str | Sequence[str] = self.decomposed(expand)
        elif call.op in self.rules.by_op:
            rule, dtypes = self.rules.by_op[call.op]
            self.require_dtype(dtypes)
            results = rule(self)
        else:
            raise FormatError(f"{self.runtime} has no counterpart of this op")
        self._enter(*outer)
        return [results] if isinstance(results, str) else results

    def decomposed(self, expand: Expand) -> str:
        """The result of the ONNX ops that `expand` makes of the node, each by its own rule."""
        inputs = [
            replace(value, data=data) if value and (data := self.known(at)) is not None else value
            for at, value in enumerate(self.call.inputs)
        ]
        expansion = Expansion(replace(self.call, inputs=tuple(inputs)), expand)
        names = dict(zip(expansion.inputs, self.inputs, strict=True))
        names |= {term: self.constant(term.data) for term in expansion.constants}
        for inner in expansion.inner:
            (term,), operands = inner.outputs, tuple(names.get(term, "") for term in inner.call.inputs)  # type: ignore[arg-type]
            is_known = term.data is not None and term.data.dtype != object
            if is_known and self.may_fold(inner.call.op, ()):
                names[term] = self.constant(term.data)
                continue
            self.values[result := self.fresh("result")] = replace(term, data=None) if is_known else term
            call = replace(inner.call, inputs=tuple(map(self.values.get, operands)), input_names=operands)
            (names[term],) = self.apply(call, [result])
            self.values.setdefault(names[term], self.values[result])
        return names[expansion.results[0]]

    def input(self, position: int) -> str:
        """The empty name for one that is left out."""
        return self.inputs[position] if position < len(self.inputs) else ""

    def known(self, position: int) -> Array | None:
        """An input's values, if no run can change them."""
        if (value := self.call.input(position)) is None:
            return None
        data = self.parts.constants.get(self.inputs[position], value.data)
        return None if data is None or data.dtype == object else data

    def fixed(self, position: int) -> Array:
        if (data := self.known(position)) is None:
            raise FormatError(f"{self.runtime} needs its input {position} to be a constant")
        return data

    def setting(self, attribute: str, position: int, default: Any = None) -> Any:
        """What is an attribute in older opsets, and an input in newer ones."""
        return self.fixed(position).tolist() if self.input(position) else self.attrs.get(attribute, default)

    def integers(self, attribute: str, position: int) -> tuple[int, ...]:
        """A setting that is a list. It is empty when left out."""
        values = numbers(listed(self.call, attribute, position))
        return tuple(self.fixed(position).ravel().tolist()) if values is None else values

    def dtype(self, name: str = "") -> DType:
        """Here and below, the tensor is `x` unless another is named."""
        if (dtype := self.values[name or self.x].dtype) is None:
            raise FormatError(f"the dtype of {name or self.x!r} must be known")
        return dtype

    def shape(self, name: str = "") -> Shape:
        if (shape := self.values[name or self.x].shape) is None:
            raise FormatError(f"the rank of {name or self.x!r} must be known")
        return shape

    def rank(self, name: str = "") -> int:
        return len(self.shape(name))

    def sizes(self, name: str = "", start: int = 0) -> tuple[int, ...]:
        """The shape from the axis `start` on, which must be fixed."""
        if (sizes := numbers(self.shape(name)[start:])) is None:
            raise FormatError(
                f"{self.runtime} needs fixed sizes, but {name or self.x!r} is {shape_text(self.shape(name))}. "
                "net.set_tensor(shape=) fixes those of an input."
            )
        return sizes

    def require(self, condition: object, lacking: str) -> None:
        if not condition:
            raise FormatError(f"{self.runtime} has no {lacking}")

    def expect(self, **values: Any) -> None:
        """Each attribute must have this value, or be absent."""
        for name, value in values.items():
            self.require(
                self.attrs.get(name, value) == value, f"counterpart of it with {name}={self.attrs.get(name)!r}"
            )

    def require_dtype(self, dtypes: Sequence[str]) -> None:
        if dtypes and self.dtype().name not in dtypes:
            raise FormatError(f"{self.runtime} has it for {', '.join(dtypes)}, but {self.x!r} is {self.dtype().name}")

    def require_rank(self, rank: int, name: str = "") -> None:
        if (given := self.rank(name)) != rank:
            raise FormatError(f"{self.runtime} has it only for {rank} dimensions, but {name or self.x!r} has {given}")

    def fresh(self, role: str) -> str:
        """A name that no node or tensor has."""
        self._taken.add(name := unused_name(f"{self.node.name}/{role}", self._taken))
        return name

    def scalar(self, value: Any) -> Array:
        return np.array(value, self.dtype())

    def constant(self, value: Any, role: str = "constant") -> str:
        self.store(name := self.fresh(role), as_array(value))
        return name

    def add(self, op: str, *inputs: Any, **attrs: Any) -> str:
        """An op of the format. An input is a tensor's name, or a value for a constant."""
        return self.add_many(op, 1, *inputs, **attrs)[0]

    def add_many(self, op: str, count: int, *inputs: Any, **attrs: Any) -> tuple[str, ...]:
        """An op with `count` outputs."""
        names = tuple(given if isinstance(given, str) else self.constant(given) for given in inputs)
        outputs = tuple(self.fresh(op.lower()) for _ in range(count))
        attrs = declaration(self.domain, op, self.parts.opsets[self.domain]).coerce(attrs)
        self.made.append(self.completed(Node(outputs[0], op, names, outputs, attrs, self.domain)))
        return outputs

    def check(self) -> None:
        """Refuses what the format cannot hold, whatever the op."""

    def first_input(self) -> str:
        """As a direct rule's op reads it, unless the rule says otherwise."""
        return self.x

    def may_fold(self, op: str, outputs: Sequence[str]) -> bool:
        """Whether results that are known already, as sizes often are, may become constants."""
        return True

    def store(self, name: str, array: Array) -> None:
        """Every new constant passes through here."""
        self.parts.constants[name] = array = frozen_copy(array)
        self.values[name] = Value(array.shape, array.dtype, array)

    def completed(self, op: Node) -> Node:
        """A new op, as the format's reader would give it."""
        return op

    def delivered(self, result: str, output: str) -> str:
        """The tensor that is to get the name `output`, made of a rule's result."""
        return result

    def holds(self, dtype: DType | None) -> Sequence[DType | None]:
        """The dtypes that may stand for one of ONNX's."""
        return [dtype]
