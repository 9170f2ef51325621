"""Small float nets, what real quantisers make of them, and the real runtimes' judgement."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from PIL import Image

import opscope
from tests.corpus import shared_path


def cnn(uneven=1.0, bias=0.1):
    """`uneven` is by how much the first channel of `c1`'s result outgrows the rest; `c2` takes that back."""
    rng, net = np.random.default_rng(0), opscope.Net("cnn", opset=17)

    def conv(x, name, inputs, outputs, gains=1.0, losses=1.0):
        weights = rng.normal(0, (2 / 9 / inputs) ** 0.5, (outputs, inputs, 3, 3))
        weights = weights * np.reshape(gains, (-1, 1, 1, 1)) / np.reshape(losses, (-1, 1, 1))
        biases = rng.normal(0, bias, outputs) * gains
        return net.add("Conv", x, weights.astype("f"), biases.astype("f"), pads=[1] * 4, name=name)

    sizes = np.array([uneven] + [1.0] * 7)
    x = net.add("Relu", conv(net.input("x", (1, 3, 12, 12), "float32"), "c1", 3, 8, gains=sizes), name="r1")
    x = net.add("Relu", conv(x, "c2", 8, 8, losses=sizes), name="r2")
    x = net.add("Add", x, conv(x, "c3", 8, 8), name="add")
    x = net.add("Flatten", net.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], name="pool"), name="flat")
    weights, biases = rng.normal(0, 0.06, (16, 288)), rng.normal(0, 0.1, 16)
    net.output(net.add("Gemm", x, weights.astype("f"), biases.astype("f"), transB=1, name="fc"), "y")
    return net


def stream(outlier=300.0):
    """Four residual blocks. `outlier` makes one channel of the stream huge; no layer's weights read that one."""
    rng, net = np.random.default_rng(1), opscope.Net("stream", opset=17)

    def dense(x, name, outputs=32):
        weights = rng.normal(0, 0.1, (32, outputs)).astype("f")
        weights[0] = 0
        return net.add("MatMul", x, weights, name=name)

    offsets = np.zeros(32, "f")
    offsets[0] = outlier
    x = net.add("Add", net.input("x", (1, 6, 32), "float32"), offsets, name="embed")
    for block in range(4):
        x = net.add("Add", x, dense(net.add("Tanh", x, name=f"tanh{block}"), f"dense{block}"), name=f"add{block}")
    net.output(dense(net.add("Tanh", x, name="tanh") if outlier else x, "head", 8), "y")
    return net


def embedding():
    """Rows of a table, and a product."""
    rng, net = np.random.default_rng(2), opscope.Net("embedding", opset=21)
    table, weights = rng.normal(size=(20, 32)).astype("f"), rng.normal(size=(32, 16)).astype("f")
    rows = net.add("Gather", table, net.input("ids", (1, 6), "int64"), name="table")
    net.output(net.add("MatMul", rows, weights, name="head"), "y")
    return net


def noise(net, count, seed):
    rng = np.random.default_rng(seed)

    def drawn(info):
        return rng.integers(20, size=info.shape) if info.dtype.kind == "i" else rng.normal(size=info.shape).astype("f")

    return [{name: drawn(info) for name, info in net.inputs.items()} for _ in range(count)]


