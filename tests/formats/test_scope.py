import numpy as np
import pytest

import opscope
from opscope_engine import flat
from opscope_engine.formats import parameters
from scripts.compile_schemas import SOURCES
from tests import flatc
from tests.corpus import load_case, shared_path
from tests.formats.nets import exact, small_net

CONTRACT = {
    "var_0": (np.arange(6) / 2).astype(np.float32).reshape(3, 2),
    "var_1": (np.arange(10) / 2).astype(np.int8).reshape(10, 1),
}
ONES = {"x": np.ones((1, 1, 2, 4), np.float32)}


@pytest.mark.parametrize("copy", [True, False])
def test_parameters_contract(copy):
    scope = opscope.Scope({**CONTRACT, "left out": [1]})
    data = bytearray(scope.to_bytes(["var_0", "var_1"]))
    restored = opscope.Scope.from_bytes(data, copy=copy)
    assert exact(dict(restored)) == exact(CONTRACT)
    assert restored == opscope.Scope(CONTRACT) != scope
    assert [np.shares_memory(array, np.frombuffer(data, np.uint8)) for array in restored.values()] == [not copy] * 2


def test_paddle_lites_own_layout_restores():
    _, _, right = load_case("corpus/paddle/combined_params")
    scope = opscope.Scope.from_bytes(shared_path("corpus/paddle/combined_params/params.bin").read_bytes())
    assert exact(dict(scope)) == exact(right)


def test_flatc_reads_our_parameters(tmp_path):
    data = opscope.Scope(CONTRACT).to_bytes("var_1")
    [param] = flatc.to_json(SOURCES / "paddle_params.fbs", data, tmp_path)["params"]
    assert param["name"] == "var_1"
    assert param["variable"] == {"dim": [10, 1], "data_type": "Int8", "data": [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]}


@pytest.mark.parametrize(
    ("dtype", "number"),
    [("?", 0), ("i2", 1), ("i4", 2), ("i8", 3), ("f2", 4), ("f4", 5), ("f8", 6), ("u1", 20), ("i1", 21), (">f4", 5)],
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_each_dtype_has_paddles_number(dtype, number, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype).T
    data = opscope.Scope({"w": array}).to_bytes()
    assert flat.view(data, parameters.schema())["params"][0]["variable"]["data_type"] == number
    restored = opscope.Scope.from_bytes(data)["w"]
    assert (restored.dtype.name, restored.shape, restored.tolist()) == (array.dtype.name, array.shape, array.tolist())


def test_equality_is_of_bits():
    scope = opscope.Scope({"w": np.array([np.nan, -0.0], np.float32)})
    assert opscope.Scope.from_bytes(scope.to_bytes()) == scope
    assert scope != opscope.Scope({"w": np.array([np.nan, 0.0], np.float32)})
    assert opscope.Scope.from_bytes(opscope.Scope().to_bytes()) == {}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: opscope.Scope({"w": np.zeros(1, np.uint32)}).to_bytes(), "'w' is uint32"),
        (lambda: opscope.Scope(CONTRACT).to_bytes(["nope"]), "no parameter 'nope'"),
        (lambda: opscope.Scope({3: [1]}), "must be a string"),
        (lambda: opscope.Scope({"w": [[1], [1, 2]]}), "parameter 'w'"),
        (lambda: opscope.Scope([1]), "takes a mapping"),
        (lambda: opscope.Scope.from_bytes("params.bin"), "not a str"),
        (lambda: opscope.Scope.from_bytes(b""), "at byte 0"),
        (lambda: opscope.Scope.from_bytes(opscope.serialize(small_net())), "identifier b'OPSN'"),
        (lambda: opscope.Scope.from_bytes(opscope.Scope(CONTRACT).to_bytes()[:-1]), r"params\[1\].variable.data.*cut"),
        (lambda: opscope.Scope.from_net(small_net(), ["x"]), "no constant 'x'"),
    ],
)
def test_bad_argument_is_refused_with_its_cause(call, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        call()


def test_weights_are_taken_out_and_put_back_also_in_subgraphs():
    net = small_net()
    scope = opscope.Scope.from_bytes(opscope.Scope.from_net(net).to_bytes())
    assert scope.keys() == {*net.constants, "choice/else_branch/two"}
    scope["w"][...] = 1
    scope["choice/else_branch/two"] = np.float32(10)
    scope.apply(net)
    scope["w"][...] = 0
    assert opscope.Session(net, backend="reference").run(ONES)["y"].tolist() == [[60] * 4]
    opscope.Scope.from_net(small_net()).apply(net)
    assert opscope.diff(net, small_net()) == []


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"nope": [1]}, "no constant 'nope'"),
        ({"flat/shape": np.array([1, 1, -1])}, r"is int64 \[3\], but the net's constant is int64 \[2\]"),
        ({"choice/else_branch/two": np.float64(2)}, "is float64"),
    ],
)
def test_scope_that_does_not_fit_changes_nothing(wrong, cause):
    net = small_net()
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.Scope({"w": np.zeros((2, 1, 3, 3), np.float32), **wrong}).apply(net)
    assert exact(net) == exact(small_net())
