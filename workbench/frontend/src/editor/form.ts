/** The fields of a form. They are updated in place, so that an answer from Python never takes a key or a click. */
import { assign, button, fill, html, setText } from "../dom";
import { ignoreShown } from "../messages";
import type { Edits } from "./edits";
import type { Field, Form } from "./messages";

type Control = HTMLInputElement | HTMLSelectElement | HTMLButtonElement | HTMLSpanElement;

export function link(text: string, onclick: () => void, title = text): HTMLButtonElement {
  return html("button", { type: "button", class: "ops-link", title, onclick }, html("bdi", {}, text));
}

class FieldRow {
  readonly control: Control;
  readonly element: HTMLElement;
  private readonly note = html("div", { class: "ops-field-note ops-muted" });
  private readonly refusal = html("div", { class: "ops-refusal", role: "alert" });
  /** Whether the field holds text that Python has not taken. */
  private dirty = false;
  private listed = "";

  constructor(
    private field: Field,
    private readonly send: (key: string, text: string) => Promise<string | null>,
    private readonly edits: Edits,
    leave: () => void,
  ) {
    const attributes = { class: "ops-input", "aria-label": field.label };
    const submit = () => this.dirty && this.commit((this.control as HTMLInputElement).value);
    const offer = () => this.listOptions(this.control as HTMLSelectElement, true);
    const onchange = () => this.commit((this.control as HTMLSelectElement).value);
    const onkeydown = (event: KeyboardEvent) => {
      if (event.key === "Enter" && !event.isComposing) submit();
      if (event.key !== "Escape") return;
      event.preventDefault();
      this.abandon();
      leave();
    };
    const oninput = () => {
      this.dirty = true;
    };
    this.control = {
      text: () =>
        html("input", { ...attributes, type: "text", spellcheck: "false", oninput, onkeydown, onblur: submit }),
      choice: () => html("select", { ...attributes, onkeydown, onchange, onfocus: offer, onpointerdown: offer }),
      button: () => button(field.help || field.value, () => this.commit(""), field.value),
      fact: () => html("span"),
    }[field.kind]();
    const label = field.label && html("span", { class: "ops-field-label ops-muted" }, field.label);
    this.element = html(
      "div",
      { class: "ops-field", "data-field": field.key },
      label,
      this.control,
      this.note,
      this.refusal,
    );
  }

  show(field: Field): void {
    const { control } = this;
    this.field = field;
    this.element.title = [field.label, field.help].filter(Boolean).join(": ");
    if (control instanceof HTMLSelectElement) {
      this.listOptions(control, control === document.activeElement);
    } else if (control instanceof HTMLInputElement) {
      control.placeholder = field.hint;
      if (!this.dirty && control.value !== field.value) control.value = field.value;
    } else if (field.kind === "fact") {
      setText(control, field.value);
    }
    if (!this.dirty) this.refuse(null);
    const follow = () => this.edits.pick("tensor", this.field.link ?? "");
    if (this.note.textContent !== field.note) {
      fill(this.note, field.link === null ? field.note : field.note && link(field.note, follow, "Show this tensor"));
    }
  }

  /** Drop what was typed. */
  abandon(): void {
    this.dirty = false;
    this.show(this.field);
  }

  /** A slot may offer hundreds of tensors, so they are listed only once the field is in use. */
  private listOptions(select: HTMLSelectElement, all: boolean): void {
    const options = this.field.options.filter(([value]) => all || value === this.field.value);
    const listed = JSON.stringify(options);
    if (listed !== this.listed) fill(select, ...options.map(([value, caption]) => html("option", { value }, caption)));
    this.listed = listed;
    select.value = this.field.value;
  }

  private commit(text: string): void {
    this.dirty = false;
    this.send(this.field.key, text).then((refusal) => {
      // Refused text stays, to be corrected.
      this.dirty ||= refusal !== null && this.field.kind === "text";
      this.show(this.field);
      this.refuse(refusal);
    }, ignoreShown);
  }

  private refuse(reason: string | null): void {
    setText(this.refusal, reason ?? "");
    assign(this.control, { "aria-invalid": reason !== null && "true" });
  }
}

export class Fields {
  readonly element = html("div", { class: "ops-sections" });
  private rows = new Map<string, FieldRow>();
  private target: Form["target"] = ["", ""];
  private outline = "";

  constructor(
    private readonly edits: Edits,
    private readonly leave: () => void,
  ) {}

  show(form: Form): void {
    const fields = form.sections.flatMap((section) => section.fields);
    const outline = JSON.stringify(fields.map(({ key, kind }) => [key, kind]));
    const focused = [...this.rows].find(([, row]) => row.element.contains(document.activeElement))?.[0];
    const isElsewhere = focused === undefined && form.target.join() !== this.target.join();
    this.target = form.target;
    if (outline !== this.outline || isElsewhere) {
      this.outline = outline;
      this.build(form);
      if (focused !== undefined && !this.focus(focused)) this.leave();
    }
    for (const field of fields) this.rows.get(field.key)?.show(field);
  }

  /** Says whether there is such a field. Without a key, it is the first, which is the name. */
  focus(key?: string): boolean {
    const control = (key === undefined ? [...this.rows.values()][0] : this.rows.get(key))?.control;
    control?.focus({ preventScroll: key !== undefined });
    if (key === undefined && control instanceof HTMLInputElement) control.select();
    return control !== undefined;
  }

  private build(form: Form): void {
    const send = async (key: string, text: string) =>
      (await this.edits.line.request("set_field", { target: this.target, key, text })).data.refusal;
    // A field that is taken away loses the focus, and must not send its text to the next target.
    for (const row of this.rows.values()) row.abandon();
    this.rows = new Map();
    const sections = form.sections.map(({ title, fields }) => {
      const rows = fields.map((field) => {
        const row = new FieldRow(field, send, this.edits, this.leave);
        this.rows.set(field.key, row);
        return row.element;
      });
      return section(title, ...rows);
    });
    fill(this.element, ...sections);
  }
}

export function section(title: string, ...rows: HTMLElement[]): HTMLElement {
  const heading = html("div", { class: "ops-heading" }, title);
  return html("div", { class: "ops-section", "data-section": title }, heading, ...rows);
}
