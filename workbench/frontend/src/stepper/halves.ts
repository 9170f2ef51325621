/** The two halves of a step, and the list of breakpoints. */

import { assign, button, html, icon } from "../dom";
import type { Half, Line, Panel, Report } from "./messages";

function report(side: string, { returned, refused, printed, raised, traceback }: Report): HTMLElement {
  const effect = side === "before" ? ": skip the op" : ": stop the run";
  return html(
    "div",
    { class: "ops-report ops-mono" },
    raised
      ? html("pre", { class: "ops-alarming" }, `${side}() raised ${raised}`)
      : html("pre", { class: "ops-muted" }, `${side}() returned `, html("b", {}, returned), refused && effect),
    printed && html("pre", {}, printed.trimEnd()),
    traceback && html("pre", { class: "ops-muted" }, traceback.trimEnd()),
  );
}

export function halfPanel(line: Line, panel: Panel, side: "before" | "after"): HTMLElement {
  const half: Half | null = panel[side];
  const current = (side === "after") === (panel.after !== null);
  const rows = (half?.tensors ?? []).map(({ name, type, range, nonfinite, replaced }) => {
    const row = button(
      `${name}: ${type}`,
      () => line.send("pick", { kind: "tensor", name, path: panel.node?.path ?? [] }),
      html("span", { class: "ops-name ops-tail" }, html("bdi", {}, name)),
      replaced && html("span", { class: "ops-badge" }, "replaced"),
      ...nonfinite.map((kind) => html("span", { class: "ops-badge ops-alarming" }, kind)),
      html("span", { class: "ops-muted ops-type" }, type),
      html("span", { class: "ops-muted ops-range" }, range),
    );
    const selected = panel.selection?.kind === "tensor" && panel.selection.name === name;
    return assign(row, { class: "ops-button ops-row", "aria-pressed": String(selected), "aria-label": null });
  });
  return html(
    "section",
    { "data-half": side, "aria-current": current && "step" },
    html(
      "h4",
      {},
      side === "before" ? "Before" : "After",
      html("span", {}, side === "before" ? "inputs" : "outputs"),
      half?.skipped && html("span", { class: "ops-badge" }, "skipped"),
    ),
    html(
      "div",
      { class: "ops-rows" },
      // An error comes first, where no scrolling is needed to see it.
      half?.report?.raised && report(side, half.report),
      ...rows,
      half?.report && !half.report.raised && report(side, half.report),
      !half && panel.status === "failed" && html("p", { class: "ops-fault", role: "alert" }, panel.reason),
      !half && panel.status !== "failed" && html("p", { class: "ops-muted" }, "This op has not run yet."),
    ),
  );
}

export function breakpointsPanel(line: Line, { breakpoints }: Panel, add: () => void): HTMLElement {
  const nonfinite = { kind: "nonfinite", name: "", path: [] };
  const watching = breakpoints.some(({ kind }) => kind === "nonfinite");
  const checkbox = html("input", {
    type: "checkbox",
    title: "Break on the first NaN or Inf",
    checked: watching,
    onchange: () =>
      watching
        ? line.send("remove_breakpoint", nonfinite)
        : line.send("add_breakpoint", { kind: "nonfinite", name: "" }),
  });
  const rows = breakpoints
    .filter(({ kind }) => kind !== "nonfinite")
    .map((point) =>
      html(
        "div",
        { class: "ops-row ops-breakpoint" },
        html(
          "span",
          { class: "ops-name", title: point.name },
          point.kind === "op" ? `Every ${point.name}` : point.name,
        ),
        button(`Remove ${point.name}`, () => line.send("remove_breakpoint", point), icon("M5 5l6 6M11 5l-6 6")),
      ),
    );
  return html(
    "section",
    {},
    html("h4", {}, "Breakpoints", button("Add a breakpoint", add, icon("M8 3v10M3 8h10"))),
    html("div", { class: "ops-rows" }, html("label", { class: "ops-row" }, checkbox, "First NaN or Inf"), ...rows),
  );
}

/** The skips and replacements that are in force, each with its way back. */
export function interventionList(line: Line, { interventions }: Panel): HTMLElement[] {
  return interventions.map((each) => {
    const { place, tensor } = each;
    const what = tensor ? "Replaced" : "Skipped";
    const pass = place.iterations.some(Boolean) ? ` #${place.iterations.join(", ")}` : "";
    const when = tensor ? `, ${place.done ? "after" : "before"} ${place.node}${pass}` : pass;
    const title = `${what} ${tensor || place.node}${when}`;
    const name = html("b", { class: "ops-name ops-tail" }, html("bdi", {}, tensor || place.node + pass));
    const undo = button(`Take back: ${title}`, () => line.send("take_back", each), icon("M5 5l6 6M11 5l-6 6"));
    return html("li", { title }, what, name, undo);
  });
}
