"""Name scopes, and the groups of nodes that folding them gives."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import TypeAlias

Scopes: TypeAlias = tuple[str, ...]
"""The scopes around a node, outermost first. Each is a prefix of the node's name."""

# A number belongs to the word before it: `layer.2` is one level, and `Conv.12` has no scope.
_SEPARATOR = re.compile(r"(?<=[^/.])(?:/|\.(?!\d))")
MAX_DEPTH = 16


def scopes_of(names: Sequence[str]) -> list[Scopes]:
    """Each node's scopes, less those not worth folding: of one node, of all nodes, or just as big as the next in."""
    prefixes = [[name[: found.start()] for found in _SEPARATOR.finditer(name)][:MAX_DEPTH] for name in names]
    sizes = Counter(prefix for around in prefixes for prefix in around)
    return [
        tuple({sizes[prefix]: prefix for prefix in around if 1 < sizes[prefix] < len(names)}.values())
        for around in prefixes
    ]


def groups_in_order(keys: Sequence[Hashable], sources: Sequence[Collection[int]]) -> list[list[int]]:
    """Gather the nodes that have the same key, so that each group reads only from groups before it.

    `sources[i]` lists the earlier nodes that node `i` reads. Where data leaves a scope and comes back, one group
    would make a cycle, so the scope falls into several.
    """
    readers: list[list[int]] = [[] for _ in keys]
    waiting = [len(found) for found in sources]
    from_outside = dict.fromkeys(keys, 0)
    ready = defaultdict(list)
    for node, key in enumerate(keys):
        for source in sources[node]:
            readers[source].append(node)
            from_outside[key] += keys[source] != key
        if not sources[node]:
            ready[key].append(node)

    whole = [key for key, count in reversed(from_outside.items()) if not count]
    placed: set[int] = set()
    groups, earliest = [], 0
    while len(placed) < len(keys):
        while earliest in placed:
            earliest += 1
        key = whole.pop() if whole else keys[earliest]
        group = []
        while ready[key]:
            node = ready[key].pop()
            group.append(node)
            for reader in readers[node]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    ready[keys[reader]].append(reader)
                if keys[reader] != key:
                    from_outside[keys[reader]] -= 1
                    if not from_outside[keys[reader]]:
                        whole.append(keys[reader])
        placed.update(group)
        groups.append(sorted(group))
    return groups


def depth_first(sources: Sequence[Collection[int]]) -> list[int]:
    """The order that `groups_in_order` gives if no two keys are alike, at much less cost."""
    readers: list[list[int]] = [[] for _ in sources]
    for node, found in enumerate(sources):
        for source in found:
            readers[source].append(node)
    waiting = list(map(len, sources))
    ready, order = [node for node in reversed(range(len(sources))) if not waiting[node]], []
    while ready:
        order.append(node := ready.pop())
        for reader in readers[node]:
            waiting[reader] -= 1
            if not waiting[reader]:
                ready.append(reader)
    return order
