"""A second plain run repeats the first from a schedule. Each test checks it against a session that has never run."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opscope
from opscope_engine.backends.protocol import Fusion
from opscope_engine.backends.reference import ReferenceBackend
from opscope_engine.runtime import binding
from tests.onnx_text import model_bytes

X = np.array([[1, -2, 3], [0, 5, -6]], np.float32)


def assert_repeats(text, feeds_in_turn, keep=()):
    net = opscope.load(model_bytes(text))
    session = opscope.Session(net, "reference")
    for feeds in [*feeds_in_turn, *feeds_in_turn]:
        right = opscope.Session(net, "reference").run(feeds, keep, after=lambda *_: None)
        np.testing.assert_equal(session.run(feeds, keep), right)


def test_shape_arithmetic_follows_each_input_shape():
    text = """g (float[n,m] x) => (float[m,n] y, int64[2] s) <int64[2] order = {1, 0}>
        { s = Shape(x)  t = Gather(s, order)  y = Reshape(x, t) }"""
    assert_repeats(text, [{"x": X}, {"x": X.T.copy()}, {"x": -X}])


def test_a_shape_that_is_fed_is_not_remembered():
    text = "g (float[2,3] x, int64[2] s) => (float[a,b] z) { y = Reshape(x, s)  t = Transpose(y)  z = Relu(t) }"
    assert_repeats(text, [{"x": X, "s": np.array(shape)} for shape in ([3, 2], [1, 6], [6, 1])])


def test_sizes_that_depend_on_data_are_checked_in_every_run():
    text = """g (float[2,3] x) => (int64[2] s, float[2,k] y)
        { i = NonZero(x)  s = Shape(i)  f = Cast<to=1>(i)  y = Neg(f) }"""
    assert_repeats(text, [{"x": X}, {"x": 0 * X}, {"x": X + 9}])


def test_a_branch_is_chosen_in_every_run_and_sees_folded_tensors():
    text = """g (float[2,3] x, bool c) => (float[a,b] z) <float one = {1}> {
        two = Add(one, one)
        y = If(c) <then_branch = t () => (float[2,3] r) { r = Mul(x, two) },
                   else_branch = e () => (float[3,2] q) { q = Transpose(x) }>
        z = Abs(y) }"""
    assert_repeats(text, [{"x": X, "c": True}, {"x": X, "c": False}])


def test_a_loop_with_a_left_out_input_may_run_no_iteration_again():
    text = """g (float[2,3] x, int64 n) => (float[?,2,3] rows) {
        rows = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[2,3] row)
            { d = Identity(c)  row = Neg(x) }> }"""
    assert_repeats(text, [{"x": X, "n": 0}, {"x": X, "n": 2}])


def test_a_fed_constant_is_not_folded():
    text = "g (float[2,3] x, float w = {2}) => (float[2,3] y) { v = Neg(w)  y = Mul(x, v) }"
    assert_repeats(text, [{"x": X}, {"x": X, "w": 3.0}, {"x": X, "w": 4.0}], keep=["v"])


def test_a_bad_index_in_a_repeated_run_names_its_node():
    net = opscope.load(model_bytes("g (float[2,3] x, int64 i) => (float[3] y) { y = Gather(x, i) }"))
    session = opscope.Session(net)
    session.run({"x": X, "i": 1})
    with pytest.raises(opscope.OpscopeError, match=r"node 'y' \(Gather\)"):
        session.run({"x": X, "i": 7})
    np.testing.assert_array_equal(session.run({"x": X, "i": 0})["y"], X[0])


@pytest.fixture
def fused(monkeypatch):
    """Makes `reference` fuse the longest chain that it may, and lists the ops of each."""
    chains = []

    def fuse(backend, chain):
        links = chain[: max(at for at, link in enumerate(chain) if link.can_end) + 1]
        kernels = [backend.bind(link.call, (link.output,)) for link in links]
        chains.append([link.call.op for link in links])

        def run(*outside):
            given, results = iter(outside), []
            for link, kernel in zip(links, kernels, strict=True):
                results += kernel(*(next(given) if source is None else results[source] for source in link.sources))
            return results[-1]

        return Fusion(len(links), run)

    monkeypatch.setattr(ReferenceBackend, "fuse", fuse)
    return chains


BLOCK = """g (float[2,3] x) => (float[2,3] y)
    { a = Neg(x)  s = Sigmoid(a)  m = Mul(a, s)  side = Exp(x)  r = Sub(side, m)  y = Relu(r) }"""


def test_a_chain_may_read_its_own_results_and_later_tensors(fused):
    assert_repeats(BLOCK, [{"x": X}])
    assert fused == [["Neg", "Sigmoid", "Mul", "Sub", "Relu"]]


def test_a_kept_tensor_ends_a_chain(fused):
    assert_repeats(BLOCK, [{"x": X}], keep=["m"])
    assert fused == [["Neg", "Sigmoid", "Mul"], ["Exp", "Sub", "Relu"]]


def test_a_tensor_that_another_node_reads_is_not_fused_away(fused):
    assert_repeats("g (float[2,3] x) => (float[2,3] y, float[2,3] z) { a = Neg(x) y = Relu(a) z = Abs(a) }", [{"x": X}])
    assert fused == []


def test_threads_may_share_a_session_and_have_their_own():
    net = opscope.load(model_bytes(BLOCK))
    feeds = [{"x": X * factor} for factor in range(4)]
    right = [opscope.Session(net).run(each)["y"] for each in feeds]
    shared, wrong = opscope.Session(net), []

    def work(index):
        session = shared if index % 2 else opscope.Session(net)
        wrong.extend(index for _ in range(200) if not np.array_equal(session.run(feeds[index])["y"], right[index]))

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


def test_many_threads_that_begin_together_fold_a_constant_once(monkeypatch):
    text = "g (float[2,3] x) => (float[2,3] y) <float w = {2}> { u = Neg(w)  v = Abs(u)  y = Mul(x, v) }"
    session = opscope.Session(opscope.load(model_bytes(text)), "reference")
    together, checked = threading.Barrier(12), binding._checked

    def check_together(instruction, *rest):
        if instruction.node.op == "Neg":
            together.wait(60)
        return checked(instruction, *rest)

    monkeypatch.setattr(binding, "_checked", check_together)
    with ThreadPoolExecutor(together.parties) as pool:
        for outputs in pool.map(session.run, [{"x": X}] * together.parties):
            np.testing.assert_array_equal(outputs["y"], 2 * X)


def test_a_feed_that_its_owner_changes_afterwards_changes_nothing():
    text = "g (float[1,2] x, float[2] s) => (float[a,b] y, float[1,2] z) { y = Resize(x, , s)  z = Identity(x) }"
    session = opscope.Session(opscope.load(model_bytes(text)), "reference")
    x, scales = np.float32([[1, -2]]), np.float32([1, 2])
    first = session.run({"x": x, "s": scales})
    x[:], scales[:] = 7, 3
    assert first["z"].tolist() == [[1, -2]]
    assert session.run({"x": X[:1, :2], "s": np.float32([1, 2])})["y"].tolist() == [[1, 1, -2, -2]]


GROWING = """g (float[2,3] x, float[n,3] past) => (float[2,3] y, float[2,k] z)
    <int64[1] zero = {0}, int64[1] eight = {8}> {
    peak = ReduceMax(past, zero)  y = Add(x, peak)
    first = Slice(past, zero, eight)  t = Transpose(first)  p = MatMul(y, t)  s = Shape(p)  z = Reshape(p, s) }"""


def with_pasts(*lengths):
    return [{"x": X + n, "past": np.arange(3 * n, dtype=np.float32).reshape(n, 3)} for n in lengths]


def test_while_one_input_grows_only_its_readers_are_checked(monkeypatch):
    session, bind, checked = opscope.Session(opscope.load(model_bytes(GROWING)), "reference"), binding.Binder.bind, []
    for feeds in with_pasts(*range(9, 15)):
        session.run(feeds)
    monkeypatch.setattr(binding.Binder, "bind", lambda *args: checked.append(args[1].node.op) or bind(*args))
    session.run(*with_pasts(15))
    assert checked == ["ReduceMax", "Slice"]


def test_a_size_that_stayed_the_same_while_an_input_changed_may_still_change():
    assert_repeats(GROWING, with_pasts(*range(20, 0, -1), 30, 31, 3, 3, 32))


def test_a_profile_counts_the_work_of_its_own_shapes_while_an_input_grows():
    net = opscope.load(model_bytes(GROWING))
    session, (*earlier, last) = opscope.Session(net, "reference"), with_pasts(*range(9, 18))
    for feeds in earlier:
        session.run(feeds)
    got, right = (each.profile(last, runs=1).nodes for each in (session, opscope.Session(net, "reference")))
    assert [node.bytes for node in got] == [node.bytes for node in right]


def test_nodes_share_a_binding_only_where_they_are_alike(monkeypatch):
    text = """g (float[n,3] x) => (float[n,3] y) <float one = {1}, float two = {2}> {
        a = LeakyRelu<alpha=0.5>(x)  b = LeakyRelu<alpha=0.5>(a)  c = LeakyRelu<alpha=0.25>(b)
        d = Add(c, one)  e = Add(d, two)  y = Add(e, one) }"""
    assert_repeats(text, [{"x": -np.ones((n, 3), np.float32)} for n in (1, 2, 3)])
    session, check, checked = opscope.Session(opscope.load(model_bytes(text)), "reference"), binding._checked, []
    session.run({"x": X})
    monkeypatch.setattr(binding, "_checked", lambda *args: checked.append(args[0].node.outputs[0]) or check(*args))
    session.run({"x": X[:1]})
    assert checked == ["a", "c", "d", "e"]


def test_an_error_names_its_own_tensor_after_shapes_have_changed():
    text = "g (int64[n] x, int64[n] a, int64[n] b) => (int64[n] y) { h = Div(x, a)  y = Div(h, b) }"
    session = opscope.Session(opscope.load(model_bytes(text)))
    session.run({"x": [1], "a": [1], "b": [1]})
    with pytest.raises(opscope.OpscopeError, match="divisor 'b'"):
        session.run({"x": [1, 1], "a": [1, 1], "b": [1, 0]})


def test_a_change_of_what_is_kept_does_not_settle_a_size_that_depends_on_data():
    text = "g (float[n] x) => (float[1,k] y) { i = NonZero(x)  f = Cast<to=1>(i)  y = Neg(f) }"
    session = opscope.Session(opscope.load(model_bytes(text)), "reference")
    for n in range(1, 5):
        session.run({"x": np.ones(n, np.float32)})
    session.run({"x": np.ones(4, np.float32)}, ["f"])
    assert session.run({"x": np.float32([1, 0, 0, 1])}, ["f"])["y"].tolist() == [[0, -3]]


def test_each_dropout_keeps_its_own_mask_after_shapes_have_changed():
    text = """g (float[n] x) => (float[n] a, float[n] b) <float half = {0.5}, bool training = {1}>
        { a = Dropout(x, half, training)  y = Neg(x)  b = Dropout(y, half, training) }"""
    assert_repeats(text, [{"x": np.ones(n, np.float32)} for n in (20, 21)])
