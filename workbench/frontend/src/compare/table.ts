/** The compared layers, in the order of the run or by error. A layer opens on the rows of its plumbing. */

import { html } from "../dom";
import { redraw } from "../redraw";
import { RowWindow } from "../row_window";
import { colourOf, type Layer, type Report, type Row } from "./messages";

const ROW_HEIGHT = 24;

type Key = "name" | "op" | "own" | "inherited" | "effect";

const COLUMNS: [key: Key, label: string, help: string][] = [
  ["name", "Node", "Sort in the order of the run"],
  ["op", "Op", "Sort by op"],
  ["own", "Own", "Sort by the SQNR of the node alone, on the other side's inputs"],
  ["inherited", "Inherited", "Sort by the SQNR between the two whole runs"],
  ["effect", "Cost", "Sort by the SQNR that the outputs would have if this layer's rounding were the only loss"],
];

/** A row with its place in the report. A closed layer shows its worst one. */
interface Entry {
  at: number;
  row: Row;
  layer: Layer;
  colour: string | undefined;
  isPart: boolean;
  isOpen: boolean;
  toggle: () => void;
}

const ORDERS: Record<Key, (a: Entry, b: Entry) => number> = {
  name: () => 0,
  op: (a, b) => a.layer.op.localeCompare(b.layer.op),
  own: (a, b) => (b.row.own[1] ?? 1) - (a.row.own[1] ?? 1),
  inherited: (a, b) => (b.row.inherited[1] ?? 1) - (a.row.inherited[1] ?? 1),
  effect: (a, b) => (b.layer.effect?.[1] ?? -1) - (a.layer.effect?.[1] ?? -1),
};

function opener({ layer, isOpen, toggle }: Entry): HTMLElement {
  const onclick = (event: Event) => {
    event.stopPropagation();
    toggle();
  };
  const title = `${isOpen ? "Hide" : "Show"} the ${layer.rows.length} tensors of this layer`;
  const attributes = { type: "button", class: "ops-parts", title, "aria-expanded": `${isOpen}`, onclick };
  return html("button", attributes, `${layer.rows.length}`);
}

function line(entry: Entry): HTMLElement {
  const { row, layer, colour, isPart } = entry;
  const { name, short, op } = isPart ? row : layer;
  const cell = (text: string) => html("div", { role: "gridcell", title: text }, text);
  const title = layer.theirs ? `${name}\nOn the other side: ${layer.theirs}` : name;
  const first = html("div", { role: "gridcell", class: "ops-name", title }, html("span", {}, short));
  if (row.verdict) first.append(html("span", { class: "ops-tag" }, row.verdict));
  if (!isPart && layer.rows.length > 1) first.append(opener(entry));
  const figures = [row.own[0], row.inherited[0], (!isPart && layer.effect?.[0]) || ""].map(cell);
  return html("div", { style: `--grade:${colour}`, "aria-level": isPart ? 2 : 1 }, first, cell(op), ...figures);
}

export class NodeTable extends RowWindow<Entry> {
  private report: Report | undefined;
  private opened = new Set<Layer>();
  private key: Key = "name";
  private entries: Entry[] = [];
  private isMarked: (entry: Entry) => boolean = () => false;

  constructor(private readonly pickRow: (row: number) => void) {
    super("Compared nodes", ROW_HEIGHT, line, ({ at }) => pickRow(at));
  }

  show(report: Report): void {
    this.report = report;
    this.opened.clear();
    const hasCosts = report.layers.some(({ effect }) => effect);
    this.element.classList.toggle("ops-costs", hasCosts);
    this.sortBy(this.key === "effect" && !hasCosts ? "name" : this.key);
  }

  mark(row: number | undefined): void {
    this.isMarked = ({ at, layer, isPart, isOpen }) =>
      isPart ? at === row : !isOpen && layer.rows.includes(row ?? -1);
    this.select(this.isMarked);
  }

  /** The heading of an open layer stands for no row of its own, so the keys pass it. */
  override move(by: number): void {
    const stops = this.entries.filter(({ isPart, isOpen }) => isPart || !isOpen);
    const stop = stops[Math.max(0, Math.min(stops.length - 1, stops.findIndex(this.isMarked) + by))];
    if (stop) this.pickRow(stop.at);
  }

  private sortBy(key: Key): void {
    this.key = key;
    const headers = COLUMNS.map(([own, label, title]) => {
      const control = html("button", { type: "button", title, onclick: () => this.sortBy(own) }, label);
      return html("div", { role: "columnheader", "aria-sort": own === key && "ascending" }, control);
    });
    redraw(this.element, this.head, ...headers);
    this.element.scrollTop = 0;
    this.relist();
  }

  private relist(): void {
    const { report, opened } = this;
    if (!report) return;
    const entry = (layer: Layer, at: number, isPart: boolean): Entry[] => {
      const toggle = () => {
        if (!opened.delete(layer)) opened.add(layer);
        this.relist();
        this.element.focus({ preventScroll: true });
      };
      const row = report.rows[at];
      return row ? [{ at, row, layer, colour: colourOf(report, row), isPart, isOpen: opened.has(layer), toggle }] : [];
    };
    const heads = report.layers.flatMap((layer) => entry(layer, layer.worst, false)).sort(ORDERS[this.key]);
    const parts = ({ layer, isOpen }: Entry) => (isOpen ? layer.rows.flatMap((at) => entry(layer, at, true)) : []);
    this.entries = heads.flatMap((head) => [head, ...parts(head)]);
    this.list(this.entries);
  }
}
