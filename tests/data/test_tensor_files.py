import io
import zipfile

import ml_dtypes
import numpy as np
import pytest

from opscope_engine.data.tensors.numpy_files import read_tensors, write_tensors
from opscope_engine.errors import FormatError

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def read(tmp_path, content):
    (tmp_path / "tensors").write_bytes(content)
    return read_tensors(tmp_path / "tensors")


def test_content_decides_between_npy_and_npz(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, saved(np.save, np.asfortranarray(ARRAY))), ARRAY, strict=True)
    tensors = read(tmp_path, saved(np.savez_compressed, **{"a/b:0": ARRAY}))
    np.testing.assert_array_equal(tensors["a/b:0"], ARRAY, strict=True)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_file_cut_off_anywhere_is_refused(tmp_path, save):
    content = saved(save, ARRAY)
    for length in range(len(content)):
        with pytest.raises(FormatError, match="tensors'"):
            read(tmp_path, content[:length])


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
@pytest.mark.filterwarnings("ignore")
def test_damaged_byte_gives_no_other_error_than_ours(tmp_path, save):
    content = saved(save, ARRAY)
    refused = 0
    for position in range(len(content)):
        for flip in (0x01, 0x06, 0xFF):
            damaged = bytearray(content)
            damaged[position] ^= flip
            try:
                read(tmp_path, damaged)
            except FormatError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_pickled_objects_are_refused(tmp_path, save):
    with pytest.raises(FormatError, match="pickled"):
        read(tmp_path, saved(save, np.array([{"a": 1}], object)))


def test_header_that_claims_a_vast_array_is_refused(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**55,)}
    with pytest.raises(FormatError, match="which takes 144,115 TB, but holds 0 bytes"):
        read(tmp_path, saved(np.lib.format.write_array_header_1_0, header))


def test_zip_of_other_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("data.pkl", b"")
    with pytest.raises(FormatError, match=r"holds 'data\.pkl'"):
        read_tensors(tmp_path / "model.pt")


def test_numpy_reads_back_any_name_and_the_same_values(tmp_path):
    tensors = {
        "file": ARRAY.T,
        "/head/Conv:0": np.array(True),
        "text": np.array(["a", "né"], object),
        "bfloat16": np.array([1.5, -3e38], ml_dtypes.bfloat16),
        "float8": np.array([1.5, -0.25], ml_dtypes.float8_e5m2),
        "int4": np.array([-8, 7], ml_dtypes.int4),
    }
    write_tensors(tmp_path / "out.npz", tensors)
    with np.load(tmp_path / "out.npz") as back:
        assert {name: back[name].tolist() for name in back} == {name: array.tolist() for name, array in tensors.items()}


def test_refused_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.npz").write_bytes(b"old")
    with pytest.raises(FormatError, match="cannot hold a tensor named"):
        write_tensors(tmp_path / "out.npz", {"fine": ARRAY, "a\0b": ARRAY})
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("out.npz", b"old")]
