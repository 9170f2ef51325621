/** The sortable table of a profile. Only the rows in sight are in the page. */

import { assign, fill, html } from "../dom";
import { bytesText, flopsText, secondsText } from "../units";
import { type NodeProfile, sum } from "./messages";

const ROW_HEIGHT = 24;
const ROWS_DRAWN = 60;

type Key = "name" | "op" | "seconds" | "flops" | "bytes" | "kernel";

const COLUMNS: { key: Key; label: string; help: string; numeric?: true }[] = [
  { key: "name", label: "Node", help: "Sort in the order of the run" },
  { key: "op", label: "Op", help: "Sort by op" },
  { key: "seconds", label: "Time", help: "Sort by time. A fused kernel's is shared out by FLOPs", numeric: true },
  { key: "flops", label: "FLOPs", help: "Sort by operations, two for a multiply-add", numeric: true },
  { key: "bytes", label: "Bytes", help: "Sort by bytes read and written", numeric: true },
  { key: "kernel", label: "Kernel", help: "Sort by the kernel's name" },
];

/** A node, or all the nodes of one op. `target` is the node that a click selects. */
type Row = Pick<NodeProfile, Key> & { target: string; note: string; fused: boolean };

function nodeRow(node: NodeProfile): Row {
  const fused = node.covers.length > 1;
  const note = fused ? `${secondsText(node.kernel_seconds)} for ${node.covers.join(" + ")}` : "";
  return { ...node, target: node.name, note, fused };
}

function opRows(nodes: NodeProfile[]): Row[] {
  const groups = new Map<string, NodeProfile[]>();
  for (const node of nodes) groups.get(node.op)?.push(node) ?? groups.set(node.op, [node]);
  return [...groups].map(([op, members]) => ({
    name: `${members.length.toLocaleString("en")} node${members.length > 1 ? "s" : ""}`,
    op,
    seconds: sum(members, "seconds"),
    flops: sum(members, "flops"),
    bytes: sum(members, "bytes"),
    kernel: [...new Set(members.map((node) => node.kernel))].join("; "),
    target: members.reduce((slowest, node) => (node.seconds > slowest.seconds ? node : slowest)).name,
    note: "",
    fused: false,
  }));
}

export class ProfileTable {
  private readonly head = html("div", { class: "ops-row ops-head", role: "row" });
  private readonly body = html("div", { class: "ops-rows", role: "rowgroup" });
  readonly element = html(
    "div",
    { class: "ops-grid", role: "grid", tabindex: 0, "aria-label": "Nodes", onscroll: () => this.draw() },
    this.head,
    this.body,
  );
  private given: Row[] = [];
  private rows: Row[] = [];
  private key: Key = "seconds";
  private reversed = false;
  private selected: string | null = null;

  constructor(private readonly pick: (name: string) => void) {}

  show(nodes: NodeProfile[], byOp: boolean): void {
    this.given = byOp ? opRows(nodes) : nodes.map(nodeRow);
    this.sort();
  }

  mark(name: string | null): void {
    this.selected = name;
    const top = ROW_HEIGHT * this.position();
    const { scrollTop, clientHeight } = this.element;
    if (top >= 0) this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW_HEIGHT - clientHeight));
    this.draw();
  }

  move(by: number): void {
    const row = this.rows[Math.max(0, Math.min(this.rows.length - 1, this.position() + by))];
    if (row) this.pick(row.target);
  }

  private position(): number {
    return this.rows.findIndex((row) => row.target === this.selected);
  }

  private sortBy(key: Key): void {
    this.reversed = key === this.key && !this.reversed;
    this.key = key;
    this.element.scrollTop = 0;
    this.sort();
    this.head.querySelector<HTMLElement>("[aria-sort] button")?.focus({ preventScroll: true });
  }

  private sort(): void {
    const { key } = this;
    this.rows = [...this.given];
    if (key === "op" || key === "kernel") this.rows.sort((a, b) => a[key].localeCompare(b[key]));
    else if (key !== "name") this.rows.sort((a, b) => b[key] - a[key]);
    if (this.reversed) this.rows.reverse();
    const headers = COLUMNS.map(({ key: own, label, help, numeric }) => {
      const order = own === key && (Boolean(numeric) === this.reversed ? "ascending" : "descending");
      const control = html("button", { type: "button", title: help, onclick: () => this.sortBy(own) }, label);
      return html("div", { role: "columnheader", "aria-sort": order, class: numeric && "ops-number" }, control);
    });
    fill(this.head, ...headers);
    assign(this.element, { "aria-rowcount": this.rows.length + 1 });
    this.draw();
  }

  private draw(): void {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW_HEIGHT) - 10);
    const total = this.rows.reduce((seconds, row) => seconds + row.seconds, 0) || 1;
    const longest = this.rows.reduce((most, row) => Math.max(most, row.seconds), 0) || 1;
    assign(this.body, { style: `height:${this.rows.length * ROW_HEIGHT}px;padding-top:${first * ROW_HEIGHT}px` });
    fill(this.body, ...this.rows.slice(first, first + ROWS_DRAWN).map((row) => this.drawn(row, total, longest)));
  }

  private drawn(row: Row, total: number, longest: number): HTMLElement {
    const cell = (text: string, attributes = {}) => html("div", { role: "gridcell", title: text, ...attributes }, text);
    const share = `${((100 * row.seconds) / total).toFixed(1)}% of the run`;
    const bar = { class: "ops-number ops-time", style: `--part:${(100 * row.seconds) / longest}%` };
    const rate = row.seconds && row.flops ? `${flopsText(row.flops / row.seconds)}/s` : null;
    const kernel = cell(row.kernel, { class: "ops-muted", title: [row.kernel, row.note].filter(Boolean).join("\n") });
    if (row.fused) kernel.prepend(html("span", { class: "ops-fused" }, "fused"));
    const state = { "aria-selected": `${row.target === this.selected}`, onclick: () => this.pick(row.target) };
    return html(
      "div",
      { class: "ops-row", role: "row", ...state },
      cell(row.name),
      cell(row.op),
      cell(row.seconds ? secondsText(row.seconds) : "–", { ...bar, title: `${share}\n${row.note}`.trim() }),
      cell(row.flops ? flopsText(row.flops).replace("FLOP", "").trim() : "–", { class: "ops-number", title: rate }),
      cell(row.bytes ? bytesText(row.bytes) : "–", { class: "ops-number" }),
      kernel,
    );
  }
}
