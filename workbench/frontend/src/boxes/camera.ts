/** Which part of the picture is on screen. Two panes share one camera, so they move together. */

import type { Box, Point } from "./messages";

const MOST_ZOOM = 4096;

export class Camera {
  size: Point = [0, 0];
  /** Screen pixels for one of the picture's. */
  scale = 1;
  private centre: Point = [0, 0];
  private home: Box = [0, 0, 1, 1];
  private moved = false;

  constructor(private readonly onChange: () => void) {}

  fit(home: Box = this.home): void {
    this.home = home;
    this.moved = false;
    this.scale = this.homeScale();
    this.centre = [(home[0] + home[2]) / 2, (home[1] + home[3]) / 2];
    this.onChange();
  }

  resize(size: Point): void {
    this.size = size;
    if (this.moved) this.onChange();
    else this.fit();
  }

  zoom(factor: number, about: Point = [this.size[0] / 2, this.size[1] / 2]): void {
    const fixed = this.toPicture(about);
    this.scale = Math.min(Math.max(this.scale * factor, this.homeScale() / 16), this.homeScale() * MOST_ZOOM);
    const [x, y] = this.toScreen(fixed);
    this.pan([about[0] - x, about[1] - y]);
  }

  pan([dx, dy]: Point): void {
    this.centre = [this.centre[0] - dx / this.scale, this.centre[1] - dy / this.scale];
    this.moved = true;
    this.onChange();
  }

  /** Bring a box into view if none of it is. */
  reveal(box: Box): void {
    const [x0, y0, x1, y1] = this.place(box);
    const [width, height] = this.size;
    const hidden = x1 < 0 || y1 < 0 || x0 > width || y0 > height;
    if (hidden && width && Number.isFinite(x0 + y0 + x1 + y1))
      this.pan([(width - x0 - x1) / 2, (height - y0 - y1) / 2]);
  }

  toScreen([x, y]: Point): Point {
    const { centre, scale, size } = this;
    return [(x - centre[0]) * scale + size[0] / 2, (y - centre[1]) * scale + size[1] / 2];
  }

  toPicture([x, y]: Point): Point {
    const { centre, scale, size } = this;
    return [(x - size[0] / 2) / scale + centre[0], (y - size[1] / 2) / scale + centre[1]];
  }

  place([x0, y0, x1, y1]: Box): Box {
    const [left, top] = this.toScreen([x0, y0]);
    return [left, top, left + (x1 - x0) * this.scale, top + (y1 - y0) * this.scale];
  }

  private homeScale(): number {
    const [x0, y0, x1, y1] = this.home;
    return Math.min(this.size[0] / (x1 - x0), this.size[1] / (y1 - y0)) || 1;
  }
}
