/** The compared nodes, in the order of the run or by error. */

import { html } from "../dom";
import { redraw } from "../redraw";
import { RowWindow } from "../row_window";
import { colourOf, type Report, type Row } from "./messages";

const ROW_HEIGHT = 22;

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

/** A row with its place in the report. */
type Entry = { at: number; row: Row; colour: string | undefined };

function line({ row, colour }: Entry): HTMLElement {
  const cell = (text: string) => html("div", { role: "gridcell", title: text }, text);
  const name = html("div", { role: "gridcell", class: "ops-name", title: row.name }, html("span", {}, row.name));
  if (row.verdict) name.append(html("span", { class: "ops-tag" }, row.verdict));
  return html("div", { style: `--grade:${colour}` }, name, cell(row.op), cell(row.own[0]), cell(row.inherited[0]));
}

export class NodeTable extends RowWindow<Entry> {
  private entries: Entry[] = [];
  private key: Key = "name";

  constructor(pick: (row: number) => void) {
    super("Compared nodes", ROW_HEIGHT, line, ({ at }) => pick(at));
  }

  show(report: Report): void {
    this.entries = report.rows.map((row, at) => ({ at, row, colour: colourOf(report, row) }));
    this.sortBy(this.key);
  }

  mark(row: number | undefined): void {
    this.select(({ at }) => at === row);
  }

  private sortBy(key: Key): void {
    this.key = key;
    const headers = COLUMNS.map(([own, label, title]) => {
      const control = html("button", { type: "button", title, onclick: () => this.sortBy(own) }, label);
      return html("div", { role: "columnheader", "aria-sort": own === key && "ascending" }, control);
    });
    redraw(this.element, this.head, ...headers);
    this.element.scrollTop = 0;
    this.list([...this.entries].sort((a, b) => ORDERS[key](a.row, b.row)));
  }
}
