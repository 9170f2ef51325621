/** The bar of a lab that stands alone, in which files of boxes, class names and pictures are opened. */

import { assign, button, html } from "../dom";
import { FilePicker, type PickerHost } from "../input/picker";
import { menu, type Options } from "./fields";
import type { Line, OpenFile } from "./messages";

const ROLES = { score: "Score", class: "Class", image: "Image" };

export class FileBar {
  readonly element = html("div", { class: "ops-opened", hidden: true });
  readonly picker: FilePicker;
  private readonly images;
  private readonly chooser: HTMLElement;
  private readonly status = html("span", { class: "ops-muted", role: "status" });
  private readonly assumed = html("p", { class: "ops-muted" });
  private readonly columns = html("div", { class: "ops-source ops-columns", hidden: true }, "Read a column as");
  private readonly roles;
  private file: OpenFile | null = null;

  /** In a workbench the bar takes only labels, and this button brings it. */
  readonly labels = button(
    "Open a file of class names",
    () => this.offerLabels(Boolean(this.element.hidden)),
    "Labels",
  );

  constructor(line: Line, errors: PickerHost["errors"]) {
    const changed = () => {
      this.status.textContent = this.picker.busy;
    };
    this.picker = new FilePicker(line, { errors, purpose: () => (this.element.hidden ? null : "boxes"), changed });
    this.images = menu("Image", (image) => line.send("choose_image", { image }));
    this.chooser = html("label", {}, "Image", assign(this.images.element, { title: "Whose boxes to show" }));
    const { path, cancel, browse, upload, dialog, folder } = this.picker;
    assign(path.element, {
      title: "The path of boxes, a labels file or a picture. Press Enter, or drop the file here",
    });
    const controls = [path.element, this.status, cancel, this.chooser, browse, upload, dialog];
    this.roles = Object.entries(ROLES).map(([role, title]) => {
      // A refused column leaves the file as it was read, and the menu must say so.
      const choose = (column: string) => line.request("assign_column", { role, column }).catch(() => this.showRoles());
      const field = menu(`Column of the ${role}`, choose);
      this.columns.append(html("label", {}, title, field.element));
      return { role, field };
    });
    const bar = html("div", { class: "ops-toolbar ops-file" }, ...controls);
    this.element.append(bar, this.assumed, this.columns, folder.element);
  }

  offerLabels(on: boolean): void {
    this.element.hidden = !on;
    this.chooser.hidden = this.assumed.hidden = true;
    assign(this.labels, { "aria-pressed": String(on) });
    assign(this.picker.path.element, { placeholder: "The path of a labels file", title: "The path of a labels file" });
  }

  show(file: OpenFile | null): void {
    this.element.hidden = !file;
    if (!file) return;
    const invitation = "Open boxes (CSV, COCO JSON, YOLO text), a labels file or a picture";
    assign(this.picker.path.element, { placeholder: file.titles.join(", ") || invitation });
    this.picker.path.set("");
    this.images.set([file.images, file.image]);
    this.chooser.hidden = file.images.length < 2;
    this.assumed.textContent = file.assumptions.join(" ");
    this.assumed.hidden = !file.assumptions.length;
    this.file = file;
    this.showRoles();
  }

  private showRoles(): void {
    const names: Options = (this.file?.columns ?? []).map((name) => [name, name]);
    this.columns.hidden = !names.length;
    for (const { role, field } of this.roles)
      field.set([[["", "as found"], ...names], this.file?.assigned[role] ?? ""]);
  }
}
