import gc
import sys
import threading
import weakref

import numpy as np
import pytest

import opscope
from opscope.state.stepping.tensor_cache import TensorCache

X = np.array([[-1, 0, 2, 3]], np.float32)


def chain():
    """y = sqrt((x + 1) × 2 − 2), which is NaN where x is negative."""
    net = opscope.Net("chain")
    value = net.input("x", (1, 4))
    for op, name, operand in [("Add", "add", 1), ("Mul", "mul", 2), ("Sub", "sub", 2)]:
        value = net.add(op, value, np.float32(operand), name=name)
    net.output(net.add("Neg", net.add("Sqrt", value, name="root"), name="neg"), "y")
    return net


def doubling_loop(trips):
    net = opscope.Net("looping")
    x = net.input("x", (1, 4))
    body = opscope.Net("body", outer=net)
    body.input("i", (), "int64")
    body.output(body.add("Identity", body.input("going", (), "bool"), name="again"))
    carried = body.input("carried", (1, 4))
    body.output(body.add("Add", carried, carried, name="double"))
    looped = net.add("Loop", trips and np.int64(trips), np.array(True), x, body=body, name="loop", outputs=1)
    net.output(net.add("Neg", looped, name="neg"), "y")
    return net


@pytest.fixture
def start():
    made = []

    def make(net=None, feeds=None, **options):
        made.append(opscope.Stepper(net or chain(), feeds or {"x": X}, backend="reference", **options))
        return made[-1]

    yield make
    for stepper in made:
        stepper.close()


def where(stepper):
    half, info = stepper.position
    return f"{half} {info.name}"


def test_steps_and_half_steps_go_both_ways(start):
    stepper = start()
    visited = [where(stepper)]
    for move, half in [("step", False), ("step", True), ("step", False), ("back", False), ("back", False)]:
        getattr(stepper, move)(half=half)
        visited.append(where(stepper))
    assert visited == ["before add", "after add", "before mul", "after mul", "after add", "before add"]


@pytest.mark.parametrize("point", [{"node": "sub"}, {"op": "Sub"}])
def test_continue_pauses_before_a_breakpoint_and_then_finishes(start, point):
    stepper = start()
    stepper.break_on(**point)
    stepper.run()
    assert where(stepper) == "before sub"
    with pytest.raises(opscope.OpscopeError, match="not computed 'sub'"):
        stepper.tensor("sub")
    stepper.run()
    assert stepper.status == "finished"


def test_only_the_first_nan_pauses_the_run(start):
    stepper = start()
    stepper.break_on(nan=True)
    stepper.run()
    assert where(stepper) == "after root"
    stepper.run()
    assert (stepper.status, stepper._panel["reason"]) == ("finished", "")


@pytest.mark.parametrize("budget", [0, 2**20])
def test_going_back_keeps_skips_and_replacements_and_calls_no_callback_again(start, budget):
    calls = []
    stepper = start(before=lambda _, info: calls.append(info.name) or info.name != "neg", memory_budget=budget)
    stepper.step()
    stepper.replace("add", [1, 3, 9, 19])
    stepper.run()
    stepper.run(to="mul")
    assert stepper.tensor("add").tolist() == [[1, 3, 9, 19]]
    stepper.run()
    assert stepper.tensor("root").tolist() == [[0, 2, 4, 6]]
    assert stepper.tensor("y").tolist() == [[0, 0, 0, 0]]
    assert calls == ["add", "mul", "sub", "root", "neg"]


def test_intervening_in_the_past_discards_what_came_later(start):
    stepper = start()
    stepper.run(to="root")
    stepper.replace("sub", 100)
    stepper.run()
    stepper.run(to="mul")
    stepper.skip()
    stepper.run()
    assert stepper.tensor("sub").tolist() == [[-2] * 4]
    stepper.restart()
    stepper.run(to="root")
    np.testing.assert_array_equal(stepper.tensor("sub"), 2 * X)


