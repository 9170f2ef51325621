/** The large heat map, its colour bar, and the gallery of channels. */

import { assign, button, fill, html } from "../dom";
import { ignoreShown } from "../messages";
import { pager, positionField, toggle } from "./controls";
import { type Line, type Maps, moveAlong, positionOf, sizeOf, type Tensor } from "./messages";
import { type Canvases, cellAt, gradient, INF_COLOUR, NAN_COLOUR, paint } from "./palette";

function largeMap(line: Line, { large }: Maps, canvases: Canvases, readout: HTMLElement, openTable: () => void) {
  const canvas = paint(large, canvases, "large");
  const probe = async (event: MouseEvent) => {
    const cell = cellAt(large, canvas, event);
    return cell && (await line.request("probe", { row: cell[0], column: cell[1], block: large.block })).data;
  };

  // One question is out at a time, and the next is about wherever the pointer has got to.
  let latest: MouseEvent | null = null;
  let asking = false;
  const hover = async (event: MouseEvent) => {
    latest = event;
    if (asking) return;
    asking = true;
    for (let asked: MouseEvent | null = null; asked !== latest; ) {
      asked = latest;
      const found = await probe(asked).catch(ignoreShown);
      if (found) fill(readout, `[${found.index.join(", ")}] = `, html("b", {}, found.text));
    }
    asking = false;
  };
  const open = async (event: MouseEvent) => {
    const found = await probe(event).catch(ignoreShown);
    if (!found) return;
    line.send("go_to", { index: found.index.join(",") });
    openTable();
  };
  // The canvas is used again, so these replace its handlers rather than add to them.
  canvas.onpointermove = hover;
  canvas.onclick = open;
  return html("div", { class: "ops-large" }, canvas);
}

function colourBar({ span, labels }: Maps): HTMLElement {
  return html(
    "div",
    { class: "ops-colour-bar" },
    html("div", { style: `background-image: ${gradient(span)}` }),
    html(
      "div",
      {},
      html("span", {}, labels[1]),
      span[0] < 0 && span[1] > 0 && html("span", {}, "0"),
      html("span", {}, labels[0]),
    ),
  );
}

function gallery(line: Line, tensor: Tensor, maps: Maps, canvases: Canvases): HTMLElement {
  const thumbnails = maps.thumbnails.map((map, slot) => {
    const channel = maps.first + slot;
    const choose = () => moveAlong(line, tensor, { channels: channel });
    const thumbnail = button(
      `Channel ${channel}`,
      choose,
      paint(map, canvases, slot),
      html("span", {}, String(channel)),
    );
    const current = channel === positionOf(tensor, "channels");
    return assign(thumbnail, { class: "ops-thumbnail", "aria-current": current && "true" });
  });
  return html("div", { class: "ops-gallery" }, ...thumbnails);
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
  canvases: Canvases,
  openTable: () => void,
): HTMLElement[] {
  const [down, across] = maps.large.block;
  const hint = down * across > 1 ? `Strongest of each ${down} × ${across}` : "Point for a value";
  const readout = html("span", { class: "ops-readout ops-mono" }, html("span", { class: "ops-hint" }, hint));
  const key = (label: string, colour: string) => html("span", { class: "ops-key", style: `--key: ${colour}` }, label);
  const hasGallery = maps.thumbnails.length > 0;
  return [
    html(
      "div",
      { class: "ops-maps" },
      largeMap(line, maps, canvases, readout, openTable),
      colourBar(maps),
      hasGallery && gallery(line, tensor, maps, canvases),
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
