"""The table of ops that we compute ourselves. The backend casts their results to the declared dtypes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from opscope_engine.ops import Call, Value
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Array, DType

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Use:
    """A checked call, with the shape and dtype of its first output."""

    call: Call
    outputs: tuple[Value, ...]

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.call.attrs

    @property
    def shape(self) -> tuple[int, ...]:
        return numbers(self.outputs[0].shape) or ()

    @property
    def dtype(self) -> DType:
        return np.dtype(self.outputs[0].dtype)


@dataclass(frozen=True)
class Override:
    compute: Callable[..., Any]
    applies: Callable[[Use], bool]


OVERRIDES: dict[str, Override] = {}


def override(*ops: str, when: Callable[[Use], bool] = lambda use: True) -> Callable[[_Function], _Function]:
    """Register `function(use, *inputs)` for `ops`."""

    def register(function: _Function) -> _Function:
        OVERRIDES.update(dict.fromkeys(ops, Override(function, when)))
        return function

    return register


def wide(x: Array) -> Array:
    """A float tensor as a new one of float64, where the order in which BLAS adds is lost in the final rounding."""
    return x if x.dtype.kind in "biu" else x.astype(np.float64)


def along(values: Array, axis: int, rank: int) -> Array:
    """A list of values, shaped to broadcast along one axis."""
    return values.reshape([-1 if other == axis % rank else 1 for other in range(rank)])
