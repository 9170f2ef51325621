"""Nets for the tests of formats, and an exact account of a net that rests on no format."""

import dataclasses
import struct

import numpy as np
from onnx import helper

import opscope
from opscope_engine.graph.structure import (
    AttributeReference,
    Function,
    Graph,
    Node,
    OpaqueAttribute,
    Parts,
    from_parts,
    parts_of,
)
from opscope_engine.tensors import Quantization, TensorInfo, frozen_copy

DTYPES = [np.dtype(helper.tensor_dtype_to_np_dtype(number)) for number in sorted(helper.get_all_tensor_dtypes())]
[ODD_NAN] = struct.unpack(">d", bytes.fromhex("fff8000000000abc"))
WORDS = ["", "a", "ünï", "<b>&\"'", "nul\0in", "\n", "\U0001f600", "long/" * 30]
NOT_UTF8 = b"\xff\xfeok".decode("utf-8", "surrogateescape")


def exact(value, top=True):
    """Equal only for values of the same types and bits, and in the same order. It follows every dataclass field."""
    if isinstance(value, Graph):
        fields = dict(vars(parts_of(value)))
        # A function's body refers to the functions again.
        fields["functions"] = fields["functions"] if top else list(fields["functions"])
        fields["positions"], fields["extras"] = sorted(fields["positions"].items()), sorted(fields["extras"].items())
        return exact(fields, False)
    if dataclasses.is_dataclass(value):
        return type(value).__name__, exact({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, False)
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tolist() if value.dtype.kind == "O" else value.tobytes()
    if isinstance(value, dict):
        return [(key, exact(item, False)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return type(value).__name__, [exact(item, False) for item in value]
    return type(value).__name__, struct.pack("<d", value) if isinstance(value, float) else str(value)


def small_net():
    """It runs, with a subgraph."""
    net = opscope.Net("small")
    x = net.input("x", (1, 1, "height", 4), binding_id=0, quantization=Quantization(2.6e-7, 0))
    weights = net.constant("w", np.arange(18, dtype=np.float32).reshape(2, 1, 3, 3) - 9)
    y = net.add("Conv", x, weights, pads=[1, 1, 1, 1], name="conv")
    y = net.add("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    y = net.add("Reshape", y, [1, -1], name="flat")
    then, otherwise = opscope.Net("then", outer=net), opscope.Net("else", outer=net)
    then.output(then.add("LeakyRelu", y, alpha=0.25, name="leaky"))
    otherwise.output(otherwise.add("Mul", y, otherwise.constant("two", np.float32(2)), name="twice"))
    net.output(net.add("If", np.array(False), then_branch=then, else_branch=otherwise, name="choice"), "y")
    return net


def net_with_everything():
    """Every field of the format, and every dtype of version 1. It cannot run."""
    opsets, functions = {"": 21, "com.example": 3}, {}
    float32 = np.dtype(np.float32)

    def graph(name, **parts):
        return from_parts(opscope.Net, Parts(name, opsets=dict(opsets), functions=functions, **parts))

    leaky = Node("leaky", "LeakyRelu", ("in",), ("out",), {"alpha": AttributeReference("slope")})
    body = graph("Soft", inputs={"in": TensorInfo()}, outputs=["out"], nodes=[leaky])
    functions["com.example", "Soft", "v2"] = Function(body, {"slope": 0.5, "unset": None})
    inner = Node("neg", "Neg", ("x",), ("t",))
    branch = graph("branch", outputs=["t", "t"], nodes=[inner], constants={"k": frozen_copy(np.int64(7))}, nested=True)
    numbers = [dtype for dtype in DTYPES[:26] if dtype.kind != "O"]
    constants = {dtype.name: frozen_copy(np.array([[1, 2], [1, 1]]).astype(dtype)) for dtype in numbers}
    constants |= {
        "odd": frozen_copy(np.array([0x7FC00000, 0x7F800001, 0x80000000, 0x348B9637], np.uint32).view(np.float32)),
        "empty": frozen_copy(np.zeros((0, 3), np.float32)),
        "words": frozen_copy(np.array([["ünï", ""]], object)),
        "raw words": frozen_copy(np.array([b"\xff", NOT_UTF8, "a"], object)),
    }
    attrs = {
        "int": -(2**63),
        "zero": 0,
        "flag": True,
        "float": 0.1,
        "float32": float(np.float32(1e-5)),
        "float32s": (float(np.float32(0.1)), float(np.float32(2.6e-7))),
        "minus zero": -0.0,
        "nan": ODD_NAN,
        "text": "ünï",
        "no text": "",
        "not utf-8": NOT_UTF8,
        "bytes": b"\0\xff",
        "ints": (1, -2),
        "floats": (2.6e-7, float("inf"), -0.0),
        "texts": ("a", NOT_UTF8),
        "nothing": (),
        "mixed": (1, 1.0, (2,)),
        "tensor": frozen_copy(np.array([1.5], np.float16)),
        "tensors": (frozen_copy(np.array(1, np.int8)), frozen_copy(np.array([True]))),
        "graph": branch,
        "opaque": OpaqueAttribute("type_proto"),
    }
    return graph(
        "everything",
        inputs={
            "x": TensorInfo((1, "batch", None, 0), float32, Quantization(2.6e-7, -128), 0),
            "scalar": TensorInfo((), np.dtype(np.int8), None, -5),
            "unknown": TensorInfo(),
        },
        outputs=["y", "z"],
        constants=constants,
        nodes=[
            Node("mystery", "Mystery", ("x", "", "odd"), ("y", "", "m"), attrs, "com.example", "", {"other": b"\1\2"}),
            Node("call", "Soft", ("m",), ("z",), {"slope": 0.25}, "com.example", "v2"),
        ],
        declared={
            "y": TensorInfo(("2*batch",), float32, None, 0),
            "int8": TensorInfo(None, None, Quantization((0.5, 2**-10), (0, 3), 0)),
        },
        overridable=["odd"],
        positions={("node", "call"): (1.5, -2.0), ("input", "x"): (0.0, -0.0), ("output", "y"): (1e6, 0.1)},
        metadata={"z": "last", "author": ""},
        extras={"other": b"\0", "empty": b""},
    )


def random_net(rng, depth=0):
    """Any structure that a net may have, mostly of unknown ops."""

    def pick(options):
        return options[rng.integers(len(options))]

    def some(make, most=3):
        return tuple(make() for _ in range(rng.integers(most + 1)))

    def integer():
        return int(rng.integers(-(2**63), 2**63 - 1)) >> int(rng.integers(64))

    def real():
        return pick([struct.unpack("<d", rng.bytes(8))[0], 0.0, -0.0, ODD_NAN, 2.6e-7])

    def array():
        dtype, shape = pick(DTYPES), some(lambda: int(rng.integers(4)))
        count = int(np.prod(shape))
        if dtype.kind == "O":
            return np.array([pick([*WORDS, NOT_UTF8, b"\x80"]) for _ in range(count)], object).reshape(shape)
        if dtype.kind == "b":
            return np.array(rng.random(shape) < 0.5)
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape)

    def info(binding_id=None):
        shape = pick([None, some(lambda: pick([None, 0, 2**40, "n", "ü*2"]))])
        count = int(rng.integers(1, 4))
        pairs = Quantization([real() for _ in range(count)], [integer() for _ in range(count)], pick([None, 0, -1]))
        return TensorInfo(shape, pick([None, *DTYPES]), pick([None, pairs]), pick([None, binding_id]))

    def attribute():
        single = pick([integer, real, array, lambda: pick([*WORDS, NOT_UTF8])])
        return pick([single, single, lambda: some(single), lambda: random_net(rng, depth + 1) if depth < 2 else 0])()

    parts = Parts(pick(WORDS), opsets={"": int(rng.integers(7, 22)), "ü": 1}, nested=depth > 0)
    parts.inputs = {f"i{depth}.{n}{pick(WORDS)}": info(n) for n in range(rng.integers(3))}
    parts.constants = {f"c{depth}.{n}{pick(WORDS)}": array() for n in range(rng.integers(4))}
    names = ["", *parts.inputs, *parts.constants]
    for n in range(rng.integers(5)):
        inputs, outputs = some(lambda: pick(names)), (f"t{depth}.{n}", *some(lambda: "", 1))
        attrs = {pick(WORDS): attribute() for _ in range(rng.integers(4))}
        extras = dict(some(lambda: ("other", rng.bytes(3)), 1))
        parts.nodes.append(Node(f"n{n}{pick(WORDS)}", pick(WORDS), inputs, outputs, attrs, pick(WORDS), "", extras))
        parts.positions["node", parts.nodes[-1].name] = (rng.normal(), rng.normal())
        names.append(outputs[0])
    parts.outputs = names[1:][-2:]
    parts.declared = {name: info() for name in parts.outputs if name not in parts.inputs}
    parts.overridable = list(parts.constants)[:1]
    parts.metadata = dict(some(lambda: (pick(WORDS), pick(WORDS))))
    return from_parts(opscope.Net, parts)
