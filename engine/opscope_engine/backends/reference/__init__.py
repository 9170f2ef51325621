"""The plain baseline: `onnx.reference`, one node at a time."""

from onnx.reference import ReferenceEvaluator

from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops import Call, Value
from opscope_engine.ops.protos import node_proto


class ReferenceBackend:
    def supports(self, call: Call) -> bool:
        return call.domain in ("", "ai.onnx")

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        evaluator = ReferenceEvaluator(node_proto(call), opsets={"": call.opset})
        return lambda *inputs: evaluator.run(None, {f"x{at}": x for at, x in enumerate(inputs) if x is not None})
