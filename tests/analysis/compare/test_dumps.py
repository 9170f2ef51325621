"""Tensors as a device leaves them."""

import json
import re

import numpy as np
import pytest

import opscope
from opscope_engine.data.tensors.text_numbers import parse_numbers
from tests.analysis.compare.nets import FEEDS, classifier, compare, dumped, one_node, random, scaled, shifted


def nhwc(array):
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def nc4hw4(array):
    if array.ndim != 4:
        return array
    batch, channels, height, width = array.shape
    packed = np.zeros((batch, (channels + 3) // 4, height, width, 4), array.dtype)
    for channel in range(channels):
        packed[:, channel // 4, :, :, channel % 4] = array[:, channel]
    return packed


WRITERS = {
    ".npy": np.save,
    ".bin": lambda path, array: path.write_bytes(array.tobytes()),
    ".txt": lambda path, array: np.savetxt(path, array.reshape(-1, array.shape[-1]), "%.5f"),
}


def write(folder, tensors, suffix, layout=np.asarray):
    folder.mkdir(exist_ok=True)
    for name, array in tensors.items():
        WRITERS[suffix](folder / (re.sub("[/:]", "_", name) + suffix), layout(array))
    return folder


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("layout", [np.asarray, nhwc, nc4hw4])
def test_a_folder_is_read_in_any_form_and_layout(tmp_path, suffix, layout):
    sound = compare(classifier(), FEEDS, write(tmp_path / "sound", dumped(classifier()), suffix, layout))
    assert (sound.ok, sound.unpaired, sound.unpaired_other) == (True, (), ())
    assert sound.finding("pool").layout == {nhwc: "NHWC", nc4hw4: "NC4HW4"}.get(layout, "")
    faulty = dumped(scaled(shifted(classifier(), "block/conv"), "head/dense", 1.01))
    report = compare(classifier(), FEEDS, write(tmp_path / "faulty", faulty, suffix, layout))
    assert report.suspects == ["block/conv", "head/dense"]


@pytest.mark.parametrize("layout", [np.asarray, nhwc, nc4hw4])
def test_a_fault_in_the_first_raw_dump_does_not_spread_by_a_wrong_guess_at_its_layout(tmp_path, layout):
    faulty = dumped(scaled(shifted(classifier(), "stem/conv"), "stem/conv", 0, slot=2))
    assert compare(classifier(), FEEDS, write(tmp_path, faulty, ".bin", layout)).suspects == ["stem/conv"]


def test_sparse_dumps_name_the_stretch(tmp_path):
    tensors = dumped(scaled(classifier(), "block/conv", 1.01))
    np.savez(tmp_path / "some.npz", **{name: tensors[name] for name in ("stem/relu:0", "block/add:0", "flatten:0")})
    report = compare(classifier(), FEEDS, tmp_path / "some.npz")
    assert report.stretches == [("block/conv", "block/tanh", "block/add")]
    assert report.suspects == ["block/conv", "block/tanh", "block/add"]
    assert "head/softmax:0" in report.unpaired
    assert "the last nodes are not compared" in report.notes[0]


def test_numbered_dumps_are_paired_by_value_and_order():
    faulty = dumped(shifted(classifier(), "block/conv"))
    numbered = {f"layer{at}": array.tobytes() for at, array in enumerate(faulty.values())}
    assert compare(classifier(), FEEDS, numbered).suspects == ["block/conv"]


def test_a_dump_with_a_strange_name_is_paired_by_its_values():
    report = compare(classifier(), FEEDS, {"blob": dumped(classifier())["block/add:0"]})
    assert [(finding.tensor, finding.paired_by) for finding in report.findings] == [("block/add:0", "structure")]


def test_the_user_can_give_pairs():
    dumps = {"blob": random(1, 6, 12, 10)}
    assert compare(classifier(), FEEDS, dumps, pairs={"stem/conv:0": "blob"}).suspects == ["stem/conv"]
    with pytest.raises(opscope.OpscopeError, match="Did you mean 'stem/conv:0'"):
        compare(classifier(), FEEDS, dumps, pairs={"stem/conv0": "blob"})


@pytest.mark.parametrize("dumps", [{}, {"stray": random(1, 6, 12, 10)}, FEEDS])
def test_comparing_nothing_is_never_ok(dumps):
    report = compare(classifier(), FEEDS, dumps)
    assert (report.ok, report.suspects) == (False, [])
    assert report.unpaired_other == tuple(dumps.keys() - FEEDS.keys())
    assert "nothing was compared" in repr(report)


def quantised(tensors):
    scales = {name: float(np.abs(array).max() / 127) for name, array in tensors.items()}
    return {name: np.rint(array / scales[name]).astype(np.int8) for name, array in tensors.items()}, scales


def test_quantised_dumps_take_their_scales_from_the_folder(tmp_path):
    for net, suspects in ((classifier(), []), (scaled(classifier(), "block/conv", 1.3), ["block/conv"])):
        stored, scales = quantised(dumped(net))
        write(tmp_path, stored, ".bin", nhwc)
        (tmp_path / "quantization.json").write_text(json.dumps({name: {"scale": s} for name, s in scales.items()}))
        report = compare(classifier(), FEEDS, tmp_path)
        assert (report.suspects, report.notes, len(report.findings)) == (suspects, (), 9)


def test_scales_that_nobody_states_are_fitted_and_the_report_says_so():
    report = compare(classifier(), FEEDS, quantised(dumped(classifier()))[0])
    assert report.ok
    assert "fitted" in report.notes[0]


def test_a_dump_of_the_wrong_size_is_a_mismatch_that_does_not_spread(tmp_path):
    write(tmp_path, dumped(classifier()), ".bin")
    cut_off = tmp_path / "stem_relu_0.bin"
    cut_off.write_bytes(cut_off.read_bytes()[:-7])
    assert compare(classifier(), FEEDS, tmp_path).suspects == ["stem/relu"]


def test_a_pickle_is_not_opened(tmp_path):
    write(tmp_path, dumped(classifier()), ".npy")
    np.save(tmp_path / "pool_0.npy", np.array([{}], object))
    report = compare(classifier(), FEEDS, tmp_path)
    assert not report.ok
    assert "pickled" in report.problems[0]


def test_notes_beside_the_dumps_do_not_fail_the_comparison(tmp_path):
    write(tmp_path, dumped(classifier()), ".npy")
    (tmp_path / "README.txt").write_text("Dumped on the board.")
    report = compare(classifier(), FEEDS, tmp_path)
    assert report.ok
    assert "README.txt" in report.notes[0]


IMAGE = random(1, 3, 8, 8)


@pytest.mark.parametrize(
    ("theirs", "hint"),
    [
        (IMAGE * 255, "constant factor: the other side is 255 times"),
        (IMAGE[:, ::-1], "swapped colour channels"),
        (nhwc(IMAGE).reshape(IMAGE.shape), "transposed layout: the other side has our axes in the order [0, 2, 3, 1]"),
        (np.roll(IMAGE, 1, 3), "shift by one pixel: the other side is ours moved +1 along axis 3"),
        (np.maximum(IMAGE, 0), "values below 0 are cut off only there"),
    ],
)
def test_the_usual_causes_are_hinted_at(theirs, hint):
    [found] = compare(one_node("Identity", IMAGE), {"x": IMAGE}, {"x": IMAGE, "y": theirs}).finding("node").hints
    assert hint in found


def test_an_unexplained_error_gets_no_hint():
    report = compare(one_node("Identity", IMAGE), {"x": IMAGE}, {"y": IMAGE + random(1, 3, 8, 8, seed=1) / 10})
    assert (report.suspects, report.finding("node").hints) == (["node"], ())


def test_swapped_colours_are_told_from_the_input_or_from_the_first_node():
    bgr = {"image": FEEDS["image"][:, ::-1]}
    without_input = compare(classifier(), FEEDS, dumped(classifier(), bgr))
    assert "swapped colour channels" in without_input.finding("stem/conv").hints[0]
    with_input = compare(classifier(), FEEDS, dumped(classifier(), bgr) | bgr)
    assert (with_input.ok, with_input.suspects) == (False, [])
    assert "swapped colour channels" in with_input.finding("image").hints[0]


def test_text_holds_whole_or_real_numbers():
    assert parse_numbers("[1, 2]\n-3; 4 # 5").tolist() == [1, 2, -3, 4]
    np.testing.assert_array_equal(parse_numbers("1 2.5e-1 -inf nan"), [1, 0.25, -np.inf, np.nan])
    with pytest.raises(opscope.OpscopeError, match="line 1, column 2: expected a number, but found 'x'"):
        parse_numbers("1 x")
