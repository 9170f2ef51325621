import csv
import gc
import io
import itertools
import json
import threading
import tracemalloc

import numpy as np
import pytest

import opscope
from opscope_engine.analysis.compare.runtimes.peers import Peer
from tests.analysis.sweep.nets import PEAKS, clipper, sample, sweep


@pytest.fixture(scope="module")
def report():
    return sweep(clipper(6), map(sample, PEAKS), clipper(), worst=2)


def test_a_fault_that_only_some_samples_show_is_named_and_counted(report):
    assert (report.compared, report.mismatched, report.bad, report.suspects) == (6, 3, 0, ["clip"])
    assert not report
    assert {each.node: each.suspect for each in report.nodes if each.node} == {"double": 0, "clip": 3, "negate": 0}


def test_statistics_are_those_of_all_samples(report):
    errors = np.maximum(2 * np.array(PEAKS) - 6, 0)
    for spread in (report.node("clip").own_abs, report.node("y").inherited_abs):
        assert (spread.min, spread.max, spread.finite) == (0, 12, 6)
        assert (spread.mean, spread.std) == pytest.approx((errors.mean(), errors.std()))
    assert report.node("negate").own_abs.max == 0
    assert (report.node("clip").own_sqnr.max, report.node("clip").own_sqnr.finite) == (np.inf, 3)
    assert report.node("clip").worst_sample == "3"


def test_the_worst_samples_come_first_and_keep_their_feeds_though_the_array_is_reused():
    def refilled(feeds):
        for peak in PEAKS:
            feeds["x"][:] = sample(peak)["x"]
            yield feeds

    worst = sweep(clipper(6), refilled(sample(0)), clipper(), worst=2).worst
    assert [(each.index, each.feeds["x"].max(), each.suspects) for each in worst] == [
        (3, 9, ("clip",)),
        (1, 5, ("clip",)),
    ]


def test_equal_sides_are_ok_but_no_samples_are_not():
    assert sweep(clipper(), [sample(1), sample(2)["x"]], clipper()).ok
    empty = sweep(clipper(), [], clipper())
    assert not empty.ok
    assert "nothing was compared" in repr(empty)


def test_bad_samples_are_reported_and_the_rest_go_on():
    makers = [lambda: sample(1), lambda: {"x": np.ones(5, np.float32)}, lambda: 1 / 0, dict, object, lambda: sample(2)]
    report = sweep(clipper(), map(lambda make: make(), makers), clipper())  # noqa: C417
    assert (report.compared, report.mismatched, report.ok) == (2, 0, False)
    reasons = {each.index: each.reason for each in report.bad_samples}
    assert list(reasons) == [1, 2, 3, 4]
    assert "[5]" in reasons[1]
    assert "ZeroDivisionError" in reasons[2]
    assert "no feed for 'x'" in reasons[3]


def test_an_iterator_that_only_ever_raises_ends_the_sweep():
    report = sweep(clipper(), map(int, itertools.repeat("no number")), clipper())
    assert (report.compared, report.bad, report.ok) == (0, 100, False)


def test_a_runtime_that_aborts_costs_one_sample(monkeypatch):
    run = Peer.run

    def abort_on_five(peer, feeds, watch):
        if feeds["x"].max() == 5:
            peer._child._processes[0].kill()
        return run(peer, feeds, watch)

    monkeypatch.setattr(Peer, "run", abort_on_five)
    report = sweep(clipper(), map(sample, [1, 5, 2]), "onnxruntime")
    assert (report.compared, report.mismatched, [each.index for each in report.bad_samples]) == (2, 0, [1])
    assert "process ended" in report.bad_samples[0].reason


def test_an_endless_iterable_is_read_no_further_than_the_limit():
    peaks = itertools.count()
    assert sweep(clipper(), map(sample, peaks), clipper(), limit=4).ok
    assert next(peaks) == 4


def test_cancelling_keeps_what_was_compared():
    cancel, heard = threading.Event(), []

    def listen(progress):
        heard.append(tuple(progress))
        if progress.done == 2:
            cancel.set()

    report = sweep(clipper(6), list(map(sample, PEAKS)), clipper(), progress=listen, cancel=cancel)
    assert (report.cancelled, report.compared, report.suspects) == (True, 2, ["clip"])
    assert heard == [(0, 6, 0, 0), (1, 6, 0, 0), (2, 6, 1, 0)]


def test_an_interrupt_keeps_what_was_compared_and_is_not_ok():
    def interrupted():
        yield from map(sample, PEAKS[:3])
        raise KeyboardInterrupt

    report = sweep(clipper(), interrupted(), clipper())
    assert (report.cancelled, report.compared, report.mismatched, report.ok) == (True, 3, 0, False)


def test_memory_does_not_grow_with_the_samples():
    net = opscope.Net()
    net.output(net.add("Neg", net.input("x", (10_000,))), "y")
    held = {}

    def measure(progress):
        if progress.done in (15, 45):
            gc.collect()
            held[progress.done] = tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        sweep(net, (np.full(10_000, index, np.float32) for index in range(45)), net, progress=measure)
    finally:
        tracemalloc.stop()
    assert held[45] - held[15] < 40_000, "as much as one sample"


def test_the_report_exports_and_keeps_names_as_text(tmp_path):
    name = "=1+1<script>"
    report = sweep(clipper(6, name), map(sample, PEAKS), clipper(name=name))
    report.save(tmp_path / "report.json")
    saved = json.loads((tmp_path / "report.json").read_text())
    assert (saved["ok"], saved["suspects"], saved["worst"][0]["index"]) == (False, [name], 3)
    [row] = [row for row in csv.DictReader(io.StringIO(report.to_csv())) if row["op"] == "Min"]
    assert (row["node"], row["suspect"], float(row["own_abs_max"])) == (f"'{name}", "3", 12)
    assert "<table" in report._repr_html_()
    assert "<script>" not in report._repr_html_()


def test_the_text_is_the_same_whatever_the_rounding_noise(report):
    def with_noise(factor):
        noisy = clipper(6)
        noisy.connect("double", 1, np.float32(2 * factor))
        return repr(sweep(noisy, map(sample, PEAKS), clipper(), worst=2))

    assert with_noise(1 + 2e-7) == with_noise(1 - 1e-7) == repr(report)
    assert "MISMATCH in 3 of 6 samples; 1 suspect, 'clip'" in repr(report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": sample(1)}, r"try \[feeds\]"),
        ({"samples": 3}, "not a int"),
        ({"samples": "no such folder"}, "no folder"),
        ({"against": "onnxrumtime"}, "no file or folder"),
        ({"against": {"y": np.ones(3)}}, "belong to one sample"),
        ({"client": "local"}, "distributed.Client"),
        ({"limit": -1}, "limit"),
        ({"worst": 1.5}, "worst"),
        ({"reading": {"colour": "red"}}, "reading"),
        ({"progress": "yes"}, "progress"),
        ({"backend": "abacus"}, "abacus"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(arguments, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        sweep(clipper(), **{"samples": [sample(1)], "against": "reference", **arguments})
