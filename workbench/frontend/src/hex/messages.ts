/** What `views/hex/widget.py` sends and takes. */
import type { Channel } from "../messages";

export type Keys = (string | number)[];
export type Span = [start: number, end: number];

export interface File {
  version: number;
  format: string;
  size: number;
  pageBytes: number;
  kinds: { name: string; colour: string; bytes: number }[];
  /** The kinds of evenly spaced bytes. */
  overview: number[];
  faults: { offset: number; text: string }[];
  faultCount: number;
}

export interface Meaning {
  offset: number;
  byte: number;
  kind: string;
  path: string;
  text: string;
  span: Span;
  target: number | null;
  element: { label: string; text: string; span: Span } | null;
  owner: { kind: string; name: string } | null;
}

export interface Cursor extends Meaning {
  keys: Keys | null;
  /** The bytes of the node or tensor that the cursor is on. */
  owned: Span[];
  jumps: number;
  behind: boolean;
  ahead: boolean;
}

export interface HexState {
  _file: File;
  _cursor: Cursor | null;
}

export type Command<Args, Reply = null> = { args: Args; reply: Reply };

export interface HexCommands {
  page: Command<{ index: number; version: number }>;
  describe: Command<{ offset: number }, Meaning | null>;
  step: Command<{ offset: number }>;
  jump: Command<{ offset: number }>;
  follow: Command<{ offset: number }>;
  retrace: Command<{ forward: boolean }>;
  next_of_kind: Command<{ kind: string }>;
}

export type HexChannel = Pick<Channel<HexCommands, HexState>, "request" | "send" | "watch">;

/** A byte's style is the number of its kind, and these flags. */
export const [KIND, STARTS, ENDS, POINTS] = [0x0f, 0x10, 0x20, 0x40];

export const grouped = (count: number) => count.toLocaleString("en-US");
export const hexByte = (byte: number) => byte.toString(16).padStart(2, "0");
export const colourOf = (file: File, kind: string) => file.kinds.find(({ name }) => name === kind)?.colour ?? "gray";

export function shareText(part: number, whole: number): string {
  const percent = (100 * part) / whole;
  return percent < 0.1 ? "<0.1%" : percent > 99.9 && part < whole ? ">99.9%" : `${percent.toFixed(1)}%`;
}
