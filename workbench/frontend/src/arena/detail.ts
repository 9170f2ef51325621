/** The opened case: its figures and, for a failure, its tensors and the Python that shows it again. */

import { button, type Child, html } from "../dom";
import { coloured, copyText } from "../editor/code";
import { ignoreShown } from "../messages";
import { secondsText } from "../units";
import { badge } from "./marks";
import type { Line, Opened, TensorWindow } from "./messages";

function tensor({ name, role, about, columns, rows }: TensorWindow): HTMLElement {
  const head = html("tr", {}, html("td"), ...columns.map((column) => html("th", { scope: "col" }, `${column}`)));
  const lines = rows.map(({ index, values, wrong }) => {
    const cells = values.map((value, at) => html("td", {}, wrong[at] ? html("mark", {}, value) : value));
    return html("tr", {}, html("th", { scope: "row" }, index), ...cells);
  });
  const caption = html("figcaption", {}, html("strong", {}, name), html("span", { class: "ops-muted" }, about));
  const values = rows.length ? html("table", {}, head, ...lines) : html("p", { class: "ops-muted" }, "No elements");
  return html("figure", { "data-role": role }, caption, values);
}

function python(code: string, line: Line): HTMLElement {
  const copyAll = async () => {
    await copyText((await line.request("code", {})).data, part);
    copy.textContent = "Copied";
    copy.focus({ preventScroll: true });
  };
  const copy = button("Copy the code, with all its values", () => copyAll().catch(ignoreShown), "Copy");
  const text = html("pre", { tabindex: 0, "aria-label": "Python" }, ...coloured(code));
  const part: HTMLElement = html("div", { class: "ops-python" }, html("strong", {}, "To reproduce it"), copy, text);
  return part;
}

function figures({ outcome, error, seconds }: Opened): string {
  const times = seconds && `kernel ${secondsText(seconds[0])}, baseline ${secondsText(seconds[1])}`;
  return [outcome === "waiting" ? "not run" : outcome, error && `largest error ${error}`, times]
    .filter(Boolean)
    .join(" · ");
}

export function detail(opened: Opened | null, line: Line): Child[] {
  if (!opened) return [html("p", { class: "ops-muted" }, "Click a case, or use the arrow keys, to open it.")];
  const { outcome, title, message, small, shrinking, tensors = [], code } = opened;
  const heading = (...children: Child[]) => html("div", { class: "ops-heading" }, ...children);
  const name = (text: string) => html("strong", { class: "ops-mono" }, text);
  const group = (...children: Child[]) => html("div", { class: "ops-tensors" }, ...children);
  const inputs = tensors.filter(({ role }) => role === "input");
  const outputs = tensors.filter(({ role }) => role !== "input");
  return [
    heading(badge(outcome), name(title), html("span", { class: "ops-muted" }, figures(opened))),
    message && html("p", {}, message),
    shrinking && html("p", { class: "ops-muted" }, "Shrinking…"),
    small && heading(html("span", { class: "ops-muted" }, "Shrunk to"), name(small.title)),
    small && html("p", {}, small.message),
    // The outputs wrap as one, so that the kernel's stay beside the baseline's.
    tensors.length > 0 && group(...inputs.map(tensor), outputs.length > 0 && group(...outputs.map(tensor))),
    code && python(code, line),
  ];
}
