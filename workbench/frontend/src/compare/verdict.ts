/** The verdict: its three questions, and what could not be compared. Python words all of it. */

import { type Child, html, icon } from "../dom";
import type { Answer, Report, Statement } from "./messages";

const TICK = "M3 8.5l3.2 3.2L13 4.8";
const ALERT = "M8 2L14.5 13.5h-13zM8 6.5v3M8 11.5v.01";

export const sign = (good: boolean) => icon(good ? TICK : ALERT);

export function statement({ subject, text }: Statement): HTMLElement {
  return html("li", {}, subject && html("b", {}, `${subject}: `), text);
}

export function verdict(report: Report, pick: (row: number) => void, savers: HTMLElement[]): Child[] {
  const linked = (line: Statement) => {
    const { subject, text, row } = line;
    if (row === null) return statement(line);
    const link = {
      type: "button",
      class: "ops-link",
      title: `Select ${report.rows[row]?.name}`,
      onclick: () => pick(row),
    };
    return html("li", {}, html("button", link, subject), ` ${text}`);
  };
  const answered = ({ question, text, tone, lines }: Answer) =>
    html(
      "div",
      { class: "ops-answer", "data-tone": tone },
      html("h4", {}, `${question} `, html("span", {}, text)),
      html("ul", {}, ...lines.map(linked)),
    );
  const unpaired = report.unpaired.map(({ text, names }) =>
    html("li", {}, html("details", {}, html("summary", {}, text), names)),
  );
  return [
    html("div", { class: "ops-savers" }, ...savers),
    html("h3", { title: report.scope }, sign(report.tone === "good"), html("strong", {}, report.headline)),
    ...report.answers.map(answered),
    html("ul", { class: "ops-muted" }, ...report.remarks.map(statement), ...unpaired),
  ];
}
