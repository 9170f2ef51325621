/** Playing the algorithm, one box at a time. */

import { assign, button, fill, html, icon } from "../dom";
import { latestRequest } from "../latest";
import { type Line, type Shown, UNDER_THRESHOLD } from "./messages";

const [PLAY, PAUSE] = ["M5 3l8 5-8 5z", "M5.5 3v10M10.5 3v10"];
const [BACK, FORWARD, STOP] = ["M12 3.5L6 8l6 4.5zM4 3.5v9", "M4 3.5L10 8l-6 4.5zM12 3.5v9", "M4 4h8v8H4z"];
const STEP_MS = 600;

export class Player {
  private readonly playButton = button("Play the algorithm, one box at a time (Space)", () => this.toggle());
  private readonly back = button("Previous box (←)", () => this.nudge(-1), icon(BACK));
  private readonly forward = button("Next box (→)", () => this.nudge(1), icon(FORWARD));
  private readonly stop = button("Stop, and show the result", () => this.jump(null), icon(STOP));
  private readonly scrubber = html("input", { type: "range", min: 0, "aria-label": "Boxes decided" });
  private readonly place = html("span", { class: "ops-muted" });
  readonly element = html("div", { class: "ops-player" }, this.back, this.playButton, this.forward);
  private readonly latest = latestRequest(() => this.draw());
  private step: number | null = null;
  private steps = 0;
  private side = 0;
  private timer = 0;

  constructor(private readonly line: Line) {
    this.element.append(this.stop, this.scrubber, this.place);
    this.scrubber.addEventListener("input", () => this.jump(this.scrubber.valueAsNumber));
  }

  show(shown: Shown, side: number): void {
    const { fates, counts } = shown.sides[side] ?? shown.sides[0];
    this.side = side;
    this.steps = fates.byteLength - (counts[UNDER_THRESHOLD] ?? 0);
    if (!this.latest.busy) this.step = shown.step;
    this.draw();
  }

  toggle(): void {
    if (this.timer || !this.steps) {
      this.pause();
      return;
    }
    this.timer = setInterval(() => this.latest.busy || this.go((this.step ?? 0) + 1), STEP_MS);
    this.go(this.step === null || this.step >= this.steps ? 1 : this.step + 1);
  }

  nudge(by: number): void {
    if (this.steps && (by > 0 || this.step)) this.jump((this.step ?? 0) + by);
  }

  pause(): void {
    clearInterval(this.timer);
    this.timer = 0;
    this.draw();
  }

  private jump(step: number | null): void {
    this.pause();
    this.go(step);
  }

  private go(wish: number | null): void {
    const step = wish && Math.min(wish, this.steps);
    this.step = step;
    if (step === this.steps) this.pause();
    this.latest.send(() => this.line.request("play", { step, side: this.side }));
    this.draw();
  }

  private draw(): void {
    const { step, steps } = this;
    // A button whose icon is replaced between press and release gets no click.
    if (this.playButton.ariaPressed !== String(Boolean(this.timer))) {
      assign(fill(this.playButton, icon(this.timer ? PAUSE : PLAY)), { "aria-pressed": String(Boolean(this.timer)) });
    }
    this.playButton.disabled = !steps;
    this.back.disabled = !step;
    this.forward.disabled = !steps || step === steps;
    this.stop.hidden = this.scrubber.hidden = this.place.hidden = step === null;
    this.scrubber.max = String(steps);
    this.scrubber.value = String(step);
    this.place.textContent = `${step?.toLocaleString("en")} of ${steps.toLocaleString("en")}`;
  }
}
