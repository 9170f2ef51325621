/** A microcontroller's tensor arena: where each tensor lies and for how long, and those that make the peak. */

import { fill, html, svg } from "../dom";
import { bytesText } from "../units";
import type { Arena, Buffer } from "./messages";

const exact = (count: number) => count.toLocaleString("en");

export function showArena(element: HTMLElement, arena: Arena, pick: (tensor: string) => void): void {
  if ("refusal" in arena) {
    fill(element, html("div", { class: "ops-nothing" }, html("strong", {}, "No arena"), arena.refusal));
    return;
  }
  const { size, steps, buffers, node, notes } = arena;
  const peak = buffers.filter((buffer) => buffer.peak);
  const block = ({ name, offset, first, last, ...buffer }: Buffer) =>
    svg(
      "rect",
      {
        x: first,
        width: last - first + 1,
        y: (100 * (size - offset - buffer.size)) / size,
        height: (100 * buffer.size) / size,
        class: buffer.peak && "ops-peak",
        onclick: () => pick(name),
      },
      svg("title", {}, `${name}: ${bytesText(buffer.size)} at ${exact(offset)}`),
    );
  const label = `An arena of ${exact(size)} bytes`;
  const chart = svg("svg", {
    viewBox: `0 0 ${steps} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": label,
  });
  for (const buffer of buffers) chart.append(block(buffer));
  const row = ({ name, size: bytes, offset }: Buffer) =>
    html(
      "tr",
      {},
      html("td", {}, html("button", { type: "button", title: name, onclick: () => pick(name) }, name)),
      html("td", { class: "ops-number" }, exact(bytes)),
      html("td", { class: "ops-number" }, exact(offset)),
    );
  const number = (text: string) => html("th", { class: "ops-number" }, text);
  const head = html("tr", {}, html("th", { title: node }, `Alive at ${node}`), number("Bytes"), number("Offset"));
  const figure = (value: string, text: string) => html("div", {}, html("strong", {}, value), text);
  const alive = peak.reduce((total, buffer) => total + buffer.size, 0);
  const caption = html("figcaption", {}, html("span", {}, "Offsets over the run"), "the peak in orange");
  fill(
    element,
    html(
      "div",
      { class: "ops-totals" },
      figure(`${exact(size)} bytes`, "planned as in TFLite Micro"),
      figure(`${exact(alive)} bytes`, "alive at the peak"),
    ),
    html("p", { class: "ops-remarks" }, notes.join(" ")),
    html("figure", { class: "ops-memory" }, caption, chart),
    html("table", { class: "ops-table" }, head, ...peak.map(row)),
  );
}
