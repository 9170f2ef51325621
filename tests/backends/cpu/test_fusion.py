"""Fused kernels against ONNX Runtime, and against the bits of a stepped run, which fuses nothing."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import opscope
from tests.backends.cpu.any_layout import noise
from tests.one_op import run_onnxruntime
from tests.onnx_text import model_bytes


def kernels_of(body, feeds, weights, tolerance=2e-5):
    """Check the net that computes `y`, and give the names of its kernels."""
    inputs = ", ".join(f"float{list(array.shape)} {name}" for name, array in feeds.items())
    model = onnx.load_from_string(model_bytes(f"net ({inputs}) => (float[] y) {{ {body} }}", opset=20))
    arrays = {name: np.asarray(value, np.float32) for name, value in weights.items()}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    net = opscope.load(model.SerializeToString())
    *_, last = opscope.Session(net, threads=1).steps(feeds)
    (right,) = run_onnxruntime(model.SerializeToString(), feeds)
    largest = np.abs(right[np.isfinite(right)]).max(initial=1)
    np.testing.assert_allclose(last.outputs["y"], right, rtol=0, atol=tolerance * largest)
    for threads in (1, 3):
        session = opscope.Session(net, threads=threads)
        # The first run of a shape is not fused.
        for _ in range(2):
            assert session.run(feeds)["y"].tobytes() == last.outputs["y"].tobytes()
    return [node.kernel for node in session.profile(feeds, runs=1).nodes if node.name == node.covers[0]]


TAILS = {
    "batch norm, residual, relu": "n = BatchNormalization(h, v, v, v, positive) s = Add(r, n) y = Relu(s)",
    "silu, residual": "s = Sigmoid(h) m = Mul(h, s) y = Add(m, r)",
    "hard swish as exported": """a = Mul(half, h) b = Add(a, c) t = Add(b, three) k = Clip(t, zero, six) m = Mul(b, k)
        d = Div(m, six) e = Mul(d, c) y = Add(e, half)""",
    "gelu as exported": "d = Div(h, three) e = Erf(d) a = Add(e, three) m = Mul(h, a) y = Mul(m, half)",
    "steps out of order": "a = Clip(h, zero, six) b = Sub(c, a) m = Mul(b, r) y = PRelu(m, c)",
    "a result read twice": "a = Add(h, c) b = Relu(a) s = Mul(b, b) y = Sub(s, a)",
    "a fed vector": "a = Mul(h, fed) b = Clip(a, , half) y = Add(b, fed)",
}
HEADS = {
    "pointwise": ("Conv(x, w, v)", (2, 12, 19, 23), (30, 12, 1, 1), (2, 30, 19, 23)),
    "narrow": ("Conv<pads=[1,1,1,1]>(x, w)", (1, 3, 19, 23), (5, 3, 3, 3), (1, 5, 19, 23)),
    "grouped": ("Conv<group=2>(x, w, v)", (1, 12, 40), (28, 6, 3), (1, 28, 38)),
    "depthwise": ("Conv<group=30, pads=[1,1,1,1]>(x, w, v)", (2, 30, 19, 23), (30, 1, 3, 3), (2, 30, 19, 23)),
    "Winograd": ("Conv<pads=[1,1,1,1]>(x, w, v)", (1, 20, 29, 31), (30, 20, 3, 3), (1, 30, 29, 31)),
    "transposed": ("ConvTranspose<strides=[2,2]>(x, w, v)", (1, 7, 9, 8), (7, 30, 3, 3), (1, 30, 19, 17)),
    "matrices": ("MatMul(x, w)", (3, 17, 9), (3, 9, 30), (3, 17, 30)),
    "long sums": ("Gemm<transB=1>(x, w, v)", (13, 1100), (300, 1100), (13, 300)),
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("head", HEADS)
def test_a_head_and_its_tail_are_one_kernel_with_the_bits_of_many(head, tail):
    call, x_shape, w_shape, shape = HEADS[head]
    is_convolution = call.startswith("Conv")
    per_channel = (shape[1], *[1] * (len(shape) - 2)) if is_convolution else shape[-1:]
    feeds = {"x": noise(*x_shape), "r": noise(*shape, seed=1), "fed": noise(*per_channel, seed=2)}
    weights = {"w": noise(*w_shape) / 9, "v": noise(shape[1]), "positive": noise(shape[1], low=1)}
    weights |= {"c": noise(*per_channel, seed=3), "zero": 0, "half": 0.5, "three": 3, "six": 6}
    kernels = kernels_of(f"h = {call} {TAILS[tail]}", feeds, weights)
    # The channels of a batch norm are not the columns of a batch of matrices.
    assert len(kernels) == (2 if (head, tail) == ("matrices", "batch norm, residual, relu") else 1)


@pytest.mark.parametrize("tail", TAILS)
def test_a_chain_of_elementwise_ops_is_one_kernel_whatever_the_layouts(tail):
    feeds = {"x": noise(2, 21, 23, 30), "r": noise(2, 30, 1, 23), "fed": noise(21, 1)}
    weights = {"v": noise(30), "positive": noise(30, low=1), "c": noise(30, 1, 1)}
    weights |= {"zero": 0, "half": 0.5, "three": 3, "six": 6}
    assert len(kernels_of(f"t0 = Transpose<perm=[0,3,1,2]>(x) h = Neg(t0) {TAILS[tail]}", feeds, weights)) == 2


def test_a_tail_ends_where_the_shape_grows():
    feeds = {"x": noise(1, 9), "r": noise(4, 7)}
    kernels = kernels_of("h = MatMul(x, w) a = Relu(h) y = Add(a, r)", feeds, {"w": noise(9, 7)})
    assert kernels == ["matrix product + relu", "map add"]


def test_bounds_in_registers_treat_nan_and_negative_zero_as_their_ops_do():
    x = np.float32([[np.nan], [np.inf], [-np.inf], [0], [1]])
    body = "h = MatMul(x, w) m = Mul(h, w) y = Clip(m, low, high)"
    assert len(kernels_of(body, {"x": x}, {"w": noise(1, 9), "low": 0, "high": 2})) == 1


def test_a_net_of_every_dense_kernel_fuses_and_keeps_its_bits():
    body = """
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, first) b = Relu(a)
        c = Conv<pads=[1,1,1,1]>(b, square) d = Add(c, b)
        e = Conv<group=60, pads=[2,2,2,2]>(d, each) f = Sigmoid(e) g = Mul(e, f)
        y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(g)"""
    weights = {"first": noise(60, 3, 3, 3) / 9, "square": noise(60, 60, 3, 3) / 40, "each": noise(60, 1, 5, 5) / 9}
    assert kernels_of(body, {"x": noise(1, 3, 54, 50)}, weights) == [
        "direct convolution + relu",
        "Winograd F(4×4, 3×3) + add",
        "depthwise convolution + silu",
        "max pool",
    ]


def half_kernels_of(body, feeds, weights, dtype):
    """The same in a narrow type. ONNX Runtime does not round between ops, so each step is judged by `reference`."""
    inputs = ", ".join(f"{dtype.name}{list(array.shape)} {name}" for name, array in feeds.items())
    model = onnx.load_from_string(model_bytes(f"net ({inputs}) => ({dtype.name}[] y) {{ {body} }}", opset=22))
    arrays = {name: np.asarray(value, np.float32).astype(dtype) for name, value in weights.items()}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    net, feeds = opscope.load(model.SerializeToString()), {name: x.astype(dtype) for name, x in feeds.items()}
    *_, last = opscope.Session(net, threads=1).steps(feeds)
    right = opscope.Session(net, backend="reference").run(feeds)["y"].astype(np.float32)
    step = float(ml_dtypes.finfo(dtype).eps) * np.abs(right).max()
    np.testing.assert_allclose(last.outputs["y"].astype(np.float32), right, rtol=0, atol=2 * step)
    session = opscope.Session(net, threads=3)
    # Plain, fused, traced and replayed.
    for _ in range(5):
        assert session.run(feeds)["y"].tobytes() == last.outputs["y"].tobytes()
    return [node.kernel for node in session.profile(feeds, runs=1).nodes if node.name == node.covers[0]]


HALVES = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)


@pytest.mark.parametrize(("head", "tail"), list(zip(HEADS, itertools.cycle(TAILS))))
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_each_op_of_a_tail_of_halves_rounds_as_it_would_alone(head, tail, dtype):
    call, x_shape, w_shape, shape = HEADS[head]
    per_channel = (shape[1], *[1] * (len(shape) - 2)) if call.startswith("Conv") else shape[-1:]
    feeds = {"x": noise(*x_shape), "r": noise(*shape, seed=1), "fed": noise(*per_channel, seed=2)}
    weights = {"w": noise(*w_shape) / 9, "v": noise(shape[1]), "positive": noise(shape[1], low=1)}
    weights |= {"c": noise(*per_channel, seed=3), "zero": 0, "half": 0.5, "three": 3, "six": 6}
    assert len(half_kernels_of(f"h = {call} {TAILS[tail]}", feeds, weights, dtype)) == 1


@pytest.mark.parametrize("tail", TAILS)
def test_a_chain_of_elementwise_ops_on_float16_is_one_kernel(tail):
    feeds = {"x": noise(2, 21, 23, 30), "r": noise(2, 30, 1, 23), "fed": noise(21, 1)}
    weights = {"v": noise(30), "positive": noise(30, low=1), "c": noise(30, 1, 1)}
    weights |= {"zero": 0, "half": 0.5, "three": 3, "six": 6}
    body = f"t0 = Transpose<perm=[0,3,1,2]>(x) h = Neg(t0) {TAILS[tail]}"
    assert len(half_kernels_of(body, feeds, weights, HALVES[0])) == 2


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_replay_of_halves_keeps_its_bits_through_views_copies_and_casts(dtype):
    body = """
        a = MatMul(x, w) top, bottom = Split<axis=0, num_outputs=2>(a) left, right = Split<axis=1, num_outputs=2>(a)
        b = Softmax(bottom) flipped = Transpose(top) c = MatMul(flipped, b) d = Concat<axis=1>(right, left)
        e = Gemm<alpha=0.3>(d, c) wide = Cast<to=1>(e) f = Sin(wide) g = Cast<to=10>(f) h = Cast<to=1>(g)
        k = CastLike(h, x) y = Add(k, a)"""
    kernels = half_kernels_of(body, {"x": noise(14, 9) / 3}, {"w": noise(9, 10) / 9}, dtype)
    assert "map sin" in kernels
