"""Buffers, their pool, and arrays that other libraries hold on the device."""

from types import SimpleNamespace

import numpy as np
import pytest

import opscope
from opscope_engine.backends.cuda import memory
from opscope_engine.backends.cuda.jit.dialect import SIMULATED
from opscope_engine.backends.cuda.opening import device
from tests.backends.cuda.nets import normal, one_op


def device_array(whole, view):
    """What CuPy would offer for a view of `whole`. The simulator takes the host's addresses."""
    owner = whole if SIMULATED else memory.on_device(whole)
    start = whole.ctypes.data if SIMULATED else owner.address
    interface = {**view.__array_interface__, "data": (start + view.ctypes.data - whole.ctypes.data, False)}
    return SimpleNamespace(__cuda_array_interface__=interface, owner=owner)


@pytest.mark.parametrize(
    "view_of",
    [lambda a: a, lambda a: a.T, lambda a: a[1:, ::-2], lambda a: np.broadcast_to(a[2], (2, 5)), lambda a: a[:0]],
    ids=["dense", "transposed", "reversed", "broadcast", "empty"],
)
def test_a_device_array_may_be_fed_whatever_its_strides(view_of):
    whole = normal(3, 5)
    view = view_of(whole)
    session = opscope.Session(one_op("Neg", view.shape), backend="cuda")
    np.testing.assert_array_equal(session.run({"x": device_array(whole, view)})["y"], -view, strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(normal(4), r"shape \[4\]"), (np.zeros(3, np.int32), "is int32"), (np.zeros(3, np.complex64), "complex64")],
)
def test_a_device_array_that_does_not_fit_is_refused(array, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.Session(one_op("Neg", (3,)), backend="cuda").run({"x": device_array(array, array)})


def test_a_buffer_is_reused_only_when_nothing_holds_it():
    values = normal(3, 4111)
    view = memory.on_device(values).reshape((4111, 3))
    other = memory.on_device(-values)
    np.testing.assert_array_equal(view.host(), values.reshape(4111, 3))
    address = view.address
    del view
    assert memory.empty(values.shape).address == address != other.address


def test_a_weight_goes_up_once_for_all_its_users():
    weight = normal(5)
    held = memory.constant(weight)
    assert memory.constant(weight) is held
    assert memory.constant(weight.copy()) is not held


def test_a_full_device_gives_up_its_idle_buffers_and_then_a_clear_error(monkeypatch):
    session = opscope.Session(one_op("Neg", (300_000,)), backend="cuda")
    idle, freed, free = memory.empty((77_777,)).address, [], device().free
    monkeypatch.setattr(device(), "allocate", lambda size: None)
    monkeypatch.setattr(device(), "free", lambda address: (freed.append(address), free(address)))
    with pytest.raises(opscope.OpscopeError, match=r"node 'node' \(Neg\): the GPU .* is out of memory"):
        session.run({"x": normal(300_000)})
    assert idle in freed


def test_the_device_says_when_it_has_no_room():
    assert device().allocate(1 << 46) is None
