"""The plain baseline: `onnx.reference`, one node at a time, and NumPy of our own where that is wrong or slow."""

from functools import partial

import numpy as np

from opscope_engine.backends.families import import_families
from opscope_engine.backends.protocol import Backend, Kernel
from opscope_engine.backends.reference.evaluator import evaluator
from opscope_engine.backends.reference.overrides import OVERRIDES, Use
from opscope_engine.errors import InvalidError, OpscopeError, UnsupportedError
from opscope_engine.ops import OWN_DOMAIN, Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.ops.registry import RUNTIME_OPS
from opscope_engine.ops.rules.operands import fits
from opscope_engine.tensors import Array, shape_text

import_families(__name__)


class ReferenceBackend(Backend):
    def supports(self, call: Call) -> bool:
        return call.domain in ("", "ai.onnx", OWN_DOMAIN, PRIMITIVE_DOMAIN) and call.op not in RUNTIME_OPS

    def bind(self, call: Call, outputs: tuple[Value, ...]) -> Kernel:
        use, override = Use(call, outputs), OVERRIDES.get(call.op)
        compute = partial(override.compute, use) if override and override.applies(use) else evaluator(use)
        return partial(_run, compute, use)


def _run(compute: Kernel, use: Use, *inputs: Array | None) -> list[Array | None]:
    # NumPy's order of summation follows the strides, so they are always the same.
    arrays = [None if array is None else np.require(array, requirements=["C", "A"]) for array in inputs]
    try:
        result = compute(*arrays)
    except (OpscopeError, MemoryError):
        raise
    except Exception as error:
        raise InvalidError(f"it cannot be computed for these values: {error.__cause__ or error}") from error
    results = [*(result if isinstance(result, list | tuple) else [result]), *[None] * len(use.outputs)]
    return [
        _as_declared(array, value) if wanted else None
        for array, value, wanted in zip(results, use.outputs, use.call.wanted, strict=False)
    ]


def _as_declared(result: Array | None, value: Value) -> Array:
    if result is None:
        raise UnsupportedError("the reference backend does not compute one of its outputs")
    array = np.asarray(result)
    if value.shape is not None and not fits(array.shape, value.shape):
        raise UnsupportedError(
            f"the reference backend gives the shape {shape_text(array.shape)}, not {shape_text(value.shape)}"
        )
    # A view, so that the caller may set flags without touching an input.
    return (array if value.dtype is None else array.astype(value.dtype, copy=False)).view()
