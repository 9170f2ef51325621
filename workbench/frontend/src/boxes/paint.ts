/** Drawing on a pane's two canvases: all the boxes below, and above them what follows the pointer. */

import type { Camera } from "./camera";
import { type Box, KEPT, PAST_MAXIMUM, REMOVED, UNDER_THRESHOLD, WAITING } from "./messages";
import { Raster } from "./raster";
import type { Sheet } from "./sheet";

// Bright enough for a photo and for both themes. Magenta is left for the boxes that differ.
const COLOURS = "#14b8e6 #ff9224 #3ecf5e #ff5a52 #a585ff #f2c511 #19d3b5 #c98f5e #6f9bff #a8d129".split(" ");
const DIFFERENT = "#ff2bd1";
const MOST_LABELS = 300;
const MOST_STROKES = 1000;
const FAINT = 0.5;
const CHIP = 14;

export interface Brush {
  context: CanvasRenderingContext2D;
  camera: Camera;
  sheet: Sheet;
  image: ImageBitmap | undefined;
  /** The theme's text and background colours, and its font. */
  ink: string;
  paper: string;
  font: string;
}

interface Placed {
  box: number;
  place: Box;
  small: boolean;
}

const colourOf = (sheet: Sheet, box: number) => COLOURS[sheet.classOf(box).colour] ?? "";

/** A box on screen, on whole pixels and cut off just outside; `undefined` if none of it shows. */
function onScreen({ camera }: Brush, box: Box): Box | undefined {
  const [x0, y0, x1, y1] = camera.place(box);
  const [width, height] = camera.size;
  if (!(x1 >= 0 && y1 >= 0 && x0 <= width && y0 <= height && Number.isFinite(x0 + y0 + x1 + y1))) return undefined;
  const { round, max, min } = Math;
  return [round(max(x0, -9)), round(max(y0, -9)), round(min(x1, width + 9)), round(min(y1, height + 9))];
}

function outline({ context }: Brush, [x0, y0, x1, y1]: Box, colour: string, width: number, grow = 0): void {
  const shift = (width % 2) / 2 - grow;
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.strokeRect(x0 + shift, y0 + shift, x1 - x0 + 2 * grow || 0.1, y1 - y0 + 2 * grow || 0.1);
}

function shade({ context }: Brush, [x0, y0, x1, y1]: Box, colour: string, alpha: number): void {
  context.globalAlpha = alpha;
  context.fillStyle = colour;
  context.fillRect(x0, y0, x1 - x0, y1 - y0);
  context.globalAlpha = 1;
}

const overlap = (a: Box, b: Box) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** A label above or below a box. It is left out if it would cover one of `taken`. */
function chip(brush: Brush, box: Box, text: string, colours: [string, string], taken: Box[], below = false): void {
  const { context, camera } = brush;
  context.font = `500 10px ${brush.font}`;
  context.textBaseline = "middle";
  const width = Math.ceil(context.measureText(text).width) + 7;
  const left = Math.max(Math.min(box[0] - 1, camera.size[0] - width), 0);
  const top = Math.max(Math.min(below ? box[3] + 1 : box[1] - CHIP, camera.size[1] - CHIP), 0);
  const place: Box = [left, top, left + width, top + CHIP];
  if (taken.some((other) => overlap(place, other))) return;
  taken.push(place);
  context.fillStyle = colours[0];
  context.beginPath();
  context.roundRect(left, top, width, CHIP, below ? [0, 0, 3, 3] : [3, 3, 0, 0]);
  context.fill();
  context.fillStyle = colours[1];
  context.fillText(text, left + 3.5, top + CHIP / 2 + 0.5);
}

