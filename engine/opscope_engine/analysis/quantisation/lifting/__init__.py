"""From a quantised net to a `Model`.

`qdq` reads ONNX's pairs of QuantizeLinear and DequantizeLinear, into which `operators` first turns its integer ops.
`stated` reads the formats that state a scale on each tensor, and `mnn` MNN's two forms of int8.
`originals` finds the float weights.
"""

from opscope_engine.analysis.quantisation.lifting.mnn import lift_mnn
from opscope_engine.analysis.quantisation.lifting.originals import with_originals
from opscope_engine.analysis.quantisation.lifting.qdq import lift_onnx
from opscope_engine.analysis.quantisation.lifting.stated import lift_stated
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.graph import Net


def lift(net: Net, original: Net) -> Model:
    for which, each in (("quantised", net), ("original", original)):
        for name, problem in each.problems.items():
            raise InvalidError(f"the {which} model cannot run past its node {name!r}: {problem}")
    if _has_rounded_activations(original):
        raise InvalidError("the original is quantised itself. Give the quantised model first, and the float one last")
    model = with_originals(_lifted(net, original), original)
    if not model.activations and not model.weights:
        raise InvalidError(
            f"nothing in {net.name!r} is quantised: it has no scales, no float16, "
            "and no weights that are a rounding of the original's"
        )
    for name, problem in model.net.problems.items():
        raise UnsupportedError(
            f"node {name!r} ({model.nodes[name].op}) has no float form to measure against: {problem}"
        )
    return model


def lift_alone(net: Net) -> Model:
    """With no original, the rounded weights are the best that there are."""
    return with_originals(_lifted(net, Net()), Net())


def _lifted(net: Net, original: Net) -> Model:
    domains = {node.domain for node in net.nodes}
    if "paddle" in domains:
        raise UnsupportedError("the quantisation of a Paddle-Lite model cannot be studied; `compare` ranks its losses")
    if "mnn" in domains:
        return lift_mnn(net, original)
    return lift_stated(net) if domains & {"tflite", "armnn"} else lift_onnx(net)


def _has_rounded_activations(net: Net) -> bool:
    if any(
        node.op in ("QuantizeLinear", "DynamicQuantizeLinear", "FloatToInt8") or "int8Range" in node.attrs
        for node in net.nodes
    ):
        return True
    infos = [net.tensors.get(name) for node in net.nodes for name in node.outputs]
    return any(info and info.quantization and info.dtype is not None and info.dtype.kind in "iu" for info in infos)
