/** The selected node: its figures and tensors, and what can be done about it. */

import { assign, button, type Child, html, icon } from "../dom";
import { toggle } from "../inspector/controls";
import type { Detail, Layer, Line, Outcome, Report, Row } from "./messages";
import { mapsPanel, valuesPanel } from "./tensors";
import { sign, statement } from "./verdict";

const SWAP = "M2.5 5h10M10 2.5L12.5 5L10 7.5M13.5 11h-10M6 8.5L3.5 11L6 13.5";
export const SAVE = "M8 2v8M4.5 7L8 10.5L11.5 7M3 13.5h10";

export function detailPanel(line: Line, row: Row, layer: Layer | undefined, detail: Detail): Child[] {
  const look = (inherited: boolean) => () => line.send("look", { inherited });
  const what = detail.stretch > 1 ? `ends a stretch of ${detail.stretch}` : row.op;
  const figures = detail.figures.map(({ label, text, help }) =>
    html("div", { title: help }, html("span", { class: "ops-muted" }, label), ` ${text}`),
  );
  const about = `${what} ${detail.shapes[1]}`;
  const kin = [
    layer && layer.name !== row.name && `Layer: ${layer.short}`,
    layer?.theirs && `Other side: ${layer.theirsShort}`,
  ];
  const hints = detail.hints.join("; ");
  return [
    html(
      "header",
      {},
      html("b", { title: detail.pairing }, row.short),
      html("span", { class: "ops-muted", title: about }, about),
      toggle("Own", "Show what this node makes of the other side's inputs", !detail.inherited, look(false)),
      toggle("Inherited", "Show the tensor of our whole run", detail.inherited, look(true)),
    ),
    kin.some(Boolean) && html("small", { class: "ops-kin", title: layer?.theirs }, kin.filter(Boolean).join(" · ")),
    html("div", { class: "ops-figures" }, ...figures),
    !figures.length && html("small", {}, hints || "Our run did not get this far."),
    ...(detail.maps ? mapsPanel(line, detail, detail.maps) : [valuesPanel(detail, detail.values ?? [])]),
  ];
}

export function actions(line: Line, report: Report, detail: Detail, enabled: boolean): Child[] {
  const { row } = detail;
  const action = (title: string, press: () => void, path: string, label: string, possible = true) =>
    assign(button(title, press, icon(path), label), { disabled: !(enabled && possible) });
  const mendAt = (row: number | null) => () => line.send("mend", { row });
  const save = () => line.send("export", { row });
  return [
    action(
      "Put the other side's tensor in here, run on, and see if that mends the result",
      mendAt(row),
      SWAP,
      "Try theirs",
    ),
    report.stretches > 1 &&
      action("Put the other side's tensors in at all suspects", mendAt(null), SWAP, "At all suspects"),
    action("Write this op with its inputs as a model and a test", save, SAVE, "Export test", detail.stretch > 0),
  ];
}

export function outcomePanel({ good, title, text, code, results }: Outcome): HTMLElement {
  const lines = [html("li", {}, html("strong", {}, title), ` ${text}`), ...results.map(statement)];
  const command = code && html("li", { class: "ops-mono" }, code);
  return html("div", { class: good ? "ops-good" : "ops-bad" }, sign(good), html("ul", {}, ...lines, command));
}
