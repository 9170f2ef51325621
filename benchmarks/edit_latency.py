"""How long an edit of a real model takes to appear in real JupyterLab.

python -m benchmarks.edit_latency [--rounds N]

The clock is the page's own. It runs from the key event to the end of the frame that shows the outcome, so it covers
the way to the kernel and back, the edit, shape inference over the whole net, and the drawing.
"""

import statistics
import sys

from benchmarks.latency import both_notebooks, judge, rounds_asked
from tests.browser.canvas import Canvas
from tests.corpus import SHARED

MODEL = SHARED / "corpus/onnx/yolox_nano_nms/model.onnx"
NODE = "Sigmoid_345"
ROUNDS = 9
THINKING_MS = 700

WATCH = """([key, selector, present]) => {
    window.opscopeLatency = new Promise((resolve, reject) => {
        setTimeout(() => reject(new Error(`${key} did not change ${selector}`)), 20000);
        const pressed = (event) => {
            if (event.key !== key) return;
            window.removeEventListener("keydown", pressed, true);
            const drawn = new MutationObserver(() => {
                const hasBoxes = document.querySelector(".ops-editor .ops-box");
                if (!hasBoxes || Boolean(document.querySelector(selector)) !== present) return;
                drawn.disconnect();
                // A timer that is set in a frame fires once that has been painted.
                requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - event.timeStamp)));
            });
            drawn.observe(document.querySelector(".ops-editor .ops-canvas"), { childList: true, subtree: true });
        };
        window.addEventListener("keydown", pressed, true);
    });
}"""


def timed(canvas, keys, box, present):
    """Milliseconds from pressing `keys` until the box of this name is there, or gone."""
    page = canvas.page
    page.wait_for_timeout(THINKING_MS)
    page.evaluate(WATCH, [keys.split("+")[-1], f'.ops-editor .ops-box[data-name="{box}"]', present])
    canvas.keys(keys)
    return page.evaluate("window.opscopeLatency")


def one_round(canvas):
    canvas.find(NODE)
    canvas.keys("Escape", "w", "a")
    canvas.page.keyboard.type("Conv")
    times = {"insert a Conv on a wire": timed(canvas, "Enter", "conv", True)}
    times["delete a node"] = timed(canvas, "Delete", "conv", False)
    times["undo"] = timed(canvas, "Control+z", "conv", True)
    times["redo"] = timed(canvas, "Control+y", "conv", False)
    canvas.find(NODE)
    canvas.keys("Escape", "F2")
    canvas.page.keyboard.type("renamed")
    times["rename"] = timed(canvas, "Enter", "renamed", True)
    canvas.keys("Escape")
    timed(canvas, "Control+z", NODE, True)
    return times


def main():
    count = rounds_asked(__doc__, ROUNDS)
    if not MODEL.exists():
        sys.exit(f"This benchmark needs {MODEL}.")
    with both_notebooks(f"opscope.Builder({str(MODEL)!r})") as notebooks:
        canvases = list(map(Canvas, notebooks))
        rounds = [[one_round(canvas) for canvas in canvases] for _ in range(count)]
    sides = list(zip(*rounds, strict=True))
    print(f"{MODEL.parent.name}, each edit the median of {count}.")
    judge({edit: [statistics.median(times[edit] for times in side) for side in sides] for edit in rounds[0][0]})


if __name__ == "__main__":
    main()
