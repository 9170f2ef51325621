/** The statistics and the histogram. */

import { html, svg } from "../dom";
import { toggle } from "./controls";
import type { Figures, Line, Scales, Tensor } from "./messages";

const HEIGHT = 40;

const brief = (value: number) => String(Number(value.toPrecision(4)));

function figure(label: string, text: string, title: string, alarming = false): HTMLElement {
  const attributes = { "data-figure": label, title, class: alarming ? "ops-mono ops-alarming" : "ops-mono" };
  return html("div", {}, html("div", { class: "ops-caption" }, label), html("div", attributes, text));
}

function histogram({ histogram: counts, edges: [low, high], numbers }: Figures): HTMLElement {
  const most = Math.max(...counts);
  const edge = (bin: number) => low * (1 - bin / counts.length) + high * (bin / counts.length);
  const bars = counts.map((count, bin) => {
    // Heights go by the square root, so that a tail shows beside a spike at zero.
    const height = count && Math.max(1, HEIGHT * Math.sqrt(count / most));
    return `M${bin + 0.08} ${HEIGHT}v${-height}h0.84v${height}z`;
  });
  // One path and one tooltip: an element for each bin slows every step.
  const tooltip = svg("title");
  const onpointermove = ({ clientX, currentTarget }: PointerEvent) => {
    const box = (currentTarget as Element).getBoundingClientRect();
    const bin = Math.floor(((clientX - box.left) / box.width) * (counts.length + 2 * margin) - margin);
    const count = counts[bin]?.toLocaleString("en");
    tooltip.textContent = count ? `${brief(edge(bin))} to ${brief(edge(bin + 1))}: ${count}` : "";
  };
  const zero = (-low / (high - low)) * counts.length;
  const margin = Math.max(0, 8 - counts.length) / 2;
  const viewBox = `${-margin} 0 ${counts.length + 2 * margin} ${HEIGHT}`;
  return html(
    "div",
    { class: "ops-histogram" },
    svg(
      "svg",
      {
        viewBox,
        onpointermove,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": "Histogram, on a square-root scale",
      },
      tooltip,
      svg("path", { d: bars.join("") }),
      low < 0 && high > 0 && svg("line", { x1: zero, x2: zero, y1: 0, y2: HEIGHT }),
    ),
    html("div", {}, html("span", {}, numbers[0]?.text), html("span", {}, numbers[1]?.text)),
  );
}

function percent(count: number, size: number): string {
  const share = size && (100 * count) / size;
  return `${share > 0 && share < 0.1 ? "<0.1" : share > 99.9 && share < 100 ? ">99.9" : +share.toFixed(1)}%`;
}

export function scalesPanel(line: Line, { real, index, shape }: Tensor, scales: Scales, size: number): HTMLElement {
  const { axis } = scales;
  const where = axis === null ? "" : `, at ${index[axis]} on axis ${axis}`;
  const form = (label: string, title: string, isReal: boolean) =>
    toggle(label, title, real === isReal, () => line.send("show_real", { real: isReal }));
  return html(
    "div",
    { class: "ops-scales" },
    figure(axis === null ? "scale" : `scale[${index[axis]}]`, scales.scale, scales.exactScale + where),
    figure("zero point", scales.zeroPoint, `The integer that stands for 0${where}`),
    figure("clipped", percent(scales.clipped, size), scales.ends),
    axis !== null && figure(`${shape[axis]} scales, axis ${axis}`, scales.range, "The least and the largest scale"),
    html(
      "div",
      { class: "ops-forms", role: "group", "aria-label": "Form of the values" },
      form("Integers", "Show the integers", false),
      form("Real", "Show real values: scale × (integer − zero point)", true),
    ),
  );
}

/** `find` goes to the element that a figure stands for. */
export function figuresPanel(
  figures: Figures,
  size: number,
  isBrief: boolean,
  find: (figure: string) => void,
): HTMLElement {
  const leading = (label: string, element: HTMLElement, exists: boolean) =>
    exists
      ? html(
          "button",
          { type: "button", class: "ops-leading", title: `Go to the ${label}`, onclick: () => find(label) },
          element,
        )
      : element;
  const hasFinite = figures.nans + figures.infs < size;
  const count = (number: number) => number.toLocaleString("en");
  return html(
    "div",
    { class: "ops-figures" },
    html(
      "div",
      { class: "ops-numbers" },
      ...figures.numbers.map(({ label, text, exact }) =>
        leading(label, figure(label, text, exact), hasFinite && (label === "min" || label === "max")),
      ),
      figure("zeros", percent(figures.zeros, size), `${count(figures.zeros)} of ${count(size)}`),
      leading(
        "NaN",
        figure("NaN", count(figures.nans), `${count(figures.nans)} of ${count(size)}`, figures.nans > 0),
        figures.nans > 0,
      ),
      leading(
        "Inf",
        figure("Inf", count(figures.infs), `${count(figures.infs)} of ${count(size)}`, figures.infs > 0),
        figures.infs > 0,
      ),
    ),
    !isBrief && figures.histogram.length > 0 && histogram(figures),
  );
}
