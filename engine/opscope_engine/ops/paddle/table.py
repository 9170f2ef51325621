"""The table of Paddle-Lite's ops, and what every one of them does before its own expansion.

A file binds variables to named slots, and a node has them by position. Three kinds of slot name bridge that:
`X...` takes a whole list, `State[1]` the second of a list, and `Starts/Ends...` two lists, turn by turn.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.ops.op_table import OpTable
from opscope_engine.ops.paddle.quantization import is_packed_weight, unpacked

DOMAIN, OPSET = "paddle", 1

OPS = OpTable()

SCRATCH_OUTPUTS: dict[str, tuple[str, ...]] = {}
"""By op, the output slots that serve only training. The runtime wants a variable in each; a node has none."""

_Function = TypeVar("_Function", bound=Expand)
_TAKE_INT8 = ("Convolution", "MatMul", "Quantization", "Shape", "Movement")


def op(
    names: str,
    family: str,
    inputs: str = "X",
    outputs: str = "Out",
    attributes: Mapping[str, Any] = MappingProxyType({}),
    reads: str = "",
    scratch: str = "",
    help: str = "",
) -> Callable[[_Function], _Function]:
    """As `OpTable.op`. `scratch` names the outputs in `SCRATCH_OUTPUTS`."""

    def register(function: _Function) -> _Function:
        SCRATCH_OUTPUTS.update(dict.fromkeys(names.split(), tuple(scratch.split())))
        declare = OPS.op(
            *names.split(), family=family, inputs=inputs, outputs=outputs, attributes=attributes, reads=reads, help=help
        )
        declare(_prepared(function, family))
        return function

    return register


def _prepared(function: Expand, family: str) -> Expand:
    @wraps(function)
    def expand(g: Expansion, *inputs: Term | None) -> Term | Sequence[Term | None]:
        # The runtime turns packed weights into floats when it loads them, so every op sees floats.
        if not g.attrs.get("enable_int8"):
            inputs = tuple(unpacked(g, x) if x and is_packed_weight(x) else x for x in inputs)
        if family not in _TAKE_INT8 and any(x and x.dtype == np.int8 for x in inputs):
            raise UnsupportedError("opscope has no int8 form of it")
        return function(g, *inputs)

    return expand


INTS, FLOATS = Attribute("ints", ()), Attribute("floats", ())


def required(kind: str) -> Attribute:
    return Attribute(kind, required=True)
