/** A diverging palette. Zero is transparent, so it takes the colour of the page. */

import { assign } from "../dom";
import { aligned } from "../messages";
import type { HeatMap } from "./messages";

type Colour = [red: number, green: number, blue: number, alpha: number];

const NAN: Colour = [214, 31, 214, 255];
const INF: Colour = [22, 178, 92, 255];
const STEPS = 126;
const LONGEST_UNWRAPPED = 32;

/** Strong values stand out from the page: they are darker on a light theme, and brighter on a dark one. */
function shade(level: number, dark: boolean): Colour {
  const strength = Math.abs(level);
  const mix = (weak: number, strong: number) => Math.round(weak + (strong - weak) * strength);
  const alpha = Math.round(255 * strength ** 0.8);
  if (dark && level < 0) return [mix(10, 120), mix(50, 220), 255, alpha];
  if (dark) return [255, Math.round(30 + 190 * strength ** 2), mix(50, 100), alpha];
  if (level < 0) return [mix(70, 36), mix(185, 99), mix(240, 222), alpha];
  return [mix(255, 226), mix(170, 62), mix(20, 30), alpha];
}

/** The colour of each cell's code, and the same as pixels. */
function paletteFor(dark: boolean) {
  const colours = [...Array.from({ length: 2 * STEPS + 1 }, (_, step) => shade(step / STEPS - 1, dark)), NAN, INF];
  return { colours, pixels: new Uint32Array(Uint8Array.from(colours.flat()).buffer) };
}

const LIGHT = paletteFor(false);
const DARK = paletteFor(true);

export const THEME_ATTRIBUTE = "data-jp-theme-light";

const palette = () => (document.body.getAttribute(THEME_ATTRIBUTE) === "false" ? DARK : LIGHT);

const css = ([red, green, blue, alpha]: Colour) => `rgb(${red} ${green} ${blue} / ${alpha / 255})`;

export const NAN_COLOUR = css(NAN);
export const INF_COLOUR = css(INF);

/** The colour bar's background, from the bottom of `span` to its top. */
export function gradient([low, high]: [number, number]): string {
  const from = low < 0 ? -1 : 0;
  const to = high > 0 ? 1 : 0;
  const { colours } = palette();
  const colourOf = (level: number) => colours[Math.round((level + 1) * STEPS)] ?? INF;
  const stops = Array.from({ length: 17 }, (_, stop) => css(colourOf(from + ((to - from) * stop) / 16)));
  return `linear-gradient(to top, ${stops.join(",")})`;
}

/** Gives the canvas one pixel for each cell. A long vector wraps like text, and a thin plane is stretched. */
export function paint(map: HeatMap, canvas: HTMLCanvasElement): HTMLCanvasElement {
  const cells = new Uint8Array(aligned(map.cells));
  const isVector = map.shape.includes(1);
  const wrapped = cells.length > LONGEST_UNWRAPPED ? Math.ceil(Math.sqrt(cells.length) / 8) * 8 : cells.length;
  const width = isVector ? wrapped : map.shape[1];
  const height = Math.ceil(cells.length / width);
  const colours = palette().pixels;
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let cell = 0; cell < cells.length; cell++) pixels[cell] = colours[cells[cell] ?? 0] ?? 0;
  const aspect = Math.min(Math.max(width / height, 0.5), isVector ? 8 : 3);
  if (canvas.width !== width || canvas.height !== height) assign(canvas, { width, height });
  if (canvas.style.getPropertyValue("--aspect") !== String(aspect))
    canvas.style.setProperty("--aspect", String(aspect));
  // This keeps the pixels in main memory, which is quicker for many small canvases.
  canvas.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  return canvas;
}

/** The row and column of the cell under the pointer, if there is one. */
export function cellAt(map: HeatMap, canvas: HTMLCanvasElement, event: MouseEvent): [number, number] | null {
  const box = canvas.getBoundingClientRect();
  const along = (offset: number, extent: number, count: number) =>
    Math.max(0, Math.min(count - 1, Math.floor((offset / extent) * count)));
  const x = along(event.clientX - box.left, box.width, canvas.width);
  const y = along(event.clientY - box.top, box.height, canvas.height);
  const cell = y * canvas.width + x;
  const [rows, columns] = map.shape;
  return cell < rows * columns ? [Math.floor(cell / columns), cell % columns] : null;
}
