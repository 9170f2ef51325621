/**
 * The rows as a picture, which covers them while the user scrolls. Making elements for 300 new bytes takes longer than
 * a frame, and painting them does not. Sizes and strengths are those of `hex.css`.
 */
import { assign, html } from "../dom";
import { ENDS, type File, grouped, hexByte, KIND, POINTS, STARTS } from "./messages";
import type { Page, Pages } from "./pages";
import { letter, type Marks, ROW_HEIGHT } from "./rows";

const [PADDING, GAP, RADIUS, BASELINE] = [6, 8, 4, 14];
const [PLAIN, OWNED, FAINT] = [0.2, 0.36, 0.58];
const STRENGTHS: Record<string, number> = { padding: 0, unreached: 0.08, damaged: 0.8 };

export interface Sight {
  file: File;
  columns: number;
  top: number;
  hasLetters: boolean;
}

/** Where the parts of a row begin, and how wide a byte's cell is. */
interface Ruler {
  digits: number;
  cell: number;
  letters: number;
}

export class Sketch {
  readonly element = html("canvas", { class: "ops-hex-sketch", hidden: true });
  private readonly context = this.element.getContext("2d") as CanvasRenderingContext2D;
  private size = { width: 0, height: 0 };
  private ink = "";

  constructor(private readonly pages: Pages) {}

  hide(): void {
    this.element.hidden = true;
  }

  paint(sight: Sight, marks: Marks): void {
    if (this.element.hidden) this.uncover();
    const { context, size } = this;
    const { file, columns, top } = sight;
    const letterWidth = context.measureText("0").width;
    const digits = PADDING + grouped(file.size).length * letterWidth + GAP;
    const letters = size.width - PADDING - (sight.hasLetters ? columns * letterWidth : -GAP);
    const ruler = { digits, letters, cell: (letters - GAP - digits) / columns };
    context.clearRect(0, 0, size.width, size.height);
    let isAwaited = false;
    for (let row = Math.floor(top / ROW_HEIGHT); row * ROW_HEIGHT < top + size.height; row++) {
      const [start, y] = [row * columns, Math.round(row * ROW_HEIGHT - top)];
      if (start >= file.size) break;
      const page = this.pages.holding(start);
      this.write(grouped(start), digits - GAP, y, "right", FAINT);
      if (page) this.paintRow(sight, marks, ruler, page, start, y);
      isAwaited ||= !page;
    }
    this.element.classList.toggle("ops-awaited", isAwaited);
  }

  private uncover(): void {
    this.element.hidden = false;
    const { width, height } = this.element.getBoundingClientRect();
    const { color, fontSize, fontFamily } = getComputedStyle(this.element);
    [this.size, this.ink] = [{ width, height }, color];
    assign(this.element, {
      width: Math.round(width * devicePixelRatio),
      height: Math.round(height * devicePixelRatio),
    });
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `${fontSize} ${fontFamily}`;
  }

  private paintRow(sight: Sight, marks: Marks, ruler: Ruler, page: Page, start: number, y: number): void {
    const { context } = this;
    const { file, columns } = sight;
    const [count, base] = [Math.min(columns, file.size - start), start % file.pageBytes];
    const left = (column: number) => ruler.digits + column * ruler.cell;
    for (let first = 0, last = 0; last < count; last++) {
      const style = page.styles.getUint8(base + last);
      if (!(style & ENDS) && last < count - 1) continue;
      const [opens, closes] = [page.styles.getUint8(base + first) & STARTS ? 1 : 0, style & ENDS ? 1 : 0];
      const kind = file.kinds[style & KIND];
      const isOwned = marks.owned.some(([from, to]) => from <= start + last && start + last < to);
      context.fillStyle = kind?.colour ?? this.ink;
      context.globalAlpha = STRENGTHS[kind?.name ?? ""] ?? (isOwned ? OWNED : PLAIN);
      context.beginPath();
      const radii = [opens, closes, closes, opens].map((isRound) => isRound * RADIUS);
      context.roundRect(left(first) + opens, y + 1, (last + 1 - first) * ruler.cell - opens - closes, 18, radii);
      context.fill();
      first = last + 1;
    }
    let text = "";
    for (let column = 0; column < count; column++) {
      const [byte, middle] = [page.bytes.getUint8(base + column), left(column + 0.5)];
      this.write(hexByte(byte), middle, y, "center", byte ? 1 : FAINT);
      if (page.styles.getUint8(base + column) & POINTS) {
        context.globalAlpha = 0.45;
        context.fillRect(middle - 7, y + BASELINE + 2, 14, 1);
      }
      text += letter(byte);
    }
    if (sight.hasLetters) this.write(text, ruler.letters, y, "left", 0.85);
    if (marks.cursor >= start && marks.cursor < start + count) {
      Object.assign(context, { strokeStyle: this.ink, lineWidth: 2, globalAlpha: 1 });
      context.strokeRect(left(marks.cursor - start), y + 1, ruler.cell, 18);
    }
  }

  private write(text: string, x: number, y: number, textAlign: CanvasTextAlign, globalAlpha: number): void {
    Object.assign(this.context, { fillStyle: this.ink, textAlign, globalAlpha });
    this.context.fillText(text, x, y + BASELINE);
  }
}
