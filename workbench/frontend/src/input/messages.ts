/** What `views/input/widget.py` shows and takes. */

import type { Options } from "../boxes/fields";
import type { Channel } from "../messages";

export interface Setting {
  name: string;
  label: string;
  help: string;
  assumed: boolean;
  options: Options | null;
  value: string;
  hint: string;
}

export interface Preview {
  type: string;
  range: string;
  picture: DataView | null;
  planes: { name: string; range: string; picture: DataView }[];
  envelope: [low: number, high: number][] | null;
  values: string;
}

export interface Draft {
  path: string;
  title: string;
  fields: Setting[];
  hasSettings: boolean;
  /** Whether the run's feed is this very array. */
  isFed: boolean;
  problem: string;
  preview: Preview | null;
  assumptions: string[];
  code: string;
}

export interface Shown {
  inputs: { name: string; type: string }[];
  name: string | null;
  pending: string[];
  /** The inputs whose file has changed on disk. */
  changed: string[];
  isReplaced: boolean;
  isGiven: boolean;
  draft: Draft | null;
}

export interface Listing {
  folder: string;
  parent: string | null;
  entries: { name: string; path: string; size: number | null }[];
  more: number;
}

export interface State {
  _shown: Shown;
}

/** What `views/input/file_picking.py` takes. */
export interface FileCommands {
  browse: { args: { name: string }; reply: Listing };
  open_path: { args: { name: string; path: string }; reply: Listing | null };
  upload: { args: { name: string; title: string; offset: number; total: number }; reply: null };
  cancel_upload: { args: object; reply: null };
}

export type FileLine = Pick<Channel<FileCommands>, "request" | "send">;

interface Commands extends FileCommands {
  choose: { args: { name: string }; reply: null };
  adjust: { args: { name: string; setting: string; text: string }; reply: null };
  reset: { args: { name: string }; reply: null };
  check_files: { args: object; reply: null };
  apply: { args: object; reply: null };
  clear: { args: { name: string }; reply: null };
}

export type Line = Channel<Commands, State>;
