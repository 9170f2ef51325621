"""Whole nets: looking changes nothing, and tensors stay on the device."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import opscope
from opscope_engine.backends.cuda.opening import device
from tests.backends.cuda.nets import normal, one_op, small_cnn

FEEDS = {"x": normal(1, 2, 6, 5)}


@pytest.fixture(scope="module")
def warm():
    """A session that has run once, node by node, so that its next plain runs are fused; and that run's result."""
    session = opscope.Session(small_cnn(), backend="cuda")
    return session, session.run(FEEDS)["y"]


def test_a_small_cnn_matches_reference_without_a_fallback(warm):
    session, first = warm
    np.testing.assert_allclose(first, opscope.Session(small_cnn(), "reference").run(FEEDS)["y"], atol=1e-6, strict=True)
    assert session.fallbacks == []


def test_sequence_ops_are_listed_as_running_on_the_cpu():
    net = opscope.Net()
    parts = net.add("SplitToSequence", net.add("Neg", net.input("x", (2,))), name="split")
    net.output(net.add("ConcatFromSequence", parts, axis=0, name="join"), "y")
    session = opscope.Session(net, backend="cuda")
    assert session.fallbacks == ["split", "join"]
    assert session.run({"x": [1, 2]})["y"].tolist() == [-1, -2]


def test_stepped_fused_and_keeping_runs_give_the_same_bits(warm):
    session, first = warm
    seen = {name: array for step in session.steps(FEEDS) for name, array in step.outputs.items()}
    assert all(type(array) is np.ndarray and not array.flags.writeable for array in seen.values())
    assert seen["y"].tobytes() == first.tobytes() == session.run(FEEDS)["y"].tobytes()
    for _ in range(2):
        assert session.run(FEEDS, keep=["relu"])["relu"].tobytes() == seen["relu"].tobytes()


def test_a_warm_run_allocates_nothing_and_copies_only_its_feed_and_result(warm):
    session, _ = warm
    session.run(FEEDS)
    spies = {name: mock.Mock(wraps=getattr(device(), name)) for name in ("allocate", "upload", "download", "prepare")}
    with mock.patch.multiple(device(), **spies):
        session.run(FEEDS)
    assert {name: spy.call_count for name, spy in spies.items()} == {
        "allocate": 0,
        "upload": 1,
        "download": 1,
        "prepare": 0,
    }


def test_the_profile_shows_each_chain_under_the_kernel_that_it_follows(warm):
    nodes = warm[0].profile(FEEDS, runs=1).nodes
    kernels = Counter(node.kernel for node in nodes)
    assert (kernels["tiled_product"], kernels["stencil"], kernels["elementwise"]) == (4 + 6, 3 + 5, 0)
    assert all(node.seconds >= 0 for node in nodes)


def test_a_replaced_tensor_reaches_the_later_nodes():
    def replaced(backend):
        for step in opscope.Session(small_cnn(), backend).steps(FEEDS):
            if step.info.name == "conv":
                step.replace("conv", normal(1, 2, 6, 5, seed=7))
        return step.outputs["y"]

    np.testing.assert_allclose(replaced("cuda"), replaced("reference"), atol=1e-6)


def chain_with_two_results_to_remember(net, x):
    first = net.add("Tanh", x)
    second = net.add("Exp", first)
    return net.add("Sub", first, net.add("Div", second, net.add("Neg", second)))


def chain_whose_remembered_results_overlap(net, x):
    first = net.add("Tanh", x)
    second = net.add("Exp", first)
    return net.add("Mul", second, net.add("Add", first, net.add("Neg", second)))


def chain_with_more_operands_than_a_program(net, x):
    for seed in range(9):
        x = net.add("Sub" if seed % 2 else "Mul", normal(5, seed=seed), x)
    return x


def chain_that_broadcasts(net, x):
    mean = net.add("Sqrt", net.add("ReduceMean", net.add("Mul", x, x), [1]))
    return net.add("Sum", normal(5), normal(3, 1), net.add("Div", x, mean))


def chain_after_a_product_in_parts(net, x):
    wide = net.add("Tile", x, [1, 27])
    y = net.add("MatMul", wide, normal(135, 2) / 8)
    return net.add("Mul", net.add("Add", y, y), y)


@pytest.mark.parametrize(
    "chain",
    [
        chain_with_two_results_to_remember,
        chain_whose_remembered_results_overlap,
        chain_with_more_operands_than_a_program,
        chain_that_broadcasts,
        chain_after_a_product_in_parts,
    ],
)
def test_a_fused_chain_keeps_the_bits_of_its_nodes(chain):
    net, feeds = opscope.Net(), {"x": normal(3, 5)}
    net.output(chain(net, net.input("x", (3, 5), "float32")), "y")
    session = opscope.Session(net, backend="cuda")
    node_by_node = session.run(feeds)["y"]
    np.testing.assert_allclose(node_by_node, opscope.Session(net, "reference").run(feeds)["y"], atol=2e-5)
    assert session.run(feeds)["y"].tobytes() == node_by_node.tobytes()


def test_an_op_without_a_kernel_runs_on_the_cpu_and_is_listed():
    net, x = opscope.Net(), normal(3, 5)
    sums = net.add("CumSum", net.add("Relu", net.input("x", x.shape, "float32")), np.int64(1), name="sums")
    net.output(net.add("Neg", sums), "y")
    session = opscope.Session(net, backend="cuda")
    assert session.fallbacks == ["sums"]
    np.testing.assert_allclose(session.run({"x": x})["y"], -np.maximum(x, 0).cumsum(1), rtol=1e-6)


def test_an_index_out_of_range_is_refused_before_a_kernel_sees_it():
    net = opscope.Net()
    net.output(net.add("Gather", normal(3, 2), net.input("at", (2,), "int64"), name="lookup"), "y")
    with pytest.raises(opscope.OpscopeError, match=r"'lookup'.*index 3 is out of range"):
        opscope.Session(net, backend="cuda").run({"at": np.int64([0, 3])})


def test_two_threads_may_each_run_a_session():
    def negated(x):
        session = opscope.Session(one_op("Neg", x.shape), backend="cuda")
        return [session.run({"x": x})["y"] for _ in range(4)]

    inputs = [normal(7, seed=seed) for seed in range(2)]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(negated, inputs)), [[-x] * 4 for x in inputs])
