"""The end of a dot product: each row of a tile, which is one vector, summed to one number."""

from typing import Any

from llvmlite import ir
from numba import types

from opscope_engine.backends.cpu.simd.vector_code import INDEX, LANE, Code, operation


def _pair_sums(code: Code, a: Any, b: Any) -> Any:
    """The sums of neighbours in `a`, and then those in `b`."""
    count = a.type.count
    picks = (ir.VectorType(LANE, count)(list(range(first, 2 * count, 2))) for first in (0, 1))
    return code.add(*(code.builder.shuffle_vector(a, b, own) for own in picks))


def _halved(code: Code, vector: Any) -> Any:
    count = vector.type.count // 2
    picks = (ir.VectorType(LANE, count)(list(range(first, first + count))) for first in (0, count))
    return code.add(*(code.builder.shuffle_vector(vector, vector, own) for own in picks))


@operation(lambda tile: types.void)
def store_row_sums(code: Code, tile: Any, address: Any, live: Any) -> None:
    """Writes the sums of the first `live` rows side by side. The tile has four rows, or a multiple of that."""
    builder, item, vectors = code.builder, code.tile.itemsize, code.split(tile)
    # Neighbours are added only within 16 bytes, where shuffles are cheap.
    while (lanes := vectors[0].type.count) * item > 16:
        vectors = [_halved(code, vector) for vector in vectors]
    for _ in range(lanes.bit_length() - 1):
        vectors = [_pair_sums(code, a, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]

    def store(value: Any, row: int) -> None:
        place = builder.bitcast(code.step(code.pointer(address), row * item), value.type.as_pointer())
        builder.store(value, place, align=1)

    with builder.if_else(builder.icmp_signed(">=", live, INDEX(code.tile.rows)), likely=True) as (whole, part):
        with whole:
            for at, vector in enumerate(vectors):
                store(vector, at * lanes)
        with part:
            for row in range(code.tile.rows - 1):
                with builder.if_then(builder.icmp_signed(">", live, INDEX(row))):
                    store(builder.extract_element(vectors[row // lanes], LANE(row % lanes)), row)
