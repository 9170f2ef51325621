"""Files that are packed here from plain values: rare forms of weights, what opscope does not know, edits and damage."""

import struct
from collections import Counter

import numpy as np
import pytest

import opscope
from opscope_engine import flat
from opscope_engine.formats.byte_map.byte_map import byte_map
from tests.formats.mnn import real_mnn
from tests.formats.mnn.peers import assert_agree, assert_same_bits, noise, real_outputs, reloaded, run, whole
from tests.formats.test_mutations import explored, fate, low_tensor_limit, mutations  # noqa: F401

X = noise(1, 6, 5, 5)
STEPS, ALPHA, BIAS = whole(4, 6, low=-4, high=4, dtype=np.int8), np.abs(noise(4)) / 4, noise(4, seed=1)
COMMON = {"inputCount": 6, "outputCount": 4}


def op(kind, inputs, output, table=None, **main):
    fields = {"type": kind, "name": f"op{output}", "inputIndexes": inputs, "outputIndexes": [output]}
    return fields | ({"main_type": table, "main": main} if table else {})


def file_of(*ops, **fields):
    ops = [op("Input", [], 0, "Input", dims=X.shape), *ops]
    names = ["x", *(f"t{index}" for index in range(1, len(ops) - 1)), "y"]
    return bytes(flat.build(flat.bundled_schema("mnn"), {"oplists": ops, "tensorName": names, **fields}))


