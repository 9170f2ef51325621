"""Over 10,000 damaged files. Each is refused with our error, or else loads, and then runs or is refused."""

import contextlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope_engine import memory
from opscope_engine.formats.byte_map.byte_map import byte_map
from opscope_engine.runtime import seeded_feeds
from tests.formats.damage import damaged
from tests.formats.nets import small_net
from tests.formats.tiling import assert_tiles
from tests.one_op import optimised

SAMPLES = Path(__file__).parent / "opsn" / "samples"


@pytest.fixture(autouse=True)
def low_tensor_limit(monkeypatch):
    """A changed size often gives a sound net with large tensors, which would take seconds each to run."""
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "4")


def mutations(data, count):
    rng = np.random.default_rng(len(data))
    return (damaged(data, rng) for _ in range(count))


def explored(data, format):
    """The file's damage, after all that a widget would ask."""
    found = byte_map(data, format=format)
    assert_tiles(found.regions, len(data))
    assert sum(found.sizes.by_kind.values()) == len(data)
    for region in found.regions:
        if region.kind in ("weights", "damaged"):
            assert region.value is not None
            assert found.entry(found.keys_at(region.offset + region.size - 1)).text
            assert repr(region)
    return found.regions.damage


def fate(data):
    stage = "refused"
    with contextlib.suppress(opscope.OpscopeError):
        net = opscope.load(data)
        stage = "loaded"
        assert repr(net)
        opscope.Session(net, threads=1).run(seeded_feeds(net)[0])
        stage = "ran"
    return stage


@pytest.mark.parametrize(
    ("name", "count"), [("small", 4500), ("everything", 500), ("everything_in_extents", 500)], ids=str
)
def test_damaged_opsn_file(name, count):
    fates = Counter()
    for turn, data in enumerate(mutations((SAMPLES / f"v1_{name}.opsn").read_bytes(), count)):
        fates[outcome := fate(data)] += 1
        if turn % 20 == 0:
            assert bool(explored(data, "opsn")) == (outcome == "refused")
        if turn % 20 == 1 and outcome != "refused":
            assert opscope.diff(opscope.load(opscope.serialize(net := opscope.load(data))), net) == []
    assert min(fates["refused"], fates["ran" if name == "small" else "loaded"]) > count / 10


def test_damaged_onnx_file():
    fates = Counter()
    for turn, data in enumerate(mutations(opscope.serialize(small_net(), "onnx"), 2000)):
        fates[outcome := fate(data)] += 1
        if turn % 5 == 0 and explored(data, "onnx"):
            assert outcome == "refused"
    assert min(fates["refused"], fates["ran"]) > 100


def test_damaged_ort_file(tmp_path):
    fates = Counter()
    data = optimised(opscope.serialize(small_net(), "onnx"), tmp_path / "small.ort").read_bytes()
    for turn, changed in enumerate(mutations(data, 600)):
        fates[outcome := fate(changed)] += 1
        if turn % 10 == 0 and explored(changed, "ort"):
            assert outcome == "refused"
    assert min(fates["refused"], fates["ran"]) > 60


def test_damaged_passthrough_fields_of_an_onnx_model_do_not_break_its_writer():
    data = opscope.serialize(opscope.load(opscope.serialize(small_net(), "onnx")))
    extras = [r for r in opscope.annotate(data) if r.kind == "vector" and "extras" in r.path and r.target is None]
    assert extras
    for extra in extras:
        net = opscope.load(data[: extra.offset] + b"\xff" * extra.size + data[extra.offset + extra.size :])
        with pytest.raises(opscope.OpscopeError, match="damaged"):
            opscope.serialize(net, "onnx")


def test_damaged_scope():
    fates = Counter()
    for turn, data in enumerate(mutations(opscope.Scope.from_net(small_net()).to_bytes(), 2500)):
        outcome = "refused"
        with contextlib.suppress(opscope.OpscopeError):
            assert repr(opscope.Scope.from_bytes(data, copy=bool(turn % 2)))
            outcome = "loaded"
        fates[outcome] += 1
        if turn % 3 == 0:
            assert bool(explored(data, "scope")) == (outcome == "refused")
    assert min(fates["refused"], fates["loaded"]) > 250
