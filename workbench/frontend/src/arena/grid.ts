/** The cases, row by row. Only the rows near the visible ones are in the page. */

import { assign, fill, html } from "../dom";
import { outcomeAt, paceOf, ratioDigits, ratioText, SIGNS } from "./marks";
import type { Grid, Tally } from "./messages";

/** As in `arena.css`. */
const ROW_PX = 24;
const ROWS_IN_PAGE = 36;
const ROWS_ABOVE = 8;

const longest = (texts: string[]) => texts.reduce((most, text) => Math.max(most, text.length), 0);

export class CaseGrid {
  readonly element: HTMLElement;
  private readonly head: HTMLElement;
  private readonly body = html("div", { class: "ops-body", role: "rowgroup" });
  private readonly id = `ops-case-${Math.random().toString(36).slice(2)}`;
  private readonly rowCount: number;
  private readonly cells = new Map<number, HTMLElement>();
  private tally: Tally = { outcomes: "", ratios: [], kernels: [], error: null };
  private bySpeed = false;
  private first = -1;
  chosen: number | null = null;

  constructor(
    private readonly grid: Grid,
    private readonly pick: (index: number) => void,
  ) {
    this.rowCount = Math.ceil(grid.count / grid.columns);
    this.head = html("div", { class: "ops-head", role: "rowgroup" }, ...grid.headings.map(headingRow));
    const sheet = html("div", { class: "ops-sheet" }, this.head, this.body);
    const roles = { role: "grid", tabindex: 0, "aria-label": "Cases", "aria-rowcount": this.rowCount };
    this.element = html("div", { class: "ops-cases", ...roles, onscroll: () => this.drawRows() }, sheet);
    const labels = longest([...grid.rows, ...grid.headings.map(({ name }) => name)]);
    const spans = grid.headings.flatMap((heading) => heading.spans.map(([text, count]) => (text.length + 2) / count));
    const letters = grid.labels.length ? Math.min(longest(grid.labels) + 8, 88) : Math.min(Math.max(5, ...spans), 24);
    const tracks = `repeat(${grid.columns}, minmax(${letters}ch, ${Math.max(letters, grid.labels.length ? 26 : 16)}ch))`;
    const labelLetters = labels && Math.min(labels, 44) + 3;
    sheet.style.setProperty("--tracks", labelLetters ? `${labelLetters}ch ${tracks}` : tracks);
    sheet.style.minWidth = `calc(${labelLetters + letters * grid.columns}ch + 20px)`;
    sheet.classList.toggle("ops-labelled", grid.labels.length > 0);
    this.body.style.height = `${this.rowCount * ROW_PX}px`;
    this.drawRows();
  }

  show(tally: Tally, bySpeed: boolean): void {
    [this.tally, this.bySpeed] = [tally, bySpeed];
    for (const [index, cell] of this.cells) this.paint(cell, index);
  }

  /** Mark a case, and scroll the grid, but never the page, until it is in sight. */
  mark(index: number | null): void {
    if (index === this.chosen) return;
    this.chosen = index;
    this.show(this.tally, this.bySpeed);
    assign(this.element, { "aria-activedescendant": index !== null && `${this.id}-${index}` });
    this.reveal();
  }

  reveal(): void {
    const { element, chosen } = this;
    if (chosen === null || !element.clientHeight) return;
    const top = Math.floor(chosen / this.grid.columns) * ROW_PX;
    const room = element.clientHeight - this.head.offsetHeight - ROW_PX - 8;
    element.scrollTop = Math.min(top, Math.max(element.scrollTop, top - room));
    this.drawRows();
    const cell = this.cells.get(chosen);
    if (!cell) return;
    const label = cell.parentElement?.querySelector<HTMLElement>(".ops-label")?.offsetWidth ?? 0;
    const least = cell.offsetLeft + cell.offsetWidth + 10 - element.clientWidth;
    element.scrollLeft = Math.min(cell.offsetLeft - label, Math.max(element.scrollLeft, least));
  }

  move(rows: number, columns: number): void {
    const { count, columns: width } = this.grid;
    const from = this.chosen ?? 0;
    const row = Math.floor(from / width);
    const down = Math.max(-row, Math.min(rows, this.rowCount - 1 - row));
    const to = this.chosen === null && Number.isFinite(columns) ? 0 : from + down * width + columns;
    this.pick(Math.max(0, Math.min(to, count - 1)));
  }

  private drawRows(): void {
    const wanted = Math.floor(this.element.scrollTop / ROW_PX / 4) * 4 - ROWS_ABOVE;
    const first = Math.max(0, Math.min(wanted, this.rowCount - ROWS_IN_PAGE));
    if (first === this.first) return;
    this.first = first;
    this.cells.clear();
    const rows = Array.from({ length: Math.min(ROWS_IN_PAGE, this.rowCount) }, (_, at) => this.row(first + at));
    fill(this.body, ...rows).style.paddingTop = `${first * ROW_PX}px`;
  }

  private row(row: number): HTMLElement {
    const { columns, count, rows } = this.grid;
    const cells = Array.from({ length: Math.min(columns, count - row * columns) }, (_, column) => {
      const index = row * columns + column;
      const cell = html("div", { role: "gridcell", id: `${this.id}-${index}`, onclick: () => this.pick(index) });
      this.cells.set(index, cell);
      this.paint(cell, index);
      return cell;
    });
    const label = rows[row] && html("div", { class: "ops-label", role: "rowheader", title: rows[row] }, rows[row]);
    return html("div", { role: "row", "aria-rowindex": row + 1 }, label, ...cells);
  }

  private paint(cell: HTMLElement, index: number): void {
    const [outcome, ratio] = [outcomeAt(this.tally, index), this.tally.ratios[index] ?? null];
    const showsSpeed = this.bySpeed && outcome === "passed" && ratio !== null;
    const time = ratio === null ? "" : `, in ${ratioText(ratio)} the baseline's time`;
    assign(cell, {
      "data-outcome": outcome,
      "data-pace": showsSpeed && paceOf(ratio),
      "data-sign": showsSpeed ? ratioDigits(ratio) : SIGNS[outcome],
      "data-label": this.grid.labels[index],
      "aria-selected": `${index === this.chosen}`,
      title: outcome === "waiting" ? "not run" : outcome + time,
    });
  }
}

function headingRow({ name, spans }: Grid["headings"][number]): HTMLElement {
  const cells = spans.map(([text, count]) => {
    const cell = html("div", { role: "columnheader", title: `${name}: ${text}`, "aria-colspan": count }, text);
    cell.style.gridColumn = `span ${count}`;
    return cell;
  });
  return html("div", { role: "row" }, html("div", { class: "ops-label", role: "rowheader" }, name), ...cells);
}
