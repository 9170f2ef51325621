"""Whatever the canvas calls ready gives the same values in the format's own runtime."""

import random
from contextlib import suppress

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


def model(name):
    return next(shared_path(f"corpus/{name}").glob("model.*"))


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
    ],
)
def test_random_edits_that_are_ready_and_saved_hold_in_the_real_runtime(hand_on, tmp_path, name, seed):
    hand, generator, saved = hand_on(model(name)), random.Random(f"{name}{seed}"), []
    for step in range(8):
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
        results = [
            dict(zip(net.outputs, onnxruntime.InferenceSession(path).run(None, feeds), strict=True))
            for path, feeds, net in saved
        ]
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


def test_typing_what_a_field_holds_leaves_trained_weights_alone(hand_on):
    hand = hand_on(model("onnx/mnist"))
    conv, trained = next(node for node in hand.net.nodes if node.op == "Conv"), hand.net.copy()
    hand.choose(("node", conv.name))
    hand.type("Size/filters", " 8")
    hand.type("Size/kernel", "5")
    hand.pick(conv.inputs[1])
    hand.type("Values/seed", "0")
    assert opscope.diff(trained, hand.net) == []


def test_a_net_whose_shapes_only_a_run_can_tell_is_not_called_ready(hand_on):
    net = opscope.Net()
    net.output(net.add("MatMul", net.input("x", None), np.ones((2, 2), np.float32)), "y")
    hand = hand_on(net)
    assert (hand.status["lackCount"], hand.status["checked"]) == (0, False)
    assert "not all shapes are known" in repr(hand.canvas)
