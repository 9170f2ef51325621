"""How an MNN file is told from others."""

import struct

from opscope_engine.flat import Buffer

_VTABLE_SIZES = range(20, 42, 2)
"""From the eight fields up to `tensorName`, to a few more than today's twelve."""
_OPLISTS, _TENSOR_NAMES = 3, 7


def recognises(data: Buffer) -> bool:
    """For want of an identifier: a root table of a net's size, with ops or tensor names. The rest may be damaged."""
    try:
        (root,) = struct.unpack_from("<I", data)
        vtable = root - struct.unpack_from("<i", data, root)[0]
        size, table_size, *slots = struct.unpack_from("<10H", data, max(vtable, 0))
    except struct.error:
        return False
    is_table = root % 4 == 0 and vtable >= 4 and vtable % 2 == 0 and size in _VTABLE_SIZES and table_size < 256
    return is_table and any(0 < slots[field] < table_size for field in (_OPLISTS, _TENSOR_NAMES))
