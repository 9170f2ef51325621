/** What `views/inspector/widget.py` shows and takes. */

import type { FileCommands } from "../input/messages";
import type { Channel } from "../messages";

export type Role = "channels" | "rows" | "columns" | "fixed";

export interface Figures {
  numbers: { label: string; text: string; exact: string }[];
  zeros: number;
  nans: number;
  infs: number;
  histogram: number[];
  edges: [number, number];
}

/** `cells` are bytes: 0 to 252 for -1 to 1, then NaN and Inf. Each stands for a `block` of elements. */
export interface HeatMap {
  shape: [number, number];
  block: [number, number];
  cells: DataView;
}

export interface Maps {
  large: HeatMap;
  span: [number, number];
  labels: [string, string];
  /** The label of the palest colour: 0, or the zero point of quantised integers. */
  origin: string;
  first: number;
  pageSize: number;
  thumbnails: HeatMap[];
}

export interface Table {
  top: number;
  left: number;
  pageRows: number;
  pageColumns: number;
  cells: string[][];
}

/** Where there is a scale for each index along `axis`, these are the cursor's, and `range` spans them all. */
export interface Scales {
  scale: string;
  exactScale: string;
  zeroPoint: string;
  axis: number | null;
  range: string;
  clipped: number;
  ends: string;
}

/** One of `classes`, `mask` and `wave`, for one of the output's `rows`. */
export interface Answer {
  row: number;
  rows: number;
  remark: string;
  classes?: { label: number; name: string; score: number; value: string; index: number[] }[];
  mask?: { png: DataView; areas: { name: string; share: number; colour: string | null }[] };
  /** `envelope` has float32 pairs of the least and the greatest sample, as shares of `peak`. */
  wave?: { envelope: DataView; length: number; peak: string };
}

export interface Tensor {
  answerTitle: string | null;
  answer: Answer | null;
  type: string;
  shape: number[];
  roles: Role[];
  index: number[];
  /** For a tensor of a sequence, which one it is. */
  member: { at: number; count: number } | null;
  hasMap: boolean;
  sameScale: boolean;
  real: boolean;
  scales: Scales | null;
  figures: Figures | null;
  maps: Maps | null;
  table: Table | null;
}

export interface State {
  _shown: { name: string; note: string; tensor: Tensor | null };
}

interface Commands extends FileCommands {
  find: { args: { figure: string }; reply: null };
  look: {
    args: { tab?: "map" | "table" | "answer"; row?: number; same_scale?: boolean; columns?: number };
    reply: null;
  };
  show_real: { args: { real: boolean }; reply: null };
  show_member: { args: { at: number }; reply: null };
  go_to: { args: { index: string }; reply: null };
  set_role: { args: { axis: number; role: Role }; reply: null };
  set_layout: { args: { layout: string }; reply: null };
  probe: { args: { row: number; column: number; block: number[] }; reply: { index: number[]; text: string } | null };
  handle: { args: object; reply: string };
}

export type Line = Channel<Commands, State>;

export const sizeOf = (tensor: Tensor, role: Role) => tensor.shape[tensor.roles.indexOf(role)] ?? 1;
export const positionOf = (tensor: Tensor, role: Role) => tensor.index[tensor.roles.indexOf(role)] ?? 0;

/** Move the cursor along some axes, as far as they go. */
export function moveTo(line: Line, tensor: Tensor, positions: Map<number, number>): void {
  const index = tensor.shape.map((size, axis) => {
    const wanted = positions.get(axis) ?? tensor.index[axis] ?? 0;
    return Math.max(0, Math.min(size - 1, Math.trunc(wanted)));
  });
  line.send("go_to", { index: index.join(",") });
}

export function moveAlong(line: Line, tensor: Tensor, positions: Partial<Record<Role, number>>): void {
  const byAxis = Object.entries(positions).map(([role, at]) => [tensor.roles.indexOf(role as Role), at] as const);
  moveTo(line, tensor, new Map(byAxis));
}
