import io
import pickle
import struct
import wave
import zipfile

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import opscope
from tests.data.nets import read, said, saved, taking

VALUES = np.random.default_rng(0).standard_normal((1, 3, 4)).astype(np.float32)


@pytest.mark.parametrize(
    "file",
    [
        saved(np.save, VALUES),
        saved(np.save, VALUES[0].astype(">f8")),
        saved(np.save, VALUES.ravel()),
        saved(np.savez, x=VALUES, other=VALUES + 1),
        saved(np.savez_compressed, VALUES),
        numpy_helper.from_array(VALUES, "x").SerializeToString(),
        helper.make_tensor("", TensorProto.FLOAT, VALUES.shape, VALUES.ravel()).SerializeToString(),
        VALUES.tobytes(),
        saved(np.savetxt, VALUES[0]),
    ],
    ids=["npy", "npy without batch", "flat npy", "npz", "nameless npz", "pb", "pb of floats", "raw", "text"],
)
def test_each_form_of_tensor_is_known_by_its_content(tmp_path, file):
    (tmp_path / "tensor.jpg").write_bytes(file)
    for source in (tmp_path / "tensor.jpg", file, io.BytesIO(file)):
        np.testing.assert_array_equal(read(source, ("N", 3, 4)).array, VALUES, strict=True)


def test_raw_file_of_another_dtype_is_suspected_and_can_be_named():
    file = np.arange(12, dtype=np.float16).tobytes()
    with pytest.raises(opscope.OpscopeError, match=r"24 bytes are not 12 values\. Is it float16"):
        read(file, (3, 4))
    assert read(file, (3, 4), dtype="float16").array.ravel().tolist() == list(range(12))
    assert read(b"\0\1\0\2", (2,), "int32", dtype=">i2").array.tolist() == [1, 2]


@pytest.mark.parametrize("file", [b"BM" + bytes(range(10)), b"\x08\x01\x10" + bytes(9), b"abcdefghijkl", bytes(12)])
def test_raw_bytes_that_start_like_something_else_stay_raw(file):
    assert read(file, (1, 12), "uint8").array.tobytes() == file


def test_raw_file_for_many_open_sizes_needs_its_shape():
    with pytest.raises(opscope.OpscopeError, match="Give their shape"):
        read(VALUES.tobytes(), ("N", 3, "h", "w"))
    assert read(VALUES.tobytes(), ("N", 3, "h", "w"), shape=(1, 3, 2, -1)).array.shape == (1, 3, 2, 2)


def test_real_values_are_quantised_and_stored_values_are_not():
    stated = opscope.Quantization(0.5, 3)
    assert read(np.float32([1, -2.2]), (2,), "int8", stated).array.tolist() == [5, -1]
    assert read(b"1.0 -2.2", (2,), "int8", stated).array.tolist() == [5, -1]
    for stored in (np.int64([1, -2]), b"1 -2", b"\x01\xfe"):
        assert read(stored, (2,), "int8", stated).array.tolist() == [1, -2]
    by_row = opscope.Quantization([0.5, 0.25], [0, 1], axis=0)
    assert read(np.ones((2, 2)), (2, 2), "int8", by_row).array.tolist() == [[2, 2], [5, 5]]


def npz_of(member):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


TERABYTE = saved(np.lib.format.write_array_header_1_0, {"descr": "|u1", "fortran_order": False, "shape": (10**12,)})


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (TERABYTE, "takes 1 TB, but holds 0 bytes"),
        (npz_of(TERABYTE), "takes 1 TB, but holds 0 bytes"),
        (TensorProto(dims=[10**12], data_type=1, raw_data=b"1234").SerializeToString(), "does not hold the values"),
        (saved(np.save, np.array([{}], object)), "pickled"),
        (pickle.dumps(VALUES), "a pickle"),
        (saved(np.savez, a=VALUES, b=VALUES), r"no array named 'x'; it holds \['a', 'b'\]"),
        (saved(np.save, VALUES.transpose(0, 2, 1)), r"has the shape \[1, 4, 3\]"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\0\0\0\x18ftypheic" + bytes(36), "HEIC"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_named_for_what_it_is(file, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        read(file, ("N", 3, 4))


def test_zip_bomb_is_refused_before_it_is_unpacked(monkeypatch):
    bomb = npz_of(saved(np.save, np.zeros(2 << 20, np.uint8)))
    monkeypatch.setenv("OPSCOPE_TENSOR_LIMIT_MB", "1")
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(opscope.OpscopeError, match="over the limit of 1 MB"):
        read(bomb, ("N",), "uint8")


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.0, 2.0])


class OnlyDlpack:
    def __dlpack__(self, **options):
        return np.int32([1, 2]).__dlpack__(**options)

    def __dlpack_device__(self):
        return (1, 0)


def fed(value, dtype):
    return opscope.Session(taking((2,), dtype), "reference").run({"x": value})["y"]


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64", "float16"])
def test_a_run_casts_whatever_keeps_its_values(dtype):
    for value in (
        [1, 2],
        (1.0, 2.0),
        np.uint8([1, 2]),
        np.array([1, 2], ml_dtypes.bfloat16),
        OnlyArray(),
        OnlyDlpack(),
    ):
        np.testing.assert_array_equal(fed(value, dtype), np.array([1, 2], dtype), strict=True)


