"""A plan as a net in the file's own format."""

from opscope_engine.analysis.quantisation.model import ONNX, QDQ, TFLITE, Model
from opscope_engine.analysis.quantisation.plan import Plan
from opscope_engine.analysis.quantisation.repair.qdq_writer import write_qdq
from opscope_engine.analysis.quantisation.repair.splicing import splice
from opscope_engine.errors import UnsupportedError
from opscope_engine.formats import serialize
from opscope_engine.graph import Net


def is_writable(model: Model) -> bool:
    return model.form in (QDQ, TFLITE, ONNX)


def check_writable(model: Model) -> None:
    if not is_writable(model):
        raise UnsupportedError(f"a model in {model.form} can be ranked, but not changed; that takes ONNX or TFLite")


def net_of(model: Model, plan: Plan) -> Net:
    check_writable(model)
    if not (plan.grids or plan.weights or plan.widened or plan.floats):
        return model.file.copy()
    return write_qdq(model, plan) if model.form == QDQ else splice(model, plan)


def caveat(model: Model, plan: Plan) -> str:
    """With a scale for each channel, far more weights are near ±127, and two products of those overflow 16 bits."""
    stored = (each.stored for each in plan.weights.values() if each.grid and each.grid.axis is not None)
    if model.form == TFLITE or not any(
        each is not None and each.dtype == "int8" and each.max() > 64 for each in stored
    ):
        return ""
    return (
        "On x86 without VNNI, set ONNX Runtime's session option session.x64quantprecision to 1: "
        "its default kernels saturate on these weights."
    )


def file_of(model: Model, net: Net) -> tuple[str, bytes]:
    """The suffix, and the contents."""
    suffix = "tflite" if model.form == TFLITE else "onnx"
    return suffix, serialize(net, suffix)
