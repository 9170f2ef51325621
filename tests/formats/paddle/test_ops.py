"""Each op on its own: against what the real runtime gave, or against its formula where that has no sound x86 kernel."""

import numpy as np
import pytest

import opscope
from opscope_engine.ops.paddle import OPS
from tests.formats.paddle.one_node import Case, fed, ints, weight
from tests.formats.paddle.op_cases import BIAS, CASES, CUBE, FILTER, INT8, MATRIX, PICTURE, SCORES, TRUTHS
from tests.formats.paddle.real_runtime import RECORDED, assert_agree

ON_CPU_TOO = ("nms", "matrix_nms", "prior_box", "density", "box_", "yolo", "adaptive", "conv_int8", "calib", "lookup")
"""The other expansions reach only core ops in their usual forms, whose kernels take long to compile."""


def run(case, backend="reference"):
    net, feeds = case.built()
    session = opscope.Session(net, backend=backend)
    outputs = session.run(feeds)
    assert not session.fallbacks
    return outputs


@pytest.mark.parametrize("name", CASES)
def test_op_gives_what_paddle_lite_gave_and_survives_a_save(name):
    with np.load(RECORDED) as recorded:
        right = {key.partition(":")[2]: recorded[key] for key in recorded if key.partition(":")[0] == name}
    for backend in ("reference", "cpu") if name.startswith(ON_CPU_TOO) else ("reference",):
        assert_agree(run(CASES[name], backend), right)
    net = CASES[name].built()[0]
    assert opscope.diff(net, opscope.load(opscope.serialize(net, "nb"))) == []


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def correlated(x, w, bias):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w) + bias[:, None, None]


def fused(kind, *inputs, **attrs):
    return Case("conv2d", PICTURE, FILTER, BIAS, *inputs, with_act=True, act_type=kind, **attrs)


def local_response(x):
    squares = np.pad(x**2, ((0, 0), (1, 1), (0, 0), (0, 0)))
    return x / (2 + 0.1 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])) ** 0.75


def adaptive_maxima(x):
    bins = [[x[..., top:end, left : left + 3].max((2, 3)) for left in (0, 3)] for top, end in ((0, 2), (1, 4), (3, 5))]
    return np.transpose(bins, (2, 3, 0, 1))


