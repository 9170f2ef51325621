import "../theme.css";
import "../tab.css";
import "./profile.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { download } from "../download";
import { FilePicker } from "../input/picker";
import { claimKeys, movingKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import { flopsText, secondsText } from "../units";
import { showArena } from "./arena";
import { MemoryChart } from "./memory";
import { type Line, type Report, runSeconds, type State, sum } from "./messages";
import { ProfileTable } from "./table";

const AGAIN = "M13 8a5 5 0 1 1-1.5-3.6M12 1.5v3.2H8.8";
const STOP = "M4 4h8v8H4z";
const SAVE = "M8 2v8M4.5 7L8 10.5L11.5 7M3 13.5h10";

const RUNTIMES = { onnxruntime: "ONNX Runtime", litert: "LiteRT" };

const origin = ({ backend, title }: Report) => `on ${backend}${title ? `, ${title}` : ""}`;

function figures(report: Report, kept: Report | null): HTMLElement[] {
  const { nodes } = report;
  const [seconds, flops] = [runSeconds(report), sum(nodes, "flops")];
  const kernels = nodes.filter((node) => !node.folded && node.name === node.covers[0]).length;
  const figure = (value: string, label: string) => html("div", { title: label }, html("strong", {}, value), label);
  const run = figure(secondsText(seconds), `a run ${origin(report)}`);
  if (kept) {
    const before = runSeconds(kept);
    const ratio = before ? `${(seconds / before).toPrecision(3)} ×` : "–";
    return [run, figure(secondsText(before), `kept, ${origin(kept)}`), figure(ratio, "the kept time")];
  }
  return [
    run,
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

  const picker = new FilePicker(line, { errors, purpose: () => "profile", changed: () => showStatus() });
  const hint = "ONNX Runtime's profile JSON, or benchmark_model's text or CSV";
  assign(picker.path.element, { placeholder: "The path of a runtime's profile", title: hint });
  const { path, browse, upload, dialog, folder } = picker;
  const files = html("div", { class: "ops-toolbar ops-file" }, path.element, picker.cancel, browse, upload, dialog);
  const real = html("option", { value: "real" });
  const chosen = () => {
    const isFile = source.value === "file";
    [files.hidden, start.disabled] = [!isFile, isFile];
    if (!isFile && picker.isBrowsing) browse.click();
  };
  const source: HTMLSelectElement = html(
    "select",
    { class: "ops-input", "aria-label": "Whose times", title: "Whose times", onchange: chosen },
    html("option", { value: "ours" }, "opscope"),
    real,
    html("option", { value: "file" }, "From a file"),
  );

  let byOp = false;
  const start = button(
    "Time every node, on the stepper's inputs",
    () => line.send("start", { real: source.value === "real" }),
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
  const keep = button(
    "Keep this profile, to show the next beside it",
    () => line.send("keep", { on: !model.get("_kept") }),
    "Keep",
  );
  const providers = button(
    "Colour the graph by the provider or delegate that ran each node",
    () => line.send("colour", { by_provider: !model.get("_by_provider") }),
    "Providers",
  );
  const plan = button(
    "Plan a microcontroller's tensor arena",
    () => line.send("plan", { on: !model.get("_arena") }),
    "Arena",
  );
  const arena = html("div", { class: "ops-tensor-arena" });
  const remarks = html("p", { class: "ops-remarks" });
  const status = html("span", { class: "ops-muted ops-state", role: "status" });
  const totals = html("div", { class: "ops-totals" });
  const results = html("div", { class: "ops-results" }, totals, remarks, memory.element, table.element);
  const empty = html("div", { class: "ops-nothing" });
  const failure = html("div", { class: "ops-error", role: "alert" });
  const toolbar = html("div", { class: "ops-toolbar" }, source, start, cancel, status, trace);
  const views = html("div", { class: "ops-toolbar" }, grouping, providers, keep, plan);
  const parts = [toolbar, files, folder.element, views, errors.element, failure, empty, results, arena];
  const root = html("div", { class: "ops ops-tab ops-profile" }, ...parts);
  const releasePicker = picker.attach(root);
  chosen();
  el.classList.add("ops-tab-host");
  el.append(root);

  const showStatus = () => {
    const [working, outdated] = [model.get("_working"), model.get("_outdated")];
    status.textContent = picker.busy || working || (outdated ? "The net or its inputs have changed since." : "");
    [start.hidden, cancel.hidden] = [Boolean(working), !working];
    assign(root, { "aria-busy": `${Boolean(working)}` });
    results.classList.toggle("ops-outdated", outdated);
    const advice = "Press Profile to see each node's time, work and memory, here and as colour on the graph.";
    fill(empty, html("strong", {}, working ? "Profiling…" : "No profile yet"), !working && advice);
  };
  function show() {
    const [report, kept, planned] = [model.get("_report"), model.get("_kept"), model.get("_arena")];
    const isShown = Boolean(report) && !planned;
    [empty.hidden, results.hidden, arena.hidden] = [Boolean(report || planned), !isShown, !planned];
    [trace.disabled, grouping.disabled, keep.disabled] = [!report, !isShown, !isShown];
    providers.disabled = !report?.nodes.some((node) => node.provider);
    assign(keep, { "aria-pressed": `${Boolean(kept)}` });
    assign(plan, { "aria-pressed": `${Boolean(planned)}` });
    if (planned) showArena(arena, planned, (name) => line.send("pick_tensor", { name }));
    assign(grouping, { "aria-pressed": `${byOp}` });
    if (!report) return;
    fill(totals, ...figures(report, kept));
    fill(assign(remarks, { hidden: !report.remarks.length }), report.remarks.join(" "));
    table.show(report, kept, byOp);
    memory.show(report.nodes);
    memory.mark(model.get("_selected"));
  }
  for (const key of ["_report", "_kept", "_arena"] as const) line.watch(key, show);
  line.watch("_report", (report) => {
    if (!report) return;
    const isReal = Object.values(RUNTIMES).includes(report.backend);
    source.value = isReal ? (report.title ? "file" : "real") : "ours";
    chosen();
  });
  line.watch("_by_provider", (on) => assign(providers, { "aria-pressed": `${on}` }));
  line.watch("_runtime", (name) => fill(assign(real, { hidden: !name, disabled: !name }), name && RUNTIMES[name]));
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
    releasePicker();
    line.close();
  };
}

export default { render };
