"""Files with several entry points, and the names that a signature gives its inputs and outputs."""

import copy
import warnings
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as upstream

import opscope
from opscope.cli import main
from opscope.views.bytes.net_bytes import bytes_of
from opscope.views.round_trip.trips import NetTrip
from tests.corpus import assert_passes_check, load_case
from tests.formats.test_mutations import fate, low_tensor_limit, mutations  # noqa: F401
from tests.formats.tflite.litert import changed, interpreter, unpacked
from tests.formats.tflite.test_integer_recurrent import SEQUENCE, lstm
from tests.formats.tflite.test_small_weights import small
from tests.formats.tflite.test_state import noise, ring_buffer


def reported(name):
    path, feeds, right = load_case(f"reports/{name}")
    return path.with_suffix(".tflite"), feeds, right


def test_second_signature_runs_and_compares(tmp_path):
    path, feeds, right = reported("tflite_signatures")
    first, net = opscope.load(path), opscope.load(path, signature="decode")
    assert (first.signatures, first.signature, net.signature) == (["encode", "decode"], "encode", "decode")
    opscope.save(first, stored := tmp_path / "first.opsn")
    exec(opscope.to_python(net), space := {})
    for each in (net, opscope.load(stored, signature="decode"), opscope.load(opscope.serialize(net)), space["net"]):
        assert_passes_check("reports/tflite_signatures", opscope.Session(each).run(feeds), right)
    assert opscope.compare(net, feeds, "litert").ok
    assert opscope.compare(net, feeds, path).ok


def test_wrong_signature_lists_the_right_ones():
    path, *_ = reported("tflite_signatures")
    with pytest.raises(opscope.OpscopeError, match="no signature 'decoder'; choose from 'encode', 'decode'"):
        opscope.load(path, signature="decoder")
    with pytest.raises(opscope.OpscopeError, match="no signature 'decode'; it has none"):
        opscope.load(opscope.serialize(ring_buffer()[0]), signature="decode")


def test_names_of_a_signature_are_fed_looked_up_and_shown(capsys):
    path, feeds, right = reported("tflite_signature_names")
    net = opscope.load(path)
    net.rename_tensor(next(iter(net.inputs)), "renamed")
    outputs = opscope.Session(net).run(feeds)
    assert_passes_check("reports/tflite_signature_names", {name: outputs[name] for name in right}, right)
    assert "difference" in net._repr_html_()
    with pytest.raises(opscope.OpscopeError, match="'a' in the signature"):
        opscope.Session(net).run({})
    main(["info", str(path)])
    assert "'product' in the signature" in capsys.readouterr().out


def test_commands_take_a_signature(capsys):
    path, _, right = reported("tflite_signatures")
    main(["run", str(path), "--signature", "decode"])
    assert next(iter(right)) in capsys.readouterr().out


def test_edits_of_two_signatures_are_both_saved():
    path, *_ = reported("tflite_signatures")
    data = path.read_bytes()
    for key in ("decode", "encode"):
        net = opscope.load(data, signature=key)
        net.insert(next(iter(net.outputs)), "NEG", name=f"minus {key}")
        data = opscope.serialize(net, "tflite")
    before, after = interpreter(path.read_bytes()), interpreter(data)
    assert before.get_signature_list() == after.get_signature_list()
    for key in ("decode", "encode"):
        assert f"minus {key}" in [node.name for node in opscope.load(data, signature=key).nodes]
        old, new = before.get_signature_runner(key), after.get_signature_runner(key)
        feeds = {name: noise(*detail["shape"]) for name, detail in old.get_input_details().items()}
        for name, array in old(**feeds).items():
            np.testing.assert_array_equal(new(**feeds)[name], -array)


def twice(model):
    model.subgraphs.append(copy.deepcopy(graph := model.subgraphs[0]))
    ends = [upstream.TensorMapT("x", graph.inputs[0])], [upstream.TensorMapT("y", graph.outputs[0])]
    model.signatureDefs = [upstream.SignatureDefT(*ends, key, at) for key, at in (("a", 0), ("b", 2))]


def test_signatures_still_share_their_initialiser_after_a_save():
    net, feeds = ring_buffer()
    data = changed(net, twice)
    saved = opscope.serialize(opscope.load(data, signature="b"), "tflite")
    assert len(unpacked(saved).subgraphs) == 3
    runners = interpreter(data), interpreter(saved)
    for key in "aba":
        np.testing.assert_array_equal(*(runner.get_signature_runner(key)(**feeds)["y"] for runner in runners))


def with_every_kind_of_state():
    net, _ = lstm(SEQUENCE, (1, 2, 3), units=2, options=["normalised", "peepholes"])
    start = opscope.Net(outer=net)
    start.add("ASSIGN_VARIABLE", start.add("VAR_HANDLE", shared_name="v", name="first"), noise(1, 2, 2, 1))
    net.add("CALL_ONCE", init_subgraph=start)
    old = net.add("READ_VARIABLE", net.add("VAR_HANDLE", shared_name="v"))
    net.set_tensor(old, shape=(1, 2, 2, 1), dtype="float32")
    picture = net.add("MaxUnpooling2D", *net.add("MaxPoolingWithArgmax2D", old, outputs=2))
    net.output(net.add("FULLY_CONNECTED", picture, small(2, (2, 4)), None, np.ones((2, 2), np.float16)))
    return net


def test_damaged_signatures_and_state_are_refused_or_run():
    fates = Counter()
    for turn, data in enumerate(mutations(changed(with_every_kind_of_state(), twice), 150)):
        fates[fate(data)] += 1
        if turn % 3 == 0:
            with suppress(opscope.OpscopeError), warnings.catch_warnings(action="ignore"):
                opscope.serialize(opscope.load(data, signature="b"), "tflite")
    assert min(fates["refused"], fates["ran"]) > 10


def test_workbench_takes_edits_and_feeds_along_to_another_signature():
    path, feeds, _ = reported("tflite_signatures")
    bench = opscope.Workbench(opscope.load(path, signature="decode"), feeds, backend="reference")
    bench.net.insert(next(iter(bench.net.outputs)), "NEG", name="minus")
    for key in ("encode", "decode"):
        bench._title_bar._choose_signature(key)
        assert (bench.net.signature, bench._title_bar._text()) == (key, "model.tflite")
    assert "minus" in [node.name for node in bench.net.nodes]
    assert bench.stepper._debugger.given.keys() == feeds.keys()
    bench.close()


def test_bytes_belong_to_the_nodes_of_the_open_signature():
    path, *_ = reported("tflite_signatures")
    for key in ("encode", "decode"):
        net = opscope.load(path, signature=key)
        found, _ = bytes_of(net, "tflite")
        assert {node.name for node in net.nodes} <= {owner.name for owner in found.sizes.by_node}


def test_round_trip_reads_the_same_signature_back():
    path, feeds, _ = reported("tflite_signatures")
    trip = NetTrip(opscope.load(path, signature="decode"), feeds)
    assert trip.read(trip.write("tflite")).intact
