"""Every `cpu` kernel in the arena, against `reference`: with odd sizes, strided inputs and empty tensors."""

import functools
from contextlib import contextmanager
from unittest import mock

import pytest

import opscope
from opscope_engine.backends.cpu import CpuBackend
from opscope_engine.backends.cpu.registry import KERNELS
from tests.analysis.arena.kernel_cases import CALLS

# Sums of products come near 100, where float32 has steps of 8e-6. Integers must be equal.
TOLERANCE = 1e-4

# They take scalars, or nothing.
NEVER_EMPTY = {"Range", "RandomNormal", "RandomUniform"}


def arena_of(op, call, inputs, **settings):
    attrs = {name: [value] for name, value in call.attrs.items()}
    return opscope.Arena(op, [list(inputs)], attrs=attrs, tolerance=TOLERANCE, **call.settings, **settings)


@contextmanager
def kernels_bound():
    bound, bind = set(), CpuBackend.bind

    def noting(backend, call, outputs):
        bound.add((call.domain, call.op))
        return bind(backend, call, outputs)

    with mock.patch.object(CpuBackend, "bind", noting):
        yield bound


def emptied(inputs):
    """Each axis of the first input cut to nothing: alone, and with the axes of that size in the other inputs."""

    def cut(array, size):
        return array if array is None else array[(*(slice(0 if n == size else None) for n in array.shape), ...)]

    variants = {}
    for axis, size in enumerate(inputs[0].shape if inputs else ()):
        first = inputs[0].take([], axis)
        for rest in (inputs[1:], [cut(array, size) for array in inputs[1:]]):
            variants[first.shape, *(getattr(array, "shape", None) for array in rest)] = [first, *rest]
    return list(variants.values())


@functools.cache
def pass_in_any_layout(op):
    with kernels_bound() as bound:
        for call in CALLS[op]:
            arena_of(op, call, call.inputs, layouts=["dense", "channels_last", "reversed"]).check()
            if len(call.inputs) > 1:
                arena_of(op, call, call.inputs, constants=range(1, len(call.inputs))).check()
    return bound


@functools.cache
def pass_when_empty(op):
    """An empty tensor that the op or `reference` refuses tests nothing, and counts for no kernel."""
    passed = set()
    for call in CALLS[op]:
        for inputs in emptied(call.inputs):
            with kernels_bound() as bound:
                [result] = arena_of(op, call, inputs).run(timed=False)
            assert result.outcome in ("passed", "untested"), f"{result.case}: {result.message}"
            passed |= bound if result.ok else set()
    return passed


@pytest.mark.parametrize("op", CALLS)
def test_an_op_matches_reference_in_any_layout_and_with_constant_weights(op):
    assert pass_in_any_layout(op)


@pytest.mark.parametrize("op", CALLS)
def test_an_op_matches_reference_on_empty_tensors(op):
    assert pass_when_empty(op) or op in NEVER_EMPTY


def test_the_cases_reach_every_kernel():
    assert set().union(*map(pass_in_any_layout, CALLS)) == set(KERNELS)


def test_every_kernel_that_can_get_an_empty_tensor_got_one():
    reached = set().union(*map(pass_when_empty, CALLS))
    assert {op for _, op in set(KERNELS) - reached} == NEVER_EMPTY
