/** The values before and after: a table for a net, and two stacks of cards for a scope. */
import { type Child, html } from "../dom";
import type { Line, Report } from "./messages";

const value = (text: string | null) => html("div", { class: "ops-mono" }, text ?? "—");
const change = (line: Line) => line.change !== "" && html("div", { class: "ops-change" }, `≠ ${line.change}`);
const unlisted = ({ unlisted }: Report) =>
  unlisted > 0 && html("div", { class: "ops-muted ops-unlisted" }, `and ${unlisted.toLocaleString("en-US")} more`);

function entry(line: Line, index: number, ...children: Child[]): HTMLElement {
  return html("div", { class: line.change ? "ops-entry ops-differs" : "ops-entry", "data-line": index }, ...children);
}

export function tableRows(lines: Line[], report: Report): Child[] {
  const head = html("div", { class: "ops-entry ops-head" }, ...["", "Before", "After"].map((t) => html("div", {}, t)));
  const rows = lines.map((line, index) => {
    const name = html(
      "div",
      { class: "ops-subject" },
      html("span", { class: "ops-role ops-muted" }, line.role),
      line.name,
    );
    return entry(line, index, name, value(line.before), value(line.after), change(line));
  });
  return [head, ...rows, unlisted(report)];
}

export function cards(lines: Line[], report: Report, side: "before" | "after"): Child[] {
  const memory = (where: string, way: number) =>
    html(
      "div",
      { class: where.startsWith("shares") ? "ops-memory ops-shared" : "ops-memory" },
      html("span", { class: "ops-muted" }, report.ways[way]),
      html("span", {}, where),
    );
  const shown = lines.map((line, index) => {
    const outcome = side === "after" ? [change(line), ...line.memory.map(memory)] : [];
    return line[side] !== null && entry(line, index, html("strong", {}, line.name), value(line[side]), ...outcome);
  });
  return [...shown, unlisted(report)];
}
