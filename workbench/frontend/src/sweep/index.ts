import "../theme.css";
import "./sweep.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { Channel, type RenderContext } from "../messages";
import { knockOrInterrupt } from "./busy_kernel";

const STOP = "M4 4h8v8H4z";

interface State {
  _status: { text: string; share: number | null };
  /** A comm to this target cancels the sweep. It is set if the sweep keeps the kernel busy. */
  _cancel_target: string;
}

type Commands = { cancel: { args: Record<string, never>; reply: null } };

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line = new Channel<Commands, State>(model, errors.show);
  const stop = () => {
    fill(cancel, icon(STOP), "Cancelling…").disabled = true;
    line.send("cancel", {});
    const target = model.get("_cancel_target");
    if (!target) return;
    knockOrInterrupt(model, target).catch(() =>
      errors.show("The kernel is too busy to hear this. Interrupt it: that keeps the results so far too."),
    );
  };
  const cancel = button("Stop, and keep the results so far", stop, icon(STOP), "Cancel");
  const filling = html("div");
  const bar = html("div", { class: "ops-sweep-bar", role: "progressbar", "aria-label": "Samples compared" }, filling);
  const text = html("span");
  line.watch("_status", (status) => {
    const percent = status.share === null ? null : Math.round(100 * status.share);
    fill(text, status.text);
    assign(bar, { "aria-valuenow": percent, "aria-valuetext": status.text });
    filling.style.width = percent === null ? "" : `${percent}%`;
  });
  el.append(html("div", { class: "ops ops-sweep" }, html("div", {}, cancel, bar, text), errors.element));
  return () => line.close();
}

export default { render };
