"""How smoothly the byte explorer scrolls through MiniLM (90 MB) in real JupyterLab: `python -m benchmarks.hex_scroll`.

A wheel event is sent on each frame. A frame counts as blank if a row in sight is still waiting for its bytes. The
processor time of the page's main thread depends less on the machine's load than the frame rate does.
"""

import sys
import time

from benchmarks.models import minilm
from tests.browser.lab import find_chromium, running_lab

FRAMES = 200
SPEEDS = {"reading": 20, "flicking": 400}

SCROLL = """async (view, [frames, pixels]) => {
    let blank = 0;
    const start = performance.now();
    for (let frame = 0; frame < frames; frame++) {
        view.dispatchEvent(new WheelEvent("wheel", { deltaY: pixels, cancelable: true }));
        await new Promise(requestAnimationFrame);
        blank += view.querySelector(".ops-awaited:not([hidden])") !== null;
    }
    return [(1000 * frames) / (performance.now() - start), blank];
}"""


def _thread_seconds(browser):
    metrics = browser.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def main():
    chromium = find_chromium()
    if chromium is None:
        sys.exit("This needs `chromium` on PATH, or its path in OPSCOPE_CHROMIUM.")
    cells = ["import opscope", f"explorer = opscope.ByteExplorer({str(minilm())!r})\nexplorer"]
    with running_lab(chromium) as lab, lab.notebook(*cells, run=False) as notebook:
        notebook.run(0)
        started = time.perf_counter()
        view = notebook.run(1).locator(".ops-hex")
        view.locator(".ops-cursor").first.wait_for()
        print(f"on screen after {time.perf_counter() - started:.1f} s")
        browser = notebook.page.context.new_cdp_session(notebook.page)
        browser.send("Performance.enable")
        for start, part in ((0, "nodes"), (50_000_000, "weights")):
            notebook.evaluate(f"explorer.go_to({start})")
            view.locator(f'[data-offset="{start}"]').first.wait_for()
            for name, pixels in SPEEDS.items():
                before = _thread_seconds(browser)
                rate, blank = view.evaluate(SCROLL, [FRAMES, pixels])
                busy = 1000 * (_thread_seconds(browser) - before) / FRAMES
                print(f"{part}, {name} ({pixels} px a frame): {rate:.0f} fps, {busy:.1f} ms a frame, {blank} blank")


if __name__ == "__main__":
    main()
