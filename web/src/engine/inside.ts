/** The engine from inside: its last steps, its block pool and its prefix tree. */

import { days, root } from "../course";
import { make, setText } from "../dom";
import { t } from "../language";
import type { Branch, Cell, Step } from "./protocol";

const MOST_COLUMNS = 14;
/** In milliseconds. Each drawing leaves garbage, and sixty a second would take 100 MB. */
const DRAW_EVERY = 125;
const BLOCKS = {
  w: ["written", (count: number) => t("{count} being written", { count })],
  u: ["in-use", (count: number) => t("{count} in use", { count })],
  r: ["reused", (count: number) => t("{count} shared, or a hit", { count })],
  c: ["cached", (count: number) => t("{count} cached, and idle", { count })],
  f: ["free", (count: number) => t("{count} free", { count })],
} as const;
const CELLS = {
  written: t("prefill"),
  "in-use": t("decode"),
  free: t("waiting"),
  preempted: t("preempted"),
};

/** Steps in a row that had the same batch. */
interface Column {
  batch: Cell[];
  times: number;
}

export class Inside {
  readonly element = make("div", { className: "inside" });
  private readonly steps = make("div", { className: "steps" });
  private readonly pool = make("div", { className: "pool", role: "img" });
  private readonly poolKey = make("p", { className: "key" });
  private readonly tree = make("ul", {
    className: "tree",
    tabIndex: 0,
    ariaLabel: t("Prefix tree"),
  });
  private readonly counts = make("p", { className: "aside counts" });
  private columns: Column[] = [];
  private last: Step | null = null;
  private drawnSteps = "";
  private drawnPool = "";
  private drawnTree = "";
  private timer = 0;

  constructor() {
    const stepsKey = Object.entries(CELLS).map(([kind, words]) => keyed(kind, words));
    this.element.append(
      panel(t("Each step's batch"), 22, this.steps, make("p", { className: "key" }, ...stepsKey)),
      panel(t("The block pool"), 20, this.pool, this.poolKey, this.counts),
      panel(t("The prefix tree"), 24, this.tree),
    );
    this.draw();
  }

  startJob(): void {
    this.columns = [];
  }

  update(step: Step): void {
    const before = this.columns.at(-1);
    if (before && JSON.stringify(before.batch) === JSON.stringify(step.batch)) before.times++;
    else this.columns = [...this.columns, { batch: step.batch, times: 1 }].slice(-MOST_COLUMNS);
    this.last = step;
    this.timer ||= window.setTimeout(() => this.draw(), DRAW_EVERY);
  }

  private draw(): void {
    this.timer = 0;
    this.drawSteps();
    this.drawPool(this.last?.pool ?? "f".repeat(192));
    this.drawTree(this.last?.tree ?? []);
    const { preemptions = 0, evictions = 0, disk_saved_blocks = 0 } = this.last?.counts ?? {};
    setText(
      this.counts,
      t(
        "A block holds 16 tokens. Preemptions: {preemptions}. Evictions: {evictions}. " +
          "Blocks stored: {stored}.",
        { preemptions, evictions, stored: disk_saved_blocks },
      ),
    );
  }

  private drawSteps(): void {
    const numbers = [...new Set(this.columns.flatMap(({ batch }) => batch.map((x) => x.number)))];
    if (!numbers.length) {
      this.steps.replaceChildren(make("p", { className: "aside" }, t("No step has run.")));
      return;
    }
    const shape = JSON.stringify(this.columns.map(({ batch }) => batch));
    const lastCount = this.steps.querySelector("tr:last-child > td:last-child");
    if (this.drawnSteps === (this.drawnSteps = shape) && lastCount) {
      setText(lastCount, timesOf(this.columns.at(-1)));
      return;
    }
    const row = (title: string, cells: HTMLElement[]): HTMLElement =>
      make("tr", {}, make("th", { scope: "row" }, title), ...cells);
    const times = this.columns.map((column) => make("td", {}, timesOf(column)));
    const rows = numbers.map((number) =>
      row(
        t("Request {number}", { number }),
        this.columns.map(({ batch }) => cellOf(batch.find((each) => each.number === number))),
      ),
    );
    const table = make("table", {}, make("tbody", {}, ...rows, row(t("Steps"), times)));
    table.ariaLabel = t("The tokens that each request computed in each step, oldest first");
    this.steps.replaceChildren(table);
  }

  private drawPool(pool: string): void {
    if (this.drawnPool === (this.drawnPool = pool)) return;
    if (this.pool.children.length !== pool.length) {
      this.pool.replaceChildren(...[...pool].map(() => make("i")));
      this.pool.classList.toggle("small", pool.length <= 32);
    }
    for (const [index, block] of [...this.pool.children].entries()) {
      const [kind] = BLOCKS[pool.charAt(index) as keyof typeof BLOCKS];
      if (block.className !== kind) block.className = kind;
    }
    const counted = Object.entries(BLOCKS).map(
      ([letter, [kind, words]]) => [kind, words(pool.split(letter).length - 1)] as const,
    );
    const kinds = counted.map(([, words]) => words).join("; ");
    this.pool.ariaLabel = t("{count} blocks: {kinds}", { count: pool.length, kinds });
    this.poolKey.replaceChildren(...counted.map(([kind, words]) => keyed(kind, words)));
  }

  private drawTree(tree: Branch[]): void {
    if (this.drawnTree === (this.drawnTree = JSON.stringify(tree))) return;
    const items = tree.map(({ depth, blocks, users, text }) => {
      const kind = ["cached", "in-use"][users] ?? "reused";
      const words = text.replace(/<\|im_\w+\|>/g, " ").replace(/\s+/g, " ");
      const item = make("li", {}, keyed(kind, sizeOf(blocks, users)), make("q", {}, words.trim()));
      item.style.setProperty("--depth", String(Math.min(depth, 8)));
      item.classList.toggle("child", depth > 0);
      item.ariaLevel = String(depth + 1);
      return item;
    });
    const empty = make("li", { className: "aside" }, t("No block is cached."));
    this.tree.replaceChildren(...(items.length ? items : [empty]));
  }
}

function panel(title: string, number: number, ...content: HTMLElement[]): HTMLElement {
  const href = new URL(days.find((day) => day.number === number)?.page ?? "", root).href;
  const link = make("a", { href }, t("day {number}", { number }));
  const heading = make("p", { className: "panel-title" }, make("b", {}, title), link);
  return make("div", { className: "panel", role: "group", ariaLabel: title }, heading, ...content);
}

function timesOf({ times }: Pick<Column, "times"> = { times: 1 }): string {
  return times > 1 ? `×${times}` : "1";
}

function cellOf(cell: Cell | undefined): HTMLElement {
  if (!cell) return make("td");
  if (cell.preempted) return make("td", { className: "preempted", title: CELLS.preempted }, "!");
  const className = (["free", "in-use"] as const)[cell.tokens] ?? "written";
  return make("td", { className, title: CELLS[className] }, String(cell.tokens));
}

function keyed(kind: string, words: string): HTMLElement {
  return make("span", { className: "keyed" }, make("i", { className: kind }), words);
}

function sizeOf(blocks: number, users: number): string {
  const size = blocks === 1 ? t("1 block") : t("{blocks} blocks", { blocks });
  if (users === 0) return t("{size}, idle", { size });
  return users === 1 ? t("{size}, 1 user", { size }) : t("{size}, {users} users", { size, users });
}
