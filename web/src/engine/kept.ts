/** What the engine keeps in this browser, and the buttons that delete it. */

import { button, make, messageOf } from "../dom";
import { t } from "../language";
import { blockBytes, deleteBlocks } from "./blocks";
import { megabytes } from "./client";
import { deleteModel, keptBytes, noticeAddress } from "./model";

export class Kept {
  readonly element = make("div");
  private readonly sizes = make("p", { role: "status" });
  private readonly buttons = [
    button(t("Delete the model"), () => void this.delete(deleteModel)),
    button(t("Delete the cache"), () => void this.delete(deleteBlocks)),
  ];

  /** `deleted` is called after either has gone. */
  constructor(private readonly deleted: () => void) {
    const licence = make("a", { href: noticeAddress }, t("The model's origin and licence"));
    this.element.append(
      this.sizes,
      make("div", { className: "buttons" }, ...this.buttons, licence),
    );
  }

  set busy(isBusy: boolean) {
    for (const each of this.buttons) each.ariaDisabled = String(isBusy);
  }

  async update(): Promise<void> {
    const [model, blocks] = await Promise.all([keptBytes(), blockBytes().catch(() => 0)]);
    this.sizes.textContent = t("Kept now: {model} of model, and {blocks} of KV blocks.", {
      model: megabytes(model),
      blocks: megabytes(blocks),
    });
  }

  private async delete(what: () => Promise<void>): Promise<void> {
    if (this.buttons[0]?.ariaDisabled === "true") {
      this.sizes.textContent = t("The engine is running. Stop it first.");
      return;
    }
    try {
      await what();
      this.deleted();
    } catch (error) {
      this.sizes.textContent = t("It could not be deleted: {why}", { why: messageOf(error) });
    }
  }
}
