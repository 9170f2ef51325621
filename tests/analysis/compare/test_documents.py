"""What a colleague reads: the three questions, the saved page, the ticket, and the names in them."""

import base64
import io
import pickle
import re
from functools import cache
from html import unescape

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import opscope
from opscope import Expect
from opscope.cli import main
from opscope.views.compare.messages import report_message
from opscope_engine.analysis.compare.report.names import short_names
from tests.analysis.compare.nets import (
    FEEDS,
    classifier,
    compare,
    dumped,
    dynamically_quantised,
    one_node,
    random,
    scaled,
    shifted,
)

OUTPUT = "head/softmax:0"
X = random(2, 3, 4)


def drawing():
    net = opscope.Net()
    net.output(net.add("RandomNormalLike", net.input("x", X.shape), name="draw"), "y")
    return net


def two_outputs():
    net = classifier()
    net.output("stem/relu:0")
    return net


def quantised(**options):
    original, net, feeds = dynamically_quantised()
    return compare(net, feeds, original, **options)


CASES = {
    "equal": lambda: compare(classifier(), FEEDS, classifier()),
    "harmless fault": lambda: compare(scaled(classifier(), "head/dense", 1.01), FEEDS, classifier()),
    "harmful fault": lambda: compare(scaled(classifier(), "head/dense", -1), FEEDS, classifier()),
    "no output": lambda: compare(classifier(), FEEDS, {"stem/conv:0": dumped(classifier())["stem/conv:0"]}),
    "fault and no output": lambda: compare(
        classifier(), FEEDS, {"stem/conv:0": dumped(classifier())["stem/conv:0"] * 2}
    ),
    "one of two outputs": lambda: compare(two_outputs(), FEEDS, {"stem/relu:0": dumped(classifier())["stem/relu:0"]}),
    "nothing": lambda: compare(classifier(), FEEDS, {"other": np.ones(77, np.float32)}),
    "other inputs": lambda: compare(one_node("Neg", X), {"x": X}, {"x": X * 2, "y": X * -2}),
    "NaN": lambda: compare(
        classifier(), FEEDS, dumped(classifier()) | {"pool:0": np.full((1, 6, 6, 5), np.nan, np.float32)}
    ),
    "random": lambda: compare(drawing(), {"x": X}, {"y": X}),
    "quantised": quantised,
    "over budget": lambda: quantised(expect=Expect(min_sqnr=70)),
}


@cache
def report_of(case):
    return CASES[case]()


def visible(html):
    return " ".join(unescape(re.sub(r"<(style|svg).*?</\1>|<[^>]*>", " ", html, flags=re.S)).split())


def forms_of(report):
    tab = report_message(report)
    said = [tab["headline"].lower()]
    for answer in tab["answers"]:
        said += [
            answer["question"],
            answer["text"],
            *(f"{line['subject']}: {line['text']}" for line in answer["lines"]),
        ]
    markdown = MarkdownIt().enable("table").render(report.to_markdown())
    return [
        " ".join(repr(report).split()),
        *map(visible, (report._repr_html_(), report.to_html(), markdown)),
        " ".join(said),
    ]


@pytest.mark.parametrize("case", CASES)
def test_no_sentence_of_any_form_contradicts_the_facts(case):
    report = report_of(case)
    changed = any(result.changed for result in report.results)
    judged = {name for result in report.results if not result.random for name in result.outputs}
    is_same = not changed and judged == set(report.outputs)
    claims = {
        "the result changed": changed,
        "Is the result the same? No.": changed,
        "Changed: ": changed,
        "the result is the same": is_same,
        "Is the result the same? Yes.": is_same,
        "Is the result the same? Not known": not changed and not is_same,
        "no output could be compared": not report.results,
        "something else? Yes": bool(report.suspects),
        "no suspects": not report.suspects and case != "nothing",
    }
    for form in forms_of(report):
        assert {claim: claim in form for claim in claims} == claims, form
    status = repr(report).splitlines()[1].partition(":")[0]
    assert (status == "ok", status == "MISMATCH") == (report.ok, bool(report.suspects))
    assert report_message(report)["tone"] == ("bad" if not report.ok else "good" if is_same else "open")


@pytest.mark.parametrize(
    ("case", "headline"),
    [
        ("equal", "ok: no suspects, and the result is the same"),
        ("harmless fault", "MISMATCH: 1 suspect, 'head/dense'; the result is the same"),
        ("harmful fault", "MISMATCH: 1 suspect, 'head/dense'; the result changed"),
        ("no output", "ok: no suspects, but no output could be compared"),
        ("one of two outputs", "ok: no suspects, but 1 of 2 outputs could not be judged"),
        ("other inputs", "NOT OK: no suspects, but the inputs differ; the result changed"),
        ("random", "ok: no suspects, but the result depends on random draws"),
        ("over budget", "NOT OK: no suspects, but the result changed"),
    ],
)
def test_the_headline_answers_for_the_ops_and_for_the_result(case, headline):
    assert repr(report_of(case)).splitlines()[1] == headline


