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


def noise(net, count, seed):
    rng = np.random.default_rng(seed)
    return [{name: rng.normal(size=info.shape).astype("f") for name, info in net.inputs.items()} for _ in range(count)]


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
        elif form == "4-bit":
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=16)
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
        _store(net, node.inputs[1], weights, np.abs(weights).max() / 127, np.int8)
    return net


def int16(original, samples):
    """A float TFLite net in the converter's 16x8 scheme: symmetric int16 activations, int8 weights, int64 biases."""
    net, scales = opscope.Net(opset={"tflite": 1}), {}
    every = [name for node in original.nodes for name in node.outputs]
    runs = [opscope.Session(original.cut(outputs=every)).run(feeds) | feeds for feeds in samples]
    for name in runs[0]:
        scales[name] = max(np.abs(run[name]).max() for run in runs) / 32767
    [(name, info)] = original.inputs.items()
    net.input(name, info.shape, "int16")
    net.set_tensor(name, quantization=opscope.Quantization(scales[name], 0))
    names = {name: name}
    for node in original.nodes:
        inputs = [names.get(name, original.constants.get(name)) for name in node.inputs]
        if node.op in ("CONV_2D", "FULLY_CONNECTED"):
            step = np.abs(inputs[1]).max() / 127
            for slot, scale, dtype in ((1, step, np.int8), (2, step * scales[node.inputs[0]], np.int64)):
                values, inputs[slot] = inputs[slot], net.constant(node.inputs[slot], inputs[slot])
                _store(net, inputs[slot], values, scale, dtype)
        [result] = node.outputs
        if node.op in ("RESHAPE", "AVERAGE_POOL_2D", "SOFTMAX"):
            scales[result] = 2**-15 if node.op == "SOFTMAX" else scales[node.inputs[0]]
        stated = opscope.Quantization(scales[result], 0)
        names[result] = net.add(node.op, *inputs, domain="tflite", name=node.name, check=False, **node.attrs)
        net.set_tensor(names[result], dtype="int16", quantization=stated)
    net.output(names[result], *original.outputs)
    return net


def _store(net, name, values, scale, dtype):
    net.set_constants({name: np.rint(values.astype(float) / scale).astype(dtype)})
    net.set_tensor(name, quantization=opscope.Quantization(scale, 0))
