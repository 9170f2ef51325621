import math

import numpy as np
import pytest
from onnx import TensorProto

import opscope
from tests.backends.cpu.any_layout import check, floats, noise, run
from tests.one_op import one_op_model

PLAIN = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Floor Gelu HardSwish Mish Neg Reciprocal Relu Round Sign
Sin Sinh Softsign Sqrt Tan""".split()  # noqa: SIM905
WITH_ATTRIBUTES = [
    ("Celu", {"alpha": 0.7}),
    ("Elu", {"alpha": 0.7}),
    ("Gelu", {"approximate": "tanh"}),
    ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ("LeakyRelu", {"alpha": 0.2}),
    ("Selu", {}),
    ("Shrink", {"bias": 0.2, "lambd": 1.0}),
    ("ThresholdedRelu", {"alpha": 0.5}),
]
IN_FLOAT64 = {
    "Cos": np.cos,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Tanh": np.tanh,
}


@pytest.mark.parametrize(("op", "attrs"), [(op, {}) for op in PLAIN] + WITH_ATTRIBUTES)
def test_functions_and_activations(op, attrs):
    x = noise(2, 7, 13)
    x[0, 0, :5] = -2.5, -0.5, 0, 0.5, 1.5
    check(op, x, **attrs)


@pytest.mark.parametrize("op", IN_FLOAT64)
def test_float32_polynomials_are_within_a_few_ulp_everywhere(op):
    any_bits = np.random.default_rng(0).integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    ends = floats(0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1, 88.72, 88.73, -103.9, 3.4e38)
    near_zeros = (np.arange(1, 40_000) * np.pi / 2).astype(np.float32)
    x = np.concatenate([any_bits, noise(50_000, low=-8, high=8), noise(20_000, low=-105, high=90), ends, near_zeros])
    got = run(op, [x], opset=29)
    with np.errstate(all="ignore"):
        right = IN_FLOAT64[op](x.astype(np.float64))
        rounded = right.astype(np.float32)
        finite = np.isfinite(rounded)
        assert (abs(got - right) / np.spacing(abs(rounded)))[finite].max() < 3.5
    np.testing.assert_array_equal(got[~finite], rounded[~finite])


@pytest.mark.parametrize("op", ["Erf", "Sigmoid", "Sin"])
def test_a_value_gets_the_same_bits_in_a_vector_as_alone(op):
    x = noise(64)
    session = opscope.Session(opscope.load(one_op_model(op, [x[:1]])[0]))
    alone = [session.run({"x0": x[i : i + 1]})["y0"] for i in range(len(x))]
    assert run(op, [x]).tobytes() == np.concatenate(alone).tobytes()


@pytest.mark.parametrize("op", ["Erf", "Sigmoid"])
def test_float64_keeps_its_precision(op):
    x = noise(50, dtype="float64")
    np.testing.assert_allclose(run(op, [x]), IN_FLOAT64[op](x), rtol=1e-14)


def test_swish_and_the_gates_follow_their_definitions():
    a, b = noise(40), noise(40, seed=1)
    swish = a / (1 + np.exp(-1.5 * a))
    np.testing.assert_allclose(run("Swish", [a], opset=24, alpha=1.5), swish, rtol=1e-5)
    np.testing.assert_allclose(run("SwiGLU", [a, b], opset=28, alpha=1.5), swish * b, rtol=1e-5)
    gelu = a / 2 * (1 + IN_FLOAT64["Erf"](a / math.sqrt(2)))
    np.testing.assert_allclose(run("GeGLU", [a, b], opset=29), gelu * b, atol=2e-6)


def test_tests_of_special_values():
    x = floats(1, np.inf, -np.inf, np.nan)
    check("IsNaN", x)
    check("IsInf", x)
    check("IsInf", x, detect_positive=0)
    check("Not", x > 0)


@pytest.mark.parametrize("op", ["Abs", "Sign", "BitwiseNot", "Shrink"])
def test_integer_inputs(op):
    check(op, noise(3, 9, dtype="int32"))


@pytest.mark.parametrize("shape", [(), (0, 4)])
def test_scalars_and_empty_tensors(shape):
    check("Relu", noise(*shape))


@pytest.mark.parametrize("to", ["BOOL", "INT8", "INT64", "FLOAT16", "DOUBLE"])
@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_casts(dtype, to):
    check("Cast", noise(3, 21, dtype=dtype), to=getattr(TensorProto, to))


def test_a_float_out_of_range_casts_alike_wherever_it_lies():
    for value in (np.nan, np.inf, 3e9, -1):
        assert len(set(run("CastLike", [np.full(67, value, np.float32), np.int8([0])]).tolist())) == 1


def test_a_cast_to_float8_falls_back_visibly():
    model, _ = one_op_model("Cast", [noise(3)], to=TensorProto.FLOAT8E4M3FN)
    assert list(opscope.Session(opscope.load(model)).fallbacks) == ["node"]
