"""A profile and a tensor arena, as `frontend/src/profile/messages.ts` takes them."""

from collections import Counter
from typing import Any

from opscope_engine.analysis.profiles.tensor_arena import TensorArena
from opscope_engine.runtime.measuring import NodeProfile
from opscope_engine.runtime.profile import UNTIMED, Profile, remarks

_LABELS = {"onnxruntime": "ONNX Runtime", "litert": "LiteRT"}


def report_of(profile: Profile, title: str) -> dict[str, Any]:
    """`title` is the name of its file, if it has one."""
    crossed = Counter(reader for _, reader in profile.crossings)

    def row(node: NodeProfile) -> dict[str, Any]:
        figures = {"flops": float(node.flops), "bytes": float(node.bytes), "folded": node.kernel in UNTIMED}
        return vars(node) | figures | {"provider": node.provider, "crossed": node.name in crossed}

    return {
        "backend": _LABELS.get(profile.backend, profile.backend),
        "title": title,
        "nodes": list(map(row, profile.nodes)),
        "unplaced": [{"kernel": name, "seconds": seconds} for name, seconds in profile.unplaced],
        "remarks": remarks(profile),
    }


def arena_of(arena: TensorArena, steps: int) -> dict[str, Any]:
    peak = {each.name for each in arena.peak}
    buffers = [vars(each) | {"peak": each.name in peak} for each in arena.buffers]
    return {"size": arena.size, "steps": steps, "node": arena.peak_node, "buffers": buffers, "notes": list(arena.notes)}
