"""The tables of ONNX Runtime's ops, and the refusal of what opscope does not compute of one."""

from typing import Any

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.op_table import OpTable

OPS = OpTable()
DEFAULT_DOMAIN_OPS = OpTable()
"""Those that ONNX Runtime puts among ONNX's own."""

op = OPS.op

INT, INTS, FLOAT, FLOATS, STRING = map(Attribute, ("int", "ints", "float", "floats", "string"))
NEEDED_INT, NEEDED_INTS = Attribute("int", required=True), Attribute("ints", required=True)

WINDOW = {"auto_pad": "NOTSET", "kernel_shape": INTS, "pads": INTS, "strides": INTS}


def refuse_inputs(**inputs: Term | None) -> None:
    for name, given in inputs.items():
        if given is not None:
            raise UnsupportedError(f"opscope does not support its input {name}")


def refuse_other_than(g: Expansion, **usual: Any) -> None:
    for name, value in usual.items():
        if g.attrs.get(name, value) != value:
            raise UnsupportedError(f"opscope supports only {name}={value!r}, not {g.attrs[name]!r}")


def attrs_but(g: Expansion, *names: str) -> dict[str, Any]:
    """For the core op that takes all the others."""
    return {name: value for name, value in g.attrs.items() if name not in names}


def plus(g: Expansion, x: Term, addend: Term | None) -> Term:
    return x if addend is None else g.add("Add", x, addend)


def is_wanted(g: Expansion, output: int) -> bool:
    return any(g.wanted[output : output + 1])
