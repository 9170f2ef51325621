"""Time from a click on Step to the updated page, for every node of ResNet-18 in real JupyterLab.

python -m benchmarks.step_latency
"""

import statistics
import sys
import time

import opscope
from benchmarks.models import resnet18
from opscope_engine.runtime import seeded_feeds
from tests.browser.lab import find_chromium, running_lab

LIMIT_MS = 100
ROUNDS = 5
PAUSE_MS = 150
"""Between clicks, as a quick hand leaves it. Without it a step would share the cores with the last one's painting."""

CELL = """
import opscope
from benchmarks.models import resnet18
bench = opscope.Workbench(resnet18())
bench.stepper.run()  # Compiles the kernels.
bench
"""

# The page is updated once the stepper and the inspector show the new output and a frame has been painted.
TIMED_STEP = """(output) => new Promise((resolve) => {
    const bench = document.querySelector(".ops-workbench");
    const observer = new MutationObserver(() => {
        if (bench.querySelector(".ops-inspector .ops-title b").textContent !== output) return;
        if (!bench.querySelector(".ops-halves").children[1].textContent.includes(output)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(bench, { childList: true, subtree: true });
    const start = performance.now();
    document.querySelector('[data-move="step"]').click();
})"""


def op_times(net):
    """Milliseconds for each node, in a run after the one that compiles."""
    session, (feeds, _) = opscope.Session(net), seeded_feeds(net)
    session.run(feeds)
    starts, ends = [], []
    session.run(
        feeds, before=lambda *_: starts.append(time.perf_counter()), after=lambda *_: ends.append(time.perf_counter())
    )
    return [1000 * (end - start) for start, end in zip(starts, ends, strict=True)]


def timed_step(page, node):
    page.wait_for_timeout(PAUSE_MS)
    return page.evaluate(TIMED_STEP, node.outputs[0])


def main():
    chromium = find_chromium()
    if chromium is None:
        sys.exit("This benchmark needs Chromium: put `chromium` on PATH, or its path in OPSCOPE_CHROMIUM.")
    net = opscope.load(resnet18())
    own = op_times(net)
    rounds = []
    with running_lab(chromium) as lab, lab.notebook(CELL) as notebook:
        for _ in range(ROUNDS):
            notebook.page.locator('[data-move="restart"]').click()
            notebook.page.locator(".ops-inspector .ops-title b").get_by_text(
                next(iter(net.inputs)), exact=True
            ).wait_for()
            rounds.append([timed_step(notebook.page, node) for node in net.nodes])
    extra = [statistics.median(times) - op for *times, op in zip(*rounds, own, strict=True)]
    worst = max(extra)
    print(f"ResNet-18, {len(extra)} nodes, each the median of {ROUNDS} clicks, beyond the op's own time:")
    print(f"median {statistics.median(extra):.0f} ms, worst {worst:.0f} ms at {net.nodes[extra.index(worst)].name!r}")
    print(f"{sum(ms <= LIMIT_MS for ms in extra)} of {len(extra)} are within {LIMIT_MS} ms")
    if worst > LIMIT_MS:
        sys.exit(f"That is over the limit of {LIMIT_MS} ms.")


if __name__ == "__main__":
    main()
