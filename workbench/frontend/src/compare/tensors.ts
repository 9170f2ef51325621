/** Both tensors and their difference, as heat maps or as a list. */

import { assign, fill, html } from "../dom";
import { pager } from "../inspector/controls";
import { cellAt, gradient, paint } from "../inspector/palette";
import { Latest } from "../latest";
import type { Detail, Drawn, Element, Line } from "./messages";

const TITLES = ["Ours", "Other side", "Difference"];

function reading({ index, values: [ours, theirs, difference] }: Element): string {
  return `${index}: ${ours} − ${theirs} = ${difference}`;
}

function colourBar({ span, labels }: Drawn): HTMLElement {
  const strip = html("i", { style: `background-image:${gradient(span).replace("to top", "to right")}` });
  return html("div", { class: "ops-scale" }, labels[0], strip, labels[1]);
}

/** Shapes are told where they differ. */
function titlesOf({ shapes }: Detail): string[] {
  return TITLES.map((title, side) => (shapes[0] !== shapes[1] && shapes[side] ? `${title} ${shapes[side]}` : title));
}

function channelControls(line: Line, { channel, channels }: Detail): HTMLElement {
  const turnTo = (channel: number) => line.send("look", { channel });
  const field: HTMLInputElement = html("input", {
    class: "ops-input",
    type: "number",
    title: "Channel",
    min: 0,
    max: channels - 1,
    value: channel,
    onchange: () => turnTo(Number(field.value)),
    onkeydown: (event: KeyboardEvent) => event.key === "Enter" && turnTo(Number(field.value)),
  });
  return html(
    "span",
    { class: "ops-channels" },
    pager("Previous channel (←)", "left", channel > 0, () => turnTo(channel - 1)),
    field,
    html("span", { class: "ops-muted" }, `of ${channels}`),
    pager("Next channel (→)", "right", channel < channels - 1, () => turnTo(channel + 1)),
  );
}

export function mapsPanel(line: Line, detail: Detail, maps: (Drawn | null)[]): HTMLElement[] {
  const resting = detail.worst ? `Worst ${reading(detail.worst)}` : maps[2] ? "All values are equal" : "";
  const readout = html("span", { class: "ops-readout", title: resting }, resting);
  const probes = new Latest(async (cell: Parameters<typeof line.request<"probe">>[1] | null) => {
    const found = cell && (await line.request("probe", cell)).data;
    fill(readout, found ? reading(found) : resting);
  });
  const picture = ({ map }: Drawn, label: string) => {
    const canvas = paint(map, html("canvas", { role: "img", "aria-label": label }));
    const probe = (event: MouseEvent) => {
      const cell = cellAt(map, canvas, event);
      probes.send(cell && { row: cell[0], column: cell[1], block: map.block });
    };
    return assign(canvas, { onpointermove: probe, onpointerleave: () => probes.send(null) });
  };
  const lack = detail.shapes[0] === null ? "Could not be computed" : "The shapes differ";
  const panels = titlesOf(detail).map((title, side) => {
    const drawn = maps[side];
    const content = html("div", { class: "ops-map" }, drawn ? picture(drawn, title) : html("small", {}, lack));
    return html("figure", {}, html("figcaption", { title }, title), content, drawn && colourBar(drawn));
  });
  return [
    html("div", { class: "ops-maps" }, ...panels),
    html("div", { class: "ops-foot" }, readout, detail.channels > 1 && channelControls(line, detail)),
  ];
}

export function valuesPanel(detail: Detail, values: Element[]): HTMLElement {
  const head = html("tr", {}, ...["Index", ...titlesOf(detail)].map((title) => html("th", {}, title)));
  const rows = values.map(({ index, values, differs }) =>
    html("tr", { class: !differs && "ops-muted" }, ...[index, ...values].map((text) => html("td", {}, text))),
  );
  const table = html("table", { class: "ops-table" }, html("thead", {}, head), html("tbody", {}, ...rows));
  return html("div", { class: "ops-values" }, table, !rows.length && html("small", {}, "There are no elements."));
}
