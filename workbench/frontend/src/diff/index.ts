import "../theme.css";
import "./diff.css";
import { assign, errorBanner, html } from "../dom";
import { Embedded, type Host } from "../embed";
import { claimKeys } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { scrollWithin } from "../scroll";

interface Look {
  sign: string;
  colour: string;
}

interface Change extends Look {
  what: string;
  name: string;
  place: string;
  detail: string;
}

/** What `views/diff/widget.py` sends and takes. */
interface State {
  _summary: { names: [string, string]; counts: (Look & { text: string })[]; changes: Change[] };
  _chosen: number[];
  _before: string;
  _after: string;
}

type Commands = { choose: { args: { index: number }; reply: null } };

const badge = ({ sign, colour }: Look) => html("span", { class: "ops-sign", style: `--tint:${colour}` }, sign);

function changeRow(change: Change, onclick: () => void): HTMLElement {
  const { what, name, place, detail } = change;
  const subject = html(
    "div",
    {},
    html("span", { class: "ops-muted" }, `${what} `),
    html("strong", {}, name),
    place && html("span", { class: "ops-muted" }, ` in ${place}`),
  );
  return html("div", { role: "option", onclick }, badge(change), subject, html("div", { class: "ops-mono" }, detail));
}

function render({ model, el, host }: RenderContext<State> & { host: Host }): () => void {
  const errors = errorBanner();
  const channel = new Channel<Commands, State>(model, errors.show);
  const { names, counts, changes } = model.get("_summary");
  const choose = (index: number) => changes[index] && channel.send("choose", { index });

  const rows = changes.map((change, index) => changeRow(change, () => choose(index)));
  const list = html(
    "div",
    { class: "ops-changes", role: "listbox", tabindex: 0, "aria-label": "Changes", hidden: !rows.length },
    ...rows,
  );
  const tally = html(
    "div",
    { class: "ops-tally" },
    html("strong", {}, rows.length ? `${rows.length} change${rows.length > 1 ? "s" : ""}` : "The nets are equal"),
    ...counts.map((count) => html("span", {}, badge(count), count.text)),
  );
  const graphs = [new Embedded(host), new Embedded(host)] as const;
  const sides = graphs.map((graph, side) => {
    const title = html("header", {}, html("strong", {}, side ? "After " : "Before "), names[side]);
    return html("section", {}, title, graph.element);
  });
  const account = html("div", { class: "ops-account" }, tally, errors.element, list);
  el.appendChild(html("div", { class: "ops ops-diff" }, account, html("div", { class: "ops-sides" }, ...sides)));

  channel.watch("_before", (reference) => graphs[0].show(reference));
  channel.watch("_after", (reference) => graphs[1].show(reference));
  channel.watch("_chosen", (chosen) => {
    for (const [index, row] of rows.entries()) assign(row, { "aria-selected": `${chosen.includes(index)}` });
    scrollWithin(list, rows[chosen[0] ?? -1]);
  });
  const releaseKeys = claimKeys(account, {
    ArrowUp: () => choose((model.get("_chosen")[0] ?? 1) - 1),
    ArrowDown: () => choose((model.get("_chosen")[0] ?? -1) + 1),
    Home: () => choose(0),
    End: () => choose(rows.length - 1),
  });
  return () => {
    releaseKeys();
    for (const part of [...graphs, channel]) part.close();
  };
}

export default { render };
