"""Time from a click on Step to the updated page, for every node of ResNet-18 in real JupyterLab.

python -m benchmarks.step_latency [--rounds N]
"""

import time

import numpy as np

import opscope
from benchmarks.latency import both_notebooks, judge, rounds_asked
from benchmarks.models import resnet18
from opscope_engine.runtime import seeded_feeds

ROUNDS = 5
PAUSE_MS = 150
"""Between clicks, as a quick hand leaves it. Without it a step would share the cores with the last one's painting."""

CELL = """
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


def one_round(notebooks, net):
    """For each node, its time in each notebook."""
    for notebook in notebooks:
        notebook.page.locator('[data-move="restart"]').click()
        notebook.page.locator(".ops-inspector .ops-title b").get_by_text(next(iter(net.inputs)), exact=True).wait_for()
    return [[timed_step(notebook.page, node) for notebook in notebooks] for node in net.nodes]


def main():
    count = rounds_asked(__doc__, ROUNDS)
    net = opscope.load(resnet18())
    own = op_times(net)
    with both_notebooks(CELL) as notebooks:
        rounds = [one_round(notebooks, net) for _ in range(count)]
    extra = np.median(rounds, axis=0) - np.array(own)[:, None]
    print(f"ResNet-18, {len(extra)} nodes, each the median of {count} clicks, beyond the op's own time.")
    print("The slowest node takes {:.0f} ms today, and {:.0f} ms in the release.".format(*extra.max(axis=0)))
    judge({"the median node": np.median(extra, axis=0)})


if __name__ == "__main__":
    main()
