"""A sweep against the user's standard, and what its files say."""

import csv
import io
import threading

import numpy as np
import pytest

import opscope
from opscope import Expect
from opscope.cli import main
from tests.analysis.compare.nets import one_node, random
from tests.analysis.sweep.nets import PEAKS, clipper, sample, sweep

X = random(2, 3, 4)


def off_by(*errors):
    """Samples with their dumps, all within the op's limits."""
    return [({"x": X}, {"y": X * np.float32(1 + error)}) for error in errors]


@pytest.mark.parametrize(("share", "ok"), [(None, False), (0.8, False), (0.75, True)])
def test_the_result_may_change_on_as_many_samples_as_the_user_allows(share, ok):
    expect = {"y": Expect(min_sqnr=50, min_agreement=share)}
    report = sweep(one_node("Identity", X), off_by(0, 1e-3, 1e-2, 0), tolerance=0.1, expect=expect)
    [output] = report.outputs
    assert (report.ok, report.changed, output.agreement) == (ok, 1, 0.75)
    assert output.sqnr.min == pytest.approx(40, abs=0.1)
    for text in (repr(report), report.to_markdown(), report.to_html()):
        assert ("MISMATCH" in text, "which is allowed" in text, "Often enough" in text) == (not ok, ok, ok)


def test_no_share_allows_a_fault():
    report = sweep(clipper(6), map(sample, PEAKS), clipper(), expect=Expect(min_agreement=0))
    assert (report.ok, report.suspects) == (False, ["clip"])


def test_an_unknown_output_is_refused_before_any_sample_is_read():
    with pytest.raises(opscope.OpscopeError, match="expect names 'z'"):
        sweep(clipper(), map(pytest.fail, "x"), clipper(), expect={"z": Expect()})


def test_a_nodes_worst_sample_has_its_lowest_sqnr_though_another_is_nearer_its_limit():
    spiked = X.copy()
    spiked[0, 0, 0] += 0.03
    report = sweep(one_node("Identity", X), [({"x": X}, {"y": spiked}), *off_by(1e-2)], tolerance=0.1)
    node = report.node("node")
    assert (node.worst_sample, node.own_sqnr.min) == ("1", pytest.approx(40, abs=0.1))
    assert report.worst[1].severity > report.worst[0].severity


def test_the_csv_tells_of_bad_samples_and_a_cancel():
    cancel = threading.Event()
    samples = [sample(1), {"x": np.ones(5, np.float32)}, sample(2)]
    report = sweep(clipper(), samples, clipper(), cancel=cancel, progress=lambda now: now.bad and cancel.set())
    rows = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert {(row["sweep_ok"], row["sweep_bad"], row["sweep_cancelled"]) for row in rows} == {("False", "1", "True")}
    assert "stopped before the end | bad sample '1': " in rows[0]["sweep_remarks"]
    assert "bad sample '0'" in sweep(clipper(), samples[1:2], clipper()).to_csv()


def test_the_page_pictures_a_suspect_on_its_worst_sample():
    page = sweep(clipper(6), map(sample, PEAKS), clipper()).to_html()
    assert page.count("data:image/png") == 3
    assert "ours is 6 and the other side's is 18" in page
    assert "On the sample 3." in page


def test_the_headline_says_if_no_output_was_compared():
    report = sweep(clipper(), [(sample(1), {"double": 2 * sample(1)["x"]})])
    assert repr(report).splitlines()[1] == "ok: no mismatch in 1 sample; no output could be compared"


def test_the_command_takes_a_share_of_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opscope.save(clipper(6), "near.onnx")
    opscope.save(clipper(), "right.onnx")
    (tmp_path / "samples").mkdir()
    for at, peak in enumerate((1, 2, 3.01)):
        np.save(f"samples/{at}.npy", sample(peak)["x"])
    command = ["compare", "near.onnx", "right.onnx", "--backend", "reference", "--samples", "samples"]
    command += ["--tolerance", "0.1", "--max-error", "0.001", "--output", "sweep.md", "--min-agreement"]
    assert [main([*command, share]) for share in ("0.6", "0.7")] == [0, 1]
    assert "| y | values, inferred | 2 of 3 | 66.6% | 70% |" in (tmp_path / "sweep.md").read_text()
