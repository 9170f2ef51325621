/** Building elements. Strings always become text nodes, so a name from a model can never be markup. */

export type Child = Node | string | false | null | undefined;

/** `true` sets an empty attribute; `false`, `null` and `undefined` set none. `onclick: f` adds a listener. */
export type Attributes = Record<string, string | number | boolean | null | undefined | ((event: never) => void)>;

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(assign(document.createElement(tag), attributes), ...children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] {
  return fill(assign(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

export function assign<Target extends Element>(element: Target, attributes: Attributes): Target {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value as EventListener);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/** Replace an element's children, leaving out the empty ones. */
export function fill<Target extends Element>(element: Target, ...children: Child[]): Target {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

/** As `fill`, but a child that is already there never leaves the page, so it keeps its styles, layout and layer. */
export function refill<Target extends Element>(element: Target, ...children: Child[]): Target {
  const wanted = children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
  for (const child of [...element.childNodes]) if (!wanted.includes(child)) child.remove();
  for (const [at, child] of wanted.entries()) {
    if (element.childNodes[at] !== child) element.insertBefore(child, element.childNodes[at] ?? null);
  }
  return element;
}

/** Setting the text that an element already has would still lay the page out. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** For work that the frame under way need not wait for. */
export function afterPaint(work: () => void): void {
  requestAnimationFrame(() => requestAnimationFrame(work));
}

/** A line icon, from a path on a 16 × 16 grid. */
export function icon(path: string): SVGSVGElement {
  return svg("svg", { class: "ops-icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: path }));
}

/** `title` is the tooltip and, where the button shows only an icon, its accessible name. */
export function button(title: string, onclick: (event: MouseEvent) => void, ...children: Child[]): HTMLButtonElement {
  const hasText = children.some((child) => typeof child === "string");
  return html(
    "button",
    { type: "button", class: "ops-button", title, "aria-label": !hasText && title, onclick },
    ...children,
  );
}

/** Where a view shows the errors of its commands, since they reach no cell. Pass `show` to its `Channel`. */
export function errorBanner(): { element: HTMLElement; show: (message: string) => void } {
  const text = html("span");
  const dismiss = button("Dismiss", () => assign(element, { hidden: true }), icon("M4 4l8 8M12 4l-8 8"));
  const element: HTMLElement = html("div", { class: "ops-error", role: "alert", hidden: true }, text, dismiss);
  const show = (message: string) => {
    text.textContent = message;
    element.hidden = false;
  };
  return { element, show };
}
