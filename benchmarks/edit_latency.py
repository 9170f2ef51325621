"""How long an edit of a real model takes to appear in real JupyterLab: `python -m benchmarks.edit_latency`.

The clock is the page's own. It runs from the key event to the end of the frame that shows the outcome, so it covers
the way to the kernel and back, the edit, shape inference over the whole net, and the drawing.
"""

import statistics
import sys

from tests.browser.canvas import Canvas
from tests.browser.lab import find_chromium, running_lab
from tests.corpus import SHARED

MODEL = SHARED / "corpus/onnx/yolox_nano_nms/model.onnx"
NODE = "Sigmoid_345"
TARGET_MS = 150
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
    chromium = find_chromium()
    if chromium is None or not MODEL.exists():
        sys.exit(f"This needs {MODEL}, and `chromium` on PATH or its path in OPSCOPE_CHROMIUM.")
    with running_lab(chromium) as lab, lab.notebook(f"import opscope\nopscope.Builder({str(MODEL)!r})") as notebook:
        canvas = Canvas(notebook)
        rounds = [one_round(canvas) for _ in range(ROUNDS)]
    medians = {}
    for edit in rounds[0]:
        times = [each[edit] for each in rounds]
        medians[edit] = statistics.median(times)
        print(f"{edit:<24} median {medians[edit]:4.0f} ms, first {times[0]:4.0f}, worst {max(times):4.0f}")
    print(f"The target is {TARGET_MS} ms.")
    sys.exit(max(medians.values()) > TARGET_MS)


if __name__ == "__main__":
    main()
