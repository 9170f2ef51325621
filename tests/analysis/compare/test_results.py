"""Whether the result is the same: each kind of output, and the user's own standard."""

import numpy as np
import pytest

import opscope
from opscope import Expect
from opscope_engine.analysis.compare.verdict.results import compare_arrays
from tests.analysis.compare.nets import FEEDS, classifier, compare, one_node, random, scaled

WAVE = np.sin(np.arange(4000, dtype=np.float32) / 7)[None]
IDS = {"ids": np.array([[3, 1, 4, 1, 5]])}


def result_of(ours, theirs, name="y", **options):
    [result] = compare_arrays({name: np.asarray(ours)}, {name: np.asarray(theirs)}, **options)
    return result


def decoder(name, head):
    net = opscope.Net()
    hidden = net.add("Gather", random(40, 16, seed=1), net.input("ids", (1, 5), "int64"), name="embed")
    net.output(net.add("MatMul", hidden, head, name="head"), name)
    net.output(net.add("Unsqueeze", hidden, np.array([1]), name="keep"), "present.0.key")
    return net


@pytest.mark.parametrize("name", ["logits", "output_0"])
def test_a_decoder_whose_next_token_differs_has_another_result(name):
    head = random(16, 40, seed=2)
    last = random(40, 16, seed=1)[5] @ head
    second, first = np.argsort(last)[-2:]
    swapped = head.copy()
    swapped[:, [first, second]] = head[:, [second, first]]
    tokens, cache = compare(decoder(name, swapped), IDS, decoder(name, head)).results
    assert (tokens.kind, tokens.changed, cache.kind, cache.changed) == ("tokens", True, "values", False)
    assert f"the next token is {second} here and {first} there" in tokens.text


@pytest.mark.parametrize("wave", [WAVE, random(1, 4000), WAVE[0], WAVE[None]], ids=["tone", "noise", "flat", "3-D"])
def test_rectified_audio_is_another_signal(wave):
    [result] = compare(one_node("Relu", wave), {"x": wave}, {"y": wave}).results
    assert (result.kind, result.changed, result.stated) == ("signal", True, False)
    assert result.sqnr == pytest.approx(3, abs=0.3)


def test_plain_values_change_when_their_error_is_too_large_for_the_arithmetic():
    x = random(2, 3, 4, 5)
    for factor, precision, changed in (
        (1.001, "float32", False),
        (1.1, "float32", True),
        (1.1, "int8", False),
        (2, "int8", True),
    ):
        result = result_of(x * np.float32(factor), x, precision=precision)
        assert (result.kind, result.changed) == ("values", changed)
        assert result.sqnr == pytest.approx(-20 * np.log10(factor - 1), abs=0.01)
        assert result.max_error == pytest.approx(np.abs(x).max() * (factor - 1), rel=1e-3)


def test_a_wrong_element_or_column_is_not_drowned_by_the_rest():
    x = random(1, 8, 100, 100)
    spiked = x.copy()
    spiked[0, 1, 2, 3] += 4
    assert "element [0, 1, 2, 3]" in result_of(spiked, x).text
    table = np.float32([[[640, 480, 0.9], [320, 200, 0.4]]])
    assert result_of(table * np.float32([1, 1, 0]), table, precision="int8").changed


def test_a_guess_at_classes_does_not_hide_a_gross_error():
    x = random(1, 8)
    assert [result_of(x * np.float32(factor), x).changed for factor in (1.05, 3)] == [False, True]
    assert not result_of(x * 3, x, expect=Expect("classes")).changed


def test_rounding_may_swap_a_near_tie_but_not_a_clear_winner():
    close, swapped, clear = np.float32(
        [[[0.44, 0.4, 0.1, 0.03, 0.03]], [[0.39, 0.45, 0.1, 0.03, 0.03]], [[0.8, 0.04, 0.1, 0.03, 0.03]]]
    )
    tie = result_of(swapped, close, precision="int8")
    assert (tie.changed, tie.text) == (False, "the top class is 1 here and 0 there, a near tie")
    assert result_of(swapped, close).changed
    assert result_of(swapped, clear, precision="int8").changed


def test_a_mask_is_judged_by_its_overlap():
    def disc(radius):
        net, x = opscope.Net(), np.float32(radius) - np.hypot(*np.ogrid[-20:20, -20:20]).astype(np.float32)[None, None]
        net.output(net.add("Sigmoid", net.input("x", x.shape)), "y")
        return net, {"x": 9 * x}, (1 + np.tanh(4.5 * x)) / 2

    net, feeds, ours = disc(3.5)
    [result] = compare(net, feeds, {"y": (theirs := disc(2.5)[2])}).results
    assert (result.kind, result.changed) == ("mask", True)
    assert dict(result.figures)["iou"] == pytest.approx((theirs > 0.5).sum() / (ours > 0.5).sum())
    assert not compare(net, feeds, {"y": disc(3.51)[2]}).results[0].changed


def test_an_embedding_is_judged_by_its_worst_vector_too():
    x = random(1, 200, 32)
    near, turned = x + random(1, 200, 32, seed=1) / 10, x.copy()
    turned[0, 7] = random(32, seed=2)
    results = [result_of(each, x, "last_hidden_state", precision="int8") for each in (near, turned)]
    assert [(each.kind, each.changed) for each in results] == [("embedding", False), ("embedding", True)]
    assert dict(results[0].figures)["cosine"] == pytest.approx(1 / np.hypot(1, 0.1), abs=1e-3)