def bits(values, width):
    text = "".join(f"{value:0{width}b}" for value in values)
    return bytes(int(text[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(text), 8))


def looked_up(steps):
    table = sorted(set(steps))
    indices = bits(map(table.index, steps), (len(table) - 1).bit_length())
    return bytes([len(table)]) + np.int8(table[::-1]).tobytes() + indices


def packed_convolution(packing, source=0, output=1, kind="Convolution", **others):
    return op(kind, [source], output, "Convolution2D", common=COMMON, bias=BIAS, quanParameter=packing, **others)


PLACES = np.flatnonzero(STEPS)
SYMMETRIC = {"alpha": ALPHA, "quantScale": 1.0}
INDEXED = SYMMETRIC | {"type": 1, "buffer": struct.pack("<BHH", 2, 4, 6) + looked_up(STEPS.ravel().tolist())}
SPARSE = struct.pack("<BHHIB", 2, 4, 6, len(PLACES), 3) + bits(np.diff(PLACES, prepend=0), 3)
REAL = STEPS * ALPHA[:, None]
PACKINGS = {
    "indexed": (INDEXED, REAL),
    "scaled": (INDEXED | {"quantScale": 0.5}, REAL / 2),
    "wide": (INDEXED | {"shapeInt32": True, "buffer": struct.pack("<BI", 1, 24) + INDEXED["buffer"][5:]}, REAL),
    "half scales": (INDEXED | {"scaleStorage": "FP16", "alphaFp16": np.float16(ALPHA).view("u2")}, REAL),
    "sparse": (SYMMETRIC | {"type": 2, "buffer": SPARSE + looked_up(STEPS.ravel()[PLACES].tolist())}, REAL),
    "raw": (SYMMETRIC | {"type": 4, "buffer": STEPS.tobytes()}, REAL),
    "old raw": (
        {"type": 4, "buffer": STEPS.tobytes(), "alpha": np.stack([BIAS, ALPHA], 1).ravel()},
        (STEPS + np.float32(128)) * ALPHA[:, None] + BIAS[:, None],
    ),
    "scattered": ({"index": np.uint32(PLACES), "alpha": REAL.ravel()[PLACES], "weightSize": 24}, REAL),
}


def int8_file():
    """The newer form: a float convolution between tensors that have a scale."""
    scales = [{"index": at, "quantInfo": {"scale": 0.05 * at, "zero": 3, "type": "DT_INT8"}} for at in (1, 2)]
    convolution = packed_convolution(INDEXED, 1, 2, symmetricQuan={})
    return file_of(op("TanH", [0], 1), convolution, op("Sigmoid", [2], 3), extraTensorDescribe=scales)


def int8_file_with_one_scale(at):
    """The scale is so fine that it clips, and the file states it on only one side of the ops that hand it on."""
    pool = op("Pooling", [2], 3, "Pool", kernelX=2, kernelY=2, strideX=1, strideY=1, type="AVEPOOL", padType="VALID")
    scales = [{"index": at, "quantInfo": {"scale": 0.0004, "zero": 3, "type": "DT_INT8"}}]
    ops = op("TanH", [0], 1), op("ReLU6", [1], 2, "Relu6"), pool, op("Sigmoid", [3], 4)
    return file_of(*ops, extraTensorDescribe=scales)


def int8_file_with_real_weights():
    packing, zeros = INDEXED | {"scaleIn": 0.05, "scaleOut": 0.1}, {"zeroPoint": 2, "outputZeroPoint": -3}
    return file_of(
        op("FloatToInt8", [0], 1, "QuantizedFloatParam", tensorScale=[20.0], zeroPoint=2),
        packed_convolution(packing, 1, 2, "ConvInt8", symmetricQuan=zeros),
        op("Int8ToFloat", [2], 3, "QuantizedFloatParam", tensorScale=[0.1], zeroPoint=-3),
        extraTensorDescribe=[
            {"index": at, "quantInfo": {"scale": scale, "zero": zero, "type": "DT_INT8"}}
            for at, scale, zero in ((1, 0.05, 2), (2, 0.1, -3))
        ],
    )


def grouped_constant_file():
    values = np.arange(8 * 25, dtype=np.float32)
    constant = op("Const", [], 1, "Blob", dims=X.shape, dataFormat="NC4HW4", float32s=values)
    return file_of(constant, op("BinaryOp", [0, 1], 2, "BinaryOp"))


FILES = {name: file_of(packed_convolution(packing)) for name, (packing, _) in PACKINGS.items()}
FILES |= {"int8": int8_file(), "int8, real weights": int8_file_with_real_weights(), "grouped": grouped_constant_file()}
FILES |= {"int8, handed on": int8_file_with_one_scale(1), "int8, handed back": int8_file_with_one_scale(3)}


@pytest.mark.parametrize("name", PACKINGS)
def test_packed_weight_is_a_float_constant(name):
    weight = opscope.load(FILES[name]).constants["op1/weight"]
    np.testing.assert_allclose(weight, PACKINGS[name][1].reshape(4, 6, 1, 1), rtol=1e-3, strict=True)


def test_rare_forms_run_as_in_mnn_before_and_after_a_save(tmp_path):
    # MNN runs scattered weights only with the block counts that its converter adds.
    nets = {name: opscope.load(data) for name, data in FILES.items() if name != "scattered"}
    saved = real_outputs({name: (net, {"x": X}) for name, net in nets.items()}, tmp_path)
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    original = real_mnn.run([(tmp_path / name, {"x": X}, ["y"]) for name in nets], tmp_path)
    for (name, net), right in zip(nets.items(), original, strict=True):
        assert_same_bits(saved[name], right)
        assert opscope.diff(net, reloaded(net)) == []
        ours = run(net, {"x": X})
        if "int8" in name:
            # A tie may round either way, so a few elements may be one step off.
            assert np.isclose(ours["y"], right["y"], atol=1e-3).mean() > 0.97, name
            np.testing.assert_allclose(ours["y"], right["y"], atol=0.101)
        else:
            assert_agree(ours, right)


def test_scale_that_was_handed_on_survives_a_cut_and_an_edit():
    net = opscope.load(FILES["int8, handed back"])
    assert "int8Range" in net.nodes[2].attrs
    edited = net.copy()
    edited.insert("t1", "ReLU6", domain="mnn")
    for changed in (net.cut(outputs=["t2"]), net.cut(inputs=["t2"]), edited):
        assert opscope.diff(changed, reloaded(changed)) == []


def test_depthwise_convolution_with_more_filters_than_channels_is_marked():
    common = {"inputCount": 6, "outputCount": 12, "group": 12}
    doubling = op("ConvolutionDepthwise", [0], 1, "Convolution2D", common=common, weight=noise(12), bias=noise(12))
    assert "12 filters" in opscope.load(file_of(doubling)).problems["op1"]


def test_edited_weight_of_an_int8_op_is_never_quantised_again():
    for name in ("int8", "int8, real weights"):
        net = opscope.load(FILES[name])
        net.set_constants({"op2/weight": net.constants["op2/weight"] + np.float32(0.001)})
        with pytest.raises(opscope.OpscopeError, match=r"node 'op2'.*edit"):
            opscope.serialize(net, "mnn")
    net = opscope.load(FILES["int8"])
    net.set_constants({"op2/weight": noise(4, 6, 1, 1)})
    net.set_attrs("op2", int8Range=None)
    assert opscope.diff(net, reloaded(net)) == []


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (op("Svd", [1], 2), "unknown op 'Svd'"),
        (op(9999, [1], 2, "Axis", axis=3), "unknown op 'OpType 9999'"),
        (op("Extra", [1], 2, "Extra", type="Mine", attr=[{"key": "k", "i": 4}]), "unknown op 'Extra'"),
        (op("UnaryOp", [1], 2, "UnaryOp", opType=77), "opType"),
        (op("UnaryOp", [1], 2, "UnaryOp", opType="ERFINV"), "ERFINV"),
        (packed_convolution({"type": 7, "buffer": b"abc"}, 1, 2), "unknownPacking"),
    ],
)
def test_what_is_unknown_marks_its_node_and_is_saved_back(odd, cause):
    def second_op(data):
        return flat.plain(flat.view(data, flat.bundled_schema("mnn"))["oplists"][2])

    net = opscope.load(data := file_of(op("TanH", [0], 1), odd))
    assert cause in net.problems["op2"]
    np.testing.assert_allclose(
        next(opscope.Session(net, backend="reference").steps({"x": X})).outputs["t1"], np.tanh(X)
    )
    with pytest.raises(opscope.OpscopeError, match="op2"):
        run(net, {"x": X})
    assert second_op(opscope.serialize(reloaded(net, "opsn"), "mnn")) == second_op(data)


