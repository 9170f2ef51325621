/** The drawing. Only what is on screen is in the SVG. */
import { fill, html, svg } from "../dom";
import { Camera } from "./camera";
import { Layer } from "./layer";
import {
  type Box,
  centreX,
  centreY,
  type Edge,
  edgeBounds,
  isNode,
  least,
  type Marks,
  overlap,
  padded,
  type Rect,
  type Scene,
  union,
} from "./scene";
import { boxElement, distantElements, edgeElement, labelElement } from "./shapes";

/** Below this scale text is too small to read, and boxes are drawn as plain blocks. */
const DISTANT_SCALE = 0.36;

export class Canvas {
  readonly camera = new Camera(() => this.redraw());
  readonly element: HTMLElement;
  /** Called after each frame. */
  onDrawn = () => {};
  matches = new Set<number>();

  protected readonly edges = new Layer<Edge>("data-edge");
  protected readonly labels = new Layer<Edge>("data-edge");
  protected readonly boxes = new Layer<Box>("data-box");
  private readonly distant = svg("g");
  protected readonly world = svg(
    "g",
    { transform: "translate(0 0) scale(1)" },
    this.distant,
    this.edges.element,
    this.labels.element,
    this.boxes.element,
  );
  private readonly resizes = new ResizeObserver(() => this.resize());
  /** Where the camera last was in each graph that has been on show. */
  private readonly visited = new Map<string, { x: number; y: number; scale: number }>();
  private edgeRects: Rect[] = [];
  private placed = false;
  private frame = 0;
  /** Read only on a resize: reading styles or sizes while drawing makes the browser lay the page out twice. */
  private font = "";

  constructor(
    public scene: Scene,
    public marks: Marks,
  ) {
    const label = "Graph. Arrow keys move the selection, Enter opens it, and slash searches.";
    this.element = html(
      "div",
      { class: "ops-canvas", tabindex: 0, role: "application", "aria-label": label },
      svg("svg", { "aria-hidden": "true" }, this.world),
    );
    this.measure();
    this.resizes.observe(this.element);
  }

  update(scene: Scene, marks: Marks): void {
    const refocused = marks.focusCount !== this.marks.focusCount;
    if (scene !== this.scene) this.changeScene(scene, refocused ? marks.focus : null);
    this.marks = marks;
    if (!this.placed) return;
    if (refocused) this.revealFocus();
    // Left to the frame, it would come after the browser has laid the other views out, and cost a second layout.
    this.redraw();
    queueMicrotask(() => this.drawIfDue());
  }

  /** A point of the page in the scene's coordinates. */
  pointAt(clientX: number, clientY: number): [x: number, y: number] {
    const { left, top } = this.element.getBoundingClientRect();
    const { view, scale } = this.camera;
    return [view.x + (clientX - left) / scale, view.y + (clientY - top) / scale];
  }

  /** The box under a point of the page, give or take a few pixels. */
  boxAt(clientX: number, clientY: number): Box | undefined {
    const [x, y] = this.pointAt(clientX, clientY);
    return this.scene.boxes.findLast((box) =>
      overlap(box, padded({ x, y, width: 0, height: 0 }, 2 / this.camera.scale)),
    );
  }

  redraw(): void {
    this.frame ||= requestAnimationFrame(() => this.drawIfDue());
  }

  private drawIfDue(): void {
    if (!this.frame) return;
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    if (this.placed) this.draw();
  }

  close(): void {
    this.resizes.disconnect();
    cancelAnimationFrame(this.frame);
  }

  /** The scene has changed. */
  protected refresh(): void {
    for (const layer of [this.edges, this.labels, this.boxes]) layer.outdate();
    this.measure();
    this.redraw();
  }

  /** For a subclass to add to a box's element. */
  protected decorate(element: SVGGElement, _box: Box): SVGGElement {
    return element;
  }

  private measure(): void {
    this.edgeRects = this.scene.edges.map(edgeBounds);
    this.camera.bounds = union([...this.scene.boxes, ...this.edgeRects]);
  }

  private resize(): void {
    const { clientWidth, clientHeight } = this.element;
    // A view has no size until it is in the page, nor while its tab is hidden.
    if (!clientWidth || !clientHeight) return;
    this.font = getComputedStyle(this.element).fontFamily;
    this.camera.resize(clientWidth, clientHeight, this.scene.boxes[this.marks.focus ?? -1]);
    if (!this.placed) {
      this.placed = true;
      this.camera.home(this.scene.boxes);
      this.revealFocus();
    }
    this.redraw();
  }

  protected revealFocus(): void {
    const box = this.scene.boxes[this.marks.focus ?? -1];
    if (box) this.camera.reveal(box);
  }

