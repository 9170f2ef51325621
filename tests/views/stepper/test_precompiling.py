"""A workbench compiles ahead, in a run that nobody sees."""

import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import opscope
from opscope.state.stepping import precompiling
from opscope_engine import progress
from opscope_engine.backends import user_kernels
from opscope_engine.collector import collector_paused
from opscope_engine.runtime.binding import Binder

PATIENCE = 60


def chain(*ops):
    net = opscope.Net()
    x = net.input("x", (4,))
    for number, op in enumerate(ops):
        x = net.add(op, x, name=f"{op}{number}")
    net.output(x, "y")
    return net


def await_end(bench):
    thread = bench.stepper._debugger.precompiler.thread
    thread.join(PATIENCE)
    assert not thread.is_alive()


class Background:
    """Notes the nodes that run in the background, and calls `at_node` before each."""

    def __init__(self, monkeypatch):
        self.nodes, self.at_node, run = [], lambda: None, Binder.run

        def noting(binder, instruction, *arguments):
            if threading.current_thread().name == "opscope-precompiler":
                self.nodes.append(instruction.node.name)
                self.at_node()
            return run(binder, instruction, *arguments)

        monkeypatch.setattr(Binder, "run", noting)

    def hold(self):
        """It stays in a compilation from the first event until the second is set."""
        begun, go_on = threading.Event(), threading.Event()

        def compile_slowly():
            progress.report("Compiling kernel 1")
            begun.set()
            go_on.wait(PATIENCE)

        self.at_node = compile_slowly
        return begun, go_on


@pytest.fixture
def background(monkeypatch):
    monkeypatch.setattr(precompiling, "USER_KERNELS", kernels := {})
    monkeypatch.setattr(user_kernels, "USER_KERNELS", kernels)
    precompiling._end_all()
    return Background(monkeypatch)


@pytest.fixture
def opened():
    benches = []
    yield lambda *arguments, **options: benches.append(opscope.Workbench(*arguments, **options)) or benches[-1]
    for bench in benches:
        bench.close()


FIRST_RUN = """
import threading, opscope
from numba.core import event
net = opscope.Net()
net.output(net.add("Relu", net.add("Neg", net.input("x", (4,)))))
with event.install_recorder("numba:compiler_lock") as ahead:
    bench = opscope.Workbench(net)
    bench.stepper._debugger.precompiler.thread.join()
with event.install_recorder("numba:compiler_lock") as later:
    bench.stepper.run()
print(bool(ahead.buffer), bool(later.buffer), bench.stepper.status)
"""


def test_the_first_run_of_a_new_process_has_nothing_left_to_compile_or_load():
    printed = subprocess.run([sys.executable, "-c", FIRST_RUN], capture_output=True, text=True, check=True).stdout
    assert printed.split()[-3:] == ["True", "False", "finished"]


def test_the_users_run_and_callbacks_see_nothing_of_it(background, opened):
    heard = []
    bench = opened(chain("Neg", "Relu"), after=lambda tensors, info: heard.append(info.name))
    await_end(bench)
    assert (background.nodes, heard) == (["Neg0", "Relu1"], [])
    assert (bench.stepper.position[0], bench.stepper.position[1].name) == ("before", "Neg0")
    bench.stepper.run()
    assert heard == ["Neg0", "Relu1"]


def test_a_carried_state_does_not_advance(background, opened):
    bench = opened(chain("Neg"), {"x": np.ones(4, np.float32)}, carry={"y": "x"})
    await_end(bench)
    assert background.nodes == ["Neg0"]
    bench.stepper.run()
    assert bench.stepper.tensor("y").tolist() == [-1] * 4


def test_a_users_kernel_is_never_called_and_other_backends_have_nothing_to_compile(background, opened):
    assert opened(chain("Neg"), backend="reference").stepper._debugger.precompiler.thread is None
    user_kernels.USER_KERNELS["cpu", "", "Neg"] = user_kernels.UserKernel(np.negative)
    await_end(opened(chain("Neg")))
    assert background.nodes == []


