import io
import zipfile

import pytest

import opscope
from opscope_engine.data.model_labels import lined_up, stated_class_names
from tests.corpus import shared_path


@pytest.mark.parametrize(
    ("key", "text", "names"),
    [
        ("names", "{0: 'person', 1: \"cat's toy\"}", {0: "person", 1: "cat's toy"}),
        ("names", "['face']", {0: "face"}),
        ("id2label", '{"0": "no", "1": "yes"}', {0: "no", 1: "yes"}),
        ("names", "{0: 'cut sh", {}),
        ("author", "a\nb", {}),
    ],
)
def test_names_in_metadata(key, text, names):
    net = opscope.Net()
    net.metadata[key] = text
    assert stated_class_names(net) == names


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"vocab.txt": "a\nb", "labelmap.txt": "nobody\nperson\n"}, {0: "nobody", 1: "person"}),
        ({"temp_meta.txt": "{'stride': 32, 'names': {0: 'cat'}}"}, {0: "cat"}),
        ({"vocab.txt": "a\nb"}, {}),
    ],
)
def test_names_in_the_zip_of_a_tflite_file(tmp_path, files, names):
    file = io.BytesIO(shared_path("corpus/tflite/hello_world_int8/model.tflite").read_bytes())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    (tmp_path / "model.tflite").write_bytes(file.getvalue())
    assert stated_class_names(opscope.load(tmp_path / "model.tflite")) == names


def test_names_line_up_over_a_background_and_another_mismatch_is_told():
    assert lined_up(dict(enumerate(map(str, range(1000)))), 1001)[0][283] == "282"
    assert lined_up({0: "background", 1: "a", 2: "b"}, 2)[0] == {0: "a", 1: "b"}
    assert "2 labels for 5 classes" in lined_up({0: "a", 1: "b"}, 5)[1]
