/** The number of boxes kept against a threshold. A click on it sets that threshold. */

import { assign, button, fill, html, svg } from "../dom";
import { latestRequest } from "../latest";
import { type Axis, type Changes, KEPT, type Line, type Point, type Scene, type Shown } from "./messages";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [232, 124, 30, 6, 8, 15];
/** A curve costs many runs, so it waits for the sliders to rest. */
const REST_MS = 200;

export class Curve {
  private readonly plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Boxes kept" });
  private readonly tabs = new Map<Axis, HTMLElement>();
  readonly element = html("section", { class: "ops-curve" });
  private against: Axis = "iou_threshold";
  private curves: Point[][] = [];
  private last: [Scene, Shown, number] | undefined;
  private askedFor = "";
  private timer = 0;
  private readonly latest = latestRequest();

  constructor(
    private readonly line: Line,
    change: (changes: Changes) => void,
  ) {
    for (const [axis, name] of [
      ["iou_threshold", "IoU"],
      ["score_threshold", "Score"],
    ] as const) {
      const turn = () => {
        this.against = axis;
        this.curves = [];
        if (this.last) this.show(...this.last);
      };
      this.tabs.set(axis, button(`Plot against the ${name} threshold`, turn, name));
    }
    const pick = (event: PointerEvent) => {
      if (event.buttons !== 1) return;
      this.plot.setPointerCapture(event.pointerId);
      const { left, width } = this.plot.getBoundingClientRect();
      const share = (((event.clientX - left) * WIDTH) / width - LEFT) / (WIDTH - LEFT - RIGHT);
      const [low, high] = this.range();
      change({ [this.against]: Number((low + Math.min(Math.max(share, 0), 1) * (high - low)).toFixed(2)) });
    };
    assign(this.plot, { onpointerdown: pick, onpointermove: pick });
    fill(this.element, html("header", {}, html("span", {}, "Kept against"), ...this.tabs.values()), this.plot);
  }

  show(scene: Scene, shown: Shown, side: number): void {
    const { against } = this;
    const key = JSON.stringify(shown.sides.map(({ settings }) => ({ ...settings, [against]: "varies" })));
    if (key !== this.askedFor || shown.revision !== this.last?.[1].revision) {
      this.askedFor = key;
      this.plot.classList.add("ops-stale");
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.latest.send(() => this.ask()), REST_MS);
    }
    this.last = [scene, shown, side];
    for (const [axis, tab] of this.tabs) assign(tab, { "aria-pressed": String(axis === against) });
    this.draw();
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private async ask(): Promise<void> {
    const { against, askedFor } = this;
    const { data } = await this.line.request("curves", { against });
    if (against !== this.against) return;
    this.curves = data;
    this.plot.classList.toggle("ops-stale", askedFor !== this.askedFor);
    this.draw();
  }

  private range(): Point {
    return this.against === "score_threshold" && this.last ? this.last[0].scoreRange : [0, 1];
  }

  private draw(): void {
    if (!this.last) return;
    const [, { sides }, active] = this.last;
    const [low, high] = this.range();
    const now = sides.map(({ settings, counts }): Point => [settings[this.against] ?? low, counts[KEPT] ?? 0]);
    const most = Math.max(1, ...[...now, ...this.curves.flat()].map(([, count]) => count));
    // Counts run from a handful to all the boxes, and the handful is what matters.
    const height = most > 20 ? Math.log1p : (count: number) => count;
    const x = (value: number) => LEFT + Math.min(Math.max((value - low) / (high - low), 0), 1) * (WIDTH - LEFT - RIGHT);
    const y = (count: number) => HEIGHT - BOTTOM - (height(count) / height(most)) * (HEIGHT - TOP - BOTTOM);
    const text = (atX: number, atY: number, anchor: string, words: string) =>
      svg("text", { x: atX, y: atY, "text-anchor": anchor }, words);

    const decades = most > 20 ? [10, 100, 1e3, 1e4, 1e5].filter((count) => y(count) - y(most) > 11) : [];
    const rules = [0, ...decades, most].flatMap((count) => [
      svg("path", { class: "ops-rule", d: `M${LEFT} ${y(count)}H${WIDTH - RIGHT}` }),
      text(LEFT - 4, y(count) + 3, "end", count.toLocaleString("en", { notation: "compact" })),
    ]);
    const ticks = [low, (low + high) / 2, high].map((value) => text(x(value), HEIGHT - 2, "middle", String(value)));
    const upper = (now[1]?.[1] ?? 0) > (now[0]?.[1] ?? 0) ? 1 : 0;
    const lines = now.map((point, side) => {
      const others = (this.curves[side] ?? []).filter(([value]) => value !== point[0]);
      const points = [...others, point].sort((a, b) => a[0] - b[0]);
      const [cx, cy] = [x(point[0]), y(point[1])];
      return svg(
        "g",
        { "data-active": String(side === active) },
        svg("polyline", { points: points.map(([value, count]) => `${x(value)},${y(count)}`).join(" ") }),
        svg("circle", { cx, cy, r: 3.5 }),
        sides.length > 1 && text(cx, cy + (side === upper ? -7 : 14), "middle", side ? "B" : "A"),
      );
    });
    fill(this.plot, ...rules, ...ticks, ...lines);
  }
}
