/**
 * The rows of bytes. Browsers cut an element off at some 17 million pixels, which is 14 MB of rows, so nothing here is
 * tall: the scroll position is a number of our own, and only the rows in sight exist.
 */
import { assign, html } from "../dom";
import { type File, grouped, type HexChannel } from "./messages";
import { Pages } from "./pages";
import { type Marks, makeRow, markRow, ROW_HEIGHT, type Row } from "./rows";
import { Scrollbar } from "./scrollbar";
import { Sketch } from "./sketch";

/** The sketch stands in for the rows until scrolling has paused for this many milliseconds. */
const SETTLING = 120;
const [CELL_WIDTH, LETTER_WIDTH, MARGINS] = [20, 7.3, 28];

export class Grid {
  readonly rows = html("div", { class: "ops-hex-rows", "aria-hidden": "true" });
  readonly element: HTMLElement;
  columns = 16;
  private readonly pages: Pages;
  private readonly sketch: Sketch;
  private readonly bar = new Scrollbar((fraction) => this.glideTo(fraction * this.lowest));
  private readonly shown = new Map<number, Row>();
  private readonly resizes = new ResizeObserver(() => this.resize());
  private marks: Marks = { cursor: -1, value: null, owned: [], changed: new Set() };
  private top = 0;
  private height = 0;
  private frame = 0;
  private settling = 0;
  /** A byte to show as soon as the view has a size. */
  private promised: number | undefined;

  constructor(
    channel: HexChannel,
    private file: File,
  ) {
    this.pages = new Pages(channel, file, () => this.redraw());
    this.sketch = new Sketch(this.pages);
    const label = "Bytes. Arrow keys move, Enter follows an offset, Backspace goes back, and G goes to a byte.";
    this.element = html(
      "div",
      { class: "ops-hex", tabindex: 0, role: "application", "aria-label": label },
      this.rows,
      this.bar.element,
    );
    this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.dragByTouch();
    this.resizes.observe(this.rows);
  }

  get bytesInSight(): number {
    return Math.max(Math.floor(this.height / ROW_HEIGHT) - 1, 1) * this.columns;
  }

  open(file: File): void {
    this.file = file;
    this.pages.open(file);
    this.bar.open(file);
    this.element.style.setProperty("--digits", String(grouped(file.size).length));
    this.dropRows();
    this.resize();
  }

  mark(marks: Partial<Marks>): void {
    this.marks = { ...this.marks, ...marks };
    for (const row of this.shown.values()) markRow(row, this.marks);
  }

  /** Scroll as little as will do for a byte close by; a far one comes to the upper third. */
  reveal(offset: number): void {
    this.promised = this.height ? undefined : offset;
    if (!this.height) return;
    const y = Math.floor(offset / this.columns) * ROW_HEIGHT;
    const needed = Math.min(y - this.top, 0) + Math.max(y + ROW_HEIGHT - this.top - this.height, 0);
    const third = ROW_HEIGHT * Math.floor(this.height / ROW_HEIGHT / 3);
    this.scrollTo(Math.abs(needed) > 2 * ROW_HEIGHT ? y - third : this.top + needed);
  }

  close(): void {
    this.resizes.disconnect();
    cancelAnimationFrame(this.frame);
    clearTimeout(this.settling);
  }

  private get fullHeight(): number {
    return Math.ceil(this.file.size / this.columns) * ROW_HEIGHT;
  }

  private get lowest(): number {
    return Math.max(this.fullHeight - this.height, 0);
  }

  private scrollTo(top: number): boolean {
    const before = this.top;
    this.top = Math.min(Math.max(top, 0), this.lowest);
    this.redraw();
    return this.top !== before;
  }

  private glideTo(top: number): boolean {
    if (!this.scrollTo(top)) return false;
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.settling = 0;
      this.redraw();
    }, SETTLING);
    return true;
  }

  /** At either end of the file the notebook scrolls on. */
  private wheel(event: WheelEvent): void {
    const unit = [1, ROW_HEIGHT, this.height][event.deltaMode] ?? 1;
    if (!event.ctrlKey && this.glideTo(this.top + event.deltaY * unit)) event.preventDefault();
  }

  private dragByTouch(): void {
    let last = 0;
    const track = (event: PointerEvent) => {
      if (event.pointerType === "touch" && event.type === "pointermove") this.glideTo(this.top + last - event.clientY);
      last = event.clientY;
    };
    assign(this.rows, { onpointerdown: track, onpointermove: track });
  }

  private resize(): void {
    const { clientWidth, clientHeight } = this.rows;
    // A view has no size until it is in the page, nor while its tab is hidden.
    this.height = clientHeight;
    if (!clientHeight) return;
    const room = clientWidth - MARGINS - grouped(this.file.size).length * LETTER_WIDTH;
    const columns = [32, 16].find((count) => count * (CELL_WIDTH + LETTER_WIDTH) <= room) ?? 8;
    if (columns !== this.columns) {
      this.top = Math.round((this.top * this.columns) / columns / ROW_HEIGHT) * ROW_HEIGHT;
      this.columns = columns;
      this.dropRows();
    }
    this.element.classList.toggle("ops-tight", columns * (CELL_WIDTH + LETTER_WIDTH) > room);
    this.element.style.setProperty("--columns", String(columns));
    if (this.promised === undefined) this.scrollTo(this.top);
    else this.reveal(this.promised);
  }

  private dropRows(): void {
    this.shown.clear();
    this.rows.replaceChildren(this.sketch.element);
  }

  private redraw(): void {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      if (this.height) this.draw();
    });
  }

  private draw(): void {
    const { columns, top } = this;
    const first = Math.floor(top / ROW_HEIGHT);
    const end = Math.ceil(Math.min(top + this.height, this.fullHeight) / ROW_HEIGHT);
    this.pages.want(first * columns, end * columns);
    this.bar.place(top / (this.lowest || 1), this.height / (this.fullHeight || 1));
    if (this.settling) {
      const hasLetters = !this.element.classList.contains("ops-tight");
      this.sketch.paint({ file: this.file, columns, top, hasLetters }, this.marks);
      return;
    }
    this.sketch.hide();
    for (const [index, row] of this.shown) {
      if (index >= first && index < end && row.page === this.pages.holding(index * columns)) continue;
      row.element.remove();
      this.shown.delete(index);
    }
    for (let index = first; index < end; index++) {
      const row = this.shown.get(index) ?? this.addRow(index);
      row.element.style.transform = `translateY(${Math.round(index * ROW_HEIGHT - top)}px)`;
    }
  }

  private addRow(index: number): Row {
    const start = index * this.columns;
    const row = makeRow(this.file, this.pages.holding(start), start, this.columns);
    markRow(row, this.marks);
    this.rows.appendChild(row.element);
    this.shown.set(index, row);
    return row;
  }
}
