import gc
import signal
import threading
import weakref

import numpy as np
import pytest

import opscope


def counting_loop():
    net = opscope.Net()
    trips, x = net.input("trips", (), "int64"), net.input("x", (4,))
    body = opscope.Net("body", outer=net)
    body.input("turn", (), "int64")
    body.output(body.input("going", (), "bool"))
    body.output(body.add("Neg", body.input("carried", (4,))))
    net.output(net.add("Loop", trips, np.array(True), x, body=body, outputs=1), "y")
    return net


@pytest.fixture
def interrupt_soon():
    """As Ctrl+C does, once the process has worked for a little while."""
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("way", ["plain", "repeated", "profiled"])
def test_an_endless_loop_is_interrupted_and_the_session_runs_again(interrupt_soon, way):
    net, short = counting_loop(), {"trips": 3, "x": [1, 2, 3, 4]}
    # The interrupt must not fall into a compilation or an import.
    opscope.Session(net).profile(short, runs=1)
    session = opscope.Session(net)
    for _ in range(4 if way == "repeated" else 0):
        session.run(short)
    run = session.profile if way == "profiled" else session.run
    gc.collect()
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        interrupt_soon()
        run(short | {"trips": 2**62})
    assert session.run(short)["y"].tolist() == [-1, -2, -3, -4]


WEIGHT = 2
ELEMENTS = 4099
"""No other test has arrays of this size."""


def scaling():
    net = opscope.Net()
    net.output(net.add("Mul", net.input("x", (ELEMENTS,)), np.full(ELEMENTS, WEIGHT, np.float32)), "y")
    return net


def stepped(widget):
    getattr(widget, "stepper", widget).run()
    return widget


WIDGETS = {
    "Workbench": lambda: stepped(opscope.Workbench(scaling(), backend="reference")),
    "Builder": lambda: stepped(opscope.Builder(scaling())),
    "Stepper": lambda: stepped(opscope.Stepper(scaling(), backend="reference")),
    "ArenaView": lambda: opscope.ArenaView(opscope.Arena("Identity", [(ELEMENTS,)], baseline=np.negative)),
    "GraphView": lambda: opscope.GraphView(scaling()),
    "DiffView": lambda: opscope.DiffView(scaling(), scaling()),
    "ByteExplorer": lambda: opscope.ByteExplorer(scaling()),
    "RoundTrip": lambda: opscope.RoundTrip(scaling()),
    "TensorInspector": lambda: opscope.TensorInspector(np.ones(ELEMENTS, np.float32)),
    "NmsLab": lambda: opscope.NmsLab(np.ones((ELEMENTS, 4)), np.ones(ELEMENTS), score_threshold=2),
}


def live_tensors():
    """Weak references to the arrays of our size. The collector does not list arrays, nor tuples and dicts of them."""
    found, seen, pending = {}, set(), gc.get_objects()
    while pending:
        pending = [each for each in gc.get_referents(*pending) if type(each) in (np.ndarray, tuple, dict, list)]
        pending = [each for each in pending if not gc.is_tracked(each) and id(each) not in seen]
        seen.update(map(id, pending))
        found |= {id(each): each for each in pending if type(each) is np.ndarray and ELEMENTS in each.shape}
    return [weakref.ref(array) for array in found.values()]


@pytest.fixture
def older_objects_frozen():
    """The search for tensors then covers only what the test makes."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("name", WIDGETS)
def test_a_closed_widget_leaves_no_thread_and_no_tensor(name, tmp_path, monkeypatch, older_objects_frozen):
    monkeypatch.setenv("OPSCOPE_STATE_DIR", str(tmp_path))
    opscope.Session(scaling()).run({"x": np.ones(ELEMENTS, np.float32)})  # The engine's pool of threads stays.
    threads = set(threading.enumerate())
    widget = WIDGETS[name]()
    tensors = live_tensors()
    assert tensors
    widget.close()
    widget.close()
    for thread in set(threading.enumerate()) - threads:
        thread.join(60)
        assert not thread.is_alive()
    gc.collect()
    assert all(np.all(tensor() == WEIGHT) for tensor in tensors if tensor() is not None)
    del widget
    for _ in range(3):  # Finalizers let go of more.
        gc.collect()
    assert [tensor().shape for tensor in tensors if tensor() is not None] == []
