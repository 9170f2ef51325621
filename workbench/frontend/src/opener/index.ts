/** A workbench that has no model yet. `views/opener/widget.py` is the other end. */

import "../theme.css";
import "./opener.css";
import { assign, button, errorBanner, html, icon } from "../dom";
import type { FileCommands } from "../input/messages";
import { FilePicker } from "../input/picker";
import { claimKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";

interface State {
  _formats: string;
}

interface Commands extends FileCommands {
  open_example: { args: object; reply: null };
}

const NET = "M5.5 1.5h5v3h-5zM1.5 11.5h5v3h-5zM9.5 11.5h5v3h-5zM8 4.5V8M4 11.5V8h8v3.5";

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line = new Channel<Commands, State>(model, errors.show);
  const picker = new FilePicker(line, { errors, purpose: () => "model", changed: show });
  assign(picker.path.element, {
    placeholder: "The path of a model, or hf://OWNER/REPO/FILE",
    title: "A file on the machine that runs the notebook, or on Hugging Face. Press Enter",
  });
  const openExample = () => {
    example.disabled = true;
    line.request("open_example", {}).catch((error) => {
      example.disabled = false;
      ignoreShown(error);
    });
  };
  const example = button("A small detector of shapes, with a sample picture", openExample, "Open the example");
  const status = html("span", { class: "ops-muted", role: "status" });
  const controls = [picker.path.element, status, picker.cancel, picker.browse, picker.upload, picker.dialog];
  const empty = html(
    "div",
    { class: "ops-nothing" },
    icon(NET),
    html("strong", {}, "Drop a model here"),
    html("p", {}, model.get("_formats")),
    html("p", {}, "With external weights, open it by its path."),
    example,
  );
  const toolbar = html("div", { class: "ops-toolbar ops-file" }, ...controls);
  const root = html("div", { class: "ops ops-opener" }, toolbar, errors.element, empty, picker.folder.element);

  function show(): void {
    status.textContent = picker.busy;
    empty.hidden = picker.isBrowsing;
  }
  el.classList.add("ops-opener-host");
  el.append(root);
  const releases = [claimKeys(root), picker.attach(root)];
  return () => {
    for (const release of releases) release();
    line.close();
  };
}

export default { render };
