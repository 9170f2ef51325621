"""Ops that only an expansion can use, for what ONNX has no op for, such as fixed-point arithmetic.

No file can name one, so their attributes are any Python values, and are not checked.
"""

from opscope_engine.ops.declarations import Declaration

PRIMITIVE_DOMAIN = "ai.opscope.primitive"

PRIMITIVES: dict[str, Declaration] = {}


def primitive(declaration: Declaration) -> Declaration:
    PRIMITIVES[declaration.op] = declaration
    return declaration
