/** What `views/bytes/widget.py` sends and takes. */
import type { Command, HexCommands, HexState, Keys } from "../hex/messages";
import type { Channel } from "../messages";

/** `open` is `null` for a field without children. */
export type Field = { keys: Keys; label: string; text: string; kind: string; open: boolean | null };
/** Leads to another page of the list at `keys`. */
export type Pager = { keys: Keys; label: string; page: number };
export type Line = Field | Pager;

export interface Tile {
  label: string;
  bytes: number;
  /** `null` for a tile that stands for many small things. */
  colour: string | null;
  op: string;
}

export interface State extends HexState {
  _lines: Line[];
  _graph: string | null;
  _problem: string;
  _stale: boolean;
  /** Empty unless a net is on show. `file` names its file, if these are that file's very bytes. */
  _formats: { offered?: { name: string; label: string }[]; shown?: string; file?: string | null };
}

interface Commands extends HexCommands {
  refresh: Command<object>;
  set_format: Command<{ format: string }>;
  pick_field: Command<{ keys: Keys }>;
  open_field: Command<{ keys: Keys; index: number | null }>;
  sizes: Command<{ by_op: boolean }, Tile[]>;
  pick_size: Command<{ by_op: boolean; index: number }>;
}

export type BytesChannel = Channel<Commands, State>;
