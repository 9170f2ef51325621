"""A profile as colour on the graph: by time, or by the provider that ran each node."""

from collections import Counter, defaultdict

from opscope.state.document import Highlight, Selection
from opscope_engine.runtime.profile import UNTIMED, Profile
from opscope_engine.units import seconds_text

# Light to dark in one hue, which every kind of colour vision orders alike. Each holds from that part of the slowest.
_HEAT = ((0.5, "#b33000"), (0.2, "#f07c1e"), (0.05, "#f5c77e"), (0.0, "#a3a3a3"))
_PROVIDERS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9")
_CPU = "#e69f00"


def by_time(profile: Profile) -> dict[Selection, Highlight]:
    """All the nodes of a fused kernel show its whole time."""
    timed = [
        node for node in profile.nodes if node.kernel not in UNTIMED and (node.kernel_seconds or not node.provider)
    ]
    timed.sort(key=lambda node: -node.kernel_seconds)
    highlights = {}
    for node in timed:
        slowest, time = timed[0].kernel_seconds, seconds_text(node.kernel_seconds)
        least, colour = next(
            (part * slowest, colour) for part, colour in _HEAT if node.kernel_seconds >= part * slowest
        )
        where = f" on {node.provider}" if node.provider else ""
        fused = f", for {', '.join(node.covers[:8])}{', …' * (len(node.covers) > 8)}" if len(node.covers) > 1 else ""
        tag = time if node.name == node.covers[0] else "fused"
        legend = f"From {seconds_text(least)}" if least else "Quicker"
        note = f"{time} in {node.kernel}{where}{fused}"
        highlights[Selection("node", node.name)] = Highlight(colour, tag, note, legend)
    return highlights


def by_provider(profile: Profile) -> dict[Selection, Highlight]:
    """A node at which the run crosses says from where. Those come first, so that a folded block shows one."""
    providers = {node.name: node.provider for node in profile.nodes if node.provider}
    others = [name for name in Counter(providers.values()) if name != "CPU"]
    colours = {name: _PROVIDERS[number % len(_PROVIDERS)] for number, name in enumerate(others)} | {"CPU": _CPU}
    writers = defaultdict(list)
    for writer, reader in profile.crossings:
        writers[reader].append(writer)
    highlights = {}
    for name in sorted(providers, key=lambda name: name not in writers):
        provider, tag, note = providers[name], providers[name], f"Ran on {providers[name]}"
        if name in writers:
            tag = f"{providers[writers[name][0]]} → {provider}"
            note += ", and reads " + ", ".join(f"{each} from {providers[each]}" for each in writers[name])
        highlights[Selection("node", name)] = Highlight(colours[provider], tag, note, provider)
    return highlights
