/** A page of exact values. */

import { html } from "../dom";
import { pager, positionField } from "./controls";
import { type Line, moveAlong, positionOf, sizeOf, type Table, type Tensor } from "./messages";

function grid(line: Line, tensor: Tensor, { top, left, cells }: Table): HTMLElement {
  const cell = (text: string, row: number, column: number) =>
    html(
      "td",
      {
        class: /^(NaN|-?Inf)$/.test(text) ? "ops-alarming" : /^0(\.0)?$/.test(text) && "ops-muted",
        "aria-current": row === positionOf(tensor, "rows") && column === positionOf(tensor, "columns") && "true",
        // A drag selects text to copy, and must not redraw the table.
        onclick: () => getSelection()?.isCollapsed && moveAlong(line, tensor, { rows: row, columns: column }),
      },
      text,
    );
  const heads = (cells[0] ?? []).map((_, across) => html("th", {}, String(left + across)));
  const rows = cells.map((texts, down) =>
    html(
      "tr",
      {},
      html("th", {}, String(top + down)),
      ...texts.map((text, across) => cell(text, top + down, left + across)),
    ),
  );
  const head = html("tr", {}, html("th"), ...heads);
  return html("div", { class: "ops-values" }, html("table", { class: "ops-mono" }, head, ...rows));
}

export function tablePanel(line: Line, tensor: Tensor, table: Table): HTMLElement[] {
  if (tensor.shape.every((size) => size === 1)) {
    return [html("div", { class: "ops-scalar ops-mono" }, table.cells[0]?.[0])];
  }
  const { top, left, pageRows, pageColumns } = table;
  const index: HTMLInputElement = html("input", {
    class: "ops-input ops-mono ops-index",
    title: "Go to index",
    value: tensor.index.join(", "),
    onchange: () => line.send("go_to", { index: index.value }),
  });
  const toRow = (rows: number) => () => moveAlong(line, tensor, { rows });
  const toColumn = (columns: number) => () => moveAlong(line, tensor, { columns });
  const channelAxis = tensor.roles.indexOf("channels");
  const foot = html(
    "div",
    { class: "ops-foot" },
    html("span", { class: "ops-muted" }, "Index"),
    index,
    channelAxis >= 0 && html("span", { class: "ops-muted" }, "Channel"),
    channelAxis >= 0 && positionField(line, tensor, channelAxis, "Channel"),
    html(
      "span",
      { class: "ops-channels" },
      pager("Earlier rows", "up", top > 0, toRow(top - pageRows)),
      pager("Later rows", "down", top + pageRows < sizeOf(tensor, "rows"), toRow(top + pageRows)),
      pager("Earlier columns", "left", left > 0, toColumn(left - pageColumns)),
      pager("Later columns", "right", left + pageColumns < sizeOf(tensor, "columns"), toColumn(left + pageColumns)),
    ),
  );
  return [grid(line, tensor, table), foot];
}
