import pytest

import opscope
from opscope_engine.data.boxes.found import NoBoxes
from opscope_engine.data.boxes.reading import box_file
from opscope_engine.data.labels import parse_labels

PETS = ["cat", "dog", "bird"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("30 km/h", ["30 km/h"]),
        ("30 km/h\n50 km/h\n", ["30 km/h", "50 km/h"]),
        ("stop\n30 km/h\n50 km/h\n", ["stop", "30 km/h", "50 km/h"]),
        ("1 euro\n2 euro\n", ["1 euro", "2 euro"]),
        ("plus\n#\nminus\n", ["plus", "#", "minus"]),
        ('!\n"\n#\n,\n;\n \na\nb\n', list('!"#,; ab')),
        ("#\n# Pets\n#\ncat\ndog\n# Wild\nbird\n", PETS),
        ("[PAD]\nplay\n##ing\n,\n", ["[PAD]", "play", "##ing", ","]),
        ("[blank]\na\nb\n", ["[blank]", "a", "b"]),
        ("tench, Tinca tinca\ngoldfish, Carassius\n", ["tench, Tinca tinca", "goldfish, Carassius"]),
        ("cat,dog,bird\n", PETS),
        ('"cat"; "dog"; "bird"', PETS),
        ("class_name\ncat\ndog\nbird\n", PETS),
        ("{0: 'cat',\n 1: 'dog',\n 2: \"bird\"}", PETS),
        ("NAMES = ['cat', 'dog', 'bird']", PETS),
        ('```json\n["cat", "dog", "bird"]\n```\n', PETS),
        ('// exported today\n{"0": "cat", "1": "dog", "2": "bird"}', PETS),
        ("# Pets\nNAMES: tuple[str] = (\n    'cat',\n    'dog',\n    'bird',\n)\n", PETS),
        ('export const names = ["cat", "dog", "bird"];', PETS),
        ("# Pets\n[blank]\ncat\n[unknown]\n", ["[blank]", "cat", "[unknown]"]),
        ("#\n(\n'\n,\n)\n", list("#(',)")),
        ("classes:\n- cat\n- dog\n- bird\n", PETS),
        ("0 unused\n1 cat\n2 unused\n", ["unused", "cat", "unused"]),
        ("names:\n  0: traffic\xa0light\n", ["traffic light"]),
        ("[cat, dog, bird]", PETS),
        ('{"cat": 0, "bird": 2, "dog": 1}', PETS),
        ('{"0": ["n01", "cat"], "1": ["n02", "dog"], "2": ["n03", "bird"]}', PETS),
        ('[{"id": 0.0, "name": "cat"}, {"id": 1.0, "name": "dog"}, {"id": "2", "name": "bird"}]', PETS),
        ("index,mid,display_name\n0,/m/1,cat\n1,/m/2,dog\n2,/m/3,bird\n", PETS),
        ("name;id\nbird;2\ncat;0\ndog;1\n", PETS),
        ("bird,2\ncat,0\ndog,1\n", PETS),
        ("[np.str_('cat'), np.str_('dog'), np.str_('bird')]", PETS),
        ("- cat\n- dog\n- bird\n", PETS),
        ('{"label2id": {"cat": 0, "dog": 1, "bird": 2}}', PETS),
        ("{0: 'cat', 1: 'dog', 1: 'dog', 2: 'bird'}", PETS),
        ("0\n1\nmany\n", ["0", "1", "many"]),
    ],
)
def test_each_class_keeps_its_name_and_its_number(text, names):
    assert parse_labels(text, "it") == dict(enumerate(names))
    # That is how the lab tells a labels file from one of boxes.
    with pytest.raises(NoBoxes):
        box_file(text, "it")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("30 km/h\n7 tons\n", "'30 km/h' may be a name, or a number and a name"),
        ("1 euro\n2 euro\n5 cent\n", "'1 euro' may be a name, or a number and a name"),
        ("['cat' 'dog' 'bird']", "no comma between them"),
        ("import os\nNAMES = ['cat', 'dog']\nprint(NAMES)\n", "source code"),
        ('const char* names[] = {\n"cat",\n"dog"\n};', "has no class names"),
        ("#pets\ncat\ndog\n", "'#pets' may be a name or a comment"),
        ("name\naddress\n", "'name' may be a name or a heading"),
        ("cat,dog,bird\ncow,pig,hen\n", "may be one name or several"),
        ("id,name\n", "has no class names"),
        ("0 cat\n0 dog\n", "a number twice"),
        ('{"0": "cat", "0": "dog"}', "the key '0' twice"),
        ("{0: 'cat', 1: 'dog', 1: 'bird'}", "the key 1 twice, for 'dog' and 'bird'"),
        ("names:\n  0: cat\n  0: dog\n", "the key '0' twice"),
        ('{"cat": 0, "dog": 0}', "the key 0 twice"),
        ('{"1": "cat", "1.0": "dog"}', "the key 1 twice"),
        ("item {id: 1 name: 'cat'}\nitem {id: 1 name: 'dog'}", "the key 1 twice"),
        ('[{"id": 1, "name": "cat"}, {"id": 1, "name": "dog"}]', "the key 1 twice"),
        ("OrderedDict([(0, 'cat'), (1, 'dog')])", "source code"),
        ("0\ncat\ndog\n", "'0' may be a name or a heading"),
        ('["cat", "dog"', "no JSON"),
    ],
)
def test_a_labels_file_that_could_mean_two_things_is_refused(text, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        parse_labels(text, "it")
