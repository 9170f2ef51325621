"""Whatever the canvas calls ready gives the same values in the format's own runtime."""

import random
from contextlib import suppress
from itertools import takewhile

import numpy as np
import onnxruntime
import pytest

import opscope
from opscope_engine.errors import FormatError
from tests.corpus import shared_path
from tests.formats.mnn import real_mnn
from tests.formats.tflite.litert import run_on_litert
from tests.views.editor.hand import Refused, end

OPS = {
    "": "Relu Sigmoid Tanh Softmax Abs Conv MaxPool",
    "tflite": "SOFTMAX LOG_SOFTMAX LOGISTIC TANH L2_NORMALIZATION RELU RELU6 HARD_SWISH MAX_POOL_2D QUANTIZE",
    "mnn": "ReLU ReLU6 Sigmoid TanH Softmax Pooling Convolution",
}
SEEDS = range(2)
TRUNKS = {
    "onnx/squeezenet_int8_qdq": "DequantizeLinear",
    "onnx/ultraface_slim_qlinear": "QLinearConv",
    "tflite/mobilenet_v1_025_uint8": "CONV_2D",
    "mnn/wild_ultraface_slim320_quant": "ConvInt8",
}
"""Models of which only the first layers are edited: as far as the third of these ops."""


def model(name):
    return next(shared_path(f"corpus/{name}").glob("model.*"))


def trunk(name):
    """On a small picture."""
    net = opscope.load(model(name))
    layers = [node for node in net.nodes if node.op == TRUNKS[name] and node.inputs[0] not in net.constants]
    net = net.cut(outputs=layers[2].outputs)
    [(image, info)] = net.inputs.items()
    net.set_tensor(image, shape=[min(size, 24) for size in info.shape])
    if name.startswith("mnn"):  # Its int8 tensors are not fit to be outputs.
        [stored] = net.outputs
        scales = np.full(net.tensors[stored].shape[1], 0.1, np.float32)
        net.remove_output(stored)
        net.output(net.add("Int8ToFloat", stored, scales, domain="mnn"), "real")
    return net