  private changeScene(scene: Scene, focus: number | null): void {
    const { camera, scene: old } = this;
    const [was, now] = [JSON.stringify(old.path), JSON.stringify(scene.path)];
    this.visited.set(was, { x: camera.x, y: camera.y, scale: camera.scale });
    this.scene = scene;
    this.matches = new Set();
    const view = camera.view;
    this.refresh();
    if (!this.placed) return;

    // An edit leaves the boxes where they were, and so the camera stays too, unless it would look at nothing.
    const wasLaidOut = !old.arrangement && !old.boxes.some((box) => box.kind === "fold");
    if (was === now && scene.arrangement && (scene.arrangement === old.arrangement || wasLaidOut)) {
      if (!scene.boxes.some((box) => overlap(box, view))) camera.home(scene.boxes);
      return;
    }

    const visited = this.visited.get(now);
    const shrunkToFit =
      (scene.arrangement || scene.boxes.length < old.boxes.length) &&
      camera.bounds.height * camera.scale < camera.height;
    if (!visited || (was === now && shrunkToFit)) {
      camera.home(scene.boxes);
    } else if (was !== now) {
      camera.scale = visited.scale;
      camera.moveTo(visited.x, visited.y);
    } else {
      // Folding moves everything, so one node is held where it is on screen.
      const seen = old.boxes.filter((box) => isNode(box) && overlap(box, view));
      const focused = scene.boxes[focus ?? -1];
      const before = (focused && counterpart(seen, focused)) ?? least(seen, (box) => box.y);
      const after = before && counterpart(scene.boxes, before);
      if (before && after)
        camera.moveTo(camera.x + centreX(after) - centreX(before), camera.y + centreY(after) - centreY(before));
      else camera.home(scene.boxes);
    }
  }

  private draw(): void {
    const { view, scale } = this.camera;
    const { boxes, edges } = this.scene;
    const [left, top] = [Math.round(-view.x * scale), Math.round(-view.y * scale)];
    // A new `transform` attribute would make the browser lay out every text again.
    const transforms = this.world.transform.baseVal;
    const { e, f } = transforms.getItem(0).matrix;
    if (e !== left || f !== top) transforms.getItem(0).setTranslate(left, top);
    if (transforms.getItem(1).matrix.a !== Math.fround(scale)) transforms.getItem(1).setScale(scale, scale);
    const near = padded(view, 80);
    const seenBoxes = indicesWithin(boxes, near);
    const seenEdges = indicesWithin(this.edgeRects, near);
    const isDistant = scale < DISTANT_SCALE;
    const { font } = this;

    fill(this.distant, ...(isDistant ? this.distantParts(at(boxes, seenBoxes), at(edges, seenEdges)) : []));
    const [nearBoxes, nearEdges] = isDistant ? [[], []] : [seenBoxes, seenEdges];
    this.boxes.show(boxes, nearBoxes, (box, index) => this.decorate(boxElement(box, index, font), box));
    this.edges.show(edges, nearEdges, edgeElement);
    this.labels.show(edges, nearEdges, (edge, index) => edge.label && labelElement(edge, index));
    this.mark();
    this.onDrawn();
  }

  private distantParts(boxes: Box[], edges: Scene["edges"]): SVGElement[] {
    const marked = at(this.scene.boxes, [this.marks.selected ?? -1, this.marks.run?.box ?? -1]);
    const rings = marked.map((box) => svg("rect", { class: "ops-far-ring", ...padded(box, 3 / this.camera.scale) }));
    return [...distantElements(boxes, edges), ...rings];
  }

  protected mark(): void {
    const { selected, tensor, run, breakpoints, canRun } = this.marks;
    this.element.classList.toggle("ops-can-run", canRun);
    for (const [index, { classList }] of this.boxes.shown) {
      const box = this.scene.boxes[index];
      if (!box) continue;
      const isCurrent = index === run?.box;
      classList.toggle("ops-selected", index === selected || (!isNode(box) && box.name === tensor));
      classList.toggle("ops-reader", this.marks.readers.includes(index));
      classList.toggle("ops-match", this.matches.has(index));
      classList.toggle("ops-breakpoint", breakpoints.includes(index));
      classList.toggle("ops-current", isCurrent);
      classList.toggle("ops-done", isCurrent && run.done);
      classList.toggle("ops-failed", isCurrent && run.error !== null);
      classList.toggle("ops-ahead", (box.first ?? -1) > (run?.position ?? Infinity));
    }
    for (const [index, { classList }] of [...this.edges.shown, ...this.labels.shown]) {
      const edge = this.scene.edges[index];
      classList.toggle("ops-selected", tensor !== null && Boolean(edge?.tensors.includes(tensor)));
      classList.toggle("ops-adjacent", edge?.from === selected || edge?.to === selected);
    }
  }
}

function indicesWithin(rects: Rect[], area: Rect): number[] {
  return rects.flatMap((rect, index) => (overlap(rect, area) ? [index] : []));
}

function at<Item>(items: Item[], indices: number[]): Item[] {
  return indices.flatMap((index) => items[index] ?? []);
}

/** The smallest of `boxes` that holds the first node of a box from another scene. */
function counterpart(boxes: Box[], { first = -1 }: Box): Box | undefined {
  const holders = boxes.filter((box) => (box.first ?? Infinity) <= first && first <= (box.last ?? -1));
  return least(holders, (box) => (box.last ?? 0) - (box.first ?? 0));
}
