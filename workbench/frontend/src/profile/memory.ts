/** The memory that tensors take over the run: a bar for each kernel, as wide as its time. */

import { assign, fill, html, svg } from "../dom";
import { bytesText, secondsText } from "../units";
import { type NodeProfile, sum } from "./messages";

export class MemoryChart {
  readonly element = html("figure", { class: "ops-memory" });
  private readonly bars = new Map<string, SVGRectElement>();
  private marked: SVGRectElement | undefined;

  constructor(private readonly pick: (name: string) => void) {}

  show(nodes: NodeProfile[]): void {
    const kernels = nodes.filter((node) => !node.folded && node.name === node.covers[0]);
    const total = sum(nodes, "seconds") || 1;
    const peak = kernels.reduce((most, node) => Math.max(most, node.memory), 1);
    this.bars.clear();
    const bars = kernels.map((node) => {
      const height = (100 * node.memory) / peak;
      const title = `${node.covers.join(" + ")}: ${secondsText(node.kernel_seconds)}, ${bytesText(node.memory)} alive`;
      const place = { x: (100 * node.start) / total, width: (100 * node.kernel_seconds) / total, y: 100 - height };
      const bar = svg("rect", { ...place, height, onclick: () => this.pick(node.name) }, svg("title", {}, title));
      for (const name of node.covers) this.bars.set(name, bar);
      return bar;
    });
    const caption = html("figcaption", {}, html("span", {}, "Tensor memory over the run"), `peak ${bytesText(peak)}`);
    const label = `Tensors take at most ${bytesText(peak)}`;
    const chart = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label });
    chart.append(...bars);
    fill(this.element, caption, chart);
  }

  mark(name: string | null): void {
    if (this.marked) assign(this.marked, { class: null });
    this.marked = this.bars.get(name ?? "");
    if (this.marked) assign(this.marked, { class: "ops-marked" });
  }
}
