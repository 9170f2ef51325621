"""The table of Arm NN ops. Each family's file enters its own."""

import functools
from collections.abc import Callable
from typing import Any

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.armnn.descriptors import attributes_of, enum_names
from opscope_engine.ops.expansion import Expand, Expansion
from opscope_engine.ops.op_table import OpTable

DOMAIN = "armnn"

OPS = OpTable()


def layer(
    *ops: str, family: str, inputs: str = "input", outputs: str = "output", reads: str = "", **defaults: Any
) -> Callable[[Expand], Expand]:
    """Declare layers by their expansion. Their attributes come from the schema, with `defaults` over its own."""

    def register(function: Expand) -> Expand:
        @functools.wraps(function)
        def expand(g: Expansion, *terms: Any) -> Any:
            for name, known in enum_names(g.op).items():
                if g.attrs[name] not in known:
                    raise UnsupportedError(f"{name} must be one of {', '.join(known)}, not {g.attrs[name]!r}")
            return function(g, *terms)

        for op in ops:
            attributes = attributes_of(op, defaults)
            OPS.op(op, family=family, inputs=inputs, outputs=outputs, attributes=attributes, reads=reads)(expand)
        return function

    return register
