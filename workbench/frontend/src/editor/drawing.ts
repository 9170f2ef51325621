/** The graph view's canvas, with ports, a selection of many boxes, and a layer for the gesture under way. */
import { fill, html, svg } from "../dom";
import { Canvas } from "../graph/canvas";
import { type Box, edgeBounds, least, overlap, padded, type Rect, type Scene } from "../graph/scene";
import type { EditMarks, Point, Wire, WiredBox } from "./messages";
import { curve, distanceTo, endOf, nearestSocket, type Side, type Socket, socketsOf, startOf } from "./wires";

const CALLOUT = { width: 250, height: 160 };

export class Drawing extends Canvas {
  declare marks: EditMarks;
  mendable = new Set<string>();
  /** The wire that a dragged op would land on. */
  target: Wire | undefined;
  private readonly callouts = svg("g", { class: "ops-passive" });
  private readonly overlay = svg("g", { class: "ops-passive" });
  /** How many changes of the selection are on their way to Python. Until they are answered, its marks lag. */
  unanswered = 0;
  private latest: EditMarks;

  constructor(scene: Scene, marks: EditMarks) {
    super(scene, marks);
    this.latest = marks;
    this.world.append(this.callouts, this.overlay);
    this.camera.slack = 0.45;
    this.element.setAttribute("aria-label", "Canvas. The question mark lists the keys.");
  }

  /** A subgraph is only on show. */
  get isEditable(): boolean {
    return !this.scene.path.length;
  }

  get chosen(): WiredBox[] {
    return this.marks.chosen.flatMap((index) => this.scene.boxes[index] ?? []);
  }

  override update(scene: Scene, marks: EditMarks): void {
    const { chosen, selected, wire } = this.marks;
    this.latest = marks;
    super.update(
      scene,
      this.unanswered && scene === this.scene ? Object.assign({}, marks, { chosen, selected, wire }) : marks,
    );
  }

  answered(): void {
    this.unanswered--;
    this.update(this.scene, this.latest);
  }

  socketAt(point: Point, sides: Side[], pixels: number): Socket | undefined {
    return nearestSocket(this.scene.boxes, sides, point, pixels / Math.max(this.camera.scale, 1));
  }

  wireAt(point: Point, reach: number): Wire | undefined {
    const spot = padded({ x: point[0], y: point[1], width: 0, height: 0 }, reach);
    const near = this.scene.edges.filter((edge) => overlap(edgeBounds(edge), spot));
    return least(near, ({ path }) => (distanceTo(path, point) <= reach ? distanceTo(path, point) : Infinity));
  }

  wireInto(box: Box, slot: number): Wire | undefined {
    return this.scene.edges.find((edge: Wire) => this.scene.boxes[edge.to] === box && edge.slot === slot);
  }

  /** Move boxes on screen only. Python's next scene has the last word. */
  shift(boxes: Box[], dx: number, dy: number): void {
    const moving = new Set(boxes);
    for (const box of boxes) Object.assign(box, { x: box.x + dx, y: box.y + dy });
    const moved = ([x, y]: Point, moves: boolean): Point => (moves ? [x + dx, y + dy] : [x, y]);
    for (const edge of this.scene.edges) {
      const [tail, head] = [edge.from, edge.to].map((index) => moving.has(this.scene.boxes[index] as Box));
      if (tail && head) edge.path = edge.path.map((value, at) => value + (at % 2 ? dy : dx));
      else if (tail || head) edge.path = curve(moved(startOf(edge.path), !!tail), moved(endOf(edge.path), !!head));
      if (tail && edge.label) edge.label = [edge.label[0], edge.label[1] + dx, edge.label[2] + dy];
    }
    this.refresh();
  }

  /** What the gesture under way shows: a loose wire, the name of a port, or a selection box. */
  preview({ wire, socket, area }: { wire?: [Point, Point]; socket?: Socket; area?: Rect }): void {
    const path = wire && curve(...wire);
    fill(
      this.overlay,
      path && svg("path", { class: "ops-loose", d: `M${path.slice(0, 2).join(" ")}C${path.slice(2).join(" ")}` }),
      socket && portLabel(socket),
      area && svg("rect", { class: "ops-area", ...area }),
    );
  }

