import numpy as np
import pytest

from opscope import OpscopeError
from tests.backends.cpu.any_layout import check, floats, ints, noise, run

BROADCASTS = [
    ((), ()),
    ((5,), ()),
    ((0, 3), (3,)),
    ((2, 19, 7, 5), (2, 19, 7, 5)),
    ((2, 19, 17, 15), (19, 1, 1)),
    ((3, 1, 5, 1, 2), (4, 1, 3, 1)),
    ((3, 2051), (3, 1)),
    ((3, 2051), (2051,)),
    ((700, 3), (700, 1)),
    ((1, 37, 101, 103), (37, 1, 1)),
]


@pytest.mark.parametrize(("left", "right"), BROADCASTS)
def test_operands_broadcast_both_ways(left, right):
    check("Sub", noise(*left), noise(*right, seed=1))
    check("Sub", noise(*right), noise(*left, seed=1))


@pytest.mark.parametrize("op", ["Add", "Mul", "Div", "Min", "Max", "Less", "GreaterOrEqual", "Equal", "PRelu"])
def test_float_arithmetic(op):
    check(op, noise(2, 5, 9).round(), noise(5, 1, seed=1).round())


@pytest.mark.parametrize("size", [3, 301], ids=["shape arithmetic", "compiled"])
@pytest.mark.parametrize(
    ("op", "dtype"), [("Add", "uint8"), ("Mul", "int64"), ("Max", "uint64"), ("BitwiseXor", "int16"), ("Less", "int32")]
)
def test_integers_wrap_round_and_keep_all_their_bits(op, dtype, size):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 2, size), dtype, endpoint=True)
    check(op, a, b)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_floats_keep_their_type(dtype):
    check("Mul", noise(4, 33, dtype=dtype), noise(33, dtype=dtype), tolerance=2e-3 if dtype == "float16" else 1e-14)


@pytest.mark.parametrize("op", ["And", "Or", "Xor"])
def test_logic(op):
    check(op, noise(9, 31) > 0, noise(31) > 0)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max"])
@pytest.mark.parametrize("count", [1, 3])
def test_any_number_of_inputs(op, count):
    check(op, *[noise(2, 3, 4), noise(4), noise(3, 1)][:count])


def test_where_broadcasts_all_three_inputs():
    check("Where", noise(7, 1, 5) > 0, noise(6, 5), noise(7, 1, 1))
    check("Where", np.array(True), ints(1, 2), np.array(5))


@pytest.mark.parametrize(("op", "attrs"), [("Div", {}), ("Mod", {"fmod": 0}), ("Mod", {"fmod": 1})])
class TestIntegerDivision:
    def test_signs(self, op, attrs):
        check(op, ints(-7, -6, 0, 6, 7).reshape(5, 1), ints(-3, -1, 1, 3), **attrs)

    def test_a_zero_divisor_is_refused(self, op, attrs):
        with pytest.raises(OpscopeError, match="zero"):
            run(op, [ints(1, 2), ints(1, 0)], **attrs)

    def test_the_lowest_integer_over_minus_one_wraps_round(self, op, attrs):
        assert run(op, [ints(-(2**63)), ints(-1)], **attrs).tolist() == [-(2**63) if op == "Div" else 0]


def test_unsigned_division_is_exact_beyond_floats():
    a, b = np.array([2**64 - 1, 2**63 + 5], np.uint64), np.array([3, 2**63 + 4], np.uint64)
    assert run("Div", [a, b]).tolist() == [(2**64 - 1) // 3, 1]
    assert run("Mod", [a, b], fmod=1).tolist() == [0, 1]


def test_float_remainders_take_the_sign_that_fmod_asks_for():
    a, b = floats(-7.5, 7.5, 6).reshape(3, 1), floats(-2, 2, np.inf)
    np.testing.assert_array_equal(run("Mod", [a, b], fmod=1), np.fmod(a, b))
    np.testing.assert_array_equal(run("Mod", [a, b], opset=28), np.mod(a, b))


@pytest.mark.parametrize("exponent", [floats(2), floats(3).reshape(1, 1, 1), floats(0.5), noise(7), ints(-2)])
def test_powers_of_floats(exponent):
    check("Pow", noise(5, 7), exponent)


def test_powers_of_integers_are_exact():
    assert run("Pow", [ints(3, -1, 2, 0), ints(39, -3, -1, 0)]).tolist() == [3**39, -1, 0, 1]
    check("Pow", ints(2, 9), floats(3, 0.5))


def test_shifts_by_the_whole_width_leave_only_the_sign():
    x, counts = np.array([[-5], [5]], np.int8), np.array([1, 8, 70, -1], np.int8)
    assert run("BitShift", [x, counts], direction="RIGHT", opset=28).tolist() == [[-3, -1, -1, -1], [2, 0, 0, 0]]
    assert run("BitShift", [x, counts], direction="LEFT", opset=28).tolist() == [[-10, 0, 0, 0], [10, 0, 0, 0]]


def test_clip_takes_its_bounds_from_attributes_or_inputs():
    check("Clip", noise(3, 11), opset=7, min=-1.0, max=0.5)
    check("Clip", noise(3, 11), None, np.float32(1))
    check("Clip", noise(3, 11), np.float32(2), np.float32(1))
    check("Clip", noise(3, 11, dtype="int8"), np.int8(-1))


def test_nan_passes_through_relu_clip_min_and_max():
    x, zeros = np.full(67, np.nan, np.float32), np.zeros(67, np.float32)
    calls = [("Relu", [x]), ("Clip", [x, np.float32(0), np.float32(6)])]
    calls += [(op, pair) for op in ("Min", "Max") for pair in ([x, zeros], [zeros, x])]
    for op, inputs in calls:
        assert np.isnan(run(op, inputs)).all(), op
