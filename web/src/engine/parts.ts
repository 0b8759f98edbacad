/** The list of the engine's parts: whose each is, and a switch for those that the reader wrote. */

import { days, type Exercise, exercises, root } from "../course";
import { make, withCode } from "../dom";
import * as folder from "../folder";
import { t } from "../language";
import { savedFile } from "../standing";
import type { Choices, PartStanding } from "./protocol";

const PARTS = exercises.filter((each) => each.isPart);

export class Parts {
  /** One line on how many are whose. */
  readonly summary = make("p", { className: "aside", id: "engine-whose" });
  readonly element = make("ul", { className: "parts" });
  private readonly off = new Set<string>();
  private readonly again = new Set<string>();
  private readonly rows = PARTS.map((part) => this.row(part));
  /** As the engine last told them. Until it has, the saved files say what to expect. */
  private standings: Record<string, PartStanding> = {};

  constructor() {
    folder.watch(() => this.draw());
  }

  /** For the next job. */
  takeChoices(): Choices {
    const again = [...this.again];
    this.again.clear();
    return { parts: PARTS.map(({ day, name }) => [day, name]), off: [...this.off], again };
  }

  update(standings: Record<string, PartStanding>): void {
    this.standings = standings;
    this.draw();
  }

  /** Returns the names of those that were running. */
  switchAllOff(): string[] {
    const running = PARTS.filter((part) => this.standingOf(part)?.runs).map(({ name }) => name);
    for (const name of running) this.choose(name, false);
    return running;
  }

  private standingOf(part: Exercise): PartStanding | undefined {
    const { state } = savedFile(part);
    if (state === "none") return undefined;
    if (state === "fails") return { runs: false, why: t("it fails its check"), switch: false };
    const why = part.notHere;
    return this.standings[part.name] ?? { runs: !why, why, switch: !why };
  }

  private choose(name: string, yours: boolean): void {
    if (yours) this.again.add(name);
    this.off[yours ? "delete" : "add"](name);
    this.standings[name] = {
      runs: yours,
      why: yours ? "" : t("you switched it off"),
      switch: true,
    };
    this.draw();
  }

  private row(part: Exercise): () => boolean {
    const { day, name } = part;
    const page = days.find(({ number }) => number === day)?.page;
    const link = make(
      "a",
      { href: new URL(`${page}#exercise-${name}`, root).href },
      t("Day {day}", { day }),
    );
    const box = make("input", { type: "checkbox", onchange: () => this.choose(name, box.checked) });
    box.ariaLabel = t("Run your {name}", { name });
    const words = make("span");
    const label = make("label", {}, box, make("code", {}, name));
    const item = this.element.appendChild(make("li", {}, link, label, words));
    return () => {
      const { runs = false, why = "", switch: free = false } = this.standingOf(part) ?? {};
      Object.assign(box, { checked: runs, disabled: !free });
      item.dataset.whose = runs ? "yours" : "ours";
      const whose = runs ? t("Yours") : t("Ours");
      const said = t("{whose}: {why}.", { whose, why: why.replace(/[.。]$/, "") });
      words.replaceChildren(...withCode(why ? said : whose));
      return runs;
    };
  }

  private draw(): void {
    const yours = this.rows.filter((draw) => draw()).length;
    const link = make("a", { href: "#whose-parts" }, t("Which are which"));
    const said = t("{yours} of the engine's {total} parts run your code here.", {
      yours,
      total: PARTS.length,
    });
    this.summary.replaceChildren(said, " ", link);
  }
}
