/** The settings. A row lasts for as long as its setting is offered, so that typing and focus survive each preview. */

import { menu } from "../boxes/fields";
import { assign, button, html, refill } from "../dom";
import { ignoreShown } from "../messages";
import { Entry } from "./entry";
import type { Draft, Setting } from "./messages";

interface Row {
  element: HTMLElement;
  text: Entry;
  show(setting: Setting): void;
}

function rowFor({ label, options }: Setting, change: (text: string) => Promise<unknown>, typed: () => void): Row {
  const [list, text] = [menu(label, (value) => change(value).catch(ignoreShown)), new Entry(label, change, typed)];
  const control = options ? list.element : text.element;
  const element = html("label", { class: "ops-setting" }, html("span", {}, label), control);
  const show = (setting: Setting) => {
    if (setting.options) list.set([setting.options, setting.value]);
    else text.set(setting.value);
    assign(text.element, { placeholder: setting.hint });
    assign(element, { title: setting.help + (setting.assumed ? ". This one is assumed" : "") });
    element.classList.toggle("ops-assumed", setting.assumed);
  };
  return { element, text, show };
}

export class SettingsForm {
  private readonly rows = new Map<string, Row>();
  private readonly list = html("div", { class: "ops-settings" });
  private readonly resetting: HTMLButtonElement;
  readonly element: HTMLElement;

  constructor(
    private readonly change: (setting: string, text: string) => Promise<unknown>,
    private readonly typed: () => void,
    reset: () => void,
  ) {
    this.resetting = button("Leave every setting to opscope again", reset, "Reset");
    const heading = html("header", {}, html("h3", {}, "Settings"), this.resetting);
    this.element = html("section", { class: "ops-form" }, heading, this.list);
  }

  /** The text boxes on show. */
  get entries(): Entry[] {
    return [...this.rows.values()].filter(({ element }) => this.list.contains(element)).map(({ text }) => text);
  }

  show({ fields, hasSettings }: Draft): void {
    this.resetting.disabled = !hasSettings;
    const rows = fields.map((setting) => {
      const row = this.rows.get(setting.name) ?? rowFor(setting, (text) => this.change(setting.name, text), this.typed);
      this.rows.set(setting.name, row);
      row.show(setting);
      return row.element;
    });
    refill(this.list, ...rows);
  }
}
