/** The button "Load the model". It states the size, which is its description and not its name. */

import { button, make } from "../dom";
import { t } from "../language";
import { megabytes } from "./client";
import { keptBytes, modelBytes } from "./model";

let made = 0;

export class LoadButton {
  readonly element: HTMLButtonElement;
  private readonly size = make("span", { id: `model-size-${++made}`, ariaHidden: "true" });

  constructor(pressed: () => void) {
    this.element = button(t("Load the model"), pressed);
    this.element.classList.add("primary");
    this.element.append(this.size);
    this.element.setAttribute("aria-describedby", this.size.id);
    this.show(megabytes(modelBytes));
  }

  /** Returns how many bytes are still to be fetched. */
  async update(): Promise<number> {
    const left = modelBytes - (await keptBytes());
    const size = left < modelBytes ? t("{size} more", { size: megabytes(left) }) : megabytes(left);
    this.show(left ? size : t("kept in this browser"));
    return left;
  }

  private show(size: string): void {
    this.size.textContent = " " + t("({size})", { size });
  }
}
