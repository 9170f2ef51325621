"""The loop nest under elementwise ops, copies and folds, on strides that few models would produce."""

import operator

import numpy as np
import pytest

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.pointers import address
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into
from opscope_engine.backends.cpu.kernels.reduce import folding

TRIALS = 300


class Splitting(Context):
    """Cuts even small jobs into ranges, as many threads would."""

    def parallel(self, kernel, tasks, work, *args):
        for task in range(0, tasks, 3):
            kernel(task, min(task + 3, tasks), *args)

    def workers(self, cycles):
        return 3


@pytest.fixture(params=[Context, Splitting])
def context(request):
    return request.param(1)


def any_shape(random):
    while True:
        shape = random.choice([1, 1, 2, 3, 5, 31, 33, 130, 1030, 5000], random.integers(0, 6))
        if shape.astype(float).prod() < 40_000:
            return tuple(shape.tolist())


def any_view(random, shape, dtype):
    """Whole numbers, with the axes in any order in memory and some of them backwards or with gaps."""
    order, steps = random.permutation(len(shape)), random.choice([1, 1, 1, 1, -1, 2], len(shape))
    stored = random.integers(0, 100, [shape[axis] * abs(steps[axis]) for axis in order], np.uint8).astype(dtype)
    return stored.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


def test_an_address_is_the_one_that_numpy_reports():
    view = np.zeros((4, 5))[::-1, 2:]
    assert address(view) == view.ctypes.data


def test_any_broadcast_of_any_views(context):
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        shape = any_shape(random)
        shapes = [[size if random.random() < 0.7 else 1 for size in shape[random.integers(2) :]] for _ in range(3)]
        condition, a, b = map(any_view, [random] * 3, shapes, ["uint8", "float32", "float32"])
        chosen = apply(context, formulas.select, a.dtype, condition, a, b)
        np.testing.assert_array_equal(chosen, np.where(condition, a, b), strict=True)
        np.testing.assert_array_equal(apply(context, operator.sub, a.dtype, a, b), a - b)


def test_a_copy_between_any_views_writes_nothing_else(context):
    random = np.random.default_rng(1)
    for _ in range(TRIALS):
        shape, dtype = any_shape(random), random.choice(["uint8", "int16", "float32", "int64"])
        x, out = any_view(random, shape, dtype), any_view(random, shape, dtype)
        around = out.base.sum() - out.sum()
        copy_into(context, out, x)
        np.testing.assert_array_equal(out, x)
        assert out.base.sum() - out.sum() == around


def test_a_fold_over_any_axes_of_any_view(context):
    random = np.random.default_rng(2)
    for _ in range(TRIALS):
        x = any_view(random, any_shape(random), "float32")
        axes = tuple(axis for axis in range(x.ndim) if random.random() < 0.5)
        np.testing.assert_array_equal(folding.fold(context, folding.SUM, x, axes), x.sum(axes, float, keepdims=True))
