/** Outlines one pixel wide, set pixel by pixel. For thousands of boxes that is far quicker than a stroke for each. */

import type { Box, Point } from "./messages";

export class Raster {
  private readonly image: ImageData;
  /** Alpha in the high byte, then blue, green and red. */
  private readonly pixels: Uint32Array;
  private colour = "";
  private ink = 0;
  private opacity = 1;
  private ceiling = 1;

  constructor([width, height]: Point) {
    this.image = new ImageData(width, height);
    this.pixels = new Uint32Array(this.image.data.buffer);
  }

  /** `box` is on whole pixels, and at least partly on screen. `colour` is `#rrggbb`. */
  outline([x0, y0, x1, y1]: Box, colour: string, opacity: number, ceiling = 1): void {
    if (colour !== this.colour) {
      const rgb = Number.parseInt(colour.slice(1), 16);
      this.ink = (rgb >> 16) | (rgb & 0xff00) | ((rgb & 0xff) << 16);
      this.colour = colour;
    }
    const { width, height } = this.image;
    const [left, right] = [Math.max(x0, 0), Math.min(x1, width - 1)];
    const [top, bottom] = [Math.max(y0 + 1, 0), Math.min(y1 - 1, height - 1)];
    this.opacity = opacity;
    this.ceiling = ceiling;
    if (y0 >= 0 && y0 < height) this.run(y0 * width + left, 1, right - left + 1);
    if (y1 > y0 && y1 < height) this.run(y1 * width + left, 1, right - left + 1);
    if (x0 >= 0 && x0 < width) this.run(top * width + x0, width, bottom - top + 1);
    if (x1 > x0 && x1 < width) this.run(top * width + x1, width, bottom - top + 1);
  }

  drawOn(context: CanvasRenderingContext2D): void {
    const layer = new OffscreenCanvas(this.image.width, this.image.height);
    layer.getContext("2d")?.putImageData(this.image, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(layer, 0, 0);
  }

  /** Opacity adds up to the ceiling where lines cross; the colour is the last line's. */
  private run(start: number, stride: number, count: number): void {
    const { pixels, ink } = this;
    const share = Math.round(this.opacity * 256);
    const most = Math.round(this.ceiling * 255);
    for (let at = start, left = count; left > 0; at += stride, left--) {
      const alpha = (pixels[at] as number) >>> 24;
      pixels[at] = ((alpha + (((most - alpha) * share) >> 8)) << 24) | ink;
    }
  }
}
