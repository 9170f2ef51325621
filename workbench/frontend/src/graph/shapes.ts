/** The SVG of one box or edge. Marks such as the selection are classes, which the canvas sets. */
import { svg } from "../dom";
import { type Box, type Edge, pathData } from "./scene";

const ruler = document.createElement("canvas").getContext("2d");

/** Names differ most at their ends, and sentences say most at their starts. */
function fitted(text: string, font: string, room: number, keep: "start" | "end"): string {
  if (!ruler) return text;
  ruler.font = font;
  const letters = Array.from(keep === "end" ? text.slice(-80) : text.slice(0, 80));
  let shown = letters.join("");
  while (letters.length && ruler.measureText(shown).width > room) {
    if (keep === "end") letters.shift();
    else letters.pop();
    shown = keep === "end" ? `…${letters.join("")}` : `${letters.join("")}…`;
  }
  return shown;
}

const ROLES: Partial<Record<Box["kind"], string>> = {
  input: "Input",
  output: "Output",
  outer: "From the outer graph",
  constant: "Constant",
  missing: "Nothing makes this tensor",
  from: "Comes from far above. Double-click to go there.",
  to: "Goes on far below. Double-click to go there.",
  fold: "Double-click to unfold",
};

export function describe(box: Box): string {
  const head = box.kind === "op" ? `${box.title} ${box.name}` : box.name;
  return [head, box.problem, box.highlight?.note, box.opens ? "Double-click to open" : ROLES[box.kind]]
    .filter(Boolean)
    .join("\n");
}

function badge(name: string, x: number, y: number, glyph: string, title: string): SVGGElement {
  return svg(
    "g",
    { class: `ops-badge ops-${name}`, transform: `translate(${x} ${y})`, "data-part": name },
    svg("title", {}, title),
    svg("circle", { r: 7 }),
    svg("path", { d: glyph }),
  );
}

function shareBar(box: Box): SVGRectElement[] {
  const room = box.width - 12;
  let x = 6;
  return (box.shares ?? []).map(([fill, share]) => {
    const part = svg("rect", { x, y: box.height - 4.5, width: share * room, height: 2.5, fill });
    x += share * room;
    return part;
  });
}

function nodeParts(box: Box, font: string): (SVGElement | false)[] {
  const { width, height } = box;
  const isFold = box.kind === "fold";
  const title = fitted(box.title, `600 12.5px ${font}`, width - 20, isFold ? "end" : "start");
  const note = fitted(box.problem ?? box.note ?? "", `10px ${font}`, width - 14, box.problem ? "start" : "end");
  return [
    isFold && svg("rect", { class: "ops-body ops-sheet", x: 3, y: -3, width, height, rx: 5 }),
    svg("rect", { class: "ops-body", width, height, rx: 5 }),
    ...shareBar(box),
    svg("text", { class: "ops-title", x: width / 2, y: isFold ? 15 : 16.5 }, title),
    svg("text", { class: "ops-note", x: width / 2, y: isFold ? 28 : 30.5 }, note),
    isFold && badge("open", width, height / 2, "M-3.5 0h7M0 -3.5v7", "Unfold"),
    box.opens !== undefined && badge("open", width, height / 2, "M-1 -3.5l3.5 3.5-3.5 3.5", "Open"),
    box.problem !== undefined && badge("fault", width - 2, 2, "M0 -3.5v4M0 3.2v.3", box.problem),
    svg("path", { class: "ops-pointer", d: `M-17.5 ${height / 2 - 6}l9 6-9 6z` }),
    svg(
      "circle",
      { class: "ops-stop", cy: height / 2, r: 5.5, "data-part": "stop" },
      svg("title", {}, isFold ? "Holds a breakpoint" : "Breakpoint (B)"),
    ),
  ];
}

function tensorParts(box: Box, font: string): SVGElement[] {
  const { width, height } = box;
  const arrow = { from: "↑ ", to: "↓ " }[box.kind as string] ?? "";
  const title = fitted(box.title, `${arrow ? 10 : 11.5}px ${font}`, width - (arrow ? 26 : 16), "end");
  return [
    svg("rect", { class: "ops-body", width, height, rx: height / 2 }),
    svg("text", { class: "ops-tag", x: width / 2, y: height / 2 + (arrow ? 3.5 : 4) }, arrow + title),
  ];
}

