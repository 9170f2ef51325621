"""Time from a move of NmsLab's IoU slider to the repainted page, at 10,000 boxes in real JupyterLab.

python -m benchmarks.nms_slider
"""

import statistics
import sys

from tests.browser.lab import find_chromium, running_lab

LIMIT_MS = 100
POSITIONS = range(10, 100, 10)
ROUNDS = 5

CELL = """
import opscope
from benchmarks.scenes import clustered
opscope.NmsLab(*clustered(10_000))
"""

# The view asks for its frame before the legend changes, so ours comes after its painting, and the timeout after that.
TIMED_MOVE = """(position) => new Promise((resolve) => {
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(document.querySelector(".ops-legend"), { childList: true });
    const slider = document.querySelector('[aria-label="IoU threshold"]');
    const start = performance.now();
    slider.value = position;
    slider.dispatchEvent(new Event("input"));
})"""


def main():
    chromium = find_chromium()
    if chromium is None:
        sys.exit("This benchmark needs Chromium: put `chromium` on PATH, or its path in OPSCOPE_CHROMIUM.")
    with running_lab(chromium) as lab, lab.notebook(CELL) as notebook:
        notebook.page.locator(".ops-curve svg:not(.ops-stale) polyline").wait_for()
        rounds = [[notebook.page.evaluate(TIMED_MOVE, position) for position in POSITIONS] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"10,000 boxes, from slider to painted page, each the median of {ROUNDS} moves:")
    print(", ".join(f"IoU {position / 100:g}: {ms:.0f} ms" for position, ms in zip(POSITIONS, medians, strict=True)))
    if max(medians) > LIMIT_MS:
        sys.exit(f"That is over the limit of {LIMIT_MS} ms.")


if __name__ == "__main__":
    main()
