import "../theme.css";
import "../tab.css";
import "./input.css";
import { menu, type Options } from "../boxes/fields";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { coloured, copyText } from "../editor/code";
import { claimKeys } from "../keys";
import { Channel, type RenderContext } from "../messages";
import type { Entry } from "./entry";
import { CLOSE } from "./folder";
import { SettingsForm } from "./form";
import type { Line, Shown, State } from "./messages";
import { FilePicker } from "./picker";
import { PreviewPane } from "./preview";

const PICTURE = "M1.5 2.5h13v11h-13zM1.5 11.5l4-4l3 3l2-2l4 4M10.8 5.2h.01";

function emptyState({ name, isGiven }: Shown): (HTMLElement | SVGElement)[] {
  if (name === null) {
    return [
      html("strong", {}, "This net has no inputs"),
      html("p", {}, "Add one on the canvas, and give it a file here."),
    ];
  }
  return [
    icon(PICTURE),
    html("strong", {}, "Drop a file here"),
    html("p", {}, "A picture, a sound, a tensor (.npy, .npz, .pb or raw), or numbers as text or CSV."),
    html("p", {}, `Until then, the run uses ${isGiven ? "the array that you gave it" : "seeded random values"}.`),
  ];
}

function statusOf({ name, pending, changed, isReplaced, draft }: Shown, isTyped: boolean): string {
  if (pending.some((other) => other !== name)) return `Not applied yet: ${pending.join(", ")}`;
  if (pending.length || isTyped) return "Not applied yet";
  if (changed.length) return changed.includes(name ?? "") ? "The file has changed" : `Changed: ${changed.join(", ")}`;
  if (!draft) return "";
  if (!draft.isFed) return "Not in the run yet";
  return isReplaced ? "Replaced in the stepper" : "The run uses this";
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  /** The input that a command is for. What went wrong before it is past. */
  const afresh = () => {
    errors.element.hidden = true;
    return { name: model.get("_shown").name ?? "" };
  };

  const entries = (): Entry[] => [path, ...form.entries];
  const forgetTyping = () => {
    for (const entry of entries()) entry.revert();
  };

  const picker = new FilePicker(line, { errors, purpose: () => model.get("_shown").name, changed: show });
  const { path, folder, browse, upload, cancel, dialog } = picker;

  const inputs = menu("Input", (name) => line.send("choose", { name }));
  const named = html("span", { class: "ops-name" });
  const status = html("span", { class: "ops-state", role: "status" });
  const restart = async () => {
    const accepted = await Promise.all(entries().map((entry) => entry.settle()));
    if (accepted.includes(false)) return;
    afresh();
    line.send("apply", {});
  };
  const apply = assign(button("Restart the run with this input", restart, "Apply"), {
    class: "ops-button ops-primary",
  });
  const toolbar = html("div", { class: "ops-toolbar" }, inputs.element, named, status, cancel, apply);

  assign(path.element, {
    title: "The path of a file on the machine that runs the notebook, or a few numbers. Press Enter",
  });
  const discard = () => {
    const isOnlyTyped = !model.get("_shown").pending.length && entries().some((entry) => !entry.isAccepted);
    const input = afresh();
    forgetTyping();
    if (!isOnlyTyped) line.send("clear", input);
  };
  const clear = button("", discard, icon(CLOSE));
  const files = html("div", { class: "ops-toolbar ops-file" }, path.element, clear, browse, upload, dialog);

  const preview = new PreviewPane();
  const form = new SettingsForm(
    (setting, text) => line.request("adjust", { ...afresh(), setting, text }),
    showStatus,
    () => {
      forgetTyping();
      line.send("reset", afresh());
    },
  );
  const assumptions = html("ul", { "aria-label": "Assumptions" });
  const assumed = html("section", { class: "ops-assumptions" }, html("h3", {}, "Assumed"), assumptions);
  const source = html("pre", { class: "ops-mono", tabindex: 0, "aria-label": "Python" });
  const copyCode = async () => {
    await copyText(source.textContent ?? "", code);
    copy.textContent = "Copied";
  };
  const copy: HTMLButtonElement = button("Copy the Python. In it, net is the model", copyCode, "Copy");
  const code: HTMLElement = html("section", { class: "ops-code" }, source, copy);
  const body = html("div", { class: "ops-draft" }, preview.element, form.element, assumed, code);
  const empty = html("div", { class: "ops-nothing" });
  const parts = [toolbar, files, errors.element, empty, folder.element, body];
  const root = html("div", { class: "ops ops-tab ops-inputs" }, ...parts);
  root.addEventListener("pointerenter", () => line.send("check_files", {}));
  el.classList.add("ops-tab-host", "ops-inputs-host");
  el.append(root);

  function showStatus() {
    const shown = model.get("_shown");
    const isTyped = entries().some((entry) => !entry.isAccepted);
    status.textContent = picker.busy || statusOf(shown, isTyped);
    const undoing =
      isTyped || shown.pending.includes(shown.name ?? "") ? "Discard the changes" : "Go back to seeded values";
    assign(clear, { title: undoing, "aria-label": undoing, hidden: !shown.draft });
    // It stays enabled while all is applied: a click on it may be what ends the typing in a field.
    const canApply = !shown.draft?.problem && Boolean(shown.draft || shown.pending.length);
    apply.disabled = !cancel.hidden || !(canApply || isTyped || shown.changed.length);
    root.classList.toggle("ops-pending", isTyped || shown.pending.length + shown.changed.length > 0);
  }
  let shownName = model.get("_shown").name;
  function show() {
    const shown = model.get("_shown");
    const { name, draft } = shown;
    if (name !== shownName) {
      shownName = name;
      forgetTyping();
    }
    const options: Options = shown.inputs.map((input) => [input.name, input.name]);
    inputs.set([options, name ?? ""]);
    [inputs.element.hidden, files.hidden] = [options.length < 2, name === null];
    const type = shown.inputs.find((input) => input.name === name)?.type;
    fill(named, options.length === 1 && html("b", {}, name), html("span", { class: "ops-mono" }, type));
    named.title = type ? `${name}: ${type}` : "";
    path.set(draft?.path ?? "");
    assign(path.element, {
      placeholder: draft?.title ?? "The path of a file, or a few numbers",
      class: `ops-input ${draft ? "ops-named" : ""}`,
    });
    const { isBrowsing } = picker;
    [empty.hidden, body.hidden] = [isBrowsing || Boolean(draft), isBrowsing || !draft];
    showStatus();
    if (!draft) {
      fill(empty, ...emptyState(shown));
      return;
    }
    preview.show(draft);
    form.show(draft);
    const sentences = draft.assumptions.map((text) => html("li", {}, text));
    fill(assumptions, ...sentences, !sentences.length && html("li", { class: "ops-none" }, "Nothing."));
    fill(source, ...coloured(draft.code));
    copy.textContent = "Copy";
    assumed.hidden = code.hidden = Boolean(draft.problem);
  }
  line.watch("_shown", show);
  const releases = [claimKeys(root), picker.attach(root)];
  return () => {
    for (const release of releases) release();
    preview.close();
    line.close();
  };
}

export default { render };