def crops(count, seed):
    """For the corpus's ResNet-8."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        photo = _photos()[rng.integers(4)]
        side = int(min(photo.size) * rng.uniform(0.3, 1))
        x, y = (int(rng.integers(size - side + 1)) for size in photo.size)
        found.append({"input_1": np.asarray(photo.crop((x, y, x + side, y + side)).resize((32, 32)), "f")[None]})
    return found


@cache
def _photos():
    return [Image.open(path).convert("RGB").reduce(2) for path in sorted(shared_path("corpus/photos").glob("*.jpg"))]


def mnist():
    return opscope.load(shared_path("corpus/onnx/mnist/model.onnx"))


def resnet8(softmax=True):
    """With the softmax, the few samples that lie between two classes make nearly all the error."""
    nets = [opscope.load(shared_path(f"corpus/tflite/resnet8_{kind}/model.tflite")) for kind in ("int8", "float")]
    return nets if softmax else [net.cut(outputs=[net.nodes[-1].inputs[0]]) for net in nets]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantised(net, form="qdq", samples=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
        opscope.save(net, source)
        if form == "dynamic":
            quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8, **options)
        elif form in ("4-bit", "nf4"):
            from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            if form == "nf4":
                quantiser = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 16)
            else:
                quantiser = MatMulNBitsQuantizer(
                    onnx.load(source), block_size=16, op_types_to_quantize=("MatMul", "Gather")
                )
            quantiser.process()
            onnx.save(quantiser.model.model, target)
        elif form == "float16":
            from onnxruntime.transformers.float16 import convert_float_to_float16

            onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)
        else:
            if form == "qoperator":
                unsigned = quantization.QuantType.QUInt8
                options |= {"quant_format": quantization.QuantFormat.QOperator}
                options |= {"activation_type": unsigned, "weight_type": unsigned}
            quantization.quantize_static(source, target, Reader(samples or noise(net, 16, 0)), **options)
        return opscope.load(target.read_bytes())


def study(net, samples, original, **options):
    return opscope.sensitivity(net, samples, original, progress=False, threads=1, **options)


def sqnr(got, right):
    got, right = np.asarray(got, float), np.asarray(right, float)
    with np.errstate(divide="ignore"):
        return 10 * np.log10(np.square(right).sum() / np.square(got - right).sum())


def onnxruntime_sqnr(net, original, samples):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without VNNI, the default uint8 x int8 kernels saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    sessions = [onnxruntime.InferenceSession(opscope.serialize(each, "onnx"), options) for each in (net, original)]
    return sqnr(*([session.run(None, feeds)[0] for feeds in samples] for session in sessions))


def dynamic_range(original):
    """A float TFLite net with int8 weights under one scale, as the converter's `Optimize.DEFAULT` stores them."""
    net = original.copy()
    for node in (node for node in net.nodes if node.op in ("CONV_2D", "FULLY_CONNECTED")):
        weights = net.constants[node.inputs[1]]
        _store(net, node.inputs[1], weights, np.abs(weights).max() / 127, 0, np.int8)
    return net


def float16(original):
    """A float TFLite net whose weights are float16, each behind a DEQUANTIZE, as the converter stores them."""
    net, names = opscope.Net(opset={"tflite": 1}), {}
    for name, info in original.inputs.items():
        names[name] = net.input(name, info.shape, info.dtype)
    for node in original.nodes:
        inputs = [names.get(name, original.constants.get(name)) for name in node.inputs]
        if node.op in ("CONV_2D", "FULLY_CONNECTED"):
            inputs[1:] = [net.add("DEQUANTIZE", each.astype(np.float16), domain="tflite") for each in inputs[1:]]
        names[node.outputs[0]] = net.add(node.op, *inputs, domain="tflite", name=node.name, **node.attrs)
    net.output(names[node.outputs[0]], *original.outputs)
    return net


def static(original, samples, dtype):
    """A float TFLite net in the converter's symmetric 16x8 scheme, or in its older uint8 one."""
    net, is_wide = opscope.Net(opset={"tflite": 1}), dtype == "int16"

    def grid(values, most):
        low, high = min(np.min(values), 0), max(np.max(values), 0)
        return (max(-low, high) / most, 0) if is_wide else ((high - low) / 255, round(-low * 255 / (high - low)))

    every = [name for node in original.nodes for name in node.outputs]
    runs = [opscope.Session(original.cut(outputs=every)).run(feeds) | feeds for feeds in samples]
    grids = {name: grid([run[name] for run in runs], 32767) for name in runs[0]}
    [(name, info)] = original.inputs.items()
    net.input(name, info.shape, dtype)
    net.set_tensor(name, quantization=opscope.Quantization(*grids[name]))
    names = {name: name}
    for node in original.nodes:
        inputs = [names.get(name, original.constants.get(name)) for name in node.inputs]
        if node.op in ("CONV_2D", "FULLY_CONNECTED"):
            kernel = grid(inputs[1], 127)
            stated = (
                (*kernel, "int8" if is_wide else "uint8"),
                (kernel[0] * grids[node.inputs[0]][0], 0, "int64" if is_wide else "int32"),
            )
            for slot, each in enumerate(stated, 1):
                values, inputs[slot] = inputs[slot], net.constant(node.inputs[slot], inputs[slot])
                _store(net, inputs[slot], values, *each)
        [result] = node.outputs
        if node.op in ("RESHAPE", "AVERAGE_POOL_2D"):
            grids[result] = grids[node.inputs[0]]
        names[result] = net.add(node.op, *inputs, domain="tflite", name=node.name, check=False, **node.attrs)
        net.set_tensor(names[result], dtype=dtype, quantization=opscope.Quantization(*grids[result]))
    net.output(names[result], *original.outputs)
    return net


def _store(net, name, values, scale, zero, dtype):
    steps = np.clip(np.rint(values.astype(float) / scale) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max)
    net.set_constants({name: steps.astype(dtype)})
    net.set_tensor(name, quantization=opscope.Quantization(scale, zero))
