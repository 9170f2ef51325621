import "../theme.css";
import "./round_trip.css";
import { assign, type Child, errorBanner, fill, html, icon } from "../dom";
import { Embedded, type Host } from "../embed";
import { HexPane } from "../hex/pane";
import { claimKeys } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { scrollWithin } from "../scroll";
import { bytesText } from "../units";
import { Editor } from "./editor";
import { cards, tableRows } from "./ledger";
import type { State, TripChannel, Verdict } from "./messages";

const HEAD_HEIGHT = 24;
const LOOKS = {
  same: ["the same", "M3 8.5l3.5 3.5L13 4.5"],
  converted: ["converted", "M3 8h10M9 4l4 4-4 4"],
  close: ["equal but for rounding", "M3 6.5c3-4 7 3 10-1M3 11c3-4 7 3 10-1"],
  different: ["different", "M4 4l8 8M12 4l-8 8"],
  unknown: ["not compared", "M4 8h8"],
  running: ["running…", "M8 2.5A5.5 5.5 0 102.5 8"],
} as const;

function verdictCard({ title, state, text }: Verdict): HTMLElement {
  const [word, glyph] = LOOKS[state];
  const head = html("div", {}, icon(glyph), html("strong", {}, title), title !== "Memory" && word);
  return html("div", { class: "ops-verdict", "data-state": state }, head, html("p", { title: text }, text));
}

function column(name: string, title: Child, ...children: Child[]): HTMLElement {
  return html("section", { class: `ops-column ops-${name}` }, html("header", {}, title), ...children);
}

function render({ model, el, host }: RenderContext<State> & { host: Host }): () => void {
  const errors = errorBanner();
  const channel: TripChannel = new Channel(model, errors.show);
  const hex = new HexPane(channel, model.get("_file"), false);
  const editor = new Editor(channel, hex);
  const isNet = model.get("_before") !== null;
  const graphs = { before: new Embedded(host), after: new Embedded(host) };

  const choose = (index: number) => {
    if (index >= 0 && index < model.get("_lines").length) channel.send("choose", { index });
  };
  const list = (name: string, label: string) => {
    const onclick = ({ target }: Event) =>
      choose(Number((target as Element).closest<HTMLElement>("[data-line]")?.dataset.line));
    return html("div", { class: name, tabindex: 0, role: "group", "aria-label": label, onclick });
  };
  const table = list("ops-ledger", "Values before and after");
  const stacks = { before: list("ops-cards", "Arrays before"), after: list("ops-cards", "Arrays after") };
  const lists = isNet ? [table] : [stacks.before, stacks.after];

  const formats = html("select", {
    class: "ops-input",
    "aria-label": "Format",
    title: "The format to write and read back",
    hidden: !isNet,
    onchange: () => channel.send("set_format", { format: formats.value }),
  });
  const verdicts = html("div", { class: "ops-verdicts", "aria-live": "polite" });
  const [note, size] = [html("div", { class: "ops-remark ops-muted" }), html("span")];
  const refusal = html("div", { class: "ops-refusal", role: "alert" });
  const columns = html(
    "div",
    { class: "ops-columns" },
    column("before", "Before", isNet ? graphs.before.element : stacks.before),
    column("between", size, hex.grid.element),
    column("after", "After", refusal, isNet ? graphs.after.element : stacks.after),
  );
  const toolbar = html("div", { class: "ops-toolbar" }, formats, hex.back, hex.forward, hex.address, editor.element);
  const parts = [verdicts, note, toolbar, errors.element, columns, hex.meaning, hex.legend, isNet && table];
  el.appendChild(html("div", { class: "ops ops-trip" }, ...parts));

  const showChosen = () => {
    const chosen = model.get("_chosen");
    for (const box of lists) {
      for (const entry of box.querySelectorAll<HTMLElement>("[data-line]")) {
        entry.classList.toggle("ops-chosen", chosen.includes(Number(entry.dataset.line)));
      }
      scrollWithin(box, box.querySelector(".ops-chosen"), isNet ? HEAD_HEIGHT : 0);
    }
  };
  channel.watch("_report", (report) => {
    fill(formats, ...report.formats.map(({ name, label }) => html("option", { value: name }, label)));
    formats.value = report.format;
    fill(verdicts, ...report.verdicts.map(verdictCard));
    assign(fill(note, report.note), { hidden: !report.note });
    assign(fill(refusal, report.refusal), { hidden: !report.refusal });
    hex.grid.mark({ changed: new Set(report.changed.map(([offset]) => offset)) });
  });
  channel.watch("_lines", (lines) => {
    const report = model.get("_report");
    if (isNet) fill(table, ...tableRows(lines, report));
    else for (const side of ["before", "after"] as const) fill(stacks[side], ...cards(lines, report, side));
    showChosen();
  });
  const showCopy = () => {
    const [report, file] = [model.get("_report"), model.get("_file")];
    const changed =
      report.changed.length > 0 && html("span", { class: "ops-change" }, `${report.changed.length} changed`);
    fill(size, file.size ? `${file.format} · ${bytesText(file.size)}` : "No bytes", changed);
    editor.show(model.get("_cursor"), report);
  };
  for (const trait of ["_report", "_file", "_cursor"] as const) channel.watch(trait, showCopy);
  channel.watch("_chosen", showChosen);
  channel.watch("_before", (reference) => graphs.before.show(reference));
  channel.watch("_after", (reference) => graphs.after.show(reference));

  const listKeys = {
    ArrowUp: () => choose((model.get("_chosen")[0] ?? 1) - 1),
    ArrowDown: () => choose((model.get("_chosen").at(-1) ?? -1) + 1),
  };
  const cleanups = [
    ...[toolbar, hex.meaning, hex.legend].map((part) => claimKeys(part)),
    ...lists.map((box) => claimKeys(box, listKeys)),
    claimKeys(hex.grid.element, { ...hex.keys, ...editor.keys }),
  ];
  return () => {
    for (const cleanup of cleanups) cleanup();
    for (const part of [hex.grid, graphs.before, graphs.after, channel]) part.close();
  };
}

export default { render };
