/** What `views/arena/widget.py` sends, and the commands that it takes. */

import type { Channel } from "../messages";

export type Outcome = "passed" | "wrong" | "crashed" | "untested" | "waiting";

/** Either `rows` or `labels` is empty. */
export interface Grid {
  title: string;
  tolerance: string;
  shared: string;
  count: number;
  columns: number;
  headings: { name: string; spans: [string, number][] }[];
  rows: string[];
  labels: string[];
}

/** Of the cases that have run. `outcomes` holds first letters, and a ratio is the kernel's time over the baseline's. */
export interface Tally {
  outcomes: string;
  ratios: (number | null)[];
  /** Those that were tested. */
  kernels: string[];
  error: string | null;
}

export interface TensorWindow {
  name: string;
  role: "input" | "kernel" | "baseline";
  about: string;
  columns: number[];
  rows: { index: string; values: string[]; wrong: boolean[] }[];
}

export interface Opened {
  index: number;
  title: string;
  outcome: Outcome;
  message?: string;
  error?: string | null;
  seconds?: [number, number] | null;
  shrinking?: boolean;
  small?: { title: string; message: string } | null;
  tensors?: TensorWindow[];
  code?: string;
}

export interface State {
  _grid: Grid;
  _tally: Tally;
  _opened: Opened | null;
  _working: string;
  _failure: string;
  /** A comm to this target cancels the run. It is set while a cell waits, and so keeps the kernel busy. */
  _cancel_target: string;
}

type Plain<Reply = null> = { args: Record<string, never>; reply: Reply };
type Commands = { start: Plain; cancel: Plain; code: Plain<string>; pick: { args: { index: number }; reply: null } };

export type Line = Channel<Commands, State>;
