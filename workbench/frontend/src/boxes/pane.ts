/** One side on screen: its legend, its canvases, and what the pointer does there. */

import { assign, button, html } from "../dom";
import { latestRequest } from "../latest";
import { redraw } from "../redraw";
import type { Camera } from "./camera";
import { type Box, KEPT, type Line, type Point, REMOVED, type Shown, WAITING } from "./messages";
import { type Brush, paintBoxes, paintHint, paintSelection } from "./paint";
import { ordered, type Sheet } from "./sheet";

const REACH = 5;
const FATES = ["kept", "removed", "under score", "past maximum", "waiting"];

/** What the panes of a view have in common. */
export interface Stage {
  root: HTMLElement;
  line: Line;
  camera: Camera;
  image: ImageBitmap | undefined;
  labelled: boolean;
  drawing: boolean;
}

/** Which of x0, y0, x1 and y1 follow the pointer. */
type Grip = [boolean, boolean, boolean, boolean];
type Drag = { from: Point; last: Point; began: boolean } & (
  | { kind: "pan" | "draw" }
  | { kind: "move"; box: number; start: Box; grip: Grip; sent: boolean }
);

export class Pane {
  private readonly legend = html("div", { class: "ops-legend" });
  private readonly below = html("canvas");
  private readonly above = html("canvas");
  readonly surface = html("div", { class: "ops-surface", role: "img" }, this.below, this.above);
  readonly element = html("div", { class: "ops-pane" }, this.legend, this.surface);
  sheet: Sheet | undefined;
  private hovered: number | undefined;
  private drag: Drag | undefined;
  /** Where a box is being moved to or drawn, until Python's answer shows it there. */
  private sketch: Box | undefined;
  private lastClick: Point | undefined;
  private stale = false;
  private frame = 0;
  private readonly moves = latestRequest(() => this.settle());

