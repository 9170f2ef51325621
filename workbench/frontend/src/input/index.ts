import "../theme.css";
import "./input.css";
import { entry, menu, type Options } from "../boxes/fields";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { coloured, copyText } from "../editor/code";
import { claimKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import { CLOSE, FOLDER, FolderList } from "./folder";
import { SettingsForm } from "./form";
import type { Line, Listing, Shown, State } from "./messages";
import { PreviewPane } from "./preview";
import { takeDrops, Uploader } from "./upload";

const UPLOAD = "M8 10.5V2.5M4.5 5.8L8 2.3l3.5 3.5M3 13.5h10";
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
    html("p", {}, "A picture, a WAV file, a tensor (.npy, .npz, .pb or raw), or numbers as text or CSV."),
    html("p", {}, `Until then, the run uses ${isGiven ? "the array that you gave it" : "seeded random values"}.`),
  ];
}

function statusOf({ name, pending, draft }: Shown): string {
  if (pending.some((other) => other !== name)) return `Not applied yet: ${pending.join(", ")}`;
  return pending.length ? "Not applied yet" : draft ? "The run uses this" : "";
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  let uploading = "";
  /** The input that a command is for. What went wrong before it is past. */
  const afresh = () => {
    errors.element.hidden = true;
    return { name: model.get("_shown").name ?? "" };
  };

  const list = (listing: Listing | null) => {
    const hadFocus = folder.element.contains(document.activeElement);
    if (listing) folder.show(listing);
    else folder.element.hidden = true;
    if (!listing && hadFocus) browse.focus({ preventScroll: true });
    show();
  };
  const open = (typed: string) => {
    if (typed) line.request("open_path", { ...afresh(), path: typed }).then(({ data }) => list(data), ignoreShown);
  };
  const folder: FolderList = new FolderList(open, () => list(null));
  const toggleFolder = () => {
    if (folder.element.hidden) line.request("browse", afresh()).then(({ data }) => list(data), ignoreShown);
    else list(null);
  };
  const uploader = new Uploader(line, (text) => {
    uploading = text;
    showStatus();
  });
  const upload = (file: File | undefined) => {
    if (!file || model.get("_shown").name === null) return;
    list(null);
    uploader.send(afresh().name, file).catch((error) => {
      if (error instanceof DOMException) errors.show(`The browser cannot read ${file.name}. Is it a folder?`);
      else ignoreShown(error);
    });
  };
  const dialog = html("input", { type: "file", hidden: true });
  dialog.addEventListener("change", () => {
    upload(dialog.files?.[0]);
    dialog.value = "";
  });

  const inputs = menu("Input", (name) => line.send("choose", { name }));
  const onlyInput = html("span", { class: "ops-name" });
  const status = html("span", { class: "ops-state", role: "status" });
  const cancel = button("Stop the upload", () => uploader.cancel(), "Cancel");
  const restart = () => {
    afresh();
    line.send("apply", {});
  };
  const apply = assign(button("Restart the run with this input", restart, "Apply"), {
    class: "ops-button ops-primary",
  });
  const toolbar = html("div", { class: "ops-toolbar" }, inputs.element, onlyInput, status, cancel, apply);

  const path = entry("Path", "", open);
  assign(path.element, { title: "The path of a file on the machine that runs the notebook. Enter opens it" });
  const clear = button("", () => line.send("clear", afresh()), icon(CLOSE));
  const browse = button("Pick a file on the machine that runs the notebook", toggleFolder, icon(FOLDER), "Browse");
  const send = button("Send a file from this computer", () => dialog.click(), icon(UPLOAD), "Upload");
  const files = html("div", { class: "ops-toolbar ops-file" }, path.element, clear, browse, send, dialog);

  const preview = new PreviewPane();
  const form = new SettingsForm(
    (setting, text) => line.send("adjust", { ...afresh(), setting, text }),
    () => line.send("reset", afresh()),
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
  const root = html("div", { class: "ops ops-inputs" }, ...parts);
  el.classList.add("ops-inputs-host");
  el.append(root);

  function showStatus() {
    const shown = model.get("_shown");
    status.textContent = uploading || statusOf(shown);
    cancel.hidden = !uploading;
    // It stays enabled while all is applied: a click on it may be what ends the typing in a field.
    apply.disabled = Boolean(uploading || shown.draft?.problem) || !(shown.draft || shown.pending.length);
    root.classList.toggle("ops-pending", shown.pending.length > 0);
  }
  function show() {
    const shown = model.get("_shown");
    const { name, draft } = shown;
    const options: Options = shown.inputs.map((input) => [input.name, `${input.name}  ${input.type}`]);
    inputs.set([options, name ?? ""]);
    [inputs.element.hidden, onlyInput.hidden, files.hidden] = [options.length < 2, options.length !== 1, name === null];
    fill(onlyInput, html("b", {}, name), html("span", { class: "ops-mono" }, shown.inputs[0]?.type));
    path.set(draft?.path ?? "");
    assign(path.element, {
      placeholder: draft?.title ?? "The path of a file",
      class: `ops-input ${draft ? "ops-named" : ""}`,
    });
    const undoing = shown.pending.includes(name ?? "") ? "Discard the changes" : "Go back to seeded values";
    assign(clear, { title: undoing, "aria-label": undoing, hidden: !draft });
    const isBrowsing = !folder.element.hidden;
    assign(browse, { "aria-pressed": `${isBrowsing}` });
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
  takeDrops(root, upload);
  const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
  const moves = Object.entries(steps).map(([key, by]) => [key, () => folder.move(by)]);
  const releases = [
    claimKeys(root),
    claimKeys(folder.element, { ...Object.fromEntries(moves), Escape: () => list(null) }),
  ];
  return () => {
    for (const release of releases) release();
    preview.close();
    line.close();
  };
}

export default { render };
