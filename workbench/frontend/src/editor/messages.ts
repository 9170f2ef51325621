/** What the canvas sends and takes beyond the graph view's messages. `views/editor/widget.py` is the other end. */
import type { Box, Edge, Commands as GraphCommands, State as GraphState, Marks } from "../graph/scene";
import type { FileCommands } from "../input/messages";
import type { Channel } from "../messages";

export type Point = [x: number, y: number];
export type Place = [kind: string, name: string];

/** A slot of a box. Without one, Python takes the first that is open. */
export interface End {
  place: Place;
  slot: number | null;
}

export type Port = [name: string, offset: number, state: "wired" | "weight" | "needed" | "spare"];

export interface WiredBox extends Box {
  ins?: Port[];
  outs?: Port[];
  /** The input slots that its problem is about. */
  faults?: number[];
}

export interface Wire extends Edge {
  slot?: number;
}

export interface EditMarks extends Marks {
  chosen: number[];
  wire: [box: number, slot: number] | null;
  /** The boxes that the planned cut would drop. */
  dropped: number[];
}

export interface Entry {
  op: string;
  /** `null` for an input, an output or a constant. */
  domain: string | null;
  /** The label of an op's domain. */
  format?: string;
  /** 0 if the net has ops of its format, 1 if it suits any net, and 2 if only a search shows it. */
  standing?: number;
  summary: string;
  unavailable?: boolean;
}

export interface Group {
  label: string;
  colour: string | null;
  entries: Entry[];
}

export interface Field {
  key: string;
  label: string;
  value: string;
  kind: "text" | "choice" | "button" | "fact";
  options: [value: string, caption: string][];
  hint: string;
  help: string;
  note: string;
  link: string | null;
}

export interface Form {
  target: Place;
  title: string;
  sections: { title: string; fields: Field[] }[];
  colour: string | null;
  problem: string | null;
  help: string;
}

export interface Status {
  revision: number;
  canUndo: boolean;
  canRedo: boolean;
  saved: boolean;
  file: string;
  /** Changes with the file that the net's code loads. */
  source: string;
  formats: string[];
  lacks: { text: string; place: Place | null }[];
  lackCount: number;
  /** Whether the rank of all that its nodes read is known before a run. */
  checked: boolean;
  inputsAndOutputs: { place: Place; text: string }[];
  cut: { inputs: string[]; outputs: string[]; kept: number; total: number } | null;
  offers: { key: string; text: string }[];
  warning: string;
}

export interface Mend {
  node: string;
  description: string;
}

export interface State extends GraphState {
  _marks: EditMarks;
  _catalogue: Group[];
  _form: Form | null;
  _status: Status;
  _mends: Mend[];
}

type Command<Args = object, Reply = null> = { args: Args; reply: Reply };
/** A file command that would lose something only asks, until it is sent again with `sure`. */
export type Outcome = { question: string } | { done: string };
type FileCommand = Command<{ path: string; sure: boolean }, Outcome>;

export interface Commands extends GraphCommands, FileCommands {
  choose_boxes: Command<{ places: Place[]; how: "only" | "add" | "toggle" }>;
  choose_wire: Command<{ into: End }>;
  add: Command<{ op: string; domain: string | null; at: Point; attach: boolean }>;
  insert: Command<{ op: string; domain: string; at: Point; tensor: string; into: End | null }>;
  connect: Command<{ source: End; target: End }>;
  rewire: Command<{ old: End; new: End | null }>;
  move: Command<{ places: Place[] | null; by: Point; snap: boolean }>;
  delete: Command;
  copy: Command;
  paste: Command<{ at: Point | null }>;
  tidy: Command;
  check_file: Command;
  undo: Command;
  redo: Command;
  set_field: Command<{ target: Place; key: string; text: string }, { refusal: string | null }>;
  mend: Command<{ node: string | null }>;
  mark_cut: Command<{ side: "inputs" | "outputs"; tensor: string | null }>;
  end_cut: Command<{ keep: boolean }>;
  op_help: Command<{ op: string; domain: string }, string>;
  code: Command<{ whole: boolean }, string>;
  save: FileCommand;
  /** Without a path, it opens what the picker has chosen. */
  open_file: Command<{ path: string | null; sure: boolean }, Outcome>;
  export: FileCommand;
  recover: Command<{ key: string; sure: boolean }, Outcome>;
  put_off: Command;
  discard: Command<{ key: string }>;
}

export type Line = Channel<Commands, State>;

export const placeOf = (box: Box): Place => [box.kind === "op" ? "node" : box.kind, box.name];
export const isStub = (box: Box) => box.far !== undefined;