def test_a_lost_score_in_a_head_of_anchors_is_a_lost_detection():
    head = np.zeros((1, 7, 300), np.float32)
    head[0, :4] = np.abs(random(4, 300)) * 200 + 10
    found = head.copy()
    found[0, 5, 17] = 0.9
    result = result_of(head, found)
    assert (result.kind, result.changed, dict(result.figures)["only_there"]) == ("detections", True, 1)


def test_rounding_may_lose_a_detection_at_the_threshold():
    found = np.float32([[10, 10, 50, 50, 0.9, 1], [100, 100, 150, 180, 0.52, 2]])
    assert [result_of(found[:1], found, precision=each).changed for each in ("int8", "float32")] == [False, True]
    assert result_of(found[1:], found, precision="int8").changed


def test_an_output_of_random_draws_is_said_to_be_one_and_the_others_are_still_judged():
    net, x = opscope.Net(), random(2, 3, 4)
    noise = net.add("RandomNormalLike", fed := net.input("x", x.shape))
    net.output(net.add("Add", fed, noise), "noisy")
    net.output(net.add("Neg", fed), "steady")
    noisy, steady = compare(net, {"x": x}, {"noisy": x + random(2, 3, 4, seed=9), "steady": x}).results
    assert (noisy.random, noisy.changed, steady.random, steady.changed) == (True, False, False, True)
    assert "random draws" in noisy.text
    assert compare(net, {"x": x}, {"noisy": x * np.nan}).results[0].changed


def test_a_budget_replaces_the_limit_on_values_and_adds_to_that_on_classes():
    x = random(2, 3, 4, 5)
    assert not result_of(x * 1.1, x, expect=Expect(min_sqnr=19)).changed
    assert result_of(x * 1.001, x, expect=Expect(min_sqnr=61)).text == "the SQNR is under the budget of 61 dB"
    assert [result_of(x + 0.5, x, expect=Expect(max_error=most)).changed for most in (0.4, 0.6)] == [True, False]
    assert result_of([[0.49, 0.51]], [[0.51, 0.49]], expect=Expect(min_sqnr=10)).changed

    options = {"against": classifier(), "tolerance": 0.1}
    faulty = scaled(classifier(), "head/dense", 1.01)
    assert compare(faulty, FEEDS, **options).ok
    report = compare(faulty, FEEDS, **options, expect={"head/softmax:0": Expect("classes", min_sqnr=60)})
    assert (report.ok, report.suspects, report.results[0].stated) == (False, [], True)


def test_a_budget_that_cannot_be_checked_is_not_met():
    dumps = {
        "stem/conv:0": opscope.Session(classifier().cut(outputs=["stem/conv:0"]), "reference").run(FEEDS)["stem/conv:0"]
    }
    assert not compare(classifier(), FEEDS, dumps, expect=Expect(min_sqnr=20)).ok


@pytest.mark.parametrize("kind", ["classes", "tokens", "detections", "mask", "embedding", "signal", "values"])
def test_any_output_can_be_judged_as_any_kind(kind):
    text = np.array(["a", "b"], object)
    shapes = [(), (1,), (7,), (1, 1), (3, 4), (2, 6), (2, 3, 4), (1, 3, 4, 5), (0, 4)]
    for x in (*(np.asarray(random(*shape), np.float32) for shape in shapes), np.arange(6), np.eye(3, dtype=bool), text):
        assert not result_of(x, x, expect=Expect(kind)).changed
        other = x[::-1] if x is text else ~x if x.dtype == bool else -x - 1
        assert result_of(other, x, expect=Expect(kind, min_sqnr=200)).changed == bool(x.size)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Expect("logits"), "kind must be one of 'classes'"),
        (lambda: Expect(min_sqnr=float("nan")), "min_sqnr must be a finite number of dB"),
        (lambda: Expect(min_sqnr="25"), "min_sqnr must be"),
        (lambda: Expect(max_error=-1), "max_error must be"),
        (lambda: Expect(min_agreement=99), "a share from 0 to 1"),
        (lambda: {"head/softmax:0": "classes"}, "expect must be an opscope.Expect"),
        (lambda: {"logits": Expect()}, "expect names 'logits', but the net's outputs are 'head/softmax:0'"),
    ],
)
def test_a_wrong_expectation_is_refused(make, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        compare(classifier(), FEEDS, "reference", expect=make())


@pytest.mark.parametrize(
    ("scores", "precision", "changed"),
    [([0.78, 0.8], "int8", False), ([0.78, 0.8], "float32", True), ([0.5, 0.8], "int8", True)],
)
def test_two_classes_of_one_box_may_be_a_near_tie(scores, precision, changed):
    boxes = np.float32([[[10, 10, 50, 50]]])
    sides = [{"boxes": boxes, "scores": np.float32([[each]])} for each in (scores, [0.8, 0.78])]
    [result] = compare_arrays(*sides, precision=precision)
    assert (result.kind, result.changed) == ("detections", changed)
