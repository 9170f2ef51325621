"""Another format's op, written in core ops. Its shapes, checks, FLOPs and kernels all follow from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, literal_dtype
from opscope_engine.ops.onnx_ops import first_opset
from opscope_engine.ops.own_ops import OWN_DOMAIN, OWN_OPS, OWN_OPSET
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN, PRIMITIVES
from opscope_engine.ops.registry import declaration
from opscope_engine.tensors import DType, Quantization, TensorInfo, as_array

CORE_OPSET = 21
"""The ONNX opset in which expansions are written, whatever the net's own. A younger op is taken as it first came."""


@dataclass(frozen=True, eq=False)
class Term(Value):
    """A tensor within an expansion. Only the node's own inputs have a `quantization`."""

    name: str = ""
    """For messages. A result goes by the name of the first tensor that it is computed from."""
    quantization: Quantization | None = None


@dataclass(frozen=True, eq=False)
class Inner:
    """A core op within an expansion. The inputs of its call are terms."""

    declaration: Declaration
    call: Call
    outputs: tuple[Term, ...]


Expand: TypeAlias = Callable[..., Term | Sequence[Term | None]]
"""Takes the `Expansion`, then the node's inputs by position, with `None` for those that are left out."""


class Expansion:
    """The core ops that one call stands for, in run order."""

    def __init__(self, call: Call, expand: Expand) -> None:
        self.op, self.attrs, self.wanted = call.op, call.attrs, call.wanted
        self.stated = call.stated or (TensorInfo(),) * len(call.wanted)
        """What the net states of each output. A shape here may be stale."""
        quantizations = call.quantizations or (None,) * len(call.inputs)
        self.inputs = tuple(
            None if value is None else Term(value.shape, value.dtype, value.data, name, quantization)
            for value, name, quantization in zip(call.inputs, call.input_names, quantizations, strict=True)
        )
        self.constants: list[Term] = []
        self.inner: list[Inner] = []
        results = expand(self, *self.inputs)
        self.results = (results,) if isinstance(results, Term) else tuple(results)

    def constant(self, value: Any, dtype: DType | None = None) -> Term:
        """An array keeps its dtype. Python numbers take `dtype`, and otherwise float32, int64 or bool."""
        array = as_array(value, dtype).view()
        array.flags.writeable = False
        self.constants.append(term := Term(array.shape, array.dtype, array, "constant"))
        return term

    def add(self, op: str, /, *inputs: Any, outputs: int | None = None, **attrs: Any) -> Any:
        """The result of an ONNX op or a primitive, or with `outputs` a tuple of that many.

        An input is a term, `None` to leave it out, or a value for a constant. An attribute of `None` is left out.
        """
        if op in PRIMITIVES:
            domain, opset, declared = PRIMITIVE_DOMAIN, OWN_OPSET, PRIMITIVES[op]
        else:
            domain, opset = (OWN_DOMAIN, OWN_OPSET) if op in OWN_OPS else ("", max(CORE_OPSET, first_opset(op)))
            declared = declaration(domain, op, opset)
            attrs = declared.complete(declared.coerce(attrs))
        known = [given if isinstance(given, Term) else None for given in inputs]
        terms = tuple(
            given
            if given is None or isinstance(given, Term)
            else self.constant(given, literal_dtype(declared, at, known))
            for at, given in enumerate(inputs)
        )
        names = tuple(term.name if term else "" for term in terms)
        call = Call(op, domain, opset, attrs, terms, names, (True,) * (1 if outputs is None else outputs))
        name = names[0] if names else op
        results = tuple(Term(value.shape, value.dtype, value.data, name) for value in declared.infer(call))
        self.inner.append(Inner(declared, call, results))
        return results[0] if outputs is None else results

    def flops(self) -> int:
        """Work on constants alone is done once, so it does not count."""
        fixed = {term for term in (*self.inputs, *self.constants) if term is None or term.data is not None}
        total = 0
        for inner in self.inner:
            if all(term is None or term in fixed for term in inner.call.inputs):
                fixed.update(inner.outputs)
            else:
                total += inner.declaration.flops(inner.call, inner.outputs)
        return total
