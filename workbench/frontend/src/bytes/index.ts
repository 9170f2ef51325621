import "../theme.css";
import "./bytes.css";
import { assign, button, errorBanner, fill, html } from "../dom";
import { Embedded, type Host } from "../embed";
import { Faults } from "../hex/bars";
import { grouped } from "../hex/messages";
import { HexPane } from "../hex/pane";
import { claimKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import { bytesText } from "../units";
import type { BytesChannel, State } from "./messages";
import { Sizes } from "./sizes";
import { Tree } from "./tree";

const SIDES = {
  Fields: "The tree of fields",
  "By tensor": "Where the bytes go, by tensor",
  "By op": "Where the bytes go, by op",
};
type Side = keyof typeof SIDES;

/** Python writes an edited net again only for a view that is in sight. Returns the function that ends this. */
function refreshWhenSeen(root: HTMLElement, channel: BytesChannel): () => void {
  let [isSeen, isStale] = [false, false];
  const check = () => isSeen && isStale && channel.send("refresh", {});
  const sight = new IntersectionObserver((entries) => {
    isSeen = entries.at(-1)?.isIntersecting ?? false;
    check();
  });
  sight.observe(root);
  channel.watch("_stale", (stale) => {
    isStale = stale;
    check();
  });
  return () => sight.disconnect();
}

function render({ model, el, host }: RenderContext<State> & { host: Host }): () => void {
  const errors = errorBanner();
  const channel: BytesChannel = new Channel(model, errors.show);
  const hex = new HexPane(channel, model.get("_file"), true);
  const faults = new Faults((offset) => hex.jump(offset));
  const [tree, sizes, graph] = [new Tree(channel), new Sizes(channel), new Embedded(host)];
  const about = html("span", { class: "ops-about ops-muted" });
  const problem = html("div", { class: "ops-error" });

  const formats = html("select", {
    class: "ops-input",
    "aria-label": "Format",
    title: "The format in which to show the net",
    onchange: () => channel.send("set_format", { format: formats.value }),
  });

  let side: Side = "Fields";
  const tabs = (Object.keys(SIDES) as Side[]).map((name) => button(SIDES[name], () => showSide(name), name));
  const showSide = (chosen: Side) => {
    side = chosen;
    for (const tab of tabs) assign(tab, { "aria-pressed": `${tab.textContent === side}` });
    tree.element.hidden = side !== "Fields";
    sizes.element.hidden = side === "Fields";
    if (side === "Fields") tree.reveal();
    else sizes.load(side === "By op").catch(ignoreShown);
  };

  const switcher = html("div", { class: "ops-switcher" }, ...tabs);
  const toolbar = html("div", { class: "ops-toolbar" }, hex.back, hex.forward, hex.address, formats, about, switcher);
  const panes = html("div", { class: "ops-panes" }, hex.grid.element, tree.element, sizes.element, hex.meaning);
  const bytes = html("div", { class: "ops-file" }, toolbar, errors.element, faults.element, problem, panes, hex.legend);
  const root = html("div", { class: "ops ops-bytes" }, html("div", { class: "ops-parts" }, bytes, graph.element));
  el.classList.add("ops-bytes-host");
  el.appendChild(root);

  const describe = () => {
    const [file, { offered = [], shown, file: name }] = [model.get("_file"), model.get("_formats")];
    const options = offered.map(({ name, label }) => html("option", { value: name, selected: name === shown }, label));
    fill(formats, ...options).hidden = !offered.length;
    const state = file.faultCount ? "damaged" : "sound";
    const words = offered.length
      ? [bytesText(file.size), name ?? "as a save would write it"]
      : [file.format, bytesText(file.size), state];
    fill(about, words.join(" · ")).title = `${grouped(file.size)} bytes · ${words.at(-1)}`;
  };
  channel.watch("_formats", describe);
  channel.watch("_file", (file) => {
    describe();
    faults.show(file);
    showSide(side);
  });
  const showFields = () => {
    const cursor = model.get("_cursor");
    tree.show(model.get("_file"), model.get("_lines"), cursor?.keys ?? null);
    sizes.select(cursor?.owner?.kind === "tensor" ? cursor.owner.name : undefined);
  };
  for (const trait of ["_lines", "_cursor"] as const) channel.watch(trait, showFields);
  channel.watch("_graph", (reference) => graph.show(reference));
  channel.watch("_problem", (text) => assign(fill(problem, text), { hidden: !text }));
  // The tree cannot scroll until it has a size.
  const resizes = new ResizeObserver(() => tree.reveal());
  resizes.observe(tree.element);

  const cleanups = [
    claimKeys(bytes),
    claimKeys(hex.grid.element, hex.keys),
    claimKeys(tree.element, tree.keys),
    refreshWhenSeen(root, channel),
  ];
  return () => {
    for (const cleanup of cleanups) cleanup();
    resizes.disconnect();
    for (const part of [hex.grid, sizes, graph, channel]) part.close();
  };
}

export default { render };
