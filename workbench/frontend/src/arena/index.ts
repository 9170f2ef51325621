import "../theme.css";
import "./arena.css";
import "./detail.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { claimKeys } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { redraw } from "../redraw";
import { knockOrInterrupt } from "../sweep/busy_kernel";
import { detail } from "./detail";
import { CaseGrid } from "./grid";
import type { Line, State } from "./messages";
import { figures, legend } from "./summary";

const AGAIN = "M13 8a5 5 0 1 1-1.5-3.6M12 1.5v3.2H8.8";
const STOP = "M4 4h8v8H4z";
const NEXT = "M3 8h10M9 4l4 4-4 4";

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const grid = model.get("_grid");
  let [bySpeed, unanswered] = [false, 0];

  const pick = (index: number) => {
    cases.mark(index);
    // Until the last pick is answered, the mark is ahead of Python and must not be pulled back.
    unanswered++;
    const answered = () => unanswered--;
    line.request("pick", { index }).then(answered, answered);
  };
  const cases: CaseGrid = new CaseGrid(grid, pick);
  const nextFailure = () => {
    const { outcomes } = model.get("_tally");
    const from = (cases.chosen ?? -1) + 1;
    const sought = /[^pu]/.test(outcomes) ? /[^pu]/ : /u/;
    const ahead = outcomes.slice(from).search(sought);
    const index = ahead < 0 ? outcomes.search(sought) : from + ahead;
    if (index >= 0) pick(index);
  };
  const stop = () => {
    const target = model.get("_cancel_target");
    if (!target) return line.send("cancel", {});
    knockOrInterrupt(model, target).catch(() =>
      errors.show("The kernel is too busy to hear this. Interrupt it: that keeps the results so far too."),
    );
  };
  const colourBy = (speed: boolean) => () => {
    bySpeed = speed;
    showTally();
  };

  const again = () => line.send("start", {});
  const start = button("Run all cases with the kernels that are registered now", again, icon(AGAIN), "Run again");
  const cancel = button("Stop, and keep the results so far", stop, icon(STOP), "Cancel");
  const next = button(
    "Open the next case that failed, or else the next untested one (N)",
    nextFailure,
    icon(NEXT),
    "Next failure",
  );
  const result = button("Show whether each case passed", colourBy(false), "Result");
  const speed = button("Show the kernel's time over the baseline's", colourBy(true), "Speed");
  const title = html("span", { class: "ops-title" }, html("strong", {}, grid.title), grid.shared);
  const toolbar = html("div", { class: "ops-toolbar" }, title, result, speed, html("hr"), next, start, cancel);
  const filling = html("div");
  const bar = html("div", { class: "ops-progress", role: "progressbar", "aria-label": "Cases run" }, filling);
  const failure = html("div", { class: "ops-error", role: "alert" });
  const totals = html("div", { class: "ops-totals" });
  const keyOfMarks = html("div", { class: "ops-marks" });
  const status = html("span", { class: "ops-state", role: "status" });
  const footer = html("div", { class: "ops-footer" }, keyOfMarks, status);
  const opened = html("section", { class: "ops-case", "aria-label": "Opened case" });
  const parts = [toolbar, bar, errors.element, failure, totals, cases.element, footer, opened];
  const root = html("div", { class: "ops ops-arena", tabindex: -1 }, ...parts);
  el.classList.add("ops-arena-host");
  el.append(root);

  function showTally() {
    const tally = model.get("_tally");
    const percent = Math.floor((100 * tally.outcomes.length) / grid.count);
    cases.show(tally, bySpeed);
    fill(totals, ...figures(grid, tally));
    fill(keyOfMarks, ...legend(tally, bySpeed));
    assign(result, { "aria-pressed": `${!bySpeed}` });
    assign(speed, { "aria-pressed": `${bySpeed}` });
    assign(bar, { "aria-valuenow": percent });
    filling.style.width = `${percent}%`;
    next.disabled = !/[^p]/.test(tally.outcomes);
  }
  line.watch("_tally", showTally);
  line.watch("_working", (working) => {
    const hadFocus = document.activeElement === (working ? start : cancel);
    [start.hidden, cancel.hidden, status.textContent] = [Boolean(working), !working, working];
    assign(root, { "aria-busy": `${Boolean(working)}` });
    if (hadFocus) (working ? cancel : start).focus({ preventScroll: true });
  });
  line.watch("_failure", (text) => fill(assign(failure, { hidden: !text }), text));
  line.watch("_opened", (shown) => {
    if (!unanswered) cases.mark(shown?.index ?? null);
    redraw(root, opened, ...detail(shown, line));
  });

  // A view is rendered before it is in the page, where it cannot scroll yet.
  const sizes = new ResizeObserver(() => cases.reveal());
  sizes.observe(cases.element);
  const moves: Record<string, [number, number]> = {
    ArrowUp: [-1, 0],
    ArrowDown: [1, 0],
    ArrowLeft: [0, -1],
    ArrowRight: [0, 1],
    PageUp: [-10, 0],
    PageDown: [10, 0],
    Home: [0, -Infinity],
    End: [0, Infinity],
  };
  const keys = Object.fromEntries(Object.entries(moves).map(([key, by]) => [key, () => cases.move(...by)]));
  const releases = [claimKeys(cases.element, keys), claimKeys(root, { n: nextFailure })];
  return () => {
    for (const release of releases) release();
    sizes.disconnect();
    line.close();
  };
}

export default { render };
