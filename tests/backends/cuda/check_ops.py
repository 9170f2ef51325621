"""Each kernel in the arena, against `reference`."""

import functools
from unittest import mock

import pytest

from opscope_engine.backends.cuda.jit.signatures import DEVICE_KERNELS
from opscope_engine.backends.cuda.opening import device
from tests.backends.cuda.against_reference import assert_matches_reference
from tests.backends.cuda.cases import CASES


@functools.cache
def kernels_that_pass(number):
    with mock.patch.object(device(), "prepare", wraps=device().prepare) as prepare:
        assert_matches_reference(CASES[number])
    return {call.args[0] for call in prepare.call_args_list}


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.op for case in CASES])
def test_an_op_matches_reference(number):
    kernels_that_pass(number)


def test_the_cases_reach_every_kernel():
    assert set().union(*map(kernels_that_pass, range(len(CASES)))) == set(DEVICE_KERNELS)