def test_field_of_a_newer_schema_marks_its_node_and_stops_a_save():
    data = file_of(op("ReLU", [0], 1, "Relu6", maxValue=3.0))
    tag = flat.view(data, flat.bundled_schema("mnn"))["oplists"][1].position("main_type")
    net = opscope.load(data[:tag] + bytes([data[tag] - 1]) + data[tag + 1 :])
    assert "unknownField" in net.problems["op1"]
    with pytest.raises(opscope.OpscopeError, match=r"node 'op1'.*newer"):
        opscope.serialize(net, "mnn")


def test_conversion_goes_by_the_tensors_real_layout_not_by_its_source():
    there, back = ({"dest": layout} for layout in ("NHWC", "NCHW"))
    table = "TensorConvertInfo"
    net = opscope.load(file_of(op("ConvertTensor", [0], 1, table, **there), op("ConvertTensor", [1], 2, table, **back)))
    assert_same_bits(run(net, {"x": X}), {"y": X})
    net.remove("op1")
    assert opscope.diff(net, reloaded(net)) == []


def test_layout_that_mnn_would_read_otherwise_is_refused():
    net = opscope.Net()
    last = net.add("ConvertTensor", net.input("x", X.shape), domain="mnn", source="NCHW", dest="NHWC")
    net.output(net.add("Pooling", last, domain="mnn", name="pool", isGlobal=1), "y")
    with pytest.raises(opscope.OpscopeError, match=r"node 'pool'.*NHWC"):
        opscope.serialize(net, "mnn")


def test_all_that_the_user_gave_a_net_survives():
    net = opscope.load(FILES["indexed"])
    net.rename("op1", "stem")
    net.rename_tensor("x", "image")
    net.set_attrs("stem", relu6=1, padX=None)
    net.set_tensor("image", shape=("N", 6, 5, 5), quantization=opscope.Quantization(0.5, 2), binding_id=3)
    twin = net.add("Convolution", "image", "op1/weight", domain="mnn", **COMMON)
    net.output(net.add("Reshape", twin, [-1, 100], domain="mnn"), "rows")
    net.output("op1/bias")
    net.metadata["author"] = "me"
    saved = reloaded(net)
    assert opscope.diff(net, saved) == []
    assert_same_bits(run(saved, {"image": X}), run(net, {"image": X}))
    exec(opscope.to_python(saved), variables := {})
    assert opscope.diff(net, reloaded(variables["net"])) == []


def test_bytes_lead_to_their_node_and_weight():
    found = byte_map(data := FILES["indexed"])
    owners = {(owner.kind, owner.name) for owner in map(found.owner_at, range(len(data))) if owner}
    net = opscope.load(data)
    assert owners == {("node", "op1"), *(("tensor", name) for name in net.tensors)}


@pytest.mark.parametrize("name", ["int8", "int8, real weights", "sparse", "grouped", "lowered"])
def test_damaged_file(name):
    net = opscope.Net()
    pooled = net.add("MaxPool", net.add("Conv", net.input("x", X.shape), noise(2, 6, 1, 1)), kernel_shape=(2, 2))
    net.output(net.add("Softmax", net.add("Reshape", net.add("Resize", pooled, None, [1.0, 1.0, 2.0, 2.0]), [2, -1])))
    fates = Counter()
    for turn, data in enumerate(mutations(FILES.get(name) or opscope.serialize(net, "mnn"), 150)):
        fates[outcome := fate(data)] += 1
        if turn % 10 == 0:
            assert outcome == "refused" or not explored(data, "mnn")
        if turn % 10 == 1 and outcome != "refused":
            assert_saved_or_refused(opscope.load(data))
    assert min(fates["refused"], fates["ran"]) > 10


def assert_saved_or_refused(net):
    try:
        data = opscope.serialize(net, "mnn")
    except opscope.OpscopeError:
        return
    assert opscope.diff(net, opscope.load(data)) == []
