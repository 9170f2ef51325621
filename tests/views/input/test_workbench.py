import io
from contextlib import ExitStack, closing

import numpy as np
import pytest
from PIL import Image

import opscope
from tests.data.nets import encoded, saved, taking

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 40, 3), np.uint8)
IMAGE = Image.fromarray(PIXELS)


@pytest.fixture
def bench_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    IMAGE.save("it's.png")
    with ExitStack() as stack:
        yield lambda *given: stack.enter_context(closing(opscope.Workbench(*given, backend="reference")))


def fed(bench, name="x"):
    bench.stepper._debugger.runner.call(lambda: None, moves=False)
    return bench.stepper.tensor(name)


@pytest.mark.parametrize("feeds", ["it's.png", IMAGE, {"x": "it's.png"}, {"x": encoded(IMAGE, "BMP")}], ids=type)
def test_a_file_or_picture_is_a_feed_and_its_assumptions_are_shown(bench_on, feeds):
    bench = bench_on(taking((1, 20, 40, 3)), feeds)
    np.testing.assert_array_equal(fed(bench)[0], PIXELS / np.float32(255))
    assert "Values run from 0 to 1." in repr(bench)


def test_a_picture_waits_for_its_input_and_follows_a_change_of_size():
    with closing(opscope.Builder(feeds={"x": IMAGE})) as builder:
        builder.net.output(builder.net.add("Identity", builder.net.input("x", (20, 40, 3), "uint8")))
        np.testing.assert_array_equal(fed(builder), PIXELS)
        builder.net.set_tensor("x", shape=(3, 20, 40))
        np.testing.assert_array_equal(fed(builder), PIXELS.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("net", "settings"),
    [
        (taking((1, 3, 16, 16)), {}),
        (taking((1, 3, "h", "w")), {"fit": "letterbox", "fill": "7", "size": "24 x 16", "values": "imagenet"}),
        (taking((1, 3, 16, 16)), {"channels": "BGR", "values": "imagenet", "mean": "0.1; 2; 3"}),
        (taking((1, 16, 16, 3), "int8"), {"fit": "crop", "scale": "1/300", "quantization": "0.0041, -100"}),
        (taking(("N", 256)), {"values": "-1..1"}),
    ],
)
def test_the_python_on_show_gives_the_array_that_is_applied(bench_on, net, settings):
    bench = bench_on(net)
    panel, seeded = bench._inputs.view, fed(bench)
    panel._open_path("x", "it's.png")
    for setting, text in settings.items():
        panel._adjust("x", setting, text)
    assert fed(bench) is seeded
    panel._apply()
    variables = {"opscope": opscope, "net": net}
    exec(panel._shown["draft"]["code"], variables)
    np.testing.assert_array_equal(fed(bench), variables["feed"].array, strict=True)
    assert panel._shown["pending"] == []
    assert all(f"{setting}=" in panel._shown["draft"]["code"] for setting in settings.keys() - {"values"})
    panel._clear("x")
    np.testing.assert_array_equal(fed(bench), seeded)


def test_the_preview_has_true_colours_and_the_planes_are_in_the_arrays_order(bench_on):
    net = taking((1, 3, 20, 40))
    panel = bench_on(net, opscope.read_input(IMAGE, net, channels="BGR", values="imagenet"))._inputs.view
    preview = panel._shown["draft"]["preview"]
    np.testing.assert_array_equal(Image.open(io.BytesIO(preview["picture"])), PIXELS)
    np.testing.assert_array_equal(Image.open(io.BytesIO(preview["planes"][0]["picture"])), PIXELS[..., 2])


def test_an_upload_that_does_not_fit_says_why_and_can_be_mended(bench_on):
    bench = bench_on(taking((30,)))
    panel, file = bench._inputs.view, saved(np.savez, a=np.zeros(30), b=np.arange(30))
    for offset in range(0, len(file), 100):
        panel._upload("x", "two.npz", offset, len(file), [file[offset : offset + 100]])
    assert "no array named 'x'" in panel._shown["draft"]["problem"]
    with pytest.raises(opscope.OpscopeError, match="no array named 'x'"):
        panel._apply()
    panel._adjust("x", "key", "b")
    panel._apply()
    assert fed(bench).tolist() == list(range(30))
    with pytest.raises(opscope.OpscopeError, match="part of the upload was lost"):
        panel._upload("x", "two.npz", 100, len(file), [file[100:200]])


@pytest.mark.parametrize(
    ("fit", "right"),
    [
        ("stretch", [10, 5, 30, 15]),
        ("crop", [15, 5, 25, 15]),
        ("letterbox", [10, 0, 30, 20]),
        ("letterbox_top_left", [10, 10, 30, 30]),
    ],
)
def test_boxes_lie_on_the_users_picture_through_its_fit(bench_on, fit, right):
    net = opscope.Net()
    net.output(net.add("Identity", net.input("x", (1, 3, 16, 16))))
    boxes = net.add("Identity", np.float32([[[4, 4, 12, 12]]]))
    net.output(net.add("NonMaxSuppression", boxes, np.float32([[[0.9]]]), np.int64([5])))
    bench = bench_on(net, opscope.read_input(IMAGE, net, fit=fit, channels="BGR", values="imagenet"))
    bench.stepper.run()
    assert bench.boxes.picture_boxes.tolist() == [right]
    np.testing.assert_array_equal(bench.boxes._backdrop, PIXELS)


def test_a_file_that_changed_on_disk_is_noticed_and_read_again(bench_on):
    bench = bench_on(taking((1, 20, 40, 3), "uint8"), "it's.png")
    panel = bench._inputs.view
    assert (panel._shown["changed"], panel._shown["draft"]["isFed"]) == ([], True)
    Image.new("RGB", (40, 20), "red").save("it's.png")
    panel._check_files()
    assert panel._shown["changed"] == ["x"]
    panel._apply()
    assert fed(bench)[0, 0, 0].tolist() == [255, 0, 0]
    assert (panel._shown["changed"], panel._shown["pending"], panel._shown["draft"]["isFed"]) == ([], [], True)
    bench.stepper.replace("x", 0)
    assert panel._shown["isReplaced"]