function paintAxes(brush: Brush): void {
  const { context, camera, ink } = brush;
  const wish = 70 / camera.scale;
  const decade = 10 ** Math.floor(Math.log10(wish));
  const step = decade * ([1, 2, 5].find((times) => decade * times >= wish) ?? 10);
  const origin = camera.toPicture([0, 0]);
  const [width, height] = camera.size;
  context.font = `10px ${brush.font}`;
  context.textBaseline = "top";
  for (const axis of [0, 1] as const) {
    const first = Math.ceil(origin[axis] / step);
    for (let count = 0; count <= camera.size[axis] / 70; count++) {
      const value = (first + count) * step;
      const at = Math.round((value - origin[axis]) * camera.scale);
      shade(brush, axis ? [0, at, width, at + 1] : [at, 0, at + 1, height], ink, value === 0 ? 0.22 : 0.07);
      context.globalAlpha = 0.6;
      if (at > 24) context.fillText(String(Number(value.toPrecision(10))), axis ? 4 : at + 4, axis ? at + 4 : 4);
    }
  }
  context.globalAlpha = 1;
}

function paintBackdrop(brush: Brush): void {
  const { context, camera, image, sheet } = brush;
  const size = sheet.scene.pictureSize;
  if (!size) paintAxes(brush);
  if (!size || !image) return;
  const [x0, y0, x1, y1] = camera.place([0, 0, ...size]);
  // Far in, a pixel is a square: that is what the model saw.
  context.imageSmoothingEnabled = (x1 - x0) / image.width < 6;
  context.drawImage(image, x0, y0, x1 - x0, y1 - y0);
}

function paintFaint(brush: Brush, raster: Raster | undefined): void {
  const { context, sheet } = brush;
  const neutral = sheet.scene.pictureSize ? "#e8e8e8" : "#888888";
  for (const fate of [UNDER_THRESHOLD, WAITING, REMOVED, PAST_MAXIMUM]) {
    const count = sheet.counts[fate] ?? 0;
    if (!count || !sheet.visible.has(fate)) continue;
    const plain = fate === WAITING || fate === UNDER_THRESHOLD;
    const inkOf = (box: number) => (plain ? neutral : colourOf(sheet, box));
    // The more there are, the fainter each must be for the kept ones to stand out.
    const thinning = Math.min(Math.max((15 / count) ** 0.2, 0.3), 1);
    const opacity = thinning * (plain ? 0.7 : 1);
    context.globalAlpha = opacity;
    context.setLineDash(fate === PAST_MAXIMUM ? [4, 3] : []);
    for (let box = 0; box < sheet.fates.length; box++) {
      const place = sheet.fates[box] === fate && onScreen(brush, sheet.box(box));
      if (place && raster) raster.outline(place, inkOf(box), opacity, FAINT);
      else if (place) outline(brush, place, inkOf(box), 1);
    }
  }
  context.setLineDash([]);
  // They are faded together, or the many boxes of one cluster would add up to a solid one.
  context.globalCompositeOperation = "destination-out";
  if (!raster) shade(brush, [0, 0, ...brush.camera.size], "#000", 1 - FAINT);
  context.globalCompositeOperation = "source-over";
  context.globalAlpha = 1;
}

function placed(brush: Brush, boxes: Int32Array): Placed[] {
  const all: Placed[] = [];
  for (const box of boxes) {
    const place = onScreen(brush, brush.sheet.box(box));
    if (place) all.push({ box, place, small: place[2] - place[0] + place[3] - place[1] < 36 });
  }
  return all;
}

function paintLabels(brush: Brush, kept: Placed[]): void {
  const worthy = kept.filter(({ small }) => !small || kept.length < 60);
  if (worthy.length > MOST_LABELS) return;
  // A label may lie on a large box, but would hide a small one.
  const taken = kept
    .map(({ place: [x0, y0, x1, y1] }): Box => [x0 + 2, y0 + 2, x1 - 2, y1 - 2])
    .filter(([, y0, , y1]) => y1 - y0 < 2.5 * CHIP);
  for (const { box, place } of worthy) {
    chip(brush, place, brush.sheet.label(box), [colourOf(brush.sheet, box), "#111"], taken);
  }
}

