/** The figures over the grid, and the legend under it. */

import { html } from "../dom";
import { badge, outcomeAt, PACES, ratioText } from "./marks";
import type { Grid, Outcome, Tally } from "./messages";

const FAILURES: Outcome[] = ["wrong", "crashed", "untested"];

const number = (count: number) => count.toLocaleString("en");

function counted(tally: Tally, outcome: Outcome): number {
  return tally.ratios.filter((_, index) => outcomeAt(tally, index) === outcome).length;
}

export function figures(grid: Grid, tally: Tally): HTMLElement[] {
  const figure = (value: string, label: string) => html("div", {}, html("strong", {}, value), label);
  const timed = tally.ratios.filter(
    (ratio, at): ratio is number => ratio !== null && outcomeAt(tally, at) === "passed",
  );
  const median = timed.sort((a, b) => a - b)[timed.length >> 1];
  const passed = counted(tally, "passed");
  const untested = counted(tally, "untested");
  const [failed, waiting] = [tally.outcomes.length - passed - untested, grid.count - tally.outcomes.length];
  const counts = Object.entries({ failed, untested, "not run": waiting });
  const rest = counts.filter(([, count]) => count).map(([what, count]) => `${number(count)} ${what}`);
  return [
    figure(`${number(passed)} of ${number(grid.count)} passed`, rest.join(", ") || "no failures"),
    figure(tally.error ?? "–", `largest error; ${grid.tolerance} allowed`),
    figure(median === undefined ? "–" : ratioText(median), "the baseline's time, as a median"),
    figure(tally.kernels.join("; ") || "–", "the kernel that was tested"),
  ];
}

export function legend(tally: Tally, bySpeed: boolean): HTMLElement[] {
  const entry = (mark: HTMLElement, text: string) => html("span", {}, mark, text);
  const paces = PACES.map(({ pace, label }) => entry(html("span", { class: "ops-badge", "data-pace": pace }), label));
  const outcomes = (bySpeed ? FAILURES : ["passed" as const, ...FAILURES]).flatMap((outcome) => {
    const count = counted(tally, outcome);
    return count ? [entry(badge(outcome), `${number(count)} ${outcome}`)] : [];
  });
  return bySpeed ? [html("span", {}, "Kernel's time over baseline's:"), ...paces, ...outcomes] : outcomes;
}
