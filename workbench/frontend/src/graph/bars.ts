/** The bars around the drawing: the toolbar, the way down to a subgraph, and the legend. */
import { button, type Child, fill, html, icon } from "../dom";
import type { Actions } from "./actions";
import type { Camera } from "./camera";
import { swatch } from "./panel";
import type { Marks, Scene } from "./scene";

export const ZOOM_STEP = 1.4;

export class Bars {
  readonly toolbar: HTMLElement;
  readonly breadcrumb = html("nav", { class: "ops-breadcrumb", "aria-label": "Subgraph" });
  readonly legend = html("div", { class: "ops-legend ops-muted" });
  private readonly faults: HTMLButtonElement;
  private readonly locate: HTMLButtonElement;
  private readonly edit: HTMLButtonElement;
  private readonly depth: HTMLSelectElement;
  private shown = "";

  constructor(
    private readonly actions: Actions,
    camera: Camera,
    search: HTMLElement,
  ) {
    const { channel } = actions;
    this.faults = button("Go to the next node that cannot work", () => channel.send("next_fault", {}), "faults");
    this.faults.classList.add("ops-faults");
    this.locate = button(
      "Go to where the run stands",
      () => channel.send("show_position", {}),
      icon("M8 4a4 4 0 100 8 4 4 0 000-8zM8 1v4M8 11v4M1 8h4M11 8h4"),
    );
    const switchMode = () => channel.send("set_editing", { editing: this.edit.ariaPressed !== "true" });
    this.edit = button("Switch between editing the net and viewing it", switchMode, "Edit");
    this.depth = html("select", {
      class: "ops-input",
      "aria-label": "Fold name scopes",
      title: "Fold name scopes",
      onchange: () => channel.send("fold_to", { depth: Number(this.depth.value) }),
    });
    this.toolbar = html(
      "div",
      { class: "ops-toolbar" },
      search,
      this.faults,
      this.locate,
      this.depth,
      button("Zoom out (−, or Ctrl+wheel)", () => camera.zoom(1 / ZOOM_STEP), icon("M3.5 8h9")),
      button("Zoom in (+, or Ctrl+wheel)", () => camera.zoom(ZOOM_STEP), icon("M3.5 8h9M8 3.5v9")),
      button("Actual size (0)", () => camera.zoom(1 / camera.scale), "1:1"),
      button(
        "Fit the whole graph (F)",
        () => camera.fit(),
        icon("M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10"),
      ),
      this.edit,
    );
  }

  showMarks(marks: Marks): void {
    this.locate.hidden = marks.run === null;
    this.edit.hidden = marks.editing === null;
    this.edit.ariaPressed = String(marks.editing);
  }

  showScene(scene: Scene): void {
    const content = JSON.stringify([scene.faults, scene.levels, scene.depth, scene.name, scene.path, scene.legend]);
    if (content === this.shown) return;
    this.shown = content;

    this.faults.hidden = !scene.faults;
    this.faults.textContent = `${scene.faults} ${scene.faults === 1 ? "fault" : "faults"}`;

    const depthName = (depth: number) =>
      depth === scene.levels ? "Unfolded" : depth ? `Fold to depth ${depth}` : "Fold all";
    const depths = Array.from({ length: scene.levels + 1 }, (_, depth) =>
      html("option", { value: depth }, depthName(depth)),
    );
    fill(this.depth, html("option", { value: "", hidden: true }, "Partly folded"), ...depths);
    this.depth.value = String(scene.depth ?? "");
    this.depth.hidden = !scene.levels;

    const names = [scene.name || "model", ...scene.path.map(([node, body]) => `${node} · ${body}`)];
    const crumbs = names.flatMap((name, depth): Child[] => {
      const crumb = html("span", {}, name);
      const isHere = depth === scene.path.length;
      return isHere
        ? [html("strong", { title: name }, crumb)]
        : [button(name, () => this.actions.leave(depth), crumb), "›"];
    });
    fill(this.breadcrumb, ...crumbs).hidden = !scene.path.length;

    const entries = scene.legend.map(({ label, colour, families }) =>
      html("span", { title: families.join(", ") }, swatch(colour), label),
    );
    fill(this.legend, ...entries).hidden = !entries.length;
  }
}