def on_onnxruntime(path, feeds):
    """Op by op where there are QDQ pairs, since its fusions of them round otherwise."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    # Without VNNI, the default uint8 x int8 kernels saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def feeds_for(net, seed=0):
    generator, feeds = np.random.default_rng(seed), {}
    for name, info in net.inputs.items():
        shape = [size if isinstance(size, int) else 2 for size in info.shape]
        feeds[name] = generator.uniform(*((-1, 1) if info.dtype.kind == "f" else (0, 127)), shape).astype(info.dtype)
    return feeds


def real(net, outputs):
    [(name, stored)] = outputs.items()
    pairs = net.outputs[name].quantization
    return pairs.scale[0] * (stored.astype(float) - pairs.zero_point[0])


def random_edit(hand, generator):
    net = hand.net
    node = generator.choice([node for node in net.nodes if not set(node.inputs) <= {"", *net.constants}])
    place, op = ("node", node.name), generator.choice(OPS[node.domain].split())
    hand.choose(place)
    match generator.choice(["insert", "insert", "delete", "replace", "return", "duplicate", "batch"]):
        case "insert":
            hand.send("insert", op=op, domain=node.domain, at=[0, 0], tensor=node.outputs[0], into=None)
        case "delete":
            hand.send("delete")
        case "replace":
            hand.type("Node/op", op)
        case "return":
            hand.connect(place, ("output", generator.choice(list(net.outputs))))
        case "duplicate":
            hand.send("copy")
            hand.send("paste", at=None)
            [copy] = hand.canvas._chosen
            for slot, tensor in enumerate(node.inputs):
                if tensor and tensor not in net.constants:
                    net.connect(copy[1], slot, tensor, check=False)
            hand.add("Output")
        case "batch":
            name, info = next(iter(net.inputs.items()))
            net.set_tensor(name, shape=(generator.choice([2, "batch"]), *info.shape[1:]))
    hand.send("mend", node=None)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "name",
    [
        "onnx/mnist",
        "tflite/resnet8_float",
        "tflite/resnet8_int8",
        "tflite/micro_speech_int8",
        "tflite/hello_world_int8",
        "mnn/tiny_conv",
        "mnn/tiny_conv_int8",
        *TRUNKS,
    ],
)
def test_random_edits_that_are_ready_and_saved_hold_in_the_real_runtime(hand_on, tmp_path, name, seed):
    hand = hand_on(trunk(name) if name in TRUNKS else model(name))
    generator, saved = random.Random(f"{name}{seed}"), []
    # Most edits leave an int8 net unready, so it takes more of them.
    for step in takewhile(lambda step: step < 8 or len(saved) < 3, range(40)):
        before, path = hand.net.copy(), tmp_path / f"{step}{model(name).suffix}"
        with suppress(Refused):
            random_edit(hand, generator)
            if hand.status["checked"] and not hand.status["lackCount"] and not hand.canvas._mends:
                assert hand.send("save", path=str(path), sure=False) == {"done": f"Saved {path}"}
                saved.append((path, feeds_for(hand.net, step), hand.net.copy()))
                continue
        while opscope.diff(before, hand.net):
            hand.send("undo")
    assert len(saved) >= 3

    if name.startswith("mnn"):
        results = real_mnn.run([(path, feeds, net.outputs) for path, feeds, net in saved], tmp_path)
    elif name.startswith("tflite"):
        results = [run_on_litert(path.read_bytes(), feeds) for path, feeds, _ in saved]
    else:
        results = [on_onnxruntime(path, feeds) for path, feeds, _ in saved]
    for (path, feeds, net), theirs in zip(saved, results, strict=True):
        for output, ours in opscope.Session(net, "reference").run(feeds).items():
            bound = 1e-3 * np.abs(ours).max(initial=1) if ours.dtype.kind == "f" else 0
            np.testing.assert_allclose(ours, theirs[output], rtol=0, atol=bound, strict=True, err_msg=path.name)


@pytest.mark.parametrize("how", ["delete", "drag"])
def test_logits_keep_their_own_scale_when_they_become_the_output(hand_on, how):
    hand = hand_on(model("tflite/resnet8_int8"))
    *_, dense, softmax = hand.net.nodes
    logits, feeds = hand.net.cut(outputs=dense.outputs), feeds_for(hand.net)
    if how == "delete":
        hand.choose(("node", softmax.name))
        hand.send("delete")
    else:
        hand.send("connect", source=end(("node", dense.name)), target=end(("output", softmax.outputs[0])))
    right = real(logits, run_on_litert(logits, feeds))
    assert right.min() < -1
    np.testing.assert_array_equal(real(hand.net, run_on_litert(hand.net, feeds)), right)


def test_the_layers_after_a_new_scale_keep_their_real_values():
    """The int8 net must follow the float net that it was made from through the same edit."""
    results = []
    for name in ("resnet8_float", "resnet8_int8"):
        net = opscope.load(model(f"tflite/{name}"))
        net.remove(net.nodes[-1].name)
        net.insert(next(node for node in net.nodes if node.op == "AVERAGE_POOL_2D").inputs[0], "TANH")
        [(image, info)] = net.inputs.items()
        pixels = np.random.default_rng(0).integers(0, 256, (1, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
        outputs = run_on_litert(net, {image: (pixels - 128 * bool(info.quantization)).astype(info.dtype)})
        results.append(real(net, outputs) if info.quantization else next(iter(outputs.values())))
    np.testing.assert_allclose(*results, atol=0.5)


def test_a_copy_of_a_whole_int8_net_is_the_same_net(hand_on):
    hand, other = hand_on(model("tflite/micro_speech_int8")), hand_on()
    hand.choose(*hand.boxes)
    hand.send("copy")
    other.send("paste", at=None)
    assert dict(other.net.tensors) == dict(hand.net.tensors)


def test_a_scale_that_litert_refuses_is_not_ready(hand_on):
    hand = hand_on(model("tflite/micro_speech_int8"))
    hand.pick("labels_softmax")
    hand.type("Quantisation/scale", "0.5")
    assert "TFLite gives its output the scale 0.00390625" in hand.status["lacks"][0]["text"]
    with pytest.raises(FormatError, match=r"SOFTMAX.*0\.00390625"):
        opscope.serialize(hand.net, "tflite")


@pytest.mark.parametrize(("op", "arity"), [("ReLU6", 1), ("UnaryOp", 1), ("BinaryOp", 2), ("Eltwise", 2)])
def test_arithmetic_on_an_int8_tensor_of_mnn_is_not_ready(hand_on, op, arity):
    net = trunk("mnn/wild_ultraface_slim320_quant")
    stored = net.nodes[-1].inputs[0]
    net.insert(stored, op, *[stored] * (arity - 1), domain="mnn")
    [lack] = hand_on(net).status["lacks"]
    assert f"MNN cannot compute it on the int8 tensor {stored!r}" in lack["text"]


@pytest.mark.parametrize(("after", "lacks"), [("FloatToInt8", 1), ("DepthwiseConvInt8", 0)])
def test_an_int8_max_pool_of_mnn_is_ready_only_after_a_relu(hand_on, after, lacks):
    net = trunk("mnn/wild_ultraface_slim320_quant")
    stored = next(node for node in net.nodes if node.op == after).outputs[0]
    net.insert(stored, "Pooling", domain="mnn", kernelX=2, kernelY=2, strideX=2, strideY=2)
    assert hand_on(net).status["lackCount"] == lacks


def test_a_pool_of_mnn_keeps_its_layout_when_the_conversion_before_it_goes(tmp_path):
    net = opscope.load(model("mnn/tiny_conv"))
    net.remove(next(node.name for node in net.nodes if node.op == "ConvertTensor"))
    opscope.save(net, path := tmp_path / "edited.mnn")
    feeds = feeds_for(net)
    [theirs] = real_mnn.run([(path, feeds, ["prob"])], tmp_path)
    np.testing.assert_allclose(opscope.Session(net, "reference").run(feeds)["prob"], theirs["prob"], atol=1e-4)


def test_an_int8_output_of_mnn_is_not_ready(hand_on):
    hand = hand_on(trunk("mnn/wild_ultraface_slim320_quant"))
    assert not hand.status["lacks"]
    hand.choose(("node", hand.net.nodes[-1].name))
    hand.send("delete")
    assert "MNN adds 128 to the int8 output 'real'" in hand.status["lacks"][0]["text"]


def test_typing_what_a_field_holds_leaves_trained_weights_alone(hand_on):
    hand = hand_on(model("onnx/mnist"))
    conv, trained = next(node for node in hand.net.nodes if node.op == "Conv"), hand.net.copy()
    hand.choose(("node", conv.name))
    hand.type("Size/filters", " 8")
    hand.type("Size/kernel", "5")
    hand.pick(conv.inputs[1])
    hand.type("Values/seed", "0")
    assert opscope.diff(trained, hand.net) == []


@pytest.mark.parametrize(("sizes", "lacks"), [([0, 6], 0), ([0, 0, 3], 0), ([0, 4], 1), ([0, 0, 2], 1)])
def test_a_reshape_that_fits_no_batch_is_not_ready(hand_on, sizes, lacks):
    net = opscope.Net()
    net.output(net.add("Reshape", net.input("x", ("batch", 2, 3)), sizes, check=False), "y")
    assert hand_on(net).status["lackCount"] == lacks


@pytest.mark.parametrize(("width", "checked"), [(3, True), (4, False)])
def test_a_reshape_that_fits_only_some_batches_is_not_called_ready(hand_on, width, checked):
    net = opscope.Net()
    net.output(net.add("Reshape", net.input("x", ("batch", 2, 3)), [-1, width]), "y")
    assert hand_on(net).status["checked"] == checked


def test_a_net_whose_shapes_only_a_run_can_tell_is_not_called_ready(hand_on):
    net = opscope.Net()
    net.output(net.add("MatMul", net.input("x", None), np.ones((2, 2), np.float32)), "y")
    hand = hand_on(net)
    assert (hand.status["lackCount"], hand.status["checked"]) == (0, False)
    assert "not all shapes are known" in repr(hand.canvas)
