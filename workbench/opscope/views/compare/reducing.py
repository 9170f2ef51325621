"""What the Reduce button does."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from opscope.views.graph.scene import Json
from opscope_engine.analysis.compare import Options
from opscope_engine.analysis.compare.runtimes.deployments import own_format
from opscope_engine.analysis.reduction.mismatches import mismatch_test
from opscope_engine.analysis.reduction.reducing import feeds_path, run_reduction, save_reduction
from opscope_engine.graph import Net
from opscope_engine.graph.structure import unused_name
from opscope_engine.tensors import Array
from opscope_engine.units import counted

_MOST_NAMED = 4


def reduce_into(
    folder: Path,
    net: Net,
    feeds: Mapping[str, Array],
    against: Any,
    options: Options,
    cancel: threading.Event,
    tell: Callable[[str], None],
) -> Json:
    """Writes the smallest net that fails under a name that is still free, and returns the outcome's message."""

    def progress(trials: int, left: int) -> None:
        tell(f"Reducing: {counted(left, 'node')} left after {counted(trials, 'trial')}")

    with mismatch_test(net, against, options, cancel) as fails:
        small = run_reduction(net, feeds, fails, options.backend, cancel, progress)
    folder.mkdir(parents=True, exist_ok=True)
    stem = unused_name("reduced", {path.name.partition(".")[0] for path in folder.iterdir()})
    model, nodes = folder / f"{stem}.{own_format(net)}", small.net.nodes
    save_reduction(small, model)
    names = ", ".join(repr(node.name) for node in nodes[:_MOST_NAMED]) + ", …" * (len(nodes) > _MOST_NAMED)
    outcome = "Stopped at" if small.cancelled else "Reduced to"
    return {
        "row": None,
        "good": not small.cancelled,
        "title": f"{outcome} {len(nodes):,} of {counted(len(net.nodes), 'node')}:",
        "text": f"{names}. It still fails, and is saved with its inputs:",
        "code": f"{model} {feeds_path(model)}",
        "results": [{"subject": "", "text": note, "row": None} for note in small.notes],
    }
