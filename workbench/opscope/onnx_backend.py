"""ONNX's Backend interface. `prepare` also takes `Session`'s `backend` and `threads`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.base import BackendRep, namedtupledict

from opscope_engine.backends import unavailable
from opscope_engine.errors import FeedError, OpscopeError
from opscope_engine.formats import load
from opscope_engine.runtime import Session

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    """A model that is ready to run. `session` says which of its nodes fall back."""

    def __init__(self, model: onnx.ModelProto, backend: str, threads: int | None) -> None:
        net = load(model.SerializeToString())
        self.session = Session(net, backend, threads)
        self._required, self._inputs = list(net.inputs), [value.name for value in model.graph.input]
        self._outputs = [value.name for value in model.graph.output]

    def run(self, inputs: Any, **_options: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping, a list in the model's order, or one array. Outputs go by position or by name."""
        if not isinstance(inputs, Mapping):
            given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
            names = self._inputs if len(given) == len(self._inputs) else self._required
            if len(given) != len(names):
                raise FeedError(f"the model takes the inputs {names}, but {len(given)} are given")
            inputs = dict(zip(names, given, strict=True))
        results = self.session.run({name: _array(value) for name, value in inputs.items()})
        return namedtupledict("Outputs", self._outputs)(*(results[name] for name in self._outputs))


def supports_device(device: str) -> bool:
    return unavailable(_backend_for(device)) is None


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **_options: Any) -> bool:
    """Whether the model opens and none of its nodes is marked."""
    try:
        return supports_device(device) and not load(model.SerializeToString()).problems
    except OpscopeError:
        return False


def prepare(
    model: onnx.ModelProto,
    device: str = "CPU",
    *,
    backend: str | None = None,
    threads: int | None = None,
    **_options: Any,
) -> _Prepared:
    return _Prepared(model, backend or _backend_for(device), threads)


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Sequence[Any], device: str = "CPU", outputs_info: Any = None, **options: Any
) -> tuple[Any, ...]:
    """`inputs` has an array for each connected input. `opset_version` defaults to the newest."""
    names = list(filter(None, node.input))
    if len(inputs) != len(names):
        raise FeedError(f"the node takes the inputs {names}, but {len(inputs)} are given")
    feeds = dict(zip(names, map(_array, inputs), strict=True))
    fed = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    version = options.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
    opsets = [helper.make_opsetid(node.domain, version)]
    model = helper.make_model(helper.make_graph([node], node.op_type, fed, results), opset_imports=opsets)
    return run_model(model, feeds, device, **options)


def _backend_for(device: str) -> str:
    kind = device.partition(":")[0].lower()
    return kind if kind in ("cpu", "cuda") else f"for the device {device}"


def _array(value: Any) -> Any:
    """A list of arrays stays one: it may be a sequence."""
    if isinstance(value, onnx.SequenceProto):
        return numpy_helper.to_list(value)
    if isinstance(value, onnx.OptionalProto):
        return numpy_helper.to_optional(value)
    if value is None or (isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)):
        return value
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
