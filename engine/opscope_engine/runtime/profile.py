"""A profile as its user sees it: a table, and a trace for Chrome or Perfetto."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

from opscope_engine.atomic import replacing
from opscope_engine.files import as_path
from opscope_engine.render import LEFT, RIGHT, Table, html_block, markup, table_html
from opscope_engine.runtime.measuring import FOLDED, NodeProfile
from opscope_engine.units import bytes_text, counted, flops_text, seconds_text

_ROWS_SHOWN = 15
HEADINGS = ("Node", "Op", "Time", "Share", "FLOPs", "Bytes", "Kernel")
NO_KERNEL = "no kernel"
"""In the place of a kernel's name, for a node that a real runtime's profile shows no sign of."""
UNTIMED = (FOLDED, NO_KERNEL)


@dataclass(frozen=True, repr=False)
class Profile:
    """Where the time of a plain run goes. `nodes` are in the net's order, and times are medians."""

    name: str
    backend: str
    nodes: tuple[NodeProfile, ...]
    unplaced: tuple[tuple[str, float], ...] = ()
    """The name and seconds of each kernel of a real runtime that no node was found for."""
    crossings: tuple[tuple[str, str], ...] = ()
    """Each pair of a node and its reader that different providers ran."""
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return sum(node.seconds for node in self.nodes) + sum(seconds for _, seconds in self.unplaced)

    @property
    def flops(self) -> int:
        return sum(node.flops for node in self.nodes)

    @property
    def peak_memory(self) -> int:
        """The most bytes that tensors take at one time, without the weights and the kernels' own scratch memory."""
        return max((node.memory for node in self.nodes), default=0)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, which `chrome://tracing` and Perfetto open."""
        with replacing(as_path(path, "a path to save to")) as file:
            file.write(chrome_trace(self))

    def __repr__(self) -> str:
        """Without times, so that it is the same in every run."""
        return f"<Profile of {self.name!r} on {self.backend}: {len(self.nodes):,} nodes, {flops_text(self.flops)}>"

    def _repr_html_(self) -> str:
        table = Table(HEADINGS, slowest(self, _ROWS_SHOWN), styles=(LEFT, LEFT, RIGHT, RIGHT, RIGHT, RIGHT, LEFT))
        cut = f" The {_ROWS_SHOWN} slowest nodes:" if len(self.nodes) > _ROWS_SHOWN else ""
        return html_block(f"<p>{markup(' '.join([summary(self), *remarks(self)]))}{cut}</p>{table_html(table)}")


def summary(profile: Profile) -> str:
    kernels = len({node.covers for node in profile.nodes if node.kernel not in UNTIMED})
    return (
        f"{profile.name!r} on {profile.backend}: {seconds_text(profile.seconds)} for {len(profile.nodes):,} nodes "
        f"in {kernels:,} kernels, {flops_text(profile.flops)}, at most {bytes_text(profile.peak_memory)} of tensors."
    )


def remarks(profile: Profile) -> list[str]:
    """What a real runtime's profile has to say beyond its nodes' times."""
    lines = []
    if profile.unplaced:
        lost = sum(seconds for _, seconds in profile.unplaced)
        share, kernels = lost / (profile.seconds or 1), counted(len(profile.unplaced), "kernel")
        lines.append(f"{seconds_text(lost)} ({share:.1%}) in {kernels} could not be placed on a node.")
    providers = Counter(node.provider for node in profile.nodes if node.provider)
    if providers:
        ran = ", ".join(f"{name} ran {counted(count, 'node')}" for name, count in providers.most_common())
        crossed = f"; the run crosses between them at {counted(len(profile.crossings), 'edge')}"
        lines.append(f"{ran}{crossed if profile.crossings else ''}.")
    return [*lines, *profile.notes]


def slowest(profile: Profile, count: int) -> list[tuple[str, ...]]:
    """Rows of text under `HEADINGS`."""
    total = profile.seconds or 1

    def cells(node: NodeProfile) -> tuple[str, ...]:
        figures = seconds_text(node.seconds), f"{node.seconds / total:.1%}", flops_text(node.flops)
        fused = f" ({len(node.covers)} nodes in {seconds_text(node.kernel_seconds)})" if len(node.covers) > 1 else ""
        where = f" on {node.provider}" if profile.crossings and node.provider else ""
        return node.name, node.op, *figures, bytes_text(node.bytes), node.kernel + where + fused

    rows = [(node.seconds, cells(node)) for node in profile.nodes]
    for name, seconds in profile.unplaced:
        rows.append((seconds, ("(unplaced)", "", seconds_text(seconds), f"{seconds / total:.1%}", "", "", name)))
    return [row for _, row in sorted(rows, key=lambda pair: -pair[0])[:count]]


def chrome_trace(profile: Profile) -> bytes:
    """A slice for each kernel, and a counter of memory. The format's times are microseconds."""
    kernels: dict[tuple[str, ...], list[NodeProfile]] = {}
    for node in profile.nodes:
        if node.kernel not in UNTIMED:
            kernels.setdefault(node.covers, []).append(node)
    title = {"name": f"{profile.name} on {profile.backend}"}
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "pid": 1, "args": title}]
    for nodes in sorted(kernels.values(), key=lambda nodes: nodes[0].start):
        first = nodes[0]
        place = {"pid": 1, "tid": 1, "ts": first.start * 1e6}
        details = {
            "kernel": first.kernel,
            "nodes": first.covers,
            "flops": sum(node.flops for node in nodes),
            "bytes": sum(node.bytes for node in nodes),
        }
        timing = {"ph": "X", "dur": first.kernel_seconds * 1e6, **place}
        events.append({"name": " + ".join(first.covers), "cat": first.op, "args": details, **timing})
        events.append({"ph": "C", "name": "tensors", "args": {"bytes": first.memory}, **place})
    clock = sum(node.seconds for node in profile.nodes)
    for name, seconds in profile.unplaced:
        timing = {"ph": "X", "ts": clock * 1e6, "dur": seconds * 1e6, "pid": 1, "tid": 1}
        events.append({"name": name, "cat": "unplaced", **timing})
        clock += seconds
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()
