"""Pairs that are known before any value is: the user's, names that are equal or only mangled, and equal wiring."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from opscope_engine.analysis.compare.dumps import dump_name, name_key
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.graph.surgery import reads


@dataclass(frozen=True)
class Pair:
    partner: str
    by: str
    """One of "user", "name" and "structure"."""
    is_firm: bool = True
    """Whether it stands whatever the values say. Between nets that are not wired alike, a name is only a hint."""


def pair_inputs(ours: Wiring, theirs: Wiring, chosen: Mapping[str, str]) -> dict[str, str]:
    """For each of our inputs that the other net needs, its name there. Those without a namesake go by position."""
    our_inputs, their_inputs = ours.net.inputs, theirs.net.inputs
    pairs = {name: chosen[name] for name in our_inputs if chosen.get(name) in their_inputs}
    pairs |= {name: name for name in our_inputs if name in their_inputs and name not in (*pairs, *pairs.values())}
    left = [name for name in our_inputs if name not in pairs]
    wanted = [name for name in their_inputs if name not in pairs.values()]
    if wanted and len(wanted) != len(left):
        raise FeedError(f"the other net needs the inputs {wanted}, and ours are {list(our_inputs)}; give pairs=")
    return pairs | dict(zip(left, wanted, strict=False))


def pair_by_name(
    ours: Wiring, theirs: Wiring | None, names: Collection[str], chosen: Mapping[str, str]
) -> dict[str, Pair]:
    """By our tensor's name. `names` are the other side's tensors, and `theirs` is its net, unless they are dumps."""
    pairs = dict(_chosen_pair(ours, names, name, partner) for name, partner in chosen.items())

    def add(found: Mapping[str, str], by: str, is_firm: bool = True) -> None:
        taken = {pair.partner for pair in pairs.values()}
        for name, partner in found.items():
            if name not in pairs and partner not in taken and partner in names:
                pairs[name] = Pair(partner, by, is_firm)
                taken.add(partner)

    if theirs is not None:
        inputs = pair_inputs(ours, theirs, chosen)
        add({name: name for name, partner in inputs.items() if name == partner}, "name")
        add(inputs, "structure")
        shared = {name: name for name in ours.tensors if name in theirs.producers and name in ours.producers}
        alike = _same_wiring(ours, theirs, shared | {name: pair.partner for name, pair in pairs.items()})
        add({name: name for name in shared if alike or name in ours.outputs}, "name")
        add(alike, "structure")
        add(shared, "name", is_firm=False)
        return pairs

    add({name: name for name in ours.tensors}, "name")
    for known_as in (_tensor_names(ours), _other_names(ours)):
        for key in _KEYS:
            taken = {pair.partner for pair in pairs.values()}
            dumps = _unique((key(name), name) for name in names if name not in taken and name not in ours.net.constants)
            tensors = _unique((key(alias), name) for alias, name in known_as if name not in pairs)
            add({name: dumps[shared] for shared, name in tensors.items() if shared and shared in dumps}, "name")
    return pairs


def _plain(name: str) -> str:
    return name_key(unquote(name))


def _undecorated(name: str) -> str:
    """Without a leading counter or direction, such as `007_` or `out:`, and without the output index `:0`."""
    bare = re.sub(r"^(?:\d+_(?=\D)|(?:in|out)_)", "", _plain(name))
    return re.sub(r"(?<=\D)_0$", "", bare)


_KEYS: tuple[Callable[[str], str], ...] = (str, _plain, lambda name: _plain(name).replace("_", ""), _undecorated)


def _tensor_names(ours: Wiring) -> list[tuple[str, str]]:
    return [(name, name) for name in ours.tensors]


def _other_names(ours: Wiring) -> list[tuple[str, str]]:
    """A dump may go by its node's name, or by an output's binding id."""
    nodes = [(node.name, name) for node in ours.nodes for name in ours.results(node)[:1]]
    ids = [(f"out:{info.binding_id}", name) for name, info in ours.net.outputs.items() if info.binding_id is not None]
    return nodes + ids


def _unique(entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A key that two names share says nothing about either."""
    grouped = defaultdict(set)
    for key, name in entries:
        grouped[key].add(name)
    return {key: names.pop() for key, names in grouped.items() if len(names) == 1}


def _same_wiring(ours: Wiring, theirs: Wiring, known: Mapping[str, str]) -> dict[str, str]:
    """All tensors by position, if the nets are wired alike node for node and only their names differ."""
    if len(ours.nodes) != len(theirs.nodes) or ours.domains != theirs.domains:
        return {}
    ops = [[node.op for node in side.nodes] for side in (ours, theirs)]
    if ops[0] != ops[1] and sorted(ops[0]) == sorted(ops[1]):
        # An op has moved, as an activation does across a reshape.
        return {}
    found = {name: known.get(name, "") for name in ours.net.inputs}
    for mine, other in zip(ours.nodes, theirs.nodes, strict=True):
        computed = [found.get(name) for name in reads(mine) if name not in ours.net.constants]
        is_alike = computed == [name for name in reads(other) if name not in theirs.net.constants]
        if not is_alike or len(mine.outputs) != len(other.outputs):
            return {}
        found |= zip(mine.outputs, other.outputs, strict=True)
    agrees = all(found.get(name) == partner for name, partner in known.items())
    if not agrees or [found.get(name) for name in ours.outputs] != list(theirs.outputs):
        return {}
    return {name: found[name] for name in ours.tensors}


def _chosen_pair(ours: Wiring, names: Collection[str], name: str, partner: str) -> tuple[str, Pair]:
    partner = partner if partner in names else dump_name(partner)
    for asked, known, owner in ((name, ours.tensors, "the net"), (partner, names, "the other side")):
        if asked not in known:
            close = difflib.get_close_matches(asked, list(known), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InvalidError(f"pairs names {asked!r}, but {owner} has no such tensor.{hint}")
    return name, Pair(partner, "user")
