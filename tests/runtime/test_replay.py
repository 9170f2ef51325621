"""From its fifth run, a session replays stretches of kernels in compiled code. Stepping gives the right bits."""

import threading

import numpy as np
import pytest

import opscope
from opscope_engine.backends import cpu
from opscope_engine.backends.cpu import tracing
from opscope_engine.backends.cpu.layouts import can_reshape
from opscope_engine.runtime import binding
from tests.onnx_text import model_bytes

RUNS = 7


@pytest.fixture
def replayed(monkeypatch):
    """Lists the number of kernels in each replay, as it runs."""
    lengths, bind = [], cpu.bind_replay

    def counted(context, parts, *rest):
        kernel = bind(context, parts, *rest)
        return lambda *inputs: (lengths.append(len(parts)), kernel(*inputs))[1]

    monkeypatch.setattr(cpu, "bind_replay", counted)
    return lengths


def stepped(net, feeds, keep=()):
    return opscope.Session(net).run(feeds, keep, after=lambda *_: None, into=True)


def assert_replays(net, feeds_of, keep=(), threads=1):
    net = opscope.load(model_bytes(net)) if isinstance(net, str) else net
    session, rng = opscope.Session(net, threads=threads), np.random.default_rng(0)
    for run in range(RUNS):
        feeds = feeds_of(rng, run)
        np.testing.assert_equal(session.run(feeds, keep), stepped(net, feeds, keep))
    return session


