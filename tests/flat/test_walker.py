import contextlib
import json
import struct
from dataclasses import replace
from pathlib import Path

import flatbuffers
import numpy as np
import pytest

import opscope
from opscope_engine import flat
from opscope_engine.flat import walk
from scripts import compile_schemas
from tests import flatc
from tests.formats.tiling import assert_tiles, values_by_path

ZOO = Path(__file__).with_name("zoo.fbs")
SPOT, OTHER_SPOT = {"kind": -2, "x": 1.5, "tag": -3}, {"kind": 7, "x": -8.25, "tag": 4}
FULL = {
    "title": "Zoö",
    "diet": -2,
    "traits": 5,
    "visitors": 2**63 + 1,
    "fee": 0.25,
    "rating": 0,
    "pen": {"corners": [SPOT, OTHER_SPOT], "codes": [1, 2, 65535], "open": True},
    "spots": [OTHER_SPOT, SPOT, SPOT],
    "diets": [7, -2],
    "counts": [-1, 2**40],
    "names": ["", "b"],
    "star_type": 2,
    "star": {"span": 1.5},
    "animals_type": [1, 3, 4, 2],
    "animals": [{"name": "Tom", "lives": 3}, SPOT, "fed", {}],
    "annex": {"title": "annex"},
    "wings": [{}, {"fee": 1.0}],
    "photo": [1, 2, 3],
}
NAMES, ANNEX, WINGS = 12, 17, 18


@pytest.fixture(scope="module")
def bfbs(tmp_path_factory):
    return flatc.compiled(ZOO, tmp_path_factory.mktemp("zoo"))


@pytest.fixture(scope="module")
def schema(bfbs):
    return flat.read_schema(bfbs.read_bytes())


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    return flatc.from_json(ZOO, FULL, tmp_path_factory.mktemp("full"))


def test_compiled_schemas_are_fresh(tmp_path):
    compile_schemas.compile_schemas(flatc.flatc_path(), sorted(compile_schemas.SOURCES.glob("*.fbs")), tmp_path)
    fresh, committed = ({f.name: f.read_bytes() for f in at.iterdir()} for at in (tmp_path, compile_schemas.COMPILED))
    assert fresh == committed, "run scripts/compile_schemas.py"


def test_we_read_what_flatc_writes(schema, peers):
    assert flat.plain(flat.view(peers, schema)) == FULL


@pytest.mark.parametrize("options", [(), ("--size-prefixed",)])
def test_flatc_reads_what_we_build(schema, peers, tmp_path, options):
    ours = bytes(flat.build(schema, FULL, size_prefixed=bool(options)))
    assert flatc.to_json(ZOO, ours, tmp_path, *options) == flatc.to_json(ZOO, peers, tmp_path)


def test_enums_and_flags_are_built_from_their_names(schema, peers, tmp_path):
    named = flatc.to_json(ZOO, peers, tmp_path)
    assert (named["traits"], named["star_type"]) == ("Fur Fins", "Bird")
    root = flat.view(bytes(flat.build(schema, named)), schema)
    assert flat.plain(root) == FULL
    assert (root.enum_name("traits"), root.enum_name("diet")) == ("Fur Fins", "Grass")


def test_absent_fields_give_their_defaults(schema, tmp_path):
    root = flat.view(flatc.from_json(ZOO, {}, tmp_path), schema)
    names = ("diet", "visitors", "fee", "rating", "pen", "star", "names")
    assert [root[name] for name in names] == [7, 2**63 - 1, 2.5, None, None, None, None]


def test_negative_zero_is_not_taken_for_the_default(schema):
    root = flat.view(bytes(flat.build(schema, {"debt": -0.0, "fee": 2.5})), schema)
    assert (str(root["debt"]), root.position("fee")) == ("-0.0", None)


def test_buffer_is_read_in_place_at_an_unaligned_offset(schema, peers):
    container = bytearray(b"x" * 27 + peers + b"tail")
    root = flat.view(container, schema, 27, 27 + len(peers))
    assert flat.plain(root) == FULL
    assert np.shares_memory(root["counts"], np.frombuffer(container, np.uint8))
    with pytest.raises(flat.DamageError, match=f"ends at byte {27 + len(peers) - 8}"):
        flat.view(container, schema, 27, 27 + len(peers) - 8)


