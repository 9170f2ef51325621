/** What `views/quantisation/widget.py` shows and takes. */

import type { Channel } from "../messages";

export type Interval = [low: number, high: number];

export interface Row {
  layer: string;
  label: string;
  gain: string;
  /** Of the greatest gain. */
  part: number;
  weights: number | null;
  activations: number | null;
  cause: string;
  changed: boolean;
}

export interface Report {
  rows: Row[];
  before: number;
  now: number;
  share: number;
  changes: number;
  last: string;
  samples: number;
  heldBack: boolean;
  notes: string[];
  writable: boolean;
}

export interface Plots {
  title: string;
  span: Interval;
  range: Interval | null;
  counts: number[];
  channels: Interval[];
}

export interface Detail {
  layer: string;
  causes: string[];
  changes: string[];
  remedies: [remedy: string, caption: string][];
  plots: Plots[];
}

export interface State {
  _report: Report | null;
  _detail: Detail | null;
  _working: string;
  _failure: string;
  _outdated: boolean;
}

interface Commands {
  study: { args: { original: string; samples: string }; reply: null };
  cancel: { args: object; reply: null };
  pick: { args: { layer: string }; reply: null };
  attempt: { args: { layer: string; remedy: string }; reply: null };
  repair: { args: { min_sqnr: number }; reply: null };
  undo: { args: object; reply: null };
  save: { args: object; reply: string };
}

export type Line = Channel<Commands, State>;
