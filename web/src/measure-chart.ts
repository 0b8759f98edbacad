/** Draw the reader's points over the book's. A unit is a pixel, so labels keep their size. */

import { make } from "./dom";
import { sentences } from "./joining";
import { t } from "./language";
import type { Axis, Job, Values } from "./measure-protocol";
import { valueScale, written, xScale } from "./measure-scale";

const WHOSE = { book: t("the book's run"), yours: t("your machine") } as const;
type Whose = keyof typeof WHOSE;
type Runs = [Whose, Values][];
type Drawn = [height: number, parts: SVGElement[]];

/** The chart, and its legend. */
export function chart(job: Job, yours: Values, width: number): Element[] {
  const runs: Runs = [
    ["book", job.book],
    ["yours", yours],
  ];
  const [height, parts] = job.xAxis ? lines(job, job.xAxis, runs, width) : bars(job, runs, width);
  const label = { role: "img", "aria-label": inWords(job, runs) };
  return [shape("svg", { viewBox: `0 0 ${width} ${height}`, ...label }, ...parts), legend(job)];
}

function lines(job: Job, xAxis: Axis, runs: Runs, width: number): Drawn {
  const [left, right, top, bottom] = [62, width - 4, 10, 250];
  const xs = job.xs.map(Number);
  const x = xScale(xAxis, xs, left + 12, right - 24, xAxis.bytes ? 62 : 44);
  const y = valueScale(job.valueAxis, everyValue(runs), bottom, top);
  const upwards = { transform: "rotate(-90)" };
  const parts = [
    ...y.ticks.flatMap((tick) => [
      shape("path", { class: "grid", d: `M${left} ${y.place(tick)}H${right}` }),
      text(left - 6, y.place(tick), written(tick, job.valueAxis), "end"),
    ]),
    ...x.ticks.flatMap((tick) => [
      shape("path", { class: "axis", d: `M${x.place(tick)} ${bottom}v5` }),
      text(x.place(tick), bottom + 16, written(tick, xAxis)),
    ]),
    shape("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }),
    text((left + right) / 2, bottom + 38, xAxis.label),
    shape("g", upwards, text(-(top + bottom) / 2, 9, job.valueAxis.label)),
  ];
  for (const [whose, values] of runs) {
    job.lines.forEach((_, line) => {
      const at = (each: number[], n: number): Place => [
        x.place(xs[n] ?? NaN),
        y.place(each[line] ?? NaN),
      ];
      parts.push(curve(whose, line, values.map(at)));
    });
  }
  return [bottom + 50, parts];
}

type Place = [x: number, y: number];

/** The book's marks are round and the reader's are square, so colour is not the only sign. */
function curve(whose: Whose, line: number, places: Place[]): SVGElement {
  const marks = places.map(([x, y]) =>
    whose === "book"
      ? shape("circle", { class: "point", cx: x, cy: y, r: 3.5 })
      : shape("rect", { class: "point", x: x - 4, y: y - 4, width: 8, height: 8 }),
  );
  const path = shape("polyline", { class: line ? "dashed" : "", points: places.join(" ") });
  return shape("g", { class: whose }, path, ...marks);
}

/** Each name has the book's bar, and the reader's below it. On a phone the name is above both. */
function bars(job: Job, runs: Runs, width: number): Drawn {
  const narrow = width < 480;
  const [left, above] = narrow ? [2, 20] : [20 + 7 * Math.max(...job.names.map(lengthOf)), 0];
  const [thick, pitch] = [16, 44 + above];
  const [most, bottom] = [Math.max(...everyValue(runs)), pitch * job.xs.length];
  const parts = job.names.map((name, n) =>
    narrow
      ? text(left + 4, n * pitch + 13, name, "start")
      : text(left - 8, n * pitch + 5 + thick, name, "end"),
  );
  runs.forEach(([whose, values], row) => {
    values.flat().forEach((value, n) => {
      const y = n * pitch + above + 4 + row * (thick + 1);
      const length = ((width - left - 54) * value) / most;
      const bar = shape("rect", { class: "point", x: left, y, width: length, height: thick });
      const label = text(left + length + 5, y + thick / 2, written(value), "start");
      parts.push(shape("g", { class: whose }, bar), label);
    });
  });
  parts.push(
    shape("path", { class: "axis", d: `M${left} 0V${bottom}H${width}` }),
    text((left + width) / 2, bottom + 16, job.valueAxis.label),
  );
  return [bottom + 28, parts];
}

function legend(job: Job): HTMLElement {
  const entries = (["book", "yours"] as const).flatMap((whose) =>
    job.lines.map((name, line) => {
      const sample = job.xAxis
        ? curve(whose, line, [
            [4, 6],
            [36, 6],
          ])
        : shape("rect", { class: whose, x: 20, width: 20, height: 12 });
      const key = shape("svg", { viewBox: "0 0 40 12", "aria-hidden": "true" }, sample);
      return make(
        "span",
        {},
        key,
        name ? t("{whose}, {line}", { whose: WHOSE[whose], line: name }) : WHOSE[whose],
      );
    }),
  );
  return make("div", { className: "legend" }, ...entries);
}

function inWords({ xs, names, lines, xAxis, valueAxis }: Job, runs: Runs): string {
  const named = xAxis ? xs.map((x) => written(Number(x), xAxis)) : names;
  const said = runs.map(([whose, values]) => {
    const points = values.map((each, n) => `${named[n]}: ${each.map((v) => written(v)).join("/")}`);
    const listed = points.join("; ") || t("no points yet");
    return t("For {whose}, {points}.", { whose: WHOSE[whose], points: listed });
  });
  const labels = { y: valueAxis.label, x: xAxis?.label ?? "", lines: lines.join("/") };
  if (!xAxis) return sentences(t("A chart of {y}.", labels), ...said);
  if (lines.length === 1) return sentences(t("A chart of {y}, against {x}.", labels), ...said);
  return sentences(t("A chart of {y}, against {x}, as {lines}.", labels), ...said);
}

function everyValue(runs: Runs): number[] {
  return runs.flatMap(([, values]) => values.flat());
}

/** In letters. A Chinese character is as wide as two. */
function lengthOf(name: string): number {
  return name.replace(/[\u3000-\uffef]/g, "mm").length;
}

function text(x: number, y: number, words: string, anchor = "middle"): SVGElement {
  return shape("text", { x, y, "text-anchor": anchor }, words);
}

function shape(
  tag: keyof SVGElementTagNameMap,
  attributes: Record<string, string | number>,
  ...children: (Node | string)[]
): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}