  constructor(private readonly stage: Stage) {
    assign(this.surface, {
      onpointerdown: (event: PointerEvent) => this.press(event),
      onpointermove: (event: PointerEvent) => (this.drag ? this.pull(this.drag, event) : this.hover(event)),
      onpointerup: (event: PointerEvent) => this.release(event),
      onpointercancel: () => {
        this.drag = undefined;
        this.settle();
      },
      onpointerleave: () => this.hover(),
    });
    this.surface.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  show(sheet: Sheet, shown: Shown, name: string): void {
    this.sheet = sheet;
    const { counts } = sheet;
    const { summary } = sheet.side;
    const entries = counts.map((count, fate) => {
      const on = fate === WAITING || shown.visible.includes(fate);
      const entry = button(
        `Show or hide the boxes: ${FATES[fate]}`,
        () => this.stage.line.send("reveal", { fate, on: !on }),
        html("i", { "data-fate": fate }),
        html("b", {}, count.toLocaleString("en")),
        ` ${FATES[fate]}`,
      );
      return (count > 0 || fate <= REMOVED) && assign(entry, { "data-shown": String(on), inert: fate === WAITING });
    });
    const title = name && html("div", { class: "ops-side-title", title: summary }, html("b", {}, name), summary);
    redraw(this.stage.root, this.legend, title, ...entries);
    this.surface.ariaLabel = `${counts[KEPT]} of ${sheet.fates.length} boxes kept`;
    this.repaint();
  }

  /** At the next frame. Without `all`, only the upper canvas. */
  repaint(all = true): void {
    this.stale ||= all;
    this.frame ||= requestAnimationFrame(() => this.paint());
  }

  private paint(): void {
    const { sheet, stage, hovered, sketch } = this;
    this.frame = 0;
    if (!sheet || stage.camera.size.includes(0)) return;
    if (this.stale) paintBoxes(this.brush(this.below, sheet), stage.labelled && sheet.selected === undefined);
    this.stale = false;
    // Without a GPU, even an empty canvas costs time in every frame.
    this.above.hidden = !sketch && hovered === undefined && sheet.selected === undefined;
    if (this.above.hidden) return;
    const brush = this.brush(this.above, sheet);
    if (this.drag?.kind === "draw") {
      if (sketch) paintHint(brush, ordered(sketch), "");
      return;
    }
    paintSelection(brush, sketch && ordered(sketch));
    if (hovered !== undefined && hovered !== sheet.selected && hovered < sheet.fates.length) {
      const text = `box ${hovered} · ${sheet.label(hovered)} · ${FATES[sheet.fates[hovered] ?? 0]}`;
      paintHint(brush, sheet.box(hovered), text);
    }
  }

  private brush(canvas: HTMLCanvasElement, sheet: Sheet): Brush {
    const { camera, image, root } = this.stage;
    const width = Math.round(camera.size[0] * devicePixelRatio);
    const height = Math.round(camera.size[1] * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d") as CanvasRenderingContext2D;
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    const { color: ink, backgroundColor: paper, fontFamily: font } = getComputedStyle(root);
    return { context, camera, sheet, image, ink, paper, font };
  }

  private pointOf({ clientX, clientY }: MouseEvent): Point {
    const { left, top } = this.surface.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  private boxesAt(point: Point): number[] {
    const { camera } = this.stage;
    return this.sheet?.under(camera.toPicture(point), REACH / camera.scale) ?? [];
  }

  /** The selected box is taken by an edge or corner to resize it, and by its inside to move it. */
  private gripAt([x, y]: Point): Grip | undefined {
    if (this.sheet?.selected === undefined) return undefined;
    const [x0, y0, x1, y1] = this.stage.camera.place(this.sheet.box(this.sheet.selected));
    if (!(x >= x0 - REACH && x <= x1 + REACH && y >= y0 - REACH && y <= y1 + REACH)) return undefined;
    const [across, down] = [Math.min(REACH, (x1 - x0) / 4), Math.min(REACH, (y1 - y0) / 4)];
    const grip: Grip = [x < x0 + across, y < y0 + down, x > x1 - across, y > y1 - down];
    return grip.includes(true) ? grip : [true, true, true, true];
  }

  private hover(event?: PointerEvent): void {
    const point = event && this.pointOf(event);
    const grip = point && this.gripAt(point);
    const hovered = point && !grip && !this.stage.drawing ? this.boxesAt(point)[0] : undefined;
    const plain = hovered === undefined ? "grab" : "pointer";
    this.surface.style.cursor = this.stage.drawing ? "crosshair" : grip ? cursorFor(grip) : plain;
    if (hovered !== this.hovered) this.repaint(false);
    this.hovered = hovered;
  }

  private press(event: PointerEvent): void {
    if (event.button > 1) return;
    event.preventDefault();
    this.stage.root.focus({ preventScroll: true });
    this.surface.setPointerCapture(event.pointerId);
    const from = this.pointOf(event);
    const start = { from, last: from, began: false };
    const grip = this.gripAt(from);
    const box = this.sheet?.selected;
    if (event.button === 1 || event.shiftKey) this.drag = { ...start, kind: "pan" };
    else if (this.stage.drawing) this.drag = { ...start, kind: "draw" };
    else if (!grip || !this.sheet || box === undefined) this.drag = { ...start, kind: "pan" };
    else this.drag = { ...start, kind: "move", box, grip, start: this.sheet.box(box), sent: false };
  }

  private pull(drag: Drag, event: PointerEvent): void {
    const { camera, line } = this.stage;
    const to = this.pointOf(event);
    const shift: Point = [to[0] - drag.from[0], to[1] - drag.from[1]];
    drag.began ||= Math.hypot(...shift) > 3;
    if (!drag.began) return;
    this.hovered = undefined;
    if (drag.kind === "move") {
      const moved = drag.start.map((value, at) => value + (drag.grip[at] ? (shift[at % 2] ?? 0) / camera.scale : 0));
      const corners = ordered(moved as Box);
      this.sketch = corners;
      this.moves.send(() => {
        const continues = drag.sent;
        drag.sent = true;
        return line.request("move", { box: drag.box, corners, continues });
      });
    } else if (drag.kind === "draw") {
      this.sketch = [...camera.toPicture(drag.from), ...camera.toPicture(to)];
    } else {
      camera.pan([to[0] - drag.last[0], to[1] - drag.last[1]]);
    }
    drag.last = to;
    this.repaint(false);
  }

  private release(event: PointerEvent): void {
    const { drag, sketch } = this;
    this.drag = undefined;
    if (drag && !drag.began) this.click(this.pointOf(event));
    else if (drag?.kind === "draw" && sketch) this.stage.line.send("draw", { corners: ordered(sketch) });
    this.settle();
  }

  private settle(): void {
    if (this.drag || this.moves.busy) return;
    this.sketch = undefined;
    this.repaint(false);
  }

  /** Clicking the same spot again goes on to the next box there. */
  private click(point: Point): void {
    const boxes = this.boxesAt(point);
    const again = this.lastClick && Math.hypot(point[0] - this.lastClick[0], point[1] - this.lastClick[1]) < 3;
    const next = again ? boxes.indexOf(this.sheet?.selected ?? -1) + 1 : 0;
    this.lastClick = point;
    this.stage.line.send("select", { box: boxes[next] ?? null });
  }

  /** The wheel scrolls the notebook until the view has been clicked. A pinch comes with Ctrl, and always zooms. */
  private wheel(event: WheelEvent): void {
    if (!event.ctrlKey && !event.metaKey && !this.stage.root.contains(document.activeElement)) return;
    event.preventDefault();
    const pixels = Math.max(Math.min(event.deltaY * (event.deltaMode ? 30 : 1), 120), -120);
    const pinch = event.ctrlKey && Math.abs(pixels) < 40;
    this.stage.camera.zoom(Math.exp(-pixels * (pinch ? 0.01 : 0.0025)), this.pointOf(event));
  }
}

function cursorFor([left, top, right, bottom]: Grip): string {
  if (left && right) return "move";
  return `${top ? "n" : bottom ? "s" : ""}${left ? "w" : right ? "e" : ""}-resize`;
}
