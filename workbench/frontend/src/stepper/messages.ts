/** What `views/stepper/widget.py` shows and takes. */

import type { Channel } from "../messages";

export type Path = [node: string, body: string][];
export type Move =
  "step" | "half" | "into" | "out" | "back" | "continue" | "skip" | "restart" | "stop" | "next" | "play" | "reset";

export interface Target {
  kind: string;
  name: string;
  path: Path;
}

export interface Report {
  returned: string | null;
  refused: boolean;
  printed: string;
  raised: string;
  traceback: string;
}

export interface Half {
  tensors: { name: string; type: string; range: string; nonfinite: string[]; replaced: boolean }[];
  skipped: boolean;
  report: Report | null;
}

/** A replacement of `tensor` or, without one, a skip. */
export interface Intervention {
  place: { path: Path; iterations: number[]; node: string; done: boolean };
  tensor: string;
}

/** An output's least and greatest value in each column of a timeline. */
export interface Series {
  name: string;
  low: (number | null)[];
  high: (number | null)[];
}

export interface Timeline {
  unit: "frame" | "token";
  index: number;
  length: number | null;
  done: number;
  ended: boolean;
  caption: string;
  state: string[];
  /** The first frame of each column. */
  starts: number[];
  outputs: Series[];
}

export interface Panel {
  timeline: Timeline | null;
  status: "paused" | "finished" | "stopped" | "failed";
  reason: string;
  busy: boolean;
  atStart: boolean;
  number: number;
  total: number;
  node: {
    name: string;
    op: string;
    type: string;
    flops: number;
    path: Path;
    trail: string[];
    hasBodies: boolean;
  } | null;
  before: Half | null;
  after: Half | null;
  selection: Target | null;
  breakpoints: Target[];
  interventions: Intervention[];
  flaws: string[];
  /** Whether a cell waits for the move, and so keeps the kernel busy. */
  awaited: boolean;
  fallbacks: string[];
  backend: string;
  compiling: string;
}

export interface State {
  _panel: Panel;
  _note: string;
  /** A comm to this target stops the run. */
  _stop_target: string;
  _backend_names: string[];
}

interface Commands {
  move: { args: { how: Move }; reply: null };
  run_to: { args: { name: string }; reply: null };
  names: { args: object; reply: Record<string, string[]> };
  backends: { args: object; reply: Record<string, string | null> };
  use_backend: { args: { name: string }; reply: null };
  add_breakpoint: { args: { kind: string; name: string }; reply: null };
  remove_breakpoint: { args: Target; reply: null };
  pick: { args: Target; reply: null };
  units: { args: { name: string }; reply: string };
  take_back: { args: Intervention; reply: null };
  replace: { args: { name: string; source: string; text: string }; reply: null };
}

export type Line = Channel<Commands, State>;
