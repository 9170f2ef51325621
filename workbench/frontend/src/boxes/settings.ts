/** The panel of settings. While two are compared, it edits one of them. */

import { assign, button, html } from "../dom";
import { latestRequest } from "../latest";
import { menuRow, type Options, parsed, type Scale, sliderRow, textRow } from "./fields";
import type { Changes, Line, Point, Scene, Shown } from "./messages";

const METHODS: Options = [
  ["", "Hard"],
  ["linear", "Soft, linear"],
  ["gaussian", "Soft, Gaussian"],
  ["gaussian_cut", "Gaussian, then hard"],
];
const CLASSES: Options = [
  ["", "Each on its own"],
  ["agnostic", "Class-agnostic"],
];
const UNITS: Options = [
  ["", "Pixels"],
  ["normalized", "Normalised, 0 to 1"],
];
const FITS: Options = [
  ["", "Stretched"],
  ["center", "Letterbox, centred"],
  ["top_left", "Letterbox, top left"],
  ["crop", "Cropped to the centre"],
];

const hundredths: Scale = {
  steps: () => 100,
  valueAt: (position) => position / 100,
  positionOf: (value) => (value ?? 0) * 100,
};

/** The left end is no threshold at all. */
function scoreScale(range: () => Point): Scale {
  const step = () => (range()[1] - range()[0]) / 100;
  return {
    steps: () => 100,
    valueAt: (position) => (position ? Number((range()[0] + position * step()).toFixed(4)) : null),
    positionOf: (value) => (value === null ? 0 : (value - range()[0]) / step()),
  };
}

/** One by one at first, and then in ever larger steps. The right end is no limit. */
function countScale(most: () => number): Scale {
  const counts = () => {
    const list = [1];
    for (let count = 2; count < most(); count = Math.max(count + 1, Number((count * 1.07).toPrecision(2)))) {
      list.push(count);
    }
    return list;
  };
  return {
    steps: () => counts().length,
    valueAt: (position) => counts()[position] ?? null,
    positionOf: (value) => (value === null ? counts().length : counts().findLastIndex((count) => count <= value)),
  };
}

function parsedSize(text: string): Point | null {
  const sides = text.split(/\s*[x×, ]\s*/).map(parsed);
  return text ? ((sides.length === 1 ? [sides[0], sides[0]] : sides) as Point) : null;
}

export interface SettingsPanel {
  element: HTMLElement;
  /** The side that is being edited. */
  side(): number;
  change(changes: Changes): void;
  show(scene: Scene, shown: Shown): void;
}

export function settingsPanel(line: Line, curve: HTMLElement, onSide: () => void): SettingsPanel {
  let side = 0;
  let last: [Scene, Shown] | undefined;
  let unsent: Changes = {};
  const latest = latestRequest(() => last && show(...last));
  const change = (changes: Changes) => {
    unsent = { ...unsent, ...changes };
    latest.send(() => {
      const changes = unsent;
      unsent = {};
      return line.request("adjust", { side, changes });
    });
  };

  const tabs = ["A", "B"].map((name, place) => {
    const pick = () => {
      side = place;
      onSide();
    };
    return button(`Edit setting ${name}`, pick, `Setting ${name}`);
  });
  const tabRow = html("div", { class: "ops-segments" }, ...tabs);
  const iou = sliderRow("IoU", "IoU threshold", "", hundredths, (value) => change({ iou_threshold: value as number }));
  const scores = scoreScale(() => last?.[0].scoreRange ?? [0, 1]);
  const score = sliderRow("Score", "Score threshold", "any", scores, (value) => change({ score_threshold: value }));
  const counts = countScale(() => last?.[1].sides[0].fates.byteLength ?? 0);
  const count = sliderRow("Count", "Maximum count", "all", counts, (value) => change({ max_output: value }));
  const rules = menuRow("Rules", "Whose arithmetic and ties to follow", (value) => change({ rules: value }));
  const method = menuRow("Method", "Remove overlapping boxes, or lower their scores", (value) =>
    change({ soft: value || null, eta: 1 }),
  );
  const sigma = textRow("Sigma", "Scores are multiplied by exp(−IoU² / sigma)", "", (text) =>
    change({ sigma: parsed(text) ?? 0.5 }),
  );
  const eta = textRow("Eta", "Each kept box multiplies the IoU threshold by this, while it is above 0.5", "", (text) =>
    change({ eta: parsed(text) ?? 1 }),
  );
  const classes = menuRow("Classes", "Whether a box may remove one of another class", (value) =>
    change({ class_agnostic: Boolean(value) }),
  );
  const perClass = textRow("Per class", "The most boxes to keep of each class", "all", (text) =>
    change({ max_per_class: parsed(text) }),
  );
  const format = menuRow("Format", "What a box's four numbers are", (value) => change({ box_format: value }));
  const units = menuRow("Units", "What the coordinates count", (value) => change({ normalized: Boolean(value) }));
  const fit = menuRow("Fit", "How the picture became the model's input", (value) =>
    change({ letterbox: value || null }),
  );
  const size = textRow("Input size", "The model's input, as width × height", "as the picture", (text) =>
    change({ input_size: parsedSize(text) }),
  );
  const group = (...fields: { element: HTMLElement }[]) => html("section", {}, ...fields.map(({ element }) => element));
  const coordinates = html(
    "details",
    { open: true },
    html("summary", {}, "Coordinates"),
    group(format, units, fit, size),
  );
  const element = html("aside", {}, tabRow, group(iou, score, count), curve);
  element.append(group(rules, method, sigma, eta, classes, perClass), coordinates);

  function show(scene: Scene, shown: Shown): void {
    // A second setting has just come, and is the one to play with.
    if (shown.sides.length !== last?.[1].sides.length) side = shown.sides.length - 1;
    last = [scene, shown];
    tabRow.hidden = shown.sides.length < 2;
    for (const [place, tab] of tabs.entries()) assign(tab, { "aria-pressed": String(place === side) });
    // An answer to an earlier position must not pull the slider back.
    if (latest.busy) return;
    const { settings } = shown.sides[side] ?? shown.sides[0];
    iou.set(settings.iou_threshold);
    iou.element.inert = settings.soft === "gaussian";
    score.set(settings.score_threshold);
    count.set(settings.max_output);
    rules.set([Object.entries(shown.rules), settings.rules]);
    method.set([METHODS, settings.soft ?? ""]);
    sigma.set(String(settings.sigma));
    sigma.element.hidden = !settings.soft?.startsWith("gaussian");
    eta.set(String(settings.eta));
    eta.element.hidden = settings.eta === 1 && (!settings.rules.startsWith("paddle") || settings.soft !== null);
    classes.set([CLASSES, settings.class_agnostic ? "agnostic" : ""]);
    perClass.set(String(settings.max_per_class ?? ""));
    classes.element.hidden = !shown.hasClasses;
    perClass.element.hidden = !shown.hasClasses && settings.max_per_class === null;
    format.set([Object.entries(shown.formats), settings.box_format]);
    units.set([UNITS, shown.placement.normalized ? "normalized" : ""]);
    fit.set([FITS, shown.placement.letterbox ?? ""]);
    size.set(shown.placement.input_size?.join(" × ") ?? "");
    format.element.hidden = units.element.hidden = shown.isDecoded;
    fit.element.hidden = size.element.hidden = !scene.pictureSize;
  }

  return { element, change, show, side: () => side };
}
