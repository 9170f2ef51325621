"""A call as a kernel of `onnx.reference`."""

from dataclasses import replace

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from opscope_engine.backends.protocol import Kernel
from opscope_engine.backends.reference.overrides import Use
from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.protos import node_proto, type_proto
from opscope_engine.ops.rules.operands import numbers


def evaluator(use: Use) -> Kernel:
    call = use.call
    if all(0 in (output.shape or ()) for output in use.outputs):
        # `onnx.reference` often trips over empty tensors.
        return lambda *arrays: [np.empty(numbers(output.shape) or (), output.dtype) for output in use.outputs]
    if call.op == "CastLike" and (like := call.inputs[1]):
        # Its own implementation lacks some of the attributes.
        attrs = {**call.attrs, "to": type_proto(like).tensor_type.elem_type}
        call = replace(call, op="Cast", attrs=attrs, inputs=call.inputs[:1])
    node = node_proto(call)
    # Types are stated because some ops exist only as functions, whose bodies depend on them.
    inputs = [helper.make_value_info(f"x{at}", type_proto(value)) for at, value in enumerate(call.inputs) if value]
    graph = helper.make_graph([node], call.op, inputs, [helper.make_empty_tensor_value_info(y) for y in node.output])
    try:
        model = ReferenceEvaluator(graph, opsets={"": call.opset})
    except (NotImplementedError, RuntimeError) as error:
        raise UnsupportedError(f"no backend implements it at opset {call.opset}") from error
    return lambda *arrays: list(model.run(None, {f"x{at}": x for at, x in enumerate(arrays) if x is not None}))
