"""Small nets for the tests of the byte explorer, the round trip and the diff."""

import struct

import numpy as np

import opscope
from tests.onnx_text import model_bytes

WEIGHTS = np.float32([[np.nan, -0.0], [1.5, 2.6e-7]])
NAME = "<b>add</b>"


def awkward():
    net = opscope.Net("awkward")
    x = net.input("x", (2, 2), quantization=opscope.Quantization(2.6e-7))
    net.output(net.add("Neg", net.add("Add", x, net.constant("w", WEIGHTS), name=NAME), name="neg"), "y")
    return net


def offset_of(data, value):
    """Where a float32 lies, found without the code under test."""
    packed = struct.pack("<f", value)
    assert data.count(packed) == 1
    return data.index(packed)


def branching(op="Relu", weight=3.0):
    text = f"""branching (bool c, float[2] x) => (float[2] y) {{
        [choose] y = If (c) <
            then_branch = yes () => (float[2] a) {{ [inner] a = {op} (x) }},
            else_branch = no () => (float[2] b) <float[1] k = {{{weight}}}> {{ [scale] b = Mul (x, k) }}>
    }}"""
    return opscope.load(model_bytes(text))


def calling(op="Relu"):
    text = f"""calling (float[2] x) => (float[2] y) {{ [first] h = local.F (x)  [second] y = local.F (h) }}
        <domain: "local", opset_import: ["": 18]> F (a) => (b) {{ [inner] b = {op} (a) }}"""
    return opscope.load(model_bytes(text))


def looping(trips=3):
    text = f"""looping (float[1] x) => (float[1] y) <int64 trips = {{{trips}}}> {{
        [loop] y = Loop (trips, , x) <body = body (int64 i, bool go, float[1] v) => (bool on, float[1] w) {{
            on = Identity (go)
            w = Neg (v)
        }}>
    }}"""
    return opscope.load(model_bytes(text))


def before_and_after():
    before = opscope.Net("before")
    x = before.add("Mul", before.input("x", (2,)), before.constant("w", np.float32([1, 2])), name="scale")
    x = before.add("LeakyRelu", before.add("Abs", x, name="gone"), alpha=0.25, name="leak")
    before.output(before.add("Neg", x, name="same"), "y")
    after = before.copy()
    after.replace("leak", "LeakyRelu", alpha=0.5)
    after.remove("gone")
    after.insert("leak", "Tanh", name="new")
    after.set_constants({"w": [1, 2.5]})
    return before, after
