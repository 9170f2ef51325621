/** Below the picture: the selected box's fate in words, and its numbers to edit. */

import { button, type Child, html, icon } from "../dom";
import { redraw } from "../redraw";
import { entry, type Field, parsed } from "./fields";
import { integers, type Line, type Shown } from "./messages";

const BIN = "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9";

export function verdictPanel(root: HTMLElement, line: Line): { element: HTMLElement; show(shown: Shown): void } {
  let box = 0;
  const select = (chosen: number | null) => line.send("select", { box: chosen });
  const labelled = (name: string, input: Field<string>) => {
    const caption = html("span", {}, name);
    return { ...input, caption, element: html("label", {}, caption, input.element) };
  };
  const editor = (name: string, field: number | string) =>
    labelled(
      name,
      entry(`The box's ${name}`, "", (text) => line.send("retype", { box, field, text })),
    );
  const number = labelled(
    "box",
    entry("Box number", "number", (text) => select(parsed(text))),
  );
  const score = editor("score", "score");
  const label = editor("class", "label");
  const values = [0, 1, 2, 3].map((place) => editor(`number ${place + 1}`, place));
  const remove = button("Delete this box (Delete)", () => line.send("delete", { box }), icon(BIN));
  const details = [score, label, ...values].map(({ element }) => element);
  const words = html("div", { class: "ops-why", "aria-live": "polite" });
  const numbers = html("div", { class: "ops-numbers" }, number.element, ...details, remove);

  const link = (target: number, text: string) =>
    html("button", { class: "ops-link", title: `Select box ${target}`, onclick: () => select(target) }, text);

  /** Python's sentences hold no names from a model, so "box 7" in them is always a box. */
  function linked(sentence: string): Child[] {
    const [, verdict, rest] = /^(Box \d+ is (?:kept|removed|[a-z ]+))(.*)$/.exec(sentence) ?? ["", "", sentence];
    const parts = (rest ?? "")
      .split(/(box \d+)/)
      .map((part, at) => (at % 2 ? link(Number(part.slice(4)), part) : part));
    return [html("b", {}, verdict), ...parts];
  }

  function hint(shown: Shown): Child[] {
    if (!shown.sides[0].fates.byteLength) return ["There are no boxes yet. Drag on the sheet to draw one."];
    if (shown.step !== null)
      return ["Boxes take their turns, best first. Each stays unless a kept box overlaps it too much."];
    if (shown.sides.length === 1) return ["Click a box to see its fate. Click again for the next box at that spot."];
    const differing = [...integers(shown.differences)];
    if (!differing.length) return ["Both settings keep the same boxes."];
    const count = differing.length.toLocaleString("en");
    return [
      html("i", { class: "ops-differs" }),
      html("b", {}, differing.length === 1 ? "1 box differs:" : `${count} boxes differ:`),
      ...differing.slice(0, 12).flatMap((each) => [" ", link(each, String(each))]),
      differing.length > 12 && " …",
    ];
  }

  function show(shown: Shown): void {
    const { selected, sides } = shown;
    const told = sides.map(({ why }, side) =>
      html(
        "p",
        {},
        sides.length > 1 && html("span", { class: "ops-side-name" }, side ? "B" : "A"),
        ...linked(why ?? ""),
      ),
    );
    redraw(root, words, ...(selected ? told : [html("p", { class: "ops-muted" }, ...hint(shown))]));
    number.caption.textContent = selected ? "box" : "Go to box";
    number.set(String(selected?.box ?? ""));
    for (const element of [...details, remove]) element.hidden = !selected;
    if (!selected) return;
    box = selected.box;
    score.set(selected.score);
    label.set(selected.label ?? "");
    label.element.hidden = selected.label === null;
    for (const [place, value] of values.entries()) {
      value.set(selected.values[place] ?? "");
      value.caption.textContent = selected.columns[place] ?? "";
    }
    const row = selected.row !== null && `Row ${selected.row} of the model's boxes`;
    const origin = [selected.className, row].filter(Boolean).join(" · ");
    if (origin && sides.length === 1) words.append(html("p", { class: "ops-muted" }, origin));
  }

  return { element: html("footer", {}, words, numbers), show };
}
