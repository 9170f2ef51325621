/** What `views/boxes/messages.py` sends, and the commands of `views/boxes/widget.py`. */

import type { FileCommands } from "../input/messages";
import { aligned, type Channel } from "../messages";

export type Box = [x0: number, y0: number, x1: number, y1: number];
export type Point = [x: number, y: number];

export const [KEPT, REMOVED, UNDER_THRESHOLD, PAST_MAXIMUM] = [0, 1, 2, 3] as const;
/** While the algorithm is played: a box whose turn has not come. */
export const WAITING = 4;

export interface Settings {
  iou_threshold: number;
  score_threshold: number | null;
  max_output: number | null;
  max_per_class: number | null;
  class_agnostic: boolean;
  box_format: string;
  rules: string;
  soft: string | null;
  sigma: number;
  eta: number;
}

export interface Placement {
  normalized: boolean;
  input_size: Point | null;
  letterbox: string | null;
}

export type Changes = Partial<Settings & Placement>;
export type Axis = "iou_threshold" | "score_threshold";

export interface Scene {
  pictureSize: Point | null;
  corners: DataView;
  /** Each box's place in `classes`. */
  members: DataView;
  classes: { name: string; colour: number }[];
  scoreRange: Point;
}

export interface Side {
  settings: Settings;
  summary: string;
  fates: DataView;
  counts: number[];
  kept: DataView;
  scores: DataView;
  order: DataView | null;
  why: string | null;
  rival: { box: number; iou: string } | null;
  victims: number[];
}

export interface Selected {
  box: number;
  row: number | null;
  values: string[];
  columns: string[];
  score: string;
  label: string | null;
  className: string | null;
}

export interface Shown {
  sides: [Side, ...Side[]];
  differences: DataView;
  selected: Selected | null;
  step: number | null;
  hasClasses: boolean;
  placement: Placement;
  /** Whether a head made the boxes, so that their format and units are no settings. */
  isDecoded: boolean;
  /** Words on the best score, if no box passes. */
  shortfall: string;
  doubts: { text: string; remedies: Record<string, Changes> }[];
  rules: Record<string, string>;
  formats: Record<string, string>;
  visible: number[];
  canUndo: boolean;
  /** Changes whenever the boxes do. */
  revision: number;
  /** Changes when they are other boxes altogether. The view is then fitted anew. */
  subject: number;
}

/** In a workbench: where the boxes come from. While `lacking` is set there are none, and it says why. */
export interface Source {
  pickers: { name: string; label: string; options: [string, string][]; value: string }[];
  fields: HeadField[];
  assumptions: string[];
  note: string;
  lacking: { title: string; text: string; offer: string } | null;
}

/** A setting of the head that decodes the outputs. Without `options` it is typed. */
export interface HeadField {
  name: string;
  label: string;
  help: string;
  options: [string, string][] | null;
  text: string;
  isGiven: boolean;
}

/** The usual preprocessings, the best first. */
export interface Trial {
  busy: boolean;
  results: { title: string; best: string; passes: boolean }[];
}

export interface OpenFile {
  titles: string[];
  images: [id: string, title: string][];
  image: string;
  assumptions: string[];
  /** Those that have no role, or got it from the user. */
  columns: string[];
  assigned: Record<string, string>;
}

export interface State {
  _file: OpenFile | null;
  _image: DataView;
  _scene: Scene;
  _shown: Shown;
  _source: Source | null;
  _code?: string;
  _trial?: Trial | null;
}

type Does<Args> = { args: Args; reply: null };

export interface Commands extends FileCommands {
  assign_column: Does<{ role: string; column: string }>;
  choose_image: Does<{ image: string }>;
  adjust: Does<{ side: number; changes: Changes }>;
  split: Does<{ on: boolean }>;
  select: Does<{ box: number | null }>;
  reveal: Does<{ fate: number; on: boolean }>;
  play: Does<{ step: number | null; side: number }>;
  curves: { args: { against: Axis }; reply: Point[][] };
  draw: Does<{ corners: Box }>;
  move: Does<{ box: number; corners: Box; continues: boolean }>;
  retype: Does<{ box: number; field: number | string; text: string }>;
  delete: Does<{ box: number }>;
  undo: Does<object>;
  png: Does<object>;
  choose: Does<{ name: string; value: string }>;
  fetch: Does<object>;
  set_head: Does<{ name: string; text: string }>;
  try_preprocessings: Does<object>;
  use_preprocessing: Does<{ place: number }>;
}

export type Line = Channel<Commands, State>;

export const floats = (buffer: DataView) => new Float32Array(aligned(buffer));
export const integers = (buffer: DataView) => new Int32Array(aligned(buffer));
export const bytes = (buffer: DataView) => new Uint8Array(aligned(buffer));
