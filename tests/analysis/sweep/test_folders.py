import io
import json

import numpy as np
import pytest
from PIL import Image

import opscope
from opscope.cli import main
from opscope.notices import show_notice
from tests.analysis.sweep.nets import PEAKS, clipper, sample, sweep


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "samples"
    (folder / "more").mkdir(parents=True)
    np.save(folder / "10.npy", sample(9)["x"])
    np.savez(folder / "2.npz", **sample(1))
    np.savetxt(folder / "more" / "3.csv", sample(5)["x"][0], delimiter=",")
    (folder / ".DS_Store").write_bytes(b"\0")
    return folder


def dumps_of(peak):
    doubled = 2 * sample(peak)["x"]
    return {"double": doubled, "clip": doubled, "y": -doubled}


def test_a_folders_files_are_its_samples_in_natural_order(folder):
    (folder / "4.npy").write_bytes((folder / "10.npy").read_bytes()[:-3])
    report = sweep(clipper(6), folder, clipper())
    assert [(each.index, each.name, each.ok) for each in report.worst] == [
        (2, "10.npy", False),
        (3, "more/3.csv", False),
        (0, "2.npz", True),
    ]
    assert [each.name for each in report.bad_samples] == ["4.npy"]


def test_a_subfolder_with_a_file_for_each_input_is_one_sample(tmp_path):
    net = opscope.Net()
    net.output(net.add("Sub", net.input("left:0", (2,)), net.input("right", (2,))), "y")
    (tmp_path / "first").mkdir()
    np.float32([1.5, 2.5]).tofile(tmp_path / "first" / "left_0.bin")
    np.save(tmp_path / "first" / "right.npy", np.float32([3, 4]))
    [only] = sweep(net, tmp_path, net).worst
    assert (only.name, only.feeds["left:0"].tolist(), only.feeds["right"].tolist()) == ("first", [1.5, 2.5], [3, 4])


def test_pictures_are_read_as_told_and_what_was_assumed_is_noted(tmp_path):
    net = opscope.Net()
    net.output(net.add("Neg", net.input("image", (1, 3, 4, 4))), "y")
    Image.new("RGB", (4, 4), (10, 20, 30)).save(tmp_path / "a.png")
    for samples in (tmp_path, [tmp_path / "a.png"], [{"image": tmp_path / "a.png"}]):
        [only] = sweep(net, samples, net, reading={"values": "0..255", "channels": "BGR"}).worst
        assert only.feeds["image"][0, :, 0, 0].tolist() == [30, 20, 10]
    assert any("RGB" in note for note in sweep(net, tmp_path, net).notes)


def test_each_sample_is_compared_with_its_own_dumps(folder, tmp_path):
    dumps = tmp_path / "dumps"
    (dumps / "10").mkdir(parents=True)
    (dumps / "more").mkdir()
    np.savez(dumps / "2.npz", **dumps_of(1))
    for name, array in dumps_of(9).items():
        array.tofile(dumps / "10" / f"{name}.bin")
    report = sweep(clipper(6), folder, dumps)
    assert [(each.name, each.suspects) for each in report.worst] == [("10.npy", ("clip",)), ("2.npz", ())]
    assert [(each.name, "no dumps" in each.reason) for each in report.bad_samples] == [("more/3.csv", True)]


def test_samples_may_bring_their_dumps_and_one_that_pairs_with_nothing_is_bad():
    samples = [*((sample(peak), dumps_of(peak)) for peak in PEAKS), (sample(1), {}), sample(1)]
    report = sweep(clipper(6), samples)
    assert (report.compared, report.mismatched, report.bad, report.suspects) == (6, 3, 2, ["clip"])


def test_the_command_exits_with_the_verdict_and_writes_no_progress_to_a_log(folder, tmp_path, capsys):
    right, wrong, saved = (str(tmp_path / name) for name in ("right.onnx", "wrong.onnx", "report.json"))
    opscope.save(clipper(), right)
    opscope.save(clipper(6), wrong)
    (tmp_path / "empty").mkdir()

    def status(model, samples, *more):
        return main(["compare", model, right, "--backend", "reference", "--samples", str(samples), *more])

    assert status(right, folder) == 0
    assert status(wrong, folder, "--output", saved) == 1
    assert json.loads((tmp_path / "report.json").read_text())["mismatched"] == 2
    assert status(right, tmp_path / "empty") == 1
    printed = capsys.readouterr()
    assert "MISMATCH in 2 of 3 samples" in printed.out
    assert printed.err == ""
    assert status(right, tmp_path / "absent") == 2


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def last_line(self):
        line = ""
        for text in self.getvalue().split("\r"):
            line = text + line[len(text) :]
        return line.strip()


def test_an_interrupted_command_prints_what_it_has_and_exits_as_interrupted(folder, tmp_path, capsys, monkeypatch):
    class Interrupted(Terminal):
        def write(self, text):
            if "1 of" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr", Interrupted())
    opscope.save(clipper(), model := tmp_path / "model.onnx")
    assert main(["compare", str(model), "reference", "--backend", "reference", "--samples", str(folder)]) == 130
    assert "no mismatch in 1 sample; stopped before the end" in capsys.readouterr().out


def test_a_terminal_gets_a_line_of_progress_that_is_wiped_afterwards(folder, monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    sweep(clipper(), folder, clipper())
    assert "1 of 3 done" in terminal.getvalue()
    assert terminal.last_line() == ""


def test_a_notice_takes_the_place_of_the_last_one_on_a_terminal(monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    for text, shown in (("Fetching {a}.onnx", "opscope: Fetching {a}.onnx"), ("Next", "opscope: Next"), ("", "")):
        show_notice(text)
        assert terminal.last_line() == shown
