import itertools

import numba
import numpy as np
import pytest

import opscope


@pytest.fixture
def relu_kernel():
    yield opscope.register_kernel("Relu")
    opscope.unregister("Relu")


def test_shape_gives_the_dimensions_of_all_256_small_shapes_as_int32():
    shapes = itertools.product(range(1, 5), repeat=4)
    arena = opscope.Arena("shape", shapes, baseline=lambda x: np.int32(x.shape), tolerance=2e-5)
    results = arena.run()
    assert len(results) == 256
    assert [result.message for result in results if not result.ok] == []
    assert all(result.seconds > 0 and result.baseline_seconds > 0 for result in results)


def test_another_dtype_fails_though_the_values_are_equal():
    [result] = opscope.Arena("Shape", [(2, 3)], baseline=lambda x: np.int32(x.shape)).run()
    assert (result.outcome, result.message) == ("wrong", "the kernel gives int64 [2], and the baseline int32 [2]")


def test_a_kernel_that_is_wrong_in_one_element_is_caught_and_its_case_shrunk(relu_kernel):
    @relu_kernel
    @numba.njit
    def forgets_the_ninth(x):
        y = np.maximum(x, np.float32(0))
        if y.size > 8:
            y.reshape(-1)[8] += np.float32(1e-4)
        return y

    arena = opscope.Arena("Relu", [(8,), (30, 50)], baseline=lambda x: np.maximum(x, 0))
    passed, failed = arena.run()
    assert passed.ok
    assert failed.message.startswith("1 of 1,500 elements is wrong; at [0, 8]")
    assert arena.shrink(failed).got[0].size in (9, 10)
    with pytest.raises(AssertionError, match=r"(?s)fails 1 of 2 cases.*\[30, 50\], float32.*shrunk"):
        arena.check()


def test_shrinking_keeps_the_value_at_fault_and_the_sizes_that_must_agree():
    def wrong_for_large(a, b):
        return a @ b + (a.max() > 5)

    def with_one_large(generator, shape, dtype):
        values = generator.uniform(-1, 1, shape)
        values[-2, 3] = 9
        return values

    arena = opscope.Arena("MatMul", [[(9, 17), (17, 6)]], baseline=wrong_for_large, data=with_one_large)
    a, b = arena.shrink(*arena.run()).inputs
    assert (a.tolist(), b.shape) == ([[9]], (1, 1))


@pytest.mark.parametrize(
    ("value", "right", "passes"),
    [(np.nan, 1, False), (1, np.nan, False), (np.nan, np.nan, True), (np.inf, np.inf, True), (1e6, 1e6 + 1, False)],
)
def test_the_tolerance_is_absolute_and_only_an_expected_nan_passes(value, right, passes):
    arena = opscope.Arena("Identity", [np.float32([value])], baseline=lambda x: np.float32([right]), tolerance=0.5)
    assert arena.run()[0].ok == passes


def test_large_integers_are_compared_exactly():
    assert not opscope.Arena("Identity", [np.array([2**62])], baseline=lambda x: x + 1).run()[0].ok


def test_the_grid_covers_every_combination_and_the_baseline_gets_defaults():
    def leaky(x, alpha):
        return np.where(x < 0, x * x.dtype.type(alpha), x)

    grid = {"dtypes": ["float32", "float64"], "layouts": ["dense", "channels_last", "reversed"], "baseline": leaky}
    arena = opscope.Arena("LeakyRelu", [(3, 5, 2), (0, 4), ()], attrs={"alpha": [None, 0.5]}, **grid)
    assert len({repr(case) for case in arena.cases}) == 36
    arena.check()


def test_a_case_that_tests_nothing_never_passes():
    arenas = {
        "no kernel": opscope.Arena("Det", [(2, 2)]),
        "refuses this case": opscope.Arena("Add", [[(2,), (3,)]]),
        "baseline raised ZeroDivisionError": opscope.Arena("Relu", [(2,)], baseline=lambda x: 1 / 0),
    }
    for words, arena in arenas.items():
        with pytest.raises(AssertionError, match=words):
            arena.check()


@pytest.mark.parametrize(
    "options",
    [
        {"shapes": []},
        {"attrs": {"axis": 1}},
        {"layouts": ["x"]},
        {"tolerance": -1},
        {"backend": "tpu"},
        {"quantization": {"x0": 0.5}},
        {"quantization": {"z": opscope.Quantization(1)}},
    ],
)
def test_a_bad_grid_is_refused(options):
    with pytest.raises(opscope.OpscopeError):
        opscope.Arena("Softmax", **{"shapes": [(2, 2)], **options})


def test_a_quantised_op_gets_its_scales_and_its_output_dtype():
    def in_half_steps(x):
        return np.int8(x * 2 + 3)

    scales = {"y0": ("int8", opscope.Quantization(0.5, 3))}
    opscope.Arena("QUANTIZE", [np.float32([-1, 0.5, 7])], quantization=scales, baseline=in_half_steps).check()
    [result] = opscope.Arena("QUANTIZE", [(3,)], quantization={"x1": opscope.Quantization(1)}).run()
    assert "names 'x1', but the case has only x0, y0" in result.message


def test_a_kernel_that_stops_failing_is_not_shrunk_to_a_pass():
    offsets = iter([1, 1])
    arena = opscope.Arena("Relu", [(8,)], baseline=lambda x: np.maximum(x, 0) + next(offsets, 0))
    small = arena.shrink(*arena.run(timed=False))
    assert (small.outcome, small.inputs[0].shape) == ("wrong", (4,))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_kernel_does_not_pass_against_itself(backend):
    arena = opscope.Arena("Relu", [(3, 4)], backend=backend, baseline=backend, layouts=["dense", "reversed"])
    assert [result.outcome for result in arena.run(timed=False)] == ["untested", "passed"]
