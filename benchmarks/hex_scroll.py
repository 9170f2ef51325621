"""How smoothly the byte explorer scrolls through MiniLM (90 MB) in real JupyterLab: `python -m benchmarks.hex_scroll`.

A wheel event is sent on each frame. A frame counts as blank if a row in sight is still waiting for its bytes.
"""

import time

from benchmarks.models import minilm
from tests.browser.lab import find_chromium, running_lab

FRAMES = 300
SPEEDS = {"reading": 20, "flicking": 400}

SCROLL = """async (view, [frames, pixels]) => {
    let blank = 0;
    const start = performance.now();
    for (let frame = 0; frame < frames; frame++) {
        view.dispatchEvent(new WheelEvent("wheel", { deltaY: pixels, cancelable: true }));
        await new Promise(requestAnimationFrame);
        blank += view.querySelector(".ops-awaited") !== null;
    }
    return [(1000 * frames) / (performance.now() - start), blank];
}"""


def main():
    cells = ["import opscope", f"opscope.ByteExplorer({str(minilm())!r})"]
    with running_lab(find_chromium()) as lab, lab.notebook(*cells, run=False) as notebook:
        notebook.run(0)
        started = time.perf_counter()
        view = notebook.run(1).locator(".ops-hex")
        view.locator(".ops-cursor").first.wait_for()
        print(f"on screen after {time.perf_counter() - started:.1f} s")
        for name, pixels in SPEEDS.items():
            rate, blank = view.evaluate(SCROLL, [FRAMES, pixels])
            print(f"{name}, {pixels} px a frame: {rate:.0f} frames a second, {blank} of {FRAMES} blank")


if __name__ == "__main__":
    main()
