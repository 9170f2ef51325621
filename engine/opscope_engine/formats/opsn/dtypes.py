"""The schema's dtypes as NumPy's."""

from functools import cache

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.flat.schema import Scalar
from opscope_engine.formats.opsn.header import schema
from opscope_engine.tensors import DType


@cache
def _numpy_names() -> dict[str, str]:
    kind = schema().tables["opscope.Tensor"].fields["dtype"].type
    assert isinstance(kind, Scalar)
    assert kind.enum
    return {name: "object" if name == "String" else name.lower() for name in kind.enum.numbers}


@cache
def dtype_named(name: str | None) -> DType | None:
    """`None` for a name that is unknown to the schema or, with an older `ml_dtypes`, to NumPy."""
    try:
        return np.dtype(_numpy_names().get(name or "", "unknown"))
    except TypeError:
        return None


@cache
def name_of(dtype: DType) -> str:
    for name, numpy_name in _numpy_names().items():
        if numpy_name == dtype.name:
            return name
    raise FormatError(f"an .opsn file cannot hold the dtype {dtype}")
