"""Counts, sizes, times and work as people read them."""

from collections.abc import Sequence


def counted(count: int, one: str, many: str = "") -> str:
    """`many` is for a plural that takes more than an s."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def bytes_text(count: float) -> str:
    return _scaled(count, ("byte" if count == 1 else "bytes", "kB", "MB", "GB", "TB"))


def flops_text(count: float) -> str:
    return _scaled(count, ("FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"))


def seconds_text(seconds: float) -> str:
    return _scaled(round(seconds * 1e6, 1), ("µs", "ms", "s"))


def _scaled(number: float, units: Sequence[str]) -> str:
    """Three digits, in the first of `units`, each a thousand times the last, that needs no more."""
    for unit in units[:-1]:
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:.3g} {units[-1]}" if number < 999.5 else f"{number:,.0f} {units[-1]}"
