/** Which part of the scene is on screen. */
import { type Box, centreX, centreY, isNode, least, overlap, padded, type Rect, union } from "./scene";

const MARGIN = 22;
const LARGEST_SCALE = 2.5;
const READABLE_SCALE = 0.75;

export class Camera {
  /** The scene's point at the middle of the screen's top edge, which stays put when the screen is resized. */
  x = 0;
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  bounds: Rect = union([]);
  /** The share of the screen by which the graph may be pushed further aside, to make room for more. */
  slack = 0;

  constructor(private readonly moved: () => void) {}

  get view(): Rect {
    const [width, height] = [this.width / this.scale, this.height / this.scale];
    return { x: this.x - width / 2, y: this.y, width, height };
  }

  /** A `kept` box that was on screen is not cut off by a narrower one. */
  resize(width: number, height: number, kept?: Rect): void {
    const isAtRisk = kept && width < this.width && overlap(kept, this.view);
    [this.width, this.height] = [width, height];
    if (!isAtRisk) return;
    const play = Math.max((this.view.width - kept.width) / 2 - MARGIN, 0);
    this.x = Math.min(Math.max(this.x, centreX(kept) - play), centreX(kept) + play);
  }

  /** Pan by screen pixels. Says whether anything moved, which it does not at the graph's end. */
  pan(dx: number, dy: number): boolean {
    const [x, y] = [this.x, this.y];
    this.moveTo(x + dx / this.scale, y + dy / this.scale);
    return x !== this.x || y !== this.y;
  }

  /** Zoom about a point of the screen. */
  zoom(factor: number, left = this.width / 2, top = this.height / 2): void {
    const before = this.scale;
    this.scale = Math.min(Math.max(before * factor, Math.min(this.fittingScale, 0.5)), LARGEST_SCALE);
    const shift = 1 / before - 1 / this.scale;
    this.moveTo(this.x + (left - this.width / 2) * shift, this.y + top * shift);
  }

  fit(): void {
    this.scale = Math.min(this.fittingScale, 1);
    this.centre(centreX(this.bounds), centreY(this.bounds));
  }

  /** The first nodes at a size that can be read, or the whole graph if it can be read whole. */
  home(boxes: Box[]): void {
    const first = least(boxes.filter(isNode), (box) => box.y);
    if (!first || this.fittingScale >= READABLE_SCALE) {
      this.fit();
      return;
    }
    const top = boxes.filter((box) => box.y < this.bounds.y + this.height);
    const span = padded(union(top), MARGIN);
    const fits = this.width / span.width >= READABLE_SCALE;
    this.scale = fits ? Math.min(this.width / span.width, 1) : 1;
    const start = least(top.filter(isNode), (box) => box.first ?? 0) ?? first;
    this.moveTo(centreX(fits ? span : start), this.bounds.y - MARGIN);
  }

  /** Move as little as it takes to show a box with its neighbours, or centre it if it is far off. */
  reveal(box: Rect): void {
    if (this.scale < 0.45) {
      this.scale = 1;
      this.centre(centreX(box), centreY(box));
      return;
    }
    const view = this.view;
    const shift = (start: number, size: number, seen: number, room: number, wish: number) => {
      const margin = Math.min(wish, (room - size) / 2);
      const needed = Math.min(start - margin - seen, 0) + Math.max(start + size + margin - seen - room, 0);
      return Math.abs(needed) > room / 3 ? start + size / 2 - seen - room / 2 : needed;
    };
    const dx = shift(box.x, box.width, view.x, view.width, 30);
    const dy = shift(box.y, box.height, view.y, view.height, 90);
    const highest = Math.min(this.y, this.bounds.y - MARGIN);
    const lowest = Math.max(this.y, this.bounds.y + this.bounds.height + MARGIN - view.height);
    this.moveTo(this.x + dx, Math.min(Math.max(this.y + dy, highest), lowest));
  }

  centre(x: number, y: number): void {
    this.moveTo(x, y - this.view.height / 2);
  }

  /** The graph cannot be pushed off the screen. */
  moveTo(x: number, y: number): void {
    const { bounds } = this;
    const { width, height } = this.view;
    const [across, down, half] = [width * this.slack, height * this.slack, height / 2];
    this.x = Math.min(Math.max(x, bounds.x - across), bounds.x + bounds.width + across);
    this.y = Math.min(Math.max(y, bounds.y - half - down), bounds.y + bounds.height - half + down);
    this.moved();
  }

  private get fittingScale(): number {
    const { width, height } = this.bounds;
    return Math.max(Math.min((this.width - 2 * MARGIN) / width, (this.height - 2 * MARGIN) / height), 1e-5);
  }
}