export function paintBoxes(brush: Brush, labelled: boolean): void {
  const { sheet, context, camera } = brush;
  const showing = sheet.counts.reduce((sum, count, fate) => sum + (sheet.visible.has(fate) ? count : 0), 0);
  const raster = Math.max(showing, sheet.differences.length) > MOST_STROKES ? new Raster(camera.size) : undefined;
  const kept = sheet.visible.has(KEPT) ? placed(brush, sheet.kept) : [];
  const differing = placed(brush, sheet.differences);
  paintFaint(brush, raster);
  context.globalCompositeOperation = "destination-over";
  paintBackdrop(brush);
  context.globalCompositeOperation = "source-over";
  if (raster && Math.max(kept.length, differing.length) > MOST_STROKES) {
    for (const { box, place } of kept) raster.outline(place, colourOf(sheet, box), 1);
    for (const { box, place } of differing) raster.outline(place, DIFFERENT, sheet.fates[box] === KEPT ? 1 : 0.3);
    raster.drawOn(context);
    return;
  }
  raster?.drawOn(context);
  for (const { box, place, small } of kept.toReversed()) {
    if (!small) outline(brush, place, brush.image ? "#00000059" : brush.paper, 4);
    outline(brush, place, colourOf(sheet, box), 2);
  }
  if (labelled) paintLabels(brush, kept);
  for (const { box, place } of differing) {
    const here = sheet.fates[box] === KEPT;
    context.setLineDash(here ? [] : [4, 3]);
    outline(brush, place, DIFFERENT, here ? 2 : 1);
  }
  context.setLineDash([]);
}

/** The selected box, its rival and their overlap, with all else veiled. `moving` is where a drag has it. */
export function paintSelection(brush: Brush, moving: Box | undefined): void {
  const { context, sheet, camera } = brush;
  const { selected } = sheet;
  if (selected === undefined) return;
  const own = onScreen(brush, moving ?? sheet.box(selected));
  if (!own) return;
  const decided = sheet.fates[selected] !== WAITING;
  const rival = decided ? sheet.side.rival : null;
  const other = rival && onScreen(brush, sheet.box(rival.box));
  shade(brush, [0, 0, ...camera.size], brush.image ? "#000" : brush.paper, brush.image ? 0.3 : 0.45);
  for (const [x0, y0, x1, y1] of other ? [own, other] : [own]) context.clearRect(x0, y0, x1 - x0, y1 - y0);

  for (const victim of sheet.side.victims) {
    const place = sheet.fates[victim] === REMOVED && onScreen(brush, sheet.box(victim));
    if (place) outline(brush, place, `${colourOf(sheet, victim)}b0`, 1);
  }
  const [light, dark] = brush.image ? ["#fff", "#111"] : [brush.ink, brush.paper];
  const { max, min } = Math;
  if (rival && other) {
    const shared: Box = [max(own[0], other[0]), max(own[1], other[1]), min(own[2], other[2]), min(own[3], other[3])];
    if (overlap(own, other)) shade(brush, shared, colourOf(sheet, selected), 0.22);
    outline(brush, other, colourOf(sheet, rival.box), 2);
  }
  if (brush.image) outline(brush, own, "#00000080", 4);
  context.setLineDash(sheet.fates[selected] === KEPT ? [] : [5, 3]);
  outline(brush, own, light, 2);
  context.setLineDash([]);
  const hasRoomForHandles = own[2] - own[0] + own[3] - own[1] >= 48;
  for (const x of hasRoomForHandles ? [own[0], own[2]] : []) {
    for (const y of [own[1], own[3]]) {
      shade(brush, [x - 4, y - 4, x + 4, y + 4], dark, 1);
      shade(brush, [x - 3, y - 3, x + 3, y + 3], light, 1);
    }
  }
  if (rival && other) {
    const above: Box = [other[0], min(own[1] - 3, other[1]), other[2], other[3]];
    chip(brush, above, `box ${rival.box} · ${sheet.label(rival.box)}`, [colourOf(sheet, rival.box), "#111"], []);
  }
  const text = `box ${selected} · ${rival ? `IoU ${rival.iou}` : sheet.label(selected)}`;
  chip(brush, [own[0], own[1], own[2], max(own[3] + 3, other ? other[3] : 0)], text, [light, dark], [], true);
}

/** The box under the pointer, or the one that is being drawn. */
export function paintHint(brush: Brush, box: Box, text: string): void {
  const place = onScreen(brush, box);
  if (!place) return;
  const [light, dark] = brush.image ? ["#fff", "#111"] : [brush.ink, brush.paper];
  shade(brush, place, light, 0.1);
  outline(brush, place, light, 1);
  if (text) chip(brush, place, text, [light, dark], []);
}
