"""Long names made short for a screen, so that no two read alike. Files get them whole."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

Naming: TypeAlias = Callable[[str], str]
"""How a name is written: `str` leaves it whole."""

_PART = re.compile(r"[^/;]{1,22}[/;]+|[^/;]{1,14}$|[^/;_]{1,22}_*|[/;_]+")
"""A scope, or a word of one that is long."""

_MOST_GAPS = 3
_MOST_LISTED = 6
_GROWTH = 6


def short_names(names: Iterable[str], width: int = 40) -> Naming:
    """A name keeps its end and its rarest parts, and stays wider where that would not tell it apart."""
    parts = {name: _PART.findall(name) for name in names}
    counts = Counter(part for each in parts.values() for part in set(each))
    short = {name: _elided(each, counts, width) for name, each in parts.items()}
    while True:
        uses = Counter(short.values())
        alike = [name for name, text in short.items() if uses[text] > 1 and text != name]
        if not alike:
            return lambda name: short.get(name, name)
        width += max(_GROWTH, width // 4)
        short |= {name: _elided(parts[name], counts, width) for name in alike}


def listed(names: Sequence[str], naming: Naming = str) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(repr(naming(name)) for name in names[:_MOST_LISTED]) + more


def _elided(parts: Sequence[str], counts: Mapping[str, int], width: int) -> str:
    """The last part stays: it mostly names the op."""

    def joined(kept: set[int]) -> str:
        return "".join(("…" if at and at - 1 not in kept else "") + parts[at] for at in sorted(kept))

    if sum(map(len, parts)) <= width:
        return "".join(parts)
    kept = {len(parts) - 1}
    for at in sorted(range(len(parts)), key=lambda at: (counts[parts[at]], -at)):
        text = joined(kept | {at})
        if len(text) <= width and text.count("…") <= _MOST_GAPS and all(parts[at] != parts[each] for each in kept):
            kept.add(at)
    return joined(kept)
