"""The plain baseline: `onnx.reference`, one node at a time, and NumPy of our own where that is wrong or slow."""

from dataclasses import replace
from functools import partial

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from opscope_engine.backends.protocol import Kernel
from opscope_engine.backends.reference import (  # noqa: F401
    convolution,
    detection,
    elementwise,
    indexing,
    matmul,
    movement,
    normalization,
    pooling,
    quantization,
    recurrent,
    reduction,
    resize,
    sampling,
)
from opscope_engine.backends.reference.overrides import OVERRIDES, Use
from opscope_engine.errors import InvalidError, OpscopeError, UnsupportedError
from opscope_engine.ops import Call, Value
from opscope_engine.ops.protos import node_proto, type_proto
from opscope_engine.ops.rules.operands import fits
from opscope_engine.tensors import Array, shape_text


class ReferenceBackend:
    def supports(self, call: Call) -> bool:
        return call.domain in ("", "ai.onnx")

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        use, override = Use(call, outputs), OVERRIDES.get(call.op)
        compute = partial(override.compute, use) if override and override.applies(use) else _evaluator(call)
        return partial(_run, compute, use)


def _evaluator(call: Call) -> Kernel:
    if call.op == "CastLike" and (like := call.inputs[1]):
        # Its own implementation lacks some of the attributes.
        attrs = {**call.attrs, "to": type_proto(like).tensor_type.elem_type}
        call = replace(call, op="Cast", attrs=attrs, inputs=call.inputs[:1])
    node = node_proto(call)
    # Types are stated because some ops exist only as functions, whose bodies depend on them.
    inputs = [helper.make_value_info(f"x{at}", type_proto(value)) for at, value in enumerate(call.inputs) if value]
    graph = helper.make_graph([node], call.op, inputs, [helper.make_empty_tensor_value_info(y) for y in node.output])
    try:
        evaluator = ReferenceEvaluator(graph, opsets={"": call.opset})
    except (NotImplementedError, RuntimeError) as error:
        raise UnsupportedError(f"no backend implements it at opset {call.opset}") from error
    return lambda *arrays: list(evaluator.run(None, {f"x{at}": x for at, x in enumerate(arrays) if x is not None}))


def _run(compute: Kernel, use: Use, *inputs: Array | None) -> list[Array | None]:
    # NumPy's order of summation follows the strides, so they are always the same.
    arrays = [None if array is None else np.require(array, requirements=["C", "A"]) for array in inputs]
    if use.call.op == "RoiAlign" and arrays[0] is not None and arrays[2] is not None:
        # `onnx.reference` would let a negative one wrap round.
        indexing.check_range(arrays[2], 0, len(arrays[0]) - 1, "batch index")
    with np.errstate(all="ignore"):
        try:
            result = compute(*arrays)
        except (OpscopeError, MemoryError):
            raise
        except Exception as error:
            raise InvalidError(f"it cannot be computed for these values: {error.__cause__ or error}") from error
        results = [*(result if isinstance(result, list | tuple) else [result]), *[None] * len(use.outputs)]
        return [
            _as_declared(array, value) if wanted else None
            for array, value, wanted in zip(results, use.outputs, use.call.wanted, strict=False)
        ]


def _as_declared(result: Array | None, value: Value) -> Array:
    if result is None:
        raise UnsupportedError("the reference backend does not compute one of its outputs")
    array = np.asarray(result)
    if value.shape is not None and not fits(array.shape, value.shape):
        raise UnsupportedError(
            f"the reference backend gives the shape {shape_text(array.shape)}, not {shape_text(value.shape)}"
        )
    # A view, so that the caller may set flags without touching an input.
    return (array if value.dtype is None else array.astype(value.dtype, copy=False)).view()
