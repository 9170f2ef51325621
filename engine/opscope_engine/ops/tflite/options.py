"""Which table of the schema holds a builtin op's options, and the attributes that follow from its fields."""

from functools import cache

import ml_dtypes
import numpy as np

from opscope_engine import flat
from opscope_engine.errors import UnsupportedError
from opscope_engine.flat.schema import Enum, Scalar, TableType
from opscope_engine.ops.attributes import Attribute, attribute_of_field
from opscope_engine.tensors import DType

DOMAIN = "tflite"

OPTION_UNIONS = ("builtin_options", "builtin_options2")

RETIRED_OPTIONS = ("new_height", "new_width")
"""Old files have them, and no runtime reads them."""

_PLAIN_TYPES = """FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL COMPLEX64 COMPLEX128"""

DTYPES: dict[str, DType] = {
    **{name: np.dtype(name.lower()) for name in _PLAIN_TYPES.split()},
    "STRING": np.dtype(object),
    "BFLOAT16": np.dtype(ml_dtypes.bfloat16),
    "INT2": np.dtype(ml_dtypes.int2),
    "INT4": np.dtype(ml_dtypes.int4),
    "UINT4": np.dtype(ml_dtypes.uint4),
    "FLOAT8_E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "FLOAT8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# Any other op's table has the op's own name, as `Conv2DOptions` has that of CONV_2D.
_SHARED_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
}
_TABLE_OF = {op: table for table, ops in _SHARED_TABLES.items() for op in ops.split()}


def schema() -> flat.Schema:
    return flat.bundled_schema("tflite")


def table_type(name: str) -> TableType:
    return schema().tables[f"tflite.{name}"]


def enum_of(table: str, field: str) -> Enum:
    kind = table_type(table).fields[field].type
    assert isinstance(kind, Scalar)
    assert kind.enum
    return kind.enum


def dtype_named(name: str) -> DType:
    if name not in DTYPES:
        raise UnsupportedError(f"opscope has no tensors of the type {name!r}; it knows {', '.join(DTYPES)}")
    return DTYPES[name]


@cache
def _option_tables() -> dict[str, tuple[str, str]]:
    return {
        name.lower(): (union, name) for union in OPTION_UNIONS for name in enum_of("Operator", f"{union}_type").numbers
    }


def options_of(op: str) -> tuple[str, str] | None:
    """The operator's field for the op's options, and the name of their table, if it has one."""
    return _option_tables().get(f"{_TABLE_OF.get(op, op)}Options".replace("_", "").lower())


def attributes_of(op: str) -> dict[str, Attribute]:
    """With the defaults of the wire."""
    place = options_of(op)
    fields = table_type(place[1]).fields if place else {}
    retired = Attribute("int", help="Not used.")
    return {name: retired if name in RETIRED_OPTIONS else attribute_of_field(field) for name, field in fields.items()}