def test_a_kernel_that_is_registered_while_it_runs_is_not_called(background, opened):
    (begun, go_on), heard = background.hold(), []
    net = chain("Neg")
    net.output(net.add("Det", net.add("Reshape", "y", [2, 2])))
    bench = opened(net)
    assert begun.wait(PATIENCE)
    user_kernels.USER_KERNELS["reference", "", "Det"] = user_kernels.UserKernel(heard.append)
    go_on.set()
    await_end(bench)
    assert (background.nodes, heard) == (["Neg0"], [])


@pytest.mark.parametrize("carry", [False, {"y": "x"}])
def test_its_packed_weights_are_freed_when_it_ends(background, opened, monkeypatch, carry):
    binders, make = [], precompiling.Executor

    def noting(*arguments, **options):
        binders.append(weakref.ref((executor := make(*arguments, **options))._binder))
        return executor

    monkeypatch.setattr(precompiling, "Executor", noting)
    with collector_paused():
        await_end(opened(chain("Neg"), carry=carry))
        assert [binder() for binder in binders] == [None]


def test_it_passes_an_endless_loop_that_has_no_node_to_pause_at(background, opened):
    net = opscope.Net()
    body = opscope.Net(outer=net)
    body.input("pass", (), "int64")
    body.output(body.input("goes_on", (), "bool"))
    body.output(body.input("value", (4,)))
    looped = net.add("Loop", None, True, net.input("x", (4,)), body=body)
    net.output(net.add("Neg", looped, name="last"))
    await_end(opened(net))
    assert background.nodes == ["last"]


def test_its_failure_is_shown_nowhere(background, opened, monkeypatch, capfd):
    told = []
    monkeypatch.setattr(threading, "excepthook", told.append)
    monkeypatch.setattr(opscope.Stepper, "send", lambda view, message: told.append(message))
    background.at_node = lambda: 1 / 0
    bench = opened(chain("Neg", "Relu"))
    await_end(bench)
    assert (background.nodes, told, capfd.readouterr().err, bench.stepper.status) == (["Neg0"], [], "", "paused")


def test_steps_stop_and_close_do_not_wait_for_it_and_close_ends_it(background, opened):
    begun, go_on = background.hold()
    bench = opened(chain("Neg", "Relu"))
    assert begun.wait(PATIENCE)
    bench.stepper.step()
    bench.stepper.stop()
    bench.close()
    assert bench.stepper._debugger.precompiler.thread.is_alive()
    go_on.set()
    await_end(bench)
    assert background.nodes == ["Neg0"]


def test_the_stepper_names_the_compilation_only_while_it_moves(background, opened):
    (begun, go_on), shown = background.hold(), []
    bench = opened(chain("Neg"))
    assert begun.wait(PATIENCE)
    bench.stepper.observe(lambda change: shown.append((change.new["busy"], change.new["compiling"])), "_panel")
    bench.stepper.step()
    go_on.set()
    assert (shown[0], shown[-1]) == ((True, "Compiling kernel 1"), (False, ""))


def test_repeated_layers_leave_half_of_the_budget_to_new_ones(background, opened, monkeypatch):
    # A node reads 16 bytes and writes 16, so four fit.
    monkeypatch.setattr(precompiling, "MOST_BYTES", 128)
    await_end(opened(chain("Neg", "Neg", "Neg", "Neg", "Relu", "Abs", "Exp")))
    assert background.nodes == ["Neg0", "Neg1", "Relu4", "Abs5"]


def test_it_ends_before_a_huge_tensor_and_in_an_endless_loop(background, opened, monkeypatch):
    net = chain("Neg")
    net.output(net.add("Relu", net.add("Tile", "y", [2**27], name="tile")))
    await_end(opened(net))
    assert background.nodes == ["Neg0"]

    monkeypatch.setattr(precompiling, "MOST_NODES", 10)
    net = opscope.Net()
    body = opscope.Net(outer=net)
    body.input("pass", (), "int64")
    body.output(body.input("goes_on", (), "bool"))
    body.output(body.add("Neg", body.input("value", (4,)), name="inner"))
    net.output(net.add("Loop", None, True, net.input("x", (4,)), body=body))
    await_end(opened(net))
    assert 1 < background.nodes.count("inner") <= 10
