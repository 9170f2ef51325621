/** The sortable table of a profile. */

import { html } from "../dom";
import { redraw } from "../redraw";
import { RowWindow } from "../row_window";
import { bytesText, flopsText, secondsText } from "../units";
import { type NodeProfile, sum } from "./messages";

const ROW_HEIGHT = 24;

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

/** A row with its time as a part of the whole run, and of the slowest row. */
type Entry = Row & { ofRun: number; ofSlowest: number };

function line(row: Entry): HTMLElement {
  const cell = (text: string, attributes = {}) => html("div", { role: "gridcell", title: text, ...attributes }, text);
  const share = `${(100 * row.ofRun).toFixed(1)}% of the run`;
  const bar = { class: "ops-number ops-time", style: `--part:${100 * row.ofSlowest}%` };
  const rate = row.seconds && row.flops ? `${flopsText(row.flops / row.seconds)}/s` : null;
  const kernel = cell(row.kernel, { class: "ops-muted", title: [row.kernel, row.note].filter(Boolean).join("\n") });
  if (row.fused) kernel.prepend(html("span", { class: "ops-fused" }, "fused"));
  return html(
    "div",
    {},
    cell(row.name),
    cell(row.op),
    cell(row.seconds ? secondsText(row.seconds) : "–", { ...bar, title: `${share}\n${row.note}`.trim() }),
    cell(row.flops ? flopsText(row.flops).replace("FLOP", "").trim() : "–", { class: "ops-number", title: rate }),
    cell(row.bytes ? bytesText(row.bytes) : "–", { class: "ops-number" }),
    kernel,
  );
}

export class ProfileTable extends RowWindow<Entry> {
  private entries: Entry[] = [];
  private key: Key = "seconds";
  private reversed = false;

  constructor(pick: (name: string) => void) {
    super("Nodes", ROW_HEIGHT, line, ({ target }) => pick(target));
  }

  show(nodes: NodeProfile[], byOp: boolean): void {
    const rows = byOp ? opRows(nodes) : nodes.map(nodeRow);
    const total = sum(nodes, "seconds") || 1;
    const longest = rows.reduce((most, row) => Math.max(most, row.seconds), 0) || 1;
    this.entries = rows.map((row) => ({ ...row, ofRun: row.seconds / total, ofSlowest: row.seconds / longest }));
    this.sort();
  }

  mark(name: string | null): void {
    this.select(({ target }) => target === name);
  }

  private sortBy(key: Key): void {
    this.reversed = key === this.key && !this.reversed;
    this.key = key;
    this.element.scrollTop = 0;
    this.sort();
  }

  private sort(): void {
    const { key } = this;
    const rows = [...this.entries];
    if (key === "op" || key === "kernel") rows.sort((a, b) => a[key].localeCompare(b[key]));
    else if (key !== "name") rows.sort((a, b) => b[key] - a[key]);
    if (this.reversed) rows.reverse();
    const headers = COLUMNS.map(({ key: own, label, help, numeric }) => {
      const order = own === key && (Boolean(numeric) === this.reversed ? "ascending" : "descending");
      const control = html("button", { type: "button", title: help, onclick: () => this.sortBy(own) }, label);
      return html("div", { role: "columnheader", "aria-sort": order, class: numeric && "ops-number" }, control);
    });
    redraw(this.element, this.head, ...headers);
    this.list(rows);
  }
}
