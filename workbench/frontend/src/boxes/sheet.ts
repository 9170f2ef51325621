/** One side's boxes, unpacked for drawing and picking. */

import {
  type Box,
  bytes,
  floats,
  integers,
  KEPT,
  type Point,
  type Scene,
  type Shown,
  type Side,
  WAITING,
} from "./messages";

export class Sheet {
  readonly corners: Float32Array;
  readonly members: Int32Array;
  readonly scores: Float32Array;
  readonly kept: Int32Array;
  readonly fates: Uint8Array;
  readonly differences: Int32Array;
  /** By fate, at this step of the algorithm. */
  readonly counts: number[];
  readonly selected: number | undefined;
  readonly visible: Set<number>;

  constructor(
    readonly scene: Scene,
    shown: Shown,
    readonly side: Side,
  ) {
    this.corners = floats(scene.corners);
    this.members = integers(scene.members);
    this.scores = floats(side.scores);
    this.fates = bytes(side.fates);
    if (side.order && shown.step !== null) {
      for (const box of integers(side.order).subarray(shown.step)) this.fates[box] = WAITING;
    }
    this.kept = integers(side.kept).filter((box) => this.fates[box] === KEPT);
    this.differences = integers(shown.differences).filter((box) => this.fates[box] !== WAITING);
    const counts = [0, 0, 0, 0, 0];
    for (const fate of this.fates) counts[fate] = (counts[fate] ?? 0) + 1;
    this.counts = counts;
    this.selected = shown.selected?.box;
    this.visible = new Set([...shown.visible, WAITING]);
  }

  /** With its corners in order. A box that is not finite has NaN or Inf among them, and is never on screen. */
  box(index: number): Box {
    const { corners } = this;
    const at = 4 * index;
    return ordered([corners[at] ?? NaN, corners[at + 1] ?? NaN, corners[at + 2] ?? NaN, corners[at + 3] ?? NaN]);
  }

  shows(box: number): boolean {
    return this.visible.has(this.fates[box] ?? -1);
  }

  classOf(box: number): { name: string; colour: number } {
    return this.scene.classes[this.members[box] ?? 0] ?? { name: "", colour: 0 };
  }

  label(box: number): string {
    return [this.classOf(box).name.slice(0, 30), this.scores[box]?.toFixed(2)].filter(Boolean).join(": ");
  }

  /** The boxes that a click may mean, the likeliest first: by their edges within `reach`, then by their insides. */
  under([x, y]: Point, reach: number): number[] {
    const hits: { box: number; cost: number }[] = [];
    for (let box = 0; box < this.fates.length; box++) {
      if (!this.shows(box) && box !== this.selected) continue;
      const [x0, y0, x1, y1] = this.box(box);
      const depth = Math.min(x - x0, x1 - x, y - y0, y1 - y) / reach;
      const size = (x1 - x0 + y1 - y0) / reach;
      if (!(depth >= -1 && Number.isFinite(size))) continue;
      // A kept box has a thicker line, and is what a click inside a cluster means.
      const kept = this.fates[box] === KEPT;
      const cost = depth <= 1 ? Math.abs(depth) - (kept ? 0.25 : 0) : (kept ? 3 : 4) - 1 / size;
      hits.push({ box, cost });
    }
    return hits.sort((a, b) => a.cost - b.cost).map(({ box }) => box);
  }

  /** What "fit" shows: the picture, or else the boxes on show with a margin. */
  extent(): Box {
    if (this.scene.pictureSize) return [0, 0, ...this.scene.pictureSize];
    let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
    const anyShown = this.fates.some((_, box) => this.shows(box));
    for (let box = 0; box < this.fates.length; box++) {
      const [x0, y0, x1, y1] = this.box(box);
      if ((anyShown && !this.shows(box)) || !Number.isFinite(x0 + y0 + x1 + y1)) continue;
      [left, top, right, bottom] = [Math.min(left, x0), Math.min(top, y0), Math.max(right, x1), Math.max(bottom, y1)];
    }
    if (left > right) return [0, 0, 100, 100];
    const margin = (Math.max(right - left, bottom - top) || 1) * (this.fates.length > 50 ? 0.05 : 0.15);
    return [left - margin, top - margin, right + margin, bottom + margin];
  }
}

export function ordered([x0, y0, x1, y1]: Box): Box {
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}