def normal(**shapes):
    return lambda rng, run: {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def shuffle_block():
    net, rng = opscope.Net(), np.random.default_rng(0)
    x = net.add("Conv", net.input("x", (1, 3, 40, 40)), rng.standard_normal((16, 3, 3, 3), np.float32), pads=(1,) * 4)
    for _ in range(3):
        left, right = (net.add("Slice", x, *np.int64([[at], [at + 8], [1]])) for at in (0, 8))
        right = net.add("Conv", right, rng.standard_normal((8, 1, 3, 3), np.float32), pads=(1,) * 4, group=8)
        x = net.add("Concat", net.add("Tanh", right), left, axis=1)
        x = net.add("Transpose", net.add("Reshape", x, np.int64([1, 2, 8, 40, 40])), perm=(0, 2, 1, 3, 4))
        x = net.add("Reshape", x, np.int64([1, 16, 40, 40]))
    net.output(net.add("Softmax", net.add("Flatten", net.add("GlobalAveragePool", x))), "y")
    return net


@pytest.mark.parametrize("threads", [1, 3])
def test_a_net_of_convolutions_views_and_copies_is_one_call(replayed, threads):
    assert_replays(shuffle_block(), normal(x=(1, 3, 40, 40)), threads=threads)
    assert len(replayed) == RUNS - 4
    assert replayed[0] > 20


CHAIN = "g (float[4,600] x) => (float[4,600] y) { a = Softmax(x)  b = Softmax<axis=0>(a)  y = Softmax(b) }"


def test_a_later_replay_leaves_earlier_results_as_they_are(replayed):
    net = opscope.load(model_bytes(CHAIN))
    executor, rng = opscope.Session(net)._executor, np.random.default_rng(0)
    feeds = [normal(x=(4, 600))(rng, run) for run in range(RUNS)]
    results = [executor.run(each, keep=["a"]) for each in feeds]
    np.testing.assert_equal(results, [stepped(net, each, ["a"]) for each in feeds])
    assert replayed


def test_one_array_fed_twice_is_not_taken_for_one_input(replayed):
    def feeds_of(rng, run):
        feeds = normal(p=(3, 5), q=(3, 5))(rng, run)
        return feeds if run > 4 else dict.fromkeys(feeds, feeds["p"])

    assert_replays("g (float[3,5] p, float[3,5] q) => (float[3,5] y) { d = Sub(p, q)  y = Softmax(d) }", feeds_of)
    assert replayed


def test_a_replay_falls_back_for_other_strides_in_a_loop(replayed):
    text = """g (float[5,5] x, int64 n) => (float[5,5] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[5,5] s) => (bool d, float[5,5] t) {
            d = Identity(c)  a = Sin(s)  m = ReduceMax(a)  e = Sub(a, m)  t = Transpose(e) }> }"""
    assert_replays(text, lambda rng, run: normal(x=(5, 5))(rng, run) | {"n": 5})
    assert replayed


def test_an_index_is_still_checked_between_replays(replayed):
    text = """g (float[4,5] x, int64 i) => (float[5] y)
        { a = Softmax(x)  b = Softmax<axis=0>(a)  r = Gather(b, i)  e = Softmax(r)  y = Neg(e) }"""
    session = assert_replays(text, lambda rng, run: normal(x=(4, 5))(rng, run) | {"i": run % 4})
    assert replayed == [2, 2] * (RUNS - 4)
    with pytest.raises(opscope.OpscopeError, match=r"node 'r' \(Gather\)"):
        session.run({"x": np.zeros((4, 5), np.float32), "i": 4})


@pytest.mark.parametrize(
    "middle",
    [
        "h = Cast<to=10>(a)  b = Cast<to=1>(h)",
        'p = Constant<value_ints=[0,1,0,0]>()  b = Pad<mode="reflect">(a, p)',
        "p = Constant<value_ints=[0,1,0,0]>()  m = ReduceMax<keepdims=0>(a)  b = Pad(a, p, m)",
        "t = Transpose(a)  b = MatMul(a, t)",
        "s = Constant<value_ints=[2,4,5]>()  e = Expand(a, s)  b = Flatten(e)",
        "b = Concat<axis=1>(a, x, a)",
    ],
)
def test_what_python_computes_is_not_left_out(middle):
    text = f"g (float[4,5] x) => (float[?,?] y) {{ a = Softmax(x)  {middle}  y = Softmax(b) }}"
    assert_replays(text, normal(x=(4, 5)))


@pytest.mark.parametrize("rows", [1, 5, 70])
def test_a_product_of_two_results_stays_in_the_replay_whatever_its_width(replayed, rows):
    text = f"""g (float[2,{rows},9] x) => (float[2,{rows},{rows}] y)
        {{ a = Softmax(x)  t = Transpose<perm=[0,2,1]>(a)  b = MatMul(a, t)  y = Softmax(b) }}"""
    assert_replays(text, normal(x=(2, rows, 9)))
    assert replayed == [4] * (RUNS - 4)


def test_the_nodes_of_a_branch_are_not_looked_up_again(monkeypatch, replayed):
    text = """g (float[4,5] x, bool c) => (float[4,5] y) <float w = {2}> {
        y = If(c) <then_branch = t () => (float[4,5] r) { v = Neg(w)  m = Mul(x, v)  r = Softmax(m) },
                   else_branch = e () => (float[4,5] q) { q = Abs(x) }> }"""
    session = assert_replays(text, lambda rng, run: normal(x=(4, 5))(rng, run) | {"c": run != 1})
    bound, bind = [], binding.Binder.bind
    monkeypatch.setattr(binding.Binder, "bind", lambda *given: (bound.append(given[1].node.op), bind(*given))[1])
    session.run({"x": np.ones((4, 5), np.float32), "c": True})
    assert (bound, replayed[-1]) == (["If"], 2)


def test_a_branch_sees_a_constant_that_is_fed_in_a_later_run():
    text = """g (float[4,5] x, bool c, float w = {2}) => (float[4,5] y) {
        y = If(c) <then_branch = t () => (float[4,5] r) { v = Neg(w)  r = Mul(x, v) },
                   else_branch = e () => (float[4,5] q) { q = Abs(x) }> }"""
    assert_replays(text, lambda rng, run: normal(x=(4, 5))(rng, run) | {"c": True} | ({"w": run} if run > 3 else {}))


def test_a_reshape_is_called_a_view_exactly_where_numpy_makes_one():
    rng = np.random.default_rng(0)
    for _ in range(300):
        x = np.empty(rng.permutation([1, 2, 3, 4])).transpose(rng.permutation(4))[:: rng.choice([1, 1, -1])]
        shape = [(24,), (2, 12), (6, 4), (2, 2, 3, 2), (3, 1, 8), (4, 3, 2)][rng.integers(6)]
        assert can_reshape(x.shape, x.strides, shape) == np.shares_memory(x, x.reshape(shape))


def test_a_node_that_overwrites_its_state_goes_on_from_it():
    net, rng = opscope.Net(opset={"tflite": 1}), np.random.default_rng(0)
    weights = [rng.standard_normal(shape, np.float32) for shape in ((4, 4), (4, 4), (4,), (2, 4))]
    cell = net.add("RNN", net.add("TANH", net.input("x", (2, 4), "float32")), *weights, domain="tflite")
    net.output(net.add("TANH", cell), "y")
    plain, stepping = (opscope.Session(net, carry=True) for _ in range(2))
    for run in range(RUNS):
        feeds = normal(x=(2, 4))(rng, run)
        np.testing.assert_equal(plain.run(feeds), stepping.run(feeds, after=lambda *_: None))


def test_a_thread_does_not_fuse_while_another_traces(monkeypatch):
    net, rng = opscope.Net(), np.random.default_rng(0)
    y = net.add("Conv", net.input("x", (1, 3, 20, 20)), rng.standard_normal((16, 3, 1, 1), np.float32))
    net.output(net.add("Add", y, rng.standard_normal((1, 16, 20, 20), np.float32)), "y")
    session, feeds, trace = opscope.Session(net, threads=1), normal(x=(1, 3, 20, 20))(rng, 0), tracing.Tracer.trace
    for keep in (["x"], [], [], []):
        session.run(feeds, keep)
    other = threading.Thread(target=session.run, args=(feeds, ["x"]))
    monkeypatch.setattr(tracing.Tracer, "trace", lambda *given: (other.start(), other.join(0.2), trace(*given))[2])
    session.run(feeds)
    other.join()
    for keep in (["x"], []):
        np.testing.assert_equal(session.run(feeds, keep), stepped(net, feeds, keep))
