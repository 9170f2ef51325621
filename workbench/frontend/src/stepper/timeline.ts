/** For a model with state: the moves from frame to frame, what is carried, and an output over time. */

import "./timeline.css";
import { assign, button, fill, html, icon, svg } from "../dom";
import type { Move, Series, Timeline } from "./messages";

const NEXT = "M2.5 4l4 4-4 4M7 4l4 4-4 4M13.5 3v10";
const PLAY = "M1.5 3.5L7.5 8l-6 4.5zM8.5 3.5l6 4.5-6 4.5z";
const RESET = "M3 3v10M13.5 4l-4 4 4 4M9.5 4l-4 4 4 4";

const figure = (value: number) => String(Number(value.toPrecision(3)));

function plot({ unit, length, done, starts }: Timeline, { name, low, high }: Series) {
  const finite = [...low, ...high].filter((value) => value !== null);
  if (!done) return [html("p", { class: "ops-muted" }, `Each ${unit} that has run is plotted here.`)];
  const [least, most] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
  const span = length ?? Math.max(done, 10);
  const y = (value: number) => (most > least ? 4 + (92 * (most - value)) / (most - least) : 50);
  let band = "";
  let line = "";
  let gaps = "";
  for (const [at, from] of starts.entries()) {
    const to = starts[at + 1] ?? done;
    const [bottom, top] = [low[at] ?? null, high[at] ?? null];
    if (bottom === null || top === null) {
      gaps += `M${from} 0H${to}V100H${from}z`;
      continue;
    }
    band += `M${from} ${y(bottom)}H${to}V${y(top)}H${from}z`;
    line += `${typeof high[at - 1] === "number" && line ? "L" : "M"}${from} ${y(top)}H${to}`;
  }
  const label = `${name}: its greatest value in each ${unit}, and shaded down to its least. Red has no finite range.`;
  return [
    html("div", { class: "ops-scale ops-muted" }, html("span", {}, figure(most)), html("span", {}, figure(least))),
    svg(
      "svg",
      { viewBox: `0 0 ${span} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("title", {}, label),
      svg("path", { class: "ops-band", d: band }),
      svg("path", { class: "ops-gaps", d: gaps }),
      svg("path", { class: "ops-trace", d: line }),
    ),
  ];
}

export function timelineRow(order: (how: Move) => void) {
  let shown: Timeline | null = null;
  const label = html("span");
  const goOn = (how: Move) => () => shown && !shown.ended && order(how);
  const next = assign(button("Finish this run, and start the next (N)", goOn("next"), icon(NEXT), label), {
    class: "ops-button ops-primary",
    "aria-label": null,
  });
  const play = button("Run on to the end, or to a breakpoint", goOn("play"), icon(PLAY));
  const reset = button("Reset the state, and start again", () => order("reset"), icon(RESET));
  const place = html("b", { class: "ops-count" });
  const caption = html("span", { class: "ops-muted ops-name ops-tail" });
  const choice = html("select", { "aria-label": "Output to plot", onchange: () => draw() });
  const chart = html("div", { class: "ops-chart" });
  const state = html("ul", { class: "ops-carried", "aria-label": "Carried state" });
  const element = html(
    "div",
    { class: "ops-timeline", hidden: true },
    html("div", { class: "ops-timeline-bar" }, reset, next, play, place, caption, choice),
    chart,
    state,
  );
  const draw = () => {
    const series = shown?.outputs.find(({ name }) => name === choice.value);
    fill(chart, ...(shown && series ? plot(shown, series) : []));
  };
  const show = (timeline: Timeline | null) => {
    const kept = (each: Timeline | null) => JSON.stringify([each?.outputs.map(({ name }) => name), each?.state]);
    if (timeline && kept(timeline) !== kept(shown)) {
      fill(choice, ...timeline.outputs.map(({ name }) => html("option", { value: name }, name)));
      const carried = timeline.state.map((text) => html("li", { class: "ops-name", title: text }, text));
      fill(state, html("li", { class: "ops-muted" }, carried.length ? "Carried" : "Nothing is carried"), ...carried);
    }
    shown = timeline;
    element.hidden = !timeline;
    if (!timeline) return;
    const { unit, index, length, ended } = timeline;
    label.textContent = `Next ${unit}`;
    next.disabled = play.disabled = ended;
    place.textContent = `${unit === "token" ? "Token" : "Frame"} ${index}${ended ? ", the last" : ""}`;
    place.title = length === null ? "" : `Counted from 0, of ${length}`;
    fill(assign(caption, { title: timeline.caption }), html("bdi", {}, timeline.caption));
    draw();
  };
  return { element, show, next: goOn("next") };
}
