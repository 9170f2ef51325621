/** A tensor's float values against its quantiser's range: as a histogram, and channel by channel. */
import { html, svg } from "../dom";
import type { Interval, Plots } from "./messages";

const number = (value: number) => `${Number(value.toPrecision(3))}`;
const interval = ([low, high]: Interval) => `${number(low)} to ${number(high)}`;

function figure(caption: string, note: string, shapes: SVGElement[]): HTMLElement {
  const attributes = { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": caption };
  const heading = html("figcaption", {}, html("span", {}, caption), html("span", {}, note));
  return html("figure", {}, heading, svg("svg", attributes, ...shapes));
}

export function plots({ title, span, range, counts, channels }: Plots): HTMLElement[] {
  const at = (value: number) => Math.min(Math.max((value - span[0]) / (span[1] - span[0]), 0), 1);
  const [from, to] = range ? [at(range[0]), at(range[1])] : [0, 1];
  const kind = (low: number, high: number) => (low < from - 0.005 || high > to + 0.005 ? "ops-clipped" : "ops-bar");

  // Outliers are few, so only a logarithmic height shows them.
  const tallest = Math.log1p(Math.max(...counts));
  const bins = counts.map((count, index) => {
    const [width, height] = [1 / counts.length, Math.log1p(count) / tallest];
    const middle = (index + 0.5) * width;
    return svg("rect", { class: kind(middle, middle), x: index * width, y: 1 - height, width: width * 0.9, height });
  });
  const across = range ? [svg("rect", { class: "ops-range", x: from, y: 0, width: to - from, height: 1 })] : [];
  const note = range ? `range ${interval(range)}` : "no fixed range";
  const histogram = figure(`${title}, log counts`, note, [...across, ...bins]);
  if (!channels.length) return [histogram];

  const bars = channels.map(([least, most], index) => {
    const [width, low, high] = [1 / channels.length, at(least), at(most)];
    const height = Math.max(high - low, 0.01);
    return svg("rect", { class: kind(low, high), x: (index + 0.1) * width, y: 1 - high, width: width * 0.8, height });
  });
  const upright = range ? [svg("rect", { class: "ops-range", x: 0, y: 1 - to, width: 1, height: to - from })] : [];
  const all: Interval = [Math.min(...channels.map(([low]) => low)), Math.max(...channels.map(([, high]) => high))];
  return [histogram, figure(`${title} by channel`, `values ${interval(all)}`, [...upright, ...bars])];
}
