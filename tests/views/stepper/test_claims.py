"""What the stepper says of a run is so: after a replacement or a skip, inside a subgraph, and at the end."""

from contextlib import ExitStack, closing
from pathlib import Path

import nbformat
import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances

import opscope
from opscope import examples
from tests.corpus import shared_path
from tests.views.stepper.test_stepper import X, chain, doubling_loop, where


@pytest.fixture
def bench_on():
    with ExitStack() as stack:

        def start(net, feeds=None, **options):
            bench = opscope.Workbench(net, feeds or {"x": X}, backend="reference", **options)
            return stack.enter_context(closing(bench))

        yield start


def listed(stepper):
    return [each["tensor"] or each["place"]["node"] for each in stepper._panel["interventions"]]


def test_replacing_an_input_of_the_op_that_has_just_run_runs_it_again(bench_on):
    seen = []
    stepper = bench_on(chain(), after=lambda outputs, _: seen.append(outputs[0].max())).stepper
    stepper.step()
    with pytest.raises(opscope.OpscopeError):
        stepper.replace("x", [1, 2])
    assert where(stepper) == "after add"
    stepper.replace("x", 10)
    assert (where(stepper), stepper.tensor("add").tolist(), seen) == ("after add", [[11] * 4], [4, 11])


@pytest.mark.parametrize("budget", [0, 2**20])
def test_skips_and_replacements_stay_listed_and_are_taken_back_one_by_one(bench_on, budget):
    seen = {}
    stepper = bench_on(
        chain(), after=lambda outputs, info: seen.update({info.name: outputs[0]}), memory_budget=budget
    ).stepper
    stepper.replace("x", 8)
    stepper.run(to="mul")
    stepper.skip()
    stepper.run(to="root")
    stepper.replace("sub", 9)
    stepper.run()
    assert listed(stepper) == ["x", "mul", "sub"]
    stepper.take_back("mul")
    assert (stepper.status, listed(stepper), seen["mul"].max(), seen["neg"].max()) == ("finished", ["x", "sub"], 18, -3)
    stepper.take_back("sub")
    assert stepper.tensor("y").tolist() == [[-4] * 4]
    stepper.take_back("x")
    np.testing.assert_array_equal(stepper.tensor("sub"), 2 * X)
    with pytest.raises(opscope.OpscopeError, match="no tensor 'x' is replaced"):
        stepper.take_back("x")


def test_a_quantised_tensor_takes_what_the_inspector_shows(bench_on):
    net, scale, zero = opscope.Net(), np.float32(0.5), np.int8(-100)
    stored = net.add("QuantizeLinear", net.input("x", (1, 4)), scale, zero, name="q")
    net.output(net.add("DequantizeLinear", stored, scale, zero), "y")
    bench = bench_on(net)
    bench.stepper.run()

    def after(source, text):
        bench.stepper._replace("q", source, text).result()
        return bench.stepper.tensor("y").ravel().tolist()

    assert after("zeros", "") == [0] * 4
    assert after("constant", "-98") == [1] * 4
    bench.inspector.real_values = True
    assert bench.stepper._units("q") == "as real values (scale 0.5, zero point -100)"
    assert after("values", "1.5, -2, 0, 100") == [1.5, -2, 0, 100]
    with pytest.raises(opscope.OpscopeError, match=r"-20 does not fit: .* from -14 to 113\.5"):
        after("constant", "-20")
    for array in (np.float32([[3, 3, 3, 3]]), np.int8([[-94] * 4])):
        bench.stepper.replace("q", array)
        assert bench.stepper.tensor("y").tolist() == [[3] * 4]


def test_a_skip_in_a_tflite_model_gives_real_zero(bench_on):
    bench = bench_on(shared_path("corpus/tflite/resnet8_int8/model.tflite"), examples.picture())
    bench.stepper.skip()
    assert set(bench.inspector.array.flat) == {-128}
    bench.inspector.real_values = True
    assert not bench.inspector.array.any()


def test_a_tensor_in_a_subgraph_that_ran_is_computed_on_request(bench_on):
    net = opscope.Net()
    x = net.input("x", (1, 4))
    branches = {name: opscope.Net(name, outer=net) for name in ("then_branch", "else_branch")}
    for name, branch in branches.items():
        branch.output(branch.add("Abs", branch.add("Neg", x, name=name[:4])))
    net.output(net.add("If", net.input("on", (), "bool"), outputs=1, **branches))
    bench = bench_on(net, {"x": X, "on": np.array(True)})
    with pytest.raises(opscope.OpscopeError, match="so far"):
        bench.stepper.tensor("then")
    bench.stepper.run()
    bench.stepper.select("then")
    np.testing.assert_array_equal(bench.inspector.array, -X)
    with pytest.raises(opscope.OpscopeError, match="did not run"):
        bench.stepper.tensor("else")
    bench.stepper.replace("on", False)
    np.testing.assert_array_equal(bench.stepper.tensor("else"), -X)

    looped = bench_on(doubling_loop(3)).stepper
    looped.run()
    np.testing.assert_array_equal(looped.tensor("carried"), 4 * X)


@pytest.mark.parametrize(
    ("after", "reason", "flaws"),
    [(None, "First NaN", ("NaN",)), (lambda *_: 1 / 0, "The after callback raised", ("NaN", "a callback's error"))],
)
def test_trouble_at_the_last_node_pauses_the_run_and_marks_its_end(bench_on, after, reason, flaws):
    net = opscope.Net()
    net.output(net.add("Sqrt", net.input("x", (1, 4))))
    stepper = bench_on(net, after=after).stepper
    stepper.break_on(nan=True)
    stepper.run()
    assert (stepper.status, stepper._panel["reason"]) == ("paused", reason)
    stepper.run()
    assert (stepper.status, stepper._panel["flaws"]) == ("finished", flaws)


@pytest.mark.parametrize(("fed", "put", "flaws"), [(1, np.inf, ("Inf",)), (-1, 0, ())])
def test_the_end_is_marked_by_an_output_as_it_was_replaced(bench_on, fed, put, flaws):
    net = opscope.Net()
    net.output(net.add("Sqrt", net.input("x", (1, 4))), "y")
    stepper = bench_on(net, {"x": np.full((1, 4), fed, np.float32)}).stepper
    stepper.run()
    stepper.replace("y", put)
    assert (stepper.status, stepper._panel["flaws"]) == ("finished", flaws)


def test_closing_leaves_no_widget_registered():
    before = set(_instances)
    with closing(opscope.Workbench(chain(), backend="reference")) as bench:
        for tab in range(len(bench._tabs.children)):
            bench._tabs.selected_index = tab
        bench.editing = True
    opscope.Workbench().close()
    assert set(_instances) <= before


def test_the_tour_goes_on_after_its_advice_to_set_a_breakpoint(capsys):
    cells = nbformat.read(Path(__file__).parents[3] / "notebooks/tour.ipynb", 4).cells
    [section] = [cell for cell in cells if cell.source.endswith("bench.boxes")]
    with closing(opscope.Workbench(examples.detector(), examples.feeds(), backend="reference")) as bench:
        bench.stepper.break_on(op="Conv")
        exec(section.source, {"bench": bench, "examples": examples})
    assert capsys.readouterr().out == section.outputs[0].text
