import numba
import numpy as np
import pytest

import opscope
from tests.onnx_text import model_bytes

X = np.float32([[1, -2, 3], [4, 5, -6]])


@pytest.fixture
def row_power():
    @opscope.register_op("RowPower", shape=lambda x: x[:-1])
    def row_power(x, *, power=2):
        """The sum of each row's powers."""
        return (x**power).sum(-1)

    yield
    opscope.unregister("RowPower")


def net_of(op, **attrs):
    net = opscope.Net()
    net.output(net.add("Neg", net.add(op, net.input("x", ("n", 3)), name="mine", **attrs)), "y")
    return net


@pytest.mark.usefixtures("row_power")
@pytest.mark.parametrize("format", ["opsn", "onnx"])
def test_a_new_op_runs_steps_and_saves(format):
    net = opscope.load(opscope.serialize(net_of("RowPower", power=3), format))
    session = opscope.Session(net)
    assert session.run({"x": X})["y"].tolist() == [-20, 27]
    assert [step.info.op for step in session.steps({"x": X})] == ["RowPower", "Neg"]
    assert session.fallbacks == ["mine"]


@pytest.mark.usefixtures("row_power")
@pytest.mark.parametrize("edit", [lambda net: net.rename_tensor("y", "z"), lambda net: net.add("Abs", "x")])
def test_the_next_edit_goes_by_the_op_as_it_is_registered_now(edit):
    changed, lost = net_of("RowPower"), net_of("RowPower")
    changed.set_tensor("x", shape=(2, 3))
    assert changed.outputs["y"].shape == (2,)
    opscope.unregister("RowPower")
    edit(lost)
    assert "unknown op" in str(lost.problems["mine"])
    opscope.register_op("RowPower", shape=lambda x: x[1:])(lambda x, *, power=2: (x**power).sum(0))
    edit(changed)
    assert [info.shape for info in changed.outputs.values()] == [(3,)]


@pytest.mark.usefixtures("row_power")
def test_a_numba_kernel_for_a_new_op_enters_the_arena_against_its_definition():
    @opscope.register_kernel("RowPower")
    @numba.njit
    def rows(x, power):
        y = np.zeros(len(x), x.dtype)
        for row in range(len(x)):
            for value in x[row]:
                y[row] += value**power
        return y

    opscope.Arena("RowPower", [(3, 7), (0, 2)], attrs={"power": [1, 3]}, layouts=["dense", "reversed"]).check()
    assert opscope.Session(net_of("RowPower")).fallbacks == []


@pytest.mark.usefixtures("row_power")
def test_a_new_ops_attributes_are_checked():
    with pytest.raises(opscope.OpscopeError, match="Did you mean 'power'"):
        net_of("RowPower", powers=3)


def test_an_unknown_op_of_a_file_can_be_supplied():
    net = opscope.load(model_bytes("g (float[2,3] x) => (float[2,3] y) { y = local.Twice(x, x) }"))
    opscope.register_op("Twice", domain="local")(lambda a, b: a + b)
    try:
        np.testing.assert_array_equal(opscope.Session(net).run({"x": X})["y"], 2 * X)
    finally:
        opscope.unregister("Twice", domain="local")
    with pytest.raises(opscope.OpscopeError, match="unknown op 'Twice'"):
        opscope.Session(net).run({"x": X})


def test_a_users_kernel_is_never_fused_away_and_ours_comes_back():
    net = net_of("Relu")
    opscope.register_kernel("Neg", dtypes=["float32"])(lambda x: x + 100)
    try:
        session = opscope.Session(net)
    finally:
        opscope.unregister("Neg")
    for _ in range(2):
        np.testing.assert_array_equal(session.run({"x": X})["y"], np.maximum(X, 0) + 100)
    np.testing.assert_array_equal(opscope.Session(net).run({"x": X})["y"], -np.maximum(X, 0))


@pytest.mark.parametrize("kernel", [lambda x: x[:1], lambda x: x.astype(float), lambda x: None])
def test_a_result_that_later_kernels_could_not_trust_is_refused(kernel):
    opscope.register_kernel("Relu")(kernel)
    try:
        with pytest.raises(opscope.OpscopeError, match=r"node 'mine' \(Relu\): your function"):
            opscope.Session(net_of("Relu")).run({"x": X})
    finally:
        opscope.unregister("Relu")


def test_one_of_our_ops_cannot_be_redefined():
    with pytest.raises(opscope.OpscopeError, match="register_kernel"):
        opscope.register_op("Relu", domain="")(lambda x: x)


def test_a_case_that_never_reached_the_users_kernel_is_untested():
    @opscope.register_kernel("Identity", dtypes=["float64"])
    def mine(x):
        return x

    arena = opscope.Arena("Identity", [(3,)], dtypes=["float32", "float64"])
    try:
        assert [(each.outcome, each.kernel) for each in arena.run()] == [("untested", ""), ("passed", "mine (yours)")]
        with pytest.raises(AssertionError, match=r"(?s)fails 0 of 2 cases, and 1 is untested.*serves only float64"):
            arena.check()
    finally:
        opscope.unregister("Identity")
    assert {each.kernel for each in arena.run()} == {"opscope's own, on cpu"}


@pytest.mark.parametrize("compiled", [lambda function: function, numba.njit(boundscheck=True)], ids=["python", "numba"])
def test_a_crash_names_its_line(compiled):
    def past_the_end(x):
        return x * x[len(x)]

    opscope.register_kernel("Identity")(compiled(past_the_end))
    try:
        [result] = opscope.Arena("Identity", [(3,)]).run()
    finally:
        opscope.unregister("Identity")
    line = past_the_end.__code__.co_firstlineno + 1
    assert result.message.endswith(f"(line {line}, in past_the_end: return x * x[len(x)])")
