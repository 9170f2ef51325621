/** What the input will get, and what was assumed on the way. */

import { fill, html, svg } from "../dom";
import { aligned } from "../messages";
import type { Draft, Preview } from "./messages";

/** Up to this size a picture is shown pixel by pixel, since the model sees no more than that. */
const BLOCKY_SIDE = 160;

function wave(envelope: NonNullable<Preview["envelope"]>): SVGSVGElement {
  const top = envelope.map(([, high], at) => `${at},${1 - high}`);
  const bottom = envelope.map(([low], at) => `${at},${1 - low}`).reverse();
  const viewBox = `0 -0.04 ${envelope.length - 1} 1.08`;
  const outline = svg("polygon", { points: [...top, ...bottom].join(" ") });
  return svg(
    "svg",
    { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": "The values, in order" },
    outline,
  );
}

export class PreviewPane {
  readonly element = html("section", { class: "ops-preview" });
  private urls: string[] = [];

  show({ preview, problem }: Draft): void {
    this.close();
    if (!preview) {
      const title = html("strong", {}, "This does not fit yet");
      fill(this.element, html("div", { class: "ops-stage ops-problem", role: "alert" }, title, problem));
      return;
    }
    const { picture, envelope, values, type, range } = preview;
    const content = picture
      ? this.image(picture, "The picture as the model gets it")
      : envelope
        ? wave(envelope)
        : html("p", { class: "ops-mono" }, values);
    const caption = html("header", {}, html("span", { class: "ops-mono" }, type), html("span", {}, range));
    const planes = preview.planes.map((plane) => {
      const words = html("figcaption", {}, html("b", {}, plane.name), plane.range);
      return html("figure", { title: `Channel ${plane.name}, ${plane.range}` }, this.image(plane.picture, ""), words);
    });
    const strip = planes.length > 0 && html("div", { class: "ops-planes" }, ...planes);
    fill(this.element, caption, html("div", { class: "ops-stage" }, content), strip);
  }

  close(): void {
    for (const url of this.urls) URL.revokeObjectURL(url);
    this.urls = [];
  }

  private image(png: DataView, alt: string): HTMLImageElement {
    const src = URL.createObjectURL(new Blob([aligned(png)], { type: "image/png" }));
    this.urls.push(src);
    // A PNG's width and height follow its signature and the head of its first chunk.
    const isBlocky = alt && Math.max(png.getUint32(16), png.getUint32(20)) <= BLOCKY_SIDE;
    return html("img", { src, alt, draggable: "false", class: isBlocky ? "ops-blocky" : null });
  }
}
