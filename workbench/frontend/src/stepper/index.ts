import "../theme.css";
import "./stepper.css";
import "./workbench.css";
import { assign, button, errorBanner, fill, html, icon, setText } from "../dom";
import { claimKeys, isTyping, type KeyBindings, keyName } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { redraw } from "../redraw";
import { knockOrInterrupt } from "../sweep/busy_kernel";
import { hold, release } from "../together";
import { backendChoice } from "./backend";
import { breakpointForm, replaceForm, runToForm } from "./forms";
import { breakpointsPanel, halfPanel, interventionList } from "./halves";
import type { Line, Move, Panel, State } from "./messages";
import { MOVES } from "./moves";
import { timelineRow } from "./timeline";

const RUN_TO = "M1.5 8h7M6 5l3 3-3 3M11 8a1.7 1.7 0 1 0 3.4 0A1.7 1.7 0 1 0 11 8";
const REPLACE = "M2.5 13.5l1-3.5L11 2.5L13.5 5L6 12.5zM9.5 4L12 6.5";
/** A quick step must not flicker, nor cost a frame, so work shows only after a moment. */
const BUSY_AFTER_MS = 200;
const STATUS = { paused: "Paused", finished: "Finished", stopped: "Stopped", failed: "Failed" };

function position(line: Line, { node, status, reason, flaws, number, total }: Panel, working: HTMLElement) {
  const state =
    status === "paused" && reason ? reason : STATUS[status] + (flaws.length ? ` with ${flaws.join(" and ")}` : "");
  const select = () => node && line.send("pick", { kind: "node", name: node.name, path: node.path });
  const title = node && `${node.name}: ${node.type}, ${node.flops.toLocaleString("en")} operations`;
  return [
    node &&
      button(
        title ?? "",
        select,
        html("b", {}, node.op),
        html("span", { class: "ops-name" }, node.name),
        node.trail.length > 0 && html("span", { class: "ops-muted ops-name" }, node.trail.join(" ")),
      ),
    html(
      "span",
      { class: "ops-status", role: "status", title: reason, "data-status": flaws.length ? "flawed" : status },
      state,
    ),
    working,
    html("span", { class: "ops-muted ops-count" }, `${number} / ${total}`),
  ];
}

