/** A text box for what Python may refuse. What was typed stays until Python has accepted it. */

import { assign, html } from "../dom";
import { ignoreShown } from "../messages";

export class Entry {
  readonly element: HTMLInputElement;
  private state: "accepted" | "typing" | "sent" | "refused" = "accepted";
  private accepted = "";
  private answer: Promise<unknown> = Promise.resolve();

  /** `changed` hears when `isAccepted` may have changed. */
  constructor(
    name: string,
    private readonly enter: (text: string) => Promise<unknown>,
    private readonly changed: () => void,
  ) {
    this.element = html("input", {
      class: "ops-input",
      "aria-label": name,
      spellcheck: "false",
      oninput: () => this.become("typing"),
      onblur: () => this.state === "typing" && this.commit(),
      // In a notebook, Enter brings no change event.
      onkeydown: ({ key }: KeyboardEvent) => (key === "Enter" ? this.commit() : key === "Escape" && this.revert()),
    });
  }

  get isAccepted(): boolean {
    return this.state === "accepted";
  }

  /** The text that Python holds. */
  set(text: string): void {
    this.accepted = text;
    if (this.isAccepted) this.element.value = text;
  }

  revert(): void {
    this.element.value = this.accepted;
    if (!this.isAccepted) this.become("accepted");
  }

  /** Enter what is typed, once more if it was refused, and tell whether it is accepted. */
  async settle(): Promise<boolean> {
    if (this.state === "typing" || this.state === "refused") this.commit();
    await this.answer;
    return this.isAccepted;
  }

  private commit(): void {
    this.become("sent");
    const isCurrent = () => this.answer === answer && this.state === "sent";
    const answer: Promise<unknown> = this.enter(this.element.value.trim()).then(
      () => isCurrent() && this.revert(),
      (error) => {
        if (isCurrent()) this.become("refused");
        ignoreShown(error);
      },
    );
    this.answer = answer;
  }

  private become(state: Entry["state"]): void {
    this.state = state;
    assign(this.element, { "aria-invalid": state === "refused" && "true" });
    this.changed();
  }
}
