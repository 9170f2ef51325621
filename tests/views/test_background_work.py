"""Work on other threads, and in handlers: it ends with its view, and its errors reach somebody."""

import sys
import threading

import pytest

import opscope
from opscope.state.document import Selection
from opscope.state.job import Job
from opscope.views import workbench
from opscope_engine.errors import InvalidError, RunStopped
from opscope_engine.runtime import Executor

PATIENCE = 60


@pytest.fixture
def bench():
    net = opscope.Net()
    net.input("x", (2,))
    net.add("Relu", "x", name="relu", outputs=["y"])
    net.output("y")
    opened = opscope.Workbench(net, backend="reference")
    yield opened
    opened.close()


@pytest.fixture
def endless_profile(monkeypatch):
    """The semaphore is released by each profile that begins. One ends only when it is cancelled."""
    begun = threading.Semaphore(0)

    def profile(executor, feeds, cancel):
        begun.release()
        cancel.wait(PATIENCE)
        raise RunStopped

    monkeypatch.setattr(Executor, "profile", profile)
    return begun


def test_closing_the_profile_tab_ends_its_job(bench, endless_profile):
    view = bench._profiler.view
    job = view.measure()
    assert endless_profile.acquire(timeout=PATIENCE)
    view.close()
    assert job.future.done()


def test_a_cancelled_profile_does_not_hide_the_cancel_button_of_the_next(bench, endless_profile):
    view = bench._profiler.view
    first = view.measure()
    assert endless_profile.acquire(timeout=PATIENCE)
    view._cancel()
    view.measure()
    assert isinstance(first.future.exception(PATIENCE), RunStopped)
    assert endless_profile.acquire(timeout=PATIENCE)
    assert view._working


def test_an_exit_in_a_job_reaches_whoever_waits():
    job = Job(lambda cancel: sys.exit(3), lambda text: None)
    assert isinstance(job.future.exception(PATIENCE), SystemExit)


def test_an_exit_on_the_runs_thread_leaves_the_stepper_alive(bench):
    assert isinstance(bench.stepper._runner.submit(sys.exit).exception(PATIENCE), SystemExit)
    bench.stepper.run()
    assert bench.stepper.status == "finished"


def test_a_failure_of_the_graphs_run_to_here_is_shown_in_the_stepper(bench, monkeypatch):
    def run_to(targets):
        raise MemoryError("no room")

    sent = []
    monkeypatch.setattr(bench.stepper._debugger.run, "run_to", run_to)
    monkeypatch.setattr(bench.stepper, "send", sent.append)
    bench._document.request("run_to", Selection("node", "relu"))
    bench.stepper._runner.call(lambda: None, moves=False)
    assert [message["message"] for message in sent] == ["Unexpected MemoryError: no room"]


def test_a_tab_that_cannot_open_says_why_as_text_and_tries_again_later(bench, monkeypatch):
    def refuse(document):
        raise InvalidError("<b>too large</b>")

    index = bench._tabs.titles.index("Bytes")
    with monkeypatch.context() as patch:
        patch.setattr(workbench, "ByteExplorer", refuse)
        bench._tabs.selected_index = index
    tab = bench._tabs.children[index]
    assert [child.value for child in tab.children] == ["InvalidError: &lt;b&gt;too large&lt;/b&gt;"]
    bench._tabs.selected_index = 0
    bench._tabs.selected_index = index
    [shown] = tab.children
    assert isinstance(shown, opscope.ByteExplorer)