@pytest.mark.parametrize("value", [np.zeros(3, np.float32), np.zeros((1, 4), np.int64), [1, 2], "words", 1e99, None])
def test_a_refused_replacement_changes_nothing(start, value):
    stepper = start()
    with pytest.raises(opscope.OpscopeError):
        stepper.replace("x", value)
    stepper.step()
    np.testing.assert_array_equal(stepper.tensor("add"), X + 1)


def test_false_from_after_stops_the_run(start):
    stepper = start(after=lambda _, info: info.name != "mul")
    stepper.run()
    stepper.step()
    assert (stepper.status, where(stepper)) == ("stopped", "after mul")


def test_a_callback_that_raises_pauses_the_run_and_only_its_own_prints_are_taken(start, capsys):
    def after(tensors, info):
        if info.name == "mul":
            other = threading.Thread(target=print, args=["from elsewhere"])
            other.start()
            other.join()
            print("largest", tensors[0].max())
            sys.exit("enough")

    stepper = start(after=after)
    stepper.run()
    assert "after printed: largest 8.0\n  after raised SystemExit: enough" in repr(stepper)
    assert capsys.readouterr().out == "from elsewhere\n"
    stepper.run()
    assert stepper.status == "finished"


def test_the_run_stands_before_a_faulty_node_until_it_is_mended(start):
    net = opscope.Net()
    net.output(net.add("Gather", np.float32([5, 6]), net.input("at", (1,), "int64"), name="pick"), "y")
    stepper = start(net, {"at": np.array([7])})
    stepper.run()
    assert (stepper.status, where(stepper)) == ("failed", "before pick")
    assert "node 'pick' (Gather)" in repr(stepper)
    stepper.replace("at", 1)
    stepper.run()
    assert stepper.tensor("y").tolist() == [6]


@pytest.mark.parametrize("budget", [0, 2**20])
def test_a_breakpoint_in_a_loop_pauses_in_each_iteration(start, budget):
    stepper = start(doubling_loop(3), memory_budget=budget)
    stepper.break_on(op="Add")
    stepper.run()
    stepper.replace("carried", 10)
    for expected in (20, 40):
        stepper.run()
        assert stepper.tensor("carried").tolist() == [[expected] * 4]
    stepper.run()
    assert stepper.tensor("y").tolist() == [[-80] * 4]


def test_a_loop_that_was_stepped_over_can_still_be_entered(start):
    stepper = start(doubling_loop(2))
    stepper.step()
    assert where(stepper) == "after loop"
    stepper.step(into=True)
    assert where(stepper) == "before again"
    stepper.run()
    np.testing.assert_array_equal(stepper.tensor("y"), -4 * X)


def test_stop_interrupts_an_endless_loop_which_can_then_be_skipped(start):
    stepper = start(doubling_loop(None))
    running = threading.Event()
    stepper.observe(lambda change: change.new["busy"] and running.set(), "_panel")
    stepper._move("continue")
    assert running.wait(60)
    stepper.stop()
    assert (stepper.status, where(stepper)) == ("paused", "before loop")
    stepper.skip()
    stepper.run()
    assert stepper.status == "finished"


def test_callbacks_see_a_subgraph_that_is_stepped_into_as_in_a_session(start):
    def noting(seen):
        def before(inputs, info):
            seen.append(info.name)
            return seen.count("double") != 2 or info.name != "double"

        return before

    expected, seen = [], []
    result = opscope.Session(doubling_loop(3), "reference").run({"x": X}, before=noting(expected), into=True)
    stepper = start(doubling_loop(3), before=noting(seen))
    stepper.step(into=True)
    stepper.run()
    assert seen == expected
    np.testing.assert_array_equal(stepper.tensor("y"), result["y"])


