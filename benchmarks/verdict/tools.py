"""The real converters. Each takes a model's path, the path to write, and feeds to calibrate on."""

import logging
import subprocess
import sys
from functools import partial

import onnx
import onnxruntime

# MNN's commands upload usage data, and its native module does not. That may abort, so it gets a process.
_MNN = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def _mnn(*flags, source, target, samples):
    files = ["-f", source.suffix[1:].upper(), "--modelFile", source, "--MNNModel", target]
    subprocess.run([sys.executable, "-c", _MNN, *files, *flags], capture_output=True, check=True, cwd=target.parent)


def _optimised(source, target, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    onnxruntime.InferenceSession(source, options)


def _slimmed(source, target, samples):
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(source)), target)


def _halved(source, target, samples):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, target)


def _prepared(source, target):
    """Optimised first, as the quantisers' manual says. Scales by channel need opset 13."""
    logging.getLogger().setLevel(logging.ERROR)
    model = onnx.load(source)
    if next(each.version for each in model.opset_import if not each.domain) < 13:
        model = onnx.version_converter.convert_version(model, 13)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 7)
    _optimised(model.SerializeToString(), target, ())
    return onnx.load(target)


def _dynamic(source, target, samples):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    ops = ["Conv", "MatMul", "Gather"]
    quantize_dynamic(_prepared(source, target), target, op_types_to_quantize=ops, weight_type=QuantType.QUInt8)


def _static(form, *, source, target, samples, **options):
    from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static

    class Reader(CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    quantize_static(_prepared(source, target), target, Reader(), QuantFormat[form], **options)


def _four_bits(source, target, samples):
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.version_converter.convert_version(onnx.load(source), 21)
    model.ir_version = 10
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.ERROR)
    quantiser = MatMulNBitsQuantizer(model, block_size=16, is_symmetric=True, quant_format=QuantFormat.QDQ)
    quantiser.process()
    quantiser.model.topological_sort()
    onnx.save(quantiser.model.model, target)


TOOLS = {
    "mnn": partial(_mnn),
    "mnn_fp16": partial(_mnn, "--fp16"),
    "mnn_int8": partial(_mnn, "--weightQuantBits", "8"),
    "basic": _optimised,
    "slim": _slimmed,
    "fp16": _halved,
    "dynamic": _dynamic,
    "qdq": partial(_static, "QDQ"),
    "qdq_channels": partial(_static, "QDQ", per_channel=True),
    "qlinear": partial(_static, "QOperator", op_types_to_quantize=["Conv", "MatMul"], per_channel=True),
    "int4": _four_bits,
}
