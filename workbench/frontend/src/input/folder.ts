/** A folder of the kernel's machine, to pick a file from. */

import { button, fill, html, icon } from "../dom";
import { bytesText } from "../units";
import type { Listing } from "./messages";

export const FOLDER = "M1.8 3.5h4.4l1.5 1.7h6.5v7.3H1.8z";
export const CLOSE = "M4 4l8 8M12 4l-8 8";
const FILE = "M4 1.8h5l3.2 3.2v9.2H4zM9 1.8V5h3.2";
const UP = "M8 13V3M4 7l4-4l4 4";

/** The second click of a double click would land on whatever the first one brought up. */
export const isRepeat = (event: MouseEvent) => event.detail > 1;

export class FolderList {
  readonly element = html("section", { class: "ops-folder", "aria-label": "Files", hidden: true });

  constructor(
    private readonly open: (path: string) => void,
    private readonly leave: () => void,
  ) {}

  show({ folder, parent, entries, more }: Listing): void {
    const up = button("The folder above", () => parent && this.open(parent), icon(UP));
    up.disabled = !parent;
    const close = button("Close (Esc)", this.leave, icon(CLOSE));
    const heading = html("header", {}, up, html("h3", { title: folder }, html("bdi", {}, folder)), close);
    const rows = entries.map(({ name, path, size }) => {
      const words = [html("span", {}, name), size !== null && html("small", {}, bytesText(size))];
      const onclick = (event: MouseEvent) => isRepeat(event) || this.open(path);
      const attributes = { type: "button", title: name, tabindex: -1, onclick };
      return html("button", attributes, icon(size === null ? FOLDER : FILE), ...words);
    });
    const note = more ? `And ${more.toLocaleString("en")} more. Type a path above.` : !rows.length && "No files here.";
    const list = html("div", { class: "ops-entries" }, ...rows, note && html("p", {}, note));
    fill(this.element, heading, list).hidden = false;
    if (rows[0]) rows[0].tabIndex = 0;
    (rows[0] ?? close).focus({ preventScroll: true });
  }

  move(by: number): void {
    const rows = [...this.element.querySelectorAll<HTMLElement>(".ops-entries button")];
    const at = rows.indexOf(document.activeElement as HTMLElement);
    rows[Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
  }
}
