import "../theme.css";
import "../tab.css";
import "./quantisation.css";
import { assign, button, errorBanner, fill, html, refill } from "../dom";
import { download } from "../download";
import { claimKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import type { Detail, Line, Report, Row, State } from "./messages";
import { plots } from "./plots";

const HEADINGS = [
  ["Layer", ""],
  ["Gain, dB", "What the outputs gain if this layer rounds nothing"],
  ["Weights", "The outputs' SQNR if only these weights are rounded"],
  ["Result", "The outputs' SQNR if only this result is rounded"],
  ["Cause", ""],
];
const ADVICE =
  "Name the float original and some samples, to see what each layer's rounding costs and to repair it. " +
  "Without samples, the stepper's inputs are the only one.";

function field(label: string, placeholder: string, enter: () => void, type = "text"): HTMLInputElement {
  const onkeydown = (event: KeyboardEvent) => event.key === "Enter" && !event.isComposing && enter();
  return html("input", { class: "ops-input", type, "aria-label": label, placeholder, spellcheck: "false", onkeydown });
}

function figures({ before, now, share, changes, last, samples, heldBack }: Report): HTMLElement[] {
  const figure = (value: string, label: string) => html("div", {}, html("strong", {}, value), label);
  const quality = changes ? `${before.toFixed(1)} → ${now.toFixed(1)} dB` : `${now.toFixed(1)} dB`;
  return [
    figure(quality, `on ${samples} ${heldBack ? "held-back " : ""}sample${samples === 1 ? "" : "s"}`),
    figure(`${Math.floor(100 * share)}%`, "integer"),
    ...(last ? [figure(`${changes} change${changes === 1 ? "" : "s"}`, last)] : []),
  ];
}

function tableRow(row: Row, pick: () => void): HTMLElement {
  const decibels = (value: number | null) => html("td", { class: "ops-number" }, value?.toFixed(1));
  return html(
    "tr",
    { onclick: pick, "data-layer": row.layer },
    html("td", { title: row.layer }, row.changed && html("span", { class: "ops-changed" }, "changed"), row.label),
    html("td", { class: "ops-number ops-gain", style: `--part: ${100 * row.part}%` }, row.gain),
    decibels(row.weights),
    decibels(row.activations),
    html("td", { class: "ops-muted" }, row.cause),
  );
}

function details(detail: Detail, line: Line): HTMLElement[] {
  const { layer, causes, changes, remedies } = detail;
  const offers = remedies.map(([remedy, caption]) =>
    button(`${caption}: try it, and measure the outputs`, () => line.send("attempt", { layer, remedy }), caption),
  );
  return [
    html("div", { class: "ops-remedies" }, html("strong", { title: layer }, layer), ...offers),
    html(
      "ul",
      {},
      ...causes.map((text) => html("li", {}, text)),
      ...changes.map((text) => html("li", {}, `now: ${text}`)),
    ),
    html("div", { class: "ops-plots" }, ...detail.plots.flatMap(plots)),
  ];
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const study = () => line.send("study", { original: original.value, samples: samples.value });
  const original = field("Float original", "Float original: file or variable", study);
  const samples = field("Samples", "Samples: folder or variable", study);
  const start = button("Study what each layer's rounding costs", study, "Study");
  const cancel = button("Cancel", () => line.send("cancel", {}), "Cancel");
  const status = html("div", { class: "ops-muted ops-state", role: "status" });

  const repair = () => budget.reportValidity() && line.send("repair", { min_sqnr: budget.valueAsNumber });
  const budget = assign(field("Least SQNR", "dB", repair, "number"), { required: true, step: "any" });
  const undo = button("Undo the last remedy", () => line.send("undo", {}), "Undo");
  const fetchFile = async () => {
    const { data, buffers } = await line.request("save", {});
    download(data, "application/octet-stream", buffers);
  };
  const save = button("Save the repaired model", () => fetchFile().catch(ignoreShown), "Save");
  const search = button("Repair: find cheap changes that reach this SQNR", repair, "Repair to");
  const actions = html("div", { class: "ops-actions" }, search, budget, "dB", undo, save);

  const totals = html("div", { class: "ops-totals" });
  const rows = html("tbody");
  const head = html("thead", {}, html("tr", {}, ...HEADINGS.map(([text, title]) => html("th", { title }, text))));
  const table = html("table", { class: "ops-table", role: "grid", "aria-label": "Ranking" }, head, rows);
  const ranking = html("div", { class: "ops-ranking", tabindex: 0 }, table);
  const detail = html("div", { class: "ops-detail" });
  const summary = html("div", { class: "ops-summary" }, totals, actions);
  const results = html("div", { class: "ops-results" }, summary, ranking, detail);
  const empty = html("div", { class: "ops-nothing" }, html("strong", {}, "No study yet"), ADVICE);
  const failure = html("div", { class: "ops-error", role: "alert" });
  const toolbar = html("div", { class: "ops-toolbar" }, original, samples, start, cancel);
  const root = html(
    "div",
    { class: "ops ops-tab ops-quantisation" },
    toolbar,
    errors.element,
    failure,
    empty,
    results,
    status,
  );
  el.classList.add("ops-tab-host");
  el.append(root);

  const position = () => model.get("_report")?.rows.findIndex((row) => row.layer === model.get("_detail")?.layer) ?? -1;
  const mark = () => {
    const chosen = position();
    for (const [index, row] of [...rows.children].entries()) assign(row, { "aria-selected": `${index === chosen}` });
    const row = rows.children[chosen] as HTMLElement | undefined;
    if (!row) return;
    const [top, bottom] = [row.offsetTop - head.offsetHeight, row.offsetTop + row.offsetHeight - ranking.clientHeight];
    ranking.scrollTop = Math.min(Math.max(ranking.scrollTop, bottom), top);
  };
  const showStatus = () => {
    const working = model.get("_working");
    const remark = model.get("_outdated") ? "The net has changed since." : model.get("_report")?.notes.join(" ");
    status.textContent = working || remark || "";
    [start.hidden, cancel.hidden, status.hidden] = [Boolean(working), !working, !status.textContent];
    assign(root, { "aria-busy": `${Boolean(working)}` });
  };
  line.watch("_report", (report) => {
    [empty.hidden, results.hidden] = [Boolean(report), !report];
    if (!report) return;
    [actions.hidden, undo.disabled, save.disabled] = [!report.writable, !report.last, !report.changes];
    budget.value ||= `${Math.ceil(report.before + 6)}`;
    fill(totals, ...figures(report));
    fill(rows, ...report.rows.map((row) => tableRow(row, () => line.send("pick", { layer: row.layer }))));
    mark();
  });
  line.watch("_detail", (shown) => {
    if (shown) refill(detail, ...details(shown, line));
    mark();
  });
  line.watch("_report", showStatus);
  line.watch("_working", showStatus);
  line.watch("_outdated", showStatus);
  line.watch("_failure", (text) => fill(assign(failure, { hidden: !text }), text));
  const move = (by: number) => () => {
    const row = model.get("_report")?.rows[position() + by];
    if (row) line.send("pick", { layer: row.layer });
  };
  const releaseKeys = claimKeys(root, { ArrowDown: move(1), ArrowUp: move(-1) });
  return () => {
    releaseKeys();
    line.close();
  };
}

export default { render };
