/** What `views/profile/widget.py` shows and takes. */

import type { FileCommands } from "../input/messages";
import type { Channel } from "../messages";

export interface NodeProfile {
  name: string;
  op: string;
  seconds: number;
  flops: number;
  bytes: number;
  memory: number;
  kernel: string;
  covers: string[];
  start: number;
  kernel_seconds: number;
  folded: boolean;
  provider: string;
  /** Whether it reads what another provider wrote. */
  crossed: boolean;
}

export interface Report {
  backend: string;
  title: string;
  nodes: NodeProfile[];
  unplaced: { kernel: string; seconds: number }[];
  remarks: string[];
}

export interface Buffer {
  name: string;
  size: number;
  offset: number;
  first: number;
  last: number;
  peak: boolean;
}

export type Arena =
  { size: number; steps: number; node: string; buffers: Buffer[]; notes: string[] } | { refusal: string };

export interface State {
  _report: Report | null;
  _kept: Report | null;
  _arena: Arena | null;
  _runtime: "onnxruntime" | "litert" | null;
  _by_provider: boolean;
  _working: string;
  _failure: string;
  _outdated: boolean;
  _selected: string | null;
}

interface Commands extends FileCommands {
  start: { args: { real: boolean }; reply: null };
  keep: { args: { on: boolean }; reply: null };
  plan: { args: { on: boolean }; reply: null };
  colour: { args: { by_provider: boolean }; reply: null };
  pick_tensor: { args: { name: string }; reply: null };
  cancel: { args: object; reply: null };
  pick: { args: { name: string }; reply: null };
  trace: { args: object; reply: null };
}

export type Line = Channel<Commands, State>;

export const sum = (nodes: NodeProfile[], key: "seconds" | "flops" | "bytes") =>
  nodes.reduce((total, node) => total + node[key], 0);

export const unplacedSeconds = (report: Report) => report.unplaced.reduce((total, each) => total + each.seconds, 0);

export const runSeconds = (report: Report) => sum(report.nodes, "seconds") + unplacedSeconds(report);