FORMULAS = {
    **{op: (Case(op, fed(5, low=-1, high=1)), getattr(np, f"arc{op[1:]}")) for op in ("acos", "asin", "atan")},
    **{op: (Case(op, fed(5, high=1, low=-1)), getattr(np, op)) for op in ("ceil", "negative", "sign", "tan")},
    **{op: (Case(op, MATRIX), np.copy) for op in ("io_copy", "share_data")},
    "logical_not": (Case("logical_not", TRUTHS), np.logical_not),
    "relu_clipped": (Case("relu_clipped", MATRIX, Relu_clipped_coef=1), lambda x: x.clip(0, 1)),
    "gelu by tanh": (
        Case("gelu", MATRIX, approximate=True),
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
    "conv with sigmoid": (fused("sigmoid"), lambda *inputs: sigmoid(correlated(*inputs))),
    "conv with swish": (fused("swish", swish_scale=2), lambda *inputs: (y := correlated(*inputs)) * sigmoid(2 * y)),
    "conv with hard_sigmoid": (fused("hard_sigmoid", slope=0.3), lambda *it: (0.3 * correlated(*it) + 0.5).clip(0, 1)),
    "conv with prelu": (
        fused("prelu", weight(3)),
        lambda x, w, b, slopes: np.where((y := correlated(x, w, b)) > 0, y, y * slopes[:, None, None]),
    ),
    "conv with a sum": (
        fused("", None, fed(1, 3, 3, 4), fuse_elementwise_op_type="fusion_elementwise_add_activation"),
        lambda x, w, b, _, second: np.maximum(correlated(x, w, b) + second, 0),
    ),
    "int8 fc": (
        Case(
            "fc", fed(2, 4, **INT8), weight(4, 3, **INT8), BIAS, enable_int8=1, Input0_scale=[0.5], W0_scale=[1, 2, 4]
        ),
        lambda x, w, b: x.astype(np.float32) @ w * np.float32([0.5, 1, 2]) + b,
    ),
    "fc with padded weights": (Case("fc", MATRIX, weight(8, 6), padding_weights=True), lambda x, w: x @ w[:4, :2]),
    "halves away from zero": (
        Case("calib", np.float32([0.5, 1.5, 2.5, -2.5, -300]), kernel_alias="fp32_to_int8"),
        lambda x: np.int8([1, 2, 3, -3, -127]),
    ),
    "scale, relu and scale": (
        Case("scale", MATRIX, scale=2, bias=1, activation_type="relu", fuse_scaleact=True, scale1=3, bias1=4),
        lambda x: np.maximum(2 * x + 1, 0) * 3 + 4,
    ),
    "adaptive maxima": (Case("pool2d", PICTURE, adaptive=True, ksize=(3, 2)), adaptive_maxima),
    "lrn": (Case("lrn", PICTURE, n=3, alpha=0.1, k=2), local_response),
    "affine_channel": (Case("affine_channel", CUBE, BIAS, BIAS), lambda x, a, b: x * a[:, None] + b[:, None]),
    "layout": (Case("layout", PICTURE, kernel_alias="nchw2nhwc"), lambda x: x.transpose(0, 2, 3, 1)),
    "mean": (Case("mean", CUBE), lambda x: x.mean().reshape(1)),
    "sum": (Case("sum", MATRIX, MATRIX, MATRIX), lambda a, b, c: a + b + c),
    "arg_min": (Case("arg_min", MATRIX), lambda x: x.argmin(-1)),
    "flatten2": (Case("flatten2", CUBE, axis=2), lambda x: x.reshape(6, 4)),
    "unbind": (Case("unbind", CUBE, outputs=2, returned=1), lambda x: x[0]),
    "expand_as": (Case("expand_as", MATRIX, fed(6, 4)), lambda x, _: np.vstack([x, x])),
    "expand_as_v2": (Case("expand_as_v2", MATRIX, CUBE), lambda x, _: np.stack([x, x])),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_op_follows_its_formula(name):
    case, formula = FORMULAS[name]
    assert_agree(run(case), {"y0": formula(*case.arrays())})


def test_every_expansion_has_a_case():
    def function_of(op):
        return OPS.declarations[op].expand

    cases = [*CASES.values(), *(case for case, _ in FORMULAS.values())]
    assert {function_of(case.op) for case in cases} == set(map(function_of, OPS.declarations))


def test_final_states_of_the_last_layer_are_the_ends_of_its_output():
    net, feeds = CASES["lstm"].built()
    hidden = net.nodes[0].outputs[1]
    got = opscope.Session(net, backend="reference").run(feeds, keep=[hidden])
    np.testing.assert_array_equal(got[hidden][2:], [got["y0"][-1, :, :2], got["y0"][0, :, 2:]])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.inputs and case.inputs[0] is not None])
def test_op_with_open_sizes_is_sound_and_infers_nothing_false(name):
    net = CASES[name].built()[0]
    fixed = net.outputs
    for tensor, info in net.inputs.items():
        if len(info.shape) > 1:
            net.set_tensor(tensor, shape=[f"{tensor}_{axis}" for axis in range(len(info.shape))])
    assert net.problems == {}
    for tensor, info in net.outputs.items():
        for size, right in zip(info.shape or fixed[tensor].shape or (), fixed[tensor].shape or (), strict=True):
            assert size == right or not isinstance(size, int)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("conv2d", PICTURE, FILTER, data_format="NHWC"), "only channels first"),
        (fused("gelu"), "no fused activation 'gelu'"),
        (Case("conv2d", fed(1, 4, 5, 6, **INT8), weight(3, 4, 3, 3, **INT8), enable_int8=1), "'Filter0_scale'"),
        (Case("relu", fed(3, **INT8)), "no int8 form"),
        (Case("elementwise_add", CUBE, MATRIX, axis=2), "does not fit 3 dimensions from axis 2"),
        (Case("pool2d", PICTURE, strides=(2, 2), ceil_mode=True), "last window outside"),
        (Case("multiclass_nms", fed(2, 11, 4), SCORES), r"boxes are \[2, 11, 4\]"),
        (Case("multiclass_nms3", fed(4, 2, 4), fed(4, 2), ints(3, 2)), "more than the 4 boxes"),
        (Case("density_prior_box", PICTURE, PICTURE, fixed_sizes=[1], fixed_ratios=[1], densities=[9999]), "each cell"),
    ],
)
def test_bad_node_is_refused_with_the_cause(case, cause):
    with pytest.raises(opscope.OpscopeError, match=f"node 'node'.*{cause}"):
        run(case, "cpu")
