/** The large heat map, its colour bar, and the gallery of channels. */

import { assign, fill, html, refill } from "../dom";
import { Latest } from "../latest";
import { ignoreShown } from "../messages";
import { pager, positionField, toggle } from "./controls";
import { type Line, type Maps, moveAlong, positionOf, sizeOf, type Tensor } from "./messages";
import { cellAt, gradient, INF_COLOUR, NAN_COLOUR, paint } from "./palette";

/** The elements that stay in the page from one tensor to the next. Making them anew would be much of a step's time. */
export class MapsFrame {
  readonly canvas = html("canvas");
  readonly large = html("div", { class: "ops-large" }, this.canvas);
  readonly gallery = html("div", { class: "ops-gallery" });
  readonly element = html("div", { class: "ops-maps" });
  readonly thumbnails: ReturnType<typeof blankThumbnail>[] = [];
}

function blankThumbnail() {
  const [canvas, label] = [html("canvas"), html("span")];
  return { element: html("button", { type: "button", class: "ops-thumbnail" }, canvas, label), canvas, label };
}

function largeMap(line: Line, { large }: Maps, frame: MapsFrame, readout: HTMLElement, openTable: () => void) {
  const canvas = paint(large, frame.canvas);
  const probe = async (event: MouseEvent) => {
    const cell = cellAt(large, canvas, event);
    return cell && (await line.request("probe", { row: cell[0], column: cell[1], block: large.block })).data;
  };

  const hovers = new Latest(async (event: MouseEvent) => {
    const found = await probe(event);
    if (found) fill(readout, `[${found.index.join(", ")}] = `, html("b", {}, found.text));
  });
  const open = async (event: MouseEvent) => {
    const found = await probe(event).catch(ignoreShown);
    if (!found) return;
    line.send("go_to", { index: found.index.join(",") });
    openTable();
  };
  // The canvas is used again, so these replace its handlers rather than add to them.
  canvas.onpointermove = (event) => hovers.send(event);
  canvas.onclick = open;
  return frame.large;
}

function colourBar({ span, labels, origin }: Maps): HTMLElement {
  return html(
    "div",
    { class: "ops-colour-bar" },
    html("div", { style: `background-image: ${gradient(span)}` }),
    html(
      "div",
      {},
      html("span", {}, labels[1]),
      span[0] < 0 && span[1] > 0 && html("span", {}, origin),
      html("span", {}, labels[0]),
    ),
  );
}

function gallery(line: Line, tensor: Tensor, maps: Maps, frame: MapsFrame): HTMLElement {
  const thumbnails = maps.thumbnails.map((map, slot) => {
    const channel = maps.first + slot;
    frame.thumbnails[slot] ??= blankThumbnail();
    const { element, canvas, label } = frame.thumbnails[slot];
    paint(map, canvas);
    element.onclick = () => moveAlong(line, tensor, { channels: channel });
    if (label.textContent !== String(channel)) {
      assign(element, { title: `Channel ${channel}`, "aria-label": `Channel ${channel}` });
      label.textContent = String(channel);
    }
    return assign(element, { "aria-current": channel === positionOf(tensor, "channels") && "true" });
  });
  return refill(frame.gallery, ...thumbnails);
}

function channelControls(line: Line, tensor: Tensor, { first, pageSize }: Maps): HTMLElement[] {
  const channels = sizeOf(tensor, "channels");
  const turn = (by: number) => () => moveAlong(line, tensor, { channels: first + by });
  return [
    toggle("One scale", "Colour all channels on the whole tensor's scale", tensor.sameScale, () =>
      line.send("look", { same_scale: !tensor.sameScale }),
    ),
    pager("Earlier channels", "left", first > 0, turn(-pageSize)),
    positionField(line, tensor, tensor.roles.indexOf("channels"), "Channel"),
    html("span", { class: "ops-muted" }, `of ${channels}`),
    pager("Later channels", "right", first + pageSize < channels, turn(pageSize)),
  ];
}

export function mapsPanel(
  line: Line,
  tensor: Tensor,
  maps: Maps,
  frame: MapsFrame,
  openTable: () => void,
): HTMLElement[] {
  const [down, across] = maps.large.block;
  const hint = down * across > 1 ? `Strongest of each ${down} × ${across}` : "Point for a value";
  const readout = html("span", { class: "ops-readout ops-mono" }, html("span", { class: "ops-hint" }, hint));
  const key = (label: string, colour: string) => html("span", { class: "ops-key", style: `--key: ${colour}` }, label);
  const hasGallery = maps.thumbnails.length > 0;
  return [
    refill(
      frame.element,
      largeMap(line, maps, frame, readout, openTable),
      colourBar(maps),
      hasGallery && gallery(line, tensor, maps, frame),
    ),
    html(
      "div",
      { class: "ops-foot" },
      readout,
      Boolean(tensor.figures?.nans) && key("NaN", NAN_COLOUR),
      Boolean(tensor.figures?.infs) && key("Inf", INF_COLOUR),
      hasGallery && html("span", { class: "ops-channels" }, ...channelControls(line, tensor, maps)),
    ),
  ];
}
