/** What the user can do to the graph, whether by pointer, key, toolbar or panel. */
import type { Canvas } from "./canvas";
import { type Box, centreX, centreY, type Details, type GraphChannel, least, overlap } from "./scene";

export type Direction = "up" | "down" | "left" | "right";

export class Actions {
  constructor(
    readonly channel: GraphChannel,
    private readonly canvas: Canvas,
  ) {}

  get selected(): Box | undefined {
    const { scene, marks } = this.canvas;
    return scene.boxes[marks.selected ?? -1];
  }

  pick(kind: "node" | "tensor" | null, name = ""): void {
    this.channel.send("pick", { kind, name, path: this.canvas.scene.path });
  }

  pickBox(box: Box): void {
    if (box.kind === "fold") this.channel.send("pick_fold", { position: box.first ?? 0 });
    else this.pick(box.kind === "op" ? "node" : "tensor", box.name);
  }

  /** Unfold a fold, go into a node's first subgraph, or follow a stub. */
  open(box: Box | undefined): void {
    const far = this.canvas.scene.boxes[box?.far ?? -1];
    if (far) this.pickBox(far);
    else if (box?.kind === "fold") this.setFolded(box.name, false);
    else if (box?.opens !== undefined) this.enter(box.name, box.opens);
  }

  enter(node: string, body: string): void {
    this.channel.send("open", { path: [...this.canvas.scene.path, [node, body]] });
  }

  /** Go up to the graph that is `depth` levels below the top. */
  leave(depth = this.canvas.scene.path.length - 1): void {
    if (depth >= 0) this.channel.send("open", { path: this.canvas.scene.path.slice(0, depth) });
  }

  setFolded(scope: string, folded: boolean): void {
    this.channel.send("set_folded", { scope, folded });
  }

  foldInnermost(details: Details): void {
    const scope = details.sections.flatMap(({ rows }) => rows).findLast((row) => row.link === "scope");
    if (scope) this.setFolded(scope.text, true);
  }

  askStepper(request: "toggle_breakpoint" | "run_to", box = this.selected): void {
    if (box?.kind !== "op" || !this.canvas.marks.canRun) return;
    this.channel.send("ask_stepper", { request, name: box.name, path: this.canvas.scene.path });
  }

  /** Up and down follow edges. Left and right go to the nearest box on that side. */
  move(direction: Direction): void {
    const next = this.neighbour(direction);
    if (next) this.pickBox(next);
  }

  protected neighbour(direction: Direction): Box | undefined {
    const { scene, marks, camera } = this.canvas;
    const index = marks.selected ?? (marks.tensor === null ? null : marks.focus);
    const start = scene.boxes[index ?? -1];
    const solid = scene.boxes.filter((box) => box.far === undefined);
    if (!start) return least(solid, (box) => (overlap(box, camera.view) ? box.y : Infinity));

    const [dx, dy] = [(box: Box) => centreX(box) - centreX(start), (box: Box) => centreY(box) - centreY(start)];
    const distance = (box: Box) => Math.abs(dx(box)) + 4 * Math.abs(dy(box));
    if (direction === "left" || direction === "right") {
      const side = solid.filter((box) => dx(box) * (direction === "left" ? -1 : 1) > start.width / 2);
      return least(side, (box) => (Math.abs(dy(box)) < camera.view.height ? distance(box) : Infinity));
    }
    const [here, there] = direction === "down" ? (["from", "to"] as const) : (["to", "from"] as const);
    const linked = scene.edges.filter((edge) => edge[here] === index).flatMap((edge) => scene.boxes[edge[there]] ?? []);
    return least(
      linked.map((box) => scene.boxes[box.far ?? -1] ?? box),
      distance,
    );
  }
}
