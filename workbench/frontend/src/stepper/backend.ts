/** The choice of backend. Finding out whether a GPU can be used takes time, so that waits until the user comes near. */

import { assign, html } from "../dom";
import { ignoreShown } from "../messages";
import type { Line } from "./messages";

export function backendChoice(line: Line, names: string[]): HTMLSelectElement {
  const options = names.map((name) => html("option", { value: name }, name));
  const choice = html("select", { class: "ops-input ops-backend", "aria-label": "Backend" }, ...options);
  choice.title = "Whose kernels run the net. A change restarts the run";
  let current = "";
  line.watch("_panel", ({ backend }) => {
    if (backend !== current) choice.value = current = backend;
  });

  let asked = false;
  const explain = async () => {
    if (asked) return;
    asked = true;
    const { data } = await line.request("backends", {});
    for (const option of options.filter(({ value }) => data[value])) {
      assign(option, { title: data[option.value] }).textContent = `${option.value} (unavailable)`;
    }
  };
  const choose = () =>
    line.request("use_backend", { name: choice.value }).catch((error) => {
      choice.value = current;
      ignoreShown(error);
    });
  return assign(choice, { onfocus: () => explain().catch(ignoreShown), onchange: choose });
}
