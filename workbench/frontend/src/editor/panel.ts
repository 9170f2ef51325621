/** The panel beside the canvas: the form of the selection, or else what the whole net lacks. */
import { button, fill, html, icon, setText } from "../dom";
import { swatch } from "../graph/panel";
import type { Edits } from "./edits";
import { Fields, link, section } from "./form";
import type { Form, Mend, Place, Status } from "./messages";

const CUT_FROM = "M2 4h12M8 6.5v7M5 10.5l3 3 3-3";
const CUT_TO = "M2 13h12M8 2.5v7M5 6.5l3 3 3-3";
export const BIN = "M3 4.5h10M6.5 2.5h3M4.5 4.5l.5 9h6l.5-9";

export class EditPanel {
  readonly fields: Fields;
  private readonly head = html("div", { class: "ops-panel-head" });
  private readonly notices = html("div");
  private readonly summary = html("div", { class: "ops-sections" });
  private readonly help = html("div", { class: "ops-prose ops-muted" });
  private readonly about = html("details", {}, html("summary", {}, "About this op"), this.help);
  private readonly body = html("div", { class: "ops-panel-body", onscroll: () => this.noteScroll() });
  readonly element = html("section", { class: "ops-panel ops-form", "aria-label": "Form" }, this.head, this.body);
  private readonly drawn = new Map<HTMLElement, string>();
  private scrolled = false;

  constructor(
    private readonly edits: Edits,
    private readonly leave: () => void,
  ) {
    this.fields = new Fields(edits, leave);
    fill(this.body, this.notices, this.summary, this.fields.element, this.about);
  }

  show(form: Form | null, status: Status, mends: Mend[], chosen: number): void {
    const [kind, name] = form?.target ?? [];
    const own = form ? mends.filter((mend) => kind === "node" && mend.node === name) : [];
    this.draw(this.head, [form?.title, form?.colour, chosen > 1 && chosen], () => this.heading(form, chosen));
    this.draw(this.notices, [form?.problem, own], () => [
      ...(form?.problem ? [html("div", { class: "ops-error" }, form.problem)] : []),
      ...own.map((mend) => this.mendRow(mend, false)),
    ]);
    this.draw(this.summary, form ?? [status.lacks, status.inputsAndOutputs, mends], () =>
      form ? [] : this.overview(status, mends),
    );
    this.fields.element.hidden = !form;
    this.about.hidden = !form?.help;
    setText(this.help, form?.help ?? "");
    if (form) this.fields.show(form);
  }

  /** A part is drawn again only if its content has changed, since a click may be under way on it. */
  private draw(part: HTMLElement, content: unknown, make: () => (HTMLElement | false)[]): void {
    const text = JSON.stringify(content);
    if (this.drawn.get(part) === text) return;
    this.drawn.set(part, text);
    if (part.contains(document.activeElement)) this.leave();
    fill(part, ...make());
    // Setting this lays the page out.
    if (part === this.head && this.scrolled) this.body.scrollTop = 0;
  }

  private noteScroll(): void {
    this.scrolled = this.body.scrollTop > 0;
  }

  private heading(form: Form | null, chosen: number): (HTMLElement | false)[] {
    const { line } = this.edits;
    const mark = (side: "inputs" | "outputs") => () => line.send("mark_cut", { side, tensor: null });
    const title = html("strong", {}, form?.title ?? (chosen > 1 ? `${chosen} selected` : "Net"));
    if (!form && chosen < 2) return [title];
    return [
      Boolean(form?.colour) && swatch(form?.colour ?? ""),
      title,
      button("Start a cut here ([)", mark("inputs"), icon(CUT_FROM)),
      button("End a cut here (])", mark("outputs"), icon(CUT_TO)),
      button("Delete (Del)", () => line.send("delete", {}), icon(BIN)),
    ];
  }

  private overview({ lacks, lackCount, inputsAndOutputs }: Status, mends: Mend[]): HTMLElement[] {
    const row = (place: Place | null, text: string) => {
      const choose = () => place && this.edits.line.send("choose_boxes", { places: [place], how: "only" });
      return html("div", { class: "ops-row" }, place && link(place[1], choose), html("div", {}, text));
    };
    const rowsOf = (kind: string) =>
      inputsAndOutputs.filter(({ place }) => place[0] === kind).map(({ place, text }) => row(place, text));
    const more = lackCount > lacks.length ? [row(null, `and ${lackCount - lacks.length} more`)] : [];
    const sections: [string, HTMLElement[]][] = [
      ["Mends", mends.map((mend) => this.mendRow(mend, true))],
      ["To do", [...lacks.map(({ place, text }) => row(place, text)), ...more]],
      ["Inputs", rowsOf("input")],
      ["Outputs", rowsOf("output")],
    ];
    return sections.flatMap(([title, rows]) => (rows.length ? [section(title, ...rows)] : []));
  }

  private mendRow({ node, description }: Mend, linked: boolean): HTMLElement {
    const { line } = this.edits;
    const choose = () => line.send("choose_boxes", { places: [["node", node]], how: "only" });
    const text = html("div", {}, linked && link(node, choose), description);
    return html(
      "div",
      { class: "ops-mend" },
      text,
      button(`Mend ${node}`, () => line.send("mend", { node }), "Mend"),
    );
  }
}
