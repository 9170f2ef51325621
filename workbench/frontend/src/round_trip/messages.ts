/** What `views/round_trip/widget.py` sends and takes. */
import type { Command, HexCommands, HexState } from "../hex/messages";
import type { Channel } from "../messages";

export interface Verdict {
  title: string;
  state: "same" | "converted" | "close" | "different" | "unknown" | "running";
  text: string;
}

export interface Report {
  formats: { name: string; label: string }[];
  format: string;
  verdicts: Verdict[];
  refusal: string | null;
  note: string;
  changed: [offset: number, original: number][];
  canUndo: boolean;
  unlisted: number;
  /** The ways to restore a scope, in the order of a line's `memory`. */
  ways: string[];
}

export interface Line {
  role: string;
  name: string;
  before: string | null;
  after: string | null;
  change: string;
  memory: string[];
}

export interface State extends HexState {
  _report: Report;
  _lines: Line[];
  _chosen: number[];
  _before: string | null;
  _after: string | null;
}

interface Commands extends HexCommands {
  set_format: Command<{ format: string }>;
  set_byte: Command<{ offset: number; value: number }>;
  undo: Command<object>;
  choose: Command<{ index: number }>;
}

export type TripChannel = Channel<Commands, State>;
