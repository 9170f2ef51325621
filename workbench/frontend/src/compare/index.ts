import "../theme.css";
import "../tab.css";
import "./compare.css";
import "./detail.css";
import "./results.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { download } from "../download";
import { THEME_ATTRIBUTE } from "../inspector/palette";
import { claimKeys, movingKeys } from "../keys";
import { Latest } from "../latest";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import { redraw } from "../redraw";
import { Chooser } from "./chooser";
import { actions, detailPanel, outcomePanel, SAVE } from "./detail";
import type { Line, State } from "./messages";
import { ErrorPlot } from "./plot";
import { NodeTable } from "./table";
import { verdict } from "./verdict";

const AGAIN = "M13 8a5 5 0 1 1-1.5-3.6M12 1.5v3.2H8.8";
const STOP = "M4 4h8v8H4z";
const SHRINK = "M2.5 2.5l4 4M6.5 3v3.5H3M13.5 13.5l-4-4M9.5 13V9.5H13";
const OUTDATED = "Outdated: the net or its inputs have changed.";
const NO_ROW = "Select a node that was compared, to see both tensors and their difference.";

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const mark = (row: number | undefined) => {
    table.mark(row);
    plot.mark(row);
  };
  const picks = new Latest(
    (row: number) => line.request("pick", { row }),
    () => mark(model.get("_detail").row),
  );
  const pick = (row: number) => {
    // At once, so that the next key moves on from here.
    mark(row);
    picks.send(row);
  };
  const [table, plot, chooser] = [new NodeTable(pick), new ErrorPlot(pick), new Chooser(line)];

  let isChoosing = false;
  const toggleChooser = () => {
    isChoosing = !isChoosing;
    showStatus();
  };
  const again = button("Compare with the same again", () => line.send("again", {}), icon(AGAIN), "Compare again");
  const cancel = button("Stop this work", () => line.send("cancel", {}), icon(STOP), "Cancel");
  const reduce = button(
    "Find the smallest net that still fails, and save it",
    () => line.send("reduce", {}),
    icon(SHRINK),
    "Reduce",
  );
  const change = button("Choose something else to compare against", toggleChooser, "Change…");
  const saver = (suffix: string, type: string, title: string, label: string) => {
    const save = async () => download(`report${suffix}`, type, (await line.request("save", { suffix })).buffers);
    return button(title, () => save().catch(ignoreShown), icon(SAVE), label);
  };
  const savers = [
    saver(".html", "text/html", "Save the report as one page, with its pictures", "HTML"),
    saver(".md", "text/markdown", "Save the report as Markdown, for a ticket", "MD"),
  ];
  const status = html("span", { class: "ops-state", role: "status" });
  const progress = html("div", { class: "ops-progress", role: "progressbar", "aria-label": "Progress" });
  const toolbar = html("div", { class: "ops-toolbar" }, again, reduce, cancel, status, change, progress);
  const failure = html("div", { class: "ops-error", role: "alert" });
  const summary = html("section", { class: "ops-verdict", "aria-label": "Verdict" });
  const node = html("div", { class: "ops-node" });
  const buttons = html("div", { class: "ops-actions" });
  const outcome = html("div", { class: "ops-outcome", "aria-live": "polite" });
  const results = html(
    "div",
    { class: "ops-results" },
    html("div", { class: "ops-overview" }, summary, plot.element, table.element),
    html("section", { class: "ops-detail", "aria-label": "Selected node" }, node, outcome, buttons),
  );
  const root = html("div", { class: "ops ops-tab ops-compare", tabindex: -1 }, toolbar, errors.element, failure);
  root.append(chooser.element, results);
  chooser.element.hidden = true;
  el.classList.add("ops-tab-host", "ops-compare-host");
  el.append(root);

  function showStatus(): void {
    const [report, working, outdated] = [model.get("_report"), model.get("_working"), model.get("_outdated")];
    const hadFocus = root.contains(document.activeElement);
    const showsChooser = isChoosing || !report;
    if (showsChooser && chooser.element.hidden) chooser.refresh();
    [chooser.element.hidden, results.hidden] = [!showsChooser, showsChooser];
    [again.hidden, cancel.hidden, progress.hidden] = [Boolean(working) || !report, !working, !working];
    reduce.hidden = again.hidden || outdated || showsChooser || !report?.reducible;
    for (const each of savers) each.hidden = outdated;
    assign(change, { hidden: !report, "aria-pressed": `${isChoosing}` });
    const text = working
      ? `${working.text}…`
      : outdated
        ? OUTDATED
        : (report?.against ?? "Nothing has been compared yet");
    fill(assign(status, { title: text }), text);
    const percent = working?.part && Math.round(100 * working.part);
    assign(progress, { "aria-valuenow": percent, style: percent ? `width:${percent}%` : null });
    assign(root, { "aria-busy": `${Boolean(working)}` }).classList.toggle("ops-outdated", outdated && !working);
    if (working) errors.element.hidden = true;
    showActions();
    // The control that had the keyboard may be gone.
    if (hadFocus && !document.activeElement?.checkVisibility()) root.focus({ preventScroll: true });
  }
  function showActions(): void {
    const [report, detail, last] = [model.get("_report"), model.get("_detail"), model.get("_outcome")];
    const isCurrent = !model.get("_outdated");
    redraw(root, buttons, ...(report && detail.row !== undefined ? actions(line, report, detail, isCurrent) : []));
    fill(outcome, last && isCurrent && (last.row === null || last.row === detail.row) && outcomePanel(last));
  }
  function showDetail(): void {
    const detail = model.get("_detail");
    const row = model.get("_report")?.rows[detail.row ?? -1];
    const layer = model.get("_report")?.layers.find(({ rows }) => rows.includes(detail.row ?? -1));
    if (row && detail.row !== undefined) redraw(root, node, ...detailPanel(line, row, layer, detail));
    else redraw(root, node, html("small", { class: "ops-nothing" }, NO_ROW));
    if (!picks.busy) mark(detail.row);
    showActions();
  }
  line.watch("_report", (report) => {
    isChoosing = false;
    showStatus();
    if (!report) return;
    summary.className = `ops-verdict ops-${report.tone}`;
    redraw(root, summary, ...verdict(report, pick, savers));
    table.show(report);
    plot.show(report);
    showDetail();
  });
  line.watch("_detail", showDetail);
  line.watch("_outcome", showActions);
  line.watch("_working", showStatus);
  line.watch("_outdated", showStatus);
  line.watch("_failure", (text) => fill(assign(failure, { hidden: !text }), text));

  const turn = (by: number) => () => {
    const detail = model.get("_detail");
    if (detail.row !== undefined) line.send("look", { channel: detail.channel + by });
  };
  const moves = movingKeys((by) => results.hidden || table.move(by));
  const releaseKeys = claimKeys(root, { ...moves, ArrowLeft: turn(-1), ArrowRight: turn(1) });
  const themeWatcher = new MutationObserver(showDetail);
  themeWatcher.observe(document.body, { attributeFilter: [THEME_ATTRIBUTE] });
  // A table that is not in the page yet, or in a closed tab, cannot scroll.
  const sizeWatcher = new ResizeObserver(() => table.reveal());
  sizeWatcher.observe(table.element);
  return () => {
    releaseKeys();
    themeWatcher.disconnect();
    sizeWatcher.disconnect();
    line.close();
  };
}

export default { render };