def test_blob_goes_last_and_aligned_and_flatc_reads_it(schema, tmp_path):
    data = bytes(flat.build(schema, {"title": "t", "photo": flat.Blob(np.array([258, 772], np.uint16))}))
    assert (len(data) % 64, data[-4:]) == (4, b"\2\1\4\3")
    assert flatc.to_json(ZOO, data, tmp_path) == {"title": "t", "photo": [2, 1, 4, 3]}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"fee": "a"}, "fee: 'a' is no float32"),
        ({"diets": [7, "Fish"]}, r"diets\[1\]: 'Fish' is no Diet"),
        ({"star_type": "Cat", "star": {}}, "star.name: it is required"),
        ({"star": {}}, "needs 'star_type'"),
        ({"annex": {"titel": ""}}, "annex: a Zoo is a dict with keys"),
        ({"spots": [{"x": 1}]}, r"spots\[0\]: a Spot"),
    ],
)
def test_value_that_does_not_fit_the_schema_is_refused(schema, value, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        flat.build(schema, value)


@pytest.mark.parametrize("options", [(), ("--size-prefixed",)])
def test_users_own_schema_annotates_every_byte(bfbs, tmp_path, options):
    data = flatc.from_json(ZOO, FULL, tmp_path, *options)
    regions = opscope.annotate(data, bfbs)
    assert_tiles(regions, len(data))
    assert not regions.damage
    assert "unreached" not in {region.kind for region in regions}
    values = values_by_path(regions)
    paths = ("title", "traits", "pen.open", "animals[0].name", "animals[1].x", "animals[2]", "wings[1].fee")
    assert [values[path] for path in paths] == ["Zoö", "Fur Fins", True, "Tom", 1.5, "fed", 1.0]
    assert (values["counts"].tolist(), values["spots"]["x"].tolist()) == ([-1, 2**40], [-8.25, 1.5, 1.5])
    starts = {region.offset for region in regions}
    assert all(region.target in starts for region in regions if region.target is not None)


def test_sixty_four_bit_offsets_are_followed(tmp_path):
    source = tmp_path / "wide.fbs"
    source.write_text("table W { big: [ubyte] (offset64); far: string (offset64); near: string; } root_type W;")
    value = {"big": [1, 2, 3], "far": "far", "near": "near"}
    data, bfbs = flatc.from_json(source, value, tmp_path), flatc.compiled(source, tmp_path).read_bytes()
    assert flat.plain(flat.view(data, flat.read_schema(bfbs))) == value
    assert values_by_path(opscope.annotate(data, bfbs))["far"] == "far"


def test_identifier_is_checked_unless_the_schema_is_told_otherwise(schema, bfbs, peers):
    data = peers[:4] + bytes(4) + peers[8:]
    with pytest.raises(flat.DamageError, match="at byte 4: expected the identifier b'ZOO1'"):
        flat.verify(data, schema)
    assert flat.view(data, replace(schema, identifier=b""))["title"] == "Zoö"
    assert not opscope.annotate(data, bfbs).damage


def test_error_names_the_byte_and_the_field_and_the_rest_is_still_shown(schema, bfbs, peers):
    at = peers.index(b"Tom") - 4
    data = peers[:at] + struct.pack("<I", 10**6) + peers[at + 4 :]
    with pytest.raises(flat.DamageError, match=rf"at byte {at} \(animals\[0\].name\): a string of length 1,000,000"):
        flat.verify(data, schema)
    regions = opscope.annotate(data, bfbs)
    assert [(fault.offset, fault.path) for fault in regions.damage] == [(at, "animals[0].name")]
    assert [(region.offset, region.size) for region in regions if region.kind == "damaged"] == [(at, 4)]
    assert values_by_path(regions)["animals[2]"] == "fed"


def test_missing_required_field_is_refused(schema):
    data = bytearray(bytes(flat.build(schema, {"star_type": "Bird", "star": {}})))
    data[flat.view(data, schema).position("star_type")] = 1
    with pytest.raises(flat.DamageError, match=r"\(star.name\): a Cat must have this field"):
        flat.verify(data, schema)


def test_union_member_of_a_newer_schema_reads_as_none(schema, peers):
    data = bytearray(peers)
    data[flat.view(data, schema).position("star_type")] = 99
    assert flat.view(data, schema)["star"] is None


def table(builder, field=None, offset=None):
    builder.StartObject(20)
    if field is not None:
        builder.PrependUOffsetTRelativeSlot(field, offset, 0)
    return builder.EndObject()


def repeated(builder, offset, count):
    builder.StartVector(4, count, 4)
    for _ in range(count):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def finished(builder, root):
    builder.Finish(root, b"ZOO1")
    return bytes(builder.Output())


def chain(depth):
    builder = flatbuffers.Builder()
    zoo = table(builder)
    for _ in range(depth - 1):
        zoo = table(builder, ANNEX, zoo)
    return finished(builder, zoo)


def test_depth_has_a_stated_limit(schema, bfbs):
    assert json.dumps(flat.plain(flat.view(chain(walk.MAX_DEPTH), schema))).count("annex") == walk.MAX_DEPTH - 1
    for depth in (walk.MAX_DEPTH + 1, 5000):
        with pytest.raises(flat.DamageError, match="deeper than the limit of 128"):
            flat.verify(chain(depth), schema)
        assert "limit of 128" in opscope.annotate(chain(depth), bfbs).damage[0].cause


def test_endlessly_shared_tables_hit_the_limit_of_count(schema, bfbs):
    builder = flatbuffers.Builder()
    zoo = table(builder)
    for _ in range(60):
        zoo = table(builder, WINGS, repeated(builder, zoo, 2))
    data = finished(builder, zoo)
    with pytest.raises(flat.DamageError, match=f"more offsets than the limit of {100_000 + len(data):,}"):
        flat.verify(data, schema)
    assert_tiles(opscope.annotate(data, bfbs), len(data))


def test_endlessly_shared_string_hits_the_limit_of_size(schema):
    builder = flatbuffers.Builder()
    names = repeated(builder, builder.CreateString("x" * 100_000), 1000)
    with pytest.raises(flat.DamageError, match="unfold to more bytes than the limit"):
        flat.verify(finished(builder, table(builder, NAMES, names)), schema)


@pytest.mark.parametrize(("back", "cause"), [(0, "points at itself"), (4, "the offset points to byte 4,294,967")])
def test_offset_cannot_form_a_cycle(schema, back, cause):
    data = bytearray(chain(2))
    struct.pack_into("<i", data, flat.view(data, schema).position("annex"), -back)
    with pytest.raises(flat.DamageError, match=cause):
        flat.verify(data, schema)


def test_whatever_passes_the_verifier_can_be_read(schema, bfbs, peers):
    rng, passed = np.random.default_rng(0), 0
    for turn in range(2000):
        data = bytearray(peers)
        data[rng.integers(len(data))] = rng.choice([0, 1, 2, 3, 4, 8, 12, 128, 255])
        if turn % 20 == 0:
            assert_tiles(regions := opscope.annotate(data, bfbs), len(data))
            assert all(map(repr, regions))
        with contextlib.suppress(flat.DamageError):
            flat.plain(flat.view(data, schema))
            passed += 1
    assert 200 < passed < 1800


def test_damaged_schema_works_or_is_refused(bfbs, peers):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(bfbs.read_bytes())
        damaged[rng.integers(len(damaged))] = rng.choice([0, 1, 2, 4, 13, 14, 15, 16, 17, 255])
        try:
            assert all(map(repr, opscope.annotate(peers, damaged)))
        except opscope.OpscopeError:
            refused += 1
    assert 50 < refused < 450


def test_schema_in_text_is_refused_with_the_way_to_compile_it():
    with pytest.raises(opscope.OpscopeError, match=r"zoo.fbs' is no sound .bfbs file, as `flatc --binary --schema"):
        opscope.annotate(b"", ZOO)
