/** The sortable table of a profile. */

import { html } from "../dom";
import { redraw } from "../redraw";
import { RowWindow } from "../row_window";
import { bytesText, flopsText, secondsText } from "../units";
import { type NodeProfile, type Report, runSeconds, sum, unplacedSeconds } from "./messages";

const ROW_HEIGHT = 24;

type Key = "name" | "op" | "seconds" | "flops" | "bytes" | "kernel";
type SortKey = Key | "kept" | "change";
type Column = { key: SortKey; label: string; help: string; numeric?: true };

const COLUMNS: Column[] = [
  { key: "name", label: "Node", help: "Sort in the order of the run" },
  { key: "op", label: "Op", help: "Sort by op" },
  { key: "seconds", label: "Time", help: "Sort by time. A fused kernel's is shared out by FLOPs", numeric: true },
  { key: "flops", label: "FLOPs", help: "Sort by operations, two for a multiply-add", numeric: true },
  { key: "bytes", label: "Bytes", help: "Sort by bytes read and written", numeric: true },
  { key: "kernel", label: "Kernel", help: "Sort by the kernel's name" },
];

/** Beside a kept profile, these take the place of FLOPs and bytes. */
const BESIDE: Column[] = [
  ...COLUMNS.slice(0, 3),
  { key: "kept", label: "Kept", help: "Sort by the time in the kept profile", numeric: true },
  { key: "change", label: "Change", help: "Sort by how much slower it is than in the kept profile", numeric: true },
  ...COLUMNS.slice(5),
];

/** A node, or all the nodes of one op. `target` is the node that a click selects. */
type Row = Pick<NodeProfile, Key> & { target: string; note: string; fused: boolean };

function nodeRow(node: NodeProfile, isMixed: boolean): Row {
  const fused = node.covers.length > 1;
  const note = fused ? `${secondsText(node.kernel_seconds)} for ${node.covers.join(" + ")}` : "";
  const kernel = isMixed && node.provider ? `${node.crossed ? "→ " : ""}${node.provider}: ${node.kernel}` : node.kernel;
  return { ...node, kernel, target: node.name, note, fused };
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

function rowsOf(report: Report, byOp: boolean, isBeside: boolean): Row[] {
  const isMixed = report.nodes.some((node) => node.crossed);
  const rows = byOp ? opRows(report.nodes) : report.nodes.map((node) => nodeRow(node, isMixed));
  const together = [
    { kernel: report.unplaced.map((each) => each.kernel).join("; "), seconds: unplacedSeconds(report) },
  ];
  const unplaced = (byOp || isBeside) && report.unplaced.length ? together : report.unplaced;
  const blank = { name: "(unplaced)", op: "", flops: 0, bytes: 0, target: "", fused: false };
  return [...rows, ...unplaced.map((each) => ({ ...blank, ...each, note: "No node was found for this time" }))];
}

/** A row with its time as a part of the whole run, and of the slowest row. */
type Entry = Row & { ofRun: number; ofSlowest: number; kept: number; change: number; isBeside: boolean };

function line(row: Entry): HTMLElement {
  const cell = (text: string, attributes = {}) => html("div", { role: "gridcell", title: text, ...attributes }, text);
  const share = `${(100 * row.ofRun).toFixed(1)}% of the run`;
  const bar = { class: "ops-number ops-time", style: `--part:${100 * row.ofSlowest}%` };
  const rate = row.seconds && row.flops ? `${flopsText(row.flops / row.seconds)}/s` : null;
  const kernel = cell(row.kernel, { class: "ops-muted", title: [row.kernel, row.note].filter(Boolean).join("\n") });
  if (row.fused) kernel.prepend(html("span", { class: "ops-fused" }, "fused"));
  const number = (text: string, title: string | null = text) => cell(text, { class: "ops-number", title });
  const change = row.change ? `${row.change > 0 ? "+" : "−"}${secondsText(Math.abs(row.change))}` : "–";
  const figures = row.isBeside
    ? [number(row.kept ? secondsText(row.kept) : "–"), number(change)]
    : [
        number(row.flops ? flopsText(row.flops).replace("FLOP", "").trim() : "–", rate),
        number(row.bytes ? bytesText(row.bytes) : "–"),
      ];
  return html(
    "div",
    {},
    cell(row.name),
    cell(row.op),
    cell(row.seconds ? secondsText(row.seconds) : "–", { ...bar, title: `${share}\n${row.note}`.trim() }),
    ...figures,
    kernel,
  );
}

export class ProfileTable extends RowWindow<Entry> {
  private entries: Entry[] = [];
  private columns = COLUMNS;
  private key: SortKey = "seconds";
  private reversed = false;

  constructor(pick: (name: string) => void) {
    super("Nodes", ROW_HEIGHT, line, ({ target }) => target && pick(target));
  }

  show(report: Report, kept: Report | null, byOp: boolean): void {
    const isBeside = kept !== null;
    const rows = rowsOf(report, byOp, isBeside);
    const identity = (row: Row) => (byOp ? row.op : row.name);
    const before = new Map((kept ? rowsOf(kept, byOp, true) : []).map((row) => [identity(row), row]));
    const present = new Set(rows.map(identity));
    for (const [name, row] of before) {
      if (!present.has(name))
        rows.push({ ...row, seconds: 0, target: "", kernel: "only in the kept profile", fused: false });
    }
    const total = runSeconds(report) || 1;
    const longest = rows.reduce((most, row) => Math.max(most, row.seconds), 0) || 1;
    this.entries = rows.map((row) => {
      const earlier = before.get(identity(row))?.seconds ?? 0;
      const parts = { ofRun: row.seconds / total, ofSlowest: row.seconds / longest };
      return { ...row, ...parts, kept: earlier, change: row.seconds - earlier, isBeside };
    });
    this.columns = isBeside ? BESIDE : COLUMNS;
    if (!this.columns.some((column) => column.key === this.key)) this.key = "seconds";
    this.element.classList.toggle("ops-beside", isBeside);
    this.element.classList.toggle("ops-by-op", byOp);
    this.sort();
  }

  mark(name: string | null): void {
    this.select(({ target }) => target === name);
  }

  private sortBy(key: SortKey): void {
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
    const headers = this.columns.map(({ key: own, label, help, numeric }) => {
      const order = own === key && (Boolean(numeric) === this.reversed ? "ascending" : "descending");
      const control = html("button", { type: "button", title: help, onclick: () => this.sortBy(own) }, label);
      return html("div", { role: "columnheader", "aria-sort": order, class: numeric && "ops-number" }, control);
    });
    redraw(this.element, this.head, ...headers);
    this.list(rows);
  }
}
