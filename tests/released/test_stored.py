"""What each release stored opens whole today. An archive here holds a release's pickles, files and draft."""

import dataclasses
import io
import json
import os
import pickle
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope_engine.formats.paddle.passthrough import NodePassthrough, checksum, packed, unpacked
from opscope_engine.graph.structure import parts_of
from opscope_engine.moved_modules import MOVED
from tests.released.samples import FORMATS, SAMPLES, plain, small_net
from tests.views.editor.hand import Hand

RELEASES = [zipfile.Path(path) for path in sorted(Path(__file__).parent.glob("*.zip"))]
PICKLES = [path for release in RELEASES for path in release.iterdir() if path.suffix == ".pickle"]


def label(path):
    return f"{Path(path.root.filename).stem}/{path.at}"


def assert_same(got, right, where):
    if isinstance(right, dict | list):
        assert (type(got), len(got)) == (type(right), len(right)), f"{where} is {got}, and was {right}"
        for key in right if isinstance(right, dict) else range(len(right)):
            assert_same(got[key], right[key], f"{where}[{key!r}]")
    elif isinstance(right, float):
        # Some facts are a run's results, which another CPU rounds differently.
        np.testing.assert_allclose(got, right, rtol=1e-5, atol=1e-5, err_msg=where)
    else:
        assert got == right, where


def objects_in(thing):
    found = []

    class Visitor(pickle.Pickler):
        def persistent_id(self, part):
            found.append(part)

    Visitor(io.BytesIO()).dump(thing)
    return found


@pytest.mark.parametrize("path", PICKLES, ids=label)
def test_a_pickle_gives_the_facts_that_it_gave_in_its_release(path):
    thing, (_, read) = pickle.loads(path.read_bytes()), SAMPLES[path.stem]
    assert_same(plain(read(thing)), json.loads((path.parent / f"{path.stem}.json").read_bytes()), path.stem)
    for method in ("__repr__", "__str__", "_repr_html_", "to_csv", "to_json"):
        assert not hasattr(thing, method) or getattr(thing, method)()


@pytest.mark.parametrize("path", PICKLES, ids=label)
def test_no_object_in_a_pickle_lacks_a_field_that_its_class_has_today(path):
    """A field that was added needs a default, and one that was renamed a `__setstate__`."""
    for part in objects_in(pickle.loads(path.read_bytes())):
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            assert [field.name for field in dataclasses.fields(part) if not hasattr(part, field.name)] == [], type(part)


def as_the_release_read(data, format):
    """The first release forgot which nodes of a .nb file had been given defaults, so its pickles cannot tell."""
    net = opscope.load(data)
    if format == "nb":
        parts = parts_of(net)
        for at, node in enumerate(parts.nodes):
            fields = dataclasses.replace(unpacked(NodePassthrough, node._extras), checksum=checksum(node.attrs))
            parts.nodes[at] = dataclasses.replace(node, _extras=packed(fields))
    return net


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("release", RELEASES, ids=label)
def test_a_pickled_net_keeps_what_only_its_format_knows(release, format):
    data = (release / f"net.{format}").read_bytes()
    loaded, edited = (pickle.loads((release / f"{kind}_{format}.pickle").read_bytes()) for kind in ("loaded", "edited"))
    assert opscope.diff(loaded, opscope.load(data)) == []
    assert opscope.serialize(loaded, format) == opscope.serialize(as_the_release_read(data, format), format)
    assert opscope.diff(edited, opscope.load(opscope.serialize(edited, format))) == []


@pytest.mark.parametrize("release", RELEASES, ids=label)
def test_a_draft_is_offered_and_recovered(release, tmp_path, monkeypatch):
    monkeypatch.setenv("OPSCOPE_STATE_DIR", str(tmp_path))
    release.root.extractall(tmp_path, [path.at for path in (release / "drafts").iterdir()])
    # A draft is offered in the folder where it was made.
    [note] = (tmp_path / "drafts").glob("*.json")
    note.write_text(json.dumps(json.loads(note.read_bytes()) | {"folder": os.getcwd()}))
    right = small_net()
    right.rename("stem", "unsaved")
    with closing(opscope.Builder()) as builder:
        hand = Hand(builder)
        [offer] = hand.status["offers"]
        assert offer["text"].startswith("small, 3 nodes")
        hand.send("recover", key=offer["key"], sure=False)
        assert opscope.diff(builder.net, right) == []


def test_each_moved_module_is_named_by_a_pickle():
    named = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            parts = module.split(".")[1:]
            named.update(".".join(parts[: end + 1]) for end in range(len(parts)))
            return super().find_class(module, name)

    for path in PICKLES:
        Listener(io.BytesIO(path.read_bytes())).load()
    assert MOVED.keys() <= named