function notes(note: string, { fallbacks, backend }: Panel) {
  const count = fallbacks.length === 1 ? "1 node runs" : `${fallbacks.length} nodes run`;
  const fallen = `${count} on ${backend === "cuda" ? "the CPU" : "the reference backend"}: ${fallbacks.join(", ")}`;
  return [note && html("p", {}, note), fallbacks.length > 0 && html("p", { class: "ops-name", title: fallen }, fallen)];
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const root = html("div", { class: "ops ops-stepper", tabindex: 0 });
  const drawer = html("div", { class: "ops-drawer" });
  drawer.addEventListener("submit", () => assign(errors.element, { hidden: true }));
  const closeForm = () => {
    errors.element.hidden = true;
    if (drawer.contains(document.activeElement)) root.focus({ preventScroll: true });
    fill(drawer);
  };
  const openForm = (make: typeof replaceForm) => () => {
    errors.element.hidden = true;
    fill(drawer, make(line, model.get("_panel"), closeForm));
    (drawer.querySelector<HTMLElement>("input:not([hidden])") ?? drawer.querySelector("select"))?.focus();
  };

  const order = (how: Move) => {
    if (how !== "stop" || !model.get("_panel").awaited) return line.send("move", { how });
    knockOrInterrupt(model, model.get("_stop_target")).catch(() =>
      errors.show("The kernel is too busy to hear this. Interrupt it: that stops the run too."),
    );
  };
  const timeline = timelineRow((how) => {
    errors.element.hidden = true;
    root.focus({ preventScroll: true });
    order(how);
  });
  const keys: KeyBindings = { n: timeline.next, t: openForm(runToForm), e: openForm(replaceForm) };
  const buttons = MOVES.map(({ how, title, key, path, label, possible }) => {
    const move = () => {
      if (!possible(model.get("_panel"))) return;
      errors.element.hidden = true;
      // The button may be disabled in a moment, and the keys would then go to JupyterLab.
      root.focus({ preventScroll: true });
      order(how);
    };
    keys[key] = move;
    const element = button(`${title} (${key.toUpperCase()})`, move, icon(path), label);
    return { element: assign(element, { "data-move": how }), possible };
  });

  const where = html("div", { class: "ops-where" });
  const working = html("span", { class: "ops-working" });
  const progress = html("div");
  const halves = html("div", { class: "ops-halves" });
  const changes = html("ul", { class: "ops-interventions", "aria-label": "Skips and replacements" });
  const foot = html("div", { class: "ops-notes" });
  const toolbar = html(
    "div",
    { class: "ops-toolbar" },
    ...buttons.map(({ element }) => element),
    button("Run to a node (T)", openForm(runToForm), icon(RUN_TO)),
    button("Replace a tensor (E)", openForm(replaceForm), icon(REPLACE)),
    where,
    backendChoice(line, model.get("_backend_names")),
  );
  fill(
    root,
    toolbar,
    html("div", { class: "ops-progress" }, progress),
    drawer,
    errors.element,
    halves,
    changes,
    timeline.element,
    foot,
  );

  const showMoves = () => {
    const panel = model.get("_panel");
    assign(root, { "aria-busy": String(panel.busy) });
    for (const { element, possible } of buttons) element.disabled = !possible(panel);
  };
  // A move begins and ends with a message to this view, and tells the other views in between.
  let wasBusy = false;
  const pace = () => {
    const { busy } = model.get("_panel");
    if (busy && !wasBusy) hold();
    if (!busy && wasBusy) release();
    wasBusy = busy;
  };
  let noted = "";
  const showNotes = () => {
    const [note, panel] = [model.get("_note"), model.get("_panel")];
    const content = JSON.stringify([note, panel.fallbacks, panel.backend]);
    if (content !== noted) fill(foot, ...notes(note, panel));
    noted = content;
  };
  let busyTimer: number | undefined;
  let drawn = "";
  line.watch("_panel", (panel) => {
    if (panel.busy && drawn) {
      busyTimer ??= setTimeout(showMoves, BUSY_AFTER_MS);
    } else {
      clearTimeout(busyTimer);
      busyTimer = undefined;
      showMoves();
    }
    setText(assign(working, { title: panel.compiling }), panel.compiling.split(".")[0] || "Working");
    // Each move begins by saying only that it is busy, and most selections are of nothing that shows here.
    const rows = [panel.before, panel.after].flatMap((half) => half?.tensors ?? []);
    const selection = rows.some(({ name }) => name === panel.selection?.name) && panel.selection;
    const content = JSON.stringify({ ...panel, selection, busy: false, awaited: false, compiling: "" });
    if (content === drawn) return;
    drawn = content;
    timeline.show(panel.timeline);
    const done = panel.number - (panel.after && !panel.node?.path.length ? 0 : 1);
    progress.style.width = `${(100 * Math.max(done, 0)) / Math.max(panel.total, 1)}%`;
    redraw(root, where, ...position(line, panel, working));
    halves.classList.toggle(
      "ops-tall",
      Boolean(panel.before?.report ?? panel.after?.report) || panel.status === "failed",
    );
    const breakpoints = breakpointsPanel(line, panel, openForm(breakpointForm));
    redraw(root, halves, halfPanel(line, panel, "before"), halfPanel(line, panel, "after"), breakpoints);
    redraw(root, changes, ...interventionList(line, panel));
    showNotes();
  });
  model.on("change:_panel", pace);
  line.watch("_note", showNotes);
  const releaseKeys = claimKeys(root, keys);
  // In a workbench, the focus is on the graph or the inspector as often as here.
  const stepFromPanes = (event: KeyboardEvent) => {
    const move = MOVES.find(({ key, fromPanes }) => fromPanes && key === keyName(event));
    const { target } = event;
    if (!move || !(target instanceof Element) || !root.closest(".ops-workbench")?.contains(target)) return;
    if (target.closest(".ops-stepper, .ops-editor") || event.defaultPrevented || isTyping(event)) return;
    if (move.possible(model.get("_panel"))) order(move.how);
  };
  document.addEventListener("keydown", stepFromPanes);
  el.append(root);
  return () => {
    releaseKeys();
    document.removeEventListener("keydown", stepFromPanes);
    clearTimeout(busyTimer);
    model.off("change:_panel", pace);
    line.close();
  };
}

export default { render };
