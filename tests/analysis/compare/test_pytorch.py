"""A PyTorch module as the other side."""

import copy
import inspect
import io
import warnings
from functools import cache

import numpy as np
import pytest

import opscope
from tests.analysis.compare.nets import compare

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


class Cnn(nn.Module):
    align_corners = False

    def __init__(self):
        super().__init__()
        self.stem, self.norm, self.relu = nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(inplace=True)
        self.mix, self.act, self.last = nn.Conv2d(6, 6, 3, padding=1), nn.GELU(), nn.Conv2d(6, 4, 1)
        self.norm.running_var.uniform_(0.05, 0.5)

    def forward(self, x):
        x = self.relu(self.norm(self.stem(x)))
        y = self.act(self.mix(x))
        y += x
        y = functional.interpolate(y, scale_factor=2.0, mode="bilinear", align_corners=self.align_corners)
        return self.last(self.relu(self.mix(y)))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)
        self.up, self.act, self.down = nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).reshape(1, -1, 3, 2, 8).permute(2, 0, 3, 1, 4)
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.down(self.act(self.up(x)))


class Transformer(nn.Module):
    align_corners = False

    def __init__(self):
        super().__init__()
        self.first, self.second = Block(), Block()

    def forward(self, x):
        x = self.first(x).transpose(1, 2)
        x = functional.interpolate(x, scale_factor=2.0, mode="linear", align_corners=self.align_corners)
        return self.second(x.transpose(1, 2))


SHAPES = {Cnn: (1, 3, 8, 10), Transformer: (1, 6, 16)}
FAULTS = {
    Cnn: [("norm", "eps", 1e-3), ("act", "approximate", "tanh"), ("", "align_corners", True)],
    Transformer: [("second.norm", "eps", 1e-2), ("first.act", "approximate", "tanh"), ("", "align_corners", True)],
}


@cache
def exported(kind, dynamo):
    torch.manual_seed(0)
    module, x = kind().eval(), torch.randn(SHAPES[kind])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if dynamo:
            data = torch.onnx.export(module, (x,), dynamo=True, verbose=False).model_proto.SerializeToString()
        else:
            torch.onnx.export(module, (x,), file := io.BytesIO(), dynamo=False, opset_version=17)
            data = file.getvalue()
    net = opscope.load(data)
    return module, net, {next(iter(net.inputs)): x.numpy()}


def changed(module, path, attribute, value):
    module = copy.deepcopy(module)
    setattr(module.get_submodule(path), attribute, value)
    return module


def blamed(report):
    return [each.partner_layer for each in report.findings if each.verdict != "ok"]


def assert_names_each_fault(kind, module, net, feeds):
    report = compare(net, feeds, module)
    assert report.ok, report
    for path, attribute, value in FAULTS[kind]:
        report = compare(net, feeds, changed(module, path, attribute, value))
        assert blamed(report) == [path or "interpolate()"], report
        assert f"the other side calls it {path or 'interpolate()'!r}" in repr(report)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("kind", [Cnn, Transformer])
def test_each_fault_names_one_layer_and_the_sound_export_none(kind, dynamo):
    assert_names_each_fault(kind, *exported(kind, dynamo))


@pytest.mark.parametrize("format", ["tflite", "mnn"])
def test_a_file_further_down_the_line_is_compared_too(format):
    module, net, feeds = exported(Cnn, True)
    assert_names_each_fault(Cnn, module, opscope.load(opscope.serialize(net, format)), feeds)


def test_both_calls_of_a_module_are_seen_and_a_suspect_has_its_source_line():
    module, net, feeds = exported(Cnn, False)
    report = compare(net, feeds, changed(module, "", "align_corners", True))
    assert {"mix", "mix #2", "relu", "relu #2", "add()"} <= {each.partner for each in report.findings}
    lines, first = inspect.getsourcelines(Cnn.forward)
    [line] = [first + at for at, text in enumerate(lines) if "interpolate" in text]
    assert f"at test_pytorch.py:{line}" in repr(report)
    assert report.mend().mended


def test_a_module_in_training_mode_gets_a_warning_and_stays_as_it_was():
    module, net, feeds = exported(Cnn, False)
    module = copy.deepcopy(module).train()
    module.register_buffer("calls", torch.zeros(()))
    module.register_forward_pre_hook(lambda module, inputs: (module.calls.add_(1), None)[1])
    before, fed = copy.deepcopy(module.state_dict()), copy.deepcopy(feeds)
    with pytest.warns(UserWarning, match="training mode"):
        assert compare(net, feeds, module).ok
    assert all(each.training and not each._forward_hooks for each in module.modules())
    assert len(module._forward_pre_hooks) == 1
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    np.testing.assert_equal(feeds, fed)


def test_a_sweep_takes_a_module():
    module, net, feeds = exported(Cnn, False)
    faulty = changed(module, "", "align_corners", True)
    report = opscope.sweep(net, [feeds, feeds], faulty, backend="reference", progress=False)
    assert list(report.suspects) == ["/Resize"]
    assert "the PyTorch module Cnn" in repr(report)


