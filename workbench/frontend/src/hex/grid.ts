/**
 * The rows of bytes. Browsers cut an element off at some 17 million pixels, which is 14 MB of rows, so nothing here is
 * tall: the scroll position is a number of our own, and only the rows in sight exist.
 */
import { assign, html } from "../dom";
import { ENDS, type File, grouped, type HexChannel, hexByte, KIND, POINTS, type Span, STARTS } from "./messages";
import { type Page, Pages } from "./pages";
import { Scrollbar } from "./scrollbar";

const ROW_HEIGHT = 20;
const [CELL_WIDTH, LETTER_WIDTH, MARGINS] = [20, 7.3, 28];

export interface GridMarks {
  cursor: number;
  /** The value that the cursor is in. */
  value: Span | null;
  owned: Span[];
  changed: Set<number>;
}

interface Row {
  element: HTMLElement;
  page: Page | undefined;
  cells: { offset: number; views: HTMLElement[] }[];
}

export class Grid {
  readonly rows = html("div", { class: "ops-hex-rows", "aria-hidden": "true" });
  readonly element: HTMLElement;
  columns = 16;
  private readonly pages: Pages;
  private readonly bar = new Scrollbar((fraction) => this.scrollTo(fraction * this.lowest));
  private readonly shown = new Map<number, Row>();
  private readonly resizes = new ResizeObserver(() => this.resize());
  private marks: GridMarks = { cursor: -1, value: null, owned: [], changed: new Set() };
  private top = 0;
  private height = 0;
  private frame = 0;
  /** A byte to show as soon as the view has a size. */
  private promised: number | undefined;

  constructor(
    channel: HexChannel,
    private file: File,
  ) {
    this.pages = new Pages(channel, file, () => this.redraw());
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

  mark(marks: Partial<GridMarks>): void {
    this.marks = { ...this.marks, ...marks };
    for (const row of this.shown.values()) this.markRow(row);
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

  /** At either end of the file the notebook scrolls on. */
  private wheel(event: WheelEvent): void {
    const unit = [1, ROW_HEIGHT, this.height][event.deltaMode] ?? 1;
    if (!event.ctrlKey && this.scrollTo(this.top + event.deltaY * unit)) event.preventDefault();
  }

  private dragByTouch(): void {
    let last = 0;
    const track = (event: PointerEvent) => {
      if (event.pointerType === "touch" && event.type === "pointermove") this.scrollTo(this.top + last - event.clientY);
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
    this.element.style.setProperty("--columns", String(columns));
    if (this.promised === undefined) this.scrollTo(this.top);
    else this.reveal(this.promised);
  }

  private dropRows(): void {
    this.shown.clear();
    this.rows.replaceChildren();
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
    for (const [index, row] of this.shown) {
      if (index >= first && index < end && row.page === this.pages.holding(index * columns)) continue;
      row.element.remove();
      this.shown.delete(index);
    }
    for (let index = first; index < end; index++) {
      const row = this.shown.get(index) ?? this.addRow(index);
      row.element.style.transform = `translateY(${Math.round(index * ROW_HEIGHT - top)}px)`;
    }
    this.bar.place(top / (this.lowest || 1), this.height / (this.fullHeight || 1));
  }

  private addRow(index: number): Row {
    const { size, pageBytes, kinds } = this.file;
    const start = index * this.columns;
    const page = this.pages.holding(start);
    const [digits, letters] = [html("div", { class: "ops-hex-digits" }), html("div", { class: "ops-hex-letters" })];
    const cells: Row["cells"] = [];
    for (let offset = start; page && offset < Math.min(start + this.columns, size); offset++) {
      const [byte, style] = [page.bytes.getUint8(offset % pageBytes), page.styles.getUint8(offset % pageBytes)];
      const kind = kinds[style & KIND];
      const isLetter = byte >= 32 && byte < 127;
      const flags = { starts: style & STARTS, ends: style & ENDS, points: style & POINTS, zero: !byte };
      const names = Object.entries(flags).flatMap(([name, holds]) => (holds ? [`ops-${name}`] : []));
      const shared = { "data-offset": offset, "data-kind": kind?.name, style: `--tint:${kind?.colour}` };
      const views = [
        digits.appendChild(html("span", { ...shared, class: names.join(" ") }, hexByte(byte))),
        letters.appendChild(
          html("span", { ...shared, class: !isLetter && "ops-zero" }, isLetter ? String.fromCharCode(byte) : "·"),
        ),
      ];
      cells.push({ offset, views });
    }
    const address = html("div", { class: "ops-hex-address" }, grouped(start));
    const element = html("div", { class: page ? "ops-hex-row" : "ops-hex-row ops-awaited" }, address, digits, letters);
    const row = { element: this.rows.appendChild(element), page, cells };
    this.shown.set(index, row);
    this.markRow(row);
    return row;
  }

  private markRow({ cells }: Row): void {
    const { cursor, value, owned, changed } = this.marks;
    const first = cells[0]?.offset ?? 0;
    const near = owned.filter(([start, end]) => start < first + cells.length && end > first);
    for (const { offset, views } of cells) {
      const holds = ([start, end]: Span) => start <= offset && offset < end;
      for (const { classList } of views) {
        classList.toggle("ops-cursor", offset === cursor);
        classList.toggle("ops-value", value !== null && holds(value));
        classList.toggle("ops-owned", near.some(holds));
        classList.toggle("ops-changed", changed.has(offset));
      }
    }
  }
}
