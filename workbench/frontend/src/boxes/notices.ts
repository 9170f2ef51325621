/** Above the picture: where a workbench's boxes come from, and what looks wrong with them. */

import { assign, button, html, icon } from "../dom";
import { redraw } from "../redraw";
import { menu } from "./fields";
import type { Line, Shown, Source } from "./messages";

const ALERT = "M8 2.5l6 10.5H2zM8 6.5v3M8 11.3v.1";
const BOXES = "M2 2h8v8H2zM6 6h8v8H6z";

const offer = (text: string, onclick: () => void) =>
  assign(button(text, onclick, text), { class: "ops-button ops-offer" });

export function showDoubts(root: HTMLElement, element: HTMLElement, line: Line, shown: Shown): void {
  const notices = shown.doubts.map((doubt) =>
    html(
      "div",
      { class: "ops-doubt", role: "status" },
      icon(ALERT),
      html("span", {}, doubt.text),
      ...Object.entries(doubt.remedies).map(([text, changes]) =>
        offer(text, () => line.send("adjust", { side: 0, changes })),
      ),
    ),
  );
  redraw(root, element, ...notices);
}

export function showSource(root: HTMLElement, bar: HTMLElement, blank: HTMLElement, line: Line, source: Source): void {
  const pickers = source.pickers.map(({ name, label, options, value }) => {
    const select = menu(label, (value) => line.send("choose", { name, value }));
    select.set([options, value]);
    return html("label", {}, label, assign(select.element, { title: label }));
  });
  redraw(root, bar, ...pickers, source.note && html("span", { title: source.note }, source.note));
  bar.hidden = !bar.childElementCount;
  const { lacking } = source;
  if (!lacking) return;
  const action = lacking.offer && offer(lacking.offer, () => line.send("fetch", {}));
  redraw(root, blank, icon(BOXES), html("b", {}, lacking.title), html("p", {}, lacking.text), action);
}
