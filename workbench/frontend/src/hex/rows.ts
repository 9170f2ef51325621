/** The elements of one row of bytes. */
import { html } from "../dom";
import { ENDS, type File, grouped, hexByte, KIND, POINTS, type Span, STARTS } from "./messages";
import type { Page } from "./pages";

export const ROW_HEIGHT = 20;

export interface Marks {
  cursor: number;
  /** The value that the cursor is in. */
  value: Span | null;
  owned: Span[];
  changed: Set<number>;
}

export interface Row {
  element: HTMLElement;
  page: Page | undefined;
  cells: { offset: number; views: HTMLElement[] }[];
}

export const isLetter = (byte: number) => byte >= 32 && byte < 127;
export const letter = (byte: number) => (isLetter(byte) ? String.fromCharCode(byte) : "·");

export function makeRow(file: File, page: Page | undefined, start: number, columns: number): Row {
  const [digits, letters] = [html("div", { class: "ops-hex-digits" }), html("div", { class: "ops-hex-letters" })];
  const cells: Row["cells"] = [];
  for (let offset = start; page && offset < Math.min(start + columns, file.size); offset++) {
    const [byte, style] = [page.bytes.getUint8(offset % file.pageBytes), page.styles.getUint8(offset % file.pageBytes)];
    const kind = file.kinds[style & KIND];
    const flags = { starts: style & STARTS, ends: style & ENDS, points: style & POINTS, zero: !byte };
    const names = Object.entries(flags).flatMap(([name, holds]) => (holds ? [`ops-${name}`] : []));
    const shared = { "data-offset": offset, "data-kind": kind?.name, style: `--tint:${kind?.colour}` };
    const views = [
      digits.appendChild(html("span", { ...shared, class: names.join(" ") }, hexByte(byte))),
      letters.appendChild(html("span", { ...shared, class: !isLetter(byte) && "ops-zero" }, letter(byte))),
    ];
    cells.push({ offset, views });
  }
  const address = html("div", { class: "ops-hex-address" }, grouped(start));
  const element = html("div", { class: page ? "ops-hex-row" : "ops-hex-row ops-awaited" }, address, digits, letters);
  return { element, page, cells };
}

export function markRow({ cells }: Row, { cursor, value, owned, changed }: Marks): void {
  const first = cells[0]?.offset ?? 0;
  const near = owned.filter(([start, end]) => start < first + cells.length && end > first);
  for (const { offset, views } of cells) {
    const holds = ([start, end]: Span) => start <= offset && offset < end;
    for (const { classList } of views) {
      classList.toggle("ops-cursor", offset === cursor);
      classList.toggle("ops-value", value !== null && holds(value));
      classList.toggle("ops-owned", near.some(holds));
      classList.toggle("ops-changed", changed.has(offset));
    }
  }
}