def test_float64_is_rounded_for_a_float32_input():
    np.testing.assert_array_equal(fed(np.array([0.1, np.nan]), "float32"), np.float32([0.1, np.nan]), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.int64([0, 2**31]), "int32"),
        (np.int8([0, -1]), "uint8"),
        (np.uint64([0, 2**63]), "int64"),
        (np.float32([0, 1.5]), "int64"),
        (np.float32([0, np.nan]), "int32"),
        ([0, 2**24 + 1], "float32"),
        (np.int64([0, 2**53 + 1]), "float64"),
        (np.float64([0, 1e300]), "float32"),
        ([0, 2], "bool"),
    ],
)
def test_a_cast_that_would_change_a_value_is_refused(value, dtype):
    with pytest.raises(opscope.OpscopeError, match=f"{dtype} cannot hold the value"):
        fed(value, dtype)


SAMPLES = np.array([0, 0.5, -0.5, -1, 0.25])


def pcm(samples, width, rate=8000):
    whole = (samples * 2 ** (8 * width - 1)).astype(int).ravel().tolist()
    frames = b"".join(
        (value + 128).to_bytes(1) if width == 1 else value.to_bytes(width, "little", signed=True) for value in whole
    )
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((samples.size // len(samples), width, rate, 0, "NONE", ""))
        writer.writeframes(frames)
    return file.getvalue()


def riff(code, samples, extensible):
    width = samples.itemsize
    form = struct.pack("<HHIIHH", 0xFFFE if extensible else code, 1, 8000, 8000 * width, width, 8 * width)
    if extensible:
        form += struct.pack("<HHIH", 22, 8 * width, 4, code) + bytes.fromhex("000000001000800000aa00389b71")
    chunks = [(b"LIST", b"odd"), (b"fmt ", form), (b"data", samples.tobytes())]
    body = b"".join(kind + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for kind, data in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


@pytest.mark.parametrize(
    "file",
    [
        *(pcm(SAMPLES, width) for width in (1, 2, 3, 4)),
        riff(3, SAMPLES.astype("<f4"), False),
        riff(3, SAMPLES.astype("<f8"), True),
        riff(1, (SAMPLES * 32768).astype("<i2"), True),
    ],
    ids=["8", "16", "24", "32", "float", "extensible double", "extensible PCM"],
)
def test_wav_of_any_depth_runs_from_minus_one_to_one(file):
    feed = read(file, (1, "samples"))
    assert feed.array.tolist() == [SAMPLES.tolist()]
    assert "8,000 Hz" in said(feed)
    for length in range(12, len(file) - 1):
        with pytest.raises(opscope.OpscopeError, match="cut off"):
            read(file[:length], (1, "samples"))


@pytest.mark.parametrize("length", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_recording_whose_length_was_never_filled_in_is_read_to_its_end(length):
    file, stated = pcm(SAMPLES, 2), struct.pack("<I", length)
    assert read(file[:4] + stated + file[8:40] + stated + file[44:], ("n",)).array.tolist() == SAMPLES.tolist()


def test_stereo_is_mixed_unless_the_input_has_an_axis_for_it():
    both = np.stack([SAMPLES, np.zeros(5)], axis=1)
    mixed = read(pcm(both, 2), (1, "n"))
    assert (mixed.array.tolist(), "mixed into one" in said(mixed)) == ([(SAMPLES / 2).tolist()], True)
    assert read(pcm(both, 2), (1, 2, "n")).array.tolist() == [both.T.tolist()]
    assert read(pcm(both, 2), ("n", 2)).array.tolist() == both.tolist()


def test_sound_is_cut_or_padded_to_the_input_and_says_so():
    cut, padded = read(pcm(SAMPLES, 2), (1, 3), "int16"), read(pcm(SAMPLES, 2), ("frames", 4))
    assert (cut.array.tolist(), "first 3 of its 5" in said(cut)) == ([[0, 16384, -16384]], True)
    assert (padded.array.tolist(), "silence" in said(padded)) == ([[0, 0.5, -0.5, -1], [0.25, 0, 0, 0]], True)


def test_resampling_keeps_a_tone_and_drops_what_the_rate_cannot_hold():
    def tone(pitch, rate):
        # It fades in and out, since an abrupt start is a click of all pitches.
        times = np.arange(rate // 10) / rate
        return 0.4 * np.sin(2 * np.pi * pitch * times) * np.sin(10 * np.pi * times) ** 2

    file = pcm(tone(440, 44100) + tone(15000, 44100), 2, 44100)
    np.testing.assert_allclose(read(file, ("n",), sample_rate=16000).array, tone(440, 16000), atol=1e-3)


def test_rates_too_far_apart_are_refused():
    with pytest.raises(opscope.OpscopeError, match="cannot be resampled from 1 Hz"):
        read(pcm(SAMPLES[:2], 2, 1), ("n",), sample_rate=10**6)


def test_a_compressed_wav_gives_the_values_of_its_standard():
    # G.711's µ-law codes for silence and for both ends of the range.
    assert read(riff(7, np.uint8([255, 128, 0]), False), ("n",), "int16").array.tolist() == [0, 32124, -32124]
