/** Above the picture: why there are no boxes, and what looks wrong with those that there are. */

import { assign, button, html, icon } from "../dom";
import { redraw } from "../redraw";
import type { Line, Shown, Source, Trial } from "./messages";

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

/** With no box above the threshold, the picture may have been fed in the wrong way. */
export function showShortfall(root: HTMLElement, element: HTMLElement, line: Line, text: string, trial?: Trial | null) {
  element.hidden = !text;
  const results = trial?.results ?? [];
  const tryThem = offer(trial?.busy ? "Trying…" : "Try the usual preprocessings", () =>
    line.send("try_preprocessings", {}),
  );
  const uses = results.map(({ title, best, passes }, place) =>
    assign(
      button(
        `Feed the picture as ${title}, and run`,
        () => line.send("use_preprocessing", { place }),
        title,
        html("b", {}, best),
      ),
      { class: "ops-button ops-offer", "data-passes": passes },
    ),
  );
  const verdict = results.some(({ passes }) => passes) ? "Best score with each. Click one to use it:" : "None helps:";
  redraw(
    root,
    element,
    icon(ALERT),
    html("span", {}, text),
    trial && !results.length && assign(tryThem, { disabled: trial.busy }),
    results.length > 0 && html("div", { class: "ops-trials" }, html("span", {}, verdict), ...uses),
  );
}

export function showLacking(root: HTMLElement, blank: HTMLElement, line: Line, { lacking }: Source): void {
  blank.hidden = !lacking;
  if (!lacking) return;
  const action = lacking.offer && offer(lacking.offer, () => line.send("fetch", {}));
  redraw(root, blank, icon(BOXES), html("b", {}, lacking.title), html("p", {}, lacking.text), action);
}
