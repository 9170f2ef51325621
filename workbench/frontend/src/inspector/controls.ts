/** The controls that choose which plane of a tensor is on show. */

import { assign, button, html, icon } from "../dom";
import { type Line, moveTo, type Role, type Tensor } from "./messages";

const ROLES: Role[] = ["channels", "rows", "columns", "fixed"];
const LAYOUTS = { NCHW: "channels,rows,columns", NHWC: "rows,columns,channels" };
const ARROWS = { left: "M10 3L5 8l5 5", right: "M6 3l5 5-5 5", up: "M3 10l5-5 5 5", down: "M3 6l5 5 5-5" };

export function toggle(label: string, title: string, pressed: boolean, press: () => void): HTMLElement {
  return assign(button(title, press, label), { "aria-pressed": String(pressed) });
}

export function pager(title: string, arrow: keyof typeof ARROWS, enabled: boolean, turn: () => void): HTMLElement {
  return assign(button(title, turn, icon(ARROWS[arrow])), { disabled: !enabled });
}

export function positionField(line: Line, tensor: Tensor, axis: number, title: string): HTMLElement {
  const field: HTMLInputElement = html("input", {
    class: "ops-input ops-position",
    type: "number",
    title,
    min: 0,
    max: (tensor.shape[axis] ?? 1) - 1,
    value: tensor.index[axis],
    onchange: () => moveTo(line, tensor, new Map([[axis, Number(field.value)]])),
  });
  return field;
}

/** Chooses among the tensors of a sequence. */
export function memberRow(line: Line, { member }: Tensor): HTMLElement | null {
  if (!member) return null;
  const { at, count } = member;
  const show = (wanted: number) => line.send("show_member", { at: Math.trunc(wanted) });
  const field: HTMLInputElement = html("input", {
    class: "ops-input ops-position",
    type: "number",
    title: "Position in the sequence",
    min: 0,
    max: count - 1,
    value: at,
    onchange: () => show(Number(field.value)),
  });
  return html(
    "div",
    { class: "ops-members" },
    html("span", { class: "ops-muted" }, `Sequence of ${count}`),
    html("span", { class: "ops-gap" }),
    pager("Previous tensor", "left", at > 0, () => show(at - 1)),
    field,
    pager("Next tensor", "right", at < count - 1, () => show(at + 1)),
  );
}

export function layoutButtons(line: Line, tensor: Tensor): HTMLElement[] {
  if (tensor.shape.length !== 4) return [];
  return Object.entries(LAYOUTS).map(([layout, roles]) =>
    toggle(layout, `Read the axes as ${layout}`, tensor.roles.slice(1).join() === roles, () =>
      line.send("set_layout", { layout }),
    ),
  );
}

/** A role for each axis if `all`; otherwise only the positions on the axes that the plane leaves out. */
export function axesRow(line: Line, tensor: Tensor, all: boolean): HTMLElement | null {
  const chips = tensor.shape.flatMap((size, axis) => {
    const fixed = tensor.roles[axis] === "fixed";
    if (size < 2 || !(all || fixed)) return [];
    const roles: HTMLSelectElement = html(
      "select",
      {
        class: "ops-input",
        title: `Role of axis ${axis}`,
        onchange: () => line.send("set_role", { axis, role: roles.value as Role }),
      },
      ...ROLES.map((role) => html("option", { selected: role === tensor.roles[axis] }, role)),
    );
    const position = fixed && positionField(line, tensor, axis, `Position on axis ${axis}`);
    return [html("span", {}, html("span", { class: "ops-muted" }, `axis ${axis}`), all && roles, position)];
  });
  return chips.length ? html("div", { class: "ops-axes" }, ...chips) : null;
}
