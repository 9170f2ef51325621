/** A scrolling table of rows of one height. Only the rows in sight are in the page. */

import "./row_window.css";
import { assign, fill, html } from "./dom";

const ROWS_DRAWN = 64;
const ROWS_ABOVE = 10;

export class RowWindow<Row> {
  protected readonly head = html("div", { class: "ops-row ops-head", role: "row" });
  private readonly body = html("div", { class: "ops-rows", role: "rowgroup" });
  readonly element = html(
    "div",
    { class: "ops-grid ops-row-window", role: "grid", tabindex: 0, onscroll: () => this.draw() },
    this.head,
    this.body,
  );
  private rows: Row[] = [];
  private isSelected: (row: Row) => boolean = () => false;
  private position = -1;
  private drawn = "";

  constructor(
    label: string,
    private readonly rowHeight: number,
    private readonly line: (row: Row) => HTMLElement,
    private readonly pick: (row: Row) => void,
  ) {
    assign(this.element, { "aria-label": label, style: `--row-height:${rowHeight}px` });
  }

  protected list(rows: Row[]): void {
    this.rows = rows;
    this.position = rows.findIndex(this.isSelected);
    assign(this.element, { "aria-rowcount": rows.length + 1 });
    this.drawn = "";
    this.draw();
  }

  protected select(isSelected: (row: Row) => boolean): void {
    this.isSelected = isSelected;
    this.position = this.rows.findIndex(isSelected);
    this.reveal();
  }

  /** A selected row that is out of sight comes to the middle. */
  reveal(): void {
    const { element, rowHeight } = this;
    const top = rowHeight * this.position;
    const room = element.clientHeight - 2 * rowHeight;
    const isInSight = top >= element.scrollTop && top <= element.scrollTop + room;
    if (top >= 0 && !isInSight) element.scrollTop = top - rowHeight * Math.floor(room / 2 / rowHeight);
    this.draw();
  }

  move(by: number): void {
    const row = this.rows[Math.max(0, Math.min(this.rows.length - 1, this.position + by))];
    if (row) this.pick(row);
  }

  private draw(): void {
    const { rows, rowHeight, position } = this;
    const first = Math.max(0, Math.floor(this.element.scrollTop / rowHeight) - ROWS_ABOVE);
    // Rows that are made anew under the pointer would lose a click.
    if (this.drawn === `${first} ${position}`) return;
    this.drawn = `${first} ${position}`;
    assign(this.body, { style: `height:${rows.length * rowHeight}px;padding-top:${first * rowHeight}px` });
    const lines = rows.slice(first, first + ROWS_DRAWN).map((row, offset) =>
      assign(this.line(row), {
        class: "ops-row",
        role: "row",
        "aria-selected": `${first + offset === position}`,
        onclick: () => this.pick(row),
      }),
    );
    fill(this.body, ...lines);
  }
}
