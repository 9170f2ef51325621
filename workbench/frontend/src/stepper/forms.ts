/** The forms that open under the toolbar. */

import { assign, button, type Child, fill, html, icon } from "../dom";
import { ignoreShown } from "../messages";
import type { Line, Panel } from "./messages";

const SOURCES: Record<string, [label: string, example: string]> = {
  zeros: ["zeros", ""],
  constant: ["a constant", "0.5"],
  values: ["typed values", "1, 2.5, -3, …"],
  file: ["a .npy file", ""],
  variable: ["a notebook variable", "its name"],
};

/** Jupyter closes the connection on a message of over 10 MB. */
const LARGEST_FILE = 10_000_000;
const TOO_LARGE = "This file is over 10 MB. Load it in a cell, and choose a notebook variable here.";

/** It stays open, with what was typed, until Python has accepted that. */
function form(action: string, submit: () => Promise<unknown>, close: () => void, ...fields: Child[]): HTMLElement {
  const onsubmit = (event: Event) => {
    event.preventDefault();
    submit().then(() => element.isConnected && close(), ignoreShown);
  };
  const confirm = html("button", { class: "ops-button ops-primary" }, action);
  const onkeydown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.target instanceof HTMLButtonElement) return;
    event.preventDefault();
    confirm.click();
  };
  const cancel = button("Cancel", close, icon("M4 4l8 8M12 4l-8 8"));
  const element: HTMLElement = html("form", { onsubmit, onkeydown }, ...fields, confirm, cancel);
  return element;
}

function choice(title: string, options: [value: string, label: string][]): HTMLSelectElement {
  const items = options.map(([value, label]) => html("option", { value }, label));
  return html("select", { class: "ops-input", title }, ...items);
}

/** A field that completes the names of nodes or of ops. */
function nameField(line: Line, kind: () => string): [HTMLInputElement, HTMLElement] {
  const list = html("datalist", { id: `ops-${Math.random().toString(36).slice(2)}` });
  const onfocus = async () => {
    const reply = await line.request("names", {}).catch(ignoreShown);
    fill(list, ...(reply?.data[kind()] ?? []).map((value) => html("option", { value })));
  };
  return [html("input", { class: "ops-input ops-wide", title: "Name", required: true, list: list.id, onfocus }), list];
}

export function breakpointForm(line: Line, _panel: Panel, close: () => void): HTMLElement {
  const kind = choice("Kind of breakpoint", [
    ["op", "every op of type"],
    ["node", "the node"],
  ]);
  const [name, list] = nameField(line, () => kind.value);
  const add = () => line.request("add_breakpoint", { kind: kind.value, name: name.value });
  return form("Add", add, close, "Pause before", kind, name, list);
}

export function runToForm(line: Line, { selection }: Panel, close: () => void): HTMLElement {
  const [name, list] = nameField(line, () => "node");
  name.value = selection?.kind === "node" ? selection.name : "";
  return form("Run", () => line.request("run_to", { name: name.value }), close, "Run to the node", name, list);
}

export function replaceForm(line: Line, panel: Panel, close: () => void): HTMLElement {
  const names = new Set([panel.after, panel.before].flatMap((half) => half?.tensors.map(({ name }) => name) ?? []));
  const selected = panel.selection?.kind === "tensor" ? panel.selection.name : null;
  if (selected) names.add(selected);
  const tensor = choice(
    "Tensor to replace",
    [...names].map((name) => [name, name]),
  );
  if (selected) tensor.value = selected;
  const source = choice(
    "Source of the new values",
    Object.entries(SOURCES).map(([value, [label]]) => [value, label]),
  );
  const text = html("input", { class: "ops-input ops-wide", title: "New value" });
  const file = html("input", { type: "file", accept: ".npy", title: "File of values" });
  const units = html("span", { class: "ops-muted" });
  const showUnits = async () => {
    const reply = await line.request("units", { name: tensor.value }).catch(ignoreShown);
    fill(units, reply?.data);
  };
  tensor.addEventListener("change", showUnits);
  showUnits();
  const showField = () => {
    const placeholder = SOURCES[source.value]?.[1];
    assign(text, { hidden: !placeholder, required: Boolean(placeholder), placeholder });
    units.hidden = !placeholder;
    assign(file, { hidden: source.value !== "file", required: source.value === "file" });
    file.setCustomValidity(source.value === "file" && (file.files?.[0]?.size ?? 0) > LARGEST_FILE ? TOO_LARGE : "");
  };
  for (const field of [source, file]) field.addEventListener("change", showField);
  showField();
  const replace = async () => {
    const chosen = source.value === "file" ? file.files?.[0] : undefined;
    const args = { name: tensor.value, source: source.value, text: text.value };
    await line.request("replace", args, chosen ? [await chosen.arrayBuffer()] : []);
  };
  return form("Replace", replace, close, "Replace", tensor, "with", source, text, file, units);
}
