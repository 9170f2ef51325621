import "../theme.css";
import "./profile.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { download } from "../download";
import { claimKeys, movingKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import { flopsText, secondsText } from "../units";
import { MemoryChart } from "./memory";
import { type Line, type State, sum } from "./messages";
import { ProfileTable } from "./table";

const AGAIN = "M13 8a5 5 0 1 1-1.5-3.6M12 1.5v3.2H8.8";
const STOP = "M4 4h8v8H4z";
const SAVE = "M8 2v8M4.5 7L8 10.5L11.5 7M3 13.5h10";

function figures({ backend, nodes }: NonNullable<State["_report"]>): HTMLElement[] {
  const [seconds, flops] = [sum(nodes, "seconds"), sum(nodes, "flops")];
  const kernels = nodes.filter((node) => !node.folded && node.name === node.covers[0]).length;
  const figure = (value: string, label: string) => html("div", {}, html("strong", {}, value), label);
  return [
    figure(secondsText(seconds), `a run on ${backend}`),
    figure(`${flopsText(flops / (seconds || 1))}/s`, `${flopsText(flops)} in all`),
    figure(`${kernels.toLocaleString("en")} kernels`, `for ${nodes.length.toLocaleString("en")} nodes`),
  ];
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const pick = (name: string) => {
    // At once, so that the next key moves on from here.
    table.mark(name);
    line.send("pick", { name });
  };
  const table: ProfileTable = new ProfileTable(pick);
  const memory = new MemoryChart(pick);

  let byOp = false;
  const start = button(
    "Time every node, on the stepper's inputs",
    () => line.send("start", {}),
    icon(AGAIN),
    "Profile",
  );
  const cancel = button("Stop profiling", () => line.send("cancel", {}), icon(STOP), "Cancel");
  const group = () => {
    byOp = !byOp;
    show();
  };
  const grouping = button("Add up the nodes of each op", group, "By op");
  const save = async () => download("trace.json", "application/json", (await line.request("trace", {})).buffers);
  const trace = button("Save a trace for Chrome or Perfetto", () => save().catch(ignoreShown), icon(SAVE), "Trace");
  const status = html("span", { class: "ops-muted ops-state", role: "status" });
  const totals = html("div", { class: "ops-totals" });
  const results = html("div", { class: "ops-results" }, totals, memory.element, table.element);
  const empty = html("div", { class: "ops-nothing" });
  const failure = html("div", { class: "ops-error", role: "alert" });
  const toolbar = html("div", { class: "ops-toolbar" }, start, cancel, status, grouping, trace);
  const root = html("div", { class: "ops ops-profile" }, toolbar, errors.element, failure, empty, results);
  el.classList.add("ops-profile-host");
  el.append(root);

  const showStatus = () => {
    const [working, outdated] = [model.get("_working"), model.get("_outdated")];
    status.textContent = working || (outdated ? "The net or its inputs have changed since." : "");
    [start.hidden, cancel.hidden] = [Boolean(working), !working];
    assign(root, { "aria-busy": `${Boolean(working)}` });
    results.classList.toggle("ops-outdated", outdated);
    const advice = "Press Profile to see each node's time, work and memory, here and as colour on the graph.";
    fill(empty, html("strong", {}, working ? "Profiling…" : "No profile yet"), !working && advice);
  };
  function show() {
    const report = model.get("_report");
    [empty.hidden, results.hidden, trace.disabled, grouping.disabled] = [Boolean(report), !report, !report, !report];
    assign(grouping, { "aria-pressed": `${byOp}` });
    if (!report) return;
    fill(totals, ...figures(report));
    table.show(report.nodes, byOp);
    memory.show(report.nodes);
    memory.mark(model.get("_selected"));
  }
  line.watch("_report", show);
  line.watch("_working", showStatus);
  line.watch("_outdated", showStatus);
  line.watch("_failure", (text) => fill(assign(failure, { hidden: !text }), text));
  line.watch("_selected", (name) => {
    table.mark(name);
    memory.mark(name);
  });
  const keys = movingKeys((by) => table.move(by));
  const releaseKeys = claimKeys(root, keys);
  return () => {
    releaseKeys();
    line.close();
  };
}

export default { render };
