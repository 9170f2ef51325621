"""The corpus's Arm NN models, and ways to look into a file or change it."""

import opscope
from opscope_engine import flat
from opscope_engine.formats.armnn.header import schema
from tests.corpus import load_case
from tests.formats.armnn.layer_cases import U8, WIDE, fed, fixed

MODELS = [
    "activations_v2308",
    "cnn_float_v2008",
    "cnn_float_v2308",
    "cnn_uint8_v2008",
    "cnn_uint8_v2308",
    "mobilenet_v1_025_uint8_v2008",
    "relu_v2008",
    "relu_v2308",
    "resnet8_float_v2008",
    "resnet8_int8_v2308",
    "unordered_v2008",
]


def corpus_model(name):
    """Its path, and its feeds and right outputs by binding id."""
    path, feeds, right = load_case(f"corpus/armnn/{name}")
    return path.with_name("model.armnn"), feeds, right


def small_net():
    """Quantised and float layers, with weights both within layers and in a Constant layer."""
    net = opscope.Net()
    add = lambda op, *inputs, **attrs: net.add(op, *inputs, domain="armnn", **attrs)  # noqa: E731
    y = add("Convolution2d", fed(1, 2, 4, 4, **U8)(net), fixed(2, 2, 2, 2, **U8)(net), name="conv")
    net.set_tensor(y, **WIDE)
    y = add("DepthwiseConvolution2d", add("Dequantize", y, name="real"), fixed(1, 2, 2, 4)(net), name="depthwise")
    y = add("Activation", add("Addition", y, fixed(1, 4, 1, 1)(net), name="add"), name="relu")
    y = add("Concat", y, add("Pooling2d", y, name="pool"), name="concat", concatAxis=1)
    net.output(add("Softmax", add("Reshape", y, name="flat", targetShape=(1, -1)), name="softmax"), "y", binding_id=7)
    return net


def run(net, feeds, backend="reference", **options):
    return opscope.Session(net, backend=backend).run(feeds, **options)


def again(net, format="armnn"):
    return opscope.load(opscope.serialize(net, format))


def contents(data):
    return flat.plain(flat.view(data, schema()))


def layer_named(root, name):
    return next(entry for entry in root["layers"] if entry["layer"]["base"].get("layerName") == name)


def rebuilt(net, change):
    root = contents(opscope.serialize(net, "armnn"))
    change(root)
    return bytes(flat.build(schema(), root))
