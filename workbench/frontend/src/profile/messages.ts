/** What `views/profile/widget.py` shows and takes. */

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
}

export interface State {
  _report: { backend: string; nodes: NodeProfile[] } | null;
  _working: string;
  _failure: string;
  _outdated: boolean;
  _selected: string | null;
}

interface Commands {
  start: { args: object; reply: null };
  cancel: { args: object; reply: null };
  pick: { args: { name: string }; reply: null };
  trace: { args: object; reply: null };
}

export type Line = Channel<Commands, State>;

export const sum = (nodes: NodeProfile[], key: "seconds" | "flops" | "bytes") =>
  nodes.reduce((total, node) => total + node[key], 0);