def test_a_breakpoint_does_not_bring_callbacks_into_a_subgraph(start):
    stepper = start(doubling_loop(3), before=lambda inputs, info: info.name != "double")
    stepper.break_on(nan=True)
    stepper.run()
    np.testing.assert_array_equal(stepper.tensor("y"), -8 * X)
    stepper.run(to="loop")
    stepper.step(into=True)
    stepper.run()
    np.testing.assert_array_equal(stepper.tensor("y"), 0 * X)


def test_a_step_sends_the_graph_one_message(monkeypatch):
    bench = opscope.Workbench(chain(), {"x": X}, backend="reference")
    sent = []
    monkeypatch.setattr(bench.graph, "_send", lambda message, buffers=None: sent.append(message["state"]))
    bench.stepper.step()
    [state] = sent
    assert state["_marks"]["run"]["done"]
    assert state["_marks"]["tensor"] == "add"
    bench.close()


def test_closing_ends_the_thread_and_frees_the_tensors():
    bench = opscope.Workbench(chain(), {"x": X}, backend="reference")
    bench.stepper.step()
    tensor = weakref.ref(bench.inspector.array)
    bench.close()
    gc.collect()
    assert tensor() is None
    assert not bench.stepper._runner._thread.is_alive()


def test_a_closed_workbench_holds_no_feed_and_nothing_holds_its_net():
    bench = opscope.Workbench(chain(), {"x": X}, backend="reference")
    bench.stepper.run()
    for tab in range(len(bench._tabs.children)):
        bench._tabs.selected_index = tab
    bench.editing = True
    arrays = [weakref.ref(bench.stepper.tensor(name)) for name in ("x", "add", "y")]
    weight = weakref.ref(next(iter(bench.net.constants.values())))
    bench.close()
    gc.collect()
    assert [array() for array in arrays] == [None] * 3
    del bench
    gc.collect()
    gc.collect()  # The first runs the finalizer that lets go of the net.
    assert weight() is None


def test_the_graph_opens_at_the_top_even_if_the_first_node_is_drawn_far_down():
    net = opscope.Net("late")
    weight = net.add("Neg", net.constant("w", X))
    net.output(net.add("Add", net.add("Relu", net.add("Relu", net.input("x", (1, 4)))), weight))
    bench = opscope.Workbench(net, backend="reference")
    assert bench.graph._marks["focus"] is None
    bench.stepper.step()
    assert bench.graph._marks["focus"] is not None
    bench.close()


def test_the_workbench_shares_one_selection():
    bench = opscope.Workbench(chain(), {"x": X}, backend="reference", memory_budget=0)
    bench.stepper.run(to="sub")
    bench.stepper.step()
    assert repr(bench.inspector) == "TensorInspector: 'sub' float32 [1, 4] = -2, 0, 4, 6"
    bench.stepper.select("add")
    np.testing.assert_array_equal(bench.inspector.array, X + 1)
    bench.graph.select("neg")
    assert bench.inspector.array is None
    assert {"text/plain", "image/png"} <= bench._repr_mimebundle_().keys()
    bench.close()


def test_missing_feeds_are_seeded_and_said_so():
    stepper = opscope.Stepper(chain(), backend="reference")
    assert "seeded random values" in repr(stepper)
    stepper.close()


@pytest.mark.parametrize(
    "arguments",
    [{"net_or_path": "absent.onnx"}, {"feeds": {"z": X}}, {"feeds": {"x": X.T}}, {"before": 1}, {"memory_budget": -1}],
)
def test_bad_arguments_are_refused_at_once(arguments):
    with pytest.raises(opscope.OpscopeError):
        opscope.Workbench(**{"net_or_path": chain(), **arguments})


def test_a_view_is_charged_for_its_base_once():
    cache = TensorCache(150_000)
    first, second = np.zeros(100_000, np.uint8), np.zeros(100_000, np.uint8)
    cache.put(0, {"a": first[:1]})
    cache.put(1, {"b": first[1:2]})
    assert cache.get(0) is not None
    cache.put(2, {"c": second[:1]})
    assert [cache.get(moment) is None for moment in range(3)] == [True, True, False]
