/** The keys of the canvas, and the list of them that it shows. */
import { html } from "../dom";
import type { Direction } from "../graph/actions";
import type { KeyBindings } from "../keys";
import type { Drawing } from "./drawing";
import type { Edits } from "./edits";
import type { FileAction } from "./files";

export interface Panes {
  palette(): void;
  files(action: FileAction): void;
  code(): void;
  keys(): void;
}

const DIRECTIONS: Record<string, Direction> = { Up: "up", Down: "down", Left: "left", Right: "right" };

const LISTED: Record<string, [keys: string, meaning: string][]> = {
  Select: [
    ["Arrows", "along wires, or to the side"],
    ["N, P", "the next or previous box"],
    ["W", "each wire into the box"],
    ["V", "then arrows add to it"],
    ["Ctrl+A", "all"],
    ["/", "by name"],
  ],
  Build: [
    ["A", "add after the box, or on the wire"],
    ["C", "start a wire; again, next output"],
    ["Enter, 1–9", "end it at the box, or a slot"],
    ["F2", "rename; Tab goes through the form"],
    ["Del", "delete, or disconnect"],
    ["Alt+arrows", "move"],
  ],
  Change: [
    ["Ctrl+Z, Y", "undo, redo"],
    ["Ctrl+C, X, V", "copy, cut, paste"],
    ["Ctrl+D", "duplicate"],
    ["T", "tidy the layout"],
    ["[, ], X", "start and end a cut; make it"],
    ["M", "mend hard-coded sizes"],
  ],
  "Files and view": [
    ["S, O, E", "save, open, export"],
    ["K", "code"],
    ["B, R", "breakpoint, run to here"],
    ["F, +, −", "fit, zoom"],
    ["Shift+arrows", "pan"],
    ["Esc", "cancel, then deselect"],
  ],
};

export function keyList(): HTMLElement {
  const sections = Object.entries(LISTED).map(([title, rows]) => {
    const items = rows.flatMap(([keys, meaning]) => [html("dt", {}, html("kbd", {}, keys)), html("dd", {}, meaning)]);
    return html(
      "div",
      { class: "ops-section" },
      html("div", { class: "ops-heading" }, title),
      html("dl", {}, ...items),
    );
  });
  return html(
    "div",
    { class: "ops-drawer-pane ops-keys", hidden: true },
    html("div", { class: "ops-sections" }, ...sections),
  );
}

/** `viewing` are the graph view's keys, which alone apply inside a subgraph. */
export function editingKeys(drawing: Drawing, edits: Edits, panes: Panes, viewing: KeyBindings): KeyBindings {
  const { line } = edits;
  const send = (command: "delete" | "copy" | "tidy" | "undo" | "redo") => () => line.send(command, {});
  const editing: KeyBindings = {
    a: panes.palette,
    n: () => edits.cycle(1),
    p: () => edits.cycle(-1),
    w: () => edits.nextWire(),
    v: () => edits.toggleExtending(),
    c: () => edits.connect(),
    Enter: () => (edits.source ? edits.plugInto(null) : edits.open(edits.selected)),
    F2: () => edits.onRename(),
    Delete: send("delete"),
    Backspace: send("delete"),
    "Ctrl+a": () => edits.chooseAll(),
    "Ctrl+z": send("undo"),
    "Ctrl+Z": send("redo"),
    "Ctrl+y": send("redo"),
    "Ctrl+c": send("copy"),
    "Ctrl+x": () => [send("copy")(), send("delete")()],
    "Ctrl+v": () => line.send("paste", { at: edits.pointer }),
    "Ctrl+d": () => [send("copy")(), line.send("paste", { at: null })],
    t: send("tidy"),
    m: () => line.send("mend", { node: null }),
    "[": () => line.send("mark_cut", { side: "inputs", tensor: null }),
    "]": () => line.send("mark_cut", { side: "outputs", tensor: null }),
    x: () => line.send("end_cut", { keep: true }),
    s: () => panes.files("save"),
    o: () => panes.files("open_file"),
    e: () => panes.files("export"),
    k: panes.code,
    "?": panes.keys,
  };
  for (const [key, direction] of Object.entries(DIRECTIONS)) editing[`Alt+Arrow${key}`] = () => edits.nudge(direction);
  for (let slot = 0; slot < 9; slot++) editing[slot + 1] = () => edits.plugInto(slot);

  const onEscape = () => {
    const isDragging = drawing.element.matches(":active");
    if (edits.source || edits.extending || isDragging) return () => edits.cancel();
    // With nothing left to cancel, Escape is JupyterLab's.
    return drawing.marks.chosen.length || drawing.marks.tensor !== null ? () => edits.pick(null) : undefined;
  };
  const bindingOf = (key: string) => {
    // Text that is selected, as in the code panel, is copied as text.
    if (key === "Ctrl+c" && document.activeElement !== drawing.element && String(getSelection())) return undefined;
    return key === "Escape" ? onEscape() : editing[key];
  };
  return new Proxy(viewing, { get: (_, key: string) => (drawing.isEditable && bindingOf(key)) || viewing[key] });
}
