/** What the user can do on the canvas, on top of the graph view's actions. */
import { Actions, type Direction } from "../graph/actions";
import { type Box, centreX, centreY, type GraphChannel, least } from "../graph/scene";
import { ignoreShown } from "../messages";
import type { Drawing } from "./drawing";
import { type Entry, isStub, type Line, type Point, placeOf, type Wire } from "./messages";
import { type Socket, socketsOf } from "./wires";

const AXES: Record<Direction, Point> = { up: [0, -1], down: [0, 1], left: [-1, 0], right: [1, 0] };
const NUDGE = 12;

export class Edits extends Actions {
  /** Where the pointer is, while it is over the canvas. */
  pointer: Point | null = null;
  /** Where the wire that the keyboard is drawing starts. */
  source: Socket | undefined;
  /** Whether moving the selection by key adds to it. */
  extending = false;
  cancelDrag = () => {};
  onMode = () => {};
  onRename = () => {};

  constructor(
    readonly line: Line,
    private readonly drawing: Drawing,
  ) {
    super(line as unknown as GraphChannel, drawing);
  }

  override get selected(): Box | undefined {
    return this.drawing.isEditable ? this.drawing.chosen.at(-1) : super.selected;
  }

  override pickBox(box: Box): void {
    if (this.drawing.isEditable && !isStub(box)) this.choose([box], this.extending ? "add" : "only");
    else super.pickBox(box);
  }

  override open(box: Box | undefined): void {
    if (box && this.drawing.isEditable && !isStub(box) && box.opens === undefined) this.onRename();
    else super.open(box);
  }

  /** Boxes may be unconnected, so where no wire leads on, the nearest box in that direction is next. */
  override move(direction: Direction): void {
    const start = this.selected;
    const [ax, ay] = AXES[direction];
    const nearest = (from: Box) =>
      least(this.solid, (box) => {
        const [dx, dy] = [centreX(box) - centreX(from), centreY(box) - centreY(from)];
        const along = dx * ax + dy * ay;
        return along > 8 ? along + 2 * Math.abs(dx * ay + dy * ax) : Infinity;
      });
    const next = (this.source ? undefined : this.neighbour(direction)) ?? (start && nearest(start));
    if (next) this.pickBox(next);
  }

  /** The next box in run order, or the one before. */
  cycle(by: number): void {
    const { solid } = this;
    const at = this.selected ? solid.indexOf(this.selected) : Math.min(-by, 0);
    const next = solid.at((at + by) % solid.length);
    if (next) this.pickBox(next);
  }

  choose(boxes: Box[], how: "only" | "add" | "toggle"): void {
    const { drawing } = this;
    // The next key may come before Python's answer.
    const indices = boxes.map((box) => drawing.scene.boxes.indexOf(box));
    if (how !== "toggle") {
      const kept = how === "add" ? drawing.marks.chosen.filter((index) => !indices.includes(index)) : [];
      drawing.marks = { ...drawing.marks, chosen: [...kept, ...indices], selected: indices.at(-1) ?? null, wire: null };
      drawing.redraw();
    }
    drawing.unanswered++;
    const answer = this.line.request("choose_boxes", { places: boxes.map(placeOf), how });
    answer.catch(ignoreShown).finally(() => drawing.answered());
    this.showWire();
  }

  chooseAll(): void {
    this.choose(this.solid, "only");
  }

  chooseWire(head: Box, slot: number): void {
    this.line.send("choose_wire", { into: { place: placeOf(head), slot } });
  }

  /** Each of the wires into the selected box in turn. */
  nextWire(): void {
    const { scene, marks } = this.drawing;
    const index = marks.wire?.[0] ?? marks.chosen.at(-1);
    const slots = scene.edges
      .flatMap((edge: Wire) => (edge.to === index ? (edge.slot ?? []) : []))
      .sort((a, b) => a - b);
    const [head, slot] = [scene.boxes[index ?? -1], slots.find((each) => each > (marks.wire?.[1] ?? -1)) ?? slots[0]];
    if (head && slot !== undefined) this.chooseWire(head, slot);
  }

  /** By key: on the selected wire, or after the selected box, or else in the middle of the view. */
  add({ op, domain }: Entry): void {
    const { view } = this.drawing.camera;
    const at: Point = [centreX(view), view.y + (this.drawing.scene.boxes.length ? view.height / 2 : 40)];
    this.line.send("add", { op, domain, at, attach: true });
  }

  insert(op: string, domain: string, at: Point, wire: Wire): void {
    const head = this.drawing.scene.boxes[wire.to];
    const into = head && wire.slot !== undefined ? { place: placeOf(head), slot: wire.slot } : null;
    this.line.send("insert", { op, domain, at, tensor: wire.tensors[0], into });
  }

  nudge(direction: Direction): void {
    const [x, y] = AXES[direction];
    this.line.send("move", { places: null, by: [x * NUDGE, y * NUDGE], snap: false });
  }

  /** Start a wire at the selected box, go on to its next output, or end the wire at another box. */
  connect(): void {
    const box = this.selected;
    if (this.source && box && !this.isSource(box)) {
      this.plugInto(null);
      return;
    }
    const sockets = box ? socketsOf(box, "outs") : [];
    this.source = sockets[((this.source?.slot ?? -1) + 1) % sockets.length];
    this.extending = false;
    this.showWire();
  }

  plugInto(slot: number | null): void {
    const [source, box] = [this.source, this.selected];
    if (!source || !box || this.isSource(box)) return;
    const target = { place: placeOf(box), slot };
    this.line.send("connect", { source: { place: placeOf(source.box), slot: source.slot }, target });
    this.cancel();
  }

  toggleExtending(): void {
    this.extending = !this.extending;
    this.onMode();
  }

  cancel(): void {
    this.cancelDrag();
    this.source = undefined;
    this.extending = false;
    this.showWire();
  }

  private get solid(): Box[] {
    return this.drawing.scene.boxes.filter((box) => !isStub(box));
  }

  private isSource(box: Box): boolean {
    return box.kind === this.source?.box.kind && box.name === this.source.box.name;
  }

  private showWire(): void {
    const [source, box] = [this.source, this.selected];
    const sockets = source && box && !this.isSource(box) ? socketsOf(box, "ins") : [];
    const end = sockets.find(({ port }) => port[2] === "needed") ?? sockets[0];
    this.drawing.preview({ wire: source && end && [source.at, end.at], socket: end ?? source });
    this.onMode();
  }
}