/** It sits on the top edge, left of where the arrows arrive. */
function highlightTag(box: Box, tag: string, font: string): SVGGElement {
  const text = fitted(tag, `600 10px ${font}`, 100, "start");
  const width = (ruler?.measureText(text).width ?? 60) + 10;
  const x = Math.min(-6, box.width / 2 - 8 - width);
  return svg(
    "g",
    { class: "ops-highlight" },
    svg("rect", { x, y: -10, width, height: 14, rx: 4 }),
    svg("text", { x: x + width / 2, y: 0.5 }, text),
  );
}

export function boxElement(box: Box, index: number, font: string): SVGGElement {
  const isTensor = box.first === undefined;
  const ring = {
    x: -3.5,
    y: -3.5,
    width: box.width + 7,
    height: box.height + 7,
    rx: isTensor ? box.height / 2 + 3 : 8,
  };
  const element = svg(
    "g",
    {
      class: `ops-box ops-kind-${box.kind}${box.problem ? " ops-faulty" : ""}`,
      transform: `translate(${box.x} ${box.y})`,
      "data-box": index,
      "data-name": box.name,
    },
    svg("title", {}, describe(box)),
    svg("rect", { class: "ops-ring", ...ring }),
    ...(isTensor ? tensorParts(box, font) : nodeParts(box, font)),
    box.highlight?.tag ? highlightTag(box, box.highlight.tag, font) : null,
  );
  if (box.colour) element.style.setProperty("--tint", box.colour);
  return element;
}

function edgeTitle({ tensors, about }: Edge): SVGTitleElement {
  const others = tensors.length > 1 ? `\nand ${tensors.length - 1} more` : "";
  return svg("title", {}, `${tensors[0]}\n${about}${others}`);
}

function arrowhead({ path }: Edge): SVGPathElement {
  const [x0 = 0, y0 = 0, x1 = 0, y1 = 0, x = 0, y = 0] = path.slice(-6);
  const isUpright = x1 === x && y1 < y;
  const angle = isUpright ? 90 : (Math.atan2(y - y0, x - x0) * 180) / Math.PI;
  return svg("path", { class: "ops-head", d: "M0 0l-7 3v-6z", transform: `translate(${x} ${y}) rotate(${angle})` });
}

export function edgeElement(edge: Edge, index: number): SVGGElement {
  const d = pathData(edge);
  return svg(
    "g",
    { class: `ops-edge${edge.fault ? " ops-faulty" : ""}`, "data-edge": index },
    edgeTitle(edge),
    svg("path", { class: "ops-reach", d }),
    svg("path", { class: "ops-line", d }),
    arrowhead(edge),
  );
}

export function labelElement(edge: Edge, index: number): SVGGElement {
  const [text, x, y] = edge.label ?? ["", 0, 0];
  const width = text.length * 5.6 + 4;
  return svg(
    "g",
    { class: "ops-label", "data-edge": index, "data-name": edge.tensors[0] },
    edgeTitle(edge),
    svg("rect", { x: x - width / 2, y: y - 6, width, height: 12, rx: 3 }),
    svg("text", { x, y: y + 3.5 }, text),
  );
}

/** From afar: one path for all edges, and one for the boxes of each colour. */
export function distantElements(boxes: Box[], edges: Edge[]): SVGPathElement[] {
  const byColour = new Map<string, string>();
  for (const { x, y, width, height, colour, problem } of boxes) {
    const key = problem ? "var(--ops-danger)" : (colour ?? "var(--ops-wire)");
    byColour.set(key, `${byColour.get(key) ?? ""}M${x} ${y}h${width}v${height}h${-width}z`);
  }
  const blocks = [...byColour].map(([colour, d]) => {
    const block = svg("path", { class: "ops-far-boxes", d });
    block.style.color = colour;
    return block;
  });
  return [svg("path", { class: "ops-far-edges", d: edges.map(pathData).join("") }), ...blocks];
}
