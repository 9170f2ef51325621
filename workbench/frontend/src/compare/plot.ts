/** Error along the run: a bar for each node's own, and a line for what it inherits. One path holds many bars. */

import { assign, fill, html, svg } from "../dom";
import type { Report, Row } from "./messages";

/** How near the pointer must come to a bar that is thinner than it can aim at. */
const REACH_PX = 3;
/** A suspect's bar is at least this wide, however long the run. */
const SUSPECT_PX = 3;
const LEAST_HEIGHT = 0.02;
const MOST_WITH_GAPS = 150;

function bars(rows: Row[], grade: number): string {
  const gap = rows.length > MOST_WITH_GAPS ? 0 : 0.12;
  const bar = (row: Row, at: number) =>
    `M${at + gap} 1V${1 - Math.max(row.own[1] ?? 1, LEAST_HEIGHT)}H${at + 1 - gap}V1z`;
  return rows.map((row, at) => (row.grade === grade ? bar(row, at) : "")).join("");
}

/** Sizes and masks on the way are exact, and would pull the line down between any two layers. */
function inheritedLine(rows: Row[]): string {
  const erring = rows.flatMap(({ inherited: [, height] }, at) => (height ? [at] : []));
  const [first, last] = [erring[0] ?? 0, erring.at(-1) ?? 0];
  const point = ({ inherited: [, height] }: Row, at: number) => {
    const joins = typeof rows[at - 1]?.inherited[1] === "number";
    if (height === null || (height === 0 && joins && first < at && at < last)) return "";
    return `${joins ? "L" : "M"}${at + 0.5} ${1 - height}`;
  };
  return rows.map(point).join("");
}

export class ErrorPlot {
  private readonly chart = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  private readonly axis = html("div", { class: "ops-axis" });
  private readonly marker = html("div", { class: "ops-marker", hidden: true });
  private readonly area = html("div", { class: "ops-area" }, this.marker, this.chart);
  readonly element = html(
    "figure",
    { class: "ops-plot" },
    html(
      "figcaption",
      {},
      html("span", { title: "As SQNR: the fewer dB, the larger the error" }, "Error along the run"),
      html("span", { class: "ops-own", title: "With the node run on the other side's inputs" }, "own"),
      html("span", { class: "ops-inherited", title: "Between the two whole runs" }, "inherited"),
    ),
    this.axis,
    this.area,
  );
  private rows: Row[] = [];

  constructor(pick: (row: number) => void) {
    assign(this.area, {
      onclick: (event: MouseEvent) => this.rows.length && pick(this.rowAt(event)),
      onpointermove: (event: MouseEvent) => {
        const row = this.rows[this.rowAt(event)];
        this.area.title = row ? `${row.name}\nown ${row.own[0]}, inherited ${row.inherited[0]}` : "";
      },
    });
  }

  show({ rows, grades, ticks }: Report): void {
    this.rows = rows;
    const rules = ticks.map(({ height }) => `M0 ${1 - height}H${rows.length}`).join("");
    const graded = grades.map(({ colour }, grade) =>
      svg("path", { d: bars(rows, grade), fill: colour, stroke: colour, "stroke-width": grade === 0 ? SUSPECT_PX : 1 }),
    );
    fill(
      assign(this.chart, { viewBox: `0 0 ${rows.length || 1} 1` }),
      svg("path", { class: "ops-rules", d: rules }),
      // The worst come last, so that in a long run no neighbour covers them.
      ...graded.reverse(),
      svg("path", { class: "ops-trail", d: inheritedLine(rows) }),
    );
    fill(this.axis, ...ticks.map(({ text, height }) => html("span", { style: `bottom:${100 * height}%` }, text)));
  }

  mark(row: number | undefined): void {
    const share = 100 / this.rows.length;
    assign(this.marker, { hidden: row === undefined, style: `left:${((row ?? 0) + 0.5) * share}%;width:${share}%` });
  }

  /** The row under the pointer, unless one of a worse grade is within reach. */
  private rowAt(event: MouseEvent): number {
    const { left, width } = this.area.getBoundingClientRect();
    const { rows } = this;
    const at = (x: number) => Math.max(0, Math.min(rows.length - 1, Math.floor(((x - left) / width) * rows.length)));
    const reach = width / rows.length < REACH_PX ? REACH_PX : 0;
    let found = at(event.clientX);
    for (let row = at(event.clientX - reach); row <= at(event.clientX + reach); row++) {
      if ((rows[row]?.grade ?? 0) < (rows[found]?.grade ?? 0)) found = row;
    }
    return found;
  }
}
