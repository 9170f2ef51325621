"""A fault inside an If, a Loop, a Scan or a function names the inner node, with its path and iteration."""

import csv
import io
import pickle

import numpy as np
import onnx.inliner
import onnx.parser
import pytest

import opscope
from opscope.views.compare.messages import report_message
from tests.analysis.compare.nets import compare, random
from tests.corpus import load_case, shared_path

_HEADER = '<ir_version: 9, opset_import: ["" : 18, "local" : 1]>'
_SCAN = """
net (float[4] start, float[5, 4] rows) => (float[4] y) {
    [scan] y = Scan <num_scan_inputs = 1, body = step (float[4] state, float[4] row) => (float[4] next) {
        [add] sum = Add (state, row)
        [limit] most = Constant <value = float {LIMIT}> ()
        [gate] next = local.Gate (sum, most)
    }> (start, rows)
}
<domain: "local", opset_import: ["" : 18]>
Gate (x, most) => (y) {
    [relu] positive = Relu (x)
    [cap] y = Min (positive, most)
}
"""
_CALL = """
net (float[8] x) => (float[8] y) { [call] y = local.Block (x) }
<domain: "local", opset_import: ["" : 18]>
Block (x) => (y) {
    [exp] a = Exp (x)
    [bend] b = BEND (a)
    [neg] y = Neg (b)
}
"""


def parsed(text, change=lambda model: model):
    return opscope.load(change(onnx.parser.parse_model(_HEADER + text)).SerializeToString())


def test_the_softmax_in_a_merged_decoder_is_named(tmp_path):
    model, feeds, _ = load_case("reports/fault_in_if")
    report = compare(model, feeds, shared_path("reports/fault_in_if/original.onnx"))
    assert report.suspects == ["p_Softmax"]
    inner = report.finding("p_Softmax")
    assert (inner.op, inner.path[0][0], inner.iterations) == ("Softmax", report.findings[-1].node, (0,))
    assert inner.hints[-1].startswith("axis is")
    assert report.mend("p_Softmax").mended
    assert not np.allclose(*(report.tensors("p_Softmax")[side] for side in ("own", "theirs")))
    assert [
        node.op for node in opscope.load(report.export("p_Softmax", tmp_path).with_name("p_softmax.onnx")).nodes
    ] == ["Softmax"]
    assert pickle.loads(pickle.dumps(report)).finding("p_Softmax") == inner
    assert inner.path[0][1] in repr(report)


def test_the_first_iteration_that_shows_a_fault_is_given():
    feeds = {"start": np.zeros(4, np.float32), "rows": np.ones((5, 4), np.float32)}
    faulty = parsed(_SCAN.replace("LIMIT", "2.5").replace("Min (positive, most)", "Identity (positive)"))
    report = compare(faulty, feeds, parsed(_SCAN.replace("LIMIT", "2.5")))
    assert report.suspects == ["cap"]
    assert (report.finding("cap").path, report.finding("cap").iterations) == (
        (("scan", "body"), ("gate", "body")),
        (2, 0),
    )
    where = "in body of 'scan', from iteration 2; in body of 'gate'"
    assert where in repr(report)
    [line] = report_message(report)["answers"][1]["lines"]
    assert (line["subject"], where in line["text"]) == ("cap", True)
    assert [row["inner"] for row in csv.DictReader(io.StringIO(report.to_csv())) if row["node"]] == ["cap"]
    swept = opscope.sweep(faulty, [feeds], parsed(_SCAN.replace("LIMIT", "2.5")), backend="reference")
    assert "the suspect inside is 'cap'" in repr(swept)
    assert where in repr(swept)
    assert where in swept.to_csv()


@pytest.mark.parametrize("change", [lambda model: model, onnx.inliner.inline_local_functions])
def test_a_fault_in_a_function_is_named_whether_or_not_the_other_side_calls_it(change):
    other, feeds = parsed(_CALL.replace("BEND", "Tanh"), change), {"x": random(8)}
    assert compare(parsed(_CALL.replace("BEND", "Tanh")), feeds, other).ok
    assert compare(parsed(_CALL.replace("BEND", "Sigmoid")), feeds, other).suspects == ["bend"]


def test_a_fault_that_reaches_two_outputs_of_its_body_is_told_once():
    text = """
    net (float[4] start, float[5, 4] rows) => (float[4] y, float[5, 4] all) {
        [scan] y, all = Scan <num_scan_inputs = 1, body = step (state, row) => (next, each) {
            [add] sum = Add (state, row)
            [bend] next = BEND (sum)
            [keep] each = Neg (next)
        }> (start, rows)
    }
    """
    faulty, sound = (parsed(text.replace("BEND", op)) for op in ("Sigmoid", "Tanh"))
    ticket = compare(faulty, {"start": random(4), "rows": random(5, 4)}, sound).to_markdown()
    assert (ticket.count("in body of 'scan'"), ticket.count("| bend | Sigmoid |")) == (1, 1)


def test_a_body_that_rounds_excuses_no_fault_outside_it():
    text = """
    net (float[16] start, float[5, 16] rows) => (float[16] y) {
        [scan] y = Scan <num_scan_inputs = 1, scan_input_directions = [BACK], body = step (state, row) => (next) {
            [keep] kept = Constant <value = float {0.9}> ()
            [fade] faded = Mul (state, kept)
            [add] sum = Add (faded, row)
            [narrow] narrow = Cast <to = TYPE> (sum)
            [widen] next = Cast <to = 1> (narrow)
        }> (start, rows)
    }
    """
    exact, halved, backwards = (
        parsed(text.replace("TYPE", to).replace("BACK", back)) for to, back in (("1", "0"), ("10", "0"), ("10", "1"))
    )
    feeds = {"start": random(16), "rows": 2 + random(5, 16)}
    sound, faulty = compare(halved, feeds, exact), compare(backwards, feeds, exact)
    assert (sound.ok, sound.finding("scan").precision) == (True, "float16")
    assert faulty.finding("scan").own.sqnr > 20
    assert faulty.suspects == ["scan"]