def test_the_page_needs_no_other_file_and_pictures_the_fault(tmp_path):
    dumps = dumped(classifier())
    dumps["stem/conv:0"][0, 3, 4, 5] += 1
    report = compare(classifier(), FEEDS, {"stem/conv:0": dumps["stem/conv:0"]})
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<link|href=|url\(|src=\"(?!data:)", page)
    assert page.count("<rect") == len(report.findings)
    *_, difference = pictures = re.findall(r"data:image/png;base64,([^\"]+)", page)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(difference))))
    assert (len(pictures), np.argwhere((pixels != pixels[0, 0]).any(-1)).tolist()) == (3, [[4, 5]])
    assert "MISMATCH" in pickle.loads(pickle.dumps(report)).to_html()


def test_names_stay_whole_and_stay_text_in_the_files():
    name = "<img src=x>|*a* _b_ [c](d) `e` &amp; \\" + "long/" * 20
    net = shifted(classifier(), "block/conv")
    net.rename("block/conv", name)
    report = compare(net, FEEDS, classifier())
    for html in (report.to_html(), MarkdownIt().enable("table").render(report.to_markdown())):
        assert "<img src=x" not in html
        assert name in [unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", html)]
        assert "…" not in html


def test_no_two_names_read_alike_on_screen():
    parts = [f"layer.{n}/attention/{part}_lin" for n in range(12) for part in ("q", "k", "v", "out")]
    names = [f"/m/distilbert/transformer/{part}/MatMul_quant_output_scale_mul" for part in parts]
    short = list(map(short_names(names), names))
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 40
    assert "layer.11" in short[-1]
    assert "out_lin" in short[-1]
    hard = ["a" * 200, "a" * 201, "x/" * 90 + "y/z", "y/" + "x/" * 90 + "z", "…z"]
    assert len(set(map(short_names(hard), hard))) == len(hard)


def test_plumbing_is_grouped_under_its_layer():
    original, net, feeds = dynamically_quantised()
    layers = [node.name for node in original.nodes]
    text = compare(net, feeds, original).to_markdown().partition("What does rounding cost?")[2].partition("###")[0]
    rows = [line.strip("| ").split(" | ")[:2] for line in text.splitlines() if line.startswith("| /")]
    assert sorted(rows) == [[f"{name}_quant", "MatMulInteger"] for name in layers]
    [_, first, _] = report_message(compare(net, feeds, "reference"))["layers"]
    assert (first["name"], len(first["rows"])) == (f"{layers[0]}_quant", 7)


def test_the_command_takes_a_standard_and_saves_a_page_and_a_ticket(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    opscope.save(classifier(), "good.onnx")
    opscope.save(scaled(classifier(), "head/dense", 1.01), "near.onnx")
    command = ["compare", "--backend", "reference", "near.onnx", "good.onnx", "--tolerance", "0.1"]
    assert main([*command, "--min-sqnr", f"{OUTPUT}=20", "--min-sqnr", "70", "--expect", "values"]) == 0
    assert "(values, as stated). The SQNR meets the budget of 20 dB." in capsys.readouterr().out
    assert main([*command, "--max-error", "1e-6", "--output", "a.html", "--output", "a.md"]) == 1
    assert all("over the budget of 1e-06" in (tmp_path / name).read_text("utf-8") for name in ("a.html", "a.md"))
    for flag, value, message in (
        ("--min-sqnr", "loud", "takes a number"),
        ("--min-sqnr", "logits=3", "the net's outputs are"),
        ("--expect", "boxes", "kind must be one of"),
        ("--min-agreement", "0.9", "needs --samples"),
    ):
        assert main([*command, flag, value]) == 2
        assert message in capsys.readouterr().err


def test_a_loss_is_shown_with_its_cost_and_the_other_sides_name():
    original, net, feeds = dynamically_quantised(1)
    original.rename(original.nodes[0].name, "dense")
    report = compare(net, feeds, original)
    ours, theirs = (opscope.Session(side, "reference").run(feeds).popitem()[1] for side in (net, original))
    cost = f"{10 * np.log10(np.sum(theirs**2) / np.sum((ours - theirs) ** 2)):.1f} dB"
    assert f"| MatMulInteger | dense | {cost} |" in report.to_markdown()
    assert all(f"alone, it leaves the outputs at {cost}" in form for form in forms_of(report))
    layer = report_message(report)["layers"][-1]
    assert (layer["theirs"], layer["effect"][0]) == ("dense", cost)


def test_a_model_that_is_given_as_a_file_goes_by_the_files_name(tmp_path):
    opscope.save(classifier(), path := tmp_path / "int8.onnx")
    assert compare(path, FEEDS, "reference").title == "'int8.onnx' on reference, against reference"
    assert opscope.sweep(path, [FEEDS], "reference", backend="reference").title.startswith("'int8.onnx' on")
