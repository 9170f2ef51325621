/** What `views/compare/widget.py` shows and takes. */

import type { HeatMap } from "../inspector/messages";
import type { Channel } from "../messages";

/** An SQNR as text, and its height in the plot, from 0 to 1. */
export type Level = [text: string, height: number | null];

export interface Row {
  name: string;
  /** Unlike that of any other row. */
  short: string;
  op: string;
  /** Empty if all is well. */
  verdict: string;
  /** An index into the report's `grades`, of which the first is the worst. */
  grade: number;
  own: Level;
  inherited: Level;
}

/** The rows of one layer: its own, and those of the nodes that quantise, cast or scale for it. */
export interface Layer {
  name: string;
  short: string;
  op: string;
  /** The other side's name for it, if that is another. */
  theirs: string;
  theirsShort: string;
  rows: number[];
  worst: number;
  /** The SQNR that the outputs would have if its rounding were the only loss. */
  effect: Level | null;
}

export type Tone = "good" | "bad" | "open" | "plain";

/** If it has a row, its subject is that row's name. */
export interface Statement {
  subject: string;
  text: string;
  row: number | null;
}

export interface Answer {
  question: string;
  text: string;
  tone: Tone;
  lines: Statement[];
}

export interface Report {
  against: string;
  tone: Tone;
  headline: string;
  scope: string;
  answers: Answer[];
  remarks: Statement[];
  layers: Layer[];
  unpaired: { text: string; names: string }[];
  stretches: number;
  reducible: boolean;
  grades: { label: string; colour: string }[];
  ticks: { text: string; height: number }[];
  rows: Row[];
}

export interface Element {
  index: string;
  values: [ours: string, theirs: string, difference: string];
  differs: boolean;
}

export interface Drawn {
  map: HeatMap;
  span: [number, number];
  labels: [string, string];
}

export interface Detail {
  row: number;
  pairing: string;
  hints: string[];
  stretch: number;
  inherited: boolean;
  figures: { label: string; text: string; help: string }[];
  shapes: [ours: string | null, theirs: string];
  maps: (Drawn | null)[] | null;
  values: Element[] | null;
  channel: number;
  channels: number;
  worst: Element | null;
}

/** What came of mending or exporting at a row, or at all suspects. */
export interface Outcome {
  row: number | null;
  good: boolean;
  title: string;
  text: string;
  code?: string;
  results: Statement[];
}

export interface Offer {
  name: string;
  note: string;
  obstacle: string | null;
}

export interface Choices {
  backends: Offer[];
  runtimes: Offer[];
  variables: Offer[];
  precisions: string[];
  layouts: string[];
}

export type Kind = "engine" | "path" | "variable";

export interface State {
  _report: Report | null;
  _detail: Detail | { row?: undefined };
  _outcome: Outcome | null;
  _working: { text: string; part: number | null } | null;
  _failure: string;
  _outdated: boolean;
}

interface Commands {
  choices: { args: object; reply: Choices };
  paths: { args: { typed: string }; reply: string[] };
  start: { args: { kind: Kind; name: string; precision: string | null; layout: string | null }; reply: null };
  again: { args: object; reply: null };
  cancel: { args: object; reply: null };
  pick: { args: { row: number }; reply: null };
  look: { args: { inherited?: boolean; channel?: number }; reply: null };
  probe: { args: { row: number; column: number; block: number[] }; reply: Element | null };
  mend: { args: { row: number | null }; reply: null };
  save: { args: { suffix: string }; reply: null };
  reduce: { args: object; reply: null };
  export: { args: { row: number }; reply: null };
}

export type Line = Channel<Commands, State>;

export const colourOf = (report: Report, row: Row) => report.grades[row.grade]?.colour;
