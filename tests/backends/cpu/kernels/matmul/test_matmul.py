import numpy as np
import pytest

from tests.backends.cpu.any_layout import assert_same_bits_in_any_layout, check, noise, run
from tests.one_op import one_op_model, run_opscope

SHAPES = [
    ((5,), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 3, 5), (5,)),
    ((1, 70), (70, 129)),
    ((2, 1, 7, 9), (3, 9, 17)),
    ((7, 9), (2, 9, 33)),
    ((3, 7, 9), (1, 1, 9, 24)),
    ((301, 11), (11, 47)),
    ((13, 2500), (2500, 19)),
]


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_matmul_matches_onnxruntime(a, b):
    check("MatMul", noise(*a), noise(*b, seed=1) / a[-1])


def test_every_remainder_of_rows_and_columns_is_exact():
    for rows in range(1, 27):
        for columns in (rows, 26 + rows, 52 + rows):
            a, b = noise(rows, 5).round(), noise(5, columns).round()
            np.testing.assert_array_equal(run("MatMul", [a, b]), a @ b)


@pytest.mark.parametrize(("a", "b"), [((0, 3), (3, 4)), ((2, 0), (0, 4)), ((2, 3), (3, 0)), ((0, 2, 3), (0, 3, 4))])
def test_empty_operands_give_what_numpy_gives(a, b):
    np.testing.assert_array_equal(run("MatMul", [noise(*a), noise(*b)]), noise(*a) @ noise(*b), strict=True)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integer_products_wrap_exactly(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    a, b = (rng.integers(limits.min, limits.max, shape, dtype) for shape in ((7, 9), (9, 31)))
    np.testing.assert_array_equal(run("MatMul", [a, b]), a @ b, strict=True)


def test_float64_keeps_its_precision():
    check("MatMul", noise(7, 90, dtype="float64"), noise(90, 31, dtype="float64"), tolerance=1e-12)


def test_float16_is_summed_in_float32():
    ones = np.ones(4000, "float16")
    np.testing.assert_array_equal(run("MatMul", [ones, ones]), np.float16(4000), strict=True)


def test_a_long_sum_stays_accurate():
    a = np.full(1_000_000, 0.1, "float32")
    np.testing.assert_allclose(run("MatMul", [a, np.ones_like(a)]), 100_000, rtol=3e-5)


def test_infinity_stays_in_its_row_and_column():
    a, b = noise(7, 5), noise(5, 19)
    a[6, 4], b[0, 18] = np.inf, np.nan
    check("MatMul", a, b)


def test_bits_depend_neither_on_threads_nor_on_constant_weights():
    inputs = [noise(3, 170, 1100), noise(1100, 75)]
    plain = run("MatMul", inputs)
    for threads in (1, 2, 7):
        (got,) = run_opscope(*one_op_model("MatMul", inputs, constants=(1,)), threads=threads)
        assert got.tobytes() == plain.tobytes()


@pytest.mark.parametrize("c", [None, (), (19,), (1, 19), (7, 1), (7, 19)])
@pytest.mark.parametrize(("flip_a", "flip_b", "alpha", "beta"), [(0, 1, 1.0, 1.0), (1, 0, 0.5, -2.0), (1, 1, 1.0, 0.0)])
def test_gemm_matches_onnxruntime(c, flip_a, flip_b, alpha, beta):
    a, b = noise(7, 5), noise(5, 19)
    inputs = [a.T if flip_a else a, b.T if flip_b else b] + ([] if c is None else [noise(*c)])
    check("Gemm", *inputs, transA=flip_a, transB=flip_b, alpha=alpha, beta=beta)


def test_integer_gemm_is_exact_beyond_float64():
    a, b, c = np.array([[2**55, 1]]), np.array([[1], [2]]), np.array(1)
    assert run("Gemm", [a, b, c]).item() == 2**55 + 3


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij, bjk -> bik", [(3, 4, 5), (3, 5, 17)]),
        ("ba,Ca", [(4, 5), (6, 5)]),
        ("ii->i", [(5, 5)]),
        ("ii", [(5, 5)]),
        ("...ii->...i", [(2, 3, 4, 4)]),
        ("ijk->kj", [(3, 4, 5)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ab,cd->", [(2, 3), (4, 5)]),
        (",i->i", [(), (4,)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 6)]),
        ("i...j,j...", [(3, 2, 4), (4, 2)]),
        ("ij,jk->ik", [(3, 1), (4, 5)]),
        ("ab,bc,bd,de->eac", [(2, 3), (3, 4), (3, 5), (5, 1)]),
        ("iji,jkk->ki", [(3, 4, 3), (4, 2, 2)]),
        ("ij,jk->ik", [(3, 0), (0, 5)]),
    ],
)
def test_einsum_matches_numpy(equation, shapes):
    inputs = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    got = run("Einsum", inputs, equation=equation)
    np.testing.assert_allclose(got, np.einsum(equation, *inputs), rtol=1e-5, atol=2e-5, strict=True)
    assert_same_bits_in_any_layout("Einsum", inputs, equation=equation)


@pytest.mark.parametrize(("terms", "columns"), [(5, 3), (33, 64), (70, 105), (2100, 290)])
def test_a_single_row_has_the_bits_that_it_has_among_others(terms, columns):
    a, b, c = noise(7, terms), noise(terms, columns), noise(columns)
    alone, among = (run("Gemm", [rows, b, c], constants=(1, 2)) for rows in (a[:1], a))
    np.testing.assert_array_equal(alone, among[:1])
    check("Gemm", a[:1], b, c, constants=(1, 2), tolerance=1e-4)