def test_a_module_that_cannot_take_the_feeds_is_an_error():
    _, net, feeds = exported(Cnn, False)
    with pytest.raises(opscope.OpscopeError, match="module Linear cannot run on these feeds"):
        compare(net, feeds, nn.Linear(3, 3).eval())


def test_a_buffer_that_a_run_resizes_and_a_set_that_it_fills_are_put_back():
    module, net, feeds = exported(Cnn, False)
    module = copy.deepcopy(module)
    module.register_buffer("ranges", torch.zeros(0))
    module.seen = set()

    def observe(module, inputs):
        module.ranges.resize_(3)
        module.seen.add(inputs[0].shape)

    module.register_forward_pre_hook(observe)
    assert compare(net, feeds, module).ok
    assert (module.ranges.shape, module.seen) == ((0,), set())


def test_in_place_ops_are_seen_in_inference_mode():
    module, net, feeds = exported(Cnn, False)
    with torch.inference_mode():
        report = compare(net, feeds, changed(module, "", "align_corners", True))
    assert blamed(report) == ["interpolate()"]
    assert {"relu", "relu #2", "add()"} <= {each.partner for each in report.findings}


class Tagger(nn.Module):
    """Its export has each layer's values a node early: a batch of one is yet to be moved, or zeros to be added."""

    def __init__(self):
        super().__init__()
        self.lstm, self.norm = nn.LSTM(16, 4, batch_first=True, bidirectional=True), nn.LayerNorm(8)
        self.up, self.act, self.down = nn.Linear(8, 12), nn.GELU(), nn.Linear(12, 3)
        nn.init.zeros_(self.up.bias)

    def forward(self, x):
        return self.down(self.act(self.up(self.norm(self.lstm(x)[0]))))


SHAPES[Tagger] = (1, 6, 16)


@pytest.mark.parametrize(
    ("fault", "layer"), [(("norm", "eps", 1e-2), "/norm/"), (("act", "approximate", "tanh"), "/act/")]
)
def test_the_last_node_of_a_sound_layer_is_not_blamed_with_the_next(fault, layer):
    module, net, feeds = exported(Tagger, False)
    report = compare(net, feeds, changed(module, *fault))
    assert report.suspects
    assert [name for name in report.suspects if not name.startswith(layer)] == []


def test_the_states_that_an_lstm_returns_are_no_further_calls():
    module, net, feeds = exported(Tagger, False)
    text = repr(compare(net, feeds, changed(module, "norm", "eps", 1e-2)))
    assert "'lstm[1]', 'lstm[2]'" in text
    assert "lstm #2" not in text


class Attention(nn.Module):
    scale = None

    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x, mask):
        return functional.scaled_dot_product_attention(
            self.query(x), self.key(x), self.value(x), mask, scale=self.scale
        )


class Masked(nn.Module):
    """Like BERT, it builds one mask for all layers, and does without it if that hides nothing."""

    least = 0

    def __init__(self):
        super().__init__()
        self.first, self.second = Attention(), Attention()

    def mask(self, kept):
        mask = ~(kept <= self.least)[:, None, None, :].expand(1, 1, 6, 6)
        return mask if torch.jit.is_tracing() or not mask.all() else None

    def forward(self, x, kept):
        mask = self.mask(kept)
        return self.second(x + self.first(x, mask), mask)


class Causal(Masked):
    def __init__(self):
        super().__init__()
        self.register_buffer("ones", torch.ones(6, 6))

    def mask(self, kept):
        return self.ones.tril(self.least) > 0


@cache
def masked(kind):
    torch.manual_seed(0)
    module, x, file = kind().eval(), torch.randn(1, 2, 6, 8), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inputs = (x, torch.ones(1, 6, dtype=torch.int64))
        torch.onnx.export(module, inputs, file, input_names=["x", "kept"], dynamo=False, do_constant_folding=False)
    net = opscope.load(file.getvalue())
    if "kept" not in net.inputs:
        net.input("kept", (1, 6), "int64")
    return module, net, x.numpy()


@pytest.mark.parametrize(
    ("kind", "padding", "layers"),
    [(Masked, 0, ["first", "second"]), (Causal, 0, ["first", "second"]), (Masked, 1, ["second"])],
    ids=["the call got the mask", "the call got a constant mask", "a sound layer reads the mask"],
)
def test_the_nodes_that_build_a_mask_are_not_blamed_with_the_attention(kind, padding, layers):
    module, net, x = masked(kind)
    for layer in layers:
        module = changed(module, layer, "scale", 1.0)
    report = compare(net, {"x": x, "kept": np.int64([[1, 1, 1, 1, padding, padding]])}, module)
    assert {name.split("/")[1] for name in report.suspects} == set(layers), report.suspects
    assert {f"/{layer}/Mul" for layer in layers} <= set(report.suspects)


@pytest.mark.parametrize(("kind", "node"), [(Masked, "/LessOrEqual"), (Causal, "/Trilu")])
def test_a_wrong_mask_is_still_blamed(kind, node):
    module, net, x = masked(kind)
    report = compare(net, {"x": x, "kept": np.int64([[2, 2, 2, 2, 1, 1]])}, changed(module, "", "least", 1))
    assert node in report.suspects
