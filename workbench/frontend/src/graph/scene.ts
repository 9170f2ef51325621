/** What Python sends and takes. `views/graph/scene.py`, `views/graph/details.py` and `views/graph/widget.py` make it. */
import type { Channel } from "../messages";

export type GraphPath = [node: string, body: string][];

export interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Box extends Rect {
  /** `from` and `to` are the stubs of an edge too long to draw; `far` is the box at its other end. */
  kind: "op" | "fold" | "input" | "output" | "outer" | "constant" | "missing" | "from" | "to";
  name: string;
  title: string;
  note?: string;
  colour?: string;
  shares?: [colour: string, share: number][];
  /** The places in run order of its first and last node. */
  first?: number;
  last?: number;
  problem?: string;
  highlight?: { tag: string; note: string };
  opens?: string;
  far?: number;
}

export interface Edge {
  from: number;
  to: number;
  tensors: [string, ...string[]];
  about: string;
  /** Cubic Béziers, as x, y, x, y… */
  path: number[];
  /** Whether the fault of the node that reads it is about this connection. */
  fault?: true;
  label?: [text: string, x: number, y: number];
}

export interface Scene {
  version: number;
  name: string;
  path: GraphPath;
  boxes: Box[];
  edges: Edge[];
  legend: { label: string; colour: string; families: string[] }[];
  /** In scenes that have the same number here, other than 0, a box moves only if the user has moved it. */
  arrangement: number;
  levels: number;
  depth: number | null;
  faults: number;
}

export interface Marks {
  selected: number | null;
  tensor: string | null;
  /** The boxes that read `tensor`, if it is a weight. */
  readers: number[];
  /** The box to bring into view whenever `focusCount` changes. */
  focus: number | null;
  focusCount: number;
  breakpoints: number[];
  canRun: boolean;
  /** `null` where there is no canvas to switch to. */
  editing: boolean | null;
  /** Words on a draft of this model, until the canvas has been opened. */
  leftWork: string;
  run: { box: number | null; position: number | null; done: boolean; error: string | null } | null;
}

export interface Row {
  label: string;
  text: string;
  link: "node" | "tensor" | "body" | "scope" | null;
  notes: string[];
}

export interface Details {
  kind: "graph" | "node" | "tensor" | "fold";
  title: string;
  name: string;
  sections: { title: string; rows: Row[] }[];
  colour: string | null;
  problem: string | null;
}

export interface State {
  _scene: DataView;
  _patch: DataView;
  _marks: Marks;
  _details: Details;
  _height: number;
}

type Command<Args, Reply = null> = { args: Args; reply: Reply };

export interface Commands {
  pick: Command<{ kind: "node" | "tensor" | null; name: string; path: GraphPath }>;
  pick_fold: Command<{ position: number }>;
  set_folded: Command<{ scope: string; folded: boolean }>;
  fold_to: Command<{ depth: number }>;
  open: Command<{ path: GraphPath }>;
  search: Command<
    { query: string; index: number | null },
    { count: number; index: number | null; boxes: number[]; version: number }
  >;
  resend: Command<object>;
  hide_notice: Command<object>;
  set_editing: Command<{ editing: boolean }>;
  next_fault: Command<object>;
  show_position: Command<object>;
  ask_stepper: Command<{ request: "toggle_breakpoint" | "run_to"; name: string; path: GraphPath }>;
}

export type GraphChannel = Channel<Commands, State>;

export const centreX = (rect: Rect) => rect.x + rect.width / 2;
export const centreY = (rect: Rect) => rect.y + rect.height / 2;
export const isNode = (box: Box) => box.first !== undefined;

export function overlap(a: Rect, b: Rect): boolean {
  return a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
}

export function padded(rect: Rect, by: number): Rect {
  return { x: rect.x - by, y: rect.y - by, width: rect.width + 2 * by, height: rect.height + 2 * by };
}

export function union(rects: Rect[]): Rect {
  if (!rects.length) return { x: 0, y: 0, width: 0, height: 0 };
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y, width, height } of rects) {
    left = Math.min(left, x);
    top = Math.min(top, y);
    right = Math.max(right, x + width);
    bottom = Math.max(bottom, y + height);
  }
  return { x: left, y: top, width: right - left, height: bottom - top };
}

/** A spline lies within the box around its control points. */
export function edgeBounds({ path }: Edge): Rect {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (let at = 0; at < path.length; at += 2) {
    left = Math.min(left, path[at] ?? 0);
    right = Math.max(right, path[at] ?? 0);
    top = Math.min(top, path[at + 1] ?? 0);
    bottom = Math.max(bottom, path[at + 1] ?? 0);
  }
  return { x: left, y: top, width: right - left, height: bottom - top };
}

export function pathData({ path }: Edge): string {
  return `M${path[0]} ${path[1]}C${path.slice(2).join(" ")}`;
}

export function least<Item>(items: Item[], cost: (item: Item) => number): Item | undefined {
  let [best, lowest]: [Item | undefined, number] = [undefined, Infinity];
  for (const item of items) {
    const value = cost(item);
    if (value < lowest) [best, lowest] = [item, value];
  }
  return best;
}
