import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import opscope
from tests.analysis.compare.nets import FEEDS, classifier, random, scaled
from tests.corpus import load_case

pin = partial(opscope.pin, backend="reference")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("OPSCOPE_UPDATE_PINS", raising=False)
    return tmp_path / "model.pins.npz"


def leave_the_test(monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.delenv("CI", raising=False)


def failure(*arguments, **options):
    with pytest.raises(opscope.OpscopeError) as raised:
        pin(*arguments, **options)
    return raised.value


def adding(offset, *ops):
    """`x + offset`, and then each op, given as its name and further inputs."""
    net = opscope.Net()
    x = net.add("Add", net.input("x", offset.shape, offset.dtype), offset, name="add")
    for op, *inputs in ops:
        x = net.add(op, x, *inputs, name=op)
    net.output(x, "y")
    return net


def test_the_first_run_writes_and_later_runs_check_with_the_same_text(path, monkeypatch):
    leave_the_test(monkeypatch)
    first, second = pin(classifier(), FEEDS, path), pin(classifier(), FEEDS, path)
    assert (first.written, second.written) == (True, False)
    assert repr(first) == repr(second) == "10 tensors pinned in 'model.pins.npz'"

    changed, before = scaled(classifier(), "block/conv", 1.01), path.read_bytes()
    assert failure(changed, FEEDS, path).node == "block/conv"
    assert path.read_bytes() == before
    assert pin(changed, FEEDS, path, update=True).written
    assert not pin(changed, FEEDS, path).written


def test_a_test_writes_no_missing_pins_and_replaces_them_only_by_the_variable(path, monkeypatch):
    assert "a test does not write them" in str(failure(classifier(), FEEDS, path))
    assert not path.exists()
    pin(classifier(), FEEDS, path, update=True)
    changed = scaled(classifier(), "head/dense", 1.01)
    assert failure(changed, FEEDS, path, update=True).node == "head/dense"
    monkeypatch.setenv("OPSCOPE_UPDATE_PINS", "1")
    assert pin(changed, FEEDS, path).written


@pytest.mark.parametrize("node", ["stem/conv", "block/conv", "head/dense"])
def test_the_first_node_that_moved_beyond_the_tolerance_is_named(path, node):
    pin(classifier(), FEEDS, path, update=True)
    changed = scaled(classifier(), node, 1.003)
    assert f"node {node!r}" in str(failure(changed, FEEDS, path))
    pin(changed, FEEDS, path, tolerance=0.05)


def test_other_feeds_are_named_and_no_node_is(path):
    pin(classifier(), FEEDS, path, update=True)
    error = failure(classifier(), {"image": FEEDS["image"] * 2}, path)
    assert (error.node, "'image' moved" in str(error)) == (None, True)


@pytest.mark.parametrize("fault", [0.1, np.nan, np.inf])
def test_one_wrong_value_among_many_is_found_with_a_small_file(path, fault):
    offset, feeds = np.zeros((8, 100, 100), np.float32), {"x": random(8, 100, 100)}
    pin(adding(offset, ("ReduceMax",)), feeds, path, update=True)
    assert path.stat().st_size < offset.nbytes / 40
    offset[3, 41, 59] = fault
    assert failure(adding(offset, ("ReduceMax",)), feeds, path).node == "add"


def test_a_score_is_not_judged_by_the_pixel_coordinates_beside_it(path):
    feeds = {"x": np.float32([[640.5, 0.9], [320.5, 0.8]])}
    pin(adding(np.zeros((2, 2), np.float32)), feeds, path, update=True)
    assert "at [1, 1], from 0.8 to 0.81" in str(failure(adding(np.float32([[0, 0], [0, 0.01]])), feeds, path))


def test_integers_must_be_equal_however_large(path):
    feeds = {"x": np.int64([2**60, 3])}
    pin(adding(np.int64([0, 0])), feeds, path, update=True)
    assert failure(adding(np.int64([1, 0])), feeds, path).node == "add"


@pytest.mark.parametrize("op", [("Round",), ("ArgMax",), ("QuantizeLinear", np.float32(1))], ids=lambda op: op[0])
def test_a_value_that_rounding_tips_over_an_edge_passes_unless_the_tolerance_is_zero(path, op):
    feeds = {"x": np.float32([2.5, 2.5, 0.3])}
    before, after = adding(np.float32([0, 0, 0]), op), adding(np.float32([0, 2.4e-7, 0]), op)
    results = [opscope.Session(net, "reference").run(feeds)["y"] for net in (before, after)]
    assert not np.array_equal(*results)
    pin(before, feeds, path, update=True)
    pin(after, feeds, path)
    pin(before, feeds, path, tolerance=0)
    assert failure(after, feeds, path, tolerance=0).node == "add"


def test_the_logarithm_of_faint_energies_excuses_no_change(path):
    def loudness(factor):
        net = opscope.Net()
        energies = net.add("MatMul", net.input("x", (1, 4)), np.eye(4, dtype=np.float32))
        logarithms = net.add("Log", net.add("Max", energies, np.float32(1e-12)))
        net.output(net.add("Mul", logarithms, np.float32(factor), name="gain"), "y")
        return net

    feeds = {"x": np.float32([[30.5, 1e-7, 2.5, 1e-8]])}
    pin(loudness(1), feeds, path, update=True)
    assert failure(loudness(1.002), feeds, path).node == "gain"


def test_a_changed_structure_fails_unless_only_the_ends_are_pinned(path):
    zeros, feeds = np.zeros(3, np.float32), {"x": random(3)}
    pin(adding(zeros, ("Neg",), ("Abs",)), feeds, path, update=True)
    assert "no longer computes 'Neg'" in str(failure(adding(zeros, ("Abs",)), feeds, path))
    assert pin(adding(zeros, ("Abs",)), feeds, path, tensors=[]).tensors == ("x", "y")
    assert "no pin for 'Relu'" in str(failure(adding(zeros, ("Relu",), ("Abs",)), feeds, path, tensors=["Relu"]))
    assert "shape [3] and has [1]" in str(failure(adding(zeros, ("ReduceMax",)), feeds, path, tensors=[]))


def test_empty_scalar_and_text_tensors_are_pinned(path):
    net = opscope.Net()
    feeds = {"none": np.zeros((0, 4), np.float32), "one": np.float16(1.5), "text": np.array(["a", "b"], object)}
    for name, array in feeds.items():
        net.output(net.add("Identity", net.input(name, array.shape, array.dtype)), f"{name}_out")
    pin(net, feeds, path, update=True)
    pin(net, feeds, path)
    assert "'text' moved in 1 of 2" in str(failure(net, feeds | {"text": np.array(["a", "c"], object)}, path))


def test_a_file_of_something_else_is_refused_and_never_replaced(path, monkeypatch):
    leave_the_test(monkeypatch)
    np.savez(path, **FEEDS)
    before = path.read_bytes()
    assert "holds no pins" in str(failure(classifier(), FEEDS, path, update=True))
    assert path.read_bytes() == before


def test_a_real_model_pinned_on_reference_holds_on_cpu(path):
    model, feeds, _ = load_case("corpus/onnx/mnist")
    pin(model, feeds, path, update=True)
    opscope.pin(model, feeds, path, backend="cpu")
    assert failure(model, feeds, path, backend="cpu", tolerance=0).node, "the two do round differently"


def test_pins_hold_on_a_cpu_without_vector_extensions(path):
    net = opscope.Net()
    net.output(net.add("Softmax", net.input("x", (7, 300))), "y")
    opscope.save(net, path.with_name("net.opsn"))
    np.savez(path.with_name("feeds.npz"), x=random(7, 300))
    opscope.pin(net, {"x": random(7, 300)}, path, update=True)
    check = f"import numpy, opscope; opscope.pin('net.opsn', numpy.load('feeds.npz'), {path.name!r})"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", check], cwd=path.parent, env=plain, check=True)