  protected override decorate(element: SVGGElement, box: WiredBox): SVGGElement {
    for (const { side, slot, port, at } of [...socketsOf(box, "ins"), ...socketsOf(box, "outs")]) {
      const [name, x, state] = port;
      const y = at[1] - box.y;
      const isFaulty = side === "ins" && box.faults?.includes(slot);
      const attributes = {
        class: `ops-port ops-port-${state}${isFaulty ? " ops-port-fault" : ""}`,
        [`data-${side === "ins" ? "in" : "out"}`]: name,
      };
      element.append(
        state === "weight"
          ? svg("rect", { ...attributes, x: x - 3, y: y - 3, width: 6, height: 6, rx: 1 })
          : svg("circle", { ...attributes, cx: x, cy: y, r: state === "spare" ? 3 : 4 }),
      );
    }
    return element;
  }

  protected override mark(): void {
    super.mark();
    const { chosen, wire, dropped } = this.marks;
    const [picked, gone] = [new Set(chosen), new Set(dropped)];
    for (const [index, { classList }] of this.boxes.shown) {
      const box = this.scene.boxes[index];
      if (this.isEditable) classList.toggle("ops-selected", picked.has(index));
      classList.toggle("ops-dropped", gone.has(index));
      classList.toggle("ops-mendable", box?.kind === "op" && this.mendable.has(box.name));
    }
    for (const [index, { classList }] of [...this.edges.shown, ...this.labels.shown]) {
      const edge: Wire | undefined = this.scene.edges[index];
      if (wire) classList.toggle("ops-selected", edge?.to === wire[0] && edge.slot === wire[1]);
      classList.toggle("ops-target", edge === this.target);
      classList.toggle("ops-dropped", gone.has(edge?.to ?? -1) || gone.has(edge?.from ?? -1));
    }
    this.explain();
  }

  /** A box that is on screen stays where it is, since the pointer may be on its way to it. */
  protected override revealFocus(): void {
    const box = this.scene.boxes[this.marks.focus ?? -1];
    const { x, y, width, height } = this.camera.view;
    const isSeen =
      box && box.x >= x && box.y >= y && box.x + box.width <= x + width && box.y + box.height <= y + height;
    if (!isSeen || this.camera.scale < 0.45) super.revealFocus();
  }

  /** One reason at a time is spelt out beside its connection: the selected box's, or else the first on screen. */
  private explain(): void {
    const indices = [...this.marks.chosen, ...[...this.boxes.shown.keys()].sort((a, b) => a - b)];
    const boxes = indices.flatMap((index): WiredBox[] => this.scene.boxes.slice(index, index + 1));
    const box = boxes.find((each) => each.faults && overlap(each, this.camera.view));
    if (!box) return void fill(this.callouts);
    const { view } = this.camera;
    const [right, left] = [view.x + view.width - box.x - box.width - 20, box.x - view.x - 20];
    const isRight = right >= Math.min(CALLOUT.width, left);
    const width = Math.max(Math.min(CALLOUT.width, isRight ? right : left), 150);
    const frame = { ...CALLOUT, width, x: isRight ? box.x + box.width + 14 : box.x - width - 14, y: box.y - 12 };
    fill(this.callouts, svg("foreignObject", frame, html("div", { class: "ops-callout" }, box.problem)));
  }
}

function portLabel({ box, side, port: [name, , state], at: [x, y] }: Socket): SVGGElement {
  const words = { wired: "", weight: " · weight", needed: "", spare: " · optional" };
  const text = box.kind === "op" ? name + words[state] : "";
  const [width, top] = [text.length * 6.2 + 10, side === "ins" ? y - 25 : y + 9];
  return svg(
    "g",
    { class: "ops-port-label" },
    svg("circle", { cx: x, cy: y, r: 6 }),
    text && svg("rect", { x: x - width / 2, y: top, width, height: 16, rx: 3 }),
    text && svg("text", { x, y: top + 11.5 }, text),
  );
}
