import numpy as np
import pytest

import opscope
from opscope_engine.runtime import seeded_feeds


def picture_net():
    net = opscope.Net()
    net.output(net.add("Relu", net.input("image", ("batch", 3, 4, 5))))
    return net


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({}, "no feed for 'image'"),
        ({"imag": np.zeros((1, 3, 4, 5), np.float32)}, "no input 'imag'"),
        (np.zeros((1, 3, 4, 5), np.float32), "must map input names"),
        (None, "must map input names"),
        ({"image": np.full((1, 3, 4, 5), 2**24 + 1)}, "cannot hold the value 16777217"),
        ({"image": np.zeros((3, 4, 5), np.float32)}, "batch axis"),
        ({"image": np.zeros((1, 4, 5, 3), np.float32)}, r"transpose\(0, 3, 1, 2\)"),
        ({"image": "cat.jpg"}, "read_input"),
        ({"image": None}, "no array"),
    ],
)
@pytest.mark.parametrize("method", ["run", "steps"])
def test_wrong_feed_is_refused_with_what_was_expected(feeds, cause, method):
    with pytest.raises(opscope.OpscopeError, match=cause) as raised:
        getattr(opscope.Session(picture_net()), method)(feeds)
    assert "float32 [batch, 3, 4, 5]" in str(raised.value)


def test_feed_may_have_any_strides_and_byte_order():
    x = np.arange(60, dtype=">f4").reshape(5, 4, 3, 1).T
    [y] = opscope.Session(picture_net()).run({"image": x}).values()
    np.testing.assert_array_equal(y, x)


def test_list_that_an_integer_input_cannot_hold_is_refused():
    net = opscope.Net()
    net.output(net.add("Identity", net.input("x", (1,), "uint8")))
    with pytest.raises(opscope.OpscopeError, match="cannot hold the value 300"):
        opscope.Session(net).run({"x": [300]})


def test_seeded_feeds_repeat_and_say_what_they_chose():
    (first, note), (second, _) = seeded_feeds(picture_net()), seeded_feeds(picture_net())
    np.testing.assert_array_equal(first["image"], second["image"])
    assert not np.array_equal(first["image"], seeded_feeds(picture_net(), seed=1)[0]["image"])
    assert "seed 0" in note
    assert "batch = 1" in note


def test_seeded_sizes_pass_checks_that_the_usual_sizes_fail():
    net = opscope.Net()
    x = net.add("Conv", net.input("x", ("n", "c", "h", "w")), np.ones((2, 5, 1, 1), np.float32))
    net.output(net.add("Gemm", net.add("Flatten", x), np.ones((2 * 28 * 28, 3), np.float32)))
    feeds, note = seeded_feeds(net)
    assert feeds["x"].shape == (1, 5, 28, 28)
    assert "No sizes" not in note


def test_seeded_feeds_follow_the_sizes_of_the_given_ones_and_index_their_table():
    net = opscope.Net()
    rows = net.add("Gather", np.ones(7, np.float32), net.input("ids", ("batch", "tokens"), "int64"))
    net.output(net.add("Mul", rows, net.input("gain", ("batch", "tokens"))))
    feeds, note = seeded_feeds(net, given={"gain": np.ones((3, 50), np.float32)})
    assert feeds["ids"].shape == (3, 50)
    assert set(feeds["ids"].ravel()) == set(range(7))
    assert "'gain'" not in note


def test_seeded_feeds_start_a_decoder_without_a_past_so_that_its_mask_fits():
    net = opscope.Net()
    new, cache = net.input("new", ("batch", "tokens", 8)), net.input("cache", ("batch", 1, "s7", 8))
    keys = net.add("Concat", cache, net.add("Unsqueeze", new, np.array([1])), axis=2)
    positions = net.add("Range", np.int64(0), net.add("Shape", keys, start=2, end=3), np.int64(1))
    net.output(net.add("Gather", net.input("mask", ("batch", "total"), "int64"), positions, axis=1), "seen")
    feeds, _ = seeded_feeds(net)
    assert feeds["cache"].shape == (1, 1, 0, 8)
    assert opscope.Session(net, "reference").run(feeds)["seen"].shape == feeds["mask"].shape


@pytest.mark.parametrize(
    ("given", "name", "declared", "right"),
    [
        ((1, 512), "state", (2, None, 128), (2, 1, 128)),
        ((3, 512), "h0", (1, None, 64), (1, 3, 64)),
        ((3, 7), "mask", (None, None), (3, 7)),
        ((3, 7), "mask", ("rows", "columns"), (3, 7)),
    ],
)
def test_seeded_inputs_agree_with_the_given_ones_where_no_name_or_check_ties_them(given, name, declared, right):
    net = opscope.Net()
    for tensor in (net.input("x", (None, None)), net.input(name, declared)):
        net.output(net.add("Relu", tensor))
    assert seeded_feeds(net, given={"x": np.zeros(given, np.float32)})[0][name].shape == right
