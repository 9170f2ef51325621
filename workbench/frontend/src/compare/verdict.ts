/** The verdict: the suspects, whether the result changed, and what could not be compared. */

import { type Child, html, icon } from "../dom";
import type { Report, Result } from "./messages";

const TICK = "M3 8.5l3.2 3.2L13 4.8";
const ALERT = "M8 2L14.5 13.5h-13zM8 6.5v3M8 11.5v.01";

/** Converters make names of hundreds of letters, which would bury the sentence around them. */
const shortened = (text = "") => text.replace(/(\S{20})\S{6,}(\S{20})/g, "$1…$2");

export const sign = (good: boolean) => icon(good ? TICK : ALERT);

export function resultLine({ changed, text, outputs }: Result): HTMLElement {
  return html("li", { title: outputs }, html("b", {}, changed ? "Result changed: " : "Same result: "), text);
}

export function verdict(report: Report, pick: (row: number) => void): Child[] {
  const charges = report.failing.map(({ row, text }) => {
    const { name, op, verdict } = report.rows[row] ?? {};
    const link = { type: "button", class: "ops-link", title: `Select ${name} (${op})`, onclick: () => pick(row) };
    const remark = [verdict === "unsure" && verdict, text].filter(Boolean).join(", ");
    return html("li", {}, html("button", link, shortened(name)), ` ${shortened(remark)}`);
  });
  const unpaired = report.unpaired.map(({ text, names }) =>
    html("li", { class: "ops-muted" }, html("details", {}, html("summary", {}, text), names)),
  );
  return [
    html("h3", {}, sign(report.ok), html("strong", {}, report.headline), html("small", {}, report.scope)),
    html(
      "ul",
      {},
      ...report.results.map(resultLine),
      ...report.problems.map((problem) => html("li", {}, html("b", {}, "Problem: "), problem)),
      ...charges,
      report.moreFailing > 0 && html("li", {}, `and ${report.moreFailing.toLocaleString("en")} more`),
      ...report.notes.map((note) => html("li", { class: "ops-muted" }, `Note: ${note}`)),
      ...unpaired,
    ),
  ];
}
