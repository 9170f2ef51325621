"""The edit that keeps one layer of a net in float, with neither its original nor samples."""

from opscope_engine.analysis.quantisation.lifting import lift_alone
from opscope_engine.analysis.quantisation.plan import Plan, with_floats
from opscope_engine.analysis.quantisation.repair.writing import net_of
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net, Node

_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QUANTIZE", "DEQUANTIZE", "Cast")
_INTEGER_OPS = ("QLinear", "QGemm", "MatMulInteger", "ConvInteger", "MatMulNBits", "MatMulBnb4", "GatherBlockQuantized")


def is_quantised(net: Net, node: Node) -> bool:
    """Whether a node of ONNX or TFLite computes with rounded operands. It is quick, for a form to ask."""
    if node.op in _CONVERSIONS or node.domain not in ("", "com.microsoft", "tflite"):
        return False
    infos = [net.tensors[name] for name in node.inputs if name in net.tensors]
    if node.op.startswith(_INTEGER_OPS) or any(info.dtype == "float16" for info in infos):
        return True
    if node.domain == "tflite":
        return any(info.quantization and info.dtype is not None and info.dtype.kind in "iu" for info in infos)
    # A product's first input may be rounded for other readers; its weights tell.
    operands = node.inputs[1:2] if node.op in ("Conv", "ConvTranspose", "Gemm", "MatMul") else node.inputs
    return any(each.op == "DequantizeLinear" and each.outputs[0] in operands for each in net.nodes)


def kept_in_float(net: Net, layer: str) -> Net:
    for name, problem in net.problems.items():
        raise InvalidError(f"mend node {name!r} first: {problem}")
    model = lift_alone(net.copy())
    if layer not in model.nodes:
        raise InvalidError(f"node {layer!r} is no layer of its own, or no output depends on it")
    return net_of(model, with_floats(model, Plan(), [layer]))
