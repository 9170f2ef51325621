/** A scroll bar that is also a map of the file. */
import { assign, fill, html } from "../dom";
import type { File } from "./messages";

const SMALLEST_THUMB = 14;

export class Scrollbar {
  private readonly map = html("div", { class: "ops-hex-map" });
  private readonly thumb = html("div", { class: "ops-hex-thumb" });
  readonly element = html("div", { class: "ops-hex-bar", "aria-hidden": "true" }, this.map, this.thumb);
  private grip = 0;

  /** `scrollTo` takes 0 for the start of the file and 1 for its end. */
  constructor(scrollTo: (fraction: number) => void) {
    const drag = (event: PointerEvent) => {
      if (!this.element.hasPointerCapture(event.pointerId)) return;
      const { top, height } = this.element.getBoundingClientRect();
      scrollTo((event.clientY - this.grip - top) / Math.max(height - this.thumb.offsetHeight, 1));
    };
    const press = (event: PointerEvent) => {
      if (event.button) return;
      const { top, height } = this.thumb.getBoundingClientRect();
      this.grip = event.target === this.thumb ? event.clientY - top : height / 2;
      this.element.setPointerCapture(event.pointerId);
      drag(event);
    };
    assign(this.element, { onpointerdown: press, onpointermove: drag });
  }

  open({ overview, kinds, faults, size }: File): void {
    const ends = overview.flatMap((kind, at) =>
      kind === overview[at + 1] ? [] : [`${kinds[kind]?.colour} 0 ${(100 * (at + 1)) / overview.length}%`],
    );
    this.map.style.background = ends.length ? `linear-gradient(${ends.join()})` : "none";
    const ticks = faults.map(({ offset }) =>
      html("div", { class: "ops-hex-tick", style: `top:calc((100% - 3px) * ${offset / (size || 1)})` }),
    );
    fill(this.element, this.map, ...ticks, this.thumb);
  }

  /** `seen` is the share of the file that is on screen. */
  place(fraction: number, seen: number): void {
    this.thumb.toggleAttribute("hidden", seen >= 1);
    const height = `max(${SMALLEST_THUMB}px, ${100 * seen}%)`;
    Object.assign(this.thumb.style, { height, top: `calc((100% - ${height}) * ${fraction})` });
  }
}
