/** A map of the whole graph. Nets are far deeper than wide, so it is a strip, with a scale for each axis. */
import { afterPaint, assign, fill, html } from "../dom";
import type { Canvas } from "./canvas";
import { centreY, type Scene } from "./scene";

const PADDING = 6;
const LARGEST_SCALE = 0.2;
const SMALLEST_WINDOW = 6;

export class Overview {
  private readonly picture = html("canvas");
  private readonly window = html("div", { class: "ops-window" });
  private readonly ticks = html("div");
  readonly element = html(
    "div",
    { class: "ops-overview", "aria-hidden": "true" },
    this.picture,
    this.ticks,
    this.window,
  );
  private painted: Scene | undefined;
  /** Measured only when the canvas beside it changes height, since measuring lays the page out. */
  private size = { width: 0, height: 0 };

  constructor(private readonly canvas: Canvas) {
    const go = (event: PointerEvent) => {
      if (event.buttons !== 1) return;
      this.element.setPointerCapture(event.pointerId);
      const { left, top } = this.picture.getBoundingClientRect();
      const { sx, sy, x0, y0 } = this.mapping();
      canvas.camera.centre((event.clientX - left - x0) / sx, (event.clientY - top - y0) / sy);
    };
    assign(this.element, { onpointerdown: go, onpointermove: go });
  }

  draw(): void {
    const { scene, camera } = this.canvas;
    if (this.size.height !== camera.height) {
      this.size = { width: this.element.clientWidth, height: this.element.clientHeight };
      this.painted = undefined;
    }
    const { width, height } = this.size;
    // A change of theme hides the page for a moment.
    if (!height) return;
    // An edit moves few boxes by few pixels here, so the drawing itself goes first.
    const isEdit = scene.arrangement && scene.arrangement === this.painted?.arrangement;
    if (this.painted !== scene && isEdit) afterPaint(() => this.paint());
    else if (this.painted !== scene) this.paint();
    this.painted = scene;

    const { sx, sy, x0, y0 } = this.mapping();
    const { view } = camera;
    const span = (start: number, size: number, limit: number) => {
      const grown = Math.max(SMALLEST_WINDOW - size, 0) / 2;
      const from = Math.min(Math.max(start - grown, 1), limit - SMALLEST_WINDOW);
      return [`${from}px`, `${Math.min(start + size + grown, limit - 1) - from}px`];
    };
    const [left, across] = span(x0 + view.x * sx, view.width * sx, width);
    const [top, down] = span(y0 + view.y * sy, view.height * sy, height);
    Object.assign(this.window.style, { left, top, width: across, height: down });
    this.drawTicks((y) => Math.round(y0 + y * sy));
  }

  private drawTicks(rowOf: (y: number) => number): void {
    const { scene, marks, matches } = this.canvas;
    const faults = scene.boxes.flatMap((box, index) => (box.problem ? [index] : []));
    const groups = { match: [...matches], fault: faults, stop: marks.breakpoints, run: [marks.run?.box ?? -1] };
    const ticks = Object.entries(groups).flatMap(([kind, indices]) => {
      const rows = new Set(indices.flatMap((index) => scene.boxes[index] ?? []).map((box) => rowOf(centreY(box))));
      return [...rows].map((row) => html("div", { class: `ops-tick ops-tick-${kind}`, style: `top:${row - 1}px` }));
    });
    const colours = new Map(scene.boxes.filter((box) => box.highlight).map((box) => [rowOf(centreY(box)), box.colour]));
    const highlights = [...colours].map(([row, colour]) =>
      html("div", { class: "ops-tick", style: `top:${row - 1}px;width:12px;background:${colour}` }),
    );
    fill(this.ticks, ...highlights, ...ticks);
  }

  private mapping(): { sx: number; sy: number; x0: number; y0: number } {
    const { bounds } = this.canvas.camera;
    const { width, height } = this.size;
    const sx = Math.min((width - 2 * PADDING) / bounds.width, LARGEST_SCALE);
    const sy = Math.min((height - 2 * PADDING) / bounds.height, LARGEST_SCALE);
    return { sx, sy, x0: width / 2 - (bounds.x + bounds.width / 2) * sx, y0: PADDING - bounds.y * sy };
  }

  private paint(): void {
    const { width, height } = this.size;
    const context = this.picture.getContext("2d");
    if (!context) return;
    const { sx, sy, x0, y0 } = this.mapping();
    assign(this.picture, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    context.scale(devicePixelRatio, devicePixelRatio);
    // This grey shows on light and dark alike, so a change of theme needs no repaint.
    const grey = "#8a8a8a";
    context.strokeStyle = grey;
    context.lineWidth = 0.4;
    context.beginPath();
    for (const { path } of this.canvas.scene.edges) {
      for (let at = 0; at < path.length; at += 6) {
        context[at ? "lineTo" : "moveTo"](x0 + (path[at] ?? 0) * sx, y0 + (path[at + 1] ?? 0) * sy);
      }
    }
    context.stroke();
    for (const box of this.canvas.scene.boxes) {
      context.fillStyle = box.colour ?? grey;
      context.fillRect(x0 + box.x * sx, y0 + box.y * sy, Math.max(box.width * sx, 1), Math.max(box.height * sy, 0.5));
    }
  }
}
