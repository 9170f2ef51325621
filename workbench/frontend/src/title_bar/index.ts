/** The bar on top of a workbench, and what concerns the workbench as a whole. `views/title_bar/` is the other end. */

import "../theme.css";
import "./title_bar.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import type { FileCommands } from "../input/messages";
import { showUnread, takeDrops, Uploader } from "../input/upload";
import { claimKeys, isTyping } from "../keys";
import { Channel, onKernelEnd, type RenderContext } from "../messages";
import { addDividers } from "./dividers";
import { keepFocus } from "./focus";

interface State {
  _title: { name: string; place: string };
  _signatures: { keys: string[]; opened: string | null };
}

type Commands = FileCommands & { choose_signature: { args: { key: string }; reply: null } };

const EXPAND = "M9.5 2.5h4v4M6.5 13.5h-4v-4M13.5 2.5L9 7M2.5 13.5L7 9";
const SHRINK = "M13 7H9V3M3 9h4v4M13.5 2.5L9 7M2.5 13.5L7 9";

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line = new Channel<Commands, State>(model, errors.show);
  const closing = new AbortController();
  const { signal } = closing;
  let bench: HTMLElement | null = null;

  const isExpanded = () => Boolean(bench?.popover);
  // A cell contains its layout, so only the page's top layer reaches past it.
  const expand = (on: boolean) => {
    const title = on ? "Back to the notebook (Esc)" : "Use the whole window";
    fill(assign(toggle, { title, "aria-label": title }), icon(on ? SHRINK : EXPAND));
    if (!bench?.parentElement || on === isExpanded()) return;
    bench.parentElement.style.minHeight = on ? `${bench.offsetHeight}px` : "";
    bench.popover = on ? "manual" : null;
    if (on) bench.showPopover();
    toggle.focus({ preventScroll: true });
  };
  const toggle: HTMLButtonElement = button("", () => expand(!isExpanded()));
  expand(false);

  const [name, place] = [html("strong"), html("bdi")];
  const status = html("span", { class: "ops-muted", "aria-live": "polite" });
  const uploader = new Uploader(line, (text) => fill(status, text));
  const choice: HTMLSelectElement = html("select", {
    class: "ops-input",
    "aria-label": "Signature",
    title: "The signature: which of the model's entry points is open",
    onchange: () => {
      line.send("choose_signature", { key: choice.value });
      // The workbench starts anew with a bar of its own. If it refuses, this one stays true.
      showSignatures(model.get("_signatures"));
    },
  });
  const showSignatures = ({ keys, opened }: State["_signatures"]) => {
    fill(choice, ...keys.map((key) => html("option", { value: key }, key)));
    choice.selectedIndex = opened === null ? -1 : keys.indexOf(opened);
    choice.hidden = keys.every((key) => key === opened);
  };
  line.watch("_signatures", showSignatures);
  const bar = html("header", {}, name, choice, html("span", { class: "ops-muted ops-place" }, place), status, toggle);
  const root = el.appendChild(html("div", { class: "ops ops-title-bar" }, bar, errors.element));
  line.watch("_title", (title) => {
    fill(assign(name, { title: title.place || title.name }), title.name);
    fill(place, title.place.slice(0, -title.name.length - 1));
  });

  const serve = (found: HTMLElement) => {
    keepFocus(found, signal);
    addDividers(found, signal);
    const send = (file: File) => {
      errors.element.hidden = true;
      uploader.send("", file).catch((error) => showUnread(error, file, errors.show));
    };
    takeDrops(found, send, { signal });
    const leave = (event: KeyboardEvent) =>
      event.key === "Escape" && !event.defaultPrevented && !isTyping(event) && expand(false);
    found.addEventListener("keydown", leave, { signal });
    signal.addEventListener("abort", claimKeys(found));
  };
  // A view is rendered before it is in the page.
  const arrival = new ResizeObserver(() => {
    bench = root.closest(".ops-workbench");
    if (!bench) return;
    arrival.disconnect();
    serve(bench);
  });
  arrival.observe(root);
  const unwatch = onKernelEnd(model, () => bench?.toggleAttribute("data-ended", true));
  return () => {
    expand(false);
    arrival.disconnect();
    closing.abort();
    unwatch();
    line.close();
  };
}

export default { render };
