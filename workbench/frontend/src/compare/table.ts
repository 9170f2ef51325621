/** The compared nodes, in the order of the run or by error. Only the rows in sight are in the page. */

import { assign, fill, html } from "../dom";
import { redraw } from "../redraw";
import { colourOf, type Report, type Row } from "./messages";

const ROW_HEIGHT = 22;
const ROWS_DRAWN = 64;
const ROWS_ABOVE = 10;

type Key = "name" | "op" | "own" | "inherited";

const COLUMNS: [key: Key, label: string, help: string][] = [
  ["name", "Node", "Sort in the order of the run"],
  ["op", "Op", "Sort by op"],
  ["own", "Own", "Sort by the SQNR of the node alone, on the other side's inputs"],
  ["inherited", "Inherited", "Sort by the SQNR between the two whole runs"],
];

const ORDERS: Record<Key, (a: Row, b: Row) => number> = {
  name: () => 0,
  op: (a, b) => a.op.localeCompare(b.op),
  own: (a, b) => (b.own[1] ?? 1) - (a.own[1] ?? 1),
  inherited: (a, b) => (b.inherited[1] ?? 1) - (a.inherited[1] ?? 1),
};

export class NodeTable {
  private readonly head = html("div", { class: "ops-row ops-head", role: "row" });
  private readonly body = html("div", { class: "ops-rows", role: "rowgroup" });
  readonly element = html(
    "div",
    { class: "ops-grid", role: "grid", tabindex: 0, "aria-label": "Compared nodes", onscroll: () => this.draw() },
    this.head,
    this.body,
  );
  private report: Report | undefined;
  /** Each row with its place in the report. */
  private sorted: [at: number, row: Row][] = [];
  private key: Key = "name";
  private selected: number | undefined;
  private drawn = "";

  constructor(private readonly pick: (row: number) => void) {}

  show(report: Report): void {
    this.report = report;
    this.sortBy(this.key);
  }

  mark(row: number | undefined): void {
    this.selected = row;
    this.reveal();
  }

  /** A row that is out of sight comes to the middle. */
  reveal(): void {
    const top = ROW_HEIGHT * this.position();
    const room = this.element.clientHeight - 2 * ROW_HEIGHT;
    const isInSight = top >= this.element.scrollTop && top <= this.element.scrollTop + room;
    if (top >= 0 && !isInSight) this.element.scrollTop = top - ROW_HEIGHT * Math.floor(room / 2 / ROW_HEIGHT);
    this.draw();
  }

  move(by: number): void {
    const entry = this.sorted[Math.max(0, Math.min(this.sorted.length - 1, this.position() + by))];
    if (entry) this.pick(entry[0]);
  }

  private position(): number {
    return this.sorted.findIndex(([at]) => at === this.selected);
  }

  private sortBy(key: Key): void {
    this.key = key;
    this.sorted = [...(this.report?.rows.entries() ?? [])].sort(([, a], [, b]) => ORDERS[key](a, b));
    const headers = COLUMNS.map(([own, label, title]) => {
      const control = html("button", { type: "button", title, onclick: () => this.sortBy(own) }, label);
      return html("div", { role: "columnheader", "aria-sort": own === key && "ascending" }, control);
    });
    redraw(this.element, this.head, ...headers);
    assign(this.element, { "aria-rowcount": this.sorted.length + 1 }).scrollTop = 0;
    this.drawn = "";
    this.draw();
  }

  private draw(): void {
    const { report } = this;
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW_HEIGHT) - ROWS_ABOVE);
    // Rows that are made anew under the pointer would lose a click.
    if (!report || this.drawn === `${first} ${this.selected}`) return;
    this.drawn = `${first} ${this.selected}`;
    assign(this.body, { style: `height:${this.sorted.length * ROW_HEIGHT}px;padding-top:${first * ROW_HEIGHT}px` });
    fill(this.body, ...this.sorted.slice(first, first + ROWS_DRAWN).map(([at, row]) => this.line(report, row, at)));
  }

  private line(report: Report, row: Row, at: number): HTMLElement {
    const cell = (text: string) => html("div", { role: "gridcell", title: text }, text);
    const style = `--grade:${colourOf(report, row)}`;
    const name = html("div", { role: "gridcell", class: "ops-name", title: row.name }, html("span", {}, row.name));
    if (row.verdict) name.append(html("span", { class: "ops-tag" }, row.verdict));
    return html(
      "div",
      {
        class: "ops-row",
        role: "row",
        style,
        "aria-selected": `${at === this.selected}`,
        onclick: () => this.pick(at),
      },
      name,
      cell(row.op),
      cell(row.own[0]),
      cell(row.inherited[0]),
    );
  }
}
